package fetch

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A prepared pack is the history of the refs that are likely to last, indexed
// already. `gitdoor-sandbox clone` downloads it, and fetches only the rest:
//
//	  ○───○───R             v1.0    R, P and all before them are in the pack
//	 /
//	○───○───○───P───○───○   main
//	     \
//	      ○───○             topic
//
// It is served for as long as v1.0 names R and main reaches P, however other refs move.

// fitness is how a prepared pack compares with upstream's refs.
type fitness int

const (
	unfit  fitness = iota // there is none, or it may hold what upstream has dropped, such as a secret
	behind                // a newer one would save clones more
	fit
)

// preparation is the state of the work on one repository's next pack. Service.mu guards it.
type preparation struct {
	underWay  bool
	notBefore time.Time
}

// OpenPrepared returns the repository's prepared pack, or nil if none is ready. It
// starts to prepare one if there is none, or if upstream has left it far behind.
func (s *Service) OpenPrepared(ctx context.Context, scope repos.Scope) (*mirror.Prepared, error) {
	if scope.Target.Public {
		return nil, nil
	}
	repo := scope.Target.Repo
	prepared, state, err := s.openPrepared(ctx, repo)
	if err != nil {
		return nil, err
	}
	if state != fit {
		s.work.Go(func() { s.prepareIfDue(s.ctx, repo) })
	}
	if prepared != nil {
		s.Metrics.Fetches.Inc(metrics.Prepared)
	}
	return prepared, nil
}

// Prewarm returns once the repository has a prepared pack, if it can have one.
func (s *Service) Prewarm(ctx context.Context, repo policy.Repo) error {
	prepared, state, err := s.openPrepared(ctx, repo)
	if err != nil {
		return err
	}
	if state != unfit {
		return prepared.Close()
	}
	s.prepareIfDue(ctx, repo)
	return nil
}

// openPrepared returns no pack that is unfit.
func (s *Service) openPrepared(ctx context.Context, repo policy.Repo) (_ *mirror.Prepared, _ fitness, err error) {
	m, err := s.Mirrors.Acquire(ctx, repo)
	if err != nil {
		return nil, unfit, err
	}
	defer func() { m.Release(err) }()
	prepared := m.OpenPrepared()
	if prepared == nil {
		return nil, unfit, nil
	}
	state, err := s.compare(ctx, m, repo, prepared)
	if state == unfit {
		prepared.Close()
		return nil, unfit, err
	}
	return prepared, state, nil
}

// move is a ref of a prepared pack that upstream has elsewhere now.
type move struct{ from, to oid.ID }

// compare asks upstream where the pack's refs are now.
func (s *Service) compare(
	ctx context.Context, m *mirror.Mirror, repo policy.Repo, prepared *mirror.Prepared,
) (fitness, error) {
	const maxAge = 24 * time.Hour // by then other refs may have come to last
	ctx, cancel := context.WithTimeout(ctx, maxMirrorWait)
	defer cancel()
	now, err := s.tipsNow(ctx, repo, prepared.Refs)
	if err != nil {
		return unfit, err
	}
	var moves []move
	for _, ref := range prepared.Refs {
		tip := now[ref.Ref]
		_, isBranch := ref.Ref.Branch()
		switch {
		case tip == ref.ID:
		case tip.IsZero() || !isBranch:
			return unfit, nil
		default:
			moves = append(moves, move{from: ref.ID, to: tip})
		}
	}
	graph := m.Graph
	if slices.ContainsFunc(moves, func(moved move) bool { return !m.Has(moved.to) }) {
		newCommits, err := s.fetchCommits(ctx, m, repo, prepared.Refs[0].ID, moves)
		if err != nil {
			return unfit, err
		}
		defer newCommits.Close()
		graph = newCommits.Graph
	}
	state, err := compareMoves(ctx, graph, moves)
	if state == fit && time.Since(prepared.Made) > maxAge {
		return behind, nil
	}
	return state, err
}

