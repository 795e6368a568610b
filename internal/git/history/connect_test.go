package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

// edits returns a history in which each commit changes an id, a name or a mode of
// one entry, and the number of paths in its largest checkout.
func edits(random *rand.Rand) (all objects, tip oid.ID, maxPaths int64) {
	type line struct {
		mode, name string
		id         oid.ID
		paths      int64
	}
	lines := make([]line, 6)
	tree := func(lines []line) (made line) {
		raw := ""
		for _, l := range lines {
			raw, made.paths = raw+l.mode+" "+l.name+"\x00"+string(l.id[:]), made.paths+1+l.paths
		}
		made.mode, made.id = "040000", all.add(plumbing.TreeObject, raw)
		return made
	}
	file := func(name string) line {
		return line{"100644", name, all.add(plumbing.BlobObject, fmt.Sprint("file ", len(all))), 0}
	}
	for i := range lines {
		lines[i] = file(fmt.Sprint("f", i))
	}
	var parents []oid.ID
	for date := range 25 {
		root := tree(lines)
		tip, maxPaths = all.commit(root.id, date, parents...), max(maxPaths, root.paths)
		if parents = []oid.ID{tip}; date == 24 {
			break
		}
		switch l := &lines[random.IntN(len(lines))]; random.IntN(6) {
		case 0:
			l.name = fmt.Sprint("g", random.IntN(20))
		case 1:
			*l = line{root.mode, l.name, root.id, root.paths}
		default:
			*l = file(l.name)
		}
	}
	return all, tip, maxPaths
}

func TestConnectivityFindsEachMissingFileAndCountsEachPath(t *testing.T) {
	t.Parallel()
	mirror := graphOf(t, nil)
	connect := func(all objects, tip oid.ID, paths int64) error {
		pack := packOf(t, all)
		defer pack.Close()
		limits := Limits{Commits: 100, CommitBytes: 1e4, TreeBytes: 1e4, TreeEntries: paths, TreeDepth: 100}
		return mirror.With(pack).CheckConnectivity(t.Context(), []oid.ID{tip}, limits)
	}
	for seed := range uint64(4) {
		all, tip, paths := edits(rand.New(rand.NewPCG(seed, 1)))
		require.NoError(t, connect(all, tip, paths), "seed %d", seed)
		tooMany := &packfile.LimitError{Limit: "max_tree_entries", Max: paths - 1}
		require.Equal(t, tooMany, connect(all, tip, paths-1), "seed %d", seed)
		for i, left := range all {
			if left.Type == plumbing.BlobObject {
				others := slices.Delete(slices.Clone(all), i, i+1)
				missing, _ := errors.AsType[*MissingError](connect(others, tip, paths))
				require.Equal(t, &MissingError{oid.Sum(left.Type, left.Content)}, missing, "seed %d", seed)
			}
		}
	}
}

// A scan stops after 256 subtrees to descend into them, and must go on where it stopped.
func TestConnectivityWalksEverySubtreeOfAWideTree(t *testing.T) {
	t.Parallel()
	mirror := graphOf(t, nil)
	for _, width := range []int{255, 256, 257, 512} {
		var all objects
		root := ""
		for i := range width {
			file := all.add(plumbing.BlobObject, fmt.Sprint("file ", i))
			subtree := all.add(plumbing.TreeObject, "100644 f\x00"+string(file[:]))
			root += fmt.Sprintf("40000 d%03d\x00%s", i, subtree[:])
		}
		tip := all.commit(all.add(plumbing.TreeObject, root), 1)
		pack := packOf(t, all)
		limits := Limits{Commits: 1, CommitBytes: 1e4, TreeBytes: 1e5, TreeEntries: int64(2 * width), TreeDepth: 2}
		require.NoError(t, mirror.With(pack).CheckConnectivity(t.Context(), []oid.ID{tip}, limits), width)
		limits.TreeEntries--
		require.ErrorContains(t, mirror.With(pack).CheckConnectivity(t.Context(), []oid.ID{tip}, limits), "max_tree_entries")
		require.NoError(t, pack.Close())
	}
}
