package store

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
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
	return tx.Exec(`INSERT INTO freezes VALUES ($1, $2)`, freeze.ID, sqldb.JSONOf(freeze))
}

// RemoveFreeze lifts a freeze and returns it, or ErrNotFound.
func (tx *Tx) RemoveFreeze(id api.FreezeID) (Freeze, error) {
	freeze, err := sqldb.One(tx.session, sqldb.JSON[Freeze], `SELECT body FROM freezes WHERE id = $1`, id)
	if err != nil {
		return freeze, err
	}
	return freeze, tx.Exec(`DELETE FROM freezes WHERE id = $1`, id)
}

// Freezes returns the freezes in force, oldest first.
func (s *Store) Freezes(ctx context.Context) ([]Freeze, error) {
	freezes, err := sqldb.List(s.read(ctx), sqldb.JSON[Freeze], `SELECT body FROM freezes ORDER BY id`)
	slices.SortStableFunc(freezes, func(a, b Freeze) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return freezes, err
}

// SamePerson returns a principal, and the others that its binding gives the same person.
// The github:ID of the bound account is among them, since that can ask with no binding.
func (s *Store) SamePerson(ctx context.Context, principal policy.Principal) ([]policy.Principal, error) {
	bindings, err := sqldb.List(s.read(ctx), sqldb.JSON[api.Binding], `SELECT body FROM bindings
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

// Covers reports whether the freeze stops work in the repository for any of these people.
func (f Freeze) Covers(repo policy.RepoID, people ...policy.Principal) bool {
	isFrozen := func(person policy.Principal) bool { return slices.Contains(f.Aliases, person) }
	coversRepo := f.RepoID == 0 || f.RepoID == repo
	coversPeople := f.Principal == "" || slices.ContainsFunc(people, isFrozen)
	return coversRepo && coversPeople
}

// PrincipalsLike returns the requesters and the bound names that differ from this one in case at most.
func (s *Store) PrincipalsLike(ctx context.Context, principal policy.Principal) ([]policy.Principal, error) {
	return sqldb.List(s.read(ctx), sqldb.Plain[policy.Principal],
		`SELECT requester FROM runs WHERE lower(requester) = lower($1)
		UNION SELECT name FROM binding_names WHERE lower(name) = lower($1)`, principal)
}
