package doctor_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/doctor"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

type setup struct {
	*stage.Stage
	stage.Files
	t    *testing.T
	repo *fakegithub.Repo
	key  string
}

func (p setup) edit(from, to string) {
	text, err := os.ReadFile(p.Config)
	require.NoError(p.t, err)
	require.Contains(p.t, string(text), from)
	require.NoError(p.t, os.WriteFile(p.Config, []byte(strings.Replace(string(text), from, to, 1)), 0o600))
}

func (p setup) add(line string) { p.edit("api_keys:", line+"\napi_keys:") }

// refuse answers the requests that match with a status.
func (p setup) refuse(status int, matches func(*http.Request) bool) {
	p.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r) {
			http.Error(w, `{"message": "not today"}`, status)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func urlHas(part string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.Contains(r.URL.String(), part) }
}

// mints matches the request for a token with these permissions.
func mints(contents, pullRequests string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var asked struct{ Permissions map[string]string }
		return json.Unmarshal(body, &asked) == nil &&
			asked.Permissions["contents"] == contents && asked.Permissions["pull_requests"] == pullRequests
	}
}

// newSetup gives the App what the default config needs, with these changes. An empty level takes a permission away.
func newSetup(t *testing.T, changes map[string]string) setup {
	permissions := map[string]string{
		"contents": "write", "pull_requests": "write",
		"actions": "read", "checks": "read", "issues": "read", "statuses": "read",
	}
	maps.Copy(permissions, changes)
	maps.DeleteFunc(permissions, func(_, level string) bool { return level == "" })
	s, err := stage.New(t.TempDir(), fakegithub.Options{Permissions: permissions})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	repo, err := s.GitHub.AddRepo("acme/api")
	require.NoError(t, err)
	files, err := s.Configure("door", "", "", "callers: {slack: {allow: [any]}}\nlimits: {max_pack_bytes: 1MiB}")
	require.NoError(t, err)
	return setup{s, files, t, repo, filepath.Join(filepath.Dir(files.Config), "app.pem")}
}

// problems returns what doctor finds wrong.
func (p setup) problems() (problems []doctor.Result) {
	for _, result := range doctor.Examine(p.t.Context(), p.Config, doctor.Options{Branch: "agent/x"}) {
		for _, token := range p.GitHub.Tokens() {
			assert.NotContains(p.t, result.Found, token)
		}
		// The test cannot choose how full this machine's disk is.
		if result.Status != doctor.OK && (result.Check != "data_dir" || result.Status == doctor.Failed) {
			assert.NotEmpty(p.t, result.Mend)
			problems = append(problems, result)
		}
	}
	assert.NoDirExists(p.t, p.DataDir)
	return problems
}

// finds requires a problem, and that every problem has this status and text.
func (p setup) finds(status doctor.Status, text string) {
	problems := p.problems()
	require.NotEmpty(p.t, problems)
	for _, result := range problems {
		assert.Equal(p.t, status, result.Status, result)
		assert.Contains(p.t, result.Found, text)
	}
}

func TestAHealthyDoorHasNoProblem(t *testing.T) {
	t.Parallel()
	p := newSetup(t, nil)
	p.repo.AddRule("agent/x", "deletion")
	assert.Empty(t, p.problems())
	for _, request := range p.GitHub.Requests() {
		assert.NotEqual(t, fakegithub.Push, request.Kind)
	}
}

func TestEachFailureIsFound(t *testing.T) {
	t.Parallel()
	for found, harm := range map[string]func(setup){
		"polcy":                 func(p setup) { p.add("polcy: {}") },
		"none.pem":              func(p setup) { p.edit("app.pem", "none.pem") },
		"key":                   func(p setup) { p.edit("app.pem", "gitdoor.yaml") },
		"401":                   func(p setup) { p.edit("app_id: ", "app_id: 9") },
		"lacks workflows:write": func(p setup) { p.edit("app_id:", "workflows: true, app_id:") },
		"installed":             func(p setup) { p.repo.SetInstalled(false) },
		"no such repository":    func(p setup) { p.add("prewarm: [acme/apy]") },
		"suspended":             func(p setup) { p.GitHub.SetSuspended("acme", true) },
		"not a directory":       func(p setup) { p.add("cache_dir: app.pem/cache") },
		"no key has runs:write": func(p setup) { p.edit("[runs:write]", "[audit:read]") },
		"a.crt":                 func(p setup) { p.add("tls: {cert_file: a.crt, key_file: a.key}") },

		"connection refused": func(p setup) {
			p.edit(`git_url: "`+p.GitHub.GitURL, `git_url: "http://127.0.0.1:1`)
		},
		"may not push":            func(p setup) { p.refuse(500, urlHas("git-receive-pack")) },
		"token for fetches":       func(p setup) { p.refuse(403, mints("read", "")) },
		"token for pushes":        func(p setup) { p.refuse(403, mints("write", "")) },
		"token for pull requests": func(p setup) { p.refuse(403, mints("read", "write")) },
		"token for drafts":        func(p setup) { p.refuse(403, mints("write", "write")) },

		"no user with the login ivy-dve": func(p setup) { p.edit("ivy-dev", "ivy-dve") },
		"id 31337":                       func(p setup) { p.edit("ivy-dev", "ivy-dev, id: 31337") },
		"[bot]":                          func(p setup) { p.refuse(500, urlHas("bot")) },
	} {
		t.Run(found, func(t *testing.T) {
			t.Parallel()
			p := newSetup(t, nil)
			harm(p)
			p.finds(doctor.Failed, found)
		})
	}
}

