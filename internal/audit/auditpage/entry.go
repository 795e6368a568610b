package auditpage

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/quota"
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
	Person     policy.Person // the requester
	OutcomeSeq api.Seq       // the entry that holds its outcome, if any
	Updates    excerpt[policy.Update]
	Judged     excerpt[oid.ID]
	Identities excerpt[identity]
	Changed    excerpt[policy.Carried] // those whose patch differs
	Moves      excerpt[api.Move]
	Secrets    excerpt[policy.SecretFinding]
	Allowed    excerpt[policy.SecretFinding]
	Protected  excerpt[policy.ProtectedChange]
	Unscanned  excerpt[policy.Unscanned]
	Paths      excerpt[string]
}

// toldFields are the fields of a record that the templates put into words.
var toldFields = []string{
	"seq", "time", "kind", "action", "key", "run", "requester", "steerers", "sender", "sender_name", "repo", "repo_id",
	"branch", "verdict", "code", "reason", "outcome", "outcome_reason", "refs", "commits", "author", "committer",
	"findings", "other_authors", "carried", "rewritten", "bytes", "created", "expires_at", "edits", "grants",
	"binding", "freeze", "pull_request", "lfs_object", "content",
}

// Untold returns the rest of the record's fields.
func (e entry) Untold() []field {
	return fieldView{except: toldFields, maxItems: maxItemsInTimeline, maxBytes: maxTextBytes}.fields(e.Record)
}

// Granted returns what the record adds to its run's grants.
func (e entry) Granted() []field {
	return fieldView{maxItems: maxItemsInTimeline, maxBytes: maxTextBytes}.fields(*e.Grants)
}

// newEntries prepares records for a view, with their requesters' names.
func (s *site) newEntries(
	ctx context.Context, records []api.Record, filter api.AuditFilter, maxItems int,
) ([]entry, error) {
	var runs []api.RunID
	var seqs []api.Seq
	for _, record := range records {
		runs = append(runs, record.Run)
		seqs = append(seqs, record.Seq)
	}
	names, err := s.store.RequesterNames(ctx, runs)
	if err != nil {
		return nil, err
	}
	outcomes, err := s.store.OutcomeEntries(ctx, seqs)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, record := range records {
		e := newEntry(record, filter, maxItems)
		e.Person = policy.Person{Principal: record.Requester, Name: names[record.Run]}
		e.OutcomeSeq = outcomes[record.Seq]
		entries = append(entries, e)
	}
	return entries, nil
}

// identity is a foreign pair in one field, and the commits that show it there.
type identity struct {
	Role     string
	Observed bool
	Found    policy.Pair
	Expected policy.Pair
	Commits  excerpt[oid.ID]
}

// newEntry cuts each list to maxItems. An address that the filter asks for goes first, so
// that it is never left out. If it asks for a commit, what is about others is left out.
func newEntry(r api.Record, filter api.AuditFilter, maxItems int) entry {
	wanted := func(ids ...oid.ID) bool {
		matches := func(id oid.ID) bool { return matchesCommit(filter, id) }
		return filter.Commit == "" || slices.ContainsFunc(ids, matches)
	}
	findings := keep(r.Findings, func(f policy.Finding) bool { return wanted(f.Commit) })
	findings = moveToFront(findings, func(f policy.Finding) bool { return matchesEmail(filter, f.Email) })
	moves := keep(r.Rewritten, func(m api.Move) bool { return wanted(m.Old, m.New) })
	changed := keep(r.Carried, func(c policy.Carried) bool { return c.PatchDiffers && wanted(c.Commit, c.Original) })
	secrets := keep(r.Content.Secrets, func(f policy.SecretFinding) bool { return wanted(f.Commit) })
	protected := keep(r.Content.Protected, func(c policy.ProtectedChange) bool { return wanted(c.Commit) })
	return entry{
		Record:     r,
		Updates:    firstN(maxItems, r.Refs),
		Judged:     firstN(maxItems, r.Commits),
		Identities: firstN(maxItems, groupByIdentity(r, findings, maxItems)),
		Changed:    firstN(maxItems, changed),
		Moves:      firstN(maxItems, moves),
		Secrets:    firstN(maxItems, secrets),
		Allowed:    firstN(maxItems, r.Content.AllowedSecrets),
		Protected:  firstN(maxItems, protected),
		Unscanned:  firstN(maxItems, r.Content.Unscanned),
		Paths:      firstN(maxItems, r.Content.Paths),
	}
}

func matchesCommit(filter api.AuditFilter, id oid.ID) bool {
	return strings.HasPrefix(id.String(), filter.Commit)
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

// lowerASCII leaves other letters alone, since some of them fold to the ASCII letter that they imitate.
func lowerASCII(r rune) rune {
	if r >= utf8.RuneSelf {
		return r
	}
	return unicode.ToLower(r)
}

// groupByIdentity returns one identity for each role and pair, in order of first appearance.
func groupByIdentity(r api.Record, findings []policy.Finding, maxItems int) []identity {
	var all []identity
	positions := map[policy.Finding]int{}
	for _, f := range findings {
		key := f
		key.Commit = oid.ID{}
		key.Email = strings.Map(lowerASCII, f.Email)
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

// IsCut reports whether a timeline leaves any of the record out.
func (e entry) IsCut() bool {
	return e.Updates.More+e.Judged.More+e.Identities.More+e.Changed.More+e.Moves.More > 0 ||
		e.Secrets.More+e.Allowed.More+e.Protected.More+e.Unscanned.More+e.Paths.More > 0 ||
		slices.ContainsFunc(e.Identities.Shown, func(i identity) bool { return i.Commits.More > 0 })
}

// MayLackCommits reports whether the push may have had more commits than its record lists.
func (e entry) MayLackCommits() bool { return quota.MayBeCut(&e.Record) }
