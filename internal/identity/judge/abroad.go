package judge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Pull requests and other repositories are abroad: the mirror does not hold them, and must
// not grow by whatever strangers push. So their commits are fetched into a quarantine, and thrown away.

// How far the search abroad goes.
const (
	maxHeads     = 1000 // of one repository: those that the run has fetched, and then the newest
	maxDepth     = 100  // commits beneath each head
	maxHaves     = 1000
	maxPastHeads = 32 // that are asked for one by one, once upstream has refused one of them
)

// sighting is where a commit was seen abroad.
type sighting struct {
	target   upstream.Target
	repo     policy.RepoName // empty for the run's own
	place    policy.Source   // empty if no ref has it now
	inSource bool
	raw      []byte
}

// head is a tip abroad.
type head struct {
	placedTip
	wasFetched bool
}

// lookout searches one repository.
type lookout struct {
	*Case
	target   upstream.Target
	repo     policy.RepoName
	suspects []*policy.Commit
	keys     map[policy.SearchKey]bool
	found    map[oid.ID]sighting
}

// searchAbroad returns the suspects that it finds, and the commits that they may copy, whose files it borrows.
func (c *Case) searchAbroad(ctx context.Context, suspects []*policy.Commit) (map[oid.ID]sighting, error) {
	if len(suspects) == 0 {
		return nil, nil
	}
	keys := map[policy.SearchKey]bool{}
	isNew := false
	for _, commit := range suspects {
		keys[commit.Keys.Dated] = true
		keys[commit.Keys.Titled] = true
		isNew = isNew || !c.searchedAbroad[commit.Keys.Dated]
	}
	if !isNew { // a repair judges the same commits several times
		return c.sightings, nil
	}
	targets, err := c.readTargets(ctx)
	if err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	found := make([]map[oid.ID]sighting, len(targets))
	for i, target := range targets {
		l := &lookout{Case: c, target: target, suspects: suspects, keys: keys, found: map[oid.ID]sighting{}}
		if target.ID != c.Run.RepoID {
			l.repo = target.Name
		}
		group.Go(func() error {
			err := l.search(groupCtx)
			found[i] = l.found
			if l.repo != "" && isOutOfReach(err) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	maps.Copy(c.searchedAbroad, keys)
	return c.sightings, c.keepSightings(ctx, found)
}

// keepSightings prefers a source's sighting, and then the first. It makes each commit readable.
func (c *Case) keepSightings(ctx context.Context, found []map[oid.ID]sighting) error {
	originals := map[upstream.Target][]oid.ID{}
	for _, sightings := range found {
		for id, seen := range sightings {
			earlier, isKnown := c.sightings[id]
			if isKnown && (earlier.inSource || !seen.inSource) {
				continue
			}
			commit, err := c.rule.ParseCommit(id, seen.raw)
			if err != nil {
				return err
			}
			c.sightings[id] = seen
			c.parsed[id] = commit
			originals[seen.target] = append(originals[seen.target], id)
		}
	}
	for target, ids := range originals {
		if err := c.borrow(ctx, target, ids); err != nil {
			return err
		}
	}
	return nil
}

// borrow lets the case read commits from abroad, with their files and their parents'.
func (c *Case) borrow(ctx context.Context, target upstream.Target, ids []oid.ID) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id oid.ID) bool { return c.Graph.Has(id) || c.borrowed[id] })
	if len(ids) == 0 {
		return nil
	}
	quarantine, err := c.fetch(ctx, target, upstream.Wants{IDs: ids, Depth: 2, WithFiles: true})
	if err != nil {
		return err
	}
	maps.Copy(c.borrowed, lists.Set(ids))
	c.quarantines = append(c.quarantines, quarantine)
	c.Graph.Borrow(quarantine.Pack)
	return nil
}

