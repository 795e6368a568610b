package sandboxclient_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func emptySandbox(w *doortest.World) *doortest.Sandbox {
	return w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
}

func preparedClones(w *doortest.World) float64 {
	return w.Metric(`gitdoor_fetches_total{result="prepared"}`)
}

// preparedTip asks for the prepared pack, and returns its tip or "".
func preparedTip(s *doortest.Sandbox) string {
	request, err := http.NewRequest(http.MethodGet, s.RemoteURL+api.PreparedPath, nil)
	require.NoError(s.T, err)
	request.SetBasicAuth("", s.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.T, err)
	defer response.Body.Close()
	return response.Header.Get(api.PreparedTipHeader)
}

func awaitPrepared(s *doortest.Sandbox, tip string) {
	require.Eventually(s.T, func() bool { return preparedTip(s) == tip }, time.Minute, 50*time.Millisecond)
}

// describeClone prints all by which a user could tell two clones apart.
const describeClone = `git fsck --full --no-progress 2>&1 && git for-each-ref --format='%(refname) %(objectname) %(symref)' &&
	git symbolic-ref HEAD && git config --local --list | sed /^include/d | sort && git status --porcelain && ls -A && ls .git/objects/info |
	sed /commit-graph/d && git cat-file --batch-all-objects --batch-check`

// requireOrdinaryClone clones with the tool and with git, and requires the same result.
func requireOrdinaryClone(s *doortest.Sandbox) {
	s.T.Helper()
	s.Shell("rm -rf api plain")
	do(s, "clone", s.RemoteURL)
	s.Git("clone", "-q", s.RemoteURL, "plain")
	require.Equal(s.T, s.Shell("cd plain && "+describeClone), s.Shell("cd api && "+describeClone))
}

func TestCloneIsPlainUntilAPackIsReadyAndReadyToPush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := emptySandbox(w)
	requireOrdinaryClone(s)
	assert.Zero(t, preparedClones(w))

	awaitPrepared(s, w.Tip("main"))
	before := preparedClones(w)
	s.Checkout = withoutEnv(s.Checkout).With("GITDOOR_URL="+w.URL, "GITDOOR_TOKEN="+s.Token)
	s.Shell("rm -rf ~/.gitconfig ~/.config")
	assert.Contains(t, do(s, "clone", w.GitHub.GitURL+"/acme/api", "deep/work"), "this repository and later clones have its settings")
	assert.Equal(t, before+1, preparedClones(w))
	s.Shell("cd deep/work && git commit -q --allow-empty -m Work && git push -q origin HEAD:w")
	assert.Contains(t, w.Upstream("log", "-1", "--format=%an <%ae>%n%B", "w"), ivy+"\nWork\n\n"+botLine(s))
}

func TestOnePreparedPackServesWhileBranchesMove(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := emptySandbox(w)
	first := w.Tip("main")
	awaitPrepared(s, first)
	w.Maya.Commit("Later")
	w.Maya.Git("tag", "-a", "-m", "One", "v1")
	w.Maya.Git("push", "-q", "--tags", "origin", "main", "main^:refs/heads/old")
	requireOrdinaryClone(s)
	assert.Equal(t, first, preparedTip(s))

	w.Maya.Shell(`for n in $(seq 200); do git commit -q --allow-empty -m "Later $n"; done && git push -q origin main`)
	awaitPrepared(s, w.Tip("main"))
	requireOrdinaryClone(s)
}

func TestPreparedPackDoesNotWaitForARefreshOfTheMirror(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := emptySandbox(w)
	first := w.Tip("main")
	awaitPrepared(s, first)
	w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main")
	const refreshes = "gitdoor_mirror_refresh_seconds_count"
	before := w.Metric(refreshes)
	assert.Equal(t, first, preparedTip(s))
	assert.Equal(t, before, w.Metric(refreshes))
}

