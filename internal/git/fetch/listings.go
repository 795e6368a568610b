package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// listingTTL is how long a listing is kept for the request for objects that follows
// it. One that comes later costs another listing.
const listingTTL = 20 * time.Second

type listingKey struct {
	run  api.RunID
	repo policy.RepoID
}

// listings holds each run's last listing of each repository.
type listings struct {
	memory *quota.Pool

	mu    sync.Mutex
	byKey map[listingKey]*listing
}

func newListings() *listings {
	return &listings{memory: quota.NewListings(), byKey: map[listingKey]*listing{}}
}

// begin returns an empty listing. The caller must keep it, or release its memory.
func (ls *listings) begin(ctx context.Context, hasTags bool) *listing {
	return &listing{
		hasTags:    hasTags,
		memory:     ls.memory.For(quota.OwnerOf(ctx)),
		branchTips: map[policy.Branch]oid.ID{},
	}
}

func (ls *listings) get(key listingKey) (*listing, bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, ok := ls.byKey[key]
	return l, ok
}

func (ls *listings) keep(key listingKey, l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if old := ls.byKey[key]; old != nil {
		hadTags := old.hasTags || old.hidesTags
		l.hidesTags = hadTags && !l.hasTags
		old.expiry.Stop()
		old.memory.Release()
	}
	ls.byKey[key] = l
	l.expiry = time.AfterFunc(listingTTL, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		l.memory.Release()
		if ls.byKey[key] == l {
			delete(ls.byKey, key)
		}
	})
}
