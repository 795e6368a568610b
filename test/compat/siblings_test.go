package compat

import (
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
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func reading(branch policy.Branch, repos ...policy.RepoPattern) api.CreateRun {
	return api.CreateRun{Repo: "acme/api", Branch: branch, Requester: stage.Ivy, ReadRepos: repos}
}

func TestPrivateSubmodules(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.AddRepo("acme/lib")
	s := w.SandboxFor(reading("w", "acme/lib"))
	urls := map[string]string{
		"https": "https://github.com/acme/lib", "scp": "git@github.com:acme/lib.git", "ssh": "ssh://git@github.com/acme/lib.git", "relative": "../lib.git",
	}
	for dir, url := range urls {
		s.Git("submodule", "add", url, dir)
	}
	s.Git("commit", "-q", "-m", "Add submodules")
	s.Push()
	assert.Contains(t, w.Upstream("show", "w:.gitmodules"), urls["scp"])
	assert.NotContains(t, w.Upstream("show", "w:.gitmodules"), w.URL)

	granted := w.EmptySandbox(reading("v", "acme/*"))
	granted.Git("clone", "-q", "--recurse-submodules", "-b", "w", granted.RemoteURL, ".")
	for dir := range urls {
		assert.FileExists(t, filepath.Join(granted.Dir, dir, "README.md"))
	}
	pushes := w.Count(fakegithub.Push)
	out, err := granted.Checkout.Run("sh", "-c", "cd https && git commit -q --allow-empty -m Change && git push origin HEAD:refs/heads/v")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: read-only: ")
	assert.Equal(t, pushes, w.Count(fakegithub.Push))

	plain := w.EmptySandbox(reading("u"))
	out, err = plain.Try("clone", "--recurse-submodules", "-b", "w", plain.RemoteURL, ".")
	require.Error(t, err)
	assert.Contains(t, out, "read_repos")
	for dir := range urls {
		assert.NoFileExists(t, filepath.Join(plain.Dir, dir, "README.md"))
	}
}

func TestPublicReadsCarryNoCredential(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {public_reads: true}")
	open, _ := w.AddRepo("other/open")
	open.SetPublic(true)
	w.AddRepo("acme/secret")
	sum := strings.Repeat("a", 64)
	require.NoError(t, os.WriteFile(open.LFSPath(sum), []byte("large"), 0o600))
	s := w.EmptySandbox(reading("w"))
	var credentials atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		ownMirror := strings.HasPrefix(r.URL.Path, "/acme/api.git/")
		if !ownMirror && fakegithub.KindOf(r) != fakegithub.REST && r.Header.Get("Authorization") != "" {
			credentials.Add(1)
		}
		next.ServeHTTP(rw, r)
	})
	s.Git("clone", "-q", "https://github.com/other/open", ".")
	_, text := w.HTTP(http.MethodGet, w.URL+"/other/open.git/info/lfs/objects/"+sum+"/5", s.Token, nil)
	assert.Equal(t, "large", text)
	s.Commit("Change")
	out, err := s.Try("push", "origin", "HEAD:w")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: read-only: ")
	out, err = s.Try("ls-remote", "https://github.com/acme/secret")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: ")
	assert.Zero(t, credentials.Load())
}

func TestGoGetOfAPrivateModule(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	_, lib := w.AddRepo("acme/lib")
	lib.CommitFile("go.mod", "module github.com/acme/lib\n", "Be a module")
	lib.CommitFile("lib.go", "package lib\n", "Add a package")
	lib.Shell("git tag v1.2.3 && git push -q origin main v1.2.3")
	const get = "export GOPRIVATE=github.com/acme GOPROXY=off GOFLAGS=-modcacherw GOTOOLCHAIN=local; go telemetry off; go mod init app && go get github.com/acme/lib@latest"
	assert.Contains(t, w.EmptySandbox(reading("w", "acme/lib")).Shell(get), "added github.com/acme/lib v1.2.3")
	out, err := w.EmptySandbox(reading("v")).Checkout.Run("sh", "-c", get)
	require.Error(t, err)
	assert.Contains(t, out, "read_repos")
}
