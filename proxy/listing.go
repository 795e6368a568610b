package proxy

import (
	"context"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// listing is what upstream listed at the start of a run's clone or fetch. Refs
// always come from upstream itself, so no fetch is stale; and the mirror gives
// out only what they name, so it serves nothing that upstream would not.
type listing struct {
	at      time.Time
	tips    []oid.ID // of branches and tags, which are what a mirror holds
	tags    mirror.TagSet
	hasTags bool // every tag was asked for

	last       oid.ID
	tip, based oid.ID // of the run's branch and base
}

type listingKey struct {
	run  api.RunID
	repo policy.RepoID
}

// listingLasts is how long a clone may take from its listing to its request for objects.
const listingLasts = time.Minute

func (l *listing) add(a access, listed gitwire.Listed) {
	branch, isBranch := listed.Ref.Branch()
	isTag := strings.HasPrefix(string(listed.Ref), "refs/tags/")
	switch {
	case isTag && listed.Peeled:
		l.tags.Add(l.last)
		return
	case isTag && listed.Tag:
		l.tags.Add(listed.ID)
	case isBranch && branch == a.run.Branch:
		l.tip = listed.ID
	case isBranch && branch == a.run.Base:
		l.based = listed.ID
	}
	if l.last = listed.ID; isBranch || isTag || listed.Ref == "HEAD" {
		l.tips = append(l.tips, listed.ID)
	}
}

func (l *listing) covers(wants map[oid.ID]bool) bool {
	found := make(map[oid.ID]bool, len(wants))
	for _, tip := range l.tips {
		if wants[tip] {
			found[tip] = true
		}
	}
	return len(found) == len(wants)
}

// relayListing copies upstream's refs to the sandbox, and takes note of them before the end.
func (p *Proxy) relayListing(ctx context.Context, out *stream, a access, hasTags bool, read func(func(gitwire.Packet) error) error) error {
	l := &listing{at: time.Now(), hasTags: hasTags}
	err := read(func(packet gitwire.Packet) error {
		if listed, ok := gitwire.ParseListed(packet.Line()); ok {
			l.add(a, listed)
		}
		_, err := out.Write(packet)
		return err
	})
	if err == nil {
		err = p.remember(ctx, a, l)
	}
	_, _ = out.WriteString(gitwire.Flush)
	return out.end(err)
}

// remember also stores the tips of the run's branch and base. The sandbox can
// now hold their commits, and the door must know them for colleagues' work even
// after upstream has dropped them.
func (p *Proxy) remember(ctx context.Context, a access, l *listing) error {
	for kind, tip := range map[store.TipKind]oid.ID{store.BranchTip: l.tip, store.BaseTip: l.based} {
		if !a.mayWrite() || tip.IsZero() || tip == a.run.StartTip {
			continue
		}
		known, err := p.Store.HasTip(ctx, a.run.ID, kind, tip)
		if err == nil && !known {
			err = p.Store.Update(ctx, func(tx *store.Tx) error { return tx.AddTip(a.run.ID, kind, tip) })
		}
		if err != nil {
			return storeFailure(err)
		}
	}
	if !a.Public {
		p.listings.Add(listingKey{a.run.ID, a.ID}, l)
	}
	return nil
}

// listingFor returns this operation's listing. If another door made it, or the
// client asked for none, it makes one; if that fails, it returns nil.
func (p *Proxy) listingFor(ctx context.Context, a access) *listing {
	if l, ok := p.listings.Get(listingKey{a.run.ID, a.ID}); ok && time.Since(l.at) < listingLasts {
		return l
	}
	l := &listing{at: time.Now(), hasTags: true}
	err := p.Upstream.List(ctx, a.Target, upstream.BranchesAndTags, func(listed gitwire.Listed) { l.add(a, listed) })
	if err != nil || p.remember(ctx, a, l) != nil {
		return nil
	}
	return l
}
