package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// AddEscaped notes that a run's recorded commit is on another branch. It reports
// false, and changes nothing, if that commit had escaped already.
func (tx *Tx) AddEscaped(run api.RunID, commit oid.ID, branch policy.Branch) (added bool, err error) {
	return tx.Write(`INSERT INTO escaped VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING`,
		run, commit[:], branch, tx.Now.UnixMicro())
}

// MoveEscaped is AddEscaped that also lists a commit anew if it had escaped to another branch.
func (tx *Tx) MoveEscaped(run api.RunID, commit oid.ID, branch policy.Branch) (added bool, err error) {
	return tx.Write(`INSERT INTO escaped VALUES ($1, $2, $3, $4, 0) ON CONFLICT (run, commit_id) DO UPDATE
		SET branch = excluded.branch, since = excluded.since, acknowledged = 0 WHERE escaped.branch <> excluded.branch`,
		run, commit[:], branch, tx.Now.UnixMicro())
}

// AcknowledgeEscaped takes a run's commits off the Escaped list, and returns them.
func (tx *Tx) AcknowledgeEscaped(run api.RunID) ([]oid.ID, error) {
	commits, err := sqldb.List(tx.session, sqldb.ID,
		`SELECT commit_id FROM escaped WHERE run = $1 AND acknowledged = 0 ORDER BY commit_id`, run)
	if err != nil {
		return nil, err
	}
	return commits, tx.Exec(`UPDATE escaped SET acknowledged = 1 WHERE run = $1`, run)
}

// Escaped is an escaped commit, and the run that pushed it.
type Escaped struct {
	api.EscapedCommit
	Run       api.RunID
	Repo      policy.RepoName // in lower case
	Requester policy.Principal
}

const selectEscaped = `SELECT commit_id, escaped.branch, since, acknowledged = 1, run, repo, requester
	FROM escaped JOIN runs ON runs.id = run WHERE `

func escapedColumns(e *Escaped) []any {
	return []any{
		(*sqldb.StoredID)(&e.Commit), &e.Branch, (*sqldb.StoredTime)(&e.Since), &e.Acknowledged,
		&e.Run, &e.Repo, &e.Requester,
	}
}

// Escaped returns the escaped commits that nobody has acknowledged, oldest first.
func (s *Store) Escaped(ctx context.Context) ([]Escaped, error) {
	return sqldb.List(s.read(ctx), escapedColumns, selectEscaped+`acknowledged = 0 ORDER BY since, run, commit_id`)
}

// EscapedFrom returns all of a run's escaped commits, oldest first.
func (s *Store) EscapedFrom(ctx context.Context, run api.RunID) ([]Escaped, error) {
	return sqldb.List(s.read(ctx), escapedColumns, selectEscaped+`run = $1 ORDER BY since, commit_id`, run)
}

// EverEscaped is Escaped with the acknowledged commits, which come first.
func (s *Store) EverEscaped(ctx context.Context) ([]Escaped, error) {
	return sqldb.List(s.read(ctx), escapedColumns, selectEscaped+`true ORDER BY acknowledged DESC, since, run, commit_id`)
}

// CountAcknowledged returns how many escaped commits have been acknowledged.
func (s *Store) CountAcknowledged(ctx context.Context) (int, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[int], `SELECT COUNT(*) FROM escaped WHERE acknowledged = 1`)
}

// RecordingRepos returns the repositories in which a commit was ever recorded, under their latest names.
func (s *Store) RecordingRepos(ctx context.Context) ([]policy.Repo, error) {
	return sqldb.List(s.read(ctx), func(r *policy.Repo) []any { return []any{&r.ID, &r.Name} },
		`SELECT repo_id, repo FROM runs WHERE serial IN
		(SELECT MAX(serial) FROM recorded JOIN runs ON runs.id = run GROUP BY recorded.repo_id)`)
}
