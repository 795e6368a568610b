package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// FewCommits is as many commits as a clone fetches in no time worth saving.
const FewCommits = 200

// LastingRefs returns the refs whose history is worth a place in a prepared pack, the default branch first.
// The pack is useless once one of them is deleted or rewritten, so a branch that is being worked on is left
// out unless it has much history of its own. So is any ref whose commits those before it reach.
func (m *Mirror) LastingRefs(ctx context.Context, defaultBranch policy.Branch) ([]gitwire.Listed, error) {
	const atRestAfter = 30 * 24 * time.Hour
	refs, err := m.datedRefs(ctx)
	if err != nil {
		return nil, err
	}
	// Of two refs with the same history, the one with the shorter name is likelier to last.
	rank := func(ref datedRef) int {
		if ref.Ref == defaultBranch.Ref() {
			return 0
		}
		return len(ref.Ref)
	}
	slices.SortStableFunc(refs, func(a, b datedRef) int { return cmp.Compare(rank(a), rank(b)) })
	tips := make([]oid.ID, len(refs))
	for i, ref := range refs {
		tips[i] = m.Graph.Peel(ref.ID)
	}
	counts, err := m.Graph.CountFirstReached(ctx, tips)
	if err != nil {
		return nil, err
	}
	var lasting []gitwire.Listed
	for i, ref := range refs {
		_, isBranch := ref.Ref.Branch()
		isAtWork := isBranch && ref.Ref != defaultBranch.Ref() && time.Since(ref.date) < atRestAfter
		isTopic := isAtWork && counts[i] <= FewCommits
		if counts[i] > 0 && !isTopic {
			lasting = append(lasting, ref.Listed)
		}
	}
	return lasting, nil
}

type datedRef struct {
	gitwire.Listed
	date time.Time // of a branch's tip
}

func (m *Mirror) datedRefs(ctx context.Context) ([]datedRef, error) {
	listing, err := m.git("for-each-ref", "--format=%(committerdate:unix) %(objectname) %(refname)").Output(ctx)
	if err != nil {
		return nil, err
	}
	var refs []datedRef
	for line := range strings.Lines(listing) {
		date, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		seconds, _ := strconv.ParseInt(date, 10, 64) // an annotated tag has none
		listed, ok := gitwire.ParseListed([]byte(rest))
		if !ok {
			return nil, fmt.Errorf("git for-each-ref printed %.100q", line)
		}
		refs = append(refs, datedRef{Listed: listed, date: time.Unix(seconds, 0)})
	}
	return refs, nil
}
