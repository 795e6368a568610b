package bindings

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// set is every binding, by its main principal.
type set map[policy.Principal]api.Binding

func load(tx *store.Tx) (set, error) {
	all, err := tx.Bindings()
	held := make(set, len(all))
	for _, b := range all {
		held[b.Principal] = b
	}
	return held, err
}

// release takes a login from any other account that is still stored under it.
// GitHub has just said whose the login is, so the other account was renamed or
// deleted. Its binding keeps the id, and gets the new login at its next run.
func (s set) release(current policy.Account) {
	for p, b := range s {
		if b.ID != current.ID && strings.EqualFold(b.Login, current.Login) {
			b.Login = fmt.Sprintf("(id %d)", b.ID)
			s[p] = b
		}
	}
}

// rename stores an account's current login, if the account is still bound.
func (s set) rename(current policy.Account) {
	s.release(current)
	for p, b := range s {
		if b.ID == current.ID {
			b.Account = current
			s[p] = b
		}
	}
}

// edit is the one way in which bindings change. In one transaction it lets fn
// change the whole set, validates the result, and stores and audits what differs.
func (s *Service) edit(ctx context.Context, key api.KeyName, fn func(*store.Tx, set) error) (set, error) {
	var after set
	err := s.store.Update(ctx, func(tx *store.Tx) error {
		before, err := load(tx)
		if err != nil {
			return err
		}
		after = maps.Clone(before)
		if err := fn(tx, after); err != nil {
			return err
		}
		if err := policy.CheckBindings(after.claims()); err != nil {
			return conflictf("%v", err)
		}
		if err := save(tx, key, before, after); err != nil {
			return err
		}
		return endUnboundRuns(tx, key, before, after)
	})
	if err != nil {
		return nil, err
	}
	return after, nil
}

// endUnboundRuns ends the live runs that author as an account which is no longer their requester's.
func endUnboundRuns(tx *store.Tx, key api.KeyName, before, after set) error {
	current := after.accounts()
	lost := before.accounts()
	maps.DeleteFunc(lost, func(p policy.Principal, id policy.UserID) bool { return current[p] == id })
	if len(lost) == 0 {
		return nil
	}
	_, err := tx.EndRunsWhere(func(run *store.Run) bool {
		return run.Account.ID != 0 && lost[run.Requester] == run.Account.ID
	}, key, "its requester is no longer bound to its author")
	return err
}

// accounts returns the account of each principal and alias.
func (s set) accounts() map[policy.Principal]policy.UserID {
	accounts := map[policy.Principal]policy.UserID{}
	for p, b := range s {
		accounts[p] = b.ID
		for _, alias := range b.Aliases {
			accounts[alias] = b.ID
		}
	}
	return accounts
}

func (s set) claims() (claims []policy.Binding) {
	for _, p := range slices.Sorted(maps.Keys(s)) {
		b := s[p]
		login, _ := policy.ParseLogin(b.Login) // empty for one that was released
		claims = append(claims, policy.Binding{Principal: p, Login: login, ID: b.ID, Aliases: b.Aliases})
	}
	return claims
}

// save deletes before it writes, so that two bindings can trade a login or an alias.
func save(tx *store.Tx, key api.KeyName, before, after set) error {
	for _, p := range slices.Sorted(maps.Keys(before)) {
		b, kept := after[p]
		if changeOf(before[p], b) == "" {
			continue
		}
		if err := tx.DeleteBinding(p); err != nil {
			return err
		}
		if !kept {
			if err := record(tx, key, "deleted", before[p], ""); err != nil {
				return err
			}
		}
	}
	for _, p := range slices.Sorted(maps.Keys(after)) {
		old := before[p]
		b := after[p]
		action := changeOf(old, b)
		if action == "" {
			after[p] = old
			continue
		}
		var reason string
		if old.ID != 0 && old.Account != b.Account {
			reason = fmt.Sprintf("was %s, id %d", old.Login, old.ID)
		}
		b.UpdatedAt = time.Now().UTC().Truncate(time.Microsecond)
		after[p] = b
		if err := tx.PutBinding(b); err != nil {
			return err
		}
		if err := record(tx, key, action, b, reason); err != nil {
			return err
		}
	}
	return nil
}

// changeOf names the step from old to b for the audit, or is empty if there is none.
func changeOf(old, b api.Binding) string {
	switch {
	case old.ID == 0:
		return "created"
	case old.ID != b.ID || old.Source != b.Source || !slices.Equal(old.Aliases, b.Aliases):
		return "updated"
	case old.Login != b.Login:
		return "renamed"
	}
	return ""
}

func record(tx *store.Tx, key api.KeyName, action string, b api.Binding, reason string) error {
	_, err := tx.Append(api.Record{
		Kind:      api.KindBinding,
		Action:    action,
		Key:       key,
		Requester: b.Principal,
		Binding:   &b,
		Reason:    reason,
	})
	return err
}
