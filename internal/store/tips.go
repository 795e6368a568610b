package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// TipKind says why a run remembers a commit.
type TipKind string

// The kinds of tip.
const (
	BaseTip   TipKind = "base"   // the run has been shown it
	BranchTip TipKind = "branch" // the run has been shown it
	FirstTip  TipKind = "first"  // the commit with which the run created its branch
	PushedTip TipKind = "pushed" // the run has pushed it
	// Forwarded is a commit that the door has passed and not recorded, though it is not plainly the run's.
	Forwarded TipKind = "forwarded"
	// PushedByBot is a commit that was on the branch when the run began, and
	// that a bot had pushed there under another's name since an earlier run began.
	PushedByBot TipKind = "by-bot"
)

// FetchedFrom is the kind of the tips that a token has fetched from a repository. They are noted for its owner.
func FetchedFrom(repo policy.RepoName) TipKind { return TipKind("fetched " + repo.Lower()) }

// CopyOf is the kind of the commits that the door has passed as copies of one, though their patches differ from its.
func CopyOf(original oid.ID) TipKind { return TipKind("copy of " + original.String()) }

// CountTips returns how many tips a run has noted, of all kinds.
func (tx *Tx) CountTips(run api.RunID) (int, error) {
	return one(tx.session, plainColumn[int], `SELECT COUNT(*) FROM tips WHERE run = $1`, run)
}

// AddTip notes tips for a run. Noting one again changes nothing.
func (tx *Tx) AddTip(run api.RunID, kind TipKind, ids ...oid.ID) error {
	if len(ids) == 0 {
		return nil
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	return tx.exec(`INSERT INTO tips
		SELECT $1, $2, `+tx.dialect.unhexValue+` FROM `+tx.dialect.jsonEach+`($3) WHERE true
		ON CONFLICT DO NOTHING`, run, kind, jsonOf(ids))
}

// RemoveTips forgets a run's tips of one kind.
func (tx *Tx) RemoveTips(run api.RunID, kind TipKind) error {
	return tx.exec(`DELETE FROM tips WHERE run = $1 AND kind = $2`, run, kind)
}

// HasTip reports whether a run has noted a tip.
func (s *Store) HasTip(ctx context.Context, run api.RunID, kind TipKind, id oid.ID) (bool, error) {
	return one(s.read(ctx), plainColumn[bool],
		`SELECT EXISTS (SELECT 1 FROM tips WHERE run = $1 AND kind = $2 AND commit_id = $3)`, run, kind, id[:])
}

// Tips returns a run's tips of one kind, in order of id.
func (s *Store) Tips(ctx context.Context, run api.RunID, kind TipKind) ([]oid.ID, error) {
	return list(s.read(ctx), idColumn,
		`SELECT commit_id FROM tips WHERE run = $1 AND kind = $2 ORDER BY commit_id`, run, kind)
}
