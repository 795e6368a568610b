// Package bindings keeps which GitHub account each principal is.
//
// Start at [Service.Resolve], which a run's creation calls. A login is resolved
// to its numeric id once and followed by id from then on, so a stranger who takes
// a freed login never becomes an author. The file's bindings and the API's are
// one set with one validator, and every change is stored with its audit record.
package bindings

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Service reads and changes bindings. Accounts are kept only in the store, so
// several doors can share one.
type Service struct {
	store  *store.Store
	github *githubapp.App
	log    *slog.Logger

	mu   sync.Mutex
	file map[policy.Principal]fileEntry // as of the last Sync, by principal and by alias
}

// New returns the service over a store.
func New(store *store.Store, github *githubapp.App, log *slog.Logger) *Service {
	return &Service{store: store, github: github, log: log}
}

// List returns every binding, in order of principal.
func (s *Service) List(ctx context.Context) ([]api.Binding, error) {
	all, err := s.store.Bindings(ctx)
	return append([]api.Binding{}, all...), err
}

// Put binds a principal and its aliases, in place of its earlier binding. The
// caller has checked that the key holds identity:write.
func (s *Service) Put(
	ctx context.Context, key api.KeyName, p policy.Principal, put api.PutBinding,
) (api.Binding, error) {
	claim := policy.Binding{Principal: p, Login: put.Login, Aliases: put.Aliases}
	if err := s.checkClaim(claim); err != nil {
		return api.Binding{}, err
	}
	account, err := s.lookUp(ctx, put.Login)
	if err != nil {
		return api.Binding{}, err
	}
	after, err := s.edit(ctx, key, func(tx *store.Tx, all set) error { return all.bind(tx, claim, account) })
	return after[p], err
}

// checkClaim refuses what can be refused without asking GitHub or the store.
func (s *Service) checkClaim(claim policy.Binding) error {
	if err := claim.Check(); err != nil {
		return api.Invalidf("%v", err)
	}
	// The store does not hold an unresolved entry, so it could not show this conflict.
	for _, name := range claim.Principals() {
		if entry, _ := s.entryOf(name); entry.err != nil {
			return errInFile(name)
		}
	}
	return nil
}

// bind sets a binding through the API, to the account that has the claim's login now.
func (s set) bind(tx *store.Tx, claim policy.Binding, account policy.Account) error {
	p := claim.Principal
	old, bound := s[p]
	if old.Source == api.FromFile {
		return errInFile(p)
	}
	// A script that repeats an old request must not hand the person's name to a stranger.
	pinnedID, err := pinnedAccount(claim, tx.PinnedLogin)
	if err != nil {
		return err
	}
	if bound && account.ID != old.ID && (old.ID == pinnedID || strings.EqualFold(old.Login, claim.Login)) {
		return conflictf("%s is bound to the account with id %d, and its login %s has since passed to id %d; "+
			"if that account is really theirs, delete the binding first", p, old.ID, claim.Login, account.ID)
	}
	s.release(account)
	s[p] = api.Binding{Principal: p, Account: account, Aliases: claim.Aliases, Source: api.FromAPI}
	return pin(tx, claim, account.ID)
}

// Delete removes a principal's binding with its aliases.
func (s *Service) Delete(ctx context.Context, key api.KeyName, p policy.Principal) error {
	_, inFile := s.entryOf(p)
	_, err := s.edit(ctx, key, func(tx *store.Tx, all set) error {
		b, err := tx.Binding(p)
		switch {
		case errors.Is(err, store.ErrNotFound) && inFile:
			return errInFile(p)
		case errors.Is(err, store.ErrNotFound):
			return api.Errorf(http.StatusNotFound, api.NotFound, "%s has no binding", p)
		case err != nil:
			return err
		case b.Source == api.FromFile:
			return errInFile(p)
		case b.Principal != p:
			return conflictf("%s is an alias of %s; set that binding again without it", p, b.Principal)
		}
		delete(all, p)
		return nil
	})
	return err
}

