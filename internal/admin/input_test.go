package admin_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/policy"
)

func (c *contract) keyFor(route admin.Route) string {
	return map[config.Scope]string{
		config.RunsWrite: c.BotKey, config.IdentityWrite: c.AdminKey, config.AuditRead: c.AuditKey, config.IncidentWrite: c.IncidentKey,
	}[route.Grants[0]]
}

func TestBadBodiesGetTheErrorForm(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	_, run := credentials(c.World)
	before := c.Records(api.AuditFilter{})
	for _, route := range admin.Routes() {
		line := fill(route.Pattern, run)
		if !strings.HasPrefix(line, "PUT ") && !strings.HasPrefix(line, "POST ") {
			continue
		}
		key := c.keyFor(route)
		for _, body := range []string{`{`, `[]`, `"x"`, `a=b`, `{} {}`, `{}]`, `{"no_such_field": 1}`, "\xff\x00", strings.Repeat("[", 20000)} {
			c.fails(400, api.BadRequest, key, line, body)
		}
		c.fails(413, policy.LimitExceeded, key, line, strings.Repeat(" ", httpx.MaxBody+1))
	}
	const good = `"repo": "acme/api", "branch": "b", "requester": "slack:UIVY"`
	for _, fault := range []string{`"repo": 1`, `"ttl_seconds": "1"`, `"ttl_seconds": 1e30`, `"events": {}`} {
		c.fails(400, api.BadRequest, c.BotKey, "POST /v1/runs", "{"+good+", "+fault+"}")
	}
	for _, fault := range []string{
		`"repo": "../x"`, `"branch": ""`, `"branch": "a..b"`, `"branch": "a\u0000"`, `"base": "-x"`, `"requester": "nobody"`, `"class": "root"`,
		`"access": "all"`, `"ttl_seconds": -1`, `"ttl_seconds": 9223372036854775807`, `"parent": "none"`, `"parent": "\u0000"`, `"events": [{}]`, `"read_repos": ["*"]`,
	} {
		c.fails(422, api.Invalid, c.BotKey, "POST /v1/runs", "{"+good+", "+fault+"}")
	}
	c.fails(400, api.BadRequest, c.BotKey, "POST /v1/runs", "{"+good+"}", "Idempotency-Key", strings.Repeat("k", 256))
	for call, body := range map[string]string{"renew": `{"ttl_seconds": -1}`, "events": `null`, "approvals": `{}`, "rewrite": `{"expected_tip": "abc"}`} {
		c.fails(422, api.Invalid, c.BotKey, "POST /v1/runs/"+string(run)+"/"+call, body)
	}
	for _, body := range []string{``, `{"login": "@raj"}`, `{"login": "nobody-at-all"}`, `{"login": "raj", "aliases": ["x"]}`} {
		c.fails(422, api.Invalid, c.AdminKey, "PUT /v1/bindings/slack:URAJ", body)
	}
	assert.Equal(t, before, c.Records(api.AuditFilter{}), "a bad request changed something")
}

func TestBadIDsGetTheErrorForm(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	for _, id := range []string{"none", "\x00", "\xff", "a/b", "' OR 1=1 --", "\x1b[2J", strings.Repeat("x", 5000)} {
		for _, route := range admin.Routes() {
			line := strings.NewReplacer("{id}", url.PathEscape(id), "{principal}", url.PathEscape(id)).Replace(route.Pattern)
			if strings.Contains(route.Pattern, "{id}") {
				c.fails(404, api.NotFound, c.keyFor(route), line, "")
			} else if strings.Contains(route.Pattern, "{principal}") {
				c.fails(422, api.Invalid, c.AdminKey, line, `{"login": "raj"}`)
			}
		}
	}
}

func TestBadQueriesGetTheErrorForm(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	for _, path := range []string{"GET /v1/runs?", "GET /v1/audit?"} {
		for _, query := range []string{
			"limit=0", "limit=-1", "limit=x", "limit=99999999999999999999", "cursor=x", "cursor=-1", "repo=x", "repo=a/b&repo=a/c", "requester=x",
			"state=x", "verdict=x", "kind=x", "commit=abc", "since=soon", "branch=a..b", "misspelt=1",
			"repo=%zz", "repo=a/b;limit=1", // a filter that cannot be decoded must not match everything
		} {
			t.Run(path+query, func(t *testing.T) {
				c.T = t
				c.fails(400, api.BadRequest, c.AuditKey, path+query, "")
			})
		}
	}
}

func TestUnknownPathsAndMethodsGetTheErrorForm(t *testing.T) {
	t.Parallel()
	c := newContract(t)
	for line, want := range map[string]int{
		"GET /v2/runs": http.StatusNotFound, "GET /v1/runs/": http.StatusNotFound, "POST /v1/runs/x/merge": http.StatusNotFound,
		"PATCH /v1/runs": http.StatusMethodNotAllowed, "DELETE /v1/audit": http.StatusMethodNotAllowed, "POST /audit": http.StatusMethodNotAllowed,
	} {
		method, path, _ := strings.Cut(line, " ")
		status, answer := c.HTTP(method, c.AdminURL+path, c.BotKey, nil)
		assert.Equal(t, want, status, line)
		assert.NotEmpty(t, decode[api.ErrorBody](t, answer).Error.Message, line)
	}
}
