package store

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Spellings are names that the log is known to have. Some may be there twice.
type Spellings struct {
	Runs, Repos, Branches, People, Logins, Emails []string
}

// Spellings returns the names in the newest n runs, the bindings, and the n foreign identities seen most.
func (s *Store) Spellings(ctx context.Context, n int) (Spellings, error) {
	db := s.read(ctx)
	var known Spellings
	var run, repo, branch, person string
	err := db.Each(`SELECT id, repo, branch, requester FROM runs ORDER BY serial DESC LIMIT $1`,
		[]any{n}, []any{&run, &repo, &branch, &person}, func() error {
			known.Runs = append(known.Runs, run)
			known.Repos = append(known.Repos, repo)
			known.Branches = append(known.Branches, branch)
			known.People = append(known.People, person)
			return nil
		})
	if err != nil {
		return known, err
	}
	bound, err := sqldb.List(db, sqldb.Plain[string], `SELECT name FROM binding_names LIMIT $1`, n)
	if err != nil {
		return known, err
	}
	known.People = append(known.People, bound...)
	known.Logins, err = sqldb.List(db, sqldb.Plain[string], `SELECT login FROM bindings LIMIT $1`, n)
	if err != nil {
		return known, err
	}
	identities, err := rollup.ForeignIdentities(db.Session, n)
	for _, identity := range identities {
		known.Emails = append(known.Emails, identity.Email)
	}
	return known, err
}

// RunOfAction returns the run that asked for an action, or ErrNotFound.
func (s *Store) RunOfAction(ctx context.Context, id api.ActionID) (api.RunID, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[api.RunID], `SELECT run FROM actions WHERE id = $1`, id)
}

// CountedRefusals returns a filter for the summaries of refusals that were only counted, and
// reports whether any such refusal might have matched f. A summary has only its run's own
// fields, and comes later than what it counts.
func (s *Store) CountedRefusals(ctx context.Context, f api.AuditFilter) (api.AuditFilter, bool, error) {
	summaries := api.AuditFilter{
		Code: quota.CountedCode, Run: f.Run, Repo: f.Repo, Requester: f.Requester, Since: f.Since,
	}
	mayMatchRefusal := f.Verdict == "" || f.Verdict == policy.Refused
	if !mayMatchRefusal || f.Code == quota.CountedCode {
		return summaries, false, nil
	}
	if s.shares.IsCounting(f.Run) {
		return summaries, true, nil
	}
	first := summaries
	first.Limit = 1
	page, err := s.Audit(ctx, first)
	return summaries, len(page.Records) > 0, err
}

// RequesterNames returns the name that the bot gave for each run's requester, if it gave one.
func (s *Store) RequesterNames(ctx context.Context, runs []api.RunID) (map[api.RunID]string, error) {
	db := s.read(ctx)
	distinct := slices.Compact(slices.Sorted(slices.Values(runs)))
	found, err := sqldb.List(db, sqldb.JSON[api.Run],
		`SELECT COALESCE((SELECT body FROM runs WHERE runs.id = wanted.value), '{}')
		FROM `+db.Dialect.JSONEach+`($1) AS wanted`, sqldb.JSONOf(append([]api.RunID{}, distinct...)))
	names := map[api.RunID]string{}
	for _, run := range found {
		names[run.ID] = run.RequesterName
	}
	return names, err
}
