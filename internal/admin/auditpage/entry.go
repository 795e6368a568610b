package auditpage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// How many of a record's refs, identities or commits each view has room for.
const (
	maxItemsInList     = 2
	maxItemsInTimeline = 8
)

// entry is a record, with the start of each of its lists.
type entry struct {
	api.Record
	Updates    excerpt[policy.Update]
	Judged     excerpt[oid.ID]
	Identities excerpt[identity]
	Changed    excerpt[policy.Carried] // those whose patch differs
	Moves      excerpt[api.Move]
}

// identity is a foreign pair in one field, and the commits that show it there.
type identity struct {
	Role     string
	Observed bool
	Found    policy.Pair
	Expected policy.Pair
	Commits  excerpt[oid.ID]
}

// newEntry cuts each list to maxItems. What the filter asked for goes first, so
// that it is never left out.
func newEntry(r api.Record, filter api.AuditFilter, maxItems int) entry {
	findings := moveToFront(r.Findings, func(f policy.Finding) bool {
		return matchesCommit(filter, f.Commit) || matchesEmail(filter, f.Email)
	})
	moves := moveToFront(r.Rewritten, func(m api.Move) bool {
		return matchesCommit(filter, m.Old) || matchesCommit(filter, m.New)
	})
	changed := slices.DeleteFunc(slices.Clone(r.Carried), func(c policy.Carried) bool { return !c.PatchDiffers })
	return entry{
		Record:     r,
		Updates:    firstN(maxItems, r.Refs),
		Judged:     firstN(maxItems, r.Commits),
		Identities: firstN(maxItems, groupByIdentity(r, findings, maxItems)),
		Changed:    firstN(maxItems, changed),
		Moves:      firstN(maxItems, moves),
	}
}

func matchesCommit(filter api.AuditFilter, id oid.ID) bool {
	return filter.Commit != "" && strings.HasPrefix(id.String(), filter.Commit)
}

// matchesEmail compares a stored address, which is escaped, with either spelling of the filter's.
func matchesEmail(filter api.AuditFilter, email string) bool {
	if filter.Email == "" {
		return false
	}
	return strings.EqualFold(email, filter.Email) || strings.EqualFold(email, policy.Escape(filter.Email))
}

// moveToFront returns the list with its first wanted item in front.
func moveToFront[T any](all []T, wanted func(T) bool) []T {
	if i := slices.IndexFunc(all, wanted); i > 0 {
		return slices.Concat(all[i:i+1], all[:i], all[i+1:])
	}
	return all
}

// groupByIdentity returns one identity for each field and pair, in order of first appearance.
func groupByIdentity(r api.Record, findings []policy.Finding, maxItems int) []identity {
	var all []identity
	positions := map[policy.Finding]int{}
	for _, f := range findings {
		key := f
		key.Commit = oid.ID{}
		at, known := positions[key]
		if !known {
			at = len(all)
			positions[key] = at
			all = append(all, identity{Role: f.Role(), Observed: f.Observed, Found: f.Pair, Expected: r.Author})
			if f.Field == policy.Committer {
				all[at].Expected = r.Committer
			}
		}
		all[at].Commits.Shown = append(all[at].Commits.Shown, f.Commit)
	}
	for i := range all {
		all[i].Commits = firstN(maxItems, all[i].Commits.Shown)
	}
	return all
}

var kindLabels = map[api.Kind]string{
	api.KindPush:        "Push",
	api.KindRewrite:     "Rewrite",
	api.KindFix:         "Names replaced in the sandbox",
	api.KindRun:         "Run",
	api.KindBinding:     "Binding",
	api.KindEvent:       "Steer",
	api.KindApproval:    "Approval",
	api.KindPullRequest: "Pull request",
	api.KindLFS:         "LFS",
}

// Label names the record in a few words, such as "Run created".
func (e entry) Label() string {
	kind := cmp.Or(kindLabels[e.Kind], string(e.Kind))
	switch e.Action {
	case "", "steered", "approved", "refused": // The kind or the verdict already says it.
		return kind
	case "submitting":
		return kind + " asked for"
	case "turned-to-reject":
		return kind + " set to reject all foreign identities"
	case "kept":
		return "Commits pushed past the door were kept"
	case "granted":
		return "Run granted more"
	case "escaped":
		return "Foreign identity merged before its rewrite"
	case "acknowledged":
		return "Escaped commits acknowledged"
	case "retargeted":
		return "Base branch changed"
	case "dry-run":
		return kind + " (dry run)"
	}
	return kind + " " + strings.ReplaceAll(e.Action, "-", " ")
}

var outcomeLabels = map[api.Outcome]string{
	api.Applied:         "applied",
	api.UpstreamRefused: "upstream refused",
	api.NotForwarded:    "not forwarded",
	api.Unknown:         "outcome unknown",
}

// OutcomeLabel says what became of a write, unless its verdict already does.
func (e entry) OutcomeLabel() string {
	if e.Verdict == policy.Refused {
		return ""
	}
	return outcomeLabels[e.Outcome]
}

// Tone is the class that gives the record its colour.
func (e entry) Tone() string {
	if e.Action == "escaped" {
		return "refused"
	}
	return string(e.Verdict)
}

// IsCut reports whether a timeline leaves any of the record out.
func (e entry) IsCut() bool {
	return e.Updates.More+e.Judged.More+e.Identities.More+e.Changed.More+e.Moves.More > 0 ||
		slices.ContainsFunc(e.Identities.Shown, func(i identity) bool { return i.Commits.More > 0 })
}
