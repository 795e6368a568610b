package store

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// UnfinishedRuns returns the runs of which a prune removes nothing: those that are
// live, await a rewrite or an outcome, or have an escaped commit.
func UnfinishedRuns(s sqldb.Session) (map[api.RunID]bool, error) {
	runs, err := sqldb.List(s, sqldb.Plain[api.RunID], `SELECT id FROM runs WHERE ended = 0 AND expires_at > $1
		UNION SELECT run FROM unrewritten UNION SELECT run FROM escaped`, time.Now().UnixMicro())
	if err != nil {
		return nil, err
	}
	pending, err := search.PendingIn(s)
	for _, record := range pending {
		if record.Run != "" {
			runs = append(runs, record.Run)
		}
	}
	return lists.Set(runs), err
}

// UntrimmedRuns returns the next n runs, after the one with this serial, that still have their bulk.
func (s *Store) UntrimmedRuns(ctx context.Context, after int64, n int) ([]*Run, error) {
	return s.read(ctx).runsWhere(`serial > $1 AND NOT EXISTS (SELECT 1 FROM pruned_runs WHERE run = runs.id)
		ORDER BY serial LIMIT $2`, after, n)
}

// OverAt is when the run's token stopped working, or will.
func (r *Run) OverAt() time.Time {
	if r.EndedAt.IsZero() {
		return r.ExpiresAt
	}
	return r.EndedAt
}

// TrimRuns removes the bulk of runs. Their rows in runs and their recorded commits stay, since a later merge
// of one is still an escape. So does what a bot had pushed, which the next run on the branch must not trust.
func (tx *Tx) TrimRuns(runs []*Run) error {
	for i := range runs {
		id := runs[i].ID
		start, err := sqldb.One(tx.session, sqldb.JSON[policy.StartState], `SELECT body FROM start_states WHERE run = $1`, id)
		if err != nil {
			return err
		}
		// A later run's pull request line says whose commits this run found on the branch.
		outline := policy.StartState{Tip: start.Tip, Commits: idsOnly(start.Commits), Kept: idsOnly(start.Kept)}
		if err := tx.Exec(`UPDATE start_states SET body = $2 WHERE run = $1`, id, sqldb.JSONOf(outline)); err != nil {
			return err
		}
		for _, table := range bulkTables {
			if err := tx.Exec(`DELETE FROM `+table+` WHERE run = $1`, id); err != nil {
				return err
			}
		}
		if err := tx.Exec(`INSERT INTO pruned_runs VALUES ($1) ON CONFLICT DO NOTHING`, id); err != nil {
			return err
		}
	}
	return nil
}

var bulkTables = []string{"tips", "fetched_tips", "forwarded", "changed_copies", "reads", "approvals", "actions"}

func idsOnly(originals []policy.Original) []policy.Original {
	var ids []policy.Original
	for _, original := range originals {
		ids = append(ids, policy.Original{ID: original.ID})
	}
	return ids
}

// CheckNotPruned returns a refusal if too little is left of a run to judge its branch.
func (s session) CheckNotPruned(run api.RunID) error {
	pruned, err := sqldb.One(s, sqldb.Plain[bool], `SELECT EXISTS (SELECT 1 FROM pruned_runs WHERE run = $1)`, run)
	if err != nil {
		return err
	}
	if !pruned {
		return nil
	}
	return &policy.Refusal{
		Code:   policy.RunEnded,
		Reason: "run " + string(run) + " is old, and gitdoor audit prune has removed what it knew of its branch",
		Hints:  []string{"create a new run on the branch, and use that"},
	}
}

// CheckNotPruned returns a refusal if too little is left of a run to judge its branch.
func (s *Store) CheckNotPruned(ctx context.Context, run api.RunID) error {
	return s.read(ctx).CheckNotPruned(run)
}
