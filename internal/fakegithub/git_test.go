package fakegithub_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

// world is a stand-in with acme/api, and a work tree with one commit on main.
type world struct {
	*testing.T
	*fakegithub.Server
	repo *fakegithub.Repo
	work string
	url  string // acme/api, with a person's token
	env  []string
}

func newWorld(t *testing.T, options fakegithub.Options) *world {
	t.Parallel()
	options.Dir = t.TempDir()
	s, err := fakegithub.Start(options)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	w := &world{T: t, Server: s, work: t.TempDir()}
	w.repo, err = s.AddRepo("acme/api")
	require.NoError(t, err)
	w.url = w.urlWith(s.PersonalToken("ivy-dev"))
	w.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0", "LC_ALL=C",
		"GIT_AUTHOR_NAME=Ivy", "GIT_AUTHOR_EMAIL=ivy@example.com", "GIT_COMMITTER_NAME=Ivy",
		"GIT_COMMITTER_EMAIL=ivy@example.com"}
	if options.TLS {
		ca := filepath.Join(t.TempDir(), "ca.pem")
		require.NoError(t, os.WriteFile(ca, s.CertPEM, 0o600))
		w.env = append(w.env, "GIT_SSL_CAINFO="+ca)
	}
	w.git("init", "-b", "main")
	w.commit("README", "one")
	return w
}

func (w *world) urlWith(token string) string {
	return strings.Replace(w.GitURL, "://", "://x-access-token:"+token+"@", 1) + "/acme/api.git"
}

func (w *world) try(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = w.work, w.env
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (w *world) git(args ...string) string {
	w.Helper()
	out, err := w.try(args...)
	require.NoError(w, err, out)
	return out
}

func (w *world) refused(args ...string) string {
	w.Helper()
	out, err := w.try(args...)
	require.Error(w, err, out)
	return out
}

func (w *world) commit(path, content string) string {
	path = filepath.Join(w.work, path)
	require.NoError(w, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w, os.WriteFile(path, []byte(content), 0o600))
	w.git("add", ".")
	w.git("commit", "-m", "Change a file")
	return w.git("rev-parse", "HEAD")
}

func (w *world) upstream(rev string) string { return w.git("-C", w.repo.Dir, "rev-parse", rev) }

// served returns the kinds of the requests that got a 200.
func (w *world) served() (kinds []fakegithub.Kind) {
	for _, r := range w.Requests() {
		if r.Status == http.StatusOK {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds
}

func noise(size int) string {
	raw := make([]byte, size)
	_, _ = rand.Read(raw)
	return string(raw)
}

func TestPushAndClone(t *testing.T) {
	t.Parallel()
	for _, tls := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS ", tls), func(t *testing.T) {
			w := newWorld(t, fakegithub.Options{TLS: tls})
			old := w.git("rev-parse", "HEAD")
			tip := w.commit("large", noise(1500_000))
			w.git("push", "--atomic", "-o", "ci.skip", w.url, "main")
			assert.Equal(t, tip, w.upstream("main"))
			assert.Equal(t, []fakegithub.Kind{fakegithub.Advertise, fakegithub.Probe, fakegithub.Push}, w.served())
			push := w.LastPush()
			assert.Equal(t, []string{"ci.skip"}, push.Options)
			assert.Contains(t, push.Capabilities, "atomic")
			assert.Contains(t, string(push.Raw), tip+" refs/heads/main\x00")

			for version, kinds := range map[string][]fakegithub.Kind{
				"0": {fakegithub.Advertise, fakegithub.Fetch},
				"2": {fakegithub.Advertise, fakegithub.LsRefs, fakegithub.Fetch},
			} {
				dir := t.TempDir()
				w.ResetRequests()
				w.git("-c", "protocol.version="+version, "clone", "--bare", "--filter=blob:none", w.url, dir)
				assert.Equal(t, kinds, w.served())
				assert.Equal(t, tip, w.git("-C", dir, "rev-parse", "HEAD"))
				assert.Less(t, w.Requests()[len(w.Requests())-1].BytesOut, int64(10_000), "the filter leaves the blob out")
				dir = t.TempDir()
				w.git("init", dir)
				w.git("-C", dir, "-c", "protocol.version="+version, "fetch", "--depth=1", w.url, old)
			}
		})
	}
}

func TestGzippedFetch(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	for i := range 40 {
		w.git("commit", "--allow-empty", "-m", "Nothing")
		w.git("branch", fmt.Sprint("b", i))
	}
	w.git("push", "--all", w.repo.Dir)
	dir := t.TempDir()
	w.git("clone", "--bare", w.url, dir)
	assert.Equal(t, w.upstream("b39"), w.git("-C", dir, "rev-parse", "b39"))
}

func TestFirstBranchBecomesTheDefault(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.git("push", w.url, "main:topic")
	w.git("push", w.url, "main")
	assert.Contains(t, w.git("ls-remote", "--symref", w.url, "HEAD"), "ref: refs/heads/topic")
	w.repo.SetDefaultBranch("main")
	assert.Contains(t, w.git("ls-remote", "--symref", w.url, "HEAD"), "ref: refs/heads/main")
}

