package bindings

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Sync makes the stored bindings that came from the file equal the file's, all
// or nothing. It asks GitHub only about a login that has no id and was never
// resolved, so a restart needs no GitHub.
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
	fresh, err := s.lookUpNew(ctx, file)
	if err != nil {
		return err
	}
	_, err = s.edit(ctx, "", func(tx *store.Tx, all set) error {
		for _, account := range fresh {
			all.rename(account)
		}
		logins := map[policy.UserID]string{} // the file's may be from before a rename
		for _, b := range all {
			logins[b.ID] = b.Login
		}
		maps.DeleteFunc(all, func(_ policy.Principal, b api.Binding) bool { return b.Source == api.FromFile })
		for _, entry := range file {
			pinnedID, err := pinnedAccount(tx, entry)
			if err != nil {
				return err
			}
			found := fresh[entry.Principal]
			id := cmp.Or(entry.ID, pinnedID, found.ID)
			account := policy.Account{ID: id, Login: cmp.Or(logins[id], found.Login, entry.Login)}
			if other, bound := all[entry.Principal]; bound && other.ID != id {
				return conflictf("%s is bound to %s in the file and to %s through the API; "+
					"take it out of the file, start the door and delete the other",
					entry.Principal, account.Login, other.Login)
			}
			all[entry.Principal] = api.Binding{
				Principal: entry.Principal,
				Account:   account,
				Aliases:   entry.Aliases,
				Source:    api.FromFile,
			}
			if err := pin(tx, entry, id); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// lookUpNew asks GitHub about the entries that have neither an id nor a pin.
func (s *Service) lookUpNew(ctx context.Context, file []config.Binding) (map[policy.Principal]policy.Account, error) {
	var unknown []config.Binding
	err := s.store.Update(ctx, func(tx *store.Tx) error {
		for _, entry := range file {
			pinnedID, err := pinnedAccount(tx, entry)
			if err != nil {
				return err
			}
			if entry.ID == 0 && pinnedID == 0 {
				unknown = append(unknown, entry)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	fresh := map[policy.Principal]policy.Account{}
	for _, entry := range unknown {
		account, err := s.lookUp(ctx, entry.Login)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Principal, err)
		}
		fresh[entry.Principal] = account
	}
	return fresh, nil
}
