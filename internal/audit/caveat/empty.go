package caveat

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Limits says, for a filter that finds nothing, what it could not have found.
var Limits = map[string]string{
	"email": "Only addresses that a commit showed as a foreign identity are found. " +
		"Find a person's own work by their GitHub login or their principal.",
	"commit": "A commit is found by 7 to 40 digits of its id. It has no record if it was pushed past the door, " +
		"or if GitHub made it in a merge or a squash: then try its pull request's URL.",
}

// explainEmpty says what was searched, and offers the nearest spellings if they have records.
func explainEmpty(ctx context.Context, s *store.Store, f api.AuditFilter) ([]Caveat, error) {
	caveats := []Caveat{{Text: "No record matches. The log was searched for " + cmp.Or(describe(f), "any record") + "."}}
	query := f.Query()
	respelt := false
	for _, key := range slices.Sorted(maps.Keys(query)) {
		found, err := HasRecords(ctx, s, url.Values{key: query[key]})
		if err != nil {
			return nil, err
		}
		if found {
			continue
		}
		if Limits[key] != "" {
			caveats = append(caveats, Caveat{Text: Limits[key]})
		}
		spelling, err := Nearest(ctx, s, key, query.Get(key))
		if err != nil {
			return nil, err
		}
		if spelling != "" {
			query.Set(key, spelling)
			respelt = true
		}
	}
	nearest, invalid := api.ParseAuditFilter(query)
	if respelt && invalid == nil {
		caveats = append(caveats, Caveat{"The nearest spelling is", nearest})
	}
	return caveats, nil
}

// HasRecords reports whether the query is a valid filter that some record matches.
func HasRecords(ctx context.Context, s *store.Store, query url.Values) (bool, error) {
	filter, invalid := api.ParseAuditFilter(query)
	if invalid != nil || filter == (api.AuditFilter{}) {
		return false, nil
	}
	return s.Has(ctx, filter)
}

// Nearest returns the known value of a filter that is closest to a text, whatever
// their letter case. It returns "" if none is close, or only the text itself.
func Nearest(ctx context.Context, s *store.Store, filter, text string) (string, error) {
	const maxEdits = 3
	names, err := spellings(ctx, s, filter, text)
	best := ""
	least := min(maxEdits, len(text)/4) + 1
	for _, name := range names {
		lengthsDiffer := max(len(name)-len(text), len(text)-len(name))
		if name == text || lengthsDiffer >= least {
			continue
		}
		if edits := levenshtein.ComputeDistance(strings.ToLower(text), strings.ToLower(name)); edits < least {
			best = name
			least = edits
		}
	}
	return best, err
}

func spellings(ctx context.Context, s *store.Store, filter, text string) ([]string, error) {
	const newestRuns, newestPushes = 2000, 100
	switch filter {
	case "code":
		return lists.Map(policy.PushCodes(), func(code policy.Code) string { return string(code) }), nil
	case "email":
		pushes, err := s.ForeignPushes(ctx, newestPushes)
		var emails []string
		for _, push := range pushes {
			emails = append(emails, lists.Map(push.Findings, func(f policy.Finding) string { return f.Email })...)
		}
		return emails, err
	case "run": // The door makes ids in lower case, and this one need not be among the newest.
		if run, err := s.Run(ctx, api.RunID(strings.ToLower(text))); err == nil {
			return []string{string(run.ID)}, nil
		}
	}
	return s.Spellings(ctx, filter, newestRuns)
}
