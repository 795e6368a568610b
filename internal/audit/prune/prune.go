// Package prune moves the audit log's old entries to archives, while doors go on writing. Start at [Run].
// It changes the database only through the store's Update.
package prune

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
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// maxKept limits the list of kept entries, which is written in one transaction while pushes wait.
const maxKept = 250_000

// Options says what a prune removes, and where it goes.
type Options struct {
	Before   time.Time
	Archives string // the directory; on SQLite it is "archives" in the data directory by default
	DryRun   bool
	Progress func(stage Stage, done, total int64) // may be nil
}

// Stage is what a prune is busy with.
type Stage string

// The stages, in their order.
const (
	Archiving Stage = "archiving"
	Removing  Stage = "removing"
)

// Result says what one prune did or, in a dry run, would do. The counts leave outcome entries out.
type Result struct {
	Archives []string `json:"archives"` // the files that hold what was removed
	Removed  int64    `json:"removed"`
	Kept     int64    `json:"kept"` // records that are old enough, and still needed
	Runs     int64    `json:"runs"` // whose bulk was removed
	// Unsent is set if the prune stopped early, at a record that a webhook's receiver has not had.
	Unsent bool `json:"unsent,omitempty"`
}

var errOtherPrune = errors.New("another prune is running; wait for it to end, and run this one again")

// Run moves the records from before a time to an archive, while doors go on
// writing. Nothing is removed until the log has verified, the archive is durable
// and the prune is recorded. If it is stopped, the log still verifies, and the
// next call finishes the work.
func Run(ctx context.Context, s *store.Store, opts Options) (Result, error) {
	if opts.Before.After(time.Now()) {
		return Result{}, fmt.Errorf("%s is in the future; give a time that has passed", opts.Before.Format(time.RFC3339))
	}
	if opts.Archives == "" && s.DB.Dialect == sqldb.Postgres && !opts.DryRun {
		return Result{}, errors.New("give --archives a directory that lasts: with PostgreSQL, data_dir may not")
	}
	opts.Archives = cmp.Or(opts.Archives, filepath.Join(s.DataDir(), "archives"))
	if opts.Progress == nil {
		opts.Progress = func(Stage, int64, int64) {}
	}
	p := &pruner{Store: s, Options: opts, result: Result{Archives: []string{}}}
	run := p.prune
	if opts.DryRun {
		run = p.count
	}
	err := run(ctx)
	return p.result, err
}

type pruner struct {
	*store.Store
	Options
	state  verify.PruneState
	result Result
}

func (p *pruner) count(ctx context.Context) error {
	plan, err := p.plan(ctx, func(*verify.Row) error { return nil })
	if err != nil {
		return err
	}
	p.result.Removed = plan.removed
	p.result.Kept = plan.keptRecords
	return p.trimRuns(ctx)
}

func (p *pruner) prune(ctx context.Context) error {
	restored, err := p.IsRestored(ctx)
	if err != nil {
		return err
	}
	if restored { // Collectors rely on the restore's record being the first after the backup's.
		return errors.New("this store is a backup on which no door has started; start one, and then prune")
	}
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
	return p.trimRuns(ctx)
}

// finishEarlier completes a prune that was stopped after its record.
func (p *pruner) finishEarlier(ctx context.Context) error {
	err := p.DB.Snapshot(ctx, func(db sqldb.Session) (err error) {
		p.state, err = verify.ReadPruneState(db)
		return err
	})
	if err != nil {
		return err
	}
	if p.state.Start == p.state.Through {
		return nil
	}
	path, err := verify.FindArchive(p.Archives, p.state.Through)
	if errors.Is(err, sqldb.ErrNotFound) {
		path, err = p.archiveRest(ctx)
	}
	if err != nil {
		return err
	}
	after, err := verify.CheckArchive(ctx, path, p.state.Through, nil)
	if err != nil {
		return fmt.Errorf("%w; move that file away, and what is left of its records is archived again", err)
	}
	if after.Seq > p.state.Start.Seq {
		return fmt.Errorf("%s lacks records that are still to be removed; move that file away, and prune again", path)
	}
	p.result.Archives = append(p.result.Archives, path)
	if _, err := verify.Log(ctx, p.DB, verify.Options{}); err != nil {
		return err
	}
	return p.sweep(ctx)
}

