package auth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v4"

	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/config"
)

// algorithms are those with a public key. With any other, whoever can check a token could make one.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// verify returns an ID token's claims, and the places of the entries that it fits, of which there is at least one.
// Of the unverified token it uses only the issuer, to choose among those that are trusted.
func (s *Issuers) verify(ctx context.Context, raw string, trusted []config.OIDC) (claims, []int, error) {
	token, err := readUnverified(raw)
	if err != nil {
		return nil, nil, err
	}
	refusal := refusef(authlog.WrongIssuer, "the token's issuer, %.200q, is not one that this door trusts here",
		token.text("iss"))
	signed := map[config.Issuer]error{}
	var fitting []int
	var nearest []string // the claims that fail the entry which it misses by least
	for i, entry := range trusted {
		if entry.Issuer.URL != token.text("iss") {
			continue
		}
		if _, checked := signed[entry.Issuer]; !checked {
			signed[entry.Issuer] = s.checkSignature(ctx, entry.Issuer, raw)
		}
		if err := signed[entry.Issuer]; err != nil {
			return nil, nil, err
		}
		lacking := token.mismatches(entry.Claims)
		switch {
		case !slices.Contains(token.values("aud"), entry.Audience):
			if refusal.Cause != authlog.WrongClaims { // which comes nearer
				refusal = refusef(authlog.WrongAudience, "the token is for another audience: %s", token.describe("aud"))
			}
		case len(lacking) > 0:
			if nearest == nil || len(lacking) < len(nearest) {
				nearest = lacking
				refusal = refusef(authlog.WrongClaims, "the door's config does not admit this token: %s",
					token.describe(lacking[0]))
			}
		default:
			fitting = append(fitting, i)
		}
	}
	if fitting == nil {
		return nil, nil, refusal
	}
	return token, fitting, nil
}

func readUnverified(raw string) (claims, error) {
	token := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser(jwt.WithJSONNumber()).ParseUnverified(raw, token)
	if errors.Is(err, jwt.ErrTokenMalformed) {
		return nil, refusef(authlog.Unknown, "this is no ID token, or it is cut short")
	}
	if algorithm := textOf(parsed.Header["alg"]); !slices.Contains(algorithms, algorithm) {
		return nil, refusef(authlog.WrongAlgorithm,
			"the token's algorithm is %.20q; the door takes only those with a public key, such as RS256", algorithm)
	}
	for _, name := range []string{"sub", "exp"} {
		if textOf(token[name]) == "" {
			return nil, refusef(authlog.WrongClaims, "this is no ID token, since it has no claim %s", name)
		}
	}
	return claims(token), nil
}

// checkSignature refuses a token that the issuer has not signed, or that is not valid now.
func (s *Issuers) checkSignature(ctx context.Context, issuer config.Issuer, raw string) error {
	keys, err := s.keysOf(ctx, issuer)
	if err != nil {
		return issuerDown(issuer.URL)
	}
	watched := &watchedKeys{KeySet: keys}
	verifier := oidc.NewVerifier(issuer.URL, watched, &oidc.Config{
		SupportedSigningAlgs: algorithms,
		SkipClientIDCheck:    true, // each entry has its own audience
	})
	_, err = verifier.Verify(ctx, raw)
	expired, isExpired := errors.AsType[*oidc.TokenExpiredError](err)
	switch {
	case err == nil:
		return nil
	case isExpired:
		return refusef(authlog.Expired, "the token expired at %s; get a new one", expired.Expiry.UTC().Format(time.RFC3339))
	case errors.Unwrap(watched.err) != nil: // only a failure to fetch has a cause
		s.logDown(ctx, issuer, watched.err)
		return issuerDown(issuer.URL)
	case watched.err != nil:
		return refusef(authlog.WrongSignature, "the token's signature is not by any key of %s", issuer.URL)
	case strings.Contains(err.Error(), "nbf"): // go-oidc has no type for it
		return refusef(authlog.WrongClaims, "the token is not valid yet, by its claim nbf; check the clocks")
	}
	return refusef(authlog.WrongClaims, "the token is not valid: %.200q", err)
}

// watchedKeys keeps the key set's error, of which the verifier passes on only the text.
type watchedKeys struct {
	oidc.KeySet
	err error
}

func (w *watchedKeys) VerifySignature(ctx context.Context, token string) (payload []byte, err error) {
	payload, w.err = w.KeySet.VerifySignature(ctx, token)
	return payload, w.err
}
