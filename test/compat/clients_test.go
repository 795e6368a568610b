//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/object"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// tool returns the program that scripts/compat has found.
func tool(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	require.NotEmpty(t, path, "%s is not set; run scripts/compat", variable)
	return path
}

func gits(t *testing.T) []string { return filepath.SplitList(tool(t, "COMPAT_GITS")) }

// client works in a sandbox's directory. Push commits as the author, and pushes HEAD to the branch.
type client struct {
	name  string
	clone func(s *doortest.Sandbox)
	push  func(s *doortest.Sandbox, author policy.Pair, branch policy.Branch) (said string, err error)
}

func clients(t *testing.T) []client {
	all := []client{goGit(), libgit2(t)}
	for _, program := range gits(t) {
		all = append(all, stockGit(t, program, "2"), stockGit(t, program, "0"))
	}
	return all
}

func stockGit(t *testing.T, program, protocol string) client {
	version, err := exec.Command(program, "version").Output()
	require.NoError(t, err)
	run := func(s *doortest.Sandbox, args ...string) (string, error) {
		return s.Checkout.Run(program, append([]string{"-c", "protocol.version=" + protocol}, args...)...)
	}
	return client{
		strings.TrimSpace(string(version)) + " protocol " + protocol,
		func(s *doortest.Sandbox) {
			out, err := run(s, "clone", s.RemoteURL, ".")
			require.NoError(s.T, err, out)
		},
		func(s *doortest.Sandbox, author policy.Pair, branch policy.Branch) (string, error) {
			out, err := run(s, "commit", "-a", "-m", "Work", "--author", author.String())
			require.NoError(s.T, err, out)
			return run(s, "push", "origin", "HEAD:"+string(branch.Ref()))
		},
	}
}

func goGit() client {
	auth := func(s *doortest.Sandbox) *githttp.BasicAuth {
		return &githttp.BasicAuth{Username: "x", Password: s.Token}
	}
	return client{
		"go-git",
		func(s *doortest.Sandbox) {
			_, err := git.PlainClone(s.Dir, false, &git.CloneOptions{URL: s.RemoteURL, Auth: auth(s)})
			require.NoError(s.T, err)
		},
		func(s *doortest.Sandbox, author policy.Pair, branch policy.Branch) (string, error) {
			repo, err := git.PlainOpen(s.Dir)
			require.NoError(s.T, err)
			tree, err := repo.Worktree()
			require.NoError(s.T, err)
			sign := func(p policy.Pair) *object.Signature {
				return &object.Signature{Name: p.Name, Email: p.Email, When: time.Now()}
			}
			_, err = tree.Commit("Work", &git.CommitOptions{All: true, Author: sign(author), Committer: sign(s.Committer)})
			require.NoError(s.T, err)
			var said bytes.Buffer
			err = repo.Push(&git.PushOptions{Auth: auth(s), Progress: &said, RefSpecs: []config.RefSpec{config.RefSpec("refs/heads/main:" + branch.Ref())}})
			return fmt.Sprint(&said, err), err
		},
	}
}

func libgit2(t *testing.T) client {
	python := tool(t, "COMPAT_PYTHON")
	script, err := filepath.Abs("testdata/libgit2.py")
	require.NoError(t, err)
	return client{
		"libgit2",
		func(s *doortest.Sandbox) {
			out, err := s.Checkout.Run(python, script, "clone", s.RemoteURL)
			require.NoError(s.T, err, out)
		},
		func(s *doortest.Sandbox, author policy.Pair, branch policy.Branch) (string, error) {
			return s.Checkout.Run(python, script, "push", author.Name, author.Email, string(branch.Ref()))
		},
	}
}

// tryClients has each client clone, push twice, and be refused twice. tip reads a branch where git is served.
func tryClients(t *testing.T, w *doortest.World, tip func(policy.Branch) string) {
	for i, c := range clients(t) {
		t.Run(c.name, func(t *testing.T) {
			s := w.EmptySandbox(reading(policy.Branch(fmt.Sprint("w", i))))
			s.T = t
			c.clone(s)
			main := tip("main")
			require.Equal(t, main, s.Head())
			push := func(author policy.Pair, branch policy.Branch) (string, error) {
				s.Shell("echo " + c.name + " >>README.md")
				return c.push(s, author, branch)
			}
			for range 2 {
				said, err := push(s.Author, s.Branch)
				require.NoError(t, err, said)
				require.Equal(t, s.Head(), tip(s.Branch))
			}
			pushed := s.Head()
			said, err := push(s.Author, "main")
			require.Error(t, err)
			assert.Contains(t, said, "default-branch: main is the default branch")
			said, err = push(policy.Pair{Name: "Raj", Email: "raj@example.com"}, s.Branch)
			require.Error(t, err)
			assert.Contains(t, said, "foreign-author: "+s.Head()[:12])
			assert.Contains(t, said, "gitdoor-sandbox fix")
			assert.Equal(t, policy.ForeignAuthor, w.Last(api.KindPush).Code)
			assert.Equal(t, []string{main, pushed}, []string{tip("main"), tip(s.Branch)})
		})
	}
}

func TestClients(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	tryClients(t, w, w.Tip)
}

func TestVersionsOfGitShareOneCachedClone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "prewarm: [acme/api]")
	require.Eventually(t, func() bool {
		status, _ := w.HTTP("GET", w.AdminURL+"/readyz", "", nil)
		return status == 200
	}, time.Minute, 10*time.Millisecond)
	s := w.EmptySandbox(reading("w"))
	for _, flag := range []string{"--depth=1", "--no-checkout"} {
		for i, program := range slices.Concat(gits(t), gits(t)[:1]) {
			out, err := s.Checkout.Run(program, "clone", flag, s.RemoteURL, fmt.Sprint(i, flag))
			require.NoError(t, err, out)
		}
	}
	assert.Equal(t, 2.0, w.Metric(`gitdoor_fetches_total{result="computed"}`))
	assert.EqualValues(t, 2*len(gits(t)), w.Metric(`gitdoor_fetches_total{result="cached"}`))
}
