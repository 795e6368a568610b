package deploy

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/test/browsertest"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// addedKey returns the key that the chart has added to the config, on one line.
func (all manifests) addedKey(t *testing.T) string {
	var file struct {
		Keys []map[string]any `yaml:"api_keys"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(all.config()), &file))
	key, err := json.Marshal(file.Keys[len(file.Keys)-1])
	require.NoError(t, err)
	return string(key)
}

func TestChartSignsAPersonInAndTheLogNamesThem(t *testing.T) {
	t.Parallel()
	issuer := doortest.NewIssuer(t)
	issuer.HandleFunc("GET /auth", func(w http.ResponseWriter, r *http.Request) {
		query := url.Values{"code": {"c"}, "state": {r.FormValue("state")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+query.Encode(), http.StatusFound)
	})
	issuer.HandleFunc("POST /token", func(w http.ResponseWriter, _ *http.Request) {
		token := issuer.Token(doortest.Claims{
			"aud": "door", "email": "sam@example.com", "email_verified": true, "groups": []string{"staff", "security"},
			"preferred_username": "sam",
		})
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "a", "token_type": "Bearer", "expires_in": 3600, "id_token": %q}`, token)
	})
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	site := "http://" + free.Addr().String()
	all := render(t, "signIn.image=proxy,signIn.clientID=door,signIn.claims.groups=security,signIn.url="+site+",signIn.issuer="+issuer.URL)
	w := doortest.New(t)
	w.AddKeys(all.addedKey(t))

	// The mock issuer lists no endpoints for signing in, and this site has no TLS.
	args := []string{
		"--skip-oidc-discovery", "--login-url=" + issuer.URL + "/auth", "--redeem-url=" + issuer.URL + "/token",
		"--oidc-jwks-url=" + issuer.URL + "/keys", "--cookie-secure=false",
	}
	addresses := strings.NewReplacer("0.0.0.0:4180", free.Addr().String(), "http://127.0.0.1:8418", w.AdminURL)
	for _, arg := range all.pod(t).Containers[1].Args {
		args = append(args, addresses.Replace(arg))
	}
	proxy := program(t, "oauth2-proxy", args...)
	proxy.Env = []string{"OAUTH2_PROXY_CLIENT_SECRET=made-up", "OAUTH2_PROXY_COOKIE_SECRET=" + strings.Repeat("k", 32)}
	require.NoError(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	}, time.Minute, 50*time.Millisecond)

	tab := browsertest.New(t)
	require.NoError(t, chromedp.Do(tab, chromedp.Navigate(site+"/audit")))
	title, err := chromedp.Run(tab, chromedp.Evaluate[string]("document.title"))
	require.NoError(t, err)
	assert.Contains(t, title, "gitdoor")
	require.NoError(t, chromedp.Do(tab, chromedp.Navigate(site+"/v1/audit?export=true")))
	assert.EqualValues(t, "sam@example.com", w.Last(api.KindExport).Subject)
}

func TestChartLetsTheBotCallWithItsPodsToken(t *testing.T) {
	t.Parallel()
	issuer := doortest.NewIssuer(t)
	w := doortest.New(t)
	w.AddKeys(render(t, "botToken.serviceAccount=bots:helper,botToken.issuer="+issuer.URL).addedKey(t))
	for account, want := range map[string]int{"helper": http.StatusOK, "other": http.StatusUnauthorized} {
		token := issuer.Token(doortest.Claims{"aud": "gitdoor", "sub": "system:serviceaccount:bots:" + account})
		status, text := w.HTTP(http.MethodGet, w.AdminURL+"/v1/runs", "", nil, "Authorization", "Bearer "+token)
		assert.Equal(t, want, status, text)
	}
}
