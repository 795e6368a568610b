package store

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// TipKind says whose upstream tip a run has been shown.
type TipKind string

// The kinds of tip.
const (
	BaseTip   TipKind = "base"
	BranchTip TipKind = "branch"
	FirstTip  TipKind = "first" // the commit with which the run created its branch
)

// AddTip notes that a run has been shown a tip. Noting it again changes nothing.
func (tx *Tx) AddTip(run api.RunID, kind TipKind, id oid.ID) error {
	return tx.exec(`INSERT INTO tips VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, run, kind, id[:])
}

// HasTip reports whether a run has been shown a tip.
func (s *Store) HasTip(ctx context.Context, run api.RunID, kind TipKind, id oid.ID) (bool, error) {
	return one(s.read(ctx), plainColumn[bool],
		`SELECT EXISTS (SELECT 1 FROM tips WHERE run = $1 AND kind = $2 AND commit_id = $3)`, run, kind, id[:])
}

// Tips returns the tips that a run has been shown, in order of id.
func (s *Store) Tips(ctx context.Context, run api.RunID, kind TipKind) ([]oid.ID, error) {
	return list(s.read(ctx), idColumn,
		`SELECT commit_id FROM tips WHERE run = $1 AND kind = $2 ORDER BY commit_id`, run, kind)
}

// AddRecorded notes commits that the door let through with a foreign identity,
// and puts the run on the Unrewritten list. Noting one again changes nothing.
func (tx *Tx) AddRecorded(run *Run, commits []oid.ID) error {
	if len(commits) == 0 {
		return nil
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	added, err := tx.write(`INSERT INTO recorded
		SELECT $1, `+tx.dialect.unhexValue+`, $2, 0 FROM `+tx.dialect.jsonEach+`($3) WHERE true GROUP BY value
		ON CONFLICT (run, commit_id) DO UPDATE SET cleared = 0 WHERE recorded.cleared = 1`,
		run.ID, run.RepoID, jsonOf(commits))
	if err != nil || !added {
		return err
	}
	return tx.exec(`INSERT INTO unrewritten
		VALUES ($1, $2, $3, $4, $5, (SELECT COUNT(*) FROM recorded WHERE run = $1 AND cleared = 0), $6)
		ON CONFLICT (run) DO UPDATE SET commits = excluded.commits`,
		run.ID, run.RepoID, run.Repo, run.Branch, run.Requester, tx.Now.UnixMicro())
}

// ClearRecorded takes a run off the Unrewritten list. Its commits stay known,
// since other branches may reach them.
func (tx *Tx) ClearRecorded(run api.RunID) error {
	wasListed, err := tx.write(`DELETE FROM unrewritten WHERE run = $1`, run)
	if err != nil || !wasListed {
		return err
	}
	return tx.exec(`UPDATE recorded SET cleared = 1 WHERE run = $1 AND cleared = 0`, run)
}

// RecordedBy returns the commits that were recorded for a run, in order of id.
func (s *Store) RecordedBy(ctx context.Context, run api.RunID) ([]oid.ID, error) {
	return list(s.read(ctx), idColumn, `SELECT commit_id FROM recorded WHERE run = $1 ORDER BY commit_id`, run)
}

// Recorded is a commit with a foreign identity, and the run that pushed it.
type Recorded struct {
	Commit oid.ID
	Run    api.RunID
	Branch policy.Branch
}

// FindRecorded returns one of the commits that was recorded in the repository, or
// ErrNotFound. It prefers a run that is still unrewritten, and then the oldest.
func (s *Store) FindRecorded(ctx context.Context, repo policy.RepoID, among []oid.ID) (Recorded, error) {
	if len(among) == 0 {
		return Recorded{}, ErrNotFound
	}
	columns := func(r *Recorded) []any { return []any{(*storedID)(&r.Commit), &r.Run, &r.Branch} }
	return one(s.read(ctx), columns, `SELECT commit_id, run, branch FROM recorded JOIN runs ON runs.id = run
		WHERE recorded.repo_id = $1 AND commit_id IN (SELECT `+s.dialect.unhexValue+` FROM `+s.dialect.jsonEach+`($2))
		ORDER BY cleared, serial, commit_id LIMIT 1`, repo, jsonOf(among))
}

// Unrewritten is a run whose branch still holds foreign identities.
type Unrewritten struct {
	Run       api.RunID
	Repo      policy.Repo
	Branch    policy.Branch
	Requester policy.Principal
	Commits   int
	Since     time.Time
}

// Unrewritten returns the runs with recorded commits that nobody has cleared, oldest first.
func (s *Store) Unrewritten(ctx context.Context) ([]Unrewritten, error) {
	columns := func(u *Unrewritten) []any {
		return []any{&u.Run, &u.Repo.ID, &u.Repo.Name, &u.Branch, &u.Requester, &u.Commits, (*storedTime)(&u.Since)}
	}
	return list(s.read(ctx), columns,
		`SELECT run, repo_id, repo, branch, requester, commits, since FROM unrewritten ORDER BY since, run`)
}
