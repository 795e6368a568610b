package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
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

func TestServerOptionsReachUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := reader(w)
	var withOption atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if bytes.Contains(peekBody(r), []byte("server-option=x")) {
			withOption.Add(1)
		}
		next.ServeHTTP(rw, r)
	})
	s.Git("clone", "-q", "--server-option=x", s.RemoteURL, ".")
	assert.Equal(t, w.Tip("main"), s.Head())
	assert.EqualValues(t, 2, withOption.Load(), "the requests for refs and for objects")
}

func TestCloneKeepsItsTagsBesideAnotherCommand(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Shell("git tag -a -m First v1 && git push -q origin v1")
	s := reader(w)
	door, err := url.Parse(w.URL)
	require.NoError(t, err)
	relay := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(door)
		r.Out.Header.Set("Authorization", "Bearer "+s.Token)
		if r.Out.Body != nil && bytes.Contains(peekBody(r.Out), []byte("command=fetch")) {
			out, err := s.Try("ls-remote", "--heads", s.RemoteURL)
			assert.NoError(t, err, out)
		}
	}})
	defer relay.Close()
	s.Git("clone", "-q", "--depth", "1", relay.URL+"/acme/api.git", "c")
	assert.Equal(t, "v1", s.Git("-C", "c", "tag"))
}

func TestFilesOfAPartialCloneCostNoListing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := reader(w)
	s.Git("clone", "-q", "--filter=blob:none", "--no-checkout", s.RemoteURL, ".")
	w.GitHub.ResetRequests()
	assert.Equal(t, "# acme/api", s.Git("show", "HEAD:README.md"))
	assert.Zero(t, w.Count(fakegithub.LsRefs))
}

// peekBody returns a request's body, and leaves it to be read again.
func peekBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// holdMirrorFetches keeps upstream from answering the mirror's own fetches, until release is called.
func holdMirrorFetches(w *doortest.World) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.T.Cleanup(release)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		request := peekBody(r)
		// Only the mirror asks for no tags.
		if fakegithub.KindOf(r) == fakegithub.Fetch && !bytes.Contains(request, []byte("include-tag")) {
			<-released
		}
		next.ServeHTTP(rw, r)
	})
	return release
}

func TestColdClonesShareOneDownload(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	release := holdMirrorFetches(w)
	for n := range 5 {
		s := w.Sandbox(policy.Branch(fmt.Sprint("w", n)), "--single-branch")
		assert.Equal(t, w.Tip("main"), s.Head())
	}
	assert.Equal(t, []float64{1, 4}, []float64{fetches(w, "passed-through"), fetches(w, "cached")})
	release()
	reader(w)
	assert.Equal(t, 2, w.Count(fakegithub.Fetch), "one for the clones, and one for the mirror")
}

func TestUpstreamsFailureOfAColdCloneIsNotCached(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]string{
		"an ERR line":   packet("ERR try later\n"),
		"an error band": packet("packfile\n") + packet("\x03out of memory\n") + gitwire.Flush,
		"half a pack":   packet("packfile\n") + packet("\x01PACK"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			mend := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if fakegithub.KindOf(r) != fakegithub.Fetch {
					next.ServeHTTP(rw, r)
					return
				}
				rw.Header().Set("Content-Type", gitwire.UploadPack.ContentType("result"))
				_, _ = io.WriteString(rw, answer)
			})
			s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
			_, err := s.Try("clone", s.RemoteURL, ".")
			require.Error(t, err)
			mend()
			s.Git("clone", s.RemoteURL, ".")
		})
	}
}

func TestPushToAColdMirrorSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	release := holdMirrorFetches(w)
	s := w.Sandbox("w", "--single-branch")
	tip := s.Commit("Work")
	push := s.Command("git", "push", "origin", "w")
	messages, err := push.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, push.Start())
	first, err := bufio.NewReader(messages).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, first, "remote: gitdoor: the door is making its first copy of this repository")
	release()
	require.NoError(t, push.Wait())
	assert.Equal(t, tip, w.Tip("w"))
}

func TestMirrorDoesNotDownloadAnAcceptedPush(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile("big.bin", noise(1, size), "Add a file")
	s.Push()
	// The branch is merged and deleted, so that no ref of the mirror ever names the push.
	w.Maya.Git("pull", "-q", "--no-ff", "--no-rebase", "--no-edit", "origin", "w")
	w.Maya.Git("push", "-q", "origin", "main", ":w")
	assert.Equal(t, w.Tip("main"), w.Sandbox("v").Head())
	assert.Less(t, w.Metric("gitdoor_mirror_bytes"), 1.5*size)
}

func TestCacheKeepsFewFullClonesOfARepository(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	w := doortest.New(t)
	w.Maya.CommitFile("big.bin", noise(1, size), "Add a file")
	s := reader(w)
	for n := range 5 {
		w.Maya.Commit(fmt.Sprint("Change", n))
		w.Maya.Git("push", "-q", "origin", "main")
		s.Git("clone", "-q", s.RemoteURL, fmt.Sprint(n))
	}
	assert.InDelta(t, 3*size, w.Metric("gitdoor_cache_bytes"), size/2)
}

func TestFetchDoesNotWaitForTheMirror(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	reader(w)
	first, second := w.Sandbox("w"), w.Sandbox("v")
	release := holdMirrorFetches(w)
	tip := w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main")
	for n := range 300 {
		w.Upstream("update-ref", fmt.Sprint("refs/heads/topic/", n), tip)
	}
	first.Git("fetch", "-q")
	assert.Equal(t, tip, first.Git("rev-parse", "origin/main"))
	assert.Equal(t, 1.0, fetches(w, "passed-through"))

	release()
	require.Eventually(t, func() bool {
		packed, _ := os.ReadFile(filepath.Join(w.Mirror(), "packed-refs"))
		return bytes.Count(packed, []byte(tip)) == 301
	}, time.Minute, 5*time.Millisecond, "the mirror catches up, and packs its many refs")
	second.Git("fetch", "-q")
	assert.Equal(t, 1.0, fetches(w, "passed-through"))
}

func TestPrewarmTakesPatterns(t *testing.T) {
	t.Parallel()
	w := doortest.NewWithoutDoor(t)
	for _, name := range []policy.RepoName{"acme/lib-a", "acme/Lib-B", "acme/web", "beta/lib-c"} {
		w.AddRepo(name)
	}
	w.Start("prewarm: [acme/lib-*, acme/lib-a, acme/api]")
	require.Eventually(t, func() bool { return w.Bot.Ready(t.Context()) == nil }, time.Minute, 5*time.Millisecond)
	assert.Equal(t, 3.0, w.Metric("gitdoor_mirrors"))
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
