package fetch

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/fetchcache"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A prepared pack is the history of one commit of the default branch, indexed
// already. `gitdoor-sandbox clone` downloads it, and fetches only the rest:
//
//	○───○───○───P───○───○   main    P and all before it are in the pack
//	     \
//	      ○───○             topic
//
// It is served for as long as the default branch reaches P, however other branches move.

// maxCommitsBehind is how far the default branch may move on before a newer pack is prepared.
const maxCommitsBehind = 200

// Prepared is a prepared pack, as the tar that [mirror.Mirror.Export] writes. The caller must close it.
type Prepared struct {
	*fetchcache.Answer
	Tip oid.ID
}

// preparation is the state of one repository's prepared pack. Service.mu guards it.
type preparation struct {
	tip       oid.ID // zero until one is ready
	underWay  bool
	notBefore time.Time // of the next one
}

// OpenPrepared returns the repository's prepared pack, or nil if none is ready. It
// starts to prepare one if there is none, or if the default branch has left it far behind.
func (s *Service) OpenPrepared(ctx context.Context, scope repos.Scope) (*Prepared, error) {
	if scope.Target.Public {
		return nil, nil
	}
	repo := scope.Target.Repo
	branches, err := s.Upstream.Branches(ctx, repo)
	defaultTip := branches.Tips[branches.Default]
	if err != nil {
		return nil, err
	}
	if defaultTip.IsZero() {
		return nil, nil
	}
	prepared := s.openLatest(repo.ID)
	if prepared == nil {
		s.startPreparing(repo, defaultTip)
		return nil, nil
	}
	reached, behind, err := s.compare(ctx, repo, defaultTip, prepared.Tip)
	if err != nil {
		prepared.Close()
		return nil, err
	}
	if !reached || behind > maxCommitsBehind {
		s.startPreparing(repo, defaultTip)
	}
	if !reached {
		// The default branch was rewritten, perhaps to remove a secret.
		prepared.Close()
		s.answers.Forget(answerKey{repo: repo.ID, prepared: prepared.Tip})
		return nil, nil
	}
	s.Metrics.Fetches.Inc(metrics.Prepared)
	return prepared, nil
}

// openLatest returns nil if no pack was prepared, or if the cache has dropped it.
func (s *Service) openLatest(repo policy.RepoID) *Prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	tip := s.preparations[repo].tip
	answer := s.answers.OpenComplete(answerKey{repo: repo, prepared: tip})
	if answer == nil {
		return nil
	}
	return &Prepared{Answer: answer, Tip: tip}
}

// compare says whether the default branch reaches a pack's tip, and how many commits it has beyond that.
func (s *Service) compare(
	ctx context.Context, repo policy.Repo, defaultTip, packTip oid.ID,
) (reached bool, behind int, err error) {
	if defaultTip == packTip {
		return true, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxMirrorWait)
	defer cancel()
	err = s.Mirrors.With(ctx, repo, func(m *mirror.Mirror) error {
		graph := m.Graph
		if m.Has(packTip) && !m.Has(defaultTip) {
			newCommits, err := s.fetchCommits(ctx, m, repo, defaultTip, packTip)
			if err != nil {
				return err
			}
			defer newCommits.Close()
			graph = newCommits.Graph
		} else if err := m.Ensure(ctx, defaultTip); err != nil {
			return err
		}
		reached, err = graph.Reaches(ctx, defaultTip, packTip)
		if err != nil {
			return err
		}
		if !reached {
			return nil
		}
		newer, err := graph.Difference(ctx, []oid.ID{defaultTip}, packTip)
		behind = len(newer)
		return err
	})
	return reached, behind, err
}

// fetchCommits gets the commits that want reaches and have does not, without their files.
// That is one request, where a refresh of the mirror would go through all of upstream's refs.
func (s *Service) fetchCommits(
	ctx context.Context, m *mirror.Mirror, repo policy.Repo, want, have oid.ID,
) (*mirror.Quarantine, error) {
	const anyDepth = math.MaxInt32 // as in git fetch --unshallow
	wants := upstream.Wants{IDs: []oid.ID{want}, Haves: []oid.ID{have}, Depth: anyDepth}
	pack, err := s.Upstream.FetchCommits(ctx, upstream.Target{Repo: repo}, wants)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	return m.Receive(ctx, pack)
}

// startPreparing prepares a pack in the background, unless one is under way or has just been.
func (s *Service) startPreparing(repo policy.Repo, tip oid.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.preparations[repo.ID]
	if state.underWay || time.Now().Before(state.notBefore) {
		return
	}
	state.underWay = true
	s.preparations[repo.ID] = state
	s.work.Go(func() {
		took, err := s.prepare(repo, tip)
		if err != nil && !errors.Is(err, fetchcache.ErrFull) && s.ctx.Err() == nil {
			s.Log.Warn("could not prepare a pack for clones", "repo", repo.Name, "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		// A pack that fails, or that the cache cannot keep, takes a tenth of a core at most.
		next := preparation{tip: state.tip, notBefore: time.Now().Add(9 * took)}
		if err == nil && tip != state.tip {
			s.answers.Forget(answerKey{repo: repo.ID, prepared: state.tip})
			next.tip = tip
		}
		s.preparations[repo.ID] = next
	})
}

// prepare puts a pack in the cache, and returns how long git took over it.
func (s *Service) prepare(repo policy.Repo, tip oid.ID) (took time.Duration, err error) {
	err = s.Mirrors.With(s.ctx, repo, func(m *mirror.Mirror) error {
		if err := m.Ensure(s.ctx, tip); err != nil {
			return err
		}
		if m.Size() > s.MaxCacheBytes/2 {
			return fetchcache.ErrFull // it would push every other answer out
		}
		turn := s.preparers.For(quota.Owner{Repo: repo.ID})
		if err := turn.Wait(s.ctx); err != nil {
			return err
		}
		defer turn.Release()
		start := time.Now()
		defer func() { took = time.Since(start) }()
		answer, err := s.answers.Open(answerKey{repo: repo.ID, prepared: tip}, func(_ context.Context, out io.Writer) error {
			return m.Export(s.ctx, tip, out)
		})
		if err != nil {
			return err
		}
		defer answer.Close()
		// The export ends with the door's context, and the mirror is held until it has.
		return answer.Wait(context.WithoutCancel(s.ctx))
	})
	return took, err
}
