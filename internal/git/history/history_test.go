package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// packOf returns these objects as a resolved pack, which the caller closes.
func packOf(t *testing.T, entries []packfile.Entry) *packfile.Pack {
	var raw bytes.Buffer
	require.NoError(t, packfile.Write(&raw, entries))
	pack, err := packfile.Resolve(t.Context(), &raw, packfile.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	return pack
}

// graphOf returns the graph of a mirror that holds these objects.
func graphOf(t *testing.T, entries []packfile.Entry) *Graph {
	pack := packOf(t, entries)
	defer pack.Close()
	dir := t.TempDir()
	require.NoError(t, pack.Install(dir))
	store, err := packfile.OpenStore(dir)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return New(store, NewTreeBudget())
}

type objects []packfile.Entry

func (o *objects) add(kind plumbing.ObjectType, content string) oid.ID {
	if !slices.ContainsFunc(*o, func(e packfile.Entry) bool { return string(e.Content) == content }) {
		*o = append(*o, packfile.Entry{Type: kind, Content: []byte(content)})
	}
	return oid.Sum(kind, []byte(content))
}

func (o *objects) commit(tree oid.ID, date int, parents ...oid.ID) oid.ID {
	raw := "tree " + tree.String() + "\n"
	for _, parent := range parents {
		raw += "parent " + parent.String() + "\n"
	}
	raw += fmt.Sprintf("author A <a> %d +0000\ncommitter A <a> %[1]d +0000\n\n%d\n", date, len(*o))
	return o.add(plumbing.CommitObject, raw)
}

func TestDifferenceIsExactWhateverTheDates(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 7))
	var (
		all     objects
		commits []oid.ID
		parents = map[oid.ID][]oid.ID{}
	)
	some := func(n int) (ids []oid.ID) {
		for range min(n, len(commits)) {
			ids = append(ids, commits[len(commits)-1-random.IntN(min(len(commits), 60))])
		}
		return ids
	}
	for range 400 {
		from := some([]int{0, 1, 1, 1, 1, 1, 2, 2, 4}[random.IntN(9)])
		id := all.commit(oid.ID{1}, random.IntN(1e9), from...)
		commits, parents[id] = append(commits, id), from
	}
	var mark func(set map[oid.ID]bool, ids []oid.ID) map[oid.ID]bool
	mark = func(set map[oid.ID]bool, ids []oid.ID) map[oid.ID]bool {
		for _, id := range ids {
			if !set[id] {
				set[id] = true
				mark(set, parents[id])
			}
		}
		return set
	}
	graph := graphOf(t, all)
	for range 300 {
		include, exclude := some(1+random.IntN(2)), some(random.IntN(4))
		want, excluded := mark(map[oid.ID]bool{}, include), mark(map[oid.ID]bool{}, exclude)
		maps.DeleteFunc(want, func(id oid.ID, _ bool) bool { return excluded[id] })
		got, err := graph.Difference(t.Context(), include, exclude...)
		require.NoError(t, err)
		for _, id := range got {
			require.True(t, want[id], "listed twice, or not in the difference")
			parentToCome := slices.ContainsFunc(parents[id], func(p oid.ID) bool { return want[p] })
			require.False(t, parentToCome, "listed before its parent")
			delete(want, id)
		}
		require.Empty(t, want)
	}
}

func TestPatchIDFollowsTheChangeNotItsSurroundings(t *testing.T) {
	t.Parallel()
	patch := func(before, after string) policy.Digest {
		var all objects
		tree := func(file string) oid.ID {
			mode, text, _ := strings.Cut(file, " ")
			blob := all.add(plumbing.BlobObject, strings.ReplaceAll(text, ",", "\n"))
			sub := all.add(plumbing.TreeObject, mode+" f\x00"+string(blob[:]))
			return all.add(plumbing.TreeObject, "40000 d\x00"+string(sub[:]))
		}
		links := policy.Links{Tree: tree(after), Parents: []oid.ID{all.commit(tree(before), 1)}}
		patch, err := graphOf(t, all).Patch(t.Context(), links)
		id := patch.ID()
		require.NoError(t, err)
		return id
	}
	original := patch("100644 a,b,c,d,", "100644 a,b,X,c,d,")
	file := sha256.Sum256([]byte("3: b\n3:+X\n3: c\n"))
	format := sha256.Sum256([]byte("3:d/f64:" + hex.EncodeToString(file[:])))
	assert.Equal(t, hex.EncodeToString(format[:]), string(original),
		"patch ids are stored, so their form must never change")
	assert.Equal(t, original, patch("100755 0,A,b,c,D,", "100755 0,A,b,X,c,D,"))
	for _, after := range []string{
		"100644 a,X,b,c,d,", "100644 a,b,X ,c,d,", "100755 a,b,X,c,d,", "100644 d,b,X,c,a,", "100644 a,b,X\x00,c,d,",
	} {
		assert.NotEqual(t, original, patch("100644 a,b,c,d,", after), "%q", after)
	}
}

// A tree that the door can read names the objects that go-git finds in it.
func FuzzTree(f *testing.F) {
	id := strings.Repeat("\x01", 20)
	for _, seed := range []string{
		"100644 a b\x00" + id + "40000 d\x00" + id, "160000 m\x00" + id, "0100664 old\x00" + id,
		"644 x\x00" + id, "100644 \x00" + id, "100644 a\x00\x01",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var ours []string
		for rest := raw; len(rest) > 0; {
			e, name, after, ok := cutEntry(rest)
			if rest = after; !ok {
				return
			}
			kind := e.kind()
			line := fmt.Sprint(string(name), e.id, kind == plumbing.TreeObject, kind == plumbing.CommitObject)
			ours = append(ours, line)
		}
		encoded, tree := &plumbing.MemoryObject{}, &object.Tree{}
		encoded.SetType(plumbing.TreeObject)
		_, _ = encoded.Write(raw)
		require.NoError(t, tree.Decode(encoded))
		var theirs []string
		for _, e := range tree.Entries {
			theirs = append(theirs, fmt.Sprint(e.Name, e.Hash, e.Mode == filemode.Dir, e.Mode == filemode.Submodule))
		}
		require.Equal(t, theirs, ours)
	})
}
