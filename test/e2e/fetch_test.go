package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func fetches(w *doortest.World, result string) float64 {
	return w.Metric(`gitdoor_fetches_total{result="` + result + `"}`)
}

// reader returns a read run's sandbox, once the door's mirror is filled.
func reader(w *doortest.World) *doortest.Sandbox {
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	require.Eventually(w.T, func() bool { return w.Metric("gitdoor_mirror_repack_seconds_count") > 0 }, time.Minute, 5*time.Millisecond)
	return s
}

func TestCloneThroughTheDoorEqualsADirectOne(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Shell(`for i in $(seq 40); do
		echo $i > file && git add file && git commit -qm $i && git branch b$i && git tag -a -m $i v$i
	done && git push -q --all origin && git push -q --tags origin`)
	s := reader(w)
	w.GitHub.ResetRequests()
	const state = "git for-each-ref && git rev-list --objects --all --missing=print && git fsck --no-dangling && cat file .git/shallow 2>/dev/null; true"
	for _, version := range []string{"0", "1", "2"} {
		for _, flags := range []string{"", "--depth 1", "--depth 3 --no-single-branch", "--no-tags --branch b7 --single-branch", "--filter=blob:none --no-checkout"} {
			clone := func(url string) string {
				return s.Shell(fmt.Sprintf("rm -rf c && git -c protocol.version=%s clone -q %s %s c && cd c && %s", version, flags, url, state))
			}
			assert.Equal(t, clone("file://"+filterable(w)), clone(s.RemoteURL), "protocol %s %s", version, flags)
		}
	}
	assert.Zero(t, w.Count(fakegithub.Fetch), "the mirror should have served them all")

	// What a partial or shallow clone asks for later comes too.
	for _, version := range []string{"0", "2"} {
		assert.Equal(t, "7\n41\n", s.Shell(fmt.Sprintf(`rm -rf c && git clone -q -c protocol.version=%s --filter=blob:none --depth 2 %s c && cd c &&
			git fetch -q --deepen 3 && git fetch -q --unshallow && git show HEAD~33:file && git rev-list --count HEAD`, version, s.RemoteURL)))
	}
}

// filterable returns upstream's directory, set to take filters from a local clone.
func filterable(w *doortest.World) string {
	w.Upstream("config", "uploadpack.allowFilter", "true")
	return w.Repo.Dir
}

func TestCachedCloneIsNeverStale(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := reader(w)
	clone := func() string {
		return s.Shell("rm -rf c && git clone -q --depth 1 " + s.RemoteURL + " c && git -C c log --format=%H && git -C c tag")
	}
	first := clone()
	assert.Equal(t, first, clone())
	assert.Equal(t, []float64{1, 1, 0}, []float64{fetches(w, "computed"), fetches(w, "cached"), fetches(w, "passed-through")})

	w.Upstream("-c", "user.name=Maya", "-c", "user.email=maya@example.com", "tag", "-a", "-m", "First", "v1", "main")
	assert.Equal(t, first+"v1\n", clone())
	w.Upstream("tag", "-d", "v1")
	assert.Equal(t, first, clone())
	id := w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main")
	assert.Equal(t, id+"\n", clone())
	assert.Zero(t, fetches(w, "passed-through"))

	// Nor does the cache outlast the right to read.
	s.End()
	out, err := s.Try("clone", "--depth", "1", s.RemoteURL, "late")
	require.Error(t, err)
	assert.Contains(t, out, "remote: gitdoor: run-ended: ")
	s = reader(w)
	w.Repo.SetInstalled(false)
	_, err = s.Try("clone", "--depth", "1", s.RemoteURL, "late")
	require.Error(t, err)
}

func TestFiftyClonesShareOnePack(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	tip := w.Maya.CommitFile("big.bin", noise(1, 200<<10), "Add a file")
	w.Maya.Git("push", "-q", "origin", "main")
	var sandboxes []*doortest.Sandbox
	for range 50 {
		sandboxes = append(sandboxes, reader(w))
	}
	w.GitHub.ResetRequests()
	var clones sync.WaitGroup
	for _, s := range sandboxes {
		clones.Go(func() {
			out, err := s.Checkout.Run("sh", "-c", "git clone -q --depth 1 "+s.RemoteURL+" . && git rev-parse HEAD")
			assert.NoError(t, err)
			assert.Equal(t, tip+"\n", out)
		})
	}
	clones.Wait()
	assert.Equal(t, []float64{1, 49}, []float64{fetches(w, "computed"), fetches(w, "cached")})
	assert.Zero(t, w.Count(fakegithub.Fetch))
	assert.Equal(t, 50, w.Count(fakegithub.LsRefs), "each clone has its refs from upstream")
}

func TestMirrorServesOnlyWhatUpstreamLists(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	purged := s.Commit("Secret")
	s.Push()
	refused := s.Commit("Foreign", doortest.AsRaj)
	s.Refused(policy.ForeignAuthor)
	w.Upstream("update-ref", "-d", "refs/heads/w")
	w.Upstream("gc", "-q", "--prune=now")
	w.Maya.Commit("Proposed")
	w.Upstream("fetch", "-q", w.Maya.Dir, "main:refs/pull/1/head")

	other := reader(w)
	other.Git("clone", "-q", other.RemoteURL, ".")
	assert.Equal(t, w.Upstream("ls-remote", "."), other.Git("ls-remote", "origin"))
	for _, id := range []string{purged, refused} {
		_, err := other.Try("fetch", "origin", id)
		assert.Error(t, err)
	}
	other.Git("fetch", "-q", "origin", "pull/1/head")
	assert.Equal(t, w.Maya.Head(), other.Git("rev-parse", "FETCH_HEAD"))
}

func TestColdMirrorPassesFetchesThrough(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	release := make(chan struct{})
	defer close(release)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		request, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(request))
		if fakegithub.KindOf(r) == fakegithub.Fetch && !bytes.Contains(request, []byte("agent=")) {
			<-release // only the mirror's own fetch names no agent
		}
		next.ServeHTTP(rw, r)
	})
	s := w.Sandbox("w")
	assert.Equal(t, w.Tip("main"), s.Head())
	assert.Equal(t, 1.0, fetches(w, "passed-through"))
}

func TestEnvSendsGitHubsURLsToTheDoor(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	for _, url := range []string{"https://github.com/acme/api", "git@github.com:acme/api.git", "ssh://git@github.com/acme/api.git", w.GitHub.GitURL + "/acme/api.git"} {
		// Asked first, so that no failure of this test can call the real host.
		require.True(t, strings.HasPrefix(s.Git("ls-remote", "--get-url", url), w.URL+"/acme/api"), url)
		assert.Contains(t, s.Git("ls-remote", url), w.Tip("main"))
	}
	_, err := s.Try("config", "--get-urlmatch", "http.extraHeader", w.GitHub.GitURL+"/acme/api.git")
	assert.Error(t, err, "the credential is for the door's URL alone")
}
