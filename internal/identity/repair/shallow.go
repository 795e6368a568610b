package repair

import (
	"context"
	"errors"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// findUprooted returns the parents that commits have lost. In a shallow clone,
// `git commit --amend` of the oldest commit gives one with every file and no parent.
func (r *repair) findUprooted(ctx context.Context) (map[oid.ID][]oid.ID, error) {
	uprooted := map[oid.ID][]oid.ID{}
	for _, f := range r.judgement.History.Commits {
		isNewRoot := len(f.Parents) == 0 && !f.WasOnBranch && !f.Settled
		if !isNewRoot || f.Match == nil || !r.Graph.Has(f.Match.Version) {
			continue
		}
		version, err := r.commit(f.Match.Version)
		if err != nil {
			return nil, err
		}
		asRoot, rootErr := r.Graph.Patch(ctx, f.Links)
		asAmendment, amendmentErr := r.Graph.Patch(ctx, policy.Links{Tree: f.Tree, Parents: []oid.ID{version.ID}})
		if err := errors.Join(rootErr, amendmentErr); err != nil {
			return nil, err
		}
		if len(version.Parents) > 0 && asAmendment.Size() <= asRoot.Size() {
			uprooted[f.ID] = version.Parents
		}
	}
	return uprooted, nil
}

// replant gives such commits their parents back. Every commit keeps its files.
func (r *repair) replant(uprooted map[oid.ID][]oid.ID) step {
	return func(ctx context.Context, b *builder) (tip oid.ID, did string, err error) {
		for _, f := range r.judgement.History.Commits {
			if parents := uprooted[f.ID]; parents != nil {
				b.moved[f.ID], err = b.write(f.ID, f.ID, policy.Links{Tree: f.Tree, Parents: parents}, nil)
			} else {
				err = b.move(ctx, f.Commit)
			}
			if err != nil {
				return tip, "", err
			}
		}
		return b.now(r.result.Tip), "put back the history that an amend in a shallow clone had cut off", nil
	}
}
