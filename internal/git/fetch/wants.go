package fetch

import (
	"context"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
)

// A sandbox chooses what it asks for, so what is stored of that is bounded.
const (
	maxWantsOfFetch = 1000
	maxWantsOfToken = 10_000
)

// NoteWants stores the tips that a token which can push is about to fetch. The door must
// know their commits for other people's work, even once no ref has them any more.
func (s *Service) NoteWants(ctx context.Context, scope repos.Scope, request *gitwire.Fetch) error {
	run := scope.Run
	mayPush := run.Access == api.Write || run.TokenRun != "" || run.ReachesChildren
	if !mayPush || len(request.Wants) == 0 || len(request.Wants) > maxWantsOfFetch {
		return nil
	}
	if request.Filtered { // it may be a partial clone that asks for files
		listed, isListed := s.listings.get(listingKey{run.ID, scope.Target.ID})
		if !isListed || !listed.covers(request.Wants) {
			return nil
		}
	}
	known, err := s.Store.Fetched(ctx, run.TokenOwner(), scope.Target.Name)
	if err != nil {
		return err
	}
	wants := maps.Clone(request.Wants)
	for _, id := range known {
		delete(wants, id)
	}
	if len(wants) == 0 {
		return nil
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.AddFetched(run.TokenOwner(), scope.Target.Name, slices.Collect(maps.Keys(wants)), maxWantsOfToken)
	})
}
