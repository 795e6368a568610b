package bindings

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Resolution is whom an entry of the config file means now.
type Resolution struct {
	Entry   config.Binding
	Account policy.Account
	Err     error // why this person's runs would fail
}

// Preview resolves the file's entries as a door would, and changes nothing. db is
// nil if there is no store yet. An error is one that would stop the door's start,
// such as a conflict with a binding that the API made.
func Preview(ctx context.Context, db *store.Store, github *githubapp.App, file []config.Binding) ([]Resolution, error) {
	s := &Service{store: db, github: github}
	resolutions := make([]Resolution, len(file))
	var group errgroup.Group
	group.SetLimit(8)
	for i, entry := range file {
		group.Go(func() error {
			resolutions[i] = s.previewEntry(ctx, entry)
			return nil
		})
	}
	_ = group.Wait() // each failure is in its Resolution
	return resolutions, s.checkTogether(ctx, resolutions)
}

func (s *Service) previewEntry(ctx context.Context, entry config.Binding) Resolution {
	id, err := s.knownID(ctx, entry)
	if err != nil {
		return Resolution{Entry: entry, Err: err}
	}
	var account policy.Account
	if id == 0 {
		account, err = s.lookUp(ctx, entry.Login)
	} else {
		account, err = s.currentAccount(ctx, entry.Principal, policy.Account{ID: id, Login: entry.Login})
	}
	if err != nil {
		return Resolution{Entry: entry, Err: errors.New(messageOf(err))}
	}
	return Resolution{Entry: entry, Account: account}
}

// checkTogether checks the resolved entries and the API's bindings as one set.
func (s *Service) checkTogether(ctx context.Context, resolutions []Resolution) error {
	all := set{}
	if s.store != nil {
		stored, err := s.store.Bindings(ctx)
		if err != nil {
			return err
		}
		for _, b := range stored {
			if b.Source == api.FromAPI {
				all[b.Principal] = b
			}
		}
	}
	for _, r := range resolutions {
		if r.Err != nil {
			continue
		}
		all.rename(r.Account)
		if err := all.addFromFile(r.Entry, r.Account); err != nil {
			return err
		}
	}
	return policy.CheckBindings(all.claims())
}
