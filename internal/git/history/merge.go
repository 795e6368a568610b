package history

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// maxMergedBytes bounds a file that both sides of a merge change.
const maxMergedBytes = 8 << 20

// Merge is a three-way merge of trees: it makes, in Ours, the change from Base to Theirs.
// It costs what that change does. A zero id is no tree.
type Merge struct {
	Base, Ours, Theirs oid.ID
	// Like is a tree whose resolution of each conflict is taken. Without one, a
	// conflict gets the lines that either side adds, and loses those that either removes.
	Like oid.ID
	// TheirsMayExtend takes their side for no conflict where it has every line of ours.
	TheirsMayExtend bool
}

// Merged is the result of a merge.
type Merged struct {
	Tree oid.ID
	// Conflicts are the paths in which the sides conflict, as the base names them.
	Conflicts []string
	// Absorbed are those in which ours had some of their change already.
	Absorbed []string
}

// Merge needs a workspace. It fails with [ErrTooLarge] for what it cannot compare.
func (g *Graph) Merge(ctx context.Context, merge Merge) (Merged, error) {
	if merge.Base == merge.Ours && !merge.Theirs.IsZero() {
		return Merged{Tree: merge.Theirs}, nil
	}
	theirChanges, err := g.changes(ctx, merge.Base, merge.Theirs)
	if err != nil {
		return Merged{}, err
	}
	m := &merger{
		Merge: merge, graph: g, theirChanges: theirChanges, edits: fileEdits{}, trees: map[oid.ID]map[string]entry{},
	}
	for _, c := range theirChanges {
		if err := errors.Join(m.mergePath(ctx, c), ctx.Err()); err != nil {
			return Merged{}, err
		}
	}
	m.result.Tree, err = g.editRoot(ctx, merge.Ours, m.edits)
	return m.result, err
}

type merger struct {
	Merge
	graph        *Graph
	theirChanges []change
	ourChanges   []change // read only to look for a rename
	edits        fileEdits
	trees        map[oid.ID]map[string]entry
	result       Merged
}

// at returns the file or the directory that a tree has at a path.
func (m *merger) at(ctx context.Context, tree oid.ID, name string) (found entry, err error) {
	for part := range strings.SplitSeq(name, "/") {
		if m.trees[tree] == nil {
			m.trees[tree], err = m.graph.entries(ctx, tree)
			if err != nil {
				return entry{}, err
			}
		}
		found = m.trees[tree][part]
		_, tree = splitEntry(found)
	}
	return found, nil
}

func (m *merger) fileAt(ctx context.Context, tree oid.ID, name string) (entry, error) {
	found, err := m.at(ctx, tree, name)
	file, _ := splitEntry(found)
	return file, err
}

func (m *merger) mergePath(ctx context.Context, c change) error {
	if _, done := m.edits[c.path]; done {
		return nil // a renamed file has been put there
	}
	ours, err := m.fileAt(ctx, m.Ours, c.path)
	switch {
	case err != nil:
		return err
	case ours == c.to:
		return m.absorb(ctx, c)
	case c.from == entry{} && ours == entry{}:
		return m.add(ctx, c)
	case ours == c.from:
		m.edits[c.path] = c.to
		return nil
	case ours == entry{}:
		return m.followOurRename(ctx, c)
	case c.to == entry{}:
		return m.followTheirRename(ctx, c, ours)
	}
	return m.mergeFile(ctx, c, ours, c.path)
}

// absorb takes a change that ours has already. But a file that we have removed, and they have renamed, conflicts.
func (m *merger) absorb(ctx context.Context, c change) error {
	if c.to == (entry{}) {
		renamed, found, err := m.graph.findRename(c, m.theirChanges)
		if err != nil {
			return err
		}
		if found {
			ours, err := m.fileAt(ctx, m.Ours, renamed.path)
			if err != nil {
				return err
			}
			if ours == (entry{}) {
				return m.takeWhole(ctx, change{c.path, c.from, renamed.to}, ours, renamed.path)
			}
		}
	}
	m.result.Absorbed = append(m.result.Absorbed, c.path)
	return nil
}

// add puts in a new file of theirs, unless one of ours is in its way.
func (m *merger) add(ctx context.Context, c change) error {
	m.edits[c.path] = c.to
	for name := c.path; name != "."; name = path.Dir(name) {
		inBase, baseErr := m.at(ctx, m.Base, name)
		inOurs, ourErr := m.at(ctx, m.Ours, name)
		if err := errors.Join(baseErr, ourErr); err != nil {
			return err
		}
		isFolder := name != c.path
		inTheWay := inOurs != entry{} && (inOurs.kind() == plumbing.TreeObject) != isFolder
		if inTheWay && inOurs != inBase {
			delete(m.edits, c.path)
			return m.takeWhole(ctx, change{name, inBase, c.to}, inOurs, c.path)
		}
		if inBase.kind() == plumbing.TreeObject && inOurs == (entry{}) {
			return m.followOurMove(ctx, c, name)
		}
	}
	return nil
}

