package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/door/lists"
)

// maxKept limits the list of kept entries, which is written in one transaction while pushes wait.
const maxKept = 250_000

// PruneOptions says what Prune removes, and where it goes.
type PruneOptions struct {
	Before   time.Time
	Archives string // the directory; on SQLite it is "archives" in the data directory by default
	DryRun   bool
	Progress func(stage PruneStage, done, total int64) // may be nil
}

// PruneStage is what a prune is busy with.
type PruneStage string

// The stages, in their order.
const (
	Archiving PruneStage = "archiving"
	Removing  PruneStage = "removing"
)

// Pruned says what one call of Prune did or, in a dry run, would do. The counts leave outcome entries out.
type Pruned struct {
	Archives []string `json:"archives"` // the files that hold what was removed
	Removed  int64    `json:"removed"`
	Kept     int64    `json:"kept"` // records that are old enough, and still needed
	Runs     int64    `json:"runs"` // whose bulk was removed
}

var errOtherPrune = errors.New("another prune is running; wait for it to end, and run this one again")

// Prune moves the records from before a time to an archive, while doors go on
// writing. Nothing is removed until the log has verified, the archive is durable
// and the prune is recorded. If it is stopped, the log still verifies, and the
// next call finishes the work.
func (s *Store) Prune(ctx context.Context, opts PruneOptions) (Pruned, error) {
	if opts.Before.After(time.Now()) {
		return Pruned{}, fmt.Errorf("%s is in the future; give a time that has passed", opts.Before.Format(time.RFC3339))
	}
	if opts.Archives == "" && s.onPostgres() && !opts.DryRun {
		return Pruned{}, errors.New("give --archives a directory that lasts: with PostgreSQL, data_dir may not")
	}
	opts.Archives = cmp.Or(opts.Archives, filepath.Join(s.opts.DataDir, "archives"))
	if opts.Progress == nil {
		opts.Progress = func(PruneStage, int64, int64) {}
	}
	p := &pruner{Store: s, PruneOptions: opts, result: Pruned{Archives: []string{}}}
	run := p.prune
	if opts.DryRun {
		run = p.count
	}
	err := run(ctx)
	return p.result, err
}

type pruner struct {
	*Store
	PruneOptions
	state  pruneState
	result Pruned
}

func (p *pruner) count(ctx context.Context) error {
	plan, err := p.plan(ctx, func(*auditRow) error { return nil })
	if err != nil {
		return err
	}
	p.result.Removed = plan.removed
	p.result.Kept = plan.keptRecords
	return p.pruneRuns(ctx)
}

func (p *pruner) prune(ctx context.Context) error {
	if err := os.MkdirAll(p.Archives, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(p.Archives, ".lock"))
	defer func() { _ = lock.Close() }()
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return errOtherPrune
	}
	if err := p.finishEarlier(ctx); err != nil {
		return err
	}
	if err := p.archiveAndRecord(ctx); err != nil {
		return err
	}
	if err := p.sweep(ctx); err != nil {
		return err
	}
	return p.pruneRuns(ctx)
}

// finishEarlier completes a prune that was stopped after its record.
func (p *pruner) finishEarlier(ctx context.Context) error {
	err := p.snapshot(ctx, func(db session) (err error) {
		p.state, err = db.readPruneState()
		return err
	})
	if err != nil {
		return err
	}
	if p.state.start == p.state.through {
		return nil
	}
	path, err := findArchive(p.Archives, p.state.through)
	if errors.Is(err, ErrNotFound) {
		path, err = p.archiveRest(ctx)
	}
	if err != nil {
		return err
	}
	after, err := checkArchive(ctx, path, p.state.through, nil)
	if err != nil {
		return fmt.Errorf("%w; move that file away, and what is left of its records is archived again", err)
	}
	if after.Seq > p.state.start.Seq {
		return fmt.Errorf("%s lacks records that are still to be removed; move that file away, and prune again", path)
	}
	p.result.Archives = append(p.result.Archives, path)
	if _, err := p.Verify(ctx, VerifyOptions{}); err != nil {
		return err
	}
	return p.sweep(ctx)
}

// archiveRest archives again what a stopped prune has yet to remove, since its file is gone.
func (p *pruner) archiveRest(ctx context.Context) (string, error) {
	archive, err := createArchive(p.Archives, p.state.start)
	if err != nil {
		return "", err
	}
	defer archive.discard()
	err = p.snapshot(ctx, func(db session) error {
		_, err := db.verify(VerifyOptions{visit: func(row *auditRow) error {
			if row.Seq <= p.state.start.Seq || row.Seq > p.state.through.Seq {
				return nil
			}
			return archive.add(row)
		}})
		return err
	})
	if err != nil {
		return "", err
	}
	name, err := archive.finish(ctx)
	return filepath.Join(p.Archives, name), err
}

