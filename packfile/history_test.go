package packfile_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/packfile"
)

// script is a stream for git fast-import. Commits are numbered from 1.
type script struct {
	bytes.Buffer
	commits int
}

func (s *script) commit(date int, parents []int, files map[string][]byte) int {
	s.commits++
	message := fmt.Sprintf("Make change %d\n\n", s.commits) +
		"The old text was wrong in a way that takes a line or two to explain.\n"
	fmt.Fprintf(s, "reset refs/heads/work\ncommit refs/heads/work\nmark :%d\n", s.commits)
	fmt.Fprintf(s, "committer A U Thor <author@example.com> %d +0000\ndata %d\n%s", date, len(message), message)
	for i, parent := range parents {
		fmt.Fprintf(s, "%s :%d\n", []string{"from", "merge"}[min(i, 1)], parent)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(s, "M 100644 inline %s\ndata %d\n%s\n", path, len(files[path]), files[path])
	}
	return s.commits
}

func (s *script) branch(name string, commit int) {
	fmt.Fprintf(s, "reset refs/heads/%s\nfrom :%d\n", name, commit)
}

// edit replaces a few lines of text with a few others.
func edit(rng *rand.Rand, text []byte) []byte {
	lines := slices.Collect(bytes.Lines(text))
	at := rng.IntN(len(lines) + 1)
	var added [][]byte
	for range 1 + rng.IntN(8) {
		added = append(added, fmt.Appendf(nil, "\tvalue%d := compute(%d)\n", rng.IntN(1000), rng.Uint32()))
	}
	return bytes.Join(slices.Replace(lines, at, min(at+rng.IntN(4), len(lines)), added...), nil)
}

// randomHistory has merges, rebases, several roots, skewed dates and a tag. Its
// branch base is half way, and its tag tip reaches every commit.
func randomHistory(t testing.TB, seed uint64) repo {
	rng := rand.New(rand.NewPCG(seed, 0))
	var s script
	texts := map[string][]byte{}
	var changes []map[string][]byte
	var heads []int
	date := func() int { return 1_700_000_000 + rng.IntN(1_000_000) }
	const commits = 80
	for n := range commits {
		change := map[string][]byte{}
		for range 1 + rng.IntN(3) {
			path := fmt.Sprintf("dir%d/file%d", rng.IntN(2), rng.IntN(5))
			for range 1 + 10*rng.IntN(2) {
				texts[path] = edit(rng, texts[path])
			}
			change[path] = texts[path]
		}
		var parents []int
		if n > 0 && rng.IntN(15) > 0 {
			parents = []int{n - rng.IntN(min(n, 3))}
			switch other := 1 + rng.IntN(n); {
			case rng.IntN(5) == 0 && other != parents[0]:
				parents = append(parents, other)
			case rng.IntN(5) == 0:
				change = changes[other-1] // the same change on another parent
			}
		}
		if n+1 == commits/2 {
			change = maps.Clone(texts) // so that a thin pack has bases to leave out
		}
		changes = append(changes, change)
		heads = slices.DeleteFunc(heads, func(head int) bool { return slices.Contains(parents, head) })
		heads = append(heads, s.commit(date(), parents, change))
	}
	s.branch("base", commits/2)
	fmt.Fprintf(&s, "tag tip\nfrom :%d\ntagger A U Thor <author@example.com> 1 +0000\ndata 0\n",
		s.commit(date(), heads, nil))
	r := newRepo(t)
	r.git(s.Bytes(), "fast-import", "--quiet")
	return r
}

func TestGeneratedHistoriesResolveAsInGit(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			source := randomHistory(t, seed)
			flags := []string{"--no-reuse-delta"}
			if seed&1 != 0 {
				flags = append(flags, "--delta-base-offset")
			}
			base := source.pack("base", flags...)
			thin := seed&2 != 0
			if thin {
				flags = append(flags, "--thin")
			}
			pack := source.pack("tip\n^base", flags...)

			mirror, oracle := newRepo(t, base), newRepo(t, base)
			want, err := oracle.index(pack)
			require.NoError(t, err)
			store := mirror.store()
			p := mustResolve(t, pack, store)
			require.Equal(t, thin, len(want) > p.Len())
			sent := want[:p.Len()]
			require.Equal(t, sent, slices.Collect(p.Objects()))
			requireObjects(t, p, sent)

			require.NoError(t, p.Install(mirror.packDir()))
			mirror.verify()
			mirror.git(nil, "fsck", "--strict", string(bytes.TrimSpace(source.git(nil, "rev-parse", "tip"))))
			if !thin {
				require.Equal(t, readFiles(t, oracle.files("*.idx")), readFiles(t, mirror.files("*.idx")))
			}
			require.NoError(t, store.Reload())
			all := oracle.objects()
			require.Equal(t, all, mirror.objects())
			for _, o := range all {
				kind, size, err := store.Stat(o.ID)
				require.NoError(t, err)
				require.Equal(t, o, packfile.Object{ID: o.ID, Type: kind, Size: size})
			}
			requireObjects(t, store, all)
		})
	}
}

func readFiles(t testing.TB, paths []string) (contents [][]byte) {
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		contents = append(contents, content)
	}
	return contents
}