// followOurMove takes a new file in a directory that we have moved. git asks where it should go.
func (m *merger) followOurMove(ctx context.Context, c change, folder string) error {
	if m.Like.IsZero() {
		return nil
	}
	resolved, err := m.graph.changes(ctx, m.Ours, m.Like)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(resolved, func(r change) bool {
		return r.from == entry{} && r.to == c.to && strings.HasSuffix("/"+r.path, strings.TrimPrefix(c.path, folder))
	})
	if i >= 0 && resolved[i].path != c.path {
		delete(m.edits, c.path)
		m.edits[resolved[i].path] = c.to
		m.result.Conflicts = append(m.result.Conflicts, folder)
	}
	return nil
}

func (m *merger) followOurRename(ctx context.Context, c change) (err error) {
	if m.ourChanges == nil {
		m.ourChanges, err = m.graph.changes(ctx, m.Base, m.Ours)
		if err != nil {
			return err
		}
	}
	renamed, found, err := m.graph.findRename(c, m.ourChanges)
	if err != nil {
		return err
	}
	if !found {
		return m.mergeFile(ctx, c, entry{}, c.path)
	}
	return m.mergeFile(ctx, c, renamed.to, renamed.path)
}

func (m *merger) followTheirRename(ctx context.Context, c change, ours entry) error {
	renamed, found, err := m.graph.findRename(c, m.theirChanges)
	if err != nil {
		return err
	}
	if !found {
		return m.mergeFile(ctx, c, ours, c.path)
	}
	m.edits[c.path] = entry{}
	return m.mergeFile(ctx, change{c.path, c.from, renamed.to}, ours, renamed.path)
}

// mergeFile merges a file that both sides change, and puts it at the target.
func (m *merger) mergeFile(ctx context.Context, c change, ours entry, target string) error {
	merged := entry{mode: c.to.mode}
	if c.to.mode == c.from.mode {
		merged.mode = ours.mode
	}
	switch {
	case !ours.isRegular() || !c.to.isRegular():
		return m.takeWhole(ctx, c, ours, target)
	case ours.id == c.from.id:
		merged.id = c.to.id
	case c.to.id == c.from.id || c.to.id == ours.id:
		merged.id = ours.id
	default:
		texts, areText, err := m.graph.texts(c.from, ours, c.to)
		if err != nil {
			return err
		}
		if !areText {
			return m.takeWhole(ctx, c, ours, target)
		}
		merged.id, err = m.mergeText(ctx, c.path, newTextMerge(texts[0], texts[1], texts[2]), target)
		if err != nil {
			return err
		}
	}
	m.edits[target] = merged
	return nil
}

// takeWhole settles a conflict that has no lines to merge. With no tree to go by, their file stays, or else ours.
func (m *merger) takeWhole(ctx context.Context, c change, ours entry, target string) (err error) {
	m.result.Conflicts = append(m.result.Conflicts, c.path)
	switch {
	case !m.Like.IsZero():
		m.edits[target], err = m.fileAt(ctx, m.Like, target)
	case c.to == entry{}:
		m.edits[target] = ours
	case ours == entry{}:
		m.edits[target], err = m.addedLines(c)
	default:
		m.edits[target] = c.to
	}
	return err
}

// addedLines returns their file with only the lines that they add. We have removed the others.
func (m *merger) addedLines(c change) (entry, error) {
	texts, areText, err := m.graph.texts(c.from, c.to)
	if err != nil {
		return entry{}, err
	}
	if c.to.id == c.from.id {
		return entry{}, nil
	}
	if !areText {
		return c.to, nil
	}
	added := join(newTextMerge(texts[0], "", texts[1]).pieces(false))
	if added == "" {
		return entry{}, nil
	}
	id, err := m.graph.Put(plumbing.BlobObject, []byte(added))
	return entry{c.to.mode, id}, err
}

// texts reads files, and reports whether all are text. An absent one is empty.
func (g *Graph) texts(files ...entry) (texts []string, areText bool, err error) {
	for _, file := range files {
		if file == (entry{}) {
			texts = append(texts, "")
			continue
		}
		if !file.isRegular() {
			return nil, false, nil
		}
		size, err := g.Size(file.id)
		if err != nil {
			return nil, false, err
		}
		if size > maxMergedBytes {
			return nil, false, ErrTooLarge
		}
		content, err := g.Blob(file.id)
		if err != nil {
			return nil, false, err
		}
		if bytes.IndexByte(content, 0) >= 0 {
			return nil, false, nil
		}
		texts = append(texts, string(content))
	}
	return texts, true, nil
}

