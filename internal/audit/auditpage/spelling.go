package auditpage

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// This file offers the nearest spelling when a filter or a search finds nothing.

// spellingsFrom is how many of the newest runs lend their names.
const spellingsFrom = 2000

// spellings returns the known values of each filter that takes a name, and of logins.
func (s *site) spellings(ctx context.Context) (map[string][]string, error) {
	known, err := s.store.Spellings(ctx, spellingsFrom)
	var codes []string
	for _, code := range policy.PushCodes() {
		codes = append(codes, string(code))
	}
	return map[string][]string{
		"run": known.Runs, "repo": known.Repos, "branch": known.Branches, "requester": known.People,
		"person": known.People, "email": known.Emails, "code": codes, "login": known.Logins,
	}, err
}

// nearest returns the first of the names that are closest to a text, whatever
// their letter case. It returns "" if none is close, or only the text itself.
func nearest(text string, names []string) string {
	const maxEdits = 3
	lower := strings.ToLower(text)
	best := ""
	least := min(maxEdits, len(text)/4) + 1
	for _, name := range distinct(names) {
		lengthsDiffer := max(len(name)-len(text), len(text)-len(name))
		if name == text || lengthsDiffer >= least {
			continue
		}
		if edits := levenshtein.ComputeDistance(lower, strings.ToLower(name)); edits < least {
			best = name
			least = edits
		}
	}
	return best
}

// term is one filter of a list, as it was typed.
type term struct{ Key, Value string }

// explainEmpty adds what was searched, and the nearest spellings that have records.
func (s *site) explainEmpty(ctx context.Context, h *home) error {
	known, err := s.spellings(ctx)
	if err != nil {
		return err
	}
	asked := h.Filter.Query()
	var respelt, words []string
	for _, key := range slices.Sorted(maps.Keys(asked)) {
		value := asked.Get(key)
		h.Searched = append(h.Searched, term{key, value})
		if known[key] == nil {
			continue
		}
		spelling, err := s.respell(ctx, key, value, known[key])
		if err != nil {
			return err
		}
		if spelling != "" {
			respelt = append(respelt, key, spelling)
			words = append(words, key+" "+spelling)
		}
	}
	if len(respelt) > 0 {
		h.Nearest = &choice{strings.Join(words, " and "), h.With(respelt...)}
	}
	return nil
}

// respell returns a spelling that has records, for a value that has none.
func (s *site) respell(ctx context.Context, key, value string, names []string) (string, error) {
	found, err := s.hasRecords(ctx, oneFilter(key, value))
	if err != nil {
		return "", err
	}
	if found {
		return "", nil
	}
	// A run's id, which the door makes in lower case, need not be among the newest.
	for _, spelling := range []string{strings.ToLower(value), nearest(value, names)} {
		found, err := s.hasRecords(ctx, oneFilter(key, spelling))
		if err != nil {
			return "", err
		}
		if found {
			return spelling, nil
		}
	}
	return "", nil
}

// hasRecords reports whether the query is a valid filter that some record matches.
func (s *site) hasRecords(ctx context.Context, query url.Values) (bool, error) {
	filter, invalid := api.ParseAuditFilter(query)
	if invalid != nil || filter == (api.AuditFilter{}) {
		return false, nil
	}
	filter.Limit = 1
	page, err := s.store.Audit(ctx, filter)
	return len(page.Records) > 0, err
}

func oneFilter(key, value string) url.Values { return url.Values{key: {value}} }