func TestEachWarningIsGiven(t *testing.T) {
	t.Parallel()
	for found, harm := range map[string]func(setup){
		"every user":               func(p setup) { require.NoError(p.t, os.Chmod(p.key, 0o644)) },
		"the rewrite's force push": func(p setup) { p.repo.ForbidForcePush("agent/x") },
		"has only":                 func(p setup) { p.edit("1MiB", "900TiB") },
		"slack is in use":          func(p setup) { p.edit("callers: {slack", "policy: {requester_needs: binding}\ncallers: {email") },
		"the key bot":              func(p setup) { p.edit("[runs:write]", "[runs:write, identity:write]") },
		"short enough":             func(p setup) { p.edit(p.BotKey, "password") },
		"plain HTTP":               func(p setup) { p.edit("admin_listen: 127.0.0.1", "admin_listen: 0.0.0.0") },
		"LFS":                      func(p setup) { p.refuse(500, urlHas("/info/lfs/")) },
		"Free plan":                func(p setup) { p.refuse(403, urlHas("/rules/")) },
		"which is raj":             func(p setup) { p.edit("ivy-dev", "ivy-dev, id: 5150") },
	} {
		t.Run(found, func(t *testing.T) {
			t.Parallel()
			p := newSetup(t, nil)
			harm(p)
			p.finds(doctor.Warning, found)
		})
	}
}

func TestTwoEntriesForOneAccountAreAConflict(t *testing.T) {
	t.Parallel()
	p := newSetup(t, nil)
	p.edit("bindings:", "bindings:\n  slack:U2: {login: ivy-old, id: 4242}")
	problems := p.problems()
	require.NotEmpty(t, problems)
	assert.Equal(t, doctor.Failed, problems[0].Status)
	assert.Contains(t, problems[0].Found, "claimed by both slack:U2 and slack:UIVY")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	readOnly := map[string]string{"contents": "read", "pull_requests": "write"}
	newSetup(t, readOnly).finds(doctor.Failed, "lacks contents:write")
	tooMuch := map[string]string{"contents": "write", "pull_requests": "write", "secrets": "read"}
	newSetup(t, tooMuch).finds(doctor.Warning, "secrets:read")
	newSetup(t, map[string]string{"issues": "write"}).finds(doctor.Warning, "issues:write, which the door never uses")
	withoutChecks := newSetup(t, map[string]string{"checks": ""})
	withoutChecks.finds(doctor.Warning, "gh commands fail in a sandbox: the installation lacks checks:read")
	writing := newSetup(t, nil)
	writing.add("policy: {api: write}")
	writing.finds(doctor.Warning, "lacks actions:write, issues:write")
}

func TestEachRuleThatStopsAPushIsNamedOnce(t *testing.T) {
	t.Parallel()
	p := newSetup(t, nil)
	rules := []string{
		"branch_name_pattern", "commit_author_email_pattern", "commit_message_pattern", "committer_email_pattern",
		"creation", "merge_queue", "non_fast_forward", "pull_request", "required_deployments",
		"required_linear_history", "required_signatures", "required_status_checks", "update", "workflows",
	}
	for _, rule := range rules {
		p.repo.AddRule("agent/x", rule)
		p.repo.AddRule("agent/x", rule) // as from a second ruleset
	}
	problems := p.problems()
	require.Len(t, problems, len(rules))
	for i, rule := range rules {
		assert.Contains(t, problems[i].Found, "the rule "+rule+" covers agent/x")
	}
}

// GitHub limits how fast tokens are minted, so an App on many repositories must not mint every kind for each.
func TestOneRepositoryOfEachOwnerIsProbedUnlessNamed(t *testing.T) {
	t.Parallel()
	p := newSetup(t, nil)
	for _, name := range []policy.RepoName{"acme/b", "acme/c", "other/a", "other/b"} {
		_, err := p.GitHub.AddRepo(name)
		require.NoError(t, err)
	}
	p.add("prewarm: [Acme/C]")
	assert.Empty(t, p.problems())
	var probed []string
	for _, request := range p.GitHub.Requests() {
		if request.Kind == fakegithub.LFS {
			probed = append(probed, strings.TrimSuffix(request.Path, ".git/info/lfs/objects/batch"))
		}
	}
	assert.ElementsMatch(t, []string{"/acme/c", "/other/a"}, probed)
}