func (m *merger) mergeText(ctx context.Context, name string, merge textMerge, target string) (oid.ID, error) {
	pieces := merge.pieces(false)
	for i, p := range pieces {
		if m.TheirsMayExtend && p.extended != nil {
			pieces[i] = piece{lines: p.extended}
		}
	}
	text := join(pieces)
	conflicts := hasConflict(pieces)
	like, err := m.fileAt(ctx, m.Like, target)
	if err != nil {
		return oid.ID{}, err
	}
	liked, isText, err := m.graph.texts(like)
	switch {
	case err != nil:
		return oid.ID{}, err
	case !isText || like == entry{} || liked[0] == text:
	case resolves(liked[0], pieces) || resolves(liked[0], merge.pieces(true)):
		text = liked[0]
		conflicts = true
	case conflicts:
		text = resolveAs(liked[0], pieces)
	}
	if conflicts {
		m.result.Conflicts = append(m.result.Conflicts, name)
	}
	if slices.ContainsFunc(pieces, func(p piece) bool { return p.absorbed }) {
		m.result.Absorbed = append(m.result.Absorbed, name)
	}
	return m.graph.Put(plumbing.BlobObject, []byte(text))
}

// Replay returns the tree that a commit would have on other parents, as many as it has, with
// conflicts resolved as in like. A merge keeps what it holds beyond its parents. A zero parent has no files.
func (g *Graph) Replay(ctx context.Context, commit policy.Links, parents []oid.ID, like oid.ID) (Merged, error) {
	result := Merged{Tree: commit.Tree}
	for i := range max(1, len(commit.Parents)) {
		before, beforeErr := g.TreeOf(nthParent(commit.Parents, i))
		after, afterErr := g.TreeOf(nthParent(parents, i))
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return result, err
		}
		merged, err := g.Merge(ctx, Merge{Base: before, Ours: after, Theirs: result.Tree, Like: like})
		if err != nil {
			return result, err
		}
		result.Tree = merged.Tree
		result.Conflicts = append(result.Conflicts, merged.Conflicts...)
		if len(commit.Parents) < 2 { // a change may well reach a merge from both sides
			result.Absorbed = merged.Absorbed
		}
	}
	return result, nil
}

func nthParent(parents []oid.ID, n int) oid.ID {
	if n >= len(parents) {
		return oid.ID{}
	}
	return parents[n]
}

// MergeCommits returns the tree that git would give a merge of the commits, with conflicts resolved as in like.
func (g *Graph) MergeCommits(ctx context.Context, commits []oid.ID, like oid.ID) (Merged, error) {
	tree, err := g.TreeOf(commits[0])
	if err != nil {
		return Merged{}, err
	}
	result := Merged{Tree: tree}
	for i, commit := range commits[1:] {
		base, err := g.MergeBase(ctx, commit, commits[:i+1])
		if err != nil {
			return result, err
		}
		baseTree, baseErr := g.TreeOf(base)
		merging, mergingErr := g.TreeOf(commit)
		if err := errors.Join(baseErr, mergingErr); err != nil {
			return result, err
		}
		// The first parent is usually a topic branch, whose change is the smaller.
		merged, err := g.Merge(ctx, Merge{Base: baseTree, Ours: merging, Theirs: result.Tree, Like: like})
		if err != nil {
			return result, err
		}
		result.Tree = merged.Tree
		result.Conflicts = append(result.Conflicts, merged.Conflicts...)
	}
	return result, nil
}

// IsPlainMerge reports whether a commit is a merge that git would make again with no help. Where in doubt, it says no.
func (g *Graph) IsPlainMerge(ctx context.Context, commit policy.Links) (bool, error) {
	if len(commit.Parents) < 2 {
		return false, nil
	}
	merged, err := g.MergeCommits(ctx, commit.Parents, oid.ID{})
	if errors.Is(err, ErrTooLarge) {
		return false, nil
	}
	return merged.Tree == commit.Tree && len(merged.Conflicts) == 0, err
}

// DiffersAt reports whether two commits have a file or a directory differently.
func (g *Graph) DiffersAt(ctx context.Context, a, b oid.ID, name string) (bool, error) {
	var found [2]entry
	for i, commit := range []oid.ID{a, b} {
		tree, err := g.TreeOf(commit)
		if err != nil {
			return false, err
		}
		found[i], err = g.fileAt(ctx, tree, strings.Split(name, "/"))
		if err != nil {
			return false, err
		}
	}
	return found[0] != found[1], nil
}
