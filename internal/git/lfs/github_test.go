package lfs_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// requireRoundTrip pushes a file with real git-lfs, and downloads it again.
func requireRoundTrip(t *testing.T, s *doortest.Sandbox, name, content string) {
	t.Helper()
	s.CommitFile(name, content, "Add "+name)
	s.Push()
	s.Shell("rm -r .git/lfs/objects " + name + " && git checkout " + name)
	got, err := os.ReadFile(filepath.Join(s.Dir, name))
	require.NoError(t, err)
	require.Equal(t, sum(content), sum(string(got)))
}

// interceptSuffix answers upstream's requests whose path has this ending.
func interceptSuffix(w *doortest.World, suffix string, handler http.HandlerFunc) (remove func()) {
	return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			next = handler
		}
		next.ServeHTTP(rw, r)
	})
}

func TestEveryLFSCallHasGitLFSsAgent(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.LFS {
			assert.Regexp(t, `^git-lfs/3\.\S+ \(gitdoor\)$`, r.UserAgent(), r.URL.Path)
		}
		next.ServeHTTP(rw, r)
	})
	requireRoundTrip(t, s, "a.bin", "content")
	assert.Equal(t, 6, w.Count(fakegithub.LFS), "locks, batch, upload, verify, batch, download")
}

func TestStorageRedirects(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	for i, status := range []int{301, 302, 303, 307, 308} {
		remove := w.GitHub.RedirectLFS(status)
		// Storage redirects the large one before it has read it.
		content := noise(byte(i), []int{10, 3 << 20}[i%2])
		requireRoundTrip(t, s, fmt.Sprint(status, ".bin"), content)
		remove()

		records := w.Records(api.AuditFilter{Kind: api.KindLFS})
		require.Len(t, records, 2*(i+1))
		assert.Equal(t, api.Applied, records[0].Outcome)
		assert.Equal(t, api.UpstreamRefused, records[1].Outcome)
		assert.Contains(t, records[1].OutcomeReason, "redirected")
	}
	assert.NotContains(t, w.Log(), "signature")
}

func TestRedirectedUploadShowsOnlyTheDoorsAddress(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	w.GitHub.RedirectLFS(http.StatusFound)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, href(s, "content"), strings.NewReader("content"))
	require.NoError(t, err)
	request.SetBasicAuth("", s.Token)
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusTemporaryRedirect, response.StatusCode)
	assert.Equal(t, href(s, "content"), response.Header.Get("Location"))

	// What is sent again is checked again.
	status, _ := w.HTTP(http.MethodPut, href(s, "content"), s.Token, []byte("CONTENT"))
	assert.Equal(t, http.StatusBadRequest, status)
	assert.NoFileExists(t, w.Repo.LFSPath(sum("content")))
}

func TestNoCredentialFollowsARedirectToAnotherHost(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	interceptSuffix(w, sum("content")+"/verify", func(rw http.ResponseWriter, r *http.Request) {
		assert.Contains(t, r.Header.Get("Authorization"), "RemoteAuth")
		http.Redirect(rw, r, w.GitHub.GitURL+"/elsewhere", http.StatusSeeOther)
	})
	var arrived atomic.Bool
	interceptSuffix(w, "/elsewhere", func(_ http.ResponseWriter, r *http.Request) {
		arrived.Store(true)
		assert.Empty(t, r.Header.Get("Authorization"))
		assert.Empty(t, r.Referer())
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, pointer("content"), string(body), "git-lfs keeps the method and the body")
	})
	status, text := w.HTTP(http.MethodPut, href(s, "content"), s.Token, []byte("content"))
	assert.Equal(t, http.StatusOK, status, text)
	assert.True(t, arrived.Load())
}

func TestABatchAnswerThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	for _, answer := range []string{"<html>Sign in to go on</html>", `{"objects":[]}`} {
		remove := interceptSuffix(w, "/batch", func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write([]byte(answer)) })
		status, text := w.HTTP(http.MethodGet, href(s, "held"), s.Token, nil)
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, text, "GitHub gave an answer that the door cannot use")
		remove()
	}
}

func TestEndlessRedirectsAreNamed(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	require.NoError(t, os.WriteFile(w.Repo.LFSPath(sum("held")), []byte("held"), 0o600))
	for _, content := range []string{"held", "new"} {
		interceptSuffix(w, sum(content), func(rw http.ResponseWriter, r *http.Request) {
			http.Redirect(rw, r, r.URL.String(), http.StatusFound)
		})
	}
	status, text := w.HTTP(http.MethodGet, href(s, "held"), s.Token, nil)
	assert.Equal(t, http.StatusBadGateway, status)
	assert.Contains(t, text, "redirected more than 5 times")

	for range 5 {
		status, _ = w.HTTP(http.MethodPut, href(s, "new"), s.Token, []byte("new"))
		require.Equal(t, http.StatusTemporaryRedirect, status)
	}
	_, text = w.HTTP(http.MethodPut, href(s, "new"), s.Token, []byte("new"))
	assert.Contains(t, text, "redirected more than 5 times")
}

