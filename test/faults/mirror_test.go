//go:build linux

package faults

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// damages are what can become of a mirror. Each is given the door's cache directory.
var damages = map[string]func(t *testing.T, cache string){
	"flipped bytes in the packs":   eachFile("objects/pack/*.pack", flipBytes),
	"flipped bytes in the indexes": eachFile("objects/pack/*.idx", flipBytes),
	"flipped bytes in the bitmap":  eachFile("objects/pack/*.bitmap", flipBytes),
	"flipped bytes in the graph":   eachFile("objects/info/commit-graph", flipBytes),
	"truncated packs":              eachFile("objects/pack/*.pack", func(path string) error { return os.Truncate(path, 40) }),
	"truncated indexes":            eachFile("objects/pack/*.idx", func(path string) error { return os.Truncate(path, 0) }),
	"deleted packs":                eachFile("objects/pack/*.pack", os.Remove),
	"the first pack deleted": eachFile("objects/pack/*.bitmap", func(path string) error {
		return os.Remove(strings.TrimSuffix(path, "bitmap") + "pack")
	}),
	"a ref to nothing":    eachFile("refs/heads/main", overwrite(strings.Repeat("1", 40)+"\n")),
	"a garbled ref":       eachFile("refs/heads/main", overwrite("garbage")),
	"a locked ref":        eachFile("refs/heads/main", func(path string) error { return overwrite("")(path + ".lock") }),
	"garbled packed-refs": eachFile("HEAD", func(path string) error { return overwrite("garbage")(filepath.Dir(path) + "/packed-refs") }),
	"the cache deleted":   func(t *testing.T, cache string) { require.NoError(t, os.RemoveAll(cache)) },
}

func eachFile(pattern string, damage func(path string) error) func(*testing.T, string) {
	return func(t *testing.T, cache string) {
		paths, _ := filepath.Glob(filepath.Join(cache, "mirrors", "*", pattern))
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			require.NoError(t, os.Chmod(path, 0o600))
			require.NoError(t, damage(path))
		}
	}
}

func overwrite(text string) func(string) error {
	return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
}

// flipBytes damages all of a file but its header and its checksum, in place.
func flipBytes(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for i := 16; i < len(data)-20; i += 13 {
		data[i] ^= 0x55
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(data)
	return err
}

func TestDamagedMirrorHeals(t *testing.T) {
	t.Parallel()
	uses := []string{"push", "clone", "rewrite"}
	for i, name := range slices.Sorted(maps.Keys(damages)) {
		// Whichever use meets the damage first must cope. The short form takes them in turn.
		for _, first := range shortOrLong([]int{i % len(uses)}, []int{0, 1, 2}) {
			t.Run(fmt.Sprint(name, ", then a ", uses[first]), func(t *testing.T) { proveHealing(t, damages[name], first) })
		}
	}
}

func proveHealing(t *testing.T, damage func(*testing.T, string), first int) {
	// A process, since a mapped file that shrinks raises a signal.
	c := startCluster(t, options{process: true, config: doortest.RecordAll})
	text := strings.Repeat("A line that a delta can copy.\n", 100)
	c.Maya.CommitFile("notes.txt", text, "Add notes")
	c.Maya.Git("push", "-q", "origin", "main")
	n, pushed, rewritten := c.nodes[0], c.Sandbox("pushed"), c.Sandbox("rewritten")
	n.awaitIdle()
	rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	pushed.CommitFile("notes.txt", text+"One more.\n", "Work")
	n.awaitIdle()

	damage(t, n.CacheDir)
	c.moveMain()
	uses := []func(){
		// A pack that was being read cannot be sent for again, so a push may need a second try.
		func() { assert.LessOrEqual(t, c.retryPush(pushed), 1) },
		func() { c.cloneMain().Git("fsck", "--strict") },
		func() {
			result, err := c.rewrite(rewritten)
			require.NoError(t, err)
			assert.Len(t, result.Rewritten, 1)
		},
	}
	for i := range uses {
		uses[(first+i)%len(uses)]()
	}

	// Healed is more than bypassed: the mirror serves clones again.
	const computed = `gitdoor_fetches_total{result="computed"}`
	before, clones := n.metrics()[computed], 0
	c.eventually("the mirror serves a clone", func() bool {
		clones++
		require.Less(t, clones, 20, "every clone is passed through")
		c.moveMain()
		c.cloneMain()
		return n.metrics()[computed] > before
	})
	assert.True(t, n.ready())
}
