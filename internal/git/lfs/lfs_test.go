package lfs_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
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

var (
	writer = api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy}
	reader = api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy}
)

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// withLFS returns a sandbox in which real git-lfs tracks *.bin.
func withLFS(w *doortest.World, request api.CreateRun) *doortest.Sandbox {
	if _, err := exec.LookPath("git-lfs"); err != nil && os.Getenv("CI") == "" {
		w.T.Skip("git-lfs is not installed")
	}
	s := w.SandboxFor(request)
	s.Shell("git lfs install && git lfs track '*.bin' && git add .gitattributes && git config lfs.transfer.maxretries 1")
	return s
}

func batch(w *doortest.World, s *doortest.Sandbox, operation string, contents ...string) (int, string) {
	var objects []string
	for _, content := range contents {
		objects = append(objects, pointer(content))
	}
	return w.HTTP(http.MethodPost, s.RemoteURL+"/info/lfs/objects/batch", s.Token,
		fmt.Appendf(nil, `{"operation":%q,"objects":[%s]}`, operation, strings.Join(objects, ",")))
}

func pointer(content string) string {
	return fmt.Sprintf(`{"oid":%q,"size":%d}`, sum(content), len(content))
}

func href(s *doortest.Sandbox, content string) string {
	return fmt.Sprintf("%s/info/lfs/objects/%s/%d", s.RemoteURL, sum(content), len(content))
}

func isStorage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/lfs-storage/") }

func TestGitLFSUploadsAndDownloadsThroughTheDoor(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	var verified, straight atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.UserAgent(), "git-lfs") && !strings.Contains(r.UserAgent(), "gitdoor") {
			straight.Add(1)
		}
		if isStorage(r) && strings.HasSuffix(r.URL.Path, "/verify") {
			verified.Add(1)
		}
		next.ServeHTTP(rw, r)
	})
	big := noise(1, 3<<20)
	s.CommitFile("big.bin", big, "Add a big file")
	s.CommitFile("empty.bin", "", "Add an empty one")
	s.Git("config", "lfs.locksverify", "true")
	s.Push()

	assert.Contains(t, w.Upstream("show", "w:big.bin"), "oid sha256:"+sum(big))
	assert.FileExists(t, w.Repo.LFSPath(sum(big)))
	assert.EqualValues(t, 1, verified.Load())
	record := w.Last(api.KindLFS)
	assert.Equal(t, []string{string(s.ID), "slack:UIVY", sum(big), "accepted", "applied"},
		[]string{string(record.Run), string(record.Requester), record.LFSObject, string(record.Verdict), string(record.Outcome)})
	assert.EqualValues(t, len(big), record.Bytes)
	s.Git("lfs", "push", "--all", "origin", "w")
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindLFS}), 1, "what upstream holds is not sent again")

	for _, url := range []string{s.RemoteURL, "https://github.com/acme/api", "git@github.com:acme/api.git"} {
		fresh := w.EmptySandbox(reader)
		fresh.Shell("git lfs install --skip-repo && git clone -q -b w " + url + " . && test ! -s empty.bin")
		got, err := os.ReadFile(filepath.Join(fresh.Dir, "big.bin"))
		require.NoError(t, err)
		assert.Equal(t, sum(big), sum(string(got)))
	}
	assert.Zero(t, straight.Load(), "git-lfs reached upstream itself")
	assert.Equal(t, 1.0, w.Metric(`gitdoor_lfs_transfers_total{access="write"}`))
}

func TestUploadNeedsAWriteRunOnThatRepository(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, reader)
	s.With(doortest.Identity("A", "a@example.com")...).CommitFile("a.bin", "content", "Add")
	out, err := s.Try("lfs", "push", "origin", "main")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: read-only: ")
	assert.Equal(t, policy.ReadOnly, w.Last(api.KindLFS).Code)

	lib, _ := w.AddRepo("acme/lib")
	w.AddRepo("acme/secret")
	require.NoError(t, os.WriteFile(lib.LFSPath(sum("held")), []byte("held"), 0o600))
	request := writer
	request.ReadRepos = []policy.RepoPattern{"acme/lib"}
	sibling := w.EmptySandbox(request)
	sibling.RemoteURL = w.URL + "/acme/lib.git"
	for _, s := range []*doortest.Sandbox{s, sibling} {
		status, _ := w.HTTP(http.MethodPut, href(s, "content"), s.Token, []byte("content"))
		assert.Equal(t, http.StatusForbidden, status)
	}
	assert.Zero(t, w.Count(fakegithub.LFS))
	assert.Equal(t, policy.RepoName("acme/api"), w.Last(api.KindLFS).Repo)
	assert.Contains(t, w.Last(api.KindLFS).Reason, "acme/lib")

	_, text := w.HTTP(http.MethodGet, href(sibling, "held"), sibling.Token, nil)
	assert.Equal(t, "held", text)
	// What one repository granted opens nothing in another, nor to another run.
	for url, want := range map[string]int{"api": http.StatusNotFound, "lib": http.StatusForbidden, "secret": http.StatusForbidden} {
		s.RemoteURL = w.URL + "/acme/" + url + ".git"
		status, _ := w.HTTP(http.MethodGet, href(s, "held"), s.Token, nil)
		assert.Equal(t, want, status, url)
	}
	sibling.End()
	status, _ := w.HTTP(http.MethodGet, href(sibling, "held"), sibling.Token, nil)
	assert.Equal(t, http.StatusForbidden, status)
}

