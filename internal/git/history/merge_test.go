package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

// treeIn makes a tree whose files are written "a=1,2 dir/b=3", with a comma for each line's end.
func treeIn(t *testing.T, g *Graph, files string) oid.ID {
	changes := fileEdits{}
	for file := range strings.FieldsSeq(files) {
		name, content, _ := strings.Cut(file, "=")
		blob, err := g.Put(plumbing.BlobObject, []byte(strings.ReplaceAll(content+",", ",", "\n")))
		require.NoError(t, err)
		changes[name] = entry{filemode.Regular, blob}
	}
	tree, err := g.editRoot(t.Context(), oid.ID{}, changes)
	require.NoError(t, err)
	return tree
}

func filesIn(t *testing.T, g *Graph, tree oid.ID) string {
	changes, err := g.changes(t.Context(), oid.ID{}, tree)
	require.NoError(t, err)
	files := map[string]bool{}
	for _, c := range changes {
		content, err := g.Blob(c.to.id)
		require.NoError(t, err)
		files[c.path+"="+strings.TrimSuffix(strings.ReplaceAll(string(content), "\n", ","), ",")] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(files)), " ")
}

func TestMergeTakesFromLikeOnlyWhatConflicts(t *testing.T) {
	t.Parallel()
	g := graphOf(t, objects{{Type: plumbing.BlobObject}}).Workspace()
	const base = "a=1,2,3,4,5 b=0"
	for name, c := range map[string]struct{ base, ours, theirs, like, want, conflicts, absorbed string }{
		"other files":              {base, "a=1,2,3,4,5 b=1", "a=x b=0 c=new", "", "a=x b=1 c=new", "", ""},
		"lines apart":              {base, "a=O,2,3,4,5 b=0", "a=1,2,3,4,T b=0", "", "a=O,2,3,4,T b=0", "", ""},
		"an amendment":             {base, "a=O,2,3,4,5 b=0", "a=1,2,3,4,T b=0", "a=O,2,x,4,T b=x", "a=O,2,3,4,T b=0", "", ""},
		"lines that touch":         {base, "a=O,2,3,4,5 b=0", "a=1,T,3,4,5 b=0", "", "a=O,T,3,4,5 b=0", "a", ""},
		"a resolution":             {base, "a=O,2,3,4,5 b=0", "a=T,2,3,4,5 b=0", "a=x,y,2,3,4,5 b=0", "a=x,y,2,3,4,5 b=0", "a", ""},
		"a resolution, and more":   {base, "a=O,2,3,4,5 b=0", "a=T,2,3,4,5 b=0", "a=x,2,3,4,more b=0", "a=x,2,3,4,5 b=0", "a", ""},
		"a resolution that joins":  {base, "a=O,2,3,4,5 b=0", "a=T,2,3,4,5 b=0", "a=x2,3,4,5 b=0", "a=O,T,2,3,4,5 b=0", "a", ""},
		"their clean lines undone": {base, "a=O,2,3,4,5 b=0", "a=T,2,3,4,T b=0", "a=O,2,3,4,5 b=0", "a=O,2,3,4,T b=0", "a", ""},
		"the same change":          {base, "a=X,2,3,4,5 b=1", "a=X,2,3,4,T b=1", "", "a=X,2,3,4,T b=1", "", "a b"},
		"our rename":               {base, "b=0 d/c=O,2,3,4,5", "a=1,2,3,4,T b=0", "", "b=0 d/c=O,2,3,4,T", "", ""},
		"their rename":             {base, "a=O,2,3,4,5 b=0", "b=0 c=1,2,3,4,T", "", "b=0 c=O,2,3,4,T", "", ""},
		"we delete it":             {base, "b=0", "a=1,2,3,4,5,T b=0", "", "a=T b=0", "a", ""},
		"we delete it, resolved":   {base, "b=0", "a=1,2,3,4,5,T b=0", "b=0", "b=0", "a", ""},
		"our directory in the way": {base, base + " c/d=1", base + " c=2", base + " c/d=1", base + " c/d=1", "c", ""},
		"our moved directory":      {"d/a=1", "e/a=1", "d/a=1 d/n=2", "e/a=1 e/n=2", "e/a=1 e/n=2", "d", ""},
		"lines that could slide":   {"a=f,},g,}", "a=f,},O,},g,}", "a=f,},g,T,}", "", "a=f,},O,},g,T,}", "", ""},
		"all is removed":           {"a=1", "a=1", "", "", "", "", ""},
	} {
		merge := Merge{Base: treeIn(t, g, c.base), Ours: treeIn(t, g, c.ours), Theirs: treeIn(t, g, c.theirs)}
		if c.like != "" {
			merge.Like = treeIn(t, g, c.like)
		}
		merged, err := g.Merge(t.Context(), merge)
		require.NoError(t, err, name)
		assert.Equal(t, []string{c.want, c.conflicts, c.absorbed},
			[]string{filesIn(t, g, merged.Tree), strings.Join(merged.Conflicts, " "), strings.Join(merged.Absorbed, " ")}, name)
	}
}

