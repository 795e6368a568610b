//go:build linux

package faults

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

// cloneGate is a directory with a git for the door's PATH. It runs the real git, but a
// clone with a depth first waits for the gate to open, as if the repository were huge.
type cloneGate struct {
	t   *testing.T
	dir string
}

const gatedGit = `#!/bin/sh
dir=${0%%/*}
[ "$1" = upload-pack ] || exec '%[1]s' "$@"
cat >"$dir/request.$$"
if grep -q deepen "$dir/request.$$"; then
	: >"$dir/held.$$"
	while [ -d "$dir" ] && [ ! -e "$dir/open" ]; do sleep 0.1; done
fi
exec '%[1]s' "$@" <"$dir/request.$$"
`

func newCloneGate(t *testing.T) cloneGate {
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	gate := cloneGate{t, t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(gate.dir, "git"), fmt.Appendf(nil, gatedGit, git), 0o700))
	return gate
}

// held returns how many git processes have come to the gate.
func (g cloneGate) held() int {
	marks, err := filepath.Glob(filepath.Join(g.dir, "held.*"))
	require.NoError(g.t, err)
	return len(marks)
}

func (g cloneGate) open() {
	require.NoError(g.t, os.WriteFile(filepath.Join(g.dir, "open"), nil, 0o600))
}

func TestDeepClonesHoldUpNoOtherRun(t *testing.T) {
	gate := newCloneGate(t) // before other tests run, since a fork would keep the script open for writing
	t.Parallel()
	// On two processors, clones have four git processes, and one run may have one.
	const packers = 4
	c := startCluster(t, options{
		process: true,
		env:     []string{"GOMAXPROCS=2", "PATH=" + gate.dir + ":" + os.Getenv("PATH")},
	})
	defer gate.open()
	c.addHistory(20)
	quiet, writer := c.Sandbox("quiet"), c.Sandbox("writer")
	greedy := c.EmptySandbox(ivyOn("greedy"))
	c.nodes[0].awaitIdle()

	// Each has a depth of its own, so that none shares another's answer.
	var clones []<-chan error
	cloneDeep := func(s *doortest.Sandbox) {
		depth := fmt.Sprint(1000 + len(clones))
		clones = append(clones, inBackground(func() error {
			if out, err := s.Try("clone", "-q", "--bare", "--depth", depth, s.RemoteURL, depth); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		}))
	}
	// A request that found no process would be served too, by upstream, but only after its wait.
	requireComputed := func(args ...string) {
		t.Helper()
		const computed = `gitdoor_fetches_total{result="computed"}`
		before := c.Metric(computed)
		quiet.Git(args...)
		require.Equal(t, before+1, c.Metric(computed), "the door had no process for git %s", args[0])
	}
	// The mirror has a commit that another run has pushed, so the door can serve it.
	fetchNewCommit := func(message string) {
		t.Helper()
		tip := writer.Commit(message)
		writer.Push()
		c.nodes[0].awaitInFlight(0)
		requireComputed("fetch", "-q", "origin", "writer")
		assert.Equal(t, tip, quiet.Git("rev-parse", "FETCH_HEAD"))
	}

	answers := filepath.Join(c.CacheDir, "answers")
	earlier := files(answers)
	begun := map[string]bool{}
	for range packers {
		cloneDeep(greedy)
	}
	c.eventually("the door has begun an answer to each clone", func() bool {
		for path := range files(answers) {
			if _, isOld := earlier[path]; !isOld {
				begun[path] = true
			}
		}
		return len(begun) == packers && gate.held() > 0
	})
	requireComputed("clone", "-q", "--bare", "--filter=blob:none", quiet.RemoteURL, t.TempDir())
	fetchNewCommit("First")
	require.Equal(t, 1, gate.held(), "one run's git processes")

	// Even once other runs have taken every process for clones, a fetch has its own.
	for i := 1; i < packers; i++ {
		cloneDeep(c.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("greedy", i)))))
	}
	c.eventually("every process for clones is held", func() bool { return gate.held() == packers })
	fetchNewCommit("Second")

	gate.open()
	for _, clone := range clones {
		assert.NoError(t, await(t, "a deep clone", clone))
	}
}
