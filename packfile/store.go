package packfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// Store reads a directory of packs, such as a repository's objects/pack. It
// does not see loose objects. It is safe for concurrent use, also while git
// repacks or deletes the directory: it serves the packs of its last Reload.
type Store struct {
	dir       string
	budget    *Budget
	reloading sync.Mutex   // orders Reload and Close
	mu        sync.RWMutex // held only to take or swap view, never while reading
	view      *view        // nil once closed
}

// view is the packs of one Reload, kept mapped until its last reader is done.
type view struct {
	packs []*storedPack
	users atomic.Int64
}

func newView() *view {
	v := &view{}
	v.users.Store(1)
	return v
}

// release may be called on nil.
func (v *view) release() {
	if v != nil && v.users.Add(-1) == 0 {
		for _, p := range v.packs {
			p.release()
		}
	}
}

var errStoreClosed = fmt.Errorf("object store: %w", fs.ErrClosed)

// OpenStore is [Budget.OpenStore] on the DefaultBudget.
func OpenStore(dir string) (*Store, error) { return DefaultBudget.OpenStore(dir) }

// OpenStore opens the packs in dir, to be read within this budget. A missing directory is an empty store.
func (b *Budget) OpenStore(dir string) (*Store, error) {
	s := &Store{dir: dir, budget: b, view: newView()}
	if err := s.Reload(); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload picks up new packs and lets go of removed ones. An object that the
// directory holds before and after a repack is never missing in between. After
// an error the store is as it was.
func (s *Store) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.view == nil {
		return errStoreClosed
	}
	// A listing is not atomic: during a repack it can miss both the new pack and
	// the old ones. It is trusted only if the next listing is the same.
	names, err := listPacks(s.dir)
	if err != nil {
		return err
	}
	const attempts = 100
	for range attempts {
		next, err := s.view.reopen(names, s.budget)
		vanished := errors.Is(err, fs.ErrNotExist)
		if err != nil && !vanished {
			return err
		}
		namesAfter, err := listPacks(s.dir)
		if err != nil {
			next.release()
			return err
		}
		if !vanished && slices.Equal(names, namesAfter) {
			s.swap(next)
			return nil
		}
		next.release()
		names = namesAfter
	}
	return fmt.Errorf("reload %s: its packs changed or vanished %d times in a row", s.dir, attempts)
}

// listPacks returns the paths, less their suffix, of the packs that have an index.
func listPacks(dir string) ([]string, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	indexed := map[string]bool{}
	for _, file := range files { // sorted, so an index comes before its pack
		if name, ok := strings.CutSuffix(file.Name(), indexSuffix); ok {
			indexed[name] = true
		}
		// git hides the packs that it is still writing behind a dot.
		name, isPack := strings.CutSuffix(file.Name(), packSuffix)
		if isPack && indexed[name] && !strings.HasPrefix(name, ".") {
			names = append(names, filepath.Join(dir, name))
		}
	}
	return names, nil
}

// reopen returns a view of the named packs, which shares with v those that are unchanged.
func (v *view) reopen(names []string, budget *Budget) (*view, error) {
	known := make(map[string]*storedPack, len(v.packs))
	for _, p := range v.packs {
		known[p.packFile.path] = p
	}
	next := newView()
	for _, name := range names {
		if p := known[name+packSuffix]; p != nil && p.packFile.unchanged() && p.indexFile.unchanged() {
			p.users.Add(1)
			next.packs = append(next.packs, p)
			continue
		}
		p, err := openStoredPack(name, budget)
		if err != nil {
			next.release()
			return nil, err
		}
		next.packs = append(next.packs, p)
	}
	// The largest pack is the likeliest to hold an object.
	slices.SortStableFunc(next.packs, func(a, b *storedPack) int { return cmp.Compare(b.count, a.count) })
	return next, nil
}

func (s *Store) swap(next *view) {
	s.mu.Lock()
	old := s.view
	s.view = next
	s.mu.Unlock()
	old.release()
}

// Close lets go of the packs. Reads in progress finish; later ones fail with fs.ErrClosed.
func (s *Store) Close() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.swap(nil)
	return nil
}

// Packs returns the number of packs.
func (s *Store) Packs() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.view == nil {
		return 0
	}
	return len(s.view.packs)
}

func (s *Store) acquire() (*view, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.view == nil {
		return nil, errStoreClosed
	}
	s.view.users.Add(1)
	return s.view, nil
}

// withEntry calls use on the entry that holds id, while its pack stays mapped.
func (s *Store) withEntry(id oid.ID, use func(p *storedPack, offset int64) error) error {
	v, err := s.acquire()
	if err != nil {
		return err
	}
	defer v.release()
	return readMapped(func() error {
		for _, p := range v.packs {
			offset, ok := p.find(id)
			if !ok {
				continue
			}
			if err := use(p, offset); err != nil {
				return fmt.Errorf("read %s from %s: %w", id, filepath.Base(p.packFile.path), err)
			}
			return nil
		}
		return notFoundError(id)
	})
}

// Has reports whether an index lists the object. It is false once the store is closed.
func (s *Store) Has(id oid.ID) bool {
	return s.withEntry(id, func(*storedPack, int64) error { return nil }) == nil
}

// Stat returns an object's type and size from its headers, or ErrNotFound.
func (s *Store) Stat(id oid.ID) (kind plumbing.ObjectType, size int64, err error) {
	d := newDecoder(context.Background(), s.budget, "")
	defer d.release()
	err = s.withEntry(id, func(p *storedPack, offset int64) (err error) {
		kind, size, err = p.stat(d, offset)
		return err
	})
	if err != nil {
		return plumbing.InvalidObject, 0, err
	}
	return kind, size, nil
}

// Read returns an object, checked against its id, or ErrNotFound. The bytes are
// read-only and stay valid. They are the caller's memory, outside every budget.
func (s *Store) Read(id oid.ID) (plumbing.ObjectType, []byte, error) {
	return readObject(s.budget, "", func(d *decoder) (*content, error) { return s.load(d, id) })
}

func (s *Store) load(d *decoder, id oid.ID) (c *content, err error) {
	err = s.withEntry(id, func(p *storedPack, offset int64) (err error) {
		c, err = p.load(d, offset)
		if err != nil {
			return err
		}
		return d.verify(c, id)
	})
	if err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}