func (c *Case) fetch(ctx context.Context, target upstream.Target, wants upstream.Wants) (*mirror.Quarantine, error) {
	haves := slices.Concat([]oid.ID{c.defaultTip(), c.BaseTip()}, tipIDs(c.refs))
	haves = slices.DeleteFunc(haves, func(id oid.ID) bool { return id.IsZero() || !c.mirror.Has(id) })
	wants.Haves = haves[:min(len(haves), maxHaves)]
	pack, err := c.judge.Upstream.FetchCommits(ctx, target, wants)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	return c.mirror.Receive(ctx, pack)
}

// readTargets returns the run's repository, and then those that its token has read, that
// it has sources in, or that are named. It leaves out those that it may not read now.
func (c *Case) readTargets(ctx context.Context, named ...policy.RepoName) ([]upstream.Target, error) {
	reads, err := c.judge.Store.ReadsOfToken(ctx, c.Run.TokenOwner())
	if err != nil {
		return nil, err
	}
	for _, tip := range c.rule.Start.OuterTips {
		repo, _, _ := tip.Source.Pinned()
		named = append(named, repo)
	}
	for _, repo := range named {
		reads = append(reads, store.Read{Run: c.Run.ID, Repo: repo})
	}
	targets := []upstream.Target{{Repo: c.Run.Repository()}}
	for _, read := range reads {
		reader := c.Run
		if read.Run != c.Run.ID {
			reader, err = c.judge.Store.Run(ctx, read.Run)
			if err != nil {
				return nil, err
			}
		}
		scope, err := c.judge.Repos.Scope(ctx, reader, read.Repo)
		if isOutOfReach(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		isListed := func(t upstream.Target) bool { return t.Name.Lower() == scope.Target.Name.Lower() }
		if !slices.ContainsFunc(targets, isListed) {
			targets = append(targets, scope.Target)
		}
	}
	return targets, nil
}

// isOutOfReach reports whether the run can no longer read a repository or a commit abroad, and neither can the door.
func isOutOfReach(err error) bool {
	code := api.CodeOf(err)
	isGone := upstream.IsDenied(err) || errors.Is(err, upstream.ErrNoSuchObject)
	return err != nil && (isGone || code == api.Forbidden || code == api.RepoNotFound)
}

// fetchedTips returns what the run's token has asked of a repository.
func (c *Case) fetchedTips(ctx context.Context, repo policy.RepoName) ([]oid.ID, error) {
	return c.judge.Store.Fetched(ctx, c.Run.TokenOwner(), repo)
}

func (l *lookout) search(ctx context.Context) error {
	if err := l.searchSources(ctx); err != nil {
		return err
	}
	heads, past, err := l.listHeads(ctx)
	if err != nil {
		return err
	}
	if err := l.searchHeads(ctx, heads); err != nil {
		return err
	}
	err = l.searchHeads(ctx, past)
	if !errors.Is(err, upstream.ErrNoSuchObject) {
		return err
	}
	for _, one := range past[:min(len(past), maxPastHeads)] {
		err := l.searchHeads(ctx, []head{one})
		if err != nil && !errors.Is(err, upstream.ErrNoSuchObject) {
			return err
		}
	}
	return nil
}

// searchSources goes through all the history of this repository's sources.
func (l *lookout) searchSources(ctx context.Context) error {
	for _, tip := range l.rule.Start.OuterTips {
		repo, _, _ := tip.Source.Pinned()
		if repo.Lower() != l.target.Name.Lower() || l.Graph.Has(tip.ID) {
			continue
		}
		_, err := l.walk(ctx, []head{{placedTip: placedTip{tip.Source, tip.ID}}}, 0, true)
		if err != nil && !errors.Is(err, upstream.ErrNoSuchObject) {
			return err
		}
	}
	return nil
}

// listHeads returns the heads that the mirror lacks: those that refs have now, and those that only the run has fetched.
func (l *lookout) listHeads(ctx context.Context) (heads, past []head, err error) {
	fetched, err := l.fetchedTips(ctx, l.target.Name)
	if err != nil {
		return nil, nil, err
	}
	unlisted := lists.Set(fetched)
	wasFetched := lists.Set(fetched)
	prefixes := upstream.BranchesAndTags
	if l.repo == "" {
		prefixes = []policy.Ref{conventions.PullRefs}
	}
	err = l.judge.Upstream.List(ctx, l.target, prefixes, func(listed gitwire.Listed) {
		isHead := l.repo != "" || listed.Ref.IsPull()
		if isHead && !l.mirror.Has(listed.ID) {
			heads = append(heads, head{placedTip{policy.SourceAt(l.repo, listed.Ref), listed.ID}, wasFetched[listed.ID]})
			delete(unlisted, listed.ID)
		}
	})
	if l.repo == "" { // a longer number is a later one
		slices.SortFunc(heads, func(a, b head) int {
			return cmp.Or(cmp.Compare(len(b.place), len(a.place)), cmp.Compare(b.place, a.place))
		})
	}
	heads = slices.Concat(
		slices.DeleteFunc(slices.Clone(heads), func(h head) bool { return !h.wasFetched }),
		slices.DeleteFunc(heads, func(h head) bool { return h.wasFetched }))
	for _, id := range fetched {
		if unlisted[id] && !l.mirror.Has(id) {
			past = append(past, head{placedTip{id: id}, true})
		}
	}
	return heads[:min(len(heads), maxHeads)], past[:min(len(past), maxHeads)], err
}

// searchHeads reads the heads alone, and then the history of those that may hold a suspect or its original.
func (l *lookout) searchHeads(ctx context.Context, heads []head) error {
	const alwaysDeep = 10 // --ignore-date gives an old commit's copy today's date
	oldest := slices.MinFunc(l.suspects, func(a, b *policy.Commit) int { return a.AuthoredAt().Compare(b.AuthoredAt()) })
	committed, err := l.walk(ctx, heads, 1, false)
	if err != nil {
		return err
	}
	var deep []head
	for i, h := range heads {
		at, isCommit := committed[h.id]
		isRecent := !at.Before(oldest.AuthoredAt().Add(-time.Hour))
		if isCommit && (isRecent || h.wasFetched && i < alwaysDeep) {
			deep = append(deep, h)
		}
	}
	_, err = l.walk(ctx, deep, maxDepth, false)
	return err
}

// walk fetches the heads' commits, to a depth unless that is 0, and notes those that
// have one of the keys. It returns when each head was committed.
func (l *lookout) walk(ctx context.Context, heads []head, depth int, isSource bool) (map[oid.ID]time.Time, error) {
	if len(heads) == 0 {
		return nil, nil
	}
	wants := upstream.Wants{Depth: depth}
	for _, h := range heads {
		wants.IDs = append(wants.IDs, h.id)
	}
	quarantine, err := l.fetch(ctx, l.target, wants)
	if err != nil {
		return nil, err
	}
	defer quarantine.Close()
	committed := map[oid.ID]time.Time{}
	seen := policy.Set{}
	for _, h := range heads {
		tip := quarantine.Graph.Peel(h.id)
		for queue := []oid.ID{tip}; len(queue) > 0; queue = queue[1:] {
			id := queue[0]
			if _, isFetched := quarantine.Pack.Lookup(id); !isFetched || seen[id] && id != tip {
				continue
			}
			seen[id] = true
			raw, err := quarantine.Graph.Raw(id)
			if err != nil {
				return nil, err
			}
			links, err := policy.ParseLinks(raw)
			if err != nil {
				continue // git could not have copied it either
			}
			if id == tip {
				committed[h.id] = policy.CommittedAt(raw)
			}
			if _, isKnown := l.found[id]; !isKnown && policy.SearchKeysOf(raw).AnyIn(l.keys) {
				l.found[id] = sighting{l.target, l.repo, h.place, isSource, raw}
			}
			queue = append(queue, links.Parents...)
		}
	}
	return committed, nil
}
