package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// importFixes adds Maya's fixes to a branch. Each writes the text to one file.
func importFixes(c *doortest.Checkout, branch string, from, to int, committer, text string) {
	var stream strings.Builder
	fmt.Fprintf(&stream, "reset refs/heads/%s\nfrom %s\n", branch, c.Git("rev-parse", branch))
	for i := from; i < to; i++ {
		fmt.Fprintf(&stream, "commit refs/heads/%s\nauthor Maya <maya@example.com> %d +0000\n", branch, 1700000000+i)
		fmt.Fprintf(&stream, "committer %s 1800000000 +0000\ndata <<END\nFix %d\nEND\n", committer, i)
		fmt.Fprintf(&stream, "M 644 inline fixed.txt\ndata <<END\n%s %d\nEND\n", text, i%2)
	}
	c.Input(stream.String()).Git("fast-import", "--quiet")
}

// The bytes that the door allocates stand for its work, so this test must run alone.
func TestBackportCostsNoMoreForBeingFarFromItsOriginal(t *testing.T) {
	const backports, distance = 150, 1500
	w := doortest.New(t)
	s := onRelease(w)
	importFixes(w.Maya, "main", 0, distance+backports, "Maya <maya@example.com>", "hers")
	w.Maya.Git("push", "-q", "origin", "main")
	costFrom := func(first int) uint64 {
		s.Git("reset", "-q", "--hard", "origin/release")
		importFixes(s.Checkout, "w", first, first+backports, s.Committer.String(), "adapted")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		out := refusedPush(s, policy.OthersCommit, "origin", "w")
		runtime.ReadMemStats(&after)
		assert.Contains(t, out, "but changes it")
		return after.TotalAlloc - before.TotalAlloc
	}
	costFrom(0) // this fills the mirror
	near := costFrom(0)
	far := costFrom(distance)
	assert.Less(t, far, 2*near)
}
