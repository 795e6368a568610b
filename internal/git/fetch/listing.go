package fetch

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// listing is what upstream listed at the start of a run's clone or fetch.
type listing struct {
	tips    []oid.ID // of branches and tags, which are what a mirror holds
	tags    mirror.TagSet
	hasTags bool // every tag was asked for

	// A run's commands cannot be told apart, so these say when a listing may be another command's.
	superseded atomic.Bool // a command has begun since
	hidesTags  bool        // it has no tags, and took the place of a listing that had

	memory   *quota.Hold // pays for tips
	tooLarge bool        // the run's share had no room for them, so upstream must answer
	expiry   *time.Timer

	previous   oid.ID                   // on the line before, which a peeled line refers to
	branchTips map[policy.Branch]oid.ID // of the writers' branches and bases
}

func (l *listing) add(writers []*store.Run, listed gitwire.Listed) {
	branch, isBranch := listed.Ref.Branch()
	isTag := strings.HasPrefix(string(listed.Ref), "refs/tags/")
	worksWithIt := func(run *store.Run) bool { return branch == run.Branch || branch == run.Base }
	switch {
	case isTag && listed.Peeled:
		l.tags.Add(l.previous)
		return
	case isTag && listed.Tag:
		l.tags.Add(listed.ID)
	case isBranch && slices.ContainsFunc(writers, worksWithIt):
		l.branchTips[branch] = listed.ID
	}
	l.previous = listed.ID
	if isBranch || isTag || listed.Ref == "HEAD" {
		l.addTip(listed.ID)
	}
}

func (l *listing) addTip(id oid.ID) {
	if l.tooLarge {
		return
	}
	if len(l.tips) == cap(l.tips) {
		more := max(16, len(l.tips)/2)
		if l.memory.Add(int64(more*len(id))) != nil {
			l.tooLarge = true
			l.tips = nil
			l.memory.Release()
			return
		}
		l.tips = slices.Grow(l.tips, more)
	}
	l.tips = append(l.tips, id)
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

// speaksFor reports whether the listing is as good as the one that the request's own command got.
func (l *listing) speaksFor(request *gitwire.Fetch) bool {
	lacksTags := l.hidesTags && request.IncludeTag
	return !l.superseded.Load() && !lacksTags
}

// BeginCommand notes that one of a run's git commands has begun. It may ask for a commit by its
// id, with no listing, and then an earlier command's listing does not show that upstream still has it.
func (s *Service) BeginCommand(scope repos.Scope) {
	if l, ok := s.listings.get(listingKey{scope.Run.ID, scope.Target.ID}); ok {
		l.superseded.Store(true)
	}
}

// Packets calls visit with each packet of upstream's list of refs.
type Packets func(visit func(gitwire.Packet) error) error

// RelayListing copies upstream's refs to the sandbox, and remembers them. The
// caller sends the closing flush, so git acts on no list that was not remembered.
func (s *Service) RelayListing(ctx context.Context, scope repos.Scope, hasTags bool, in Packets, out io.Writer) error {
	l := s.listings.begin(ctx, hasTags)
	err := in(func(packet gitwire.Packet) error {
		if listed, ok := gitwire.ParseListed(packet.Line()); ok {
			l.add(scope.Writers, listed)
			if listed.Ref == "HEAD" && !scope.Target.Public {
				// HEAD comes first, so the mirror catches up while git reads the rest.
				s.Mirrors.CatchUpTo(ctx, scope.Target.ID, listed.ID)
			}
		}
		_, err := out.Write(packet)
		return err
	})
	if err != nil {
		l.memory.Release()
		return err
	}
	return s.remember(ctx, scope, l)
}

// remember also stores the tips of the run's branch and base. The sandbox can
// now hold their commits, and the door must know them for colleagues' work even
// after upstream has dropped them.
func (s *Service) remember(ctx context.Context, scope repos.Scope, l *listing) error {
	if err := s.storeTips(ctx, scope, l); err != nil || scope.Target.Public {
		l.memory.Release()
		return err
	}
	s.listings.keep(listingKey{scope.Run.ID, scope.Target.ID}, l)
	return nil
}

func (s *Service) storeTips(ctx context.Context, scope repos.Scope, l *listing) error {
	for _, run := range scope.Writers {
		if err := s.storeTip(ctx, run, store.BranchTip, l.branchTips[run.Branch]); err != nil {
			return err
		}
		if err := s.storeTip(ctx, run, store.BaseTip, l.branchTips[run.Base]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) storeTip(ctx context.Context, run *store.Run, kind store.TipKind, tip oid.ID) error {
	if tip.IsZero() || tip == run.StartTip {
		return nil
	}
	known, err := s.Store.HasTip(ctx, run.ID, kind, tip)
	if err != nil {
		return err
	}
	if known {
		return nil
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error { return tx.AddTip(run.ID, kind, tip) })
}

// listingFor returns the listing by which to decide who answers a request. If another
// door made the command's own, or the client asked for none, it makes one.
func (s *Service) listingFor(ctx context.Context, scope repos.Scope, request *gitwire.Fetch) (*listing, error) {
	l, ok := s.listings.get(listingKey{scope.Run.ID, scope.Target.ID})
	if ok && l.speaksFor(request) {
		return l, nil
	}
	if ok && !l.covers(request.Wants) {
		return l, nil // any listing will do to pass a request through, as each one for a partial clone's files is
	}
	l = s.listings.begin(ctx, true)
	add := func(listed gitwire.Listed) { l.add(scope.Writers, listed) }
	if err := s.Upstream.List(ctx, scope.Target, upstream.BranchesAndTags, add); err != nil {
		l.memory.Release()
		return nil, err
	}
	return l, s.remember(ctx, scope, l)
}
