package packfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
)

// Options says where and against what a pack is resolved.
type Options struct {
	// Dir is the quarantine. It exists, is private to this pack, and is removed by the caller.
	Dir string
	// Bases holds what a thin pack leaves out. It may be nil.
	Bases  *Store
	Limits Limits
	// Refresh, if set, is called at most once, when a base is in neither the
	// pack nor Bases. It reloads Bases, and resolution goes on.
	Refresh func(context.Context) error
	// Budget is where the pack's memory comes from, until it is closed. Nil means DefaultBudget.
	Budget *Budget
}

// Resolve reads one pack from r, to EOF, and computes the id of every object in
// it. At a limit or a malformed entry it returns at once and leaves the rest of r unread.
//
// Only the calling goroutine reads r, so the caller may drain it afterwards.
// The end of ctx stops all work promptly, but cannot interrupt a Read of r that
// blocks: give r a deadline. The caller closes the Pack.
func Resolve(ctx context.Context, r io.Reader, o Options) (*Pack, error) {
	if o.Dir == "" {
		return nil, errors.New("resolve a pack: no quarantine directory")
	}
	spool, err := os.CreateTemp(o.Dir, "pack-")
	if err != nil {
		return nil, fmt.Errorf("spool the pack: %w", err)
	}
	budget := cmp.Or(o.Budget, DefaultBudget)
	p := &Pack{
		raw:    rawPack{spool: spool},
		dir:    o.Dir,
		bases:  o.Bases,
		budget: budget,
		cache:  &packCache{shared: budget.cache},
	}
	if err := p.resolve(ctx, r, o.Limits.withDefaults(), o.Refresh); err != nil {
		_ = p.Close()
		return nil, formatErrorAs(ErrMalformed, err)
	}
	return p, nil
}

func (p *Pack) resolve(ctx context.Context, in io.Reader, limits Limits, refresh func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := newDecoder(ctx, p.budget, p.dir)
	defer d.release()

	s := &scanner{d: d, pack: p, limits: limits, journal: journal{dir: p.dir}}
	defer s.journal.remove()
	if err := s.scan(in); err != nil {
		return err
	}

	release, err := p.budget.reserveTable(ctx, s.count)
	if err != nil {
		return err
	}
	p.releaseTable = release
	tree, err := buildDeltaTree(s)
	if err != nil {
		return err
	}

	r := &resolver{tree: tree, pack: p, limits: limits, d: d, cancel: cancel, workers: usefulWorkers(s)}
	if err := r.resolveDeltas(refresh); err != nil {
		return err
	}
	if err := p.sortByID(); err != nil {
		return err
	}
	return r.preferSentBases()
}

// usefulWorkers returns how many goroutines the scanned pack's deltas can keep busy.
func usefulWorkers(s *scanner) int {
	const (
		bytesPerWorker = 256 << 10 // hashing this much repays the start of a goroutine
		bytesPerDelta  = 4 << 10   // opening a delta costs about as much as hashing this
	)
	work := s.patchedBytes + bytesPerDelta*(s.ofsDeltas+s.refDeltas)
	return int(min(1+work/bytesPerWorker, int64(runtime.GOMAXPROCS(0))))
}
