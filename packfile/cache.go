package packfile

import (
	"bytes"
	"math"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	cacheBudget   = 32 << 20
	largestCached = 1 << 20
	cacheOverhead = 230 // bytes of bookkeeping for an object
)

// place is where an entry lies. Packs are numbered for the life of the process.
type place struct {
	pack   uint64
	offset int64
}

var packSerial atomic.Uint64

type cachedObject struct {
	kind plumbing.ObjectType
	data []byte
}

func (o cachedObject) cost() int { return cap(o.data) + cacheOverhead }

// objectCache keeps what was read, since neighbours in a history share their
// bases, and the commits and trees that were sent, since a walk reads them next.
type objectCache struct {
	mu      sync.Mutex
	objects *simplelru.LRU[place, cachedObject]
	offsets map[uint64]map[int64]struct{} // of objects, by pack
	cost    int
}

var cache = newObjectCache()

func newObjectCache() *objectCache {
	oc := &objectCache{offsets: map[uint64]map[int64]struct{}{}}
	oc.objects, _ = simplelru.NewLRU(math.MaxInt, func(at place, o cachedObject) { // fails only for a size under 1
		oc.cost -= o.cost()
		if delete(oc.offsets[at.pack], at.offset); len(oc.offsets[at.pack]) == 0 {
			delete(oc.offsets, at.pack)
		}
	})
	return oc
}

// get returns nil if the object is not cached.
func (oc *objectCache) get(at place) *content {
	oc.mu.Lock()
	defer oc.mu.Unlock()
	if o, ok := oc.objects.Get(at); ok {
		return &content{kind: o.kind, size: int64(len(o.data)), data: o.data}
	}
	return nil
}

// offer keeps a copy of c if it is small and in memory.
func (oc *objectCache) offer(at place, c *content) {
	if c.path != "" || c.size > largestCached {
		return
	}
	o := cachedObject{c.kind, bytes.Clone(c.data)}
	oc.mu.Lock()
	defer oc.mu.Unlock()
	if oc.objects.Contains(at) {
		return
	}
	oc.objects.Add(at, o)
	if oc.offsets[at.pack] == nil {
		oc.offsets[at.pack] = map[int64]struct{}{}
	}
	oc.offsets[at.pack][at.offset] = struct{}{}
	for oc.cost += o.cost(); oc.cost > cacheBudget; {
		oc.objects.RemoveOldest()
	}
}

// forget drops the objects of a pack that is closed.
func (oc *objectCache) forget(pack uint64) {
	oc.mu.Lock()
	defer oc.mu.Unlock()
	for offset := range oc.offsets[pack] {
		oc.objects.Remove(place{pack, offset})
	}
}