// Whatever happens to upstream's refs, a clone has the objects that git's would, and so no dropped secret.
func TestCloneHoldsOnlyWhatUpstreamReachesNow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s := emptySandbox(w)
			random := rand.New(rand.NewPCG(seed, 0))
			moves := []string{
				"git push -q origin HEAD:refs/heads/main",
				"git push -q origin +HEAD:refs/heads/topic && git reset -q --hard HEAD^",
				"git tag -af -m Tag v1 && git push -q origin +v1 && git reset -q --hard HEAD^",
				"git reset -q --hard origin/main && git commit -q --amend -m Amended && git push -q origin +HEAD:main",
				"git reset -q --hard origin/main^ && git push -q origin +HEAD:main",
				"git reset -q --hard HEAD^ && git push -q --prune origin 'refs/heads/*'",
			}
			for round, move := range random.Perm(len(moves)) {
				w.Maya.Commit(fmt.Sprint("Secret", round))
				w.Maya.Git("push", "-q", "origin", "main")
				require.Eventually(t, func() bool { return preparedTip(s) != "" }, time.Minute, 50*time.Millisecond)
				w.Maya.Commit(fmt.Sprint("Other", round))
				w.Maya.Shell(moves[move])
				requireOrdinaryClone(s)
			}
		})
	}
}

func TestForcePushedSecretDoesNotComeBack(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	secret := w.Maya.Commit("Secret")
	w.Maya.Git("push", "-q", "origin", "main")
	s := emptySandbox(w)
	awaitPrepared(s, secret)
	w.Maya.Git("push", "-q", "origin", "+main^:main")
	assert.Empty(t, preparedTip(s))
	awaitPrepared(s, w.Tip("main"))
	requireOrdinaryClone(s)
}

func TestPreparedPackIsThereAfterPrewarmAndAfterARestart(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "prewarm: [acme/api]")
	require.Eventually(t, func() bool {
		status, _ := w.HTTP(http.MethodGet, w.AdminURL+"/readyz", "", nil)
		return status == http.StatusOK
	}, time.Minute, 20*time.Millisecond)
	s := emptySandbox(w)
	first := w.Tip("main")
	assert.Equal(t, first, preparedTip(s))

	w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Start()
	requireOrdinaryClone(s)
	assert.Equal(t, 1.0, preparedClones(w))

	// A crash can leave a file with a hole in it.
	path := filepath.Join(w.Mirror(), "prepared.tar")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	content[len(content)/2]++
	require.NoError(t, os.WriteFile(path, content, 0o600))
	w.Start()
	assert.Empty(t, preparedTip(s))
	awaitPrepared(s, w.Tip("main"))
}

// preparedRefs returns the names of the refs whose history the prepared pack holds.
func preparedRefs(w *doortest.World, s *doortest.Sandbox) []string {
	_, archive := w.HTTP(http.MethodGet, s.RemoteURL+api.PreparedPath, s.Token, nil)
	return regexp.MustCompile(`refs/(heads|tags)/[a-z0-9]+`).FindAllString(archive, -1)
}

func TestPreparedPackHoldsTheRefsThatLastWhileTheyDo(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"a branch is deleted": "git push -q origin :develop",
		"a branch is forced":  "git push -q origin +origin/develop^:develop",
		"a tag is deleted":    "git push -q origin :v1",
		"a tag is made anew":  "git tag -af -m Again v1 v1^{} && git push -q origin +v1",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			w.Maya.Shell(`on() { git commit-tree -p "$1" -m "$2" 'main^{tree}'; }
				for n in $(seq 201); do
					printf 'commit refs/heads/develop\ncommitter Maya <m@example.com> %s +0000\ndata 0\n' "$(date +%s)"
				done | git fast-import --quiet
				git branch topic "$(on main Topic)"
				git branch stale "$(GIT_COMMITTER_DATE=2020-01-01T00:00:00Z on main Stale)"
				git tag -a -m Release v1 "$(on main Release)"
				git tag -a -m Inside v0 main
				git push -q --tags origin develop topic stale`)
			s := emptySandbox(w)
			awaitPrepared(s, w.Tip("main"))
			lasting := []string{"refs/heads/main", "refs/tags/v1", "refs/heads/stale", "refs/heads/develop"}
			assert.Equal(t, lasting, preparedRefs(w, s))

			w.Maya.Shell("git push -q origin :topic :v0 $(git commit-tree -p develop -m More 'main^{tree}'):refs/heads/develop")
			assert.Equal(t, lasting, preparedRefs(w, s))
			requireOrdinaryClone(s)

			w.Maya.Shell("git push -q origin +develop && " + change)
			assert.Empty(t, preparedTip(s))
			awaitPrepared(s, w.Tip("main"))
			requireOrdinaryClone(s)
		})
	}
}