func TestSubtreeIsFoundWhereItWasMerged(t *testing.T) {
	t.Parallel()
	g := graphOf(t, objects{{Type: plumbing.BlobObject}}).Workspace()
	moved, err := g.AsMergedIn(t.Context(), treeIn(t, g, "README=lib src/a=1"),
		treeIn(t, g, "README=app"), treeIn(t, g, "README=app v/lib/README=lib v/lib/src/a=amended"))
	require.NoError(t, err)
	assert.Equal(t, "v/lib/README=lib v/lib/src/a=1", filesIn(t, g, moved))
}

// randomEdit changes a few places of a text. Most lines are unique, as in source code.
func randomEdit(random *rand.Rand, lines []string, mark string) []string {
	lines = slices.Clone(lines)
	for i := range 1 + random.IntN(3) {
		at := random.IntN(len(lines))
		var added []string
		for j := range random.IntN(3) {
			added = append(added, fmt.Sprintf("%s %d %d\n", mark, i, j))
		}
		lines = slices.Replace(lines, at, min(len(lines), at+random.IntN(3)), added...)
	}
	return lines
}

// What git merges cleanly comes out the same, and either side of each of git's conflicts passes for a resolution.
func TestTextMergeAgreesWithGit(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(23, 1))
	dir := t.TempDir()
	clean := 0
	const rounds = 150
	for range rounds {
		var base []string
		for i := range 30 {
			base = append(base, fmt.Sprintf("line %d\n", i))
		}
		texts := map[string]string{
			"base":   strings.Join(base, ""),
			"ours":   strings.Join(randomEdit(random, base, "ours"), ""),
			"theirs": strings.Join(randomEdit(random, base, "theirs"), ""),
		}
		for name, text := range texts {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		mergeFile := func(flags ...string) (string, bool) {
			cmd := exec.Command("git", slices.Concat([]string{"merge-file", "-p"}, flags, []string{"ours", "base", "theirs"})...)
			cmd.Dir = dir
			out, err := cmd.Output()
			return string(out), err == nil
		}
		pieces := newTextMerge(texts["base"], texts["ours"], texts["theirs"]).pieces(false)
		merged, isClean := mergeFile()
		require.Equal(t, isClean, !hasConflict(pieces), texts)
		if isClean {
			clean++
			require.Equal(t, merged, join(pieces), texts)
			require.False(t, resolves(merged+"more\n", pieces))
			continue
		}
		// With --diff3, git does not join conflicts that are near each other.
		for _, side := range []string{"--ours", "--theirs", "--union"} {
			resolved, _ := mergeFile("--diff3", side)
			require.True(t, resolves(resolved, pieces), "%s of %q", side, texts)
		}
	}
	assert.Greater(t, min(clean, rounds-clean), 25, "the merges should be of both kinds")
}

func TestHunksTurnOneTextIntoTheOther(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(23, 2))
	text := func() string {
		var out strings.Builder
		for range random.IntN(25) {
			out.WriteString([]string{"a\n", "b\n", "\n", "@@ -1 +1\n", "-\n", "\\ x\n", "c", "d\r\n"}[random.IntN(8)])
			if random.IntN(3) == 0 {
				fmt.Fprintln(&out, random.IntN(12))
			}
		}
		return out.String()
	}
	for range 3000 {
		before, after := text(), text()
		same, err := ReplaceAdded(before, after, func(added string) (string, error) { return added, nil })
		require.NoError(t, err)
		require.Equal(t, after, same, "from %q", before)
	}
}
