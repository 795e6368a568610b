package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file decides when a repository is checked for foreign identities, and reports what was found.
// No clock asks for a check, except while a branch awaits a rewrite, so an idle door stays idle.

// checkEvery is the least time between two checks of a repository in the background.
const checkEvery = 30 * time.Second

// MergeLister lists a repository's merged pull requests.
type MergeLister interface {
	MergesSince(ctx context.Context, repo policy.Repo, since time.Time) (merges []githubapp.Merge, whole bool, err error)
}

// Check is what this door last saw of a repository that has had a foreign identity.
type Check struct {
	Repo      policy.Repo
	Time      time.Time  // of the last check that ended; zero if none has
	Sightings []Sighting // oldest first
	Failed    bool       // the last attempt
	Outdated  bool       // a foreign identity has been let through since
	// MergesShort is set if there were too many pull requests to look at them all for a squash.
	MergesShort bool

	tried    time.Time
	lastPush api.Seq
}

// Report is what the door knows of foreign identities upstream.
type Report struct {
	Checks []Check // by name
	// Outdated is set if the log has records that may add to these repositories or their commits.
	Outdated bool
}

// Report asks upstream nothing.
func (r *Reconciler) Report(ctx context.Context) (Report, error) {
	var report Report
	r.foreign.mu.Lock()
	through := r.foreign.through
	report.Outdated = !r.foreign.started
	for _, w := range r.foreign.repos {
		check := w.check
		check.Repo = w.repo
		check.Outdated = w.lastPush > check.lastPush
		report.Checks = append(report.Checks, check)
	}
	r.foreign.mu.Unlock()
	slices.SortFunc(report.Checks, func(a, b Check) int { return cmp.Compare(a.Repo.Name, b.Repo.Name) })
	for _, verdict := range []policy.Verdict{policy.Recorded, policy.Observed} {
		later, err := r.Store.Audit(ctx, api.AuditFilter{Kind: api.KindPush, Verdict: verdict, After: &through, Limit: 1})
		if err != nil {
			return report, err
		}
		report.Outdated = report.Outdated || len(later.Records) > 0
	}
	return report, nil
}

// LookForEscapes has Watch check the repository, if it has had a foreign identity.
func (r *Reconciler) LookForEscapes(repo policy.RepoID) { r.needsCheck.Store(repo, true) }

// CheckSoon has Watch check every repository that has had a foreign identity.
func (r *Reconciler) CheckSoon() { r.allNeedCheck.Store(true) }

// CheckNow checks every repository that has had a foreign identity. The Report says which checks failed.
func (r *Reconciler) CheckNow(ctx context.Context) error {
	if err := r.foreign.catchUp(ctx, r.Store); err != nil {
		return err
	}
	return r.checkEach(ctx, slices.Collect(maps.Values(r.watched())))
}

func (r *Reconciler) watched() map[policy.RepoID]*watchedRepo {
	r.foreign.mu.Lock()
	defer r.foreign.mu.Unlock()
	return maps.Clone(r.foreign.repos)
}

// checkAsked checks the repositories for which that was asked.
func (r *Reconciler) checkAsked(ctx context.Context) error {
	var asked []policy.RepoID
	for id := range r.needsCheck.Range {
		asked = append(asked, id.(policy.RepoID))
	}
	if len(asked) == 0 && !r.allNeedCheck.Load() {
		return nil
	}
	if err := r.foreign.catchUp(ctx, r.Store); err != nil {
		return err
	}
	watched := r.watched()
	if r.allNeedCheck.Swap(false) {
		asked = slices.AppendSeq(asked, maps.Keys(watched))
	}
	slices.Sort(asked)
	var due []*watchedRepo
	for _, id := range slices.Compact(asked) {
		w := watched[id]
		if w != nil && r.triedLately(w) {
			r.needsCheck.Store(id, true)
			continue
		}
		r.needsCheck.Delete(id)
		if w != nil {
			due = append(due, w)
		}
	}
	// One repository that the App has lost must not slow the checks of the others.
	if err := r.checkEach(ctx, due); err != nil && ctx.Err() == nil {
		r.Log.Warn("could not check the audit log against upstream", "error", err)
	}
	return nil
}

func (r *Reconciler) triedLately(w *watchedRepo) bool {
	r.foreign.mu.Lock()
	defer r.foreign.mu.Unlock()
	return time.Since(w.check.tried) < checkEvery
}

