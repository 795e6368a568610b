package prune

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// One step of a prune takes this much at most, since pushes wait for it.
const (
	maxStepRows  = 512
	maxStepBytes = 512 << 10
)

// sweep removes the archived entries that are not kept, oldest first. Each step
// leaves a log that verifies.
func (p *pruner) sweep(ctx context.Context) error {
	for done := api.Seq(0); done < p.state.Through.Seq; {
		rows, err := readRows(p.DB.Read(ctx), done, p.state.Through.Seq)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return nil
		}
		batch := newSweepBatch(p.state, rows)
		if len(batch.seqs) > 0 || batch.start != p.state.Start {
			if err := p.step(ctx, batch.apply); err != nil {
				return err
			}
		}
		p.state.Start = batch.start
		p.result.Removed += batch.records
		done = rows[len(rows)-1].Seq
		p.Progress(Removing, int64(done), int64(p.state.Through.Seq))
	}
	return nil
}

var errStepFull = errors.New("the step is full")

// readRows returns one step's worth of the entries after one and up to another.
func readRows(s sqldb.Session, after, last api.Seq) ([]verify.Row, error) {
	var rows []verify.Row
	var row verify.Row
	size := 0
	err := s.Each(`SELECT seq, hash, body FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3`,
		[]any{after, last, maxStepRows}, []any{&row.Seq, &row.Hash, &row.Body}, func() (err error) {
			row.Entry, err = audit.Decode(row.Body)
			if err != nil {
				return &verify.BrokenError{Seq: row.Seq, Fault: "was changed: it cannot be read"}
			}
			rows = append(rows, row)
			size += len(row.Body)
			if size >= maxStepBytes {
				return errStepFull
			}
			return nil
		})
	if errors.Is(err, errStepFull) {
		return rows, nil
	}
	return rows, err
}

// sweepBatch is one step's changes, worked out before the database is locked.
type sweepBatch struct {
	start   audit.Head
	seqs    []api.Seq
	records int64
	index   search.Removal
	totals  rollup.Totals // of the entries that start moves past, which the rollups no longer count
}

func newSweepBatch(state verify.PruneState, rows []verify.Row) *sweepBatch {
	b := &sweepBatch{start: state.Start, index: search.Removal{}, totals: rollup.New()}
	for i := range rows {
		row := &rows[i]
		if row.Seq > b.start.Seq {
			b.start = row.Head
			b.totals.Count(&row.Entry.Record)
		}
		if state.Keeps(row.Seq) {
			continue
		}
		b.seqs = append(b.seqs, row.Seq)
		if row.Entry.Settles == 0 {
			b.records++
			b.index.Add(&row.Entry.Record)
		}
	}
	return b
}

func (b *sweepBatch) apply(tx *store.Tx) error {
	// The start moves first, because the trigger lets nothing after it be deleted.
	if err := tx.Exec(`UPDATE audit_start SET seq = $1, hash = $2`, b.start.Seq, b.start.Hash); err != nil {
		return err
	}
	if len(b.seqs) > 0 {
		err := tx.Exec(`DELETE FROM audit WHERE seq IN (SELECT n FROM `+tx.Numbers()+`)`, sqldb.JSONOf(b.seqs))
		if err != nil {
			return err
		}
	}
	if err := b.index.Apply(tx.Session); err != nil {
		return err
	}
	return b.totals.Subtract(tx.Session)
}

// trimRuns removes the bulk of the runs that were over before the time.
func (p *pruner) trimRuns(ctx context.Context) error {
	const runsPerStep = 32
	unfinished, err := store.UnfinishedRuns(p.DB.Read(ctx))
	if err != nil {
		return err
	}
	for after := int64(0); ; {
		runs, err := p.UntrimmedRuns(ctx, after, runsPerStep)
		if err != nil {
			return err
		}
		if len(runs) == 0 {
			return nil
		}
		after = runs[len(runs)-1].Serial
		runs = slices.DeleteFunc(runs, func(run *store.Run) bool {
			return unfinished[run.ID] || !run.OverAt().Before(p.Before)
		})
		if len(runs) > 0 && !p.DryRun {
			if err := p.step(ctx, func(tx *store.Tx) error { return tx.TrimRuns(runs) }); err != nil {
				return err
			}
		}
		p.result.Runs += int64(len(runs))
	}
}
