package store

import (
	"context"
	"fmt"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Bindings returns every stored binding, in order of principal.
func (s session) Bindings() ([]api.Binding, error) {
	return sqldb.List(s, sqldb.JSON[api.Binding], `SELECT body FROM bindings ORDER BY principal`)
}

// Binding returns the binding that has this principal or alias.
func (s session) Binding(name policy.Principal) (api.Binding, error) {
	return sqldb.One(s, sqldb.JSON[api.Binding],
		`SELECT body FROM bindings JOIN binding_names USING (principal) WHERE name = $1`, name)
}

// PinnedLogin returns the account that a principal's login, in any case, was first resolved to.
func (s session) PinnedLogin(principal policy.Principal, login string) (policy.UserID, error) {
	return sqldb.One(s, sqldb.Plain[policy.UserID],
		`SELECT account_id FROM pinned_logins WHERE principal = $1 AND login = $2`, principal, sqldb.Lower(login))
}

// Bindings returns every stored binding, in order of principal.
func (s *Store) Bindings(ctx context.Context) ([]api.Binding, error) { return s.read(ctx).Bindings() }

// Binding returns the binding that has this principal or alias.
func (s *Store) Binding(ctx context.Context, name policy.Principal) (api.Binding, error) {
	return s.read(ctx).Binding(name)
}

// PinnedLogin returns the account that a principal's login, in any case, was first resolved to.
func (s *Store) PinnedLogin(ctx context.Context, principal policy.Principal, login string) (policy.UserID, error) {
	return s.read(ctx).PinnedLogin(principal, login)
}

// PutBinding stores a binding in place of its principal's earlier one. It fails if
// another has the same account, login, principal or alias. The caller checks
// that first, so that its error can name the conflict.
func (tx *Tx) PutBinding(b api.Binding) error {
	body, err := sqldb.ReadableJSON(b)
	if err != nil {
		return fmt.Errorf("store binding: %w", err)
	}
	if err := tx.Exec(deleteBinding, b.Principal); err != nil {
		return err
	}
	err = tx.Exec(`INSERT INTO bindings VALUES ($1, $2, $3, $4)`, b.Principal, b.ID, sqldb.Lower(b.Login), body)
	if err != nil {
		return err
	}
	names := append([]policy.Principal{b.Principal}, b.Aliases...)
	return tx.Exec(`INSERT INTO binding_names SELECT value, $1 FROM `+tx.Dialect.JSONEach+`($2)`,
		b.Principal, sqldb.JSONOf(names))
}

const deleteBinding = `DELETE FROM bindings WHERE principal = $1`

// DeleteBinding removes a principal's binding with its aliases, or returns ErrNotFound.
func (tx *Tx) DeleteBinding(principal policy.Principal) error {
	deleted, err := tx.Write(deleteBinding, principal)
	if err != nil {
		return err
	}
	if !deleted {
		return ErrNotFound
	}
	return nil
}

// PinLogin keeps the account that a login in the config file was resolved to. The
// first pin stands, so that a stranger who later takes the login is never followed.
func (tx *Tx) PinLogin(principal policy.Principal, login string, id policy.UserID) error {
	return tx.Exec(`INSERT INTO pinned_logins VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		principal, sqldb.Lower(login), id)
}

// BindingOfLogin returns the binding to a GitHub login, which may be in any letter case.
func (s *Store) BindingOfLogin(ctx context.Context, login string) (api.Binding, error) {
	return sqldb.One(s.read(ctx), sqldb.JSON[api.Binding],
		`SELECT body FROM bindings WHERE login = $1`, sqldb.Lower(login))
}
