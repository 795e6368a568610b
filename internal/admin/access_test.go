package admin_test

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const in = 0 // the caller gets past the check, whatever the handler then says

// access is written out, not derived from the routes: a change to either must be made twice.
var access = map[string][7]int{
	//                                  none, wrong key, run's token, runs:write, identity:write, audit:read, incident:write
	"POST /v1/runs":                   {401, 401, 401, in, 403, 403, 403},
	"GET /v1/runs":                    {401, 401, 401, in, 403, in, in},
	"GET /v1/runs/{id}":               {401, 401, 401, in, 403, in, in},
	"DELETE /v1/runs/{id}":            {401, 401, 401, in, 403, 403, in},
	"POST /v1/runs/{id}/renew":        {401, 401, 401, in, 403, 403, 403},
	"POST /v1/runs/{id}/events":       {401, 401, 401, in, 403, 403, 403},
	"GET /v1/runs/{id}/actions":       {401, 401, 401, in, 403, in, 403},
	"POST /v1/runs/{id}/approvals":    {401, 401, 401, in, 403, 403, 403},
	"POST /v1/runs/{id}/rejections":   {401, 401, 401, in, 403, 403, 403},
	"GET /v1/actions":                 {401, 401, 401, in, 403, in, 403},
	"POST /v1/runs/{id}/rewrite":      {401, 401, 401, in, 403, 403, 403},
	"POST /v1/runs/{id}/pull-request": {401, 401, 401, in, 403, 403, 403},
	"POST /v1/runs/{id}/grants":       {401, 401, 401, in, 403, 403, 403},
	"POST /v1/runs/{id}/acknowledge":  {401, 401, 401, 403, 403, 403, in},
	"POST /v1/runs/end":               {401, 401, 401, 403, 403, 403, in},
	"POST /v1/freezes":                {401, 401, 401, 403, 403, 403, in},
	"GET /v1/freezes":                 {401, 401, 401, in, 403, in, in},
	"DELETE /v1/freezes/{id}":         {401, 401, 401, 403, 403, 403, in},
	"GET /v1/bindings":                {401, 401, 401, in, in, in, 403},
	"POST /v1/bindings":               {401, 401, 401, 403, in, 403, 403},
	"PUT /v1/bindings/{principal}":    {401, 401, 401, 403, in, 403, 403},
	"DELETE /v1/bindings/{principal}": {401, 401, 401, 403, in, 403, 403},
	"GET /v1/audit":                   {401, 401, 401, 403, 403, in, 403},
	"GET /audit":                      {401, 401, 401, 403, 403, in, 403},
	"GET /audit/":                     {401, 401, 401, 403, 403, in, 403},
	"GET /v1/openapi.yaml":            {in, in, in, in, in, in, in},
	"GET /healthz":                    {in, in, in, in, in, in, in},
	"GET /readyz":                     {in, in, in, in, in, in, in},
	"GET /metrics":                    {in, in, in, in, in, in, in},
	"GET /{$}":                        {in, in, in, in, in, in, in},
}

func fill(pattern string, run api.RunID) string {
	return strings.NewReplacer("{id}", string(run), "{principal}", string(stage.Raj), "{$}", "").Replace(pattern)
}

// credentials returns one of each kind, in the order of access's columns, and a
// run to call on. The token is another run's, so that it stays live.
func credentials(w *doortest.World) ([]string, api.RunID) {
	live := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "live", Requester: stage.Ivy})
	target := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "target", Requester: stage.Ivy})
	return []string{"", w.BotKey + "x", live.Token, w.BotKey, w.AdminKey, w.AuditKey, w.IncidentKey}, target.ID
}

func TestEveryRouteAgainstEveryCredential(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	keys, run := credentials(c.World)
	require.Len(t, admin.Routes(), len(access), "each route needs one row in access")
	for _, route := range admin.Routes() {
		row, found := access[route.Pattern]
		require.True(t, found, "%s has no row in access", route.Pattern)
		line := fill(route.Pattern, run)
		method, path, _ := strings.Cut(line, " ")
		for i, key := range keys {
			switch status, answer := c.HTTP(method, c.AdminURL+path, key, nil); {
			case row[i] == in:
				assert.NotContains(t, []int{401, 403}, status, "%s, column %d: %s", line, i, answer)
			case isPage(route.Pattern):
				assert.Equal(t, row[i], status, "%s, column %d", line, i)
			default:
				assert.Contains(t, []string{"unauthenticated", "forbidden"}, string(decode[api.ErrorBody](t, c.call(row[i], key, line, "")).Error.Code))
			}
		}
	}
}

func TestOnlyThePageTakesAPassword(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+w.AuditKey))
	for path, refused := range map[string]bool{"/audit": false, "/v1/audit": true, "/v1/runs": true} {
		status, _ := w.HTTP(http.MethodGet, w.AdminURL+path, "", nil, "Authorization", basic)
		assert.Equal(t, refused, status == http.StatusUnauthorized, path)
	}
}

func TestNobodyButAnIdentityAdminCanBind(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	keys, _ := credentials(w)
	for _, key := range slices.DeleteFunc(keys, func(key string) bool { return key == w.AdminKey }) {
		_, answer := w.HTTP(http.MethodPut, w.AdminURL+"/v1/bindings/slack:URAJ", key, []byte(`{"login": "raj"}`))
		assert.Contains(t, answer, "an identity admin sets the binding")
	}
	bindings, err := w.Bot.Bindings(t.Context())
	require.NoError(t, err)
	assert.Len(t, bindings, 1)
}

func TestTheGitListenerServesNoAdminRoute(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	keys, run := credentials(w)
	before := w.Records(api.AuditFilter{})
	for _, route := range admin.Routes() {
		method, path, _ := strings.Cut(fill(route.Pattern, run), " ")
		for i, key := range keys {
			status, answer := w.HTTP(method, w.URL+path, key, nil)
			assert.Contains(t, []int{401, 404}, status, "%s, column %d: %s", route.Pattern, i, answer)
		}
	}
	assert.Equal(t, before, w.Records(api.AuditFilter{}))
}
