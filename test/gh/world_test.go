package gh_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// isolated is set if this process has no network but loopback.
var isolated bool

// secretRepo is in every text of the repository that no run may read.
const secretRepo = "acme/vault"

// world is a door before acme/api and acme/vault. In each, Maya has opened pull request 1.
type world struct {
	*doortest.World
	Own, Vault *fakegithub.Repo
	runs       int
}

func newWorld(t testing.TB, config ...string) *world {
	w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
	w.Start(config...)
	return w
}

func newWorldWithoutDoor(t testing.TB, permissions map[string]string) *world {
	w := &world{World: doortest.NewWithOptions(t, fakegithub.Options{Permissions: permissions})}
	w.GitHub.SetRateLimit(1<<30, 1<<40)
	w.GitHub.Leak()
	w.Own = w.withPull(w.Repo, w.Maya)
	w.Vault = w.withPull(w.AddRepo(secretRepo))
	return w
}

func (w *world) withPull(repo *fakegithub.Repo, maya *doortest.Checkout) *fakegithub.Repo {
	maya.Git("switch", "-qc", "mayas")
	maya.CommitFile("retry.conf", "retries = 3\n", "Tidy")
	maya.Git("push", "-q", "origin", "mayas")
	_, err := repo.OpenPull("mayas", "main", "Tidy "+string(repo.Name()), "By Maya.")
	require.NoError(w.T, err)
	repo.AddSamples()
	return repo
}

// request asks for a run of the class on a new branch, about the first issue.
func (w *world) request(class policy.Class) api.CreateRun {
	w.runs++
	return api.CreateRun{
		Repo: "acme/api", Branch: policy.Branch(fmt.Sprint("agent/", w.runs)), Requester: stage.Ivy, Class: class,
		Issue: fakegithub.FirstIssue,
	}
}

// caller makes plain requests as a run.
type caller struct {
	*world
	api.Lease
}

func (w *world) caller(request api.CreateRun) caller {
	lease, err := w.Bot.CreateRun(w.T.Context(), request)
	require.NoError(w.T, err)
	return caller{w, lease}
}

// callerWithCommit also puts a commit of the run's on its branch.
func (w *world) callerWithCommit(class policy.Class) caller {
	s := w.SandboxFor(w.request(class))
	s.Commit("Retry")
	s.Push()
	return caller{w, s.Lease}
}

// rest sends "METHOD path", with the path below /api/v3/.
func (c caller) rest(line, body string, headers ...string) (int, string) {
	method, path, _ := strings.Cut(line, " ")
	headers = append(headers, "Authorization", "token "+c.Token)
	return c.HTTP(method, c.URL+"/api/v3/"+path, "", []byte(body), headers...)
}

func (c caller) graphQL(query string, variables map[string]any) string {
	body, err := json.Marshal(map[string]any{"query": query, "variables": variables})
	require.NoError(c.T, err)
	status, answer := c.HTTP(http.MethodPost, c.URL+"/api/graphql", c.Token, body)
	require.Equal(c.T, http.StatusOK, status, answer)
	return answer
}

func (c caller) approve(approval api.Approval) {
	approval.Approver = stage.Ivy
	approval.Class = policy.Trusted
	_, err := c.Bot.Approve(c.T.Context(), c.ID, approval)
	require.NoError(c.T, err)
}

func (c caller) actions() []api.Action {
	list, err := c.Bot.Actions(c.T.Context(), c.ID)
	require.NoError(c.T, err)
	return list.Actions
}

// ghPath returns a PATH that has gh, and not the other programs that were installed beside it.
func ghPath(t testing.TB) (program, path string) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("GITDOOR_GH"), "gh"))
	if err != nil || !isolated {
		require.Empty(t, os.Getenv("CI"), "this needs gh, and a network namespace")
		t.Skip("this needs gh, and a network namespace")
	}
	dir := t.TempDir()
	require.NoError(t, os.Symlink(program, filepath.Join(dir, "gh")))
	return program, "PATH=" + dir + ":" + os.Getenv("PATH")
}

// shell runs command lines in a checkout that has gh.
type shell struct{ *doortest.Checkout }

// prints requires that the line succeeds, and prints each text.
func (s shell) prints(line string, texts ...string) {
	s.T.Helper()
	s.check(line, true, texts)
}

func (s shell) fails(line string, texts ...string) {
	s.T.Helper()
	s.check(line, false, texts)
}

func (s shell) check(line string, succeeds bool, texts []string) {
	s.T.Helper()
	out, err := s.Run("sh", "-c", line)
	if (err == nil) != succeeds || strings.Contains(out, secretRepo) {
		s.T.Errorf("%s: %v\n%s", line, err, out)
		return
	}
	for _, text := range texts {
		if !strings.Contains(out, text) {
			s.T.Errorf("%s did not print %q:\n%s", line, text, out)
		}
	}
}
