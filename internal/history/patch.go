package history

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/utils/diff"
	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// PatchID sums what a commit changes against its first parent: paths, modes,
// and each hunk with one line on either side. A rebase without a conflict keeps
// all of that, since git takes changes on adjacent lines for a conflict.
// Whitespace counts. Where in doubt, equal changes get different ids, never the
// reverse. Patch ids are stored, so changing this changes the store's format.
func (g *Graph) PatchID(ctx context.Context, c policy.Links) (policy.Digest, error) {
	var before oid.ID
	if len(c.Parents) > 0 {
		parent, err := g.links(c.Parents[0])
		if err != nil {
			return "", err
		}
		before = parent.Tree
	}
	sum := sha256.New()
	note := func(parts ...string) {
		for _, part := range parts {
			_, _ = fmt.Fprintf(sum, "%d:%s", len(part), part) // a hash cannot fail
		}
	}
	if err := g.diffTrees(ctx, "", before, c.Tree, note); err != nil {
		return "", err
	}
	return policy.Digest(hex.EncodeToString(sum.Sum(nil))), nil
}

func (g *Graph) diffTrees(ctx context.Context, dir string, before, after oid.ID, note func(...string)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	changed := map[string][2]entry{}
	for side, tree := range []oid.ID{before, after} {
		if tree.IsZero() {
			continue
		}
		err := g.eachEntry(tree, func(e entry, name []byte) error {
			pair := changed[string(name)]
			if pair[side] = e; pair[0] == pair[1] {
				delete(changed, string(name))
			} else {
				changed[string(name)] = pair
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		from, to := changed[name][0], changed[name][1]
		isTreeOrAbsent := func(e entry) bool { return e.kind() == plumbing.TreeObject || e == entry{} }
		var err error
		if isTreeOrAbsent(from) && isTreeOrAbsent(to) {
			err = g.diffTrees(ctx, dir+name+"/", from.id, to.id, note)
		} else {
			if note("path", dir+name); from.mode != to.mode {
				note("mode", from.mode.String(), to.mode.String())
			}
			err = g.diffFiles(from, to, note)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Graph) diffFiles(from, to entry, note func(...string)) error {
	if from.id == to.id {
		return nil
	}
	var texts [2]string
	for side, e := range []entry{from, to} {
		text, ok, err := g.text(e)
		if texts[side] = text; err != nil || !ok {
			note("ids", from.id.String(), to.id.String())
			return err
		}
	}
	// Past its time the diff is still true, only coarser.
	pieces := diff.DoWithTimeout(texts[0], texts[1], time.Second)
	for i, piece := range pieces {
		if piece.Type != diffmatchpatch.DiffEqual {
			note(piece.Type.String(), piece.Text)
			continue
		}
		lines := strings.TrimSuffix(piece.Text, "\n")
		if first, _, _ := strings.Cut(lines, "\n"); i > 0 {
			note("below", first)
		}
		if i < len(pieces)-1 {
			note("above", lines[strings.LastIndexByte(lines, '\n')+1:])
		}
	}
	return nil
}

// text returns a file that is small enough to compare by line, and not binary.
func (g *Graph) text(e entry) (text string, ok bool, err error) {
	const mostBytes = 1 << 20
	if e.kind() != plumbing.BlobObject {
		return "", false, nil
	}
	if _, size, err := g.stat(e.id); err != nil || size > mostBytes {
		return "", false, err
	}
	content, err := g.read(e.id, plumbing.BlobObject)
	return string(content), err == nil && bytes.IndexByte(content, 0) < 0, err
}
