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
	"github.com/gitdoor/gitdoor/policy"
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

func versionOf(t *testing.T, graph *Graph, id, base oid.ID) Version {
	links, err := graph.links(id)
	require.NoError(t, err)
	patch, err := graph.Patch(t.Context(), links)
	require.NoError(t, err)
	return Version{Commit: links, Patch: patch, Base: base}
}

func TestCompareSaysWhyACopyDiffers(t *testing.T) {
	t.Parallel()
	var all objects
	base := all.snapshot("a=0 b=0")
	original := all.snapshot("a=hers b=0", base)
	upstream := policy.Difference{UpstreamConflicts: true}
	own := policy.Difference{OwnConflicts: true}
	additions := policy.Difference{Additions: true}
	type copyCase struct {
		newBase, parent, copied string
		want                    policy.Difference
	}
	cases := map[string]copyCase{
		"a clean rebase":            {"a=0 b=1", "a=0 b=1", "a=hers b=1", policy.Difference{}},
		"upstream's conflict":       {"a=1 b=0", "a=1 b=0", "a=both b=0", upstream},
		"upstream's rename":         {"b=0 c=0", "b=0 c=0", "b=0 c=hers", upstream},
		"the run's conflict":        {"a=0 b=1", "a=mine b=1", "a=both b=1", own},
		"the run's rename":          {"a=0 b=1", "b=1 c=0", "b=1 c=hers", own},
		"another change to a":       {"a=0 b=1", "a=0 b=1", "a=other b=1", additions},
		"her change left out":       {"a=0 b=1", "a=0 b=1", "a=0 b=1", additions},
		"a new file":                {"a=0 b=1", "a=0 b=1", "a=hers b=1 c=x", additions},
		"a file that upstream made": {"a=0 b=0 c=0", "a=0 b=0 c=0", "a=hers b=0 c=x", additions},
		"a conflict that is undone": {"a=1 b=0", "a=0 b=0", "a=other b=0", additions},
		"two files for one rename": {
			"b=0 c=0 d=0", "b=0 c=0 d=0", "b=0 c=hers d=x", policy.Difference{UpstreamConflicts: true, Additions: true},
		},
		"the run's conflict, and a new file": {
			"a=0 b=1", "a=mine b=1", "a=both b=1 c=x", policy.Difference{OwnConflicts: true, Additions: true},
		},
	}
	bases := map[string]oid.ID{}
	copies := map[string]oid.ID{}
	for name, c := range cases {
		bases[name] = all.snapshot(c.newBase, base)
		copies[name] = all.snapshot(c.copied, all.snapshot(c.parent, bases[name]))
	}
	amended := all.snapshot("a=hers b=0 c=x", base)
	merge := all.snapshot("a=hers b=0", base, amended)
	graph := graphOf(t, all)
	compare := func(copied, itsBase oid.ID) policy.Difference {
		got, err := graph.Compare(t.Context(), versionOf(t, graph, original, base), versionOf(t, graph, copied, itsBase))
		require.NoError(t, err)
		return got
	}
	for name, c := range cases {
		assert.Equal(t, c.want, compare(copies[name], bases[name]), name)
	}
	assert.Equal(t, policy.Difference{SameParents: true, Additions: true}, compare(amended, base))
	assert.Equal(t, own, compare(merge, base))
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
		patch := versionOf(t, graph, id, oid.ID{}).Patch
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