// archiveRest archives again what a stopped prune has yet to remove, since its file is gone.
func (p *pruner) archiveRest(ctx context.Context) (string, error) {
	archive, err := createArchive(p.Archives, p.state.Start)
	if err != nil {
		return "", err
	}
	defer archive.discard()
	err = p.DB.Snapshot(ctx, func(db sqldb.Session) error {
		_, err := verify.Snapshot(db, verify.Options{Visit: func(row *verify.Row) error {
			if row.Seq <= p.state.Start.Seq || row.Seq > p.state.Through.Seq {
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
	archive, err := createArchive(p.Archives, p.state.Through)
	if err != nil {
		return err
	}
	defer archive.discard()
	plan, err := p.plan(ctx, archive.add)
	if err != nil {
		return err
	}
	if plan.earlier.Position() != p.state.Position() {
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
func (p *pruner) record(ctx context.Context, through audit.Head, kept []verify.KeptEntry, reason string) error {
	encoded, err := binary.Append([]byte{}, binary.BigEndian, kept)
	if err != nil {
		return err
	}
	entry := audit.Entry{
		Record: api.Record{Kind: api.KindPrune, Action: "pruned", Reason: reason},
		Prune:  &audit.Prune{Through: through.String(), Kept: verify.KeptSum(encoded)},
	}
	start := p.state.Start
	err = p.step(ctx, func(tx *store.Tx) error {
		if err := tx.AppendAll(&entry); err != nil {
			return err
		}
		return errors.Join(
			tx.Exec(`DELETE FROM audit_prune`),
			tx.Exec(`INSERT INTO audit_prune VALUES ($1, $2)`, entry.Seq, encoded),
			tx.Exec(`DELETE FROM audit_start`),
			tx.Exec(`INSERT INTO audit_start VALUES ($1, $2)`, start.Seq, start.Hash))
	})
	p.state = verify.PruneState{Record: entry.Seq, Through: through, Start: start, Kept: kept}
	return err
}

// step makes one short change, and then leaves the database to the doors for as long
// again. SQLite has no queue: a door that finds it locked sleeps and tries again.
func (p *pruner) step(ctx context.Context, change func(*store.Tx) error) error {
	var began time.Time
	err := p.Update(ctx, func(tx *store.Tx) error {
		began = tx.Now
		position, err := verify.ReadPrunePosition(tx.Session)
		if err != nil {
			return err
		}
		if position != p.state.Position() {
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
	earlier       verify.PruneState
	before        time.Time
	sent          api.Seq // to every webhook
	neededRuns    map[api.RunID]bool
	neededRecords map[api.Seq]bool

	kept                 []verify.KeptEntry
	keptRecords, removed int64
}

// plan verifies the whole log, so that a prune never hides tampering. It passes
// to archive each old entry that is in no archive yet.
func (p *pruner) plan(ctx context.Context, archive func(*verify.Row) error) (*prunePlan, error) {
	plan := &prunePlan{before: p.Before}
	reachedNew := false // Older times can follow a clock record, and an archive must have no holes.
	visit := func(row *verify.Row) error {
		archived := row.Seq <= plan.earlier.Through.Seq
		reachedNew = reachedNew || !archived && !row.Entry.Time.Before(p.Before)
		if reachedNew {
			return nil
		}
		if !archived && row.Seq > plan.sent {
			p.result.Unsent = true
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
	err := p.DB.Snapshot(ctx, func(db sqldb.Session) error {
		if err := plan.readNeeded(db); err != nil {
			return err
		}
		progress := func(done, total int64) { p.Progress(Archiving, done, total) }
		_, err := verify.Snapshot(db, verify.Options{Progress: progress, Visit: visit})
		return err
	})
	return plan, err
}

func (plan *prunePlan) readNeeded(db sqldb.Session) (err error) {
	plan.earlier, err = verify.ReadPruneState(db)
	if err != nil {
		return err
	}
	plan.sent, err = store.SentToWebhooks(db)
	if err != nil {
		return err
	}
	plan.neededRuns, err = store.UnfinishedRuns(db)
	if err != nil {
		return err
	}
	unsettled, err := sqldb.List(db, sqldb.Plain[api.Seq], `SELECT seq FROM audit_pending UNION ALL
		SELECT settles FROM audit WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%'`)
	if err != nil {
		return err
	}
	// The next change of config is told from the last, and no archive has what a restore lost.
	lasting, err := search.Lasting(db)
	plan.neededRecords = lists.Set(append(unsettled, lasting...))
	return err
}

func (plan *prunePlan) add(row *verify.Row, archived bool) error {
	entry := &row.Entry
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
		plan.kept = append(plan.kept, verify.KeptEntry{Seq: row.Seq, Sum: audit.Link(row.Hash, row.Body), Leaving: !stays})
	}
	if len(plan.kept) > maxKept && !archived {
		return fmt.Errorf("more than %d old entries belong to runs that are live, unrewritten or escaped; "+
			"end and rewrite those runs, or prune before %s", maxKept, entry.Time.Format(time.RFC3339))
	}
	return nil
}
