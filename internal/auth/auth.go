// Package auth says who is calling. Start at [Authenticator.Authenticate], which takes an API key's token, an
// ID token or a job token, and returns one kind of [Caller]. A run's token is no caller's: internal/runs has those.
//
// It keeps no session and has no login flow. It may use the config and the store, and calls only configured issuers.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// The scopes of a job. No key in a config file can have them.
const (
	StartJob config.Scope = "job:start" // its ID token's: to create its run
	OwnJob   config.Scope = "job:own"   // its job token's: to renew, open drafts for and end that run
)

// Caller is whoever a credential stands for.
type Caller struct {
	// Key is the entry under api_keys, or one made up for a job. Its Token is always a secret that the store lacks.
	Key     config.APIKey
	Subject api.Subject // empty for a key with a token of its own
	Job     *Job        // with StartJob
	Run     *store.Run  // with OwnJob
}

// Refusal says why a credential stands for nobody. It quotes only the credential's own claims, and none of the config.
type Refusal struct {
	Cause   authlog.Cause
	Problem *api.Error
}

func (r *Refusal) Error() string { return r.Problem.Error() }
func (r *Refusal) Unwrap() error { return r.Problem }

func refusef(cause authlog.Cause, format string, args ...any) *Refusal {
	return &Refusal{cause, api.Errorf(http.StatusUnauthorized, api.Unauthenticated, format, args...)}
}

// ErrUnknown is the refusal of a credential of which there is no more to say.
var ErrUnknown = refusef(authlog.Unknown, "this door has no such key")

func issuerDown(issuer string) *Refusal {
	return &Refusal{authlog.IssuerDown, api.Errorf(http.StatusServiceUnavailable, policy.Unavailable,
		"the door cannot get the keys of the token's issuer, %s, and its log says why; try again", issuer)}
}

// Authenticator is safe for concurrent use.
type Authenticator struct {
	config  *config.Source
	store   *store.Store
	issuers *Issuers
	secret  []byte
}

// New returns a door's authenticator. The secret is one that all doors of a store have, and the store does not.
func New(cfg *config.Source, store *store.Store, issuers *Issuers, secret []byte) *Authenticator {
	return &Authenticator{cfg, store, issuers, secret}
}

// Authenticate returns the caller whom a credential stands for, or a *[Refusal]. The scopes are those
// that the call could use. They say which kind of credential is meant, and which key if an ID token fits
// several. Whether the caller has one is still to be checked.
func (a *Authenticator) Authenticate(ctx context.Context, credential string, scopes []config.Scope) (Caller, error) {
	switch {
	case credential == "":
		return Caller{}, ErrUnknown
	case slices.Contains(scopes, StartJob):
		return a.startingJob(ctx, credential)
	case slices.Contains(scopes, OwnJob):
		return a.runningJob(ctx, JobToken(credential))
	}
	keys := a.config.For(ctx).APIKeys
	if key, found := findKey(keys, credential); found {
		return Caller{Key: key}, checkExpiry(key)
	}
	if !IsIDToken(credential) {
		return Caller{}, ErrUnknown
	}
	return a.tokenHolder(ctx, credential, scopes)
}

// IsIDToken reports whether a credential has the form of one.
func IsIDToken(credential string) bool {
	return strings.HasPrefix(credential, "ey") && strings.Count(credential, ".") == 2
}

// findKey compares hashes, so that a guess takes the same time to miss however near it is.
func findKey(keys []config.APIKey, token string) (config.APIKey, bool) {
	hash := sha256.Sum256([]byte(token))
	for _, key := range keys {
		if key.OIDC == nil && sha256.Sum256([]byte(key.Token.Reveal())) == hash {
			return key, true
		}
	}
	return config.APIKey{}, false
}

func checkExpiry(key config.APIKey) error {
	if !key.ExpiredAt(time.Now()) {
		return nil
	}
	return refusef(authlog.Expired, "the key %q expired at %s; the door's operator can give it a later expires",
		key.Name, key.Expires.UTC().Format(time.RFC3339))
}

// tokenHolder returns the first key that the ID token fits and that can make the call, or else the first that it fits.
func (a *Authenticator) tokenHolder(ctx context.Context, raw string, scopes []config.Scope) (Caller, error) {
	var keys []config.APIKey
	var trusted []config.OIDC
	for _, key := range a.config.For(ctx).APIKeys {
		if key.OIDC != nil {
			keys = append(keys, key)
			trusted = append(trusted, *key.OIDC)
		}
	}
	token, fitting, err := a.issuers.verify(ctx, raw, trusted)
	if err != nil {
		return Caller{}, err
	}
	key := keys[fitting[0]]
	for _, i := range fitting {
		if keys[i].HasAny(scopes...) && !keys[i].ExpiredAt(time.Now()) {
			key = keys[i]
			break
		}
	}
	key.Token = a.derive(key.Name, token)
	return Caller{Key: key, Subject: token.subject()}, checkExpiry(key)
}

// derive returns what stands in for the token of a key that has none. It is the same for each token of one holder.
func (a *Authenticator) derive(name api.KeyName, token claims) config.Secret {
	mac := hmac.New(sha256.New, a.secret)
	fmt.Fprintf(mac, "key %q %q %q", name, token.text("iss"), token.text("sub"))
	return config.Secret(hex.EncodeToString(mac.Sum(nil)))
}
