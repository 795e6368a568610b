package history

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Patch is what a commit changes: for each path, a sum of its modes and of each
// hunk with one line on either side. A rebase without a conflict keeps all of
// that, since git takes changes on adjacent lines for a conflict. Whitespace
// counts. Where in doubt, equal changes get different sums, never the reverse.
type Patch map[string]policy.Digest

// wholeTree is the one path of a patch that is too large to compare path by path.
const wholeTree = ""

// ID sums the patch. It depends on content alone.
func (p Patch) ID() policy.Digest {
	sum := newSum()
	for _, path := range slices.Sorted(maps.Keys(p)) {
		sum.add(path, string(p[path]))
	}
	return sum.digest()
}

// Overlaps reports whether two patches change a path in common.
func (p Patch) Overlaps(other Patch) bool {
	for path := range p {
		if other[path] != "" {
			return true
		}
	}
	return false
}

// Size counts the paths that a patch changes.
func (p Patch) Size() int {
	if p[wholeTree] != "" {
		return math.MaxInt
	}
	return len(p)
}

// Distance counts the paths that two patches do not change alike.
func (p Patch) Distance(other Patch) int {
	distance := 0
	for path, change := range p {
		if other[path] != change {
			distance++
		}
	}
	for path := range other {
		if p[path] == "" {
			distance++
		}
	}
	return distance
}

// Patch returns what a commit changes against its first parent. For a merge that
// is only the files that differ from every parent: the others are not its work.
func (g *Graph) Patch(ctx context.Context, commit policy.Links) (Patch, error) {
	before, err := g.TreeOf(firstParent(commit))
	if err != nil {
		return nil, err
	}
	changes, err := g.changes(ctx, before, commit.Tree)
	if errors.Is(err, ErrTooLarge) {
		sum := newSum()
		sum.add(before.String(), commit.Tree.String())
		return Patch{wholeTree: sum.digest()}, nil
	}
	if err != nil {
		return nil, err
	}
	patch := Patch{}
	for _, c := range changes {
		merged, err := g.fromOtherParent(ctx, commit, c)
		if err != nil {
			return nil, err
		}
		if merged {
			continue
		}
		patch[c.path], err = g.sumChange(c)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return patch, nil
}

func firstParent(commit policy.Links) oid.ID { return nthParent(commit.Parents, 0) }

// fromOtherParent reports whether a merge has the file as a parent after its first has it.
func (g *Graph) fromOtherParent(ctx context.Context, commit policy.Links, c change) (bool, error) {
	for i := 1; i < len(commit.Parents); i++ {
		file, err := g.fileIn(ctx, commit.Parents[i], c.path)
		if err != nil {
			return true, err
		}
		if file == c.to {
			return true, nil
		}
	}
	return false, nil
}

// fileIn returns the file that a commit has at a path, or the zero entry.
func (g *Graph) fileIn(ctx context.Context, commit oid.ID, path string) (entry, error) {
	tree, err := g.TreeOf(commit)
	if err != nil {
		return entry{}, err
	}
	found, err := g.fileAt(ctx, tree, strings.Split(path, "/"))
	file, _ := splitEntry(found)
	return file, err
}

func (g *Graph) sumChange(c change) (policy.Digest, error) {
	sum := newSum()
	if c.from.mode != c.to.mode {
		sum.add("mode", c.from.mode.String(), c.to.mode.String())
	}
	if c.from.id == c.to.id {
		return sum.digest(), nil
	}
	before, wasText, err := g.text(c.from)
	if err != nil {
		return "", err
	}
	after, isText, err := g.text(c.to)
	if err != nil {
		return "", err
	}
	if wasText && isText {
		sum.addHunks(before, after)
	} else {
		sum.add("ids", c.from.id.String(), c.to.id.String())
	}
	return sum.digest(), nil
}

// text returns a file that is small enough to compare by line, and not binary.
func (g *Graph) text(e entry) (text []byte, ok bool, err error) {
	if e.kind() != plumbing.BlobObject {
		return nil, false, nil
	}
	_, size, err := g.stat(e.id)
	if err != nil {
		return nil, false, err
	}
	if size > maxComparedBytes {
		return nil, false, nil
	}
	text, err = g.read(e.id, plumbing.BlobObject)
	if err != nil {
		return nil, false, err
	}
	return text, bytes.IndexByte(text, 0) < 0, nil
}

type sum struct{ hash.Hash }

func newSum() sum { return sum{sha256.New()} }

func (s sum) digest() policy.Digest { return policy.Digest(hex.EncodeToString(s.Sum(nil))) }

func (s sum) add(parts ...string) {
	for _, part := range parts {
		_, _ = fmt.Fprintf(s, "%d:%s", len(part), part) // a hash cannot fail
	}
}

// addHunks adds the changed lines, and each line next to one. The diff is anchored
// on unique lines, so it takes O(n log n) time on any input and needs no timeout.
func (s sum) addHunks(before, after []byte) {
	const headerLines = 3
	lines := strings.SplitAfter(string(diff.Diff("", before, "", after)), "\n")[headerLines:]
	changed := func(i int) bool {
		return 0 <= i && i < len(lines) && strings.IndexAny(lines[i], `+-\`) == 0
	}
	for i, line := range lines {
		isContext := strings.HasPrefix(line, " ")
		if changed(i) || isContext && (changed(i-1) || changed(i+1)) {
			s.add(line)
		}
	}
}
