// Package freezes stops work during an incident: everything, one repository or one person.
// Start at [Service.Check]. It may use the store, and asks GitHub only for a repository's id.
package freezes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// freezeTTL is how long a door goes without reading the freezes, which another door may have changed.
const freezeTTL = 250 * time.Millisecond

// Repos finds a repository on GitHub.
type Repos interface {
	Find(ctx context.Context, name policy.RepoName) (policy.Repo, error)
}

// Service is safe for concurrent use.
type Service struct {
	Store *store.Store
	Repos Repos
	cache freezeCache
}

type freezeCache struct {
	mu      sync.Mutex
	readAt  time.Time
	inForce []store.Freeze // Aliases has every principal of the person, then and now
}

// inForce returns the freezes as of a moment ago. If the store cannot say, nothing goes on.
func (s *Service) inForce(ctx context.Context) ([]store.Freeze, error) {
	cache := &s.cache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if time.Since(cache.readAt) < freezeTTL {
		return cache.inForce, nil
	}
	readAt := time.Now()
	freezes, err := s.Store.Freezes(ctx)
	if err != nil {
		return nil, err
	}
	for i, freeze := range freezes {
		if freeze.Principal == "" {
			continue
		}
		now, err := s.Store.SamePerson(ctx, freeze.Principal)
		if err != nil {
			return nil, err
		}
		freezes[i].Aliases = slices.Concat(freeze.Aliases, now)
	}
	cache.inForce = freezes
	cache.readAt = readAt
	return freezes, nil
}

// Count is for a gauge. It is NaN if the store cannot say.
func (s *Service) Count() float64 {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	freezes, err := s.inForce(ctx)
	if err != nil {
		return math.NaN()
	}
	return float64(len(freezes))
}

func (s *Service) forget() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.readAt = time.Time{}
}

// Check returns a refusal if a freeze covers the repository for any of these people.
// A repository that is read with no credential may have no id, and then goes by its name.
func (s *Service) Check(ctx context.Context, repo policy.Repo, people ...policy.Principal) error {
	freezes, err := s.inForce(ctx)
	if err != nil {
		return err
	}
	for _, freeze := range freezes {
		id := repo.ID
		if id == 0 && repo.Name.Lower() == freeze.Repo.Lower() {
			id = freeze.RepoID
		}
		if freeze.Covers(id, people...) {
			// The reason is left out: a sandbox reads this, and may be what the freeze is about.
			return &policy.Refusal{
				Code:   policy.Frozen,
				Reason: fmt.Sprintf("security has stopped this work for now (%s)", freeze.ID),
				Hints:  []string{"nothing is lost; stop, and go on once they have run `gitdoor unfreeze`"},
			}
		}
	}
	return nil
}

// List returns the freezes in force.
func (s *Service) List(ctx context.Context) (api.FreezeList, error) {
	freezes, err := s.Store.Freezes(ctx)
	list := api.FreezeList{Freezes: []api.Freeze{}}
	for _, freeze := range freezes {
		list.Freezes = append(list.Freezes, freeze.Freeze)
	}
	return list, err
}

// Freeze stops everything in a scope, on this door at once and on the others within freezeTTL.
func (s *Service) Freeze(ctx context.Context, key api.KeyName, request api.CreateFreeze) (api.Freeze, error) {
	reason, err := ParseReason(request.Reason)
	if err != nil {
		return api.Freeze{}, err
	}
	request.Reason = reason
	freeze := newFreeze(key, request)
	if request.Repo != "" {
		repo, err := s.FindRepo(ctx, request.Repo)
		if err != nil {
			return api.Freeze{}, err
		}
		freeze.Repo = repo.Name
		freeze.RepoID = repo.ID
	}
	var person Person
	if request.Principal != "" {
		person, err = s.FindPerson(ctx, request.Principal)
		if err != nil {
			return api.Freeze{}, err
		}
		freeze.Aliases = person.Principals
	}
	defer s.forget()
	err = s.Store.Update(ctx, func(tx *store.Tx) error { return addFreeze(tx, &freeze) })
	freeze.Notice = person.Notice
	return freeze.Freeze, err
}

// FreezeIfRestored stops everything if the store has just been restored from a backup. The backup
// lacks the later freezes, and has tokens and bindings that have been revoked since.
func (s *Service) FreezeIfRestored(ctx context.Context) (freeze api.Freeze, restored bool, err error) {
	stored := newFreeze("", api.CreateFreeze{Reason: "The store was restored from a backup. " +
		"End the runs, remove the bindings and make the freezes again that it has lost, and then lift this one."})
	defer s.forget()
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		restored, err = tx.TakeRestoreMark()
		if err != nil {
			return err
		}
		if !restored {
			return nil
		}
		if _, err := tx.Append(api.Record{Kind: api.KindRestore, Action: api.RestoredAction}); err != nil {
			return err
		}
		return addFreeze(tx, &stored)
	})
	return stored.Freeze, restored, err
}

func newFreeze(key api.KeyName, request api.CreateFreeze) store.Freeze {
	return store.Freeze{Freeze: api.Freeze{
		ID:           api.FreezeID("frz_" + strings.ToLower(rand.Text()[:12])),
		CreateFreeze: request,
		Key:          key,
	}}
}

func addFreeze(tx *store.Tx, freeze *store.Freeze) error {
	freeze.CreatedAt = tx.Now.UTC().Truncate(time.Millisecond)
	if err := tx.AddFreeze(*freeze); err != nil {
		return err
	}
	return auditFreeze(tx, freeze.Key, "frozen", freeze.Freeze)
}

// Unfreeze lifts a freeze. The runs that it stopped go on, unless they have ended.
func (s *Service) Unfreeze(ctx context.Context, key api.KeyName, id api.FreezeID) error {
	defer s.forget()
	err := s.Store.Update(ctx, func(tx *store.Tx) error {
		freeze, err := tx.RemoveFreeze(id)
		if err != nil {
			return err
		}
		return auditFreeze(tx, key, "lifted", freeze.Freeze)
	})
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(http.StatusNotFound, api.NotFound, "no freeze %.80q is in force", id)
	}
	return err
}

func auditFreeze(tx *store.Tx, key api.KeyName, action string, freeze api.Freeze) error {
	_, err := tx.Append(api.Record{
		Kind:      api.KindFreeze,
		Action:    action,
		Key:       key,
		Requester: freeze.Principal,
		Repo:      freeze.Repo,
		RepoID:    freeze.RepoID,
		Reason:    freeze.Reason,
		Freeze:    &freeze,
	})
	return err
}

// ParseReason checks the words that an incident's record will keep.
func ParseReason(text string) (string, error) {
	const maxBytes = 2000
	reason := strings.TrimSpace(text)
	if reason == "" || len(reason) > maxBytes {
		return "", api.Invalidf("give a reason of up to %d bytes, for the audit log", maxBytes)
	}
	return policy.Escape(reason), nil
}
