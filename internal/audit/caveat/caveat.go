// Package caveat says what a list of audit records may lack, and why one is empty. Start at [Of].
// The page, the API and the command line all show these, so none claims more than another. It may use the store.
package caveat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Caveat is a sentence about a list, and a filter that shows more.
type Caveat struct {
	Text string
	See  api.AuditFilter // may be zero
}

// SeeWords puts the filter in words.
func (c Caveat) SeeWords() string { return describe(c.See) }

func (c Caveat) String() string { return strings.TrimSpace(c.Text + " " + c.SeeWords()) }

func describe(filter api.AuditFilter) string {
	query := filter.Query()
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(query)) {
		terms = append(terms, key+" "+query.Get(key))
	}
	return strings.Join(terms, " and ")
}

// whereShown returns the caveats whose filters have records.
func whereShown(ctx context.Context, s *store.Store, candidates ...Caveat) ([]Caveat, error) {
	var caveats []Caveat
	for _, c := range candidates {
		found, err := s.Has(ctx, c.See)
		if err != nil {
			return nil, err
		}
		if found {
			caveats = append(caveats, c)
		}
	}
	return caveats, nil
}

// Gaps returns the prunes and restores that may have taken records from a filter's period.
func Gaps(ctx context.Context, s *store.Store, f api.AuditFilter) ([]Caveat, error) {
	return whereShown(ctx, s,
		Caveat{"Old records were moved to archives, which are not searched. See",
			api.AuditFilter{Kind: api.KindPrune, Since: f.Since, After: f.After}},
		Caveat{"The store was restored from a backup, and lacks what happened after that was taken. See",
			api.AuditFilter{Kind: api.KindRestore, Since: f.Since, After: f.After}})
}

// Refusals returns why refusals that the filter would match may be missing. A count of them is then the least.
func Refusals(ctx context.Context, s *store.Store, f api.AuditFilter) ([]Caveat, error) {
	mayMatch := f.Verdict == "" || f.Verdict == policy.Refused
	if !mayMatch || f.Code == quota.CountedCode {
		return nil, nil
	}
	// A summary has only its run's own fields, and comes later than what it counts.
	counted := Caveat{"Some refusals were only counted, and have no record of their own. See", api.AuditFilter{
		Code: quota.CountedCode, Run: f.Run, Repo: f.Repo, Requester: f.Requester, Since: f.Since,
	}}
	cut := Caveat{"Some refusals had more refs, commits or identities than their records keep. See", counted.See}
	cut.See.Code = quota.CutCode
	cut.See.Until = f.Until

	var caveats, candidates []Caveat
	if s.IsCountingRefusals(f.Run) {
		caveats = append(caveats, counted)
	} else {
		candidates = append(candidates, counted)
	}
	if f.Commit != "" || f.Email != "" || f.Branch != "" {
		candidates = append(candidates, cut)
	}
	stored, err := whereShown(ctx, s, candidates...)
	return append(caveats, stored...), err
}

// formerNames is the limit of every search for a person.
const formerNames = "A login or an alias leads to a person only while their binding has it. " +
	"After a binding is changed or removed, search for each principal that it had."

// Of returns what a filter's list leaves out by its nature. For an empty list it adds what was searched.
func Of(ctx context.Context, s *store.Store, f api.AuditFilter, isEmpty bool) ([]Caveat, error) {
	f.Cursor = ""
	f.Limit = 0
	f.Export = false
	caveats := byNature(f)
	if who := cmp.Or(f.Requester, f.Person); who != "" {
		bindings, err := s.Audit(ctx, api.AuditFilter{Kind: api.KindBinding, Requester: who, Limit: 2})
		if err != nil {
			return nil, err
		}
		if len(bindings.Records) > 1 || isEmpty {
			caveats = append(caveats, Caveat{formerNames + " See", api.AuditFilter{Kind: api.KindBinding}})
		}
	}
	if f.Run != "" {
		children, _, err := s.Runs(ctx, api.RunFilter{Parent: f.Run, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(children) > 0 {
			text := fmt.Sprintf("This leaves out the run's children, which GET /v1/runs?parent=%s lists. The newest is", f.Run)
			caveats = append(caveats, Caveat{text, api.AuditFilter{Run: children[0].ID}})
		}
	}
	if !isEmpty {
		return caveats, nil
	}
	searched, err := explainEmpty(ctx, s, f)
	return append(searched, caveats...), err
}

// byNature returns what any list with the filter leaves out, whatever the log holds.
func byNature(f api.AuditFilter) (caveats []Caveat) {
	if missesReads(f) {
		earlier := api.AuditFilter{Kind: api.KindRead, Run: f.Run, Repo: f.Repo, Requester: f.Requester, Person: f.Person}
		caveats = append(caveats, Caveat{"Only a run's first read of a repository is recorded, " +
			"so this leaves out runs that read it earlier, and again in this period. See", earlier})
	}
	if f.Code == policy.SecretFound {
		caveats = append(caveats, Caveat{Text: "A push that is refused before its content is checked is not scanned."})
	}
	return caveats
}

// Narrowed returns the caveats for a key that sees a part of the log. None depends on a run that it may not see.
func Narrowed(ctx context.Context, s *store.Store, f api.AuditFilter) ([]Caveat, error) {
	gaps, err := Gaps(ctx, s, f)
	caveats := byNature(f)
	for _, gap := range gaps {
		caveats = append(caveats, Caveat{Text: strings.TrimSuffix(gap.Text, " See")})
	}
	const unseen = "This key sees only the records within its bounds. Refusals that were only counted, or cut short, " +
		"may be missing too. See"
	counted := api.AuditFilter{Code: quota.CountedCode}
	cut := api.AuditFilter{Code: quota.CutCode}
	return append(caveats, Caveat{unseen + " " + describe(cut) + ", and", counted}), err
}

// missesReads reports whether the filter's period may hold reads whose one record is from before it.
func missesReads(f api.AuditFilter) bool {
	mayListReads := slices.Contains([]api.Kind{"", api.KindRead}, f.Kind) && f.Commit == "" && f.Email == ""
	isReadVerdict := slices.Contains([]policy.Verdict{"", policy.Accepted, policy.Refused}, f.Verdict)
	return !f.Since.IsZero() && mayListReads && isReadVerdict
}
