package fetch

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// listing is what upstream listed at the start of a run's clone or fetch.
type listing struct {
	at      time.Time
	tips    []oid.ID // of branches and tags, which are what a mirror holds
	tags    mirror.TagSet
	hasTags bool // every tag was asked for

	previous  oid.ID // on the line before, which a peeled line refers to
	branchTip oid.ID // of the run's branch
	baseTip   oid.ID
}

type listingKey struct {
	run  api.RunID
	repo policy.RepoID
}

// listingTTL is how long a clone may take from its listing to its request for objects.
const listingTTL = time.Minute

func (l *listing) add(run *store.Run, listed gitwire.Listed) {
	branch, isBranch := listed.Ref.Branch()
	isTag := strings.HasPrefix(string(listed.Ref), "refs/tags/")
	switch {
	case isTag && listed.Peeled:
		l.tags.Add(l.previous)
		return
	case isTag && listed.Tag:
		l.tags.Add(listed.ID)
	case isBranch && branch == run.Branch:
		l.branchTip = listed.ID
	case isBranch && branch == run.Base:
		l.baseTip = listed.ID
	}
	l.previous = listed.ID
	if isBranch || isTag || listed.Ref == "HEAD" {
		l.tips = append(l.tips, listed.ID)
	}
}

// covers reports whether every wanted object is a listed tip.
func (l *listing) covers(wants map[oid.ID]bool) bool {
	found := make(map[oid.ID]bool, len(wants))
	for _, tip := range l.tips {
		if wants[tip] {
			found[tip] = true
		}
	}
	return len(found) == len(wants)
}

// Packets calls visit with each packet of upstream's list of refs.
type Packets func(visit func(gitwire.Packet) error) error

// RelayListing copies upstream's refs to the sandbox, and remembers them. The
// caller sends the closing flush, so git acts on no list that was not remembered.
func (s *Service) RelayListing(ctx context.Context, scope repos.Scope, hasTags bool, in Packets, out io.Writer) error {
	l := &listing{at: time.Now(), hasTags: hasTags}
	err := in(func(packet gitwire.Packet) error {
		if listed, ok := gitwire.ParseListed(packet.Line()); ok {
			l.add(scope.Run, listed)
		}
		_, err := out.Write(packet)
		return err
	})
	if err != nil {
		return err
	}
	return s.remember(ctx, scope, l)
}

// remember also stores the tips of the run's branch and base. The sandbox can
// now hold their commits, and the door must know them for colleagues' work even
// after upstream has dropped them.
func (s *Service) remember(ctx context.Context, scope repos.Scope, l *listing) error {
	if scope.MayWrite() {
		if err := s.storeTip(ctx, scope.Run, store.BranchTip, l.branchTip); err != nil {
			return err
		}
		if err := s.storeTip(ctx, scope.Run, store.BaseTip, l.baseTip); err != nil {
			return err
		}
	}
	if !scope.Target.Public {
		s.listings.Add(listingKey{scope.Run.ID, scope.Target.ID}, l)
	}
	return nil
}

func (s *Service) storeTip(ctx context.Context, run *store.Run, kind store.TipKind, tip oid.ID) error {
	if tip.IsZero() || tip == run.StartTip {
		return nil
	}
	known, err := s.Store.HasTip(ctx, run.ID, kind, tip)
	if err != nil || known {
		return err
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error { return tx.AddTip(run.ID, kind, tip) })
}

// listingFor returns this clone's or fetch's listing. If another door made it,
// or the client asked for none, it makes one.
func (s *Service) listingFor(ctx context.Context, scope repos.Scope) (*listing, error) {
	l, ok := s.listings.Get(listingKey{scope.Run.ID, scope.Target.ID})
	if ok && time.Since(l.at) < listingTTL {
		return l, nil
	}
	l = &listing{at: time.Now(), hasTags: true}
	add := func(listed gitwire.Listed) { l.add(scope.Run, listed) }
	if err := s.Upstream.List(ctx, scope.Target, upstream.BranchesAndTags, add); err != nil {
		return nil, err
	}
	return l, s.remember(ctx, scope, l)
}
