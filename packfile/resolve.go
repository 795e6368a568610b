package packfile

import (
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
}

// Resolve reads one pack from r, to EOF, and names every object in it. At a
// limit or a malformed entry it returns at once and leaves the rest of r unread.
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
	p := &Pack{dir: o.Dir, bases: o.Bases, serial: packSerial.Add(1), raw: original{spool: spool}}
	o.Limits = o.Limits.withDefaults()
	if err := p.resolve(ctx, r, o); err != nil {
		_ = p.Close()
		return nil, blame(ErrMalformed, err)
	}
	return p, nil
}

func (p *Pack) resolve(ctx context.Context, r io.Reader, o Options) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := newDecoder(ctx, o.Dir)
	defer d.release()
	s := &scanner{d: d, pack: p, limits: o.Limits, journal: journal{dir: o.Dir}, prefetch: prefetcher{bases: o.Bases}}
	defer s.journal.discard()
	defer s.kept.release()
	if err := s.scan(r); err != nil {
		return err
	}
	if err := p.room.reserve(ctx, s.count); err != nil {
		return err
	}
	f, err := plant(s)
	if err != nil {
		return err
	}
	// A goroutine pays for itself after about this much hashing.
	const bytesPerWorker, bytesPerDelta = 256 << 10, 4 << 10
	work := s.patchedBytes + bytesPerDelta*(s.ofsDeltas+s.refDeltas)
	rs := &resolver{
		forest: f, kept: &s.kept, pack: p, limits: o.Limits, d: d, fail: fail,
		workers: int(min(1+work/bytesPerWorker, int64(runtime.GOMAXPROCS(0)))),
	}
	if err := rs.resolveDeltas(o.Refresh); err != nil {
		return err
	}
	if err := p.sortByID(); err != nil {
		return err
	}
	return rs.preferSentBases()
}
