package history

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

// snapshot adds a commit whose files are written "a=1 b=2", in order of name.
func (o *objects) snapshot(files string, parents ...oid.ID) oid.ID {
	var tree string
	for _, file := range strings.Fields(files) {
		name, content, _ := strings.Cut(file, "=")
		blob := o.add(plumbing.BlobObject, content+"\n")
		tree += "100644 " + name + "\x00" + string(blob[:])
	}
	return o.commit(o.add(plumbing.TreeObject, tree), 1, parents...)
}

func TestPatchHasWhatACommitItselfChanges(t *testing.T) {
	t.Parallel()
	var all objects
	root := all.snapshot("a=0 b=0")
	left := all.snapshot("a=1 b=0", root)
	right := all.snapshot("a=0 c=0", root)
	want := map[oid.ID]string{
		root:                                     "a b",
		left:                                     "a",
		right:                                    "b c",
		all.snapshot("a=0 b=0", root):            "",
		all.snapshot("a=1 c=0", left, right):     "",
		all.snapshot("a=1 c=1 d=0", left, right): "c d",
	}
	graph := graphOf(t, all)
	for id, paths := range want {
		patch, err := graph.PatchOf(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, paths, strings.Join(slices.Sorted(maps.Keys(patch)), " "))
		assert.Equal(t, strings.Contains(paths, "a"), patch.Overlaps(Patch{"a": "x"}), paths)
	}
}

// root──one──two   upstream
//
//	\         \
//	 a────b───merge──c       orphan
func TestFirstToReachAndBases(t *testing.T) {
	t.Parallel()
	var all objects
	commit := func(parents ...oid.ID) oid.ID { return all.commit(oid.ID{1}, 1, parents...) }
	root := commit()
	one := commit(root)
	two := commit(one)
	a := commit(root)
	b := commit(a)
	merge := commit(b, two)
	c := commit(merge)
	orphan := commit()
	graph := graphOf(t, all)

	for name, test := range map[string]struct {
		tips, commits []oid.ID
		want          map[oid.ID]int
	}{
		"the first tip wins":   {[]oid.ID{two, c}, []oid.ID{root, a, c}, map[oid.ID]int{root: 0, a: 1, c: 1}},
		"through a merge":      {[]oid.ID{b, c}, []oid.ID{one}, map[oid.ID]int{one: 1}},
		"a zero tip":           {[]oid.ID{{}, b}, []oid.ID{b}, map[oid.ID]int{b: 1}},
		"unreached or unknown": {[]oid.ID{b}, []oid.ID{two, orphan, {9}}, map[oid.ID]int{}},
	} {
		got, err := graph.FirstToReach(t.Context(), test.tips, test.commits)
		require.NoError(t, err)
		assert.Equal(t, test.want, got, name)
	}

	bases, err := graph.Bases(t.Context(), []oid.ID{c, orphan, one}, []oid.ID{two})
	require.NoError(t, err)
	assert.Equal(t, map[oid.ID]oid.ID{a: root, b: root, merge: two, c: two, orphan: {}}, bases)
}
