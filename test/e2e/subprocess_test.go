package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// The door shares this process's PATH, so this test runs alone.
func TestWarmPushStartsNoSubprocess(t *testing.T) {
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	shims := t.TempDir()
	calls := filepath.Join(shims, "calls")
	shim := fmt.Sprintf("#!/bin/sh\ncase $GIT_DIR in */mirrors/*) echo \"$1\" >> %q;; esac\nexec %q \"$@\"\n", calls, git)
	require.NoError(t, os.WriteFile(filepath.Join(shims, "git"), []byte(shim), 0o700))
	t.Setenv("PATH", shims+string(os.PathListSeparator)+os.Getenv("PATH"))

	w := doortest.New(t)
	startBranch(w, "Hers")
	advanceMain(w, w.Sandbox("v"))
	reader(w)
	s, fresh := w.Sandbox("w"), w.Sandbox("u")
	require.FileExists(t, calls, "the shim should see the door's git")
	require.NoError(t, os.Remove(calls))

	fresh.Commit("Create")
	fresh.Push()
	s.Commit("Extend")
	s.Push()
	s.Git("rebase", "-q", "origin/main")
	s.Push("--force")
	s.Commit("Foreign", doortest.AsRaj)
	s.Refused(policy.ForeignAuthor)
	// Nor does a base that moves make a further push fetch it.
	w.Maya.Commit("Meanwhile")
	w.Maya.Git("push", "-q", "origin", "main")
	fresh.Commit("Further")
	fresh.Push()
	assert.NoFileExists(t, calls)
}
