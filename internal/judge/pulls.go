package judge

import (
	"cmp"
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// How far the search through pull requests goes.
const (
	maxPulls     = 1000 // the newest
	maxPullDepth = 100  // commits beneath each head
	maxHaves     = 1000
)

type pullHead struct {
	source policy.Source
	id     oid.ID
}

// findInPulls looks for commits with a foreign author, and for their originals,
// in upstream's pull requests. A fork's commits are on no branch, and a mirror
// must not grow by whatever strangers push, so their commits alone are fetched
// into a quarantine, and thrown away.
func (e *evidence) findInPulls(ctx context.Context, suspects []*policy.Commit) error {
	suspects = slices.DeleteFunc(suspects, func(c *policy.Commit) bool { return e.rule.Allows(c.Author) })
	if len(suspects) == 0 {
		return nil
	}
	heads, err := e.listPulls(ctx)
	if err != nil || len(heads) == 0 {
		return err
	}
	quarantine, err := e.fetchPulls(ctx, heads)
	if err != nil {
		return err
	}
	defer quarantine.Close()

	byKey := map[policy.Authorship][]*policy.Commit{}
	for _, commit := range suspects {
		byKey[commit.Authorship()] = append(byKey[commit.Authorship()], commit)
	}
	seen := policy.Set{}
	for _, head := range heads {
		for queue := []oid.ID{head.id}; len(queue) > 0; queue = queue[1:] {
			id := queue[0]
			if _, fetched := quarantine.Pack.Lookup(id); !fetched || seen[id] {
				continue
			}
			seen[id] = true
			parents, err := e.matchPullCommit(ctx, quarantine, id, head.source, byKey)
			if err != nil {
				return err
			}
			queue = append(queue, parents...)
		}
	}
	return nil
}

// listPulls returns the heads of the newest pull requests, newest first.
func (e *evidence) listPulls(ctx context.Context) ([]pullHead, error) {
	var heads []pullHead
	target := upstream.Target{Repo: e.Run.Repository()}
	err := e.judge.Upstream.List(ctx, target, []policy.Ref{"refs/pull/"}, func(listed gitwire.Listed) {
		source := policy.Source(listed.Ref)
		if _, isHead := source.Pull(); isHead && listed.ID != e.Tip() {
			heads = append(heads, pullHead{source, listed.ID})
		}
	})
	slices.SortFunc(heads, func(a, b pullHead) int { // a longer number is a later one
		return cmp.Or(cmp.Compare(len(b.source), len(a.source)), cmp.Compare(b.source, a.source))
	})
	return heads[:min(len(heads), maxPulls)], err
}

func (e *evidence) fetchPulls(ctx context.Context, heads []pullHead) (*mirror.Quarantine, error) {
	var wants []oid.ID
	for _, head := range heads {
		wants = append(wants, head.id)
	}
	haves := e.readable(tipIDs(slices.Concat(e.sources, e.allBranches)))
	haves = haves[:min(len(haves), maxHaves)]
	pack, err := e.judge.Upstream.FetchCommits(ctx, e.Run.Repository(), wants, haves, maxPullDepth)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	return e.mirror.Receive(ctx, pack)
}

// matchPullCommit notes the suspects that are or copy one commit of a pull request, and returns its parents.
func (e *evidence) matchPullCommit(
	ctx context.Context, q *mirror.Quarantine, id oid.ID, pull policy.Source,
	suspects map[policy.Authorship][]*policy.Commit,
) ([]oid.ID, error) {
	raw, err := q.Graph.Raw(id)
	if err != nil {
		return nil, err
	}
	commit, err := e.rule.ParseCommit(id, raw)
	if err != nil {
		return nil, err
	}
	for _, suspect := range suspects[commit.Authorship()] {
		// With no files to compare, another subject counts too, unless something has matched already.
		matched, hasMatch := e.history.Published[suspect.ID]
		if hasMatch && (!suspect.SameWork(commit) || matched.Original.ID == suspect.ID) {
			continue
		}
		recorded, err := e.judge.Store.RecordedAmong(ctx, e.Run.RepoID, []oid.ID{id})
		if err != nil {
			return nil, err
		}
		if len(recorded) == 0 && !e.isOwn(commit) {
			e.history.Published[suspect.ID] = policy.Publication{Original: policy.Original{ID: id}, Place: pull}
		}
	}
	return commit.Parents, nil
}