func TestOldNameWorksUntilReused(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.repo.Rename("acme/core")
	w.git("push", strings.Replace(w.url, "acme/api.git", "ACME/Api", 1), "main")
	assert.Contains(t, w.git("ls-remote", w.url), "refs/heads/main")
	_, err := w.AddRepo("acme/api")
	require.NoError(t, err)
	assert.NotContains(t, w.git("ls-remote", w.url), "refs/heads/main")
	for _, r := range w.Requests() {
		assert.Contains(t, []int{200, 401}, r.Status, "git sees no redirect")
	}
	_, err = w.AddRepo("acme/CORE")
	assert.ErrorContains(t, err, "exists")
}

func TestPullRefsAreFetchableAndHidden(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.git("push", w.repo.Dir, "main")
	w.commit("a", "1")
	w.git("push", w.repo.Dir, "main:topic")
	_, err := w.repo.OpenPull("topic", "main", "Title", "")
	require.NoError(t, err)
	tip := w.commit("a", "2")
	w.git("push", w.repo.Dir, "main:topic")
	assert.Contains(t, w.git("ls-remote", w.url), tip+"\trefs/pull/1/head")
	assert.Contains(t, w.refused("push", w.url, "main:refs/pull/1/head"), "deny updating a hidden ref")
	w.git("push", w.url, ":topic")
	assert.True(t, w.repo.Pulls()[0].Closed)
}

func TestRulesets(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.repo.ForbidForcePush("topic")
	w.repo.RequirePullRequest("main")
	w.git("push", w.url, "main", "main:topic")
	tip := w.commit("a", "1")
	w.git("push", w.url, "main:topic")
	assert.Contains(t, w.refused("push", w.url, "main"), "remote: - Changes must be made through a pull request.")

	w.git("commit", "--amend", "-m", "Reworded")
	out := w.refused("push", "--force", w.url, "main:topic")
	assert.Contains(t, out, "remote: error: GH013: Repository rule violations found for refs/heads/topic.")
	assert.Contains(t, out, "remote: - Cannot force-push to this branch")
	assert.Contains(t, out, "main -> topic (push declined due to repository rule violations)")
	assert.Equal(t, tip, w.upstream("topic"))
	w.refused("-C", w.repo.Dir, "cat-file", "-e", w.git("rev-parse", "HEAD"))

	w.git("push", "--force", w.repo.Dir, "main", "main:topic")
	w.repo.ClearRules()
	w.git("push", "--force", w.url, "main^:refs/heads/topic")
}

func TestRefusedNamesAndObjects(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	for _, ref := range []string{"refs/heads/" + strings.Repeat("a", 40), "refs/tags/refs/x",
		"refs/heads/" + strings.Repeat("x/", 130) + "x"} {
		assert.Contains(t, w.refused("push", w.url, "main:"+ref), "pre-receive hook declined")
	}
	broken := filepath.Join(t.TempDir(), "commit")
	text := "tree " + w.git("rev-parse", "HEAD^{tree}") + "\nauthor Raj<r@example.com> 1 +0000\n" +
		"committer Raj <r@example.com> 1 +0000\n\nx\n"
	require.NoError(t, os.WriteFile(broken, []byte(text), 0o600))
	id := w.git("hash-object", "--literally", "-w", "-t", "commit", broken)
	assert.Contains(t, w.refused("push", w.url, id+":refs/heads/broken"), "missingSpaceBeforeEmail")
}

func TestWorkflowFilesNeedTheirPermission(t *testing.T) {
	w := newWorld(t, fakegithub.Options{Permissions: map[string]string{"contents": "write", "workflows": "write"}})
	w.repo.CheckWorkflows()
	without := w.urlWith(w.mint(`{"permissions": {"contents": "write"}}`))
	w.git("push", without, "main")
	w.commit(".github/workflows/ci.yml", "on: push")
	assert.Contains(t, w.refused("push", without, "main"),
		"(refusing to allow a GitHub App to create or update workflow `.github/workflows/ci.yml` "+
			"without `workflows` permission)")
	w.git("push", w.urlWith(w.mint("")), "main")
	w.commit("a", "1")
	w.git("push", without, "main:topic")
}

func TestCutAfterThePushIsApplied(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	remove := w.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.Push {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(out, r)
	})
	w.refused("push", w.url, "main")
	assert.Equal(t, w.git("rev-parse", "HEAD"), w.upstream("main"))
	remove()
	w.git("push", w.url, "main:topic")
}

func TestServeGitFrom(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	behind, err := fakegithub.Start(fakegithub.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(behind.Close)
	stored, err := behind.AddRepo("other/store")
	require.NoError(t, err)
	w.repo.ServeGitFrom(strings.Replace(behind.GitURL, "://", "://raj:"+behind.PersonalToken("raj")+"@",
		1) + "/other/store.git")

	w.refused("ls-remote", w.urlWith("wrong"))
	assert.Empty(t, behind.Requests())
	tip := w.commit("large", noise(1500_000))
	w.git("push", w.url, "main")
	assert.Equal(t, tip, w.git("-C", stored.Dir, "rev-parse", "main"))
	w.git("clone", w.url, t.TempDir())
}