func TestBatchThatIsTooLargeForUpstreamIsSplit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	var contents []string
	for i := range 250 {
		contents = append(contents, fmt.Sprint("content ", i))
	}
	status, text := batch(w, s, "upload", contents...)
	require.Equal(t, http.StatusOK, status, text)
	assert.Equal(t, 250, strings.Count(text, `"upload":`))
	assert.Equal(t, 3, w.Count(fakegithub.LFS))

	w.Repo.LimitLFSBatch(2)
	for i, content := range contents[:7] {
		s.Write(fmt.Sprint(i, ".bin"), content)
	}
	s.Shell("git add . && git commit -qm Add")
	s.Push()
	s.Shell("rm -r .git/lfs/objects && git lfs fetch origin w && git lfs fsck")
	for _, content := range contents[:7] {
		assert.FileExists(t, w.Repo.LFSPath(sum(content)))
	}
}

func TestRefusalAsTooLargeIsFinal(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	tooLarge := func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusRequestEntityTooLarge) }
	remove := interceptSuffix(w, "/batch", tooLarge)
	status, text := batch(w, s, "upload", "one", "two", "three")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, text, string(api.UpstreamRefusal)+": upstream answered 413")
	remove()

	interceptSuffix(w, sum("one"), tooLarge)
	status, text = w.HTTP(http.MethodPut, href(s, "one"), s.Token, []byte("one"))
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)
	assert.Contains(t, text, string(api.UpstreamRefusal)+": the object is too large")
	assert.Equal(t, api.UpstreamRefused, w.Last(api.KindLFS).Outcome)
}

func TestColleaguesLockActsAsItDoesDirectly(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	for i := range 100 { // so that the lock that matters is on the second page
		w.Repo.LockFile(fmt.Sprint("other", i, ".bin"), "raj")
	}
	w.Repo.LockFile("model.bin", "raj")
	direct := strings.Replace(w.GitHub.GitURL, "://", "://ivy-dev:"+w.GitHub.PersonalToken("ivy-dev")+"@", 1)
	// The run's env does not send a URL with a password to the door.
	s.Git("remote", "add", "direct", direct+"/acme/api.git")

	s.CommitFile("free.bin", "free", "Add a file that nobody has locked")
	s.Git("-c", "lfs.locksverify=true", "push", "origin", "w")
	tip := s.Head()
	s.CommitFile("model.bin", "changed", "Change a locked file")
	for _, remote := range []string{"direct", "origin"} {
		out, err := s.Try("-c", "lfs.locksverify=true", "push", remote, "w")
		require.Error(t, err, remote)
		assert.Contains(t, out, "* model.bin - raj", remote)
		assert.Contains(t, out, "Cannot update locked files", remote)
		assert.Equal(t, tip, w.Tip("w"))
	}

	out, err := s.Try("-c", "lfs."+w.URL+"/.locksverify=true", "push", "origin", "w")
	require.Error(t, err, "the setting can be given for the whole door")
	assert.Contains(t, out, "Cannot update locked files")

	// Without the setting, git-lfs only warns on any host but github.com.
	out = s.Push()
	assert.Contains(t, out, "* model.bin - raj")
	assert.Contains(t, out, "would have halted this push")
	assert.Equal(t, s.Head(), w.Tip("w"))
}

func TestLockCheckThatUpstreamDoesNotAnswer(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	s.Git("config", "lfs.locksverify", "true")
	s.CommitFile("a.bin", "content", "Add")
	answer := func(status int) (remove func()) {
		return interceptSuffix(w, "/locks/verify", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(status) })
	}

	// A failure is not passed off as "no locks".
	remove := answer(http.StatusBadGateway)
	out, err := s.Try("push", "origin", "w")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: unavailable: upstream answered 502")
	remove()

	// A host that has no locking stops nothing.
	answer(http.StatusNotImplemented)
	s.Push()
	assert.Contains(t, s.Git("config", "--get-regexp", `^lfs\.http.*\.locksverify$`), "false")
}

func TestLockCheckIsForWriters(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Repo.LockFile("model.bin", "raj\x1b[2J")
	check := func(request api.CreateRun) (int, string) {
		s := w.EmptySandbox(request)
		return w.HTTP(http.MethodPost, s.RemoteURL+"/info/lfs/locks/verify", s.Token, []byte("{}"))
	}
	status, text := check(reader)
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, text, "read-only")
	assert.Zero(t, w.Count(fakegithub.LFS))

	_, text = check(writer)
	assert.Contains(t, text, `"ours":[]`)
	assert.Contains(t, text, `"name":"raj\\x1b[2J"`, "git-lfs prints the name as it comes")
}
