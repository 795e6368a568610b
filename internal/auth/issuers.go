package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

const (
	// keysTTL is how long a key that its issuer has withdrawn may still be trusted.
	keysTTL = 15 * time.Minute
	// failureTTL is how long an issuer that did not answer is left alone.
	failureTTL    = 2 * time.Second
	issuerTimeout = 5 * time.Second
)

// Issuers keeps the public keys of the issuers in the config. It asks each only when one
// of its tokens arrives, so one that is down holds up no start, and no other caller.
type Issuers struct {
	log     *slog.Logger
	logging rate.Sometimes

	mu    sync.Mutex
	known map[config.Issuer]*discovery
}

// discovery is one look at an issuer, which all callers share.
type discovery struct {
	done chan struct{} // closed once the rest is set
	keys oidc.KeySet
	err  error
}

// NewIssuers returns a set that has asked no issuer yet.
func NewIssuers(log *slog.Logger) *Issuers {
	return &Issuers{log: log, logging: rate.Sometimes{Interval: time.Second}, known: map[config.Issuer]*discovery{}}
}

// Check returns why the door could not verify the issuer's tokens now, or nil.
func (s *Issuers) Check(ctx context.Context, issuer config.Issuer) error {
	_, err := s.keysOf(ctx, issuer)
	return err
}

func (s *Issuers) keysOf(ctx context.Context, issuer config.Issuer) (oidc.KeySet, error) {
	s.mu.Lock()
	found := s.known[issuer]
	if found == nil {
		found = &discovery{done: make(chan struct{})}
		s.known[issuer] = found
		go s.discover(context.WithoutCancel(ctx), issuer, found)
	}
	s.mu.Unlock()
	select {
	case <-found.done:
		return found.keys, found.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Issuers) discover(ctx context.Context, issuer config.Issuer, into *discovery) {
	defer close(into.done)
	ttl := keysTTL
	into.keys, into.err = findKeys(ctx, issuer)
	if into.err != nil {
		s.logDown(ctx, issuer, into.err)
		ttl = failureTTL
	}
	time.AfterFunc(ttl, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.known, issuer)
	})
}

func (s *Issuers) logDown(ctx context.Context, issuer config.Issuer, cause error) {
	s.logging.Do(func() {
		s.log.ErrorContext(ctx, "could not get an issuer's keys", "issuer", issuer.URL, "error", fmt.Sprintf("%.500s", cause))
	})
}

func findKeys(ctx context.Context, issuer config.Issuer) (oidc.KeySet, error) {
	client, err := clientFor(issuer)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, client)
	provider, err := oidc.NewProvider(ctx, issuer.URL)
	if err != nil {
		return nil, err
	}
	var document struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&document); err != nil {
		return nil, err
	}
	return oidc.NewRemoteKeySet(ctx, document.KeysURL), nil
}

func clientFor(issuer config.Issuer) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if issuer.CAFile != "" {
		roots, err := rootsWith(issuer.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	const perSecond, atOnce = 1, 5
	return &http.Client{
		Transport: issuerTransport{transport, issuer.TokenFile, rate.NewLimiter(perSecond, atOnce)},
		Timeout:   issuerTimeout,
	}, nil
}

func rootsWith(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return roots, nil
}

// issuerTransport paces its requests, since each token with a bad signature has the keys fetched again.
type issuerTransport struct {
	next      http.RoundTripper
	tokenFile string
	pace      *rate.Limiter
}

func (t issuerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !httpx.IsProtected(r.URL) {
		return nil, errors.New("the door takes an issuer's keys only over https")
	}
	if err := t.pace.Wait(r.Context()); err != nil {
		return nil, err
	}
	isRedirect := r.Response != nil
	if t.tokenFile == "" || isRedirect {
		return t.next.RoundTrip(r)
	}
	token, err := os.ReadFile(t.tokenFile) // anew, since a pod's token rotates
	if err != nil {
		return nil, fmt.Errorf("token_file: %w", err)
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	return t.next.RoundTrip(r)
}
