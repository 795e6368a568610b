package packfile

import (
	"bytes"
	"math"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	cacheBudget     = 32 << 20
	maxCachedObject = 1 << 20
	cacheOverhead   = 230 // bytes of bookkeeping for an object
)

// objectCache keeps the objects that were read last, since neighbours in a
// history share their bases. Each pack uses it through a packCache.
type objectCache struct {
	mu      sync.Mutex
	objects *simplelru.LRU[cacheKey, cachedObject]
	bytes   int
}

type cacheKey struct {
	pack   *packCache
	offset int64
}

type cachedObject struct {
	kind plumbing.ObjectType
	data []byte
}

func (o cachedObject) cost() int { return cap(o.data) + cacheOverhead }

func newObjectCache() *objectCache {
	c := &objectCache{}
	onEvict := func(key cacheKey, object cachedObject) {
		c.bytes -= object.cost()
		delete(key.pack.offsets, key.offset)
		if len(key.pack.offsets) == 0 {
			key.pack.offsets = nil // a map does not shrink by itself
		}
	}
	c.objects, _ = simplelru.NewLRU(math.MaxInt, onEvict) // fails only for a size under 1
	return c
}

// packCache is one pack's part of an objectCache.
type packCache struct {
	shared  *objectCache
	offsets map[int64]struct{} // of the pack's cached objects; shared.mu guards it
}

// get returns nil if the object at this offset is not cached.
func (p *packCache) get(offset int64) *content {
	p.shared.mu.Lock()
	defer p.shared.mu.Unlock()
	object, ok := p.shared.objects.Get(cacheKey{p, offset})
	if !ok {
		return nil
	}
	return &content{kind: object.kind, size: int64(len(object.data)), data: object.data}
}

// add keeps a copy of c, if it is small and in memory.
func (p *packCache) add(offset int64, c *content) {
	if c.path != "" || c.size > maxCachedObject {
		return
	}
	object := cachedObject{kind: c.kind, data: bytes.Clone(c.data)}
	shared := p.shared
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if _, cached := p.offsets[offset]; cached {
		return
	}
	if p.offsets == nil {
		p.offsets = map[int64]struct{}{}
	}
	p.offsets[offset] = struct{}{}
	shared.objects.Add(cacheKey{p, offset}, object)
	shared.bytes += object.cost()
	for shared.bytes > cacheBudget {
		shared.objects.RemoveOldest()
	}
}

// clear drops the pack's objects.
func (p *packCache) clear() {
	p.shared.mu.Lock()
	defer p.shared.mu.Unlock()
	for offset := range p.offsets {
		p.shared.objects.Remove(cacheKey{p, offset})
	}
}
