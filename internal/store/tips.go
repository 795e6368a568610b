package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// TipKind says why a run remembers a tip of its branch or its base.
type TipKind string

// The kinds of tip.
const (
	BaseTip   TipKind = "base"   // the run has been shown it
	BranchTip TipKind = "branch" // the run has been shown it
	FirstTip  TipKind = "first"  // the commit with which the run created its branch
	PushedTip TipKind = "pushed" // the run has pushed it
)

// AddTip notes tips for a run. Noting one again changes nothing.
func (tx *Tx) AddTip(run api.RunID, kind TipKind, ids ...oid.ID) error {
	return tx.addCommits(`tips SELECT $2, $3`, ids, run, kind)
}

// addCommits inserts a row for each id, which is the table's last column. The other values are $2 and on.
func (tx *Tx) addCommits(tableAndValues string, ids []oid.ID, values ...any) error {
	if len(ids) == 0 {
		return nil
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	return tx.Exec(`INSERT INTO `+tableAndValues+`, `+tx.Dialect.UnhexValue+` FROM `+tx.Dialect.JSONEach+`($1)
		WHERE true ON CONFLICT DO NOTHING`, append([]any{sqldb.JSONOf(ids)}, values...)...)
}

// RemoveTips forgets a run's tips of one kind.
func (tx *Tx) RemoveTips(run api.RunID, kind TipKind) error {
	return tx.Exec(`DELETE FROM tips WHERE run = $1 AND kind = $2`, run, kind)
}

// HasTip reports whether a run has noted a tip.
func (s *Store) HasTip(ctx context.Context, run api.RunID, kind TipKind, id oid.ID) (bool, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[bool],
		`SELECT EXISTS (SELECT 1 FROM tips WHERE run = $1 AND kind = $2 AND commit_id = $3)`, run, kind, id[:])
}

// Tips returns a run's tips of one kind, in order of id.
func (s *Store) Tips(ctx context.Context, run api.RunID, kind TipKind) ([]oid.ID, error) {
	return sqldb.List(s.read(ctx), sqldb.ID,
		`SELECT commit_id FROM tips WHERE run = $1 AND kind = $2 ORDER BY commit_id`, run, kind)
}

// AddFetched notes tips that a run's token has fetched from a repository, unless it has limit of them already.
func (tx *Tx) AddFetched(owner api.RunID, repo policy.RepoName, ids []oid.ID, limit int) error {
	count, err := sqldb.One(tx.session, sqldb.Plain[int], `SELECT COUNT(*) FROM fetched_tips WHERE run = $1`, owner)
	if err != nil {
		return err
	}
	if count >= limit {
		return nil
	}
	return tx.addCommits(`fetched_tips SELECT $2, $3`, ids, owner, repo.Lower())
}

// Fetched returns what AddFetched has noted, in order of id.
func (s *Store) Fetched(ctx context.Context, owner api.RunID, repo policy.RepoName) ([]oid.ID, error) {
	return sqldb.List(s.read(ctx), sqldb.ID,
		`SELECT commit_id FROM fetched_tips WHERE run = $1 AND repo = $2 ORDER BY commit_id`, owner, repo.Lower())
}
