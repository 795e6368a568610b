package bindings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// fileEntry is a binding of the config file, and what GitHub said of its login.
type fileEntry struct {
	config.Binding
	found policy.Account // zero unless GitHub was asked, and knew the login
	err   error          // why the login is unresolved, if it is
}

// Sync makes the stored bindings that came from the file equal the file's, all
// or nothing. It asks GitHub only about a login that has no id and was never
// resolved, so a restart needs no GitHub.
//
// A login that cannot be resolved is no error here. It is logged, nothing is
// stored for its person, and [Service.Resolve] fails for them.
func (s *Service) Sync(ctx context.Context, file []config.Binding) error {
	if err := s.sync(ctx, file); err != nil {
		return fmt.Errorf("apply the config file's bindings: %w", err)
	}
	return nil
}

func (s *Service) sync(ctx context.Context, file []config.Binding) error {
	if err := policy.CheckBindings(file); err != nil {
		return err
	}
	entries, err := s.lookUpNew(ctx, file)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	everyone := func(policy.Principal) bool { return true }
	if err := s.storeEntries(ctx, entries, everyone); err != nil {
		return err
	}
	s.file = map[policy.Principal]fileEntry{}
	for _, entry := range entries {
		s.remember(entry)
		if entry.err != nil {
			s.log.Error("a binding is unresolved, so this person's runs fail", "error", entry.unresolved())
		}
	}
	return nil
}

// lookUpNew asks GitHub about the entries that have neither an id nor a pin.
func (s *Service) lookUpNew(ctx context.Context, file []config.Binding) ([]fileEntry, error) {
	var entries []fileEntry
	var outage error // after one, GitHub is not asked again: each try could take a whole timeout
	for _, binding := range file {
		id, err := s.knownID(ctx, binding)
		if err != nil {
			return nil, err
		}
		entry := fileEntry{Binding: binding}
		switch {
		case id != 0:
		case outage != nil:
			entry.err = outage
		default:
			entry.found, entry.err = s.lookUp(ctx, binding.Login)
		}
		if entry.mayResolveLater() {
			outage = entry.err
		}
		entries = append(entries, entry)
	}
	return entries, ctx.Err()
}

// knownID returns the account that an entry means without asking GitHub, or zero.
func (s *Service) knownID(ctx context.Context, binding config.Binding) (policy.UserID, error) {
	if binding.ID != 0 || s.store == nil {
		return binding.ID, nil
	}
	return pinnedAccount(binding, func(p policy.Principal, login string) (policy.UserID, error) {
		return s.store.PinnedLogin(ctx, p, login)
	})
}

// storeEntries stores the resolved entries, in place of the file's bindings of the replaced principals.
func (s *Service) storeEntries(ctx context.Context, entries []fileEntry, replaced func(policy.Principal) bool) error {
	_, err := s.edit(ctx, "", func(tx *store.Tx, all set) error {
		for _, entry := range entries {
			if entry.found.ID != 0 {
				all.rename(entry.found)
			}
		}
		logins := map[policy.UserID]string{} // the file's may be from before a rename
		for _, b := range all {
			logins[b.ID] = b.Login
		}
		maps.DeleteFunc(all, func(p policy.Principal, b api.Binding) bool {
			return b.Source == api.FromFile && replaced(p)
		})
		for _, entry := range entries {
			if entry.err != nil {
				continue
			}
			pinnedID, err := pinnedAccount(entry.Binding, tx.PinnedLogin)
			if err != nil {
				return err
			}
			id := cmp.Or(entry.ID, pinnedID, entry.found.ID)
			account := policy.Account{ID: id, Login: cmp.Or(logins[id], entry.found.Login, entry.Login)}
			if err := all.addFromFile(entry.Binding, account); err != nil {
				return err
			}
			if err := pin(tx, entry.Binding, id); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// addFromFile binds an entry's principal, unless the API has bound it to another account.
func (s set) addFromFile(entry config.Binding, account policy.Account) error {
	p := entry.Principal
	if other, bound := s[p]; bound && other.ID != account.ID {
		return conflictf("%s is bound to %s in the file and to %s through the API; "+
			"take it out of the file, start the door and delete the other", p, account.Login, other.Login)
	}
	s[p] = api.Binding{Principal: p, Account: account, Aliases: entry.Aliases, Source: api.FromFile}
	return nil
}

// remember keeps an entry under each of its principals. The caller holds s.mu.
func (s *Service) remember(entry fileEntry) {
	for _, p := range entry.Principals() {
		s.file[p] = entry
	}
}

// entryOf returns the file's entry that has this principal or alias.
func (s *Service) entryOf(p policy.Principal) (fileEntry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, inFile := s.file[p]
	return entry, inFile
}

// retry asks GitHub again about an entry that it gave no answer for, and stores the result.
func (s *Service) retry(ctx context.Context, entry fileEntry) error {
	found, lookUpErr := s.lookUp(ctx, entry.Login)
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.file[entry.Principal]
	if !current.mayResolveLater() || current.Login != entry.Login {
		return nil // another run or a Sync has dealt with it meanwhile
	}
	current.found = found
	current.err = lookUpErr
	if lookUpErr != nil {
		s.remember(current)
		return nil
	}
	thisPerson := func(p policy.Principal) bool { return p == current.Principal }
	if err := s.storeEntries(ctx, []fileEntry{current}, thisPerson); err != nil {
		return err
	}
	s.remember(current)
	return nil
}

// mayResolveLater reports whether GitHub gave no answer. A login that it does not
// know is not tried again: a stranger could register the typo, and become the author.
func (e fileEntry) mayResolveLater() bool {
	return e.err != nil && api.CodeOf(e.err) == policy.Unavailable
}

// unresolved returns the error that the person's runs get.
func (e fileEntry) unresolved() error {
	cause := messageOf(e.err)
	if e.mayResolveLater() {
		return api.Errorf(http.StatusServiceUnavailable, policy.Unavailable,
			"%s is bound to the login %s in the config file, and GitHub has yet to say whose it is: %s; try again",
			e.Principal, e.Login, cause)
	}
	return api.Errorf(http.StatusUnprocessableEntity, api.BindingUnusable,
		"%s is bound in the config file, but %s; correct the file, and restart the door", e.Principal, cause)
}

// messageOf returns an error's text without its API code.
func messageOf(err error) string {
	if failure, ok := errors.AsType[*api.Error](err); ok {
		return failure.Message
	}
	return err.Error()
}
