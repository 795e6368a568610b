package doortest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/require"
)

// Claims are those of an ID token.
type Claims = map[string]any

// Issuer is an issuer of ID tokens on loopback. A test can add routes to it.
type Issuer struct {
	*httptest.Server
	*http.ServeMux
	t testing.TB
}

var issuerKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// NewIssuer starts an issuer.
func NewIssuer(t testing.TB) *Issuer {
	key, err := issuerKey()
	require.NoError(t, err)
	discovery := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.RS256}},
	}
	mux := http.NewServeMux()
	mux.Handle("/", discovery)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	discovery.SetIssuer(server.URL)
	return &Issuer{server, mux, t}
}

// Token signs a token that is valid now. Later claims replace earlier ones.
func (i *Issuer) Token(claims ...Claims) string {
	all := Claims{"iss": i.URL, "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text(), "sub": "someone"}
	for _, more := range claims {
		maps.Copy(all, more)
	}
	text, err := json.Marshal(all)
	require.NoError(i.t, err)
	key, _ := issuerKey()
	return oidctest.SignIDToken(key, "key", oidc.RS256, string(text))
}

// JobClaims are those of a job in acme/api that Raj's comment has set off.
func (w *World) JobClaims() Claims {
	return Claims{
		"aud": w.URL, "repository": "acme/api", "repository_id": fmt.Sprint(w.Repo.ID), "repository_owner_id": "77",
		"actor": "raj", "actor_id": fmt.Sprint(w.GitHub.Account("raj").ID), "event_name": "issue_comment",
		"ref": "refs/heads/main", "run_id": "31", "run_attempt": "1",
	}
}
