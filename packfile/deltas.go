package packfile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gitdoor/gitdoor/oid"
)

// resolver applies a scanned pack's deltas. Each tree of deltas goes to one worker.
type resolver struct {
	*forest
	pack    *Pack
	kept    *keptDeltas
	limits  Limits
	d       *decoder // the calling goroutine's
	fail    context.CancelCauseFunc
	workers int

	mu           sync.Mutex // guards pack.outside and outsideBytes
	outsideBytes int64
}

func (rs *resolver) resolveDeltas(refresh func(context.Context) error) error {
	// Workers write the bases of REF_DELTAs, so the roots are picked beforehand.
	var roots []int32
	for row := range rs.entries {
		if e := &rs.entries[row]; e.base == noBase && (e.weight > 0 || rs.refsOn(e.id) != nil) {
			roots = append(roots, int32(row))
		}
	}
	if err := rs.each(len(roots), func(d *decoder, i int) error { return rs.fromPack(d, roots[i]) }); err != nil {
		return err
	}
	for {
		if err := rs.each(len(rs.refs), rs.fromStore); err != nil {
			return err
		}
		id, missing := rs.missingBase()
		if !missing {
			return nil
		}
		if refresh == nil {
			return &MissingBaseError{ID: id}
		}
		if err := refresh(rs.d.ctx); err != nil {
			return fmt.Errorf("refresh the bases: %w", err)
		}
		refresh = nil
	}
}

// each runs n jobs on the calling goroutine and on what helpers are free.
// The first failure stops them all.
func (rs *resolver) each(n int, job func(*decoder, int) error) error {
	var next atomic.Int64
	work := func(d *decoder) {
		for i := int(next.Add(1)) - 1; i < n && d.ctx.Err() == nil; i = int(next.Add(1)) - 1 {
			if err := job(d, i); err != nil {
				rs.fail(err)
			}
		}
	}
	var running sync.WaitGroup
	for i := 1; i < min(n, rs.workers) && helpers.TryAcquire(1); i++ {
		running.Go(func() {
			defer helpers.Release(1)
			d := newDecoder(rs.d.ctx, rs.d.dir)
			defer d.release()
			work(d)
		})
	}
	work(rs.d)
	running.Wait()
	return context.Cause(rs.d.ctx)
}

// fromPack resolves the deltas on a plain entry.
func (rs *resolver) fromPack(d *decoder, row int32) error {
	if err := rs.pack.openRow(d, row); err != nil {
		return err
	}
	base, err := d.build(d.kind, nil)
	if err != nil {
		return err
	}
	return rs.descend(d, base, rs.take(row))
}

// fromStore resolves the deltas on the base of refs[i], if they still wait and the store has it.
func (rs *resolver) fromStore(d *decoder, i int) error {
	if rs.pack.bases == nil || !rs.waiting(i) {
		return nil
	}
	id := rs.refs[i].base
	base, err := rs.pack.bases.load(d, id)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	defer base.release()
	refs := rs.takeRefs(id)
	if refs == nil {
		return nil
	}
	if err := rs.noteOutside(id, base.size); err != nil {
		return err
	}
	return rs.descend(d, base, children{refs: refs})
}

func (rs *resolver) noteOutside(id oid.ID, size int64) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.pack.outside = append(rs.pack.outside, id)
	rs.outsideBytes += size
	return LimitInflatedBytes.check(rs.outsideBytes, rs.limits.InflatedBytes)
}

// descend resolves the deltas on base, and those on them. It releases base.
func (rs *resolver) descend(d *decoder, base *content, on children) error {
	type level struct {
		base  *content
		on    children
		next  int
		depth int32
	}
	var stack []level
	defer func() {
		base.release()
		for _, l := range stack {
			l.base.release()
		}
	}()
	if on.len() > 0 {
		stack = append(stack, level{base: base, on: on, depth: 1})
	}
	for len(stack) > 0 {
		top := &stack[len(stack)-1]
		row, depth := top.on.row(top.next), top.depth
		if err := rs.limits.checkDepth(depth); err != nil {
			return err
		}
		result, onResult, err := rs.apply(d, row, top.base)
		if err != nil {
			return entryError(rs.entries[row].offset, err)
		}
		if top.next++; top.next == top.on.len() {
			top.base.release()
			stack = stack[:len(stack)-1]
		} else if onResult.len() > 0 {
			top.base.rest()
		}
		if onResult.len() == 0 {
			result.release()
		} else {
			stack = append(stack, level{base: result, on: onResult, depth: depth + 1})
		}
	}
	return nil
}

// apply resolves one delta. It returns the deltas on the result, and the result if there are any.
func (rs *resolver) apply(d *decoder, row int32, base *content) (result *content, on children, err error) {
	e := &rs.entries[row]
	if err := rs.open(d, row); err != nil {
		return nil, on, err
	}
	e.kind = base.kind
	// A large result is only hashed, and made again if its id turns out to be a base.
	if e.weight > 0 || e.size <= largestCached {
		if result, e.id, err = d.buildAndName(e.kind, base); err == nil {
			rs.pack.precache(e.offset, result)
		}
	} else {
		e.id, err = d.streamAndName(e.kind, base)
	}
	if err != nil {
		return nil, on, err
	}
	if on = rs.take(row); on.len() > 0 && result == nil {
		if err = rs.open(d, row); err == nil {
			result, err = d.build(e.kind, base)
		}
	}
	return result, on, err
}

func (rs *resolver) open(d *decoder, row int32) error {
	if rs.kept.open(d, row, rs.entries[row].size) {
		return nil
	}
	return rs.pack.openRow(d, row)
}

// preferSentBases handles a base that was taken from the store and then turned
// up among the resolved deltas. The installed pack can hold it only once, so
// the chains must be sound when they run through the copy that was sent.
func (rs *resolver) preferSentBases() error {
	p := rs.pack
	before := len(p.outside)
	p.outside = slices.DeleteFunc(p.outside, func(id oid.ID) bool {
		row, sent := p.rowOf(id)
		if sent {
			rs.attach(rs.refsOn(id), row)
		}
		return sent
	})
	if len(p.outside) == before {
		return nil
	}
	return p.checkChains(rs.limits)
}