func (r *Reconciler) checkEach(ctx context.Context, repos []*watchedRepo) error {
	var group errgroup.Group
	group.SetLimit(maxAtOnce)
	failures := make([]error, len(repos))
	for i, w := range repos {
		group.Go(func() error {
			failures[i] = r.check(ctx, w)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(failures...)
}

// checkRepo comes before any of the repository's recorded commits is taken off the list.
func (r *Reconciler) checkRepo(ctx context.Context, repo policy.Repo) error {
	r.foreign.mu.Lock()
	w := r.foreign.watch(repo)
	r.foreign.mu.Unlock()
	return r.check(ctx, w)
}

func (r *Reconciler) check(ctx context.Context, w *watchedRepo) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	r.foreign.mu.Lock()
	check := w.check
	check.Repo = w.repo
	r.foreign.mu.Unlock()

	check.tried = time.Now()
	err := r.look(ctx, w, &check)
	check.Failed = err != nil

	r.foreign.mu.Lock()
	defer r.foreign.mu.Unlock()
	w.check = check
	return err
}

// look changes the check only if it succeeds. If no branch has moved, it costs one list of refs.
func (r *Reconciler) look(ctx context.Context, w *watchedRepo, check *Check) error {
	covered, err := r.lastSettledPush(ctx, w, check.Repo.ID)
	if err != nil {
		return err
	}
	now, err := r.listBranches(ctx, check.Repo)
	if err != nil {
		return err
	}
	// A push is in the log before it is upstream, so the log now explains all that was listed.
	if err := r.foreign.catchUp(ctx, r.Store); err != nil {
		return err
	}
	recorded, err := r.Store.RecordedIn(ctx, check.Repo.ID)
	if err != nil {
		return err
	}
	foreign := r.foreign.foreignIn(w, recorded)
	t := &w.tracker
	same := now.equal(t.branches) && len(foreign) == t.foreign
	mayHaveChanged := !same || !t.settled
	if mayHaveChanged && len(foreign) > 0 {
		sightings, err := r.search(ctx, check.Repo, &search{tracker: t, now: now, all: foreign})
		if err != nil {
			return err
		}
		if err := r.storeEscapes(ctx, escapesAmong(sightings, recorded), now.defaultBranch); err != nil {
			return err
		}
		check.Sightings = sightings
	}
	t.branches = now
	t.foreign = len(foreign)
	t.settled = same
	check.Time = check.tried
	check.MergesShort = t.mergesShort
	check.lastPush = covered
	return nil
}

// lastSettledPush returns the record up to which the repository's foreign commits are upstream, or never will be.
func (r *Reconciler) lastSettledPush(ctx context.Context, w *watchedRepo, repo policy.RepoID) (api.Seq, error) {
	if err := r.foreign.catchUp(ctx, r.Store); err != nil {
		return 0, err
	}
	r.foreign.mu.Lock()
	last := w.lastPush
	r.foreign.mu.Unlock()
	pending, err := r.Store.Pending(ctx)
	for _, record := range pending {
		if record.RepoID == repo && len(record.Findings) > 0 {
			last = min(last, record.Seq-1)
		}
	}
	return last, err
}

func (r *Reconciler) search(ctx context.Context, repo policy.Repo, s *search) (sightings []Sighting, err error) {
	const margin = 10 * time.Minute // for GitHub's clock and its delays
	started := time.Now()
	var whole bool
	s.merges, whole, err = r.App.MergesSince(ctx, repo, cmp.Or(s.mergesRead, s.all[0].time).Add(-margin))
	if err != nil {
		return nil, err
	}
	s.copyKeys, err = r.Store.CopyKeysIn(ctx, repo.ID)
	if err != nil {
		return nil, err
	}
	err = r.Mirrors.With(ctx, repo, func(m *mirror.Mirror) (err error) {
		sightings, err = s.run(ctx, m)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mergesRead = started
	s.mergesShort = s.mergesShort || !whole
	return sightings, nil
}

func (r *Reconciler) listBranches(ctx context.Context, repo policy.Repo) (branches, error) {
	now := branches{tips: map[policy.Branch]oid.ID{}}
	prefixes := []policy.Ref{"HEAD", "refs/heads/"}
	err := r.Upstream.List(ctx, upstream.Target{Repo: repo}, prefixes, func(listed gitwire.Listed) {
		if listed.Ref == "HEAD" {
			now.defaultBranch, _ = listed.Target.Branch()
		} else if branch, ok := listed.Ref.Branch(); ok && listed.Target == "" {
			now.tips[branch] = listed.ID
		}
	})
	return now, err
}
