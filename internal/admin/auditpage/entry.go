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
	inList     = 2
	inTimeline = 8
)

// entry is a record, with the start of each of its lists.
type entry struct {
	api.Record
	Updates    some[policy.Update]
	Judged     some[oid.ID]
	Identities some[identity]
	Changed    some[policy.Carried] // those whose patch differs
	Moves      some[api.Move]
}

// identity is a foreign pair in one field, and the commits that show it there.
type identity struct {
	Field    policy.Field
	Found    policy.Pair
	Expected policy.Pair
	Commits  some[oid.ID]
}

// newEntry puts first whatever the filter asked for, so that it is never among what is left out.
func newEntry(r api.Record, asked api.AuditFilter, room int) entry {
	isAsked := func(ids ...oid.ID) bool {
		return asked.Commit != "" && slices.ContainsFunc(ids, func(id oid.ID) bool { return strings.HasPrefix(id.String(), asked.Commit) })
	}
	findings := promote(r.Findings, func(f policy.Finding) bool {
		return isAsked(f.Commit) || asked.Email != "" && (strings.EqualFold(f.Email, asked.Email) || strings.EqualFold(f.Email, policy.Escape(asked.Email)))
	})
	changed := slices.DeleteFunc(slices.Clone(r.Carried), func(c policy.Carried) bool { return !c.PatchDiffers })
	return entry{
		Record:     r,
		Updates:    first(room, r.Refs),
		Judged:     first(room, r.Commits),
		Identities: first(room, identities(r, findings, room)),
		Changed:    first(room, changed),
		Moves:      first(room, promote(r.Rewritten, func(m api.Move) bool { return isAsked(m.Old, m.New) })),
	}
}

// promote returns the list with its first wanted item in front.
func promote[T any](all []T, wanted func(T) bool) []T {
	if i := slices.IndexFunc(all, wanted); i > 0 {
		return slices.Concat(all[i:i+1], all[:i], all[i+1:])
	}
	return all
}

func identities(r api.Record, findings []policy.Finding, room int) (all []identity) {
	places := map[policy.Finding]int{}
	for _, f := range findings {
		key := policy.Finding{Field: f.Field, Pair: f.Pair}
		at, known := places[key]
		if !known {
			at, places[key] = len(all), len(all)
			all = append(all, identity{Field: f.Field, Found: f.Pair, Expected: r.Author})
			if f.Field == policy.Committer {
				all[at].Expected = r.Committer
			}
		}
		all[at].Commits.Shown = append(all[at].Commits.Shown, f.Commit)
	}
	for i := range all {
		all[i].Commits = first(room, all[i].Commits.Shown)
	}
	return all
}

// What names the record in a few words, such as "Run created".
func (e entry) What() string {
	kind := cmp.Or(map[api.Kind]string{
		api.KindPush: "Push", api.KindRewrite: "Rewrite", api.KindRun: "Run", api.KindBinding: "Binding",
		api.KindEvent: "Steer", api.KindApproval: "Approval", api.KindPullRequest: "Pull request", api.KindLFS: "LFS",
	}[e.Kind], string(e.Kind))
	switch e.Action {
	case "", "steered", "approved", "refused": // the kind or the verdict says it
		return kind
	case "submitting":
		return kind + " asked for"
	case "turned-to-reject":
		return kind + " set to reject all foreign identities"
	case "dry-run":
		return kind + " (dry run)"
	}
	return kind + " " + strings.ReplaceAll(e.Action, "-", " ")
}

// Fate says what became of a write, unless its verdict already does.
func (e entry) Fate() string {
	if e.Verdict == policy.Refused {
		return ""
	}
	return map[api.Outcome]string{
		api.Applied: "applied", api.UpstreamRefused: "upstream refused", api.NotForwarded: "not forwarded", api.Unknown: "outcome unknown",
	}[e.Outcome]
}

// Abridged reports whether a timeline leaves any of the record out.
func (e entry) Abridged() bool {
	return e.Updates.More+e.Judged.More+e.Identities.More+e.Changed.More+e.Moves.More > 0 ||
		slices.ContainsFunc(e.Identities.Shown, func(i identity) bool { return i.Commits.More > 0 })
}
