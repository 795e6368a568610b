//go:build linux

package faults

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/packtest"
)

const memoryCap = 512 << 20

// memoryUlimit has the kernel refuse the door more private memory than the cap. Threads'
// stacks count in full, so they are kept small.
var memoryUlimit = fmt.Sprintf("-s 1024,-d %d", memoryCap>>10)

// bomb is a small pack that expands hugely. Its refusal matches wantMessage.
type bomb struct {
	name, wantMessage string
	tip               string
	pack              []byte
}

// bombs returns packs that would pass the rule for any of Ivy's runs.
func bombs(s *doortest.Sandbox, objectBytes int) []bomb {
	const mib = 1 << 20
	anyTip := strings.Repeat("1", 40)
	history := func(name, wantMessage string, build func(*packBuilder) string) bomb {
		var p packBuilder
		tip := build(&p)
		return bomb{name, wantMessage, tip, p.Bytes()}
	}
	return []bomb{
		{"deflate", "limits.max_object_bytes", anyTip, packtest.DeflateBomb(objectBytes + 1)},
		{"one delta", "limits.max_object_bytes", anyTip, packtest.DeltaBomb(1, 1024*mib)},
		{"many deltas", "limits.max_inflated_bytes", anyTip, packtest.DeltaBomb(50_000*mib/objectBytes, objectBytes)},
		{"deep chain", "limits.max_delta_depth", anyTip, packtest.Chain(5000, mib)},
		{"many objects", "limits.max_objects", anyTip, packtest.Seal(packtest.Header(2, 1<<31))},
		history("wide tree", "limits.max_tree_entries", func(p *packBuilder) string { return p.commit(s, p.nest(40, 10, p.file("x")), "", 0) }),
		history("deep tree", "limits.max_tree_depth", func(p *packBuilder) string { return p.commit(s, p.nest(2000, 1, p.file("x")), "", 0) }),
		history("large commit", "limits.max_commit_bytes", func(p *packBuilder) string { return p.commit(s, p.file("x"), "", shortOrLong(2, 16)*mib) }),
		history("large trees", "limits.max_tree_entries", func(p *packBuilder) string {
			return p.commit(s, p.nest(shortOrLong(1, 2), largeTreeEntries, p.nest(1, 20, p.file("x"))), "", 0)
		}),
	}
}

// largeTreeEntries is about as many entries as max_tree_bytes has room for.
const largeTreeEntries = 480_000

// nestedTrees is more than the cap to a walk that keeps each tree while it is
// below it. Each level is a delta that replaces the first entry of the last.
func nestedTrees(s *doortest.Sandbox) bomb {
	var p packBuilder
	blob := p.add(plumbing.BlobObject, []byte("x"))
	tree := p.tree(1, fileMode, blob)
	first := func() string { return treeMode + " 0\x00" + string(tree[:]) }
	content := []byte(first())
	for i := range largeTreeEntries {
		content = fmt.Appendf(content, "%s f%05x\x00%s", fileMode, i, blob[:])
	}
	base, head, size := p.Object(plumbing.TreeObject, content), len(first()), len(content)
	for level := 1; ; level++ {
		sum := sha1.New()
		fmt.Fprintf(sum, "tree %d\x00%s", size, first())
		sum.Write(content[head:])
		if tree = plumbing.Hash(sum.Sum(nil)); level*size > memoryCap {
			tip := p.commit(s, tree, "", 0)
			return bomb{"nested trees", "limits.max_tree_entries", tip, p.Bytes()}
		}
		p.OfsDelta(base, packtest.Delta(size, size, packtest.Insert(first()), packtest.Copy(head, size-head)))
	}
}

// longNames is more than the cap to a judge that keeps each commit's author.
// Each commit is a delta that replaces the first one's parent.
func longNames(parent string) bomb {
	var p packBuilder
	tree := p.file("x")
	first := func() string { return fmt.Sprintf("tree %s\nparent %s\n", tree, parent) }
	rest := "author " + strings.Repeat("R", 1_000_000) + " <raj@example.com> 1700000000 +0000\ncommitter Raj <raj@example.com> 1700000000 +0000\n\nWork\n"
	base, head, size := p.Object(plumbing.CommitObject, []byte(first()+rest)), len(first()), len(first()+rest)
	for count := 1; ; count++ {
		sum := sha1.New()
		fmt.Fprintf(sum, "commit %d\x00%s%s", size, first(), rest)
		if parent = hex.EncodeToString(sum.Sum(nil)); count*size > memoryCap {
			return bomb{"long names", "foreign-author|malformed-commit|limit-exceeded", parent, p.Bytes()}
		}
		p.OfsDelta(base, packtest.Delta(size, size, packtest.Insert(first()), packtest.Copy(head, size-head)))
	}
}

