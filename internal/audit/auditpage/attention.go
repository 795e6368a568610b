package auditpage

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file has the two lists of foreign identities that need a person:
// escaped commits, and branches that await a rewrite.

const (
	rowsPerPage = 10
	// A row's identities are read from its run's last recorded pushes.
	maxRecordedPushes  = 20
	maxIdentitiesInRow = 3
)

type escapedCommit struct {
	store.Escaped
	Person     policy.Person
	Identities excerpt[identity]
}

type unrewrittenBranch struct {
	store.Unrewritten
	Person     policy.Person
	Identities excerpt[identity]
}

// recordedRun is who asked for a run, and what its recorded pushes showed.
type recordedRun struct {
	requesterName string
	findings      []policy.Finding
}

func (s *site) recordedRun(ctx context.Context, id api.RunID) (recordedRun, error) {
	run, err := s.store.Run(ctx, id)
	if err != nil {
		return recordedRun{}, err
	}
	pushes, err := s.store.RecordedPushes(ctx, id, maxRecordedPushes)
	recorded := recordedRun{requesterName: run.RequesterName}
	for _, push := range pushes {
		recorded.findings = append(recorded.findings, push.Findings...)
	}
	return recorded, err
}

// identitiesIn returns the identities of these commits. A commit that was copied past
// the door has an id that no push showed, and then all of the run's are returned.
func (r recordedRun) identitiesIn(commits ...oid.ID) excerpt[identity] {
	wanted := policy.Set{}
	for _, id := range commits {
		wanted[id] = true
	}
	findings := keep(r.findings, func(f policy.Finding) bool { return wanted[f.Commit] })
	if len(findings) == 0 {
		findings = r.findings
	}
	return firstN(maxIdentitiesInRow, groupByIdentity(api.Record{}, findings, 0))
}

func (s *site) describeEscaped(ctx context.Context, commits excerpt[store.Escaped]) (excerpt[escapedCommit], error) {
	rows := excerpt[escapedCommit]{More: commits.More, Total: commits.Total}
	runs := map[api.RunID]recordedRun{}
	for _, commit := range commits.Shown {
		if _, known := runs[commit.Run]; !known {
			run, err := s.recordedRun(ctx, commit.Run)
			if err != nil {
				return rows, err
			}
			runs[commit.Run] = run
		}
		run := runs[commit.Run]
		person := policy.Person{Principal: commit.Requester, Name: run.requesterName}
		rows.Shown = append(rows.Shown, escapedCommit{commit, person, run.identitiesIn(commit.Commit)})
	}
	return rows, nil
}

func (s *site) describeUnrewritten(
	ctx context.Context, branches excerpt[store.Unrewritten],
) (excerpt[unrewrittenBranch], error) {
	rows := excerpt[unrewrittenBranch]{More: branches.More, Total: branches.Total}
	for _, branch := range branches.Shown {
		run, err := s.recordedRun(ctx, branch.Run)
		if err != nil {
			return rows, err
		}
		commits, err := s.store.AwaitingRewrite(ctx, branch.Run)
		if err != nil {
			return rows, err
		}
		person := policy.Person{Principal: branch.Requester, Name: run.requesterName}
		rows.Shown = append(rows.Shown, unrewrittenBranch{branch, person, run.identitiesIn(commits...)})
	}
	return rows, nil
}

// pagedList is one page of either list, newest first.
type pagedList[T any] struct {
	frame
	Rows  excerpt[T]
	Pager pager
}

// newestFirst returns the request's page of a list that has the oldest first.
func newestFirst[T any](r *http.Request, all []T) (excerpt[T], pager, error) {
	p, err := newPager(r.URL.Query().Get("page"), len(all), rowsPerPage)
	return lastN(p.to-p.from, all[:len(all)-p.from]), p, err
}

func (s *site) escaped(r *http.Request) (view, error) {
	all, err := s.store.EverEscaped(r.Context())
	if err != nil {
		return nil, err
	}
	shown, pager, err := newestFirst(r, all)
	if err != nil {
		return nil, err
	}
	rows, err := s.describeEscaped(r.Context(), shown)
	return &pagedList[escapedCommit]{newFrame(r, "Escaped commits", "escaped.html"), rows, pager}, err
}

func (s *site) unrewritten(r *http.Request) (view, error) {
	all, err := s.store.Unrewritten(r.Context())
	if err != nil {
		return nil, err
	}
	shown, pager, err := newestFirst(r, all)
	if err != nil {
		return nil, err
	}
	rows, err := s.describeUnrewritten(r.Context(), shown)
	return &pagedList[unrewrittenBranch]{newFrame(r, "Branches not rewritten", "unrewritten.html"), rows, pager}, err
}