// tipsNow returns upstream's ids of the refs. It asks for them by name while they are few, as upstream may have many.
func (s *Service) tipsNow(ctx context.Context, repo policy.Repo, refs []gitwire.Listed) (map[policy.Ref]oid.ID, error) {
	const maxPrefixes = 100
	prefixes := upstream.BranchesAndTags
	if len(refs) <= maxPrefixes {
		prefixes = lists.Map(refs, func(ref gitwire.Listed) policy.Ref { return ref.Ref })
	}
	tips := map[policy.Ref]oid.ID{}
	_, err := s.Upstream.Survey(ctx, repo, prefixes, nil, func(ref gitwire.Listed) { tips[ref.Ref] = ref.ID })
	return tips, err
}

func compareMoves(ctx context.Context, graph *history.Graph, moves []move) (fitness, error) {
	newer := 0
	for _, moved := range moves {
		isForward, err := graph.Reaches(ctx, moved.to, moved.from)
		if err != nil {
			return unfit, err
		}
		if !isForward {
			return unfit, nil
		}
		commits, err := graph.Difference(ctx, []oid.ID{moved.to}, moved.from)
		if err != nil {
			return unfit, err
		}
		newer += len(commits)
	}
	if newer > mirror.FewCommits {
		return behind, nil
	}
	return fit, nil
}

// fetchCommits gets the commits that the moves bring, without their files. That is
// one request, where a refresh of the mirror would go through all of upstream's refs.
func (s *Service) fetchCommits(
	ctx context.Context, m *mirror.Mirror, repo policy.Repo, defaultTip oid.ID, moves []move,
) (*mirror.Quarantine, error) {
	const anyDepth = math.MaxInt32 // as in git fetch --unshallow
	wants := upstream.Wants{Haves: []oid.ID{defaultTip}, Depth: anyDepth}
	for _, moved := range moves {
		wants.IDs = append(wants.IDs, moved.to)
		wants.Haves = append(wants.Haves, moved.from)
	}
	pack, err := s.Upstream.FetchCommits(ctx, upstream.Target{Repo: repo}, wants)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	return m.Receive(ctx, pack)
}

// prepareIfDue prepares a pack, unless one is under way or has just been.
func (s *Service) prepareIfDue(ctx context.Context, repo policy.Repo) {
	s.mu.Lock()
	state := s.preparations[repo.ID]
	isDue := !state.underWay && time.Now().After(state.notBefore)
	if isDue {
		s.preparations[repo.ID] = preparation{underWay: true}
	}
	s.mu.Unlock()
	if !isDue {
		return
	}
	took, err := s.prepare(ctx, repo)
	isExpected := err == nil || errors.Is(err, mirror.ErrNoRoom) || ctx.Err() != nil
	if !isExpected {
		s.Log.Warn("could not prepare a pack for clones", "repo", repo.Name, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A pack that fails, or whose refs are rewritten again and again, takes a tenth of a core at most.
	s.preparations[repo.ID] = preparation{notBefore: time.Now().Add(9 * took)}
}

// prepare returns how long git took over the pack.
func (s *Service) prepare(ctx context.Context, repo policy.Repo) (took time.Duration, err error) {
	branches, err := s.Upstream.Branches(ctx, repo)
	if err != nil {
		return 0, err
	}
	if branches.Tips[branches.Default].IsZero() {
		return 0, nil
	}
	err = s.Mirrors.With(ctx, repo, func(m *mirror.Mirror) error {
		if err := m.Ensure(ctx, branches.Tips[branches.Default]); err != nil {
			return err
		}
		turn := s.preparers.For(quota.Owner{Repo: repo.ID})
		if err := turn.Wait(ctx); err != nil {
			return err
		}
		defer turn.Release()
		start := time.Now()
		defer func() { took = time.Since(start) }()
		if err := m.Refresh(ctx); err != nil {
			return err
		}
		refs, err := m.LastingRefs(ctx, branches.Default)
		if err != nil {
			return err
		}
		if len(refs) == 0 {
			return nil
		}
		return m.Prepare(ctx, refs)
	})
	return took, err
}
