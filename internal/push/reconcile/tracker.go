package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file finds the branches that hold a foreign commit: itself, a copy of it, or a squash of it.

// MaxBranches is how many branches a Sighting names.
const MaxBranches = 20

// Sighting is a foreign commit, and where it is upstream.
type Sighting struct {
	Foreign
	Branches     []policy.Branch // the default branch first
	MoreBranches int
}

// branches is what upstream has listed.
type branches struct {
	defaultBranch policy.Branch
	tips          map[policy.Branch]oid.ID
}

func (b branches) equal(other branches) bool {
	return b.defaultBranch == other.defaultBranch && maps.Equal(b.tips, other.tips)
}

// tracker is what the checks of one repository have learnt so far.
type tracker struct {
	branches branches // as of the last check
	foreign  int      // how many commits that check looked for
	// settled is set if two checks in a row have seen the same. GitHub shows a merge on
	// the branch a moment before it shows it on the pull request.
	settled     bool
	mergesRead  time.Time
	mergesShort bool

	copies   map[oid.ID]oid.ID     // to the original
	squashes map[oid.ID]policy.Set // to the foreign commits in each
	// bySquash finds a cherry-pick or a rebase of a squash.
	bySquash map[policy.SearchKeys]oid.ID
	holders  map[policy.Branch]bool
}

// search is one check's work in the mirror.
type search struct {
	*tracker
	mirror   *mirror.Mirror
	graph    *history.Graph
	now      branches
	all      []Foreign // oldest first
	byID     map[oid.ID]Foreign
	copyKeys map[policy.Digest]api.RunID // of the recorded commits
	merges   []githubapp.Merge

	byCopyKey map[policy.Digest]oid.ID
	// byWork finds a copy whose message has gained a line, as from `cherry-pick -x`.
	byWork map[policy.SearchKeys]oid.ID
	byDate map[policy.SearchKey][]*policy.Commit
}

func (s *search) run(ctx context.Context, m *mirror.Mirror) ([]Sighting, error) {
	s.mirror = m
	s.graph = m.Graph
	if s.holders == nil {
		s.copies = map[oid.ID]oid.ID{}
		s.squashes = map[oid.ID]policy.Set{}
		s.bySquash = map[policy.SearchKeys]oid.ID{}
		s.holders = map[policy.Branch]bool{}
	}
	s.byID = map[oid.ID]Foreign{}
	for _, f := range s.all {
		s.byID[f.Commit] = f
		s.holders[f.branch] = true
	}
	tips := slices.Collect(maps.Values(s.now.tips))
	if err := m.Ensure(ctx, tips...); err != nil {
		return nil, err
	}
	if err := s.indexOriginals(); err != nil {
		return nil, err
	}
	// A squash may have been copied, and that copy squashed.
	for known := -1; known < len(s.bySquash); {
		known = len(s.bySquash)
		if err := s.findCopies(ctx, tips); err != nil {
			return nil, err
		}
		for _, merge := range s.merges {
			if err := s.followMerge(ctx, merge); err != nil {
				return nil, err
			}
		}
	}
	return s.findOnBranches(ctx)
}

// foreignIn returns the foreign commits that a commit is, copies or has squashed.
func (s *search) foreignIn(id oid.ID) []oid.ID {
	found := slices.Collect(maps.Keys(s.squashes[id]))
	if _, isForeign := s.byID[id]; isForeign {
		return append(found, id)
	}
	if original, isCopy := s.copies[id]; isCopy {
		return append(found, original)
	}
	return found
}

// findCopies reads the commits that are new since the last check, for rebases and cherry-picks.
func (s *search) findCopies(ctx context.Context, tips []oid.ID) error {
	if len(s.byCopyKey)+len(s.bySquash) == 0 {
		return nil
	}
	read := slices.Collect(maps.Values(s.branches.tips))
	if s.all[0].Record != 0 {
		read = append(read, s.all[0].Commit) // Nothing beneath the first foreign commit is a copy of one.
	}
	read = slices.DeleteFunc(read, func(id oid.ID) bool { return !s.graph.Has(id) })
	unread, err := s.graph.Difference(ctx, tips, read...)
	if err != nil {
		return err
	}
	return s.noteCopies(ctx, unread)
}

