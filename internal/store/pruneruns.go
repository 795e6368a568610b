package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

// runsPerStep is how many runs lose their bulk in one step of a prune.
const runsPerStep = 32

// unfinishedRuns returns the runs of which a prune removes nothing: those that are
// live, await a rewrite or an outcome, or have an escaped commit.
func (s session) unfinishedRuns() (map[api.RunID]bool, error) {
	runs, err := list(s, plainColumn[api.RunID], `SELECT id FROM runs WHERE ended = 0 AND expires_at > $1
		UNION SELECT run FROM unrewritten UNION SELECT run FROM escaped`, time.Now().UnixMicro())
	if err != nil {
		return nil, err
	}
	pending, err := list(s, recordColumn, selectPending)
	for _, record := range pending {
		if record.Run != "" {
			runs = append(runs, record.Run)
		}
	}
	return lists.Set(runs), err
}

// pruneRuns removes the bulk of the runs that were over before the time. Their rows
// in runs and their recorded commits stay: a later merge of one is still an escape.
func (p *pruner) pruneRuns(ctx context.Context) error {
	unfinished, err := p.read(ctx).unfinishedRuns()
	if err != nil {
		return err
	}
	for after := int64(0); ; {
		runs, err := list(p.read(ctx), runColumns, selectRuns+`serial > $1
			AND NOT EXISTS (SELECT 1 FROM pruned_runs WHERE run = runs.id) ORDER BY serial LIMIT $2`, after, runsPerStep)
		if err != nil {
			return err
		}
		if len(runs) == 0 {
			return nil
		}
		after = runs[len(runs)-1].Serial
		runs = slices.DeleteFunc(runs, func(run Run) bool {
			return unfinished[run.ID] || !run.overAt().Before(p.Before)
		})
		if len(runs) > 0 && !p.DryRun {
			if err := p.step(ctx, func(tx *Tx) error { return tx.removeBulk(runs) }); err != nil {
				return err
			}
		}
		p.result.Runs += int64(len(runs))
	}
}

// overAt is when the run's token stopped working, or will.
func (r *Run) overAt() time.Time {
	if r.EndedAt.IsZero() {
		return r.ExpiresAt
	}
	return r.EndedAt
}

func (tx *Tx) removeBulk(runs []Run) error {
	for i := range runs {
		id := runs[i].ID
		start, err := one(tx.session, jsonColumn[policy.StartState], `SELECT body FROM start_states WHERE run = $1`, id)
		if err != nil {
			return err
		}
		// A later run's pull request line says whose commits this run found on the branch.
		outline := policy.StartState{Tip: start.Tip, Commits: idsOnly(start.Commits), Kept: idsOnly(start.Kept)}
		err = errors.Join(
			tx.exec(`UPDATE start_states SET body = $2 WHERE run = $1`, id, jsonOf(outline)),
			// The next run on the branch must not trust what this one knew to be forged.
			tx.exec(`DELETE FROM tips WHERE run = $1 AND kind <> $2`, id, PushedByBot),
			tx.exec(`DELETE FROM reads WHERE run = $1`, id),
			tx.exec(`DELETE FROM approvals WHERE run = $1`, id),
			tx.exec(`DELETE FROM actions WHERE run = $1`, id),
			tx.exec(`INSERT INTO pruned_runs VALUES ($1) ON CONFLICT DO NOTHING`, id))
		if err != nil {
			return err
		}
	}
	return nil
}

func idsOnly(originals []policy.Original) []policy.Original {
	var ids []policy.Original
	for _, original := range originals {
		ids = append(ids, policy.Original{ID: original.ID})
	}
	return ids
}

// CheckNotPruned returns a refusal if too little is left of a run to judge its branch.
func (s session) CheckNotPruned(run api.RunID) error {
	pruned, err := one(s, plainColumn[bool], `SELECT EXISTS (SELECT 1 FROM pruned_runs WHERE run = $1)`, run)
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
