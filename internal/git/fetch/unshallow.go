package fetch

import (
	"context"
	"errors"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/oid"
)

var errUnproven = errors.New("the answer depends on commits that upstream has not listed")

// proveUnshallows fails unless the wants reach each commit that the request would complete. Of any other,
// the mirror cannot know whether upstream has it. The proof rests on the request alone, so it holds
// for as long as the answer is cached.
func proveUnshallows(ctx context.Context, m *mirror.Mirror, request *gitwire.Fetch) error {
	var beneath []oid.ID
	for _, id := range request.Unshallows() {
		if !m.Graph.IsCommit(id) {
			return errUnproven
		}
		if !request.Wants[id] {
			beneath = append(beneath, id)
		}
	}
	if len(beneath) == 0 {
		return nil
	}
	var tips []oid.ID
	for want := range request.Wants {
		tips = append(tips, m.Graph.Peel(want))
	}
	unreached, err := m.Graph.Difference(ctx, beneath, tips...)
	if err != nil {
		return err
	}
	if len(unreached) > 0 {
		return errUnproven
	}
	return nil
}
