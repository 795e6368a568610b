package history

import (
	"bytes"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/gitdoor/gitdoor/oid"
)

// layouts holds, by length, the latest trees that one walk has begun to check. The
// next version of a folder mostly has the same names and modes, and one new id.
// Finding that id by comparison is much quicker than looking up every entry.
type layouts struct {
	byLength map[int]*layout
	bytes    int
}

type layout struct {
	tree  []byte
	slots []slot // nil until a second tree has this length
}

// slot is where an entry ends, and its mode.
type slot struct {
	end  int
	mode filemode.FileMode
}

// compare finds the entries of a tree that the walk has yet to look at: subtrees,
// and files unlike those in the same place of an earlier tree. It counts the
// rest. If ok is false the whole tree needs a look. Either way the caller must
// look, or give up the walk, since later trees are compared with this one.
func (ls *layouts) compare(tree []byte) (open []entry, settled int64, ok bool) {
	const mostKept = 2 * largeTree
	l := ls.byLength[len(tree)]
	if l == nil {
		if ls.bytes += len(tree); ls.bytes > mostKept || ls.byLength == nil {
			ls.byLength, ls.bytes = map[int]*layout{}, len(tree)
		}
		ls.byLength[len(tree)] = &layout{tree: tree}
		return nil, 0, false
	}
	open, settled, ok = l.compare(tree)
	if l.tree = tree; !ok {
		l.slots = nil
	}
	return open, settled, ok
}

func (l *layout) compare(tree []byte) (open []entry, settled int64, ok bool) {
	if l.slots == nil {
		for rest := l.tree; len(rest) > 0; {
			var e entry
			if e, _, rest, ok = cutEntry(rest); !ok {
				return nil, 0, false
			}
			l.slots = append(l.slots, slot{len(l.tree) - len(rest), e.mode})
		}
	}
	start := 0
	for _, s := range l.slots {
		switch idAt := s.end - len(oid.ID{}); {
		case entry{mode: s.mode}.kind() != plumbing.TreeObject && bytes.Equal(tree[start:s.end], l.tree[start:s.end]):
			settled++
		case len(open) < atOnce && bytes.Equal(tree[start:idAt], l.tree[start:idAt]):
			open = append(open, entry{s.mode, oid.ID(tree[idAt:])})
		default:
			return nil, 0, false
		}
		start = s.end
	}
	return open, settled, true
}
