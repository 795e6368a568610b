package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// CountReads returns how many repositories a run has a read record for with this
// verdict, and whether this repository is one.
func (s *Store) CountReads(
	ctx context.Context, run api.RunID, verdict policy.Verdict, repo policy.RepoName,
) (count int, known bool, err error) {
	var matches int
	err = s.read(ctx).row(`SELECT COUNT(*), COUNT(CASE WHEN repo = $3 THEN 1 END) FROM reads
		WHERE run = $1 AND verdict = $2`, []any{run, verdict, lower(repo)}, &count, &matches)
	return count, matches > 0, err
}

// AppendRead stores a record of kind read, unless its run has one for that repository and verdict.
func (tx *Tx) AppendRead(record api.Record) error {
	added, err := tx.write(`INSERT INTO reads VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		record.Run, record.Verdict, lower(record.Repo))
	if err != nil || !added {
		return err
	}
	_, err = tx.Append(record)
	return err
}
