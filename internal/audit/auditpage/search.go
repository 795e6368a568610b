package auditpage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
)

// searchPage is shown for a text that means nothing in the log, or more than one thing.
type searchPage struct {
	frame
	Choices  []choice
	Hints    []string
	Searched []reading
	Nearest  []string // spellings that the log has
}

// choice is one thing that a typed text names.
type choice struct{ Words, Address string }

// searcher looks up each reading of a text, and keeps those that have records.
type searcher struct {
	ctx context.Context
	*site
	page *searchPage
}

// search sends what was typed in the search box to the view that answers it.
func (s *site) search(r *http.Request) (view, error) {
	page := &searchPage{frame: newFrame(r, "Search", "search.html")}
	text := strings.Trim(page.Search, " \t\r\n\u00a0\ufeff`\"'")
	if text == "" {
		page.redirect = root
		return page, nil
	}
	found := searcher{r.Context(), s, page}
	page.Searched = parseSearch(text)
	for _, reading := range page.Searched {
		if err := found.find(reading); err != nil {
			return nil, err
		}
	}
	page.Choices = distinct(page.Choices)
	switch len(page.Choices) {
	case 0:
		return page, found.addNearest()
	case 1:
		page.redirect = page.Choices[0].Address
	}
	return page, nil
}

func (s searcher) find(r reading) error {
	switch r.Subject {
	case aView:
		s.page.Choices = append(s.page.Choices, choice{"This view", root + r.Value[len(root):]})
		return nil
	case aRun:
		return s.findRun(r.Value)
	case aRecord:
		return s.findRecord(r.Value)
	case aFreeze:
		return s.findFreeze(api.FreezeID(strings.ToLower(r.Value)))
	case anAction:
		return s.findAction(api.ActionID(strings.ToLower(r.Value)))
	case aCommit:
		return s.findCommit(r.Value)
	case aPullRequest:
		return s.findPullRequest(strings.Replace(r.Value, "#", "/pull/", 1))
	case aPerson:
		return s.findPerson(r.Value)
	case aLogin:
		return s.findLogin(r.Value)
	case anAddress:
		return s.findAddress(r.Value)
	case aRepository:
		return s.tryFilter("this repository", url.Values{"repo": {r.Value}})
	case aBranch:
		return s.tryFilter("branches of this name", url.Values{"repo": {r.repo}, "branch": {r.Value}})
	default:
		return s.tryFilter("this code", url.Values{"code": {r.Value}})
	}
}

// spellingKeys says which of the known spellings each subject has.
var spellingKeys = map[subject]string{
	aRun: "run", aPerson: "person", aLogin: "login", anAddress: "email", aRepository: "repo", aBranch: "branch",
	aCode: "code",
}

func (s searcher) addNearest() error {
	for _, r := range s.page.Searched {
		spelling, err := caveat.Nearest(s.ctx, s.store, spellingKeys[r.Subject], r.Value)
		if err != nil {
			return err
		}
		if spelling != "" {
			s.page.Nearest = lists.AppendNew(s.page.Nearest, spelling)
		}
	}
	return nil
}

func (s searcher) findFreeze(id api.FreezeID) error {
	record, err := s.store.LastAbout(s.ctx, string(id))
	if err != nil {
		return ignoreNotFound(err)
	}
	s.offer("The freeze "+string(id), recordURL(record.Seq), nil)
	return nil
}

func (s searcher) findAction(id api.ActionID) error {
	run, err := s.store.RunOfAction(s.ctx, id)
	if err != nil {
		return ignoreNotFound(err)
	}
	s.offer("The run that asked for "+string(id), runURL(run), nil)
	return nil
}

// offer adds a choice. Its address holds the typed text, so that the search box keeps it.
func (s searcher) offer(words, path string, query url.Values) {
	kept := url.Values{"q": {s.page.Search}}
	for key := range query {
		if value := query.Get(key); value != "" {
			kept.Set(key, value)
		}
	}
	s.page.Choices = append(s.page.Choices, choice{words, path + "?" + kept.Encode()})
}

func (s searcher) tryFilter(what string, query url.Values) error {
	found, err := caveat.HasRecords(s.ctx, s.store, query)
	if found {
		s.offer("The records of "+what, root, query)
	}
	return err
}

func (s searcher) findRun(text string) error {
	// The door makes ids in lower case.
	run, err := s.store.Run(s.ctx, api.RunID(strings.ToLower(text)))
	if err != nil {
		return ignoreNotFound(err)
	}
	s.offer("The run "+string(run.ID), runURL(run.ID), nil)
	return nil
}

func (s searcher) findRecord(number string) error {
	seq, _ := strconv.ParseInt(number, 10, 64)
	if seq < 1 {
		return nil
	}
	head, err := s.store.Head(s.ctx)
	if err != nil {
		return err
	}
	if api.Seq(seq) > head.Seq {
		s.hint("The log's records have the numbers 1 to %d.", head.Seq)
		return nil
	}
	s.offer("Record "+number, recordURL(api.Seq(seq)), nil)
	return nil
}

func (s searcher) hint(format string, args ...any) {
	s.page.Hints = append(s.page.Hints, fmt.Sprintf(format, args...))
}

func (s searcher) findCommit(text string) error {
	s.hint("%s", caveat.Limits["commit"])
	return s.tryFilter("this commit", url.Values{"commit": {text}})
}

func (s searcher) findPullRequest(path string) error {
	s.hint("The door has not opened or edited this pull request. Try its branch's name, or one of its commits.")
	record, err := s.store.LastAbout(s.ctx, path)
	if err != nil {
		return ignoreNotFound(err)
	}
	s.offer("The run behind this pull request", runURL(record.Run), nil)
	return nil
}

// findPerson takes a principal, with its surface or without.
func (s searcher) findPerson(text string) error {
	if strings.Contains(text, ":") {
		return s.tryFilter("this person", url.Values{"person": {text}})
	}
	surfaces, err := s.store.Surfaces(s.ctx)
	if err != nil {
		return err
	}
	for _, surface := range surfaces {
		principal := string(surface) + ":" + text
		if err := s.tryFilter("the person "+principal, url.Values{"person": {principal}}); err != nil {
			return err
		}
	}
	return nil
}

func (s searcher) findLogin(text string) error {
	binding, err := s.store.BindingOfLogin(s.ctx, text)
	if err != nil {
		return ignoreNotFound(err)
	}
	s.offer("The records of "+string(binding.Principal)+", who is "+binding.Login+" on GitHub",
		root, url.Values{"person": {string(binding.Principal)}})
	return nil
}

// findAddress leads to the pushes that showed an address, or else to whatever other records do.
func (s searcher) findAddress(text string) error {
	if strings.Contains(strings.TrimPrefix(text, "@"), "@") {
		s.hint("No commit that the door has judged showed this address as a foreign identity.")
	}
	for _, kind := range []api.Kind{api.KindPush, ""} {
		query := url.Values{"email": {text}, "kind": {string(kind)}}
		found, err := caveat.HasRecords(s.ctx, s.store, query)
		if err != nil {
			return err
		}
		if found {
			s.offer("The commits that showed this address as a foreign identity", root, query)
			break
		}
	}
	return nil
}

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
