package fakegithub_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

type reply struct {
	status int
	header http.Header
	body   string
}

// send follows no redirect.
func (w *world) send(method, url, authorization string, body io.Reader) reply {
	req, err := http.NewRequest(method, url, body)
	require.NoError(w, err)
	req.Header.Set("Accept", "application/vnd.git-lfs+json")
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(w, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(w, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

func (w *world) jwt(issuer int64, life time.Duration) string {
	key, err := jwt.ParseRSAPrivateKeyFromPEM(w.PrivateKey)
	require.NoError(w, err)
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{Issuer: fmt.Sprint(issuer),
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(life))}).SignedString(key)
	require.NoError(w, err)
	return "Bearer " + signed
}

func (w *world) tryMint(ask string) reply {
	app := w.jwt(w.AppID, time.Minute)
	var installation struct{ ID int64 }
	require.NoError(w, json.Unmarshal([]byte(w.send("GET", w.APIURL+"/repos/acme/api/installation", app,
		nil).body), &installation))
	return w.send("POST", fmt.Sprintf("%s/app/installations/%d/access_tokens", w.APIURL, installation.ID), app,
		strings.NewReader(ask))
}

func (w *world) mint(ask string) string {
	answer := w.tryMint(ask)
	require.Equal(w, http.StatusCreated, answer.status, answer.body)
	var minted struct{ Token string }
	require.NoError(w, json.Unmarshal([]byte(answer.body), &minted))
	return minted.Token
}

func basic(token string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token))
}

func TestJWTIsVerified(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	good := w.jwt(w.AppID, time.Minute)
	assert.Equal(t, 200, w.send("GET", w.APIURL+"/app", good, nil).status)
	for _, bad := range []string{"", good[:len(good)-8] + "AAAAAAAA", w.jwt(1, time.Minute), w.jwt(w.AppID, -time.Second),
		w.jwt(w.AppID, 11*time.Minute), "Bearer " + w.mint("")} {
		assert.Equal(t, 401, w.send("GET", w.APIURL+"/app", bad, nil).status)
	}
	assert.Equal(t, 401, w.send("GET", w.APIURL+"/repos/acme/api", good, nil).status)
}

func TestMintStaysWithinTheInstallation(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	other, err := w.AddRepo("beta/api")
	require.NoError(t, err)
	for _, ask := range []string{`{"permissions": {"workflows": "write"}}`, `{"repositories": ["absent"]}`,
		fmt.Sprintf(`{"repository_ids": [%d]}`, other.ID)} {
		assert.Equal(t, 422, w.tryMint(ask).status, ask)
	}
}

func TestGitStatuses(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	other, err := w.AddRepo("acme/other")
	require.NoError(t, err)
	reader := w.mint(`{"repositories": ["api"], "permissions": {"contents": "read"}}`)
	status := func(repo, service, authorization string) int {
		return w.send("GET", w.GitURL+"/acme/"+repo+".git/info/refs?service=git-"+service+"-pack", authorization, nil).status
	}
	assert.Equal(t, 200, status("api", "upload", basic(reader)))
	assert.Equal(t, 403, status("api", "receive", basic(reader)))
	assert.Equal(t, 403, status("api", "dumb", basic(reader)))
	assert.Equal(t, 403, status("api", "upload", basic(w.mint(`{"permissions": {"metadata": "read"}}`))))
	assert.Equal(t, 401, status("api", "upload", "Bearer "+reader))
	assert.Equal(t, 401, status("api", "upload", ""))
	assert.Equal(t, 401, status("absent", "upload", ""))
	assert.Equal(t, 404, status("other", "upload", basic(reader)))
	assert.Equal(t, 404, status("absent", "upload", basic(reader)))

	other.SetPublic(true)
	assert.Equal(t, 200, status("other", "upload", ""))
	assert.Equal(t, 401, status("other", "receive", ""))
	assert.Equal(t, 403, status("other", "receive", basic(reader)))
	w.RevokeTokens()
	assert.Equal(t, 401, status("api", "upload", basic(reader)))
}

func TestTokenExpires(t *testing.T) {
	w := newWorld(t, fakegithub.Options{TokenTTL: time.Millisecond})
	token := "Bearer " + w.mint("")
	assert.Eventually(t, func() bool {
		return w.send("GET", w.APIURL+"/repos/acme/api", token, nil).status == 401
	}, 10*time.Second, 50*time.Millisecond)
}

func TestRESTStatuses(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	reader := "Bearer " + w.mint(`{"permissions": {"contents": "read"}}`)
	assert.Equal(t, 403, w.send("GET", w.APIURL+"/repos/acme/api/pulls", reader, nil).status)

	w.repo.Rename("acme/core")
	for method, status := range map[string]int{"GET": 301, "POST": 307} {
		moved := w.send(method, w.APIURL+"/repos/ACME/api/pulls?state=all", reader, nil)
		assert.Equal(t, status, moved.status)
		assert.Equal(t, fmt.Sprintf("%s/repositories/%d/pulls?state=all", w.APIURL, w.repo.ID), moved.header.Get("Location"))
	}

	w.SetRateLimit(1, time.Hour)
	for _, status := range []int{200, 403} {
		answer := w.send("GET", w.APIURL+"/repos/acme/core", reader, nil)
		assert.Equal(t, status, answer.status)
		assert.Equal(t, "0", answer.header.Get("X-Ratelimit-Remaining"))
	}
}

func TestDelayCountsHandshakes(t *testing.T) {
	const rtt = 40 * time.Millisecond
	w := newWorld(t, fakegithub.Options{TLS: true})
	w.SetDelay(rtt)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(w.CertPEM))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for _, trips := range []time.Duration{3, 1} {
		began := time.Now()
		resp, err := client.Head(w.APIURL + "/app")
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.GreaterOrEqual(t, time.Since(began), trips*rtt)
	}
}