func (s *search) noteCopies(ctx context.Context, ids []oid.ID) error {
	for _, id := range ids {
		raw, err := s.graph.Raw(id)
		if err != nil {
			return err
		}
		if squash, found := s.bySquash[policy.SearchKeysOf(raw)]; found {
			s.squashes[id] = s.squashes[squash]
		}
		original, found := s.originalOf(raw)
		if !found {
			original, found, err = s.rewordedFrom(ctx, id, raw)
		}
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		cameFirst, err := s.isBeneath(ctx, id, original)
		if err != nil {
			return err
		}
		if !cameFirst {
			s.copies[id] = original
		}
	}
	return nil
}

func (s *search) originalOf(raw []byte) (original oid.ID, found bool) {
	if original, found = s.byCopyKey[policy.CopyKey(raw)]; found {
		return original, s.byID[original].livesOnIn(raw)
	}
	original, found = s.byWork[policy.SearchKeysOf(raw)]
	return original, found && s.byID[original].isNamedIn(raw)
}

// rewordedFrom finds the original of a copy that has another subject, or has it in another encoding.
func (s *search) rewordedFrom(ctx context.Context, id oid.ID, raw []byte) (oid.ID, bool, error) {
	for _, original := range s.byDate[policy.SearchKeysOf(raw).Dated] {
		if !s.byID[original.ID].isNamedIn(raw) {
			continue
		}
		commit, err := policy.ParseCommit(id, raw)
		if err != nil {
			return oid.ID{}, false, err
		}
		isCopy, err := s.graph.HaveLinesInCommon(ctx, commit.Links, original.Links)
		if err != nil || isCopy {
			return original.ID, isCopy, err
		}
	}
	return oid.ID{}, false, nil
}

func (s *search) isBeneath(ctx context.Context, id, tip oid.ID) (bool, error) {
	if !s.graph.Has(tip) {
		return false, nil
	}
	return s.graph.Reaches(ctx, tip, id)
}

// indexOriginals gives each key its latest commit. The stored keys stand in for the commits
// that a new mirror lacks, but tell only the run.
func (s *search) indexOriginals() error {
	lost := map[api.RunID]oid.ID{}
	for _, f := range s.all {
		if !s.graph.Has(f.Commit) && !f.Observed {
			lost[f.Run] = f.Commit
		}
	}
	s.byCopyKey = map[policy.Digest]oid.ID{}
	s.byWork = map[policy.SearchKeys]oid.ID{}
	s.byDate = map[policy.SearchKey][]*policy.Commit{}
	for key, run := range s.copyKeys {
		if id, found := lost[run]; found {
			s.byCopyKey[key] = id
		}
	}
	for _, f := range s.all {
		if !s.graph.Has(f.Commit) {
			continue
		}
		raw, err := s.graph.Raw(f.Commit)
		if err != nil {
			return err
		}
		s.byCopyKey[policy.CopyKey(raw)] = f.Commit
		commit, err := policy.ParseCommit(f.Commit, raw)
		if err != nil {
			return err
		}
		s.byWork[commit.Keys] = f.Commit
		s.byDate[commit.Keys.Dated] = append(s.byDate[commit.Keys.Dated], commit)
	}
	return nil
}

