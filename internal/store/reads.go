package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// CountReads returns how many repositories a run has a read record for with this
// verdict, and whether this repository is one.
func (s *Store) CountReads(
	ctx context.Context, run api.RunID, verdict policy.Verdict, repo policy.RepoName,
) (count int, known bool, err error) {
	var matches int
	err = s.read(ctx).Row(`SELECT COUNT(*), COUNT(CASE WHEN repo = $3 THEN 1 END) FROM reads
		WHERE run = $1 AND verdict = $2`, []any{run, verdict, s.keyOfRead(repo)}, &count, &matches)
	return count, matches > 0, err
}

// AppendRead stores a record of kind read, unless its run has one for that repository and verdict.
func (tx *Tx) AppendRead(record api.Record) error {
	added, err := tx.Write(`INSERT INTO reads VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		record.Run, record.Verdict, tx.store.keyOfRead(record.Repo))
	if err != nil {
		return err
	}
	if !added {
		return nil
	}
	_, err = tx.Append(record)
	return err
}

// keyOfRead redacts, since a sandbox can ask for a repository of any name.
func (s *Store) keyOfRead(repo policy.RepoName) string {
	return sqldb.Lower(s.opts.Redact(string(repo)))
}

// Read is a repository that a run has read.
type Read struct {
	Run  api.RunID
	Repo policy.RepoName
}

// ReadsOfToken returns what the runs that one token reaches have read.
func (s *Store) ReadsOfToken(ctx context.Context, owner api.RunID) ([]Read, error) {
	columns := func(r *Read) []any { return []any{&r.Run, &r.Repo} }
	return sqldb.List(s.read(ctx), columns, `SELECT run, repo FROM reads WHERE verdict = $2
		AND run IN (SELECT id FROM runs WHERE id = $1 UNION SELECT id FROM runs WHERE token_run <> '' AND token_run = $1)
		ORDER BY repo, run`, owner, policy.Accepted)
}

// ReposRead returns the repositories that a run was allowed to read, by the names that they had then.
func (s *Store) ReposRead(ctx context.Context, run api.RunID) ([]policy.RepoName, error) {
	return sqldb.List(s.read(ctx), sqldb.Plain[policy.RepoName],
		`SELECT repo FROM reads WHERE run = $1 AND verdict = $2`, run, policy.Accepted)
}
