package auditpage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// searchPage is shown for a text that means nothing in the log, or more than one thing.
type searchPage struct {
	frame
	Choices []choice
	Hints   []string
}

// choice is one thing that a typed text names.
type choice struct{ Words, Address string }

// searcher tries each reading of a text, and keeps those that have records.
type searcher struct {
	ctx   context.Context
	store *store.Store
	page  *searchPage
}

// search sends what was typed in the search box to the view that answers it.
func (s *site) search(r *http.Request) (view, error) {
	page := &searchPage{frame: newFrame(r, "Search", "search.html")}
	text := strings.Trim(page.Search, " \t\r\n\u00a0\ufeff`\"'")
	if text == "" {
		page.redirect = root
		return page, nil
	}
	if err := (searcher{r.Context(), s.store, page}).find(text); err != nil {
		return nil, err
	}
	if len(page.Choices) == 1 {
		page.redirect = page.Choices[0].Address
	}
	return page, nil
}

var (
	commitURL      = regexp.MustCompile(`(?i)^\S+/commits?/([0-9a-f]{7,40})(?:[/?#.]\S*)?$`)
	pullRequestURL = regexp.MustCompile(`(?i)^(?:\S*/)?([\w.-]+/[\w.-]+)(?:/pull/|#)(\d+)(?:[/?#.]\S*)?$`)
	repositoryURL  = regexp.MustCompile(`(?i)^https?://[^/]+/([\w.-]+/[\w.-]+)(?:/tree/([^?#]+))?(?:[/?#]\S*)?$`)
	accountURL     = regexp.MustCompile(`(?i)^https?://[^/]+/([\w-]+)/?$`)
	nameAndAddress = regexp.MustCompile(`<([^<>]+)>$`) // as git log shows a person
	noreplyAddress = regexp.MustCompile(`(?i)^(?:\d+\+)?([\w-]+)@users\.noreply\.`)
)

func (s searcher) find(text string) error {
	if match := commitURL.FindStringSubmatch(text); match != nil {
		return s.findCommit(match[1])
	}
	if match := pullRequestURL.FindStringSubmatch(text); match != nil {
		return s.findPullRequest(match[1] + "/pull/" + match[2])
	}
	if match := repositoryURL.FindStringSubmatch(text); match != nil {
		branch, _ := url.PathUnescape(match[2]) // If that fails, the whole repository is searched.
		return s.tryFilter("this repository", url.Values{"repo": {match[1]}, "branch": {branch}})
	}
	if match := accountURL.FindStringSubmatch(text); match != nil {
		return s.findLogin(match[1])
	}
	if match := nameAndAddress.FindStringSubmatch(text); match != nil {
		return s.findAddress(match[1])
	}
	for _, find := range []func(string) error{
		s.findRun, s.findRecord, s.findCommit, s.findPerson, s.findLogin, s.findAddress, s.findPlace, s.findCode,
	} {
		if err := find(text); err != nil {
			return err
		}
	}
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

// hasRecords reports whether the query is a valid filter that some record matches.
func (s searcher) hasRecords(query url.Values) (bool, error) {
	filter, invalid := api.ParseAuditFilter(query)
	if invalid != nil || filter == (api.AuditFilter{}) {
		return false, nil
	}
	filter.Limit = 1
	page, err := s.store.Audit(s.ctx, filter)
	return len(page.Records) > 0, err
}

func (s searcher) tryFilter(what string, query url.Values) error {
	found, err := s.hasRecords(query)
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

func (s searcher) findRecord(text string) error {
	number := strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(text), "record"), "#"))
	seq, _ := strconv.ParseInt(strings.TrimPrefix(number, "#"), 10, 64)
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

var hexDigits = regexp.MustCompile(`^[0-9a-fA-F]{4,}$`)

func (s searcher) findCommit(text string) error {
	if hexDigits.MatchString(text) {
		s.hint("A commit is found by 7 to 40 digits of its id. It has no record if it was pushed past the door, " +
			"or if GitHub made it in a merge or a squash: then try its pull request's URL.")
	}
	return s.tryFilter("this commit", url.Values{"commit": {text}})
}

func (s searcher) findPullRequest(path string) error {
	s.hint("The door has not opened or edited this pull request. Try its branch's name, or one of its commits.")
	record, err := s.store.LastOnPullRequest(s.ctx, path)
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
	binding, err := s.store.BindingOfLogin(s.ctx, strings.TrimPrefix(text, "@"))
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
		found, err := s.hasRecords(query)
		if err != nil {
			return err
		}
		if found {
			s.offer("The commits that showed this address as a foreign identity", root, query)
			break
		}
	}
	if match := noreplyAddress.FindStringSubmatch(text); match != nil {
		return s.findLogin(match[1])
	}
	return nil
}

// findPlace takes a repository or a branch. A name with one slash can be either.
func (s searcher) findPlace(text string) error {
	if err := s.tryFilter("this repository", url.Values{"repo": {text}}); err != nil {
		return err
	}
	return s.tryFilter("branches of this name", url.Values{"branch": {strings.TrimPrefix(text, "refs/heads/")}})
}

func (s searcher) findCode(text string) error {
	return s.tryFilter("this code", url.Values{"code": {text}})
}

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
