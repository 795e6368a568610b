//go:build linux

package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// pusher is a run with its commits made beforehand, so that the time goes to pushing them.
type pusher struct {
	*doortest.Sandbox
	commits []planned
	tip     string
}

type planned struct {
	id      string
	foreign policy.Field // empty if it is clean
}

// newPusher plans so many pushes. One in each ten is a foreign commit, which the next leaves behind.
func (c *cluster) newPusher(number int, repo policy.RepoName, pushes int) *pusher {
	branch := policy.Branch(fmt.Sprint("run", number))
	p := &pusher{Sandbox: c.SandboxFor(api.CreateRun{Repo: repo, Branch: branch, Requester: stage.Ivy})}
	random, parent, foreignAt := newRandom(number), "refs/remotes/origin/main^0", 0
	var script strings.Builder
	for i := range pushes {
		if i%10 == 0 {
			foreignAt = i + random.IntN(10)
		}
		var commit planned
		pairs := map[policy.Field]string{policy.Author: p.Author.String(), policy.Committer: p.Committer.String(), policy.Trailer: p.Author.String()}
		if i == foreignAt {
			commit.foreign = policy.Fields()[random.IntN(len(policy.Fields()))]
			pairs[commit.foreign] = "Raj <raj@example.com>"
		}
		fmt.Fprintf(&script, "commit refs/planned\nmark :%d\nauthor %s now\ncommitter %s now\ndata <<END\nStep %[1]d\n\nCo-authored-by: %[4]s\nEND\nfrom %s\n",
			i+1, pairs[policy.Author], pairs[policy.Committer], pairs[policy.Trailer], parent)
		fmt.Fprintf(&script, "M 644 inline src/%s.txt\ndata <<END\n%sEND\nget-mark :%d\n", branch, strings.Repeat(string(branch)+" adds a line\n", 20+i), i+1)
		if p.commits = append(p.commits, commit); commit.foreign == "" {
			parent = fmt.Sprint(":", i+1)
		}
	}
	for i, id := range strings.Fields(p.Input(script.String()).Git("fast-import", "--quiet", "--date-format=now")) {
		if p.commits[i].id = id; p.commits[i].foreign == "" {
			p.tip = id
		}
	}
	return p
}

// load counts what the pushers saw.
type load struct {
	done, unavailable, broken atomic.Int64
	restarts                  atomic.Int64 // odd while a door is being restarted
}

// push pushes one commit. It tries again only if a restart could be the cause.
func (l *load) push(t *testing.T, p *pusher, commit planned) {
	defer l.done.Add(1)
	for range 20 {
		before := l.restarts.Load()
		out, err := p.Try("push", "origin", commit.id+":"+string(p.Branch.Ref()))
		switch restarting := before%2 == 1 || l.restarts.Load() != before; {
		case err == nil:
			assert.Empty(t, commit.foreign, "a foreign commit was let through:\n%s", out)
			return
		case commit.foreign != "" && strings.Contains(out, "("+string(commit.foreign.Code())+": "):
			return
		case strings.Contains(out, "gitdoor: unavailable: "):
			l.unavailable.Add(1)
			assert.True(t, restarting, "no door was being restarted:\n%s", out)
		case restarting && !strings.Contains(out, "gitdoor: "):
			l.broken.Add(1)
		default:
			assert.Fail(t, "a push failed for a wrong reason", out)
			return
		}
	}
	assert.Fail(t, "a push never got through")
}

// usage is what a door holds at one moment.
type usage struct{ rssMiB, heapMiB, descriptors, goroutines int }

func (n *node) usage() usage {
	m := n.metrics()
	return usage{
		int(m["process_resident_memory_bytes"]) >> 20, int(m["go_memstats_heap_inuse_bytes"]) >> 20,
		int(m["process_open_fds"]), int(m["go_goroutines"]),
	}
}

// requireFlat compares the second half of a door's samples with the first. What
// is in flight differs from one moment to the next, so it looks at the peaks.
func requireFlat(t *testing.T, samples []usage) {
	for name, of := range map[string]func(usage) int{
		"memory":      func(u usage) int { return u.rssMiB },
		"descriptors": func(u usage) int { return u.descriptors },
		"goroutines":  func(u usage) int { return u.goroutines },
	} {
		if name == "memory" && raceEnabled() {
			continue // most of it is the detector's; scripts/prove checks it
		}
		peak := func(part []usage) int { return of(slices.MaxFunc(part, func(a, b usage) int { return of(a) - of(b) })) }
		early, late := peak(samples[:len(samples)/2]), peak(samples[len(samples)/2:])
		assert.LessOrEqual(t, late, early*3/2+40, "%s grew", name)
	}
}