func TestSizeLimit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {max_lfs_object_bytes: 1KiB}")
	s := withLFS(w, writer)
	fits, over := noise(1, 1024), noise(2, 1025)
	tip := s.CommitFile("fits.bin", fits, "At the limit")
	s.Push()
	s.CommitFile("over.bin", over, "Past it")
	out, err := s.Try("push", "origin", "w")
	require.Error(t, err)
	assert.Contains(t, out, "limits.max_lfs_object_bytes of 1024")
	assert.Equal(t, policy.LimitExceeded, w.Last(api.KindLFS).Code)
	status, _ := w.HTTP(http.MethodPut, href(s, over), s.Token, []byte(over))
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Equal(t, tip, w.Tip("w"))
	assert.FileExists(t, w.Repo.LFSPath(sum(fits)))
	assert.NoFileExists(t, w.Repo.LFSPath(sum(over)))

	require.NoError(t, os.WriteFile(w.Repo.LFSPath(sum(over)), []byte(over), 0o600))
	_, text := w.HTTP(http.MethodGet, href(s, over), s.Token, nil)
	assert.Equal(t, over, text, "the limit is on uploads alone")
}

func TestWrongContentNeverArrivesWhole(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	var whole atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isStorage(r) && r.Method == http.MethodPut { // a store that checks nothing
			body, err := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); err == nil {
				whole.Add(1)
			}
		}
		next.ServeHTTP(rw, r)
	})
	for _, size := range []int{1, 100 << 10} {
		content := noise(1, size)
		for _, wrong := range []string{noise(2, size), content[1:], content + "more", ""} {
			status, text := w.HTTP(http.MethodPut, href(s, content), s.Token, []byte(wrong))
			assert.Equal(t, http.StatusBadRequest, status, text)
			assert.Equal(t, api.NotForwarded, w.Last(api.KindLFS).Outcome)
		}
	}
	status, _ := w.HTTP(http.MethodPut, s.RemoteURL+"/info/lfs/objects/"+sum("not empty")+"/0", s.Token, nil)
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Zero(t, whole.Load())

	status, _ = w.HTTP(http.MethodPut, href(s, ""), s.Token, nil)
	assert.Equal(t, http.StatusOK, status)
	assert.FileExists(t, w.Repo.LFSPath(sum("")))
	for _, body := range []string{`{`, `{"operation":"delete"}`, `{"operation":"download","objects":[{"oid":"../x","size":1}]}`} {
		status, text := w.HTTP(http.MethodPost, s.RemoteURL+"/info/lfs/objects/batch", s.Token, []byte(body))
		assert.Equal(t, 4, status/100, text)
	}
}

func TestTransfersOutliveTheDoorAndShowNothingOfUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	var answers string
	expect := func(want int) func(int, string) string {
		return func(status int, text string) string {
			t.Helper()
			require.Equal(t, want, status, text)
			answers += text
			return text
		}
	}
	ok := expect(http.StatusOK)
	assert.Contains(t, ok(batch(w, s, "upload", "content")), `"href":"`+href(s, "content")+`"`)
	w.Start()
	ok(w.HTTP(http.MethodPut, href(s, "content"), s.Token, []byte("content")))
	w.Start()
	assert.Equal(t, api.Applied, w.Last(api.KindLFS).Outcome, "a door stores the outcome before it stops")
	assert.Contains(t, ok(batch(w, s, "download", "content", "absent")), `"code":404`)
	w.Start()
	assert.Equal(t, "content", ok(w.HTTP(http.MethodGet, href(s, "content"), s.Token, nil)))
	interceptSuffix(w, sum("lost")+"/verify", http.NotFound)
	assert.Contains(t, expect(http.StatusNotFound)(w.HTTP(http.MethodPut, href(s, "lost"), s.Token, []byte("lost"))), "upload it again")

	for _, fail := range []http.HandlerFunc{
		func(rw http.ResponseWriter, r *http.Request) {
			http.Error(rw, r.Host+r.URL.String(), http.StatusForbidden)
		},
		func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Location", "%zz"+r.URL.String())
			rw.WriteHeader(http.StatusFound)
		},
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		remove := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if isStorage(r) {
				next = fail
			}
			next.ServeHTTP(rw, r)
		})
		expect(http.StatusServiceUnavailable)(w.HTTP(http.MethodGet, href(s, "content"), s.Token, nil))
		expect(http.StatusServiceUnavailable)(w.HTTP(http.MethodPut, href(s, "other"), s.Token, []byte("other")))
		remove()
	}
	for _, secret := range append(w.GitHub.Tokens(), "lfs-storage", "signature", "RemoteAuth") {
		assert.NotContains(t, answers+w.Log(), secret)
	}
	assert.NotContains(t, strings.ReplaceAll(answers, w.URL, ""), "127.0.0.1")
}

func TestUploadWhoseAnswerWasLostIsSettled(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(writer)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if next.ServeHTTP(rw, r); r.Method == http.MethodPut {
			panic(http.ErrAbortHandler)
		}
	})
	status, _ := w.HTTP(http.MethodPut, href(s, "content"), s.Token, []byte("content"))
	assert.Equal(t, http.StatusServiceUnavailable, status)
	w.Start()
	require.Eventually(t, func() bool { return w.Last(api.KindLFS).Outcome == api.Applied }, time.Minute, 10*time.Millisecond)
}

func TestPushStopsIfUpstreamDoesNotVerifyAnUpload(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withLFS(w, writer)
	interceptSuffix(w, sum("content")+"/verify", func(rw http.ResponseWriter, _ *http.Request) {
		assert.NoError(t, os.Remove(w.Repo.LFSPath(sum("content"))))
		rw.WriteHeader(http.StatusUnprocessableEntity)
	})
	s.CommitFile("a.bin", "content", "Add")
	out, err := s.Try("-c", "lfs.transfer.maxretries=1", "push", "origin", "w")
	require.Error(t, err)
	assert.Contains(t, out, "upload it again")
	assert.Empty(t, w.Tip("w"))
}