// followMerge notes what a squash or a rebase has merged. Those make new commits, which
// keep the names, so only the pull request's head shows it.
func (s *search) followMerge(ctx context.Context, merge githubapp.Merge) error {
	if s.holders[merge.From] { // its base may be gone, and a copy live on
		if err := s.mirror.Ensure(ctx, merge.Commit); err != nil && !errors.Is(err, mirror.ErrGone) {
			return err
		}
	}
	if !s.graph.Has(merge.Commit) {
		return nil
	}
	raw, err := s.graph.Raw(merge.Commit)
	if err != nil {
		return err
	}
	namesForeign := slices.ContainsFunc(s.all, func(f Foreign) bool { return f.isNamedIn(raw) })
	if !namesForeign && !s.holders[merge.From] && !s.graph.Has(merge.Head) {
		return nil
	}
	err = s.mirror.Ensure(ctx, merge.Head)
	if errors.Is(err, mirror.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	replaced, err := s.graph.Difference(ctx, []oid.ID{merge.Head}, merge.Commit)
	if err != nil {
		return err
	}
	if err := s.noteCopies(ctx, replaced); err != nil { // their branch may have come and gone unseen
		return err
	}
	for _, id := range replaced {
		for _, foreign := range s.foreignIn(id) {
			if !s.byID[foreign].livesOnIn(raw) {
				continue
			}
			if s.squashes[merge.Commit] == nil {
				s.squashes[merge.Commit] = policy.Set{}
			}
			s.squashes[merge.Commit][foreign] = true
		}
	}
	head, err := s.graph.Raw(merge.Head)
	keys := policy.SearchKeysOf(raw)
	isRebase := keys == policy.SearchKeysOf(head) // its last commit holds none of the others
	if s.squashes[merge.Commit] != nil && !isRebase {
		s.bySquash[keys] = merge.Commit
	}
	return err
}

// findOnBranches walks the default branch once, and then only where each other branch differs from it.
func (s *search) findOnBranches(ctx context.Context) ([]Sighting, error) {
	defaultTip := s.now.tips[s.now.defaultBranch]
	carriers := slices.Collect(maps.Keys(s.byID))
	carriers = slices.AppendSeq(carriers, maps.Keys(s.copies))
	carriers = slices.AppendSeq(carriers, maps.Keys(s.squashes))
	onDefault, err := s.graph.FirstToReach(ctx, []oid.ID{defaultTip}, carriers)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(s.now.tips))
	if i := slices.Index(names, s.now.defaultBranch); i > 0 {
		names = slices.Concat(names[i:i+1], names[:i], names[i+1:])
	}
	seen := map[oid.ID]Sighting{}
	for _, branch := range names {
		held, err := s.heldBy(ctx, branch, onDefault)
		if err != nil {
			return nil, err
		}
		for id := range held {
			sighting := seen[id]
			if len(sighting.Branches) < MaxBranches {
				sighting.Branches = append(sighting.Branches, branch)
			} else {
				sighting.MoreBranches++
			}
			seen[id] = sighting
		}
	}
	var sightings []Sighting
	for _, f := range s.all {
		if sighting, found := seen[f.Commit]; found {
			sighting.Foreign = f
			sightings = append(sightings, sighting)
		}
	}
	return sightings, nil
}

func (s *search) heldBy(ctx context.Context, branch policy.Branch, onDefault map[oid.ID]int) (policy.Set, error) {
	tip := s.now.tips[branch]
	defaultTip := s.now.tips[s.now.defaultBranch]
	ahead, err := s.graph.Difference(ctx, []oid.ID{tip}, defaultTip)
	if err != nil {
		return nil, err
	}
	held := policy.Set{}
	hold := func(id oid.ID) {
		for _, foreign := range s.foreignIn(id) {
			held[foreign] = true
		}
	}
	for _, id := range ahead {
		hold(id)
	}
	if len(held) > 0 {
		s.holders[branch] = true
	}
	if len(onDefault) == 0 {
		return held, nil
	}
	behind, err := s.graph.Difference(ctx, []oid.ID{defaultTip}, tip)
	if err != nil {
		return nil, err
	}
	shared := maps.Clone(onDefault)
	for _, id := range behind {
		delete(shared, id)
	}
	for id := range shared {
		hold(id)
	}
	return held, nil
}