func (p *pruner) archiveAndRecord(ctx context.Context) error {
	archive, err := createArchive(p.Archives, p.state.through)
	if err != nil {
		return err
	}
	defer archive.discard()
	plan, err := p.plan(ctx, archive.add)
	if err != nil {
		return err
	}
	if plan.earlier.position() != p.state.position() {
		return errOtherPrune
	}
	p.result.Kept = plan.keptRecords
	if plan.removed == 0 {
		return nil
	}
	place := "which earlier archives hold"
	if archive.through != archive.after {
		name, err := archive.finish(ctx)
		if err != nil {
			return fmt.Errorf("write the archive: %w", err)
		}
		p.result.Archives = append(p.result.Archives, filepath.Join(p.Archives, name))
		place = "archived in " + name
	}
	reason := fmt.Sprintf("%d records from before %s, %s; %d are kept",
		plan.removed, p.Before.UTC().Format(time.RFC3339), place, plan.keptRecords)
	return p.record(ctx, archive.through, plan.kept, reason)
}

// record puts the prune on the chain, which is what allows the sweep.
func (p *pruner) record(ctx context.Context, through Head, kept []keptEntry, reason string) error {
	encoded, err := binary.Append([]byte{}, binary.BigEndian, kept)
	if err != nil {
		return err
	}
	entry := audit.Entry{
		Record: api.Record{Kind: api.KindPrune, Action: "pruned", Reason: reason},
		Prune:  &audit.Prune{Through: through.String(), Kept: keptSum(encoded)},
	}
	start := p.state.start
	err = p.step(ctx, func(tx *Tx) error {
		if err := tx.appendEntries(&entry); err != nil {
			return err
		}
		return errors.Join(
			tx.index(&entry.Record),
			tx.exec(`DELETE FROM audit_prune`),
			tx.exec(`INSERT INTO audit_prune VALUES ($1, $2)`, entry.Seq, encoded),
			tx.exec(`DELETE FROM audit_start`),
			tx.exec(`INSERT INTO audit_start VALUES ($1, $2)`, start.Seq, start.Hash))
	})
	p.state = pruneState{record: entry.Seq, through: through, start: start, kept: kept}
	return err
}

// step makes one short change, and then leaves the database to the doors for as long
// again. SQLite has no queue: a door that finds it locked sleeps and tries again.
func (p *pruner) step(ctx context.Context, change func(*Tx) error) error {
	var began time.Time
	err := p.Update(ctx, func(tx *Tx) error {
		began = tx.Now
		position, err := tx.readPrunePosition()
		if err != nil {
			return err
		}
		if position != p.state.position() {
			return errOtherPrune
		}
		return change(tx)
	})
	if err != nil {
		return err
	}
	time.Sleep(time.Since(began))
	return nil
}

// prunePlan sorts the old entries into those that stay and those that go.
type prunePlan struct {
	earlier       pruneState
	before        time.Time
	neededRuns    map[api.RunID]bool
	neededRecords map[api.Seq]bool

	kept                 []keptEntry
	keptRecords, removed int64
}

// plan verifies the whole log, so that a prune never hides tampering. It passes
// to archive each old entry that is in no archive yet.
func (p *pruner) plan(ctx context.Context, archive func(*auditRow) error) (*prunePlan, error) {
	plan := &prunePlan{before: p.Before}
	reachedNew := false // Older times can follow a clock record, and an archive must have no holes.
	visit := func(row *auditRow) error {
		archived := row.Seq <= plan.earlier.through.Seq
		reachedNew = reachedNew || !archived && !row.entry.Time.Before(p.Before)
		if reachedNew {
			return nil
		}
		err := plan.add(row, archived)
		if err != nil {
			return err
		}
		if archived {
			return nil
		}
		return archive(row)
	}
	err := p.snapshot(ctx, func(db session) error {
		if err := plan.readNeeded(db); err != nil {
			return err
		}
		progress := func(done, total int64) { p.Progress(Archiving, done, total) }
		_, err := db.verify(VerifyOptions{Progress: progress, visit: visit})
		return err
	})
	return plan, err
}

func (plan *prunePlan) readNeeded(db session) (err error) {
	plan.earlier, err = db.readPruneState()
	if err != nil {
		return err
	}
	plan.neededRuns, err = db.unfinishedRuns()
	if err != nil {
		return err
	}
	unsettled, err := list(db, plainColumn[api.Seq], `SELECT seq FROM audit_pending UNION ALL
		SELECT settles FROM audit WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%'`)
	plan.neededRecords = lists.Set(unsettled)
	return err
}

func (plan *prunePlan) add(row *auditRow, archived bool) error {
	entry := &row.entry
	stays := plan.neededRecords[entry.Settles]
	if entry.Settles == 0 {
		stays = plan.neededRecords[entry.Seq] || plan.neededRuns[entry.Run] || !entry.Time.Before(plan.before)
		if stays {
			plan.neededRecords[entry.Seq] = true // so that its outcome stays too
			plan.keptRecords++
		} else {
			plan.removed++
		}
	}
	if stays || archived {
		plan.kept = append(plan.kept, keptEntry{row.Seq, audit.Link(row.Hash, row.body), !stays})
	}
	if len(plan.kept) > maxKept && !archived {
		return fmt.Errorf("more than %d old entries belong to runs that are live, unrewritten or escaped; "+
			"end and rewrite those runs, or prune before %s", maxKept, entry.Time.Format(time.RFC3339))
	}
	return nil
}
