//go:build linux

package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

// slowToScan returns a text with no secret, and so many starts of a JWT that it would take hours to scan.
func slowToScan(size int) []byte {
	const keywords = "eyJ"
	return []byte(strings.Repeat(keywords, size/len(keywords)+1)[:size])
}

func TestSlowFilesHoldUpNoOtherRunsScan(t *testing.T) {
	t.Parallel()
	// So many of the largest files would take all of the scanner's memory, and every slot for a push.
	const slowPushes = 8
	c := startCluster(t, options{config: "limits: {max_pushes: 2, max_pushes_per_run: 8, scan_timeout: 1h, queue_timeout: 1h}"})
	n, quiet := c.nodes[0], c.Sandbox("quiet")
	slow := c.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "slow/", Requester: stage.Ivy})
	n.awaitIdle()

	var p packBuilder
	file := p.add(plumbing.BlobObject, slowToScan(16<<20))
	tip := p.commit(slow, p.tree(1, fileMode, file), "", 0)
	pack := p.Bytes()
	var pushes []*upload
	for i := range slowPushes {
		child := *slow
		child.Branch = policy.Branch(fmt.Sprint("slow/", i))
		pushes = append(pushes, n.push(&child, "", tip, pack).sendAllBut(0))
	}
	c.eventually("the packs are resolved", func() bool { return c.Metric("gitdoor_pack_bytes_count") == slowPushes })

	const scansEnded = "gitdoor_scan_seconds_count"
	quietSizes := []int{100, 2 << 20, 3 << 20}
	for i, size := range quietSizes {
		want := quiet.CommitFile(fmt.Sprint("notes", i), strings.Repeat("text\n", size/5), "Add notes")
		pushed := await(t, "the quiet run's push", pushInBackground(quiet))
		require.NoError(t, pushed.err, pushed.out)
		assert.Equal(t, want, c.Tip("quiet"))
	}
	assert.EqualValues(t, len(quietSizes), c.Metric(scansEnded), "only the quiet run's scans have ended")

	slow.End()
	for _, push := range pushes {
		assert.Contains(t, push.response(), " run-ended: ")
	}
	assert.Greater(t, c.Metric(scansEnded), float64(len(quietSizes)), "a slow scan was under way")
	assert.Equal(t, len(quietSizes), c.Count(fakegithub.Push))
}