func TestLoad(t *testing.T) {
	t.Parallel()
	runs, repos, each := shortOrLong(8, 200), shortOrLong(1, 20), shortOrLong(10, 50)
	total, began := runs*each, time.Now()
	c := startCluster(t, options{doors: 2, process: true, database: storetest.PostgresURL(t)})
	c.GitHub.SetRateLimit(1_000_000, time.Hour)
	for i := 1; i < repos; i++ {
		c.addRepo(policy.RepoName(fmt.Sprint("acme/repo", i)))
	}
	pushers := make([]*pusher, runs)
	for i := range pushers {
		pushers[i] = c.newPusher(i, c.repos[i%repos].Name(), each)
	}
	t.Logf("%d runs on %d repositories were set up in %s", runs, repos, time.Since(began).Round(time.Second))

	var l load
	var working sync.WaitGroup
	defer working.Wait()
	began = time.Now()
	for _, p := range pushers {
		working.Go(func() {
			for _, commit := range p.commits {
				l.push(t, p, commit)
			}
		})
	}
	const samples = 20
	steady, restarted := c.nodes[0], c.nodes[1]
	var usages []usage
	for i := 1; i <= samples; i++ {
		for l.done.Load() < int64(total*i/samples) {
			time.Sleep(10 * time.Millisecond)
		}
		usages = append(usages, steady.usage())
		t.Logf("%5d pushes, %4.0f s: %+v, and the door that is restarted %+v", l.done.Load(), time.Since(began).Seconds(), usages[i-1], restarted.usage())
		if i == samples/4 {
			l.restarts.Add(1)
			restarted.restart()
			l.restarts.Add(1)
		}
	}
	working.Wait()
	t.Logf("%d pushes in %s; tried again after %d refusals as unavailable and %d broken connections",
		total, time.Since(began).Round(time.Second), l.unavailable.Load(), l.broken.Load())

	requireFlat(t, usages)
	for _, n := range c.nodes {
		n.awaitCleanCache()
		t.Logf("%s at rest: %+v; peak RSS %d MiB; %.0f repacks", n.name, n.usage(), n.peakRSS()>>20, n.metrics()["gitdoor_mirror_repack_seconds_count"])
	}
	assert.Greater(t, steady.metrics()["gitdoor_mirror_repack_seconds_count"], float64(shortOrLong(0, repos)))
	for i, repo := range c.repos {
		// Every object, whether or not a ref reaches it.
		assert.NotContains(t, c.bare(repo).Git("cat-file", "--batch-all-objects", "--batch"), "raj@example.com")
		tips := c.bare(repo).Git("for-each-ref", "--format=%(objectname) %(refname)") + "\n"
		for j := i; j < runs; j += repos {
			assert.Contains(t, tips, fmt.Sprintln(pushers[j].tip, pushers[j].Branch.Ref()))
		}
	}
	c.checkCounts(total-total/10, total/10)
}

// checkCounts requires that the audit log, the doors' logs and their metrics all count the same pushes.
func (c *cluster) checkCounts(clean, foreign int) {
	applied, refused, all := 0, 0, 0
	for _, record := range c.checkAudit() {
		if record.Kind != api.KindPush {
			continue
		}
		if all++; record.Outcome == api.Applied {
			applied++
		} else if len(record.Findings) > 0 {
			refused++
		} else {
			assert.True(c.T, record.Code == policy.Unavailable || record.Verdict == policy.Accepted, "%+v", record)
		}
	}
	c.T.Logf("the audit log has %d pushes: %d applied, and %d refused as foreign", all, applied, refused)
	assert.Equal(c.T, clean, applied)
	assert.Equal(c.T, foreign, refused)

	// A door's metrics end with it, so those of the one that was restarted are held against its last log.
	const logLine = `"kind":"push"`
	logged := 0
	for _, n := range c.nodes {
		counted := 0
		for series, value := range n.metrics() {
			if strings.HasPrefix(series, "gitdoor_pushes_total{") {
				counted += int(value)
			}
		}
		require.Positive(c.T, counted, n.name)
		assert.Equal(c.T, strings.Count(n.logOf(n.starts), logLine), counted, n.name)
		logged += strings.Count(n.log(), logLine)
	}
	assert.Equal(c.T, all, logged)
}