// Stored returns the account of a principal or alias, under the login that it was last known by.
func (s *Service) Stored(ctx context.Context, p policy.Principal) (account policy.Account, bound bool, err error) {
	if entry, _ := s.entryOf(p); entry.mayResolveLater() {
		if err := s.retry(ctx, entry); err != nil {
			return policy.Account{}, false, err
		}
	}
	entry, inFile := s.entryOf(p)
	if entry.err != nil {
		return policy.Account{}, false, entry.unresolved()
	}
	b, err := s.store.Binding(ctx, p)
	switch {
	case errors.Is(err, store.ErrNotFound) && inFile:
		return policy.Account{}, false, api.Errorf(http.StatusUnprocessableEntity, api.BindingUnusable,
			"%s is bound in this door's config file, but another door's file drops that binding or has a login "+
				"that is unresolved; give all doors the same file, and restart them", p)
	case errors.Is(err, store.ErrNotFound):
		return policy.Account{}, false, nil
	case err != nil:
		return policy.Account{}, false, err
	}
	return b.Account, true, nil
}

// Resolve is Stored, under the login that the account has now. If GitHub cannot say,
// that is an error: taking the requester for unbound would put the bot's name on their work.
func (s *Service) Resolve(ctx context.Context, p policy.Principal) (account policy.Account, bound bool, err error) {
	known, bound, err := s.Stored(ctx, p)
	if err != nil {
		return policy.Account{}, false, err
	}
	if !bound {
		return policy.Account{}, false, nil
	}
	account, err = s.currentAccount(ctx, p, known)
	if err != nil {
		return policy.Account{}, false, err
	}
	if account.Login == known.Login {
		return account, true, nil
	}
	_, err = s.edit(ctx, "", func(_ *store.Tx, all set) error {
		all.rename(account)
		return nil
	})
	if err != nil {
		return policy.Account{}, false, fmt.Errorf("follow the rename of %s: %w", known.Login, err)
	}
	return account, true, nil
}

// currentAccount asks GitHub for the login that a principal's account has now.
func (s *Service) currentAccount(
	ctx context.Context, p policy.Principal, known policy.Account,
) (policy.Account, error) {
	user, err := s.github.UserByID(ctx, known.ID)
	switch {
	case errors.Is(err, githubapp.ErrNotFound), err == nil && !isPerson(user):
		return policy.Account{}, api.Errorf(http.StatusUnprocessableEntity, api.BindingUnusable,
			"%s is bound to the GitHub account with id %d, last known as %s, which is gone or no person's; "+
				"an identity admin must replace or remove the binding", p, known.ID, known.Login)
	case err != nil:
		return policy.Account{}, errUnavailable(err)
	}
	return user.Account, nil
}

// UnboundNotice tells a requester with no binding what that means, and how to get one.
func UnboundNotice(p policy.Principal) string {
	if p.Synthetic() {
		return fmt.Sprintf("%s is no person and can have no binding, so the bot is the author of this run's commits", p)
	}
	return fmt.Sprintf("%s has no binding to a GitHub account, so the bot is the author of this run's commits; "+
		"an identity admin can set one with gitdoor binding set, and nobody can claim a login for themselves", p)
}

// lookUp returns the person who has a login now.
func (s *Service) lookUp(ctx context.Context, login string) (policy.Account, error) {
	user, err := s.github.UserByLogin(ctx, login)
	switch {
	case errors.Is(err, githubapp.ErrNotFound):
		return policy.Account{}, api.Invalidf("GitHub has no user with the login %s", login)
	case err != nil:
		return policy.Account{}, errUnavailable(err)
	case !isPerson(user):
		return policy.Account{}, api.Invalidf("%s is of type %s on GitHub, and only a person can be bound",
			login, policy.Escape(user.Type))
	}
	return user.Account, nil
}

func isPerson(user githubapp.User) bool { return user.Type == "User" }

// pinnedAccount returns the account that a claim's login first meant for this person,
// under any of their principals, or zero.
func pinnedAccount(
	claim policy.Binding, readPin func(policy.Principal, string) (policy.UserID, error),
) (policy.UserID, error) {
	for _, p := range claim.Principals() {
		if id, err := readPin(p, claim.Login); !errors.Is(err, store.ErrNotFound) {
			return id, err
		}
	}
	return 0, nil
}

func pin(tx *store.Tx, claim policy.Binding, id policy.UserID) error {
	for _, p := range claim.Principals() {
		if err := tx.PinLogin(p, claim.Login, id); err != nil {
			return err
		}
	}
	return nil
}

func conflictf(format string, args ...any) error {
	return api.Errorf(http.StatusConflict, api.BindingConflict, format, args...)
}

func errInFile(p policy.Principal) error {
	return conflictf("%s is bound in the config file, and can be changed only there", p)
}

func errUnavailable(err error) error {
	return api.Errorf(http.StatusServiceUnavailable, policy.Unavailable, "%v", err)
}
