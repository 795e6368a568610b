package admin_test

import (
	"bytes"
	"encoding"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// contract calls a door, and holds each call against the document that the door serves.
type contract struct {
	*doortest.World
	doc       *openapi3.T
	mux       *http.ServeMux
	succeeded map[string]bool
}

func newContract(t *testing.T, config ...string) *contract {
	c := &contract{World: doortest.New(t, config...), mux: http.NewServeMux(), succeeded: map[string]bool{}}
	_, text := c.HTTP(http.MethodGet, c.AdminURL+"/v1/openapi.yaml", "", nil)
	var err error
	c.doc, err = openapi3.NewLoader().LoadFromData([]byte(text))
	require.NoError(t, err)
	require.NoError(t, c.doc.Validate(t.Context()))
	for path, item := range c.doc.Paths.Map() {
		for method := range item.Operations() {
			c.mux.Handle(method+" "+path, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			c.succeeded[method+" "+path] = false
		}
	}
	// The document leaves objects open, so that clients survive a new field. Here they are closed.
	for _, named := range c.doc.Components.Schemas {
		schema := named.Value
		if schema.AllOf != nil {
			whole := openapi3.NewObjectSchema()
			for _, part := range schema.AllOf {
				maps.Copy(whole.Properties, part.Value.Properties)
				whole.Required = append(whole.Required, part.Value.Required...)
			}
			*schema = *whole
		}
		if schema.AdditionalProperties.Schema == nil {
			schema.AdditionalProperties.Has = new(false)
		}
	}
	return c
}

// call requires this status and a documented answer. A request that succeeds must be documented too.
func (c *contract) call(status int, key, line, body string, headers ...string) string {
	t := c.T
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	build := func() *http.Request {
		request, err := http.NewRequestWithContext(t.Context(), method, c.AdminURL+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		if body != "" {
			request.Header.Set("Content-Type", "application/json")
		}
		for pair := range slices.Chunk(headers, 2) {
			request.Header.Set(pair[0], pair[1])
		}
		return request
	}
	response, err := c.Bot.HTTP.Do(build())
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, "%s %.100s: %s", line, body, answer)

	request := build()
	c.mux.ServeHTTP(httptest.NewRecorder(), request)
	_, template, _ := strings.Cut(request.Pattern, " ")
	item := c.doc.Paths.Value(template)
	require.NotNil(t, item, "%s is not documented", line)
	options := &openapi3filter.Options{IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{
		Request: request, Options: options, PathParams: map[string]string{"id": request.PathValue("id"), "principal": request.PathValue("principal")},
		Route: &routers.Route{Spec: c.doc, Path: template, PathItem: item, Method: method, Operation: item.GetOperation(method)},
	}
	if status/100 == 2 {
		c.succeeded[request.Pattern] = true
		assert.NoError(t, openapi3filter.ValidateRequest(t.Context(), input), line)
	}
	assert.NoError(t, openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: response.Header, Body: io.NopCloser(bytes.NewReader(answer)), Options: options,
	}), line)
	return string(answer)
}

func (c *contract) fails(status int, code policy.Code, key, line, body string, headers ...string) {
	c.T.Helper()
	assert.Equal(c.T, code, decode[api.ErrorBody](c.T, c.call(status, key, line, body, headers...)).Error.Code, "%s %.100s", line, body)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func isPage(pattern string) bool {
	return strings.HasPrefix(pattern, "GET /audit") || pattern == "GET /{$}"
}

func TestDocumentListsEveryRouteWithItsGrants(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	routes := slices.DeleteFunc(admin.Routes(), func(r admin.Route) bool { return isPage(r.Pattern) })
	var patterns []string
	for _, route := range routes {
		patterns = append(patterns, route.Pattern)
	}
	require.ElementsMatch(t, patterns, slices.Collect(maps.Keys(c.succeeded)))
	for _, route := range routes {
		method, path, _ := strings.Cut(route.Pattern, " ")
		operation := c.doc.Paths.Value(path).GetOperation(method)
		assert.Equal(t, len(route.Grants) == 0, operation.Security != nil, route.Pattern)
		for _, grant := range route.Grants {
			assert.Contains(t, operation.Description, string(grant), route.Pattern)
		}
	}
}

// A field that is seldom set would slip past real answers, so the Go types are compared too.
func TestSchemasHaveExactlyTheFieldsOfTheirTypes(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	var compare func(reflect.Type, *openapi3.Schema)
	compare = func(goType reflect.Type, schema *openapi3.Schema) {
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		if goType.Kind() == reflect.Slice {
			compare(goType.Elem(), schema.Items.Value)
		}
		if goType.Kind() != reflect.Struct || goType.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
			return
		}
		var names []string
		for _, field := range reflect.VisibleFields(goType) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				if names = append(names, name); schema.Properties[name] != nil {
					compare(field.Type, schema.Properties[name].Value)
				}
			}
		}
		assert.ElementsMatch(t, names, slices.Collect(maps.Keys(schema.Properties)), goType.Name())
	}
	for _, value := range []any{
		api.CreateRun{}, api.Lease{}, api.RunPage{}, api.Renew{}, api.Steer{}, api.Approval{}, api.RewriteRequest{},
		api.PullRequestRequest{}, api.PullRequest{}, api.PutBinding{}, api.BindingList{}, api.AuditPage{}, api.Error{},
		api.ActionList{}, api.Rejection{},
		api.Grants{}, api.Acknowledge{}, api.EndRuns{}, api.EndedRuns{}, api.CreateFreeze{}, api.FreezeList{},
		api.ImportBindings{}, api.ImportedBindings{},
	} {
		compare(reflect.TypeOf(value), c.doc.Components.Schemas[reflect.TypeOf(value).Name()].Value)
	}
	assert.Len(t, c.doc.Components.Schemas["Kind"].Value.Enum, len(api.Kinds()))
}

