package history

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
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
	p := &patch{Graph: g, sum: sha256.New(), room: 2 << 20}
	err := p.trees(ctx, before, c.Tree)
	if errors.Is(err, errTooLarge) {
		p.sum.Reset()
		p.note("trees", before.String(), c.Tree.String())
	} else if err != nil {
		return "", err
	}
	return policy.Digest(hex.EncodeToString(p.sum.Sum(nil))), nil
}

// patch is a patch id being summed.
type patch struct {
	*Graph
	sum  hash.Hash
	room int // for the changed paths: about 20,000
}

var errTooLarge = errors.New("the change is too large to compare")

// mostCompared bounds a file or a tree that is compared line by line.
const mostCompared = 1 << 20

func (p *patch) note(parts ...string) {
	for _, part := range parts {
		_, _ = fmt.Fprintf(p.sum, "%d:%s", len(part), part) // a hash cannot fail
	}
}

type change struct {
	name     string
	from, to entry
}

// changes lists the entries in which two trees differ, by name. A zero id is no tree.
func (p *patch) changes(ctx context.Context, trees ...oid.ID) (changes []change, err error) {
	byName := map[string][2]entry{}
	for side, tree := range trees {
		if tree.IsZero() {
			continue
		} else if _, size, err := p.stat(tree); err != nil || size > mostCompared {
			return nil, cmp.Or(err, errTooLarge)
		}
		_, err := p.scan(ctx, tree, 0, func(e entry, name []byte) (bool, error) {
			pair := byName[string(name)]
			if pair[side] != (entry{}) {
				return false, errTooLarge // a name twice: only the ids can tell such trees apart
			}
			pair[side] = e
			byName[string(name)] = pair
			return false, nil
		})
		if err != nil {
			return nil, err
		}
	}
	for name, pair := range byName {
		if pair[0] != pair[1] {
			changes, p.room = append(changes, change{name, pair[0], pair[1]}), p.room-len(name)-80
		}
	}
	if p.room < 0 {
		return nil, errTooLarge
	}
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.name, b.name) })
	return changes, nil
}

func (p *patch) trees(ctx context.Context, before, after oid.ID) error {
	isTreeOrAbsent := func(e entry) bool { return e.kind() == plumbing.TreeObject || e == entry{} }
	changes, err := p.changes(ctx, before, after)
	for i := 0; i < len(changes) && err == nil; i++ {
		c := changes[i]
		if isTreeOrAbsent(c.from) && isTreeOrAbsent(c.to) {
			p.note("enter", c.name)
			err = p.trees(ctx, c.from.id, c.to.id)
			p.note("leave")
			continue
		}
		if p.note("file", c.name); c.from.mode != c.to.mode {
			p.note("mode", c.from.mode.String(), c.to.mode.String())
		}
		err = cmp.Or(p.files(c.from, c.to), ctx.Err())
	}
	return err
}

func (p *patch) files(from, to entry) error {
	if from.id == to.id {
		return nil
	}
	var texts [2]string
	for side, e := range []entry{from, to} {
		text, ok, err := p.text(e)
		if texts[side] = text; err != nil || !ok {
			p.note("ids", from.id.String(), to.id.String())
			return err
		}
	}
	// Past its time the diff is still true, only coarser.
	pieces := diff.DoWithTimeout(texts[0], texts[1], time.Second)
	for i, piece := range pieces {
		if piece.Type != diffmatchpatch.DiffEqual {
			p.note(piece.Type.String(), piece.Text)
			continue
		}
		lines := strings.TrimSuffix(piece.Text, "\n")
		if first, _, _ := strings.Cut(lines, "\n"); i > 0 {
			p.note("below", first)
		}
		if i < len(pieces)-1 {
			p.note("above", lines[strings.LastIndexByte(lines, '\n')+1:])
		}
	}
	return nil
}

// text returns a file that is small enough to compare by line, and not binary.
func (g *Graph) text(e entry) (text string, ok bool, err error) {
	if e.kind() != plumbing.BlobObject {
		return "", false, nil
	}
	if _, size, err := g.stat(e.id); err != nil || size > mostCompared {
		return "", false, err
	}
	content, err := g.read(e.id, plumbing.BlobObject)
	return string(content), err == nil && bytes.IndexByte(content, 0) < 0, err
}
