package store

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Freeze is a freeze as it is stored.
type Freeze struct {
	api.Freeze
	// Aliases are the principal's when it was frozen. Removing the binding does not free them.
	Aliases []policy.Principal `json:"aliases,omitempty"`
}

// AddFreeze puts a freeze in force.
func (tx *Tx) AddFreeze(freeze Freeze) error {
	freeze.Reason = tx.store.opts.Redact(freeze.Reason)
	return tx.exec(`INSERT INTO freezes VALUES ($1, $2)`, freeze.ID, jsonOf(freeze))
}

// RemoveFreeze lifts a freeze and returns it, or ErrNotFound.
func (tx *Tx) RemoveFreeze(id api.FreezeID) (Freeze, error) {
	freeze, err := one(tx.session, jsonColumn[Freeze], `SELECT body FROM freezes WHERE id = $1`, id)
	if err != nil {
		return freeze, err
	}
	return freeze, tx.exec(`DELETE FROM freezes WHERE id = $1`, id)
}

// Freezes returns the freezes in force, oldest first.
func (s *Store) Freezes(ctx context.Context) ([]Freeze, error) {
	freezes, err := list(s.read(ctx), jsonColumn[Freeze], `SELECT body FROM freezes ORDER BY id`)
	slices.SortStableFunc(freezes, func(a, b Freeze) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return freezes, err
}

// SamePerson returns a principal, and the others that its binding gives the same person.
// The github:ID of the bound account is among them, since that can ask with no binding.
func (s *Store) SamePerson(ctx context.Context, principal policy.Principal) ([]policy.Principal, error) {
	bindings, err := list(s.read(ctx), jsonColumn[api.Binding], `SELECT body FROM bindings
		WHERE account_id = $2 OR principal IN (SELECT principal FROM binding_names WHERE name = $1)`,
		principal, principal.GitHubID())
	names := []policy.Principal{principal}
	for _, binding := range bindings {
		names = append(names, binding.Principal, binding.ID.Principal())
		names = append(names, binding.Aliases...)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
