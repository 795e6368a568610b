package packfile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gitdoor/gitdoor/oid"
)

// resolver applies a scanned pack's deltas. A base and all its descendants go to one worker.
type resolver struct {
	tree    *deltaTree
	pack    *Pack
	limits  Limits
	d       *decoder // the calling goroutine's
	cancel  context.CancelCauseFunc
	workers int

	mu            sync.Mutex // guards pack.externalBases and externalBytes
	externalBytes int64
}

// resolveDeltas resolves the deltas on the pack's own objects, and then those on the store's.
func (r *resolver) resolveDeltas(refresh func(context.Context) error) error {
	roots := r.roots()
	err := r.runJobs(len(roots), func(d *decoder, i int) error { return r.resolveOnPackBase(d, roots[i]) })
	if err != nil {
		return err
	}
	err = r.resolveOnStoreBases()
	if _, missing := errors.AsType[*MissingBaseError](err); !missing || refresh == nil {
		return err
	}
	if err := refresh(r.d.ctx); err != nil {
		return fmt.Errorf("refresh the bases: %w", err)
	}
	return r.resolveOnStoreBases()
}

// roots returns the rows of the entries that are no deltas and have children.
// It must run before the workers, which change the table.
func (r *resolver) roots() []int32 {
	var roots []int32
	for row := range r.pack.entries {
		e := &r.pack.entries[row]
		if e.base != noBase {
			continue
		}
		if e.descendants > 0 || r.tree.refDeltasOn(e.id) != nil {
			roots = append(roots, int32(row))
		}
	}
	return roots
}

// runJobs runs n jobs on the calling goroutine, and on as many more as the
// budget can spare. The first failure stops them all.
func (r *resolver) runJobs(n int, job func(d *decoder, i int) error) error {
	var started atomic.Int64
	work := func(d *decoder) {
		for d.ctx.Err() == nil {
			i := int(started.Add(1)) - 1
			if i >= n {
				return
			}
			if err := job(d, i); err != nil {
				r.cancel(err)
			}
		}
	}
	budget := r.pack.budget
	var running sync.WaitGroup
	for range min(n, r.workers) - 1 {
		if !budget.workers.TryAcquire(1) {
			break
		}
		running.Go(func() {
			defer budget.workers.Release(1)
			d := newDecoder(r.d.ctx, budget, r.pack.dir)
			defer d.release()
			work(d)
		})
	}
	work(r.d)
	running.Wait()
	return context.Cause(r.d.ctx)
}

// resolveOnPackBase resolves the descendants of an entry that is no delta.
func (r *resolver) resolveOnPackBase(d *decoder, row int32) error {
	if err := r.pack.openRow(d, row); err != nil {
		return err
	}
	base, err := d.build(d.kind, nil)
	if err != nil {
		return err
	}
	return r.resolveDescendants(d, base, r.tree.claimChildren(row))
}

// resolveOnStoreBases resolves the remaining deltas, or returns a MissingBaseError.
func (r *resolver) resolveOnStoreBases() error {
	if err := r.runJobs(len(r.tree.refDeltas), r.resolveOnStoreBase); err != nil {
		return err
	}
	if id, missing := r.tree.missingBase(); missing {
		return &MissingBaseError{ID: id}
	}
	return nil
}

// resolveOnStoreBase resolves the descendants of the base of refDeltas[i], if
// they are still unresolved and the store has that base.
func (r *resolver) resolveOnStoreBase(d *decoder, i int) error {
	if r.pack.bases == nil || !r.tree.needsBase(i) {
		return nil
	}
	id := r.tree.refDeltas[i].base
	base, err := r.pack.bases.load(d, id)
	if errors.Is(err, ErrNotFound) {
		return nil // another delta of the pack may yet give it
	}
	if err != nil {
		return err
	}
	defer base.release()
	deltas := r.tree.claimRefDeltas(id)
	if deltas == nil {
		return nil
	}
	if err := r.addExternalBase(id, base.size); err != nil {
		return err
	}
	return r.resolveDescendants(d, base, children{refDeltas: deltas})
}

func (r *resolver) addExternalBase(id oid.ID, size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pack.externalBases = append(r.pack.externalBases, id)
	r.externalBytes += size
	return LimitInflatedBytes.check(r.externalBytes, r.limits.InflatedBytes)
}

// resolveDescendants resolves base's children, and theirs, depth first. It releases base.
func (r *resolver) resolveDescendants(d *decoder, base *content, deltas children) error {
	type level struct {
		base     *content
		children children
		next     int   // the child to resolve next
		depth    int32 // of the children
	}
	var stack []level
	defer func() {
		base.release()
		for _, l := range stack {
			l.base.release()
		}
	}()
	if deltas.len() > 0 {
		stack = append(stack, level{base: base, children: deltas, depth: 1})
	}
	for len(stack) > 0 {
		top := &stack[len(stack)-1]
		row := top.children.row(top.next)
		top.next++
		depth := top.depth
		if err := r.limits.checkDepth(depth); err != nil {
			return err
		}
		result, grandchildren, err := r.applyDelta(d, row, top.base)
		if err != nil {
			return entryError(r.pack.entries[row].offset, err)
		}

		if top.next == top.children.len() {
			top.base.release()
			stack = stack[:len(stack)-1]
		} else if grandchildren.len() > 0 {
			top.base.closeFile()
		}
		if grandchildren.len() == 0 {
			result.release()
			continue
		}
		stack = append(stack, level{base: result, children: grandchildren, depth: depth + 1})
	}
	return nil
}

// applyDelta resolves one delta, and claims its children. If it has none, the result may be nil.
func (r *resolver) applyDelta(d *decoder, row int32, base *content) (*content, children, error) {
	if err := r.pack.openRow(d, row); err != nil {
		return nil, children{}, err
	}
	e := &r.pack.entries[row]
	e.kind = base.kind
	if e.descendants == 0 && e.size > maxCachedObject {
		return r.applyLargeDelta(d, row, base)
	}
	result, id, err := d.buildAndHash(e.kind, base)
	if err != nil {
		return nil, children{}, err
	}
	e.id = id
	r.pack.precache(e.offset, result)
	return result, r.tree.claimChildren(row), nil
}

// applyLargeDelta only hashes the open delta's result, which no OFS_DELTA needs.
// If its id turns out to be the base of a REF_DELTA, it applies the delta again.
func (r *resolver) applyLargeDelta(d *decoder, row int32, base *content) (*content, children, error) {
	id, err := d.streamAndHash(base.kind, base)
	if err != nil {
		return nil, children{}, err
	}
	r.pack.entries[row].id = id
	deltas := r.tree.claimChildren(row)
	if deltas.len() == 0 {
		return nil, children{}, nil
	}
	if err := r.pack.openRow(d, row); err != nil {
		return nil, children{}, err
	}
	result, err := d.build(base.kind, base)
	return result, deltas, err
}

// preferSentBases handles a base that was taken from the store and then turned
// up among the resolved deltas. The installed pack can hold it only once, so
// the chains must be sound when they run through the copy that was sent.
func (r *resolver) preferSentBases() error {
	p := r.pack
	var external []oid.ID
	for _, id := range p.externalBases {
		if row, sent := p.rowOf(id); sent {
			r.tree.setBase(r.tree.refDeltasOn(id), row)
		} else {
			external = append(external, id)
		}
	}
	if len(external) == len(p.externalBases) {
		return nil
	}
	p.externalBases = external
	return p.checkChains(r.limits)
}
