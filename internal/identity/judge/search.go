package judge

import (
	"context"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// published is what upstream's refs say of a push's commits, and of those that they may copy.
type published struct {
	candidates []*policy.Commit // parents first
	origins    map[oid.ID]policy.Origin
}

// search looks for the commits of a push, and for their originals, in all that the run has read.
type search struct {
	*Case
	*local
	arrivals *arrivals

	baseTips []oid.ID // as the run was shown them
	versions []oid.ID // the tips that the branch has had
	keys     map[policy.SearchKey]bool
	abroad   map[oid.ID]sighting
}

func (c *Case) searchPublished(ctx context.Context, l *local, a *arrivals, shown shownTips) (*published, error) {
	s := &search{Case: c, local: l, arrivals: a, baseTips: shown.base, keys: map[policy.SearchKey]bool{}}
	earlier, err := c.earlierVersions(ctx, c.Run.Branch)
	if err != nil {
		return nil, err
	}
	s.versions = slices.Concat(shown.branch, earlier, c.readable(idsOf(c.rule.Start.Originals())))
	for _, commit := range slices.Concat(l.commits, l.dropped) {
		if s.needsSearch(commit) {
			s.keys[commit.Keys.Dated] = true
			s.keys[commit.Keys.Titled] = true
		}
	}
	ids, err := s.searchMirror(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.describe(ctx, ids)
	if err != nil {
		return nil, err
	}
	s.abroad, err = c.searchAbroad(ctx, s.unexplained(found))
	if err != nil {
		return nil, err
	}
	if len(s.abroad) == 0 {
		return found, nil
	}
	return s.describe(ctx, slices.Concat(ids, slices.SortedFunc(slices.Values(keysOf(s.abroad)), oid.Compare)))
}

// needsSearch reports whether the commit names somebody, and is not known from the start state.
func (s *search) needsSearch(commit *policy.Commit) bool {
	return !s.rule.HasOwnNames(commit) && !s.rule.InStartState(commit.ID) && !copiesPinned(s.rule, commit)
}

// copiesPinned reports whether the commit looks like a copy of a start commit, or of one in carry. A kept
// commit does not count: a person may have made it by amending a copy, whose original is somewhere else.
func copiesPinned(rule *policy.Rule, commit *policy.Commit) bool {
	return slices.ContainsFunc(rule.OriginalsOf(commit), func(o *policy.Original) bool { return rule.Kept(o.ID) == nil })
}

// BranchTips returns the branch's tip, and those that it is known to have had.
func (c *Case) BranchTips(ctx context.Context) ([]oid.ID, error) {
	earlier, err := c.earlierVersions(ctx, c.Run.Branch)
	return append(earlier, c.Tip()), err
}

// earlierVersions returns the tips that the last runs on a branch pushed or saw.
func (c *Case) earlierVersions(ctx context.Context, branch policy.Branch) ([]oid.ID, error) {
	const maxRuns = 4
	runs, err := c.judge.Store.WriteRunsOn(ctx, c.Run.RepoID, branch)
	if err != nil {
		return nil, err
	}
	var versions []oid.ID
	for _, run := range runs[:min(len(runs), maxRuns)] {
		versions = append(versions, run.StartTip)
		for _, kind := range []store.TipKind{store.PushedTip, store.BranchTip} {
			tips, err := c.judge.Store.Tips(ctx, run.ID, kind)
			if err != nil {
				return nil, err
			}
			versions = append(versions, tips...)
		}
	}
	return slices.DeleteFunc(versions, func(id oid.ID) bool { return id.IsZero() || !c.mirror.Has(id) }), nil
}

// searchMirror returns every commit that the branch has had, and those that have one of the keys.
func (s *search) searchMirror(ctx context.Context) ([]oid.ID, error) {
	boundary := s.readable(s.rule.Start.Boundary)
	ids, err := s.Graph.Difference(ctx, s.versions, slices.Concat(tipIDs(s.sources), s.baseTips, boundary)...)
	if err != nil {
		return nil, err
	}
	for _, id := range idsOf(s.rule.Start.Originals()) {
		if s.Graph.CanRead(id) {
			ids = append(ids, id)
		}
	}
	if len(s.keys) == 0 {
		return ids, nil
	}
	fetched, err := s.fetchedTips(ctx, s.Run.Repo)
	if err != nil {
		return nil, err
	}
	tips := slices.Concat(tipIDs(s.sources), s.baseTips, s.versions, boundary, tipIDs(s.refs), s.outerTipsHere())
	for _, id := range fetched {
		if s.mirror.Has(id) {
			tips = append(tips, s.Graph.Peel(id))
		}
	}
	keyed, err := s.Graph.Search(ctx, tips, s.keys)
	if err != nil {
		return nil, err
	}
	credited, err := s.searchCredited(ctx, tips)
	return slices.Concat(ids, keyed, credited), err
}

// searchCredited returns the newest commits, outside the history, of the people whom the run's new commits name.
func (s *search) searchCredited(ctx context.Context, tips []oid.ID) ([]oid.ID, error) {
	const maxCredited = 200
	addresses := map[policy.SearchKey]bool{}
	for _, commit := range s.judged() {
		if s.needsSearch(commit) && s.rule.IsFromRun(commit) {
			maps.Copy(addresses, creditedIn(s.rule, commit))
		}
	}
	if len(addresses) == 0 {
		return nil, nil
	}
	ids, err := s.Graph.SearchByAuthor(ctx, tips, s.update.New, addresses)
	return ids[max(0, len(ids)-maxCredited):], err
}

// outerTipsHere returns those tips of other repositories' sources that the pack or the mirror has.
func (c *Case) outerTipsHere() []oid.ID {
	var tips []oid.ID
	for _, tip := range c.rule.Start.OuterTips {
		tips = append(tips, tip.ID)
	}
	return c.readable(tips)
}

// describe reads the candidates, and finds their origins and those of the push's commits.
func (s *search) describe(ctx context.Context, ids []oid.ID) (*published, error) {
	found := &published{origins: map[oid.ID]policy.Origin{}}
	listed := policy.Set{}
	for _, id := range ids {
		if listed[id] {
			continue
		}
		listed[id] = true
		commit, err := s.commit(id)
		if err != nil {
			return nil, err
		}
		found.candidates = append(found.candidates, commit)
	}
	all := slices.Concat(found.candidates, s.commits, s.dropped)
	reach, err := s.readReach(ctx, all)
	if err != nil {
		return nil, err
	}
	for _, commit := range all {
		found.origins[commit.ID] = s.originOf(commit, reach)
	}
	return found, nil
}

// reach says which kinds of tip reach a commit.
type reach struct {
	sources, outer, base, refs, versions map[oid.ID]int
	abroad                               map[oid.ID]int // through a commit of the push that was seen abroad
	seenAbroad                           []oid.ID
	recorded                             map[oid.ID]api.RunID
}

func (s *search) readReach(ctx context.Context, commits []*policy.Commit) (r reach, err error) {
	var all, foreign []oid.ID
	for _, commit := range commits {
		all = append(all, commit.ID)
		if !s.rule.Clean(commit) && !s.rule.InStartState(commit.ID) {
			foreign = append(foreign, commit.ID)
		}
	}
	for _, commit := range slices.Backward(s.commits) {
		if _, seen := s.abroad[commit.ID]; seen {
			r.seenAbroad = append(r.seenAbroad, commit.ID)
		}
	}
	for _, question := range []struct {
		answer        *map[oid.ID]int
		tips, commits []oid.ID
	}{
		{&r.sources, tipIDs(s.sources), all},
		{&r.versions, s.versions, all},
		{&r.outer, s.outerTipsHere(), foreign},
		{&r.base, s.baseTips, foreign},
		{&r.refs, tipIDs(s.refs), foreign},
		{&r.abroad, r.seenAbroad, foreign},
	} {
		*question.answer, err = s.Graph.FirstToReach(ctx, question.tips, question.commits)
		if err != nil {
			return r, err
		}
	}
	r.recorded, err = s.recordedAmong(ctx, commits)
	return r, err
}

// originOf puts together what the stages know of a commit. The first case that fits decides.
func (s *search) originOf(commit *policy.Commit, r reach) policy.Origin {
	id := commit.ID
	origin, arrived := s.arrivals.origins[id]
	_, inSource := r.sources[id]
	_, inOuterSource := r.outer[id]
	_, wasInBase := r.base[id]
	_, wasOnBranch := r.versions[id]
	seen, isAbroad := s.abroad[id]
	if i, found := r.abroad[id]; found && !isAbroad {
		seen, isAbroad = s.abroad[r.seenAbroad[i]], true
	}
	taint, isTainted := s.tainted[id]
	switch pinned := s.rule.Pinned(id); {
	case pinned != nil:
		isKeptMerge := s.rule.Kept(id) != nil && len(commit.Parents) > 1
		origin.Standing = policy.InStart
		origin.PastTheDoor = origin.PastTheDoor || isKeptAsPushed(s.rule, id) || isKeptMerge
		origin.OtherRepo = pinned.Repo != ""
	case isTainted:
		origin = taint
	case inSource:
		origin = policy.Origin{Standing: policy.InSource}
	case inOuterSource || seen.inSource:
		origin = policy.Origin{Standing: policy.InSource, OtherRepo: true}
	case wasInBase && !origin.PastTheDoor && !origin.Proven:
		origin = policy.Origin{Standing: policy.Withdrawn}
	case arrived:
	case r.recorded[id] != "":
		origin = policy.Origin{Proven: true, RecordedBy: string(r.recorded[id])}
	case s.rule.Clean(commit) || s.arrivals.forwarded[id]:
	case s.mirror.Has(id):
		origin = policy.Origin{Standing: policy.Elsewhere}
	case isAbroad:
		origin = policy.Origin{Standing: policy.Elsewhere, OtherRepo: seen.repo != ""}
	}
	origin.Place = seen.place
	if i, found := r.refs[id]; found {
		origin.Place = s.refs[i].place
	}
	origin.WasOnBranch = wasOnBranch
	origin.Proven = origin.Proven || s.claimed[commit.Keys.Dated]
	return origin
}

// unexplained returns the commits for which other repositories, or pull requests, could change the answer.
func (s *search) unexplained(found *published) []*policy.Commit {
	known := map[policy.Work]bool{}
	for _, candidate := range found.candidates {
		standing := found.origins[candidate.ID].Standing
		if standing == policy.InSource || standing == policy.InStart {
			known[candidate.Work()] = true
		}
	}
	hasOuterSources := len(s.rule.Start.OuterTips) > 0
	var unexplained []*policy.Commit
	for _, commit := range slices.Concat(s.commits, s.dropped) {
		origin := found.origins[commit.ID]
		switch {
		case !s.rule.NamesOthers(commit) || !s.needsSearch(commit) || known[commit.Work()]:
		case origin.Standing == policy.Elsewhere && origin.Place == "":
			unexplained = append(unexplained, commit)
		case origin.Standing != policy.Unpublished && origin.Standing != policy.Elsewhere:
		case hasOuterSources:
			unexplained = append(unexplained, commit)
		case origin.Standing == policy.Unpublished && !s.isSettled[commit.ID] && !origin.Proven:
			unexplained = append(unexplained, commit)
		}
	}
	return unexplained
}