// behindFront returns the sandbox with a proxy before its door, which lets change see the prepared pack's answer.
func behindFront(w *doortest.World, s *doortest.Sandbox, change func(*http.Response)) (_ *doortest.Checkout, repoURL string) {
	door, err := url.Parse(w.URL)
	require.NoError(w.T, err)
	proxy := httputil.NewSingleHostReverseProxy(door)
	proxy.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, api.PreparedPath) {
			change(response)
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	w.T.Cleanup(front.Close)
	return withoutEnv(s.Checkout).With("GITDOOR_URL="+front.URL, "GITDOOR_TOKEN="+s.Token), front.URL + "/acme/api"
}

func TestCloneStartsOverIfThePreparedPackWillNotDo(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*doortest.World, *http.Response){
		"rewritten during the download": func(w *doortest.World, _ *http.Response) {
			w.Upstream("update-ref", "refs/heads/main", "main^")
		},
		"unexpected EOF": func(_ *doortest.World, response *http.Response) { response.Header.Set("Content-Length", "1100") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			w.Maya.Commit("Secret")
			w.Maya.Git("push", "-q", "origin", "main")
			s := emptySandbox(w)
			awaitPrepared(s, w.Tip("main"))
			c, repoURL := behindFront(w, s, func(response *http.Response) { change(w, response) })
			assert.Contains(t, exits(0, c, "clone", repoURL, "."), "cloning without the door's prepared pack")
			assert.Equal(t, w.Tip("main"), c.Head())
			assert.Empty(t, c.Shell("git fsck --no-reflogs --no-progress 2>&1 && git status --porcelain"))
		})
	}
}

func TestFailedCloneLeavesNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.AddRepo("acme/private")
	s := emptySandbox(w)
	awaitPrepared(s, w.Tip("main"))
	s.Shell("mkdir empty full && echo kept >full/file")
	assert.Contains(t, exits(2, s.Checkout, "clone", s.RemoteURL, "full"), "is not empty")
	for _, dir := range []string{"empty", "new/deep"} {
		assert.Contains(t, exits(2, s.Checkout, "clone", w.URL+"/acme/private", dir), "gitdoor: ")
	}
	status, _ := w.HTTP(http.MethodGet, w.URL+"/acme/private"+api.PreparedPath, s.Token, nil)
	assert.Equal(t, http.StatusForbidden, status)

	// The checkout fails here, after the history has arrived.
	s.Shell(`printf '[filter "bad"]\nsmudge = false\nrequired = true\n' >~/.gitconfig && mkdir -p ~/.config/git && echo '* filter=bad' >~/.config/git/attributes`)
	assert.Contains(t, exits(2, s.Checkout, "clone", s.RemoteURL, "empty"), "smudge")
	assert.Equal(t, ".\n./empty\n./full\n./full/file\n", s.Shell("find . | sort"))

	s.End()
	status, _ = w.HTTP(http.MethodGet, s.RemoteURL+api.PreparedPath, s.Token, nil)
	assert.Equal(t, http.StatusForbidden, status)
}

