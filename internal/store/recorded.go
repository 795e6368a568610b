package store

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// AddRecorded notes commits that the door let through with a foreign identity,
// and puts the run on the Unrewritten list. Noting one again changes nothing.
func (tx *Tx) AddRecorded(run *Run, commits []oid.ID) error {
	if len(commits) == 0 {
		return nil
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	added, err := tx.Write(`INSERT INTO recorded
		SELECT $1, `+tx.Dialect.UnhexValue+`, $2, 0 FROM `+tx.Dialect.JSONEach+`($3) WHERE true GROUP BY value
		ON CONFLICT (run, commit_id) DO UPDATE SET cleared = 0 WHERE recorded.cleared = 1`,
		run.ID, run.RepoID, sqldb.JSONOf(commits))
	if err != nil {
		return err
	}
	if !added {
		return nil
	}
	return tx.Exec(`INSERT INTO unrewritten
		VALUES ($1, $2, $3, $4, $5, (SELECT COUNT(*) FROM recorded WHERE run = $1 AND cleared = 0), $6)
		ON CONFLICT (run) DO UPDATE SET commits = excluded.commits`,
		run.ID, run.RepoID, run.Repo, run.Branch, run.Requester, tx.Now.UnixMicro())
}

// ClearRecorded takes a run off the Unrewritten list. Its commits stay known,
// since other branches may reach them.
func (tx *Tx) ClearRecorded(run api.RunID) error {
	if err := tx.Exec(`DELETE FROM unrewritten WHERE run = $1`, run); err != nil {
		return err
	}
	return tx.Exec(`UPDATE recorded SET cleared = 1 WHERE run = $1 AND cleared = 0`, run)
}

// SetAwaitingRewrite makes these, and no others, the run's commits on the Unrewritten list.
func (tx *Tx) SetAwaitingRewrite(run *Run, commits []oid.ID) error {
	if len(commits) == 0 {
		return tx.ClearRecorded(run.ID)
	}
	if err := tx.Exec(`UPDATE recorded SET cleared = 1 WHERE run = $1 AND cleared = 0`, run.ID); err != nil {
		return err
	}
	return tx.AddRecorded(run, commits)
}

// AwaitingRewrite returns the run's commits on the Unrewritten list, in order of id.
func (s *Store) AwaitingRewrite(ctx context.Context, run api.RunID) ([]oid.ID, error) {
	return sqldb.List(s.read(ctx), sqldb.ID,
		`SELECT commit_id FROM recorded WHERE run = $1 AND cleared = 0 ORDER BY commit_id`, run)
}

// AddCopyKeys notes the keys by which copies of a run's recorded commits are known.
func (tx *Tx) AddCopyKeys(run api.RunID, keys []policy.Digest) error {
	if len(keys) == 0 {
		return nil
	}
	return tx.Exec(`INSERT INTO recorded_copies SELECT $1, value FROM `+tx.Dialect.JSONEach+`($2) WHERE true
		ON CONFLICT DO NOTHING`, run, sqldb.JSONOf(keys))
}

// Recorded is a commit with a foreign identity, and the run that pushed it.
type Recorded struct {
	Commit oid.ID
	Run    api.RunID
	Branch policy.Branch
}

const selectRecorded = `SELECT commit_id, run, branch FROM recorded JOIN runs ON runs.id = run WHERE `

func recordedColumns(r *Recorded) []any {
	return []any{(*sqldb.StoredID)(&r.Commit), &r.Run, &r.Branch}
}

// RecordedIn returns every commit that was ever recorded in the repository.
func (s *Store) RecordedIn(ctx context.Context, repo policy.RepoID) ([]Recorded, error) {
	return sqldb.List(s.read(ctx), recordedColumns,
		selectRecorded+`recorded.repo_id = $1 ORDER BY serial, commit_id`, repo)
}

// RecordedAmong returns those of the commits that were recorded in the repository.
// Runs that are still unrewritten come first, and then the oldest.
func (s *Store) RecordedAmong(ctx context.Context, repo policy.RepoID, among []oid.ID) ([]Recorded, error) {
	if len(among) == 0 {
		return nil, nil
	}
	return sqldb.List(s.read(ctx), recordedColumns, selectRecorded+`recorded.repo_id = $1
		AND commit_id IN (SELECT `+s.DB.Dialect.UnhexValue+` FROM `+s.DB.Dialect.JSONEach+`($2))
		ORDER BY cleared, serial, commit_id`, repo, sqldb.JSONOf(among))
}

// RecordingBranches returns the branches of a repository to which a recorded commit was ever pushed.
func (s *Store) RecordingBranches(ctx context.Context, repo policy.RepoID) (map[policy.Branch]bool, error) {
	names, err := sqldb.List(s.read(ctx), sqldb.Plain[policy.Branch],
		`SELECT DISTINCT branch FROM recorded JOIN runs ON runs.id = run WHERE recorded.repo_id = $1`, repo)
	return lists.Set(names), err
}

// RecordedSet is all that was ever recorded on one branch, each with the latest run that pushed it.
type RecordedSet struct {
	Branch   policy.Branch
	Commits  map[oid.ID]api.RunID
	CopyKeys map[policy.Digest]api.RunID
}

// RecordedOn returns what was recorded on a branch.
func (s *Store) RecordedOn(ctx context.Context, repo policy.RepoID, branch policy.Branch) (RecordedSet, error) {
	const onBranch = `runs.repo_id = $1 AND branch = $2 ORDER BY serial`
	set := RecordedSet{Branch: branch, Commits: map[oid.ID]api.RunID{}}
	commits, err := sqldb.List(s.read(ctx), recordedColumns, selectRecorded+onBranch, repo, branch)
	if err != nil {
		return set, err
	}
	if len(commits) == 0 {
		return set, nil
	}
	for _, recorded := range commits {
		set.Commits[recorded.Commit] = recorded.Run
	}
	set.CopyKeys, err = s.copyKeysWhere(ctx, onBranch, repo, branch)
	return set, err
}

// CopyKeysIn returns the keys of the repository's recorded commits, each with the latest run that pushed one.
func (s *Store) CopyKeysIn(ctx context.Context, repo policy.RepoID) (map[policy.Digest]api.RunID, error) {
	return s.copyKeysWhere(ctx, `repo_id = $1 ORDER BY serial`, repo)
}

func (s *Store) copyKeysWhere(ctx context.Context, condition string, args ...any) (map[policy.Digest]api.RunID, error) {
	return sqldb.Map[policy.Digest, api.RunID](s.read(ctx),
		`SELECT copy_key, run FROM recorded_copies JOIN runs ON runs.id = run WHERE `+condition, args...)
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
		return []any{&u.Run, &u.Repo.ID, &u.Repo.Name, &u.Branch, &u.Requester, &u.Commits, (*sqldb.StoredTime)(&u.Since)}
	}
	return sqldb.List(s.read(ctx), columns,
		`SELECT run, repo_id, repo, branch, requester, commits, since FROM unrewritten ORDER BY since, run`)
}