func (b bomb) check(t *testing.T, response string) {
	assert.Regexp(t, "ng refs/heads/[^ ]* [^\n]*("+b.wantMessage+")", response[max(0, len(response)-2000):], b.name)
}

func TestBombsUnderAMemoryCap(t *testing.T) {
	if raceEnabled() {
		t.Skip("the race detector's own memory is past the cap; scripts/prove runs this")
	}
	t.Parallel()
	const atOnce, perRun = 50, 4
	objectBytes := shortOrLong(16<<20, int(config.DefaultLimits().MaxObjectBytes)) // a deflate bomb takes long to make
	c := startCluster(t, options{process: true, ulimit: memoryUlimit, config: fmt.Sprintf("limits: {max_object_bytes: %d}", objectBytes)})
	n, honest := c.nodes[0], c.Sandbox("honest")
	var runs []*doortest.Sandbox
	for i := range (atOnce + perRun - 1) / perRun {
		runs = append(runs, c.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("bomb", i)))))
	}
	all := bombs(honest, objectBytes)
	// These take seconds to hash whatever the door does, so they are sent only alone.
	heavy := []bomb{nestedTrees(honest)}
	if *long {
		heavy = append(heavy, longNames(c.Tip("main")))
	}
	for _, b := range slices.Concat(all, heavy) {
		began := time.Now()
		b.check(t, n.push(runs[0], "", b.tip, b.pack).finish())
		require.False(t, t.Failed())
		t.Logf("%-12s %8d bytes, refused in %s; peak RSS %d MiB", b.name, len(b.pack), time.Since(began).Round(time.Millisecond), n.peakRSS()>>20)
	}

	// The short form sends one mixed batch. The long one adds a batch of each kind.
	batches := [][]bomb{all}
	if *long {
		batches = slices.AppendSeq(batches, slices.Chunk(all, 1))
	}
	for i, batch := range batches {
		n.awaitInFlight(0)
		want := honest.Commit(fmt.Sprint("Work", i))
		uploads := make([]*upload, atOnce)
		for j := range uploads {
			b := batch[j%len(batch)]
			uploads[j] = n.push(runs[j/perRun], "", b.tip, b.pack).sendAllBut(len(b.pack))
		}
		n.awaitInFlight(atOnce)
		began, responses := time.Now(), make([]<-chan string, atOnce)
		for j, u := range uploads {
			responses[j] = inBackground(u.finish)
		}
		honest.Push()
		pushed := time.Since(began)
		assert.Equal(t, want, c.Tip("honest"))
		for j, response := range responses {
			batch[j%len(batch)].check(t, await(t, "a bomb's refusal", response))
		}
		name := batch[0].name
		if len(batch) > 1 {
			name = "mixed"
		}
		t.Logf("%d × %-12s refused in %s; another run's push took %s; peak RSS %d MiB",
			atOnce, name, time.Since(began).Round(time.Millisecond), pushed.Round(time.Millisecond), n.peakRSS()>>20)
	}
	assert.Less(t, n.peakRSS(), int64(memoryCap))
	assert.Equal(t, len(batches), c.Count(fakegithub.Push))
	n.awaitCleanCache()
}

func TestTreeBombBuiltALevelPerPush(t *testing.T) {
	t.Parallel()
	opts := options{process: true, config: "limits: {scan_timeout: 5m}"} // a million paths are slow under the detector
	if !raceEnabled() {                                                  // the detector's own memory is past the cap, which scripts/prove applies
		opts.ulimit = memoryUlimit
	}
	c := startCluster(t, opts)
	n, s := c.nodes[0], c.EmptySandbox(ivyOn("w"))
	var tree plumbing.Hash
	var tip string
	// Seven levels of ten are 11,111,110 paths: the first that is past the default.
	for level := 1; level <= 7; level++ {
		var p packBuilder
		if level == 1 {
			tree = p.tree(10, fileMode, p.add(plumbing.BlobObject, []byte("x")))
		} else {
			tree = p.tree(10, treeMode, tree)
		}
		next := p.commit(s, tree, tip, 0)
		if level < 7 {
			require.Contains(t, n.push(s, tip, next, p.Bytes()).finish(), okStatus(s))
			tip = next
			continue
		}
		last := bomb{name: "the last level", wantMessage: "limits.max_tree_entries"}
		last.check(t, n.push(s, tip, next, p.Bytes()).finish())
		n.restart() // a door that remembers nothing of the levels below
		last.check(t, n.push(s, tip, next, p.Bytes()).finish())
	}
	assert.Equal(t, tip, c.Tip("w"))
	if opts.ulimit != "" {
		assert.Less(t, n.peakRSS(), int64(memoryCap))
	}
}