func TestOfTwoClonesIntoOneDirectoryOneSucceeds(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := emptySandbox(w)
	awaitPrepared(s, w.Tip("main"))
	var c *doortest.Checkout
	var repoURL string
	ready := make(chan struct{})
	c, repoURL = behindFront(w, s, func(*http.Response) {
		<-ready
		out, err := c.Run(tool, "clone", w.URL+"/acme/api", "work")
		assert.Error(t, err)
		assert.Contains(t, out, "is not empty")
	})
	close(ready)
	exits(0, c, "clone", repoURL, "work")
	assert.Empty(t, c.Git("-C", "work", "status", "--porcelain"))
}

func TestPlainCloneKeepsItsClaimOnTheDirectory(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := emptySandbox(w)
	realGit, err := exec.LookPath("git")
	require.NoError(t, err)
	// This git notes what another clone would find in the directory, just before the plain clone starts.
	s.Write("bin/git", "#!/bin/sh\ncase \"$*\" in *' clone '*) ls -A work >seen ;; esac\nexec '"+realGit+"' \"$@\"\n")
	s.Shell(`chmod +x bin/git && PATH="$PWD/bin:$PATH" ` + tool + " clone " + s.RemoteURL + " work")
	assert.Equal(t, ".gitdoor-clone\n", s.Shell("cat seen"))
}

func TestCloneUnderUnusualSettings(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("update-index", "--add", "--cacheinfo", "160000,"+w.Tip("main")+",lib")
	w.Maya.CommitFile(".gitmodules", "[submodule \"lib\"]\npath = lib\nurl = ../lib\n", "Add a submodule")
	w.Maya.Git("push", "-q", "origin", "main")
	s := emptySandbox(w)
	awaitPrepared(s, w.Tip("main"))

	s.Shell("git init -q mine && mkdir -p real/deep && ln -s real/deep link")
	assert.Contains(t, exits(2, s.With("GIT_DIR="+s.Dir+"/mine/.git"), "clone", s.RemoteURL), "GIT_DIR is set")
	assert.Contains(t, exits(2, s.Checkout, "clone", s.RemoteURL, ""), "name is empty")
	s.Shell(`printf '[submodule]\nrecurse = true\nactive = .\n' >~/.gitconfig`)
	assert.NotContains(t, do(s, "clone", s.RemoteURL, "link/../work"), "without")
	assert.FileExists(t, filepath.Join(s.Dir, "real/work/.gitmodules"))
	if os.Geteuid() == 0 {
		s.Shell("mkdir volume && chown nobody volume")
		do(s, "clone", s.RemoteURL, "volume")
		assert.FileExists(t, filepath.Join(s.Dir, "volume/.gitmodules"))
	}
}

func TestCloneOfAnEmptyRepository(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/empty]}")
	empty, err := w.GitHub.AddRepo("acme/empty")
	require.NoError(t, err)
	empty.SetRole("ivy-dev", "read")
	s := emptySandbox(w)
	do(s, "clone", w.URL+"/acme/empty.git")
	assert.Contains(t, s.Git("-C", "empty", "status"), "No commits yet")
}

func TestCloneShowsProgress(t *testing.T) {
	w := doortest.New(t)
	s := emptySandbox(w)
	t.Setenv("HOME", t.TempDir())
	var terminal bytes.Buffer
	sandbox := &sandboxclient.Sandbox{URL: w.URL, Token: s.Token, Out: os.Stderr}
	require.NoError(t, sandbox.Clone(t.Context(), s.RemoteURL, filepath.Join(s.Dir, "plain"), &terminal))
	assert.Contains(t, terminal.String(), "Receiving objects: 100%")
	awaitPrepared(s, w.Tip("main"))
	require.NoError(t, sandbox.Clone(t.Context(), s.RemoteURL, filepath.Join(s.Dir, "api"), &terminal))
	assert.Contains(t, terminal.String(), "Receiving the prepared pack: 100%")
}
