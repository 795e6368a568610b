package sandboxclient_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// serveGroup stands before the door. It shows a token the group of these runs, each
// a changed copy of the sandbox's, and sends each check's repo and branch to checks.
func serveGroup(t *testing.T, door string, checks chan<- string, runs ...api.OwnRun) *httptest.Server {
	target, err := url.Parse(door)
	require.NoError(t, err)
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for i := range runs {
		runs[i].RemoteURL = server.URL + "/" + string(runs[i].Repo) + ".git"
	}
	own := runs[0]
	own.Group = runs[1:]
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc(api.OwnRunPath, func(w http.ResponseWriter, _ *http.Request) {
		assert.NoError(t, json.NewEncoder(w).Encode(own))
	})
	mux.HandleFunc(api.CheckPath, func(w http.ResponseWriter, r *http.Request) {
		checks <- r.URL.Query().Get("repo") + " " + r.URL.Query().Get("branch")
		assert.NoError(t, json.NewEncoder(w).Encode(api.Check{Verdict: policy.Accepted}))
	})
	return server
}

func TestCommandsPickTheRunByRemoteAndBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/lib]}")
	w.AddRepo("acme/lib")
	s := w.Sandbox("w")
	run := func(id api.RunID, repo policy.RepoName, branch policy.Branch) api.OwnRun {
		own := api.OwnRun{Run: s.Lease.Run}
		own.ID = id
		own.Repo = repo
		own.Branch = branch
		return own
	}
	parent := run("run_parent", "acme/api", "")
	parent.BranchPrefix = "agent/ivy/"
	child := run("run_child", "acme/api", "agent/ivy/one")
	child.Rewrites = []api.Move{{New: oid.ID{1}}}
	library := run("run_library", "acme/lib", "bump")
	library.RepoID++
	library.CoAuthors = []policy.CoAuthorPattern{"Coder <noreply@vendor.example>"}
	checks := make(chan string, 1)
	front := serveGroup(t, w.URL, checks, parent, child, library)
	s.Checkout = withoutEnv(s.Checkout).With("GITDOOR_URL="+front.URL, "GITDOOR_TOKEN="+s.Token)
	do(s, "setup")
	assert.Contains(t, exits(2, s.Checkout, "check"), "`git remote add door "+front.URL+"/acme/api.git`")
	s.Git("remote", "set-url", "origin", front.URL+"/acme/api")
	do(s, "setup") // an older git gets the hook only now
	assert.Contains(t, exits(2, s.Checkout, "fix"), "`git switch -c agent/ivy/NAME` or `git switch agent/ivy/one`")
	for _, branches := range []string{"new branches beneath agent/ivy/ of acme/api", "the branch bump of acme/lib"} {
		assert.Contains(t, do(s, "status"), branches)
	}

	for _, c := range []struct{ line, id, repo, branch, trailers string }{
		{"git switch -c agent/ivy/one", "run_child", "acme/api", "agent/ivy/one", ""},
		{"git switch -c agent/ivy/two", "run_parent", "acme/api", "agent/ivy/two", ""},
		{"git switch -c x && git config branch.x.merge refs/heads/agent/ivy/one",
			"run_child", "acme/api", "agent/ivy/one", ""},
		{"git remote set-url origin " + front.URL + "/acme/lib", "run_library", "acme/lib", "bump", vendorLine + "\n"},
	} {
		s.Shell(c.line + " && git commit --allow-empty -m Work -m '" + vendorLine + "'")
		assert.Equal(t, "Work\n\n"+c.trailers+botLine(s), message(s), c.line)
		status := do(s, "status")
		assert.Contains(t, status, c.id, c.line)
		assert.Contains(t, status, "here       "+c.branch+" of "+c.repo, c.line)
		assert.Contains(t, do(s, "check"), "git push origin HEAD:refs/heads/"+c.branch, c.line)
		assert.Equal(t, c.repo+" "+c.branch, <-checks)
		do(s, "fix")
		assert.Equal(t, c.repo+" "+c.branch, <-checks)
		// Only the child has a rewrite to follow, and upstream lacks its branch.
		if c.id == "run_child" {
			assert.Contains(t, exits(2, s.Checkout, "sync"), "refs/heads/agent/ivy/one")
		} else {
			assert.Contains(t, do(s, "sync"), "has rewritten nothing")
		}
	}
}
