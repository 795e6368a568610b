package store

import (
	"context"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func (s session) runsWhere(condition string, args ...any) ([]*Run, error) {
	found, err := sqldb.List(s, runColumns, selectRuns+condition, args...)
	runs := make([]*Run, len(found))
	for i := range found {
		runs[i] = &found[i]
	}
	return runs, err
}

// SharingToken returns the other runs that a run's token reaches or has reached, oldest first.
func (s session) SharingToken(owner api.RunID) ([]*Run, error) {
	// The second test lets the database use the partial index.
	return s.runsWhere(`token_run = $1 AND token_run <> '' ORDER BY serial`, owner)
}

// SharingToken returns the other runs that a run's token reaches or has reached, oldest first.
func (s *Store) SharingToken(ctx context.Context, owner api.RunID) ([]*Run, error) {
	return s.read(ctx).SharingToken(owner)
}

// Inheritance returns what a child that a push makes gets from its parent: the
// start state, and the tips of the base that the sandbox was shown.
func (tx *Tx) Inheritance(parent api.RunID) (start policy.StartState, baseTips []oid.ID, err error) {
	start, err = sqldb.One(tx.session, sqldb.JSON[policy.StartState],
		`SELECT body FROM start_states WHERE run = $1`, parent)
	if err != nil {
		return start, nil, err
	}
	baseTips, err = sqldb.List(tx.session, sqldb.ID,
		`SELECT commit_id FROM tips WHERE run = $1 AND kind = $2`, parent, BaseTip)
	return start, baseTips, err
}

// WriteRunsOn returns the last 100 write runs that were created on a branch, newest first.
func (s *Store) WriteRunsOn(ctx context.Context, repo policy.RepoID, branch policy.Branch) ([]*Run, error) {
	return s.read(ctx).runsWhere(`repo_id = $1 AND branch = $2 AND access = $3 ORDER BY serial DESC LIMIT 100`,
		repo, branch, api.Write)
}

// EndRunsWhere ends the live runs that match, and the children that share their tokens.
func (tx *Tx) EndRunsWhere(matches func(*Run) bool, key api.KeyName, reason string) ([]api.RunID, error) {
	live, err := tx.runsWhere(`ended = 0 AND expires_at > $1 ORDER BY serial`, tx.Now.UnixMicro())
	if err != nil {
		return nil, err
	}
	var runs []*Run
	var ids []api.RunID
	ended := map[api.RunID]bool{}
	for _, run := range live { // a parent comes before its children
		withParent := run.ShareToken && ended[run.Parent]
		if !withParent && !matches(run) {
			continue
		}
		ended[run.ID] = true
		ids = append(ids, run.ID)
		runs = append(runs, run)
	}
	for some := range slices.Chunk(runs, sqldb.MaxRows) {
		if err := tx.endRuns(some, key, reason); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// EndRun revokes the token of a run that this transaction has read, and audits that.
func (tx *Tx) EndRun(run *Run, key api.KeyName, reason string) error {
	return tx.endRuns([]*Run{run}, key, reason)
}

func (tx *Tx) endRuns(runs []*Run, key api.KeyName, reason string) error {
	var args []any
	var entries []*audit.Entry
	for _, run := range runs {
		run.EndedAt = tx.Now.UTC().Truncate(time.Millisecond)
		body, err := run.body()
		if err != nil {
			return err
		}
		args = append(args, run.Serial, body)
		record := run.Record(api.KindRun)
		record.Action = "ended"
		record.Key = key
		record.Reason = reason
		entries = append(entries, &audit.Entry{Record: record})
	}
	rows := sqldb.ValueRows(`(CAST(? AS BIGINT), ?)`, len(runs))
	err := tx.Exec(`UPDATE runs SET ended = 1, body = changed.column2 FROM (VALUES `+rows+`) AS changed
		WHERE serial = changed.column1`, args...)
	if err != nil {
		return err
	}
	return tx.AppendAll(entries...)
}

// fillParents is the step to format 2 that copies each run's parent out of its body.
func fillParents(db sqldb.Session) error {
	children, err := session{db}.runsWhere(`body LIKE '%"parent":%'`)
	if err != nil {
		return err
	}
	for _, run := range children {
		if err := db.Exec(`UPDATE runs SET parent = $2 WHERE serial = $1`, run.Serial, run.Parent); err != nil {
			return err
		}
	}
	return nil
}
