// Package strangers keeps from a run what people who may not steer it have written on GitHub.
// Start at [Service.Filter], through which every text that the API gives a sandbox goes.
// admit.go has the exceptions, and roles.go asks GitHub who is who. It may use repos and the store.
package strangers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a service uses.
type Options struct {
	Config *config.Source
	Store  *store.Store
	App    *githubapp.App
	Repos  *repos.Directory
}

// Service is safe for concurrent use.
type Service struct {
	Options
	roles   *lru.Cache[roleKey, knownRole]
	audited *lru.Cache[auditKey, struct{}]
}

type auditKey struct {
	run  api.RunID
	item string
}

// New returns a door's service.
func New(options Options) *Service {
	roles, _ := lru.New[roleKey, knownRole](1 << 15) // fails only for a size of 0
	audited, _ := lru.New[auditKey, struct{}](1 << 14)
	return &Service{options, roles, audited}
}

// Text is somebody's words in an answer: the string under one key of an object.
type Text struct {
	Author policy.TextAuthor
	Item   string // the URL of the issue, pull request, comment or review
	In     map[string]any
	Key    string
	// Instead stands for a text such as a name, in whose place the door's note would not do.
	Instead *string
}

func (t Text) value() string {
	value, _ := t.In[t.Key].(string)
	return value
}

// Place is the repository that an answer is about, as one run reads it.
type Place struct {
	Run  *store.Run // the token's
	Repo policy.Repo
}

// IsFiltered reports whether any text could be withheld there.
func (s *Service) IsFiltered(ctx context.Context, at Place) (bool, error) {
	known, err := s.lookUp(ctx, at.Repo)
	return s.Config.For(ctx).Callers.FiltersText(!known.Private), err
}

// lookUp returns a zero repository for one that is not the App's, which a run reads only if it is public.
func (s *Service) lookUp(ctx context.Context, repo policy.Repo) (githubapp.Repository, error) {
	known, err := s.App.Repository(ctx, repo.Name)
	if errors.Is(err, githubapp.ErrNotFound) || known.ID != repo.ID && err == nil {
		return githubapp.Repository{}, nil
	}
	return known, err
}

// Filter replaces each text that the run may not read, and audits that. With an error, the answer must not be sent.
func (s *Service) Filter(ctx context.Context, at Place, texts []Text) error {
	texts = slices.DeleteFunc(texts, func(t Text) bool { return t.value() == "" })
	if len(texts) == 0 {
		return nil
	}
	isFiltered, err := s.IsFiltered(ctx, at)
	if err != nil || !isFiltered {
		return err
	}
	passing, err := s.passingAuthors(ctx, at, lists.Map(texts, func(t Text) policy.TextAuthor { return t.Author }))
	if err != nil {
		return err
	}
	texts = slices.DeleteFunc(texts, func(t Text) bool { return passing[t.Author] })
	if len(texts) == 0 {
		return nil
	}
	admitted, err := s.admittedTo(ctx, at.Run)
	if err != nil {
		return err
	}
	var noted []Text
	for _, text := range texts {
		switch {
		case admitted[digestOf(text.Author.ID, text.value())]:
		case text.Instead != nil:
			text.In[text.Key] = *text.Instead
		default:
			text.In[text.Key] = s.Config.For(ctx).Callers.LeftOut(text.Author)
			noted = append(noted, text)
		}
	}
	return s.audit(ctx, at, noted)
}

// admittedTo covers the runs that share the token, since one model reads for them all.
func (s *Service) admittedTo(ctx context.Context, run *store.Run) (map[policy.Digest]bool, error) {
	digests := slices.Clone(run.Admitted)
	if !run.ReachesChildren {
		return lists.Set(digests), nil
	}
	children, err := s.Store.SharingToken(ctx, run.ID)
	for _, child := range children {
		if child.StateAt(time.Now()) == api.Live {
			digests = append(digests, child.Admitted...)
		}
	}
	return lists.Set(digests), err
}

// audit names each item once for a run, for as long as this door remembers it.
func (s *Service) audit(ctx context.Context, at Place, withheld []Text) error {
	const maxNamed = 5
	var keys []auditKey
	var named []string
	seen := map[auditKey]bool{}
	for _, text := range withheld {
		key := auditKey{at.Run.ID, fmt.Sprintf("%s by %s", text.Item, text.Author.Login)}
		if !seen[key] && !s.audited.Contains(key) {
			keys = append(keys, key)
			named = append(named, key.item)
		}
		seen[key] = true
	}
	for batch := range slices.Chunk(named, maxNamed) {
		record := at.Run.Record(api.KindAPI)
		record.Action = api.WithheldAction
		record.Verdict = policy.Refused
		record.Code = api.CallerRefused
		record.Reason = "left out: " + policy.Escape(strings.Join(batch, ", "))
		if err := s.Store.AppendRefusal(ctx, at.Run, record); err != nil {
			return err
		}
	}
	for _, key := range keys {
		s.audited.Add(key, struct{}{})
	}
	return nil
}
