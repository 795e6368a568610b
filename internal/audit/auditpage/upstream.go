package auditpage

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file answers "is a foreign identity on GitHub now, and where?". Every view that
// says so reads it from here, with the time of the check.

// Checker looks upstream for the foreign identities that the door has let through.
type Checker interface {
	Report(ctx context.Context) (reconcile.Report, error)
	CheckSoon()
	CheckNow(ctx context.Context) error
}

const (
	// A view of an older check asks for a new one.
	checkFreshFor = time.Minute
	// "Check now" waits this long, and leaves the rest to the background.
	maxCheckWait = 20 * time.Second
)

// onGitHub is the commits that the last checks found, and how far those checks can be trusted.
type onGitHub struct {
	Rows  excerpt[sighting]
	Repos int       // that have had a foreign identity
	Time  time.Time // of the oldest check
	// Outdated is set if the door has let through what no check has looked for.
	Outdated bool
	// Restored is set if the store is from a backup, and so may not know of all that the door let through.
	Restored                       bool
	Unchecked, Failed, MergesShort excerpt[policy.RepoName]

	all []located // oldest first
}

// located points into a report, which can have a great many rows.
type located struct {
	*reconcile.Sighting
	Repo policy.RepoName
}

// Whole reports whether the checks have looked for everything, everywhere.
func (o onGitHub) Whole() bool {
	return !o.Outdated && !o.Restored && o.Unchecked.Total+o.Failed.Total+o.MergesShort.Total == 0
}

// sighting is a foreign commit on GitHub's branches.
type sighting struct {
	located
	State      string
	Person     policy.Person
	Identities excerpt[identity]
}

// readChecks returns what is known of one repository, or with 0 of all, and of the wanted commits there.
func (s *site) readChecks(
	ctx context.Context, repo policy.RepoID, wanted func(reconcile.Sighting) bool,
) (onGitHub, error) {
	report, err := s.checker.Report(ctx)
	if err != nil {
		return onGitHub{}, err
	}
	o := onGitHub{Outdated: report.Outdated}
	o.Restored, err = s.isRestored(ctx)
	if err != nil {
		return onGitHub{}, err
	}
	var unchecked, failed, mergesShort []policy.RepoName
	for _, check := range report.Checks {
		if repo != 0 && check.Repo.ID != repo {
			continue
		}
		o.Repos++
		o.Outdated = o.Outdated || check.Outdated
		switch {
		case check.Failed:
			failed = append(failed, check.Repo.Name)
		case check.Time.IsZero():
			unchecked = append(unchecked, check.Repo.Name)
		case check.MergesShort:
			mergesShort = append(mergesShort, check.Repo.Name)
		}
		isOldest := o.Time.IsZero() || check.Time.Before(o.Time)
		if isOldest && !check.Time.IsZero() {
			o.Time = check.Time
		}
		for i, found := range check.Sightings {
			if wanted(found) {
				o.all = append(o.all, located{&check.Sightings[i], check.Repo.Name})
			}
		}
	}
	o.Unchecked = firstN(maxInPanel, unchecked)
	o.Failed = firstN(maxInPanel, failed)
	o.MergesShort = firstN(maxInPanel, mergesShort)
	slices.SortFunc(o.all, func(a, b located) int {
		if a.Record != b.Record {
			return cmp.Compare(a.Record, b.Record)
		}
		return oid.Compare(a.Commit, b.Commit)
	})
	if o.Outdated || len(unchecked) > 0 || time.Since(o.Time) > checkFreshFor {
		s.checker.CheckSoon()
	}
	return o, nil
}

func everySighting(reconcile.Sighting) bool { return true }

// onGitHub is readChecks with the newest rows.
func (s *site) onGitHub(
	ctx context.Context, repo policy.RepoID, wanted func(reconcile.Sighting) bool,
) (onGitHub, error) {
	o, err := s.readChecks(ctx, repo, wanted)
	if err != nil {
		return o, err
	}
	o.Rows, err = s.describeSightings(ctx, lastN(maxInPanel, o.all))
	return o, err
}

func (s *site) describeSightings(ctx context.Context, found excerpt[located]) (excerpt[sighting], error) {
	rows := excerpt[sighting]{More: found.More, Total: found.Total}
	pushes := map[api.Seq]api.Record{} // A push of many commits is large, and has many rows.
	for _, commit := range found.Shown {
		run, err := s.store.Run(ctx, commit.Run)
		if err != nil {
			return rows, err
		}
		state, err := s.stateOf(ctx, commit.Foreign)
		if err != nil {
			return rows, err
		}
		if _, known := pushes[commit.Record]; !known {
			entry, err := s.store.Entry(ctx, commit.Record)
			if ignoreNotFound(err) != nil {
				return rows, err
			}
			pushes[commit.Record] = entry.Record
		}
		person := policy.Person{Principal: run.Requester, Name: run.RequesterName}
		identities := recordedRun{findings: pushes[commit.Record].Findings}.identitiesIn(commit.Commit)
		rows.Shown = append(rows.Shown, sighting{commit, state, person, identities})
	}
	return rows, nil
}

// stateOf says what is being done about a commit.
func (s *site) stateOf(ctx context.Context, f reconcile.Foreign) (string, error) {
	if f.Observed {
		return "only observed", nil
	}
	escaped, err := s.store.EscapedFrom(ctx, f.Run)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(escaped, func(e store.Escaped) bool { return e.Commit == f.Commit })
	if i >= 0 && escaped[i].Acknowledged {
		return "escaped, and acknowledged", nil
	}
	if i >= 0 {
		return "escaped", nil
	}
	awaiting, err := s.store.AwaitingRewrite(ctx, f.Run)
	if slices.Contains(awaiting, f.Commit) {
		return "awaits a rewrite", err
	}
	return "rewritten or dropped, yet seen here", err
}

func isSightingOf(id oid.ID) func(reconcile.Sighting) bool {
	return func(found reconcile.Sighting) bool { return found.Commit == id }
}

type upstreamPage struct {
	frame
	OnGitHub onGitHub
	Pager    pager
}

func (s *site) upstream(r *http.Request) (view, error) {
	o, err := s.readChecks(r.Context(), 0, everySighting)
	if err != nil {
		return nil, err
	}
	page := &upstreamPage{frame: newFrame(r, "Foreign identities on GitHub", "upstream.html"), OnGitHub: o}
	shown, pager, err := newestFirst(r, o.all)
	if err != nil {
		return nil, err
	}
	page.Pager = pager
	page.OnGitHub.Rows, err = s.describeSightings(r.Context(), shown)
	return page, err
}

// checkNow leads to the list, which names each repository that could not be checked.
func (s *site) checkNow(r *http.Request) (view, error) {
	ctx, cancel := context.WithTimeout(r.Context(), maxCheckWait)
	defer cancel()
	if err := s.checker.CheckNow(ctx); err != nil {
		s.log.Warn("could not check the audit log against upstream", "error", err)
		s.checker.CheckSoon()
	}
	return &frame{redirect: root + "/upstream"}, nil
}