func TestEveryOperationAnswersAsDocumented(t *testing.T) {
	t.Parallel()
	c := newContract(t, doortest.RecordAll, `callers: {email: {allow: ["*@example.com"]}}`,
		"repos: {acme/*: {policy: {requester_needs: nothing, api: write}}}")
	bot := c.BotKey
	c.call(200, c.AdminKey, "PUT /v1/bindings/slack:URAJ", `{"login": "raj", "aliases": ["email:raj@example.com"]}`)
	c.fails(409, api.BindingConflict, c.AdminKey, "PUT /v1/bindings/slack:UMAL", `{"login": "raj"}`)
	c.call(200, c.AdminKey, "POST /v1/bindings", `{"rows": [{"principal": "slack:URAJ", "login": "raj"}]}`)
	c.call(200, bot, "GET /v1/bindings", "")
	c.call(204, c.AdminKey, "DELETE /v1/bindings/slack:URAJ", "")
	c.fails(404, api.NotFound, c.AdminKey, "DELETE /v1/bindings/slack:URAJ", "")
	c.fails(409, api.BindingConflict, c.AdminKey, "DELETE /v1/bindings/slack:UIVY", "")

	const fromEvents = `{"repo": "acme/api", "branch": "e", "class": "autonomous", "read_repos": ["acme/*"], "metadata": {"thread": "1"}, "ttl_seconds": 60, "events": [
		{"sender": "slack:URAJ", "name": "Raj", "text": "go", "quoted": [{"sender": "slack:UIVY", "text": "why"}]}, {"sender": "slack:UIVY", "text": "yes"}]}`
	first := c.call(201, bot, "POST /v1/runs", fromEvents, "Idempotency-Key", "k")
	assert.JSONEq(t, first, c.call(201, bot, "POST /v1/runs", fromEvents, "Idempotency-Key", "k"))
	c.fails(409, api.BranchBusy, bot, "POST /v1/runs", fromEvents)
	c.fails(422, api.KeyReused, bot, "POST /v1/runs", `{"repo": "acme/api", "branch": "f", "requester": "slack:UIVY"}`, "Idempotency-Key", "k")
	c.fails(422, policy.DefaultBranch, bot, "POST /v1/runs", `{"repo": "acme/api", "branch": "main", "requester": "slack:UIVY"}`)
	c.fails(404, api.RepoNotFound, bot, "POST /v1/runs", `{"repo": "acme/none", "branch": "f", "requester": "slack:UIVY"}`)
	c.fails(403, api.CallerRefused, bot, "POST /v1/runs", `{"repo": "acme/api", "branch": "f", "requester": "email:x@example.org"}`)
	reader := decode[api.Lease](t, c.call(201, bot, "POST /v1/runs", `{"repo": "acme/api", "access": "read", "requester": "slack:URAJ"}`))
	c.fails(409, policy.ReadOnly, bot, "POST /v1/runs/"+string(reader.ID)+"/rewrite", "")

	s := c.Sandbox("w")
	run := " /v1/runs/" + string(s.ID)
	c.HTTP(http.MethodPost, c.URL+"/api/v3/repos/acme/api/issues", s.Token, []byte(`{"title": "Flaky"}`))
	c.fails(409, api.BranchAbsent, bot, "POST"+run+"/rewrite", `{"dry_run": true}`)
	s.Commit("One", doortest.AsRaj)
	s.Commit("Two")
	s.Push()
	s.Refused(policy.DefaultBranch, "origin", "HEAD:main")
	c.call(200, bot, "POST"+run+"/events", `{"sender": "slack:URAJ", "name": "Raj", "roles": ["eng"], "text": "more"}`)
	c.fails(403, api.CallerRefused, bot, "POST"+run+"/events", `{"sender": "email:x@example.org", "text": "more"}`)
	c.call(200, bot, "POST"+run+"/renew", "")
	c.call(200, bot, "POST"+run+"/renew", `{"ttl_seconds": 60, "rotate_token": true}`)
	c.call(200, bot, "POST"+run+"/rewrite", `{"dry_run": true, "expected_tip": "`+s.Head()+`"}`)
	c.fails(409, api.BranchMoved, bot, "POST"+run+"/rewrite", `{"expected_tip": "`+c.Tip("main")+`"}`)
	c.call(200, bot, "POST"+run+"/grants", `{"sources": ["release/*"], "carry": ["`+c.Tip("main")+`"]}`)
	c.Upstream("branch", "copy", "w")
	c.call(200, bot, "POST"+run+"/pull-request", `{"title": "Retry", "body": "Why."}`)
	c.call(200, c.IncidentKey, "POST"+run+"/acknowledge", `{"reason": "The copy is deleted"}`)
	freeze := decode[api.Freeze](t, c.call(201, c.IncidentKey, "POST /v1/freezes", `{"reason": "A drill", "repo": "acme/api", "principal": "slack:UIVY"}`))
	c.fails(409, policy.Frozen, bot, "POST"+run+"/pull-request", "")
	c.call(200, bot, "GET /v1/freezes", "")
	c.call(204, c.IncidentKey, "DELETE /v1/freezes/"+string(freeze.ID), "")
	c.call(200, c.IncidentKey, "POST /v1/runs/end", `{"requester": "slack:URAJ", "reason": "He has left"}`)
	c.call(200, bot, "POST"+run+"/rewrite", "")
	c.fails(409, api.ApprovalRequired, bot, "POST"+run+"/pull-request", `{"draft": false}`)
	c.call(200, bot, "POST"+run+"/approvals", `{"approver": "slack:UIVY", "name": "Ivy", "class": "trusted", "tip": "`+c.Tip("w")+`"}`)
	c.call(200, bot, "POST"+run+"/pull-request", `{"draft": false}`)
	c.call(200, bot, "GET"+run+"/actions", "")
	var waiting api.ActionList
	require.NoError(t, json.Unmarshal([]byte(c.call(200, bot, "GET /v1/actions?state=parked&limit=5", "")), &waiting))
	c.call(200, bot, "POST"+run+"/rejections", `{"action": "`+string(waiting.Actions[0].ID)+`", "approver": "slack:UIVY", "reason": "No"}`)
	c.call(204, bot, "DELETE"+run, "")
	c.fails(409, policy.RunEnded, bot, "POST"+run+"/renew", "")
	c.call(200, bot, "GET"+run, "")
	for _, query := range []string{"", "?limit=1&cursor=9", "?repo=acme/api&branch=none&requester=slack:UIVY&state=live"} {
		c.call(200, bot, "GET /v1/runs"+query, "")
	}
	for _, query := range []string{"", "?limit=1&cursor=9", "?run=x&repo=a/b&requester=slack:UIVY&verdict=refused&kind=push&commit=abcdef0&email=a@b&since=7d"} {
		c.call(200, c.AuditKey, "GET /v1/audit"+query, "")
	}
	for _, path := range []string{"/v1/openapi.yaml", "/healthz", "/readyz", "/metrics"} {
		c.call(200, "", "GET "+path, "")
	}
	for pattern, succeeded := range c.succeeded {
		assert.True(t, succeeded, "no call of %s succeeded", pattern)
	}

	c.GitHub.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	c.fails(503, policy.Unavailable, c.AdminKey, "PUT /v1/bindings/slack:URAJ", `{"login": "raj"}`)
}
