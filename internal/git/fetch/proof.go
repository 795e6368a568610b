package fetch

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
)

var errUnproven = errors.New("the answer depends on commits that upstream has not listed")

// proveAnswer fails unless upstream has each commit that the mirror would complete or acknowledge. The proof
// rests on the request and the listed tips alone, so it holds for as long as the answer is cached under those.
func proveAnswer(ctx context.Context, graph *history.Graph, request *gitwire.Fetch, listed []oid.ID) error {
	if err := proveReached(ctx, graph, request.Unshallows(), slices.Collect(maps.Keys(request.Wants))); err != nil {
		return err
	}
	return proveReached(ctx, graph, lists.Filter(request.Haves, graph.Has), listed)
}

// proveReached fails unless each id is of a commit that the tips reach.
func proveReached(ctx context.Context, graph *history.Graph, ids, tips []oid.ID) error {
	if slices.ContainsFunc(ids, func(id oid.ID) bool { return !graph.IsCommit(id) }) {
		return errUnproven
	}
	isTip := lists.Set(tips)
	beneath := lists.Filter(ids, func(id oid.ID) bool { return !isTip[id] })
	if len(beneath) == 0 {
		return nil
	}
	unreached, err := graph.Difference(ctx, beneath, lists.Map(tips, graph.Peel)...)
	if err != nil {
		return err
	}
	if len(unreached) > 0 {
		return errUnproven
	}
	return nil
}
