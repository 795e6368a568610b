package policy

import (
	"slices"
	"sync"

	"github.com/gitdoor/gitdoor/oid"
)

// Rule is one run's identity rule. Do not copy it after first use.
type Rule struct {
	Author Pair // the requester's pair, or the bot's for an unbound requester
	Bot    Pair
	Start  StartState
	// SamePatch lets a commit carry a start commit only if it makes the same change.
	SamePatch bool
	// RewriteOutside treats what a person pushed past the door as merely foreign.
	RewriteOutside bool

	indexOnce sync.Once
	index     map[Digest][]*Original
}

// Set is a set of commits.
type Set map[oid.ID]bool

// History is a tip's commits and what the door knows of where they came from.
type History struct {
	// Commits are the run's: reachable from the tip, and from neither the base
	// nor the start state. Parents come first, so the tip is last.
	Commits []*Commit
	// Settled are those of Commits that are not judged again, being upstream already.
	Settled Set
	// Present are the start commits that the tip reaches. Returned are those of
	// them that the push brings back to the branch.
	Present, Returned Set
	// Borrowed are those of Commits that the default branch or an earlier tip
	// of the base reaches.
	Borrowed Set
	// Withdrawn are the commits that only an earlier tip of the base reaches.
	Withdrawn []*Commit
	// Outside are the commits that people pushed to the branch past the door.
	// Dropped are those of them that the push takes off it.
	Outside []*Commit
	Dropped Set
	// Upstream are the run's commits on the branch upstream. With any commit
	// Outside, these, those and Commits all have their Patch.
	Upstream []*Commit
}

// Whose says why a commit is a colleague's work.
type Whose int

// The ways in which a colleague's work gets into a push.
const (
	PushedOutside Whose = iota + 1
	CopiedOutside
	DroppedOutside
	BorrowedCommit
	CopiedWithdrawn
	SecondCopy
)

// Other is a commit that the door will neither pass nor re-author.
type Other struct {
	*Commit
	Whose    Whose
	Original oid.ID // what it copies
}

// Judgement is what the rule found. [Judgement.Decide] turns it into a verdict.
type Judgement struct {
	Judged    []*Commit // parents first
	Findings  []Finding
	Carried   []Carried
	Others    []Other
	Malformed []*Commit

	rule    *Rule
	history History
	carries map[oid.ID]*Original
}

// Offenders returns the commits that have findings.
func (j *Judgement) Offenders() []oid.ID {
	ids := make([]oid.ID, len(j.Findings))
	for i, f := range j.Findings {
		ids[i] = f.Commit
	}
	return slices.Compact(ids)
}

// Allows reports whether the pair is the requester's or the bot's.
func (r *Rule) Allows(p Pair) bool { return p == r.Author || p == r.Bot }

// MayCarry reports whether the commit looks like a rebased start commit.
func (r *Rule) MayCarry(c *Commit) bool { return len(r.originals(c)) > 0 }

// Clean reports whether the commit passes with no help from the start state.
func (r *Rule) Clean(c *Commit) bool { return c.Malformed == "" && len(r.findings(c, nil)) == 0 }

// MayPass reports whether the commit could pass in some history. A commit on
// the branch that could not, and that the door did not record, is a person's.
func (r *Rule) MayPass(c *Commit) bool {
	return r.Clean(c) || c.Malformed == "" &&
		slices.ContainsFunc(r.originals(c), func(o *Original) bool { return len(r.findings(c, o)) == 0 })
}

func (r *Rule) originals(c *Commit) []*Original {
	r.indexOnce.Do(func() {
		r.index = map[Digest][]*Original{}
		for i, o := range r.Start.Commits {
			for _, f := range o.Fingerprints {
				r.index[f] = append(r.index[f], &r.Start.Commits[i])
			}
		}
	})
	return r.index[c.fingerprint]
}

// mayCoAuthor takes the start commit that the commit carries, or nil.
func (r *Rule) mayCoAuthor(p Pair, carries *Original) bool {
	return r.Allows(p) || carries != nil && slices.Contains(carries.CoAuthors, p.Escaped())
}

func (r *Rule) findings(c *Commit, carries *Original) []Finding {
	var found []Finding
	if carries == nil && !r.Allows(c.Author) {
		found = append(found, Finding{c.ID, Author, c.Author.Escaped()})
	}
	if c.Committer != r.Bot {
		found = append(found, Finding{c.ID, Committer, c.Committer.Escaped()})
	}
	for _, p := range c.CoAuthors {
		if !r.mayCoAuthor(p, carries) {
			found = append(found, Finding{c.ID, Trailer, p.Escaped()})
		}
	}
	return found
}

// Judge applies the identity rule to a history.
func (r *Rule) Judge(h History) *Judgement {
	j := &Judgement{rule: r, history: h, carries: r.assign(h)}
	outside, withdrawn := indexCommits(h.Outside), indexCommits(h.Withdrawn)
	kept, patches := Set{}, map[Digest]bool{} // outside commits of which the push has a copy
	for _, c := range h.Commits {
		original := j.carries[c.ID]
		secondCopy := original == nil && r.MayCarry(c) && r.needsCarrying(c)
		if h.Settled[c.ID] {
			if i := slices.IndexFunc(r.originals(c), func(o *Original) bool { return h.Returned[o.ID] }); secondCopy && i >= 0 {
				j.Others = append(j.Others, Other{c, SecondCopy, r.originals(c)[i].ID})
			}
			continue
		}
		j.Judged, patches[c.Patch] = append(j.Judged, c), r.RewriteOutside && c.Patch != ""
		if original != nil {
			differs := c.Patch == "" || c.Patch != original.Patch
			j.Carried = append(j.Carried, Carried{c.ID, original.ID, differs})
			if differs && r.SamePatch {
				delete(j.carries, c.ID)
			}
		}
		found := r.findings(c, j.carries[c.ID])
		j.Findings = append(j.Findings, found...)
		if c.Malformed != "" {
			j.Malformed = append(j.Malformed, c)
		} else if len(found) == 0 {
			continue
		}
		switch source, earlier := outside.source(c, r), withdrawn.source(c, r); {
		case h.Borrowed[c.ID]:
			j.Others = append(j.Others, Other{Commit: c, Whose: BorrowedCommit})
		case secondCopy:
			j.Others = append(j.Others, Other{c, SecondCopy, r.originals(c)[0].ID})
		case !earlier.IsZero() && original == nil:
			j.Others = append(j.Others, Other{c, CopiedWithdrawn, earlier})
		case source.IsZero():
		case r.RewriteOutside:
			kept[source] = true
		case source == c.ID:
			j.Others = append(j.Others, Other{Commit: c, Whose: PushedOutside})
		default:
			j.Others = append(j.Others, Other{c, CopiedOutside, source})
			kept[source] = true
		}
	}
	for _, c := range h.Outside {
		if h.Dropped[c.ID] && !kept[c.ID] && !patches[c.Patch] {
			j.Others = append(j.Others, Other{Commit: c, Whose: DroppedOutside})
		}
	}
	return j
}

// needsCarrying reports whether the commit names someone whom only a start commit could excuse.
func (r *Rule) needsCarrying(c *Commit) bool {
	return !r.Allows(c.Author) || slices.ContainsFunc(r.originals(c), func(o *Original) bool {
		return slices.ContainsFunc(c.CoAuthors, func(p Pair) bool { return !r.Allows(p) && r.mayCoAuthor(p, o) })
	})
}

// assign gives each start commit that is not present as itself to one commit
// that carries it. Start commits can share a fingerprint, so equal patches are
// paired first; a commit that passes anyway takes only what is left; and one
// that is upstream already keeps its place against a newcomer.
func (r *Rule) assign(h History) map[oid.ID]*Original {
	carries, taken := map[oid.ID]*Original{}, Set{}
	type match struct{ fingerprint, patch Digest }
	free := map[match][]*Original{} // each under its patch, and under none
	for i, o := range r.Start.Commits {
		for _, f := range o.Fingerprints {
			for _, m := range slices.Compact([]match{{f, o.Patch}, {f, ""}}) {
				free[m] = append(free[m], &r.Start.Commits[i])
			}
		}
	}
	round := func(eligible func(*Commit) bool) {
		for _, byPatch := range []bool{true, false} {
			for _, c := range h.Commits {
				m := match{fingerprint: c.fingerprint}
				if byPatch {
					m.patch = c.Patch
				}
				for carries[c.ID] == nil && len(free[m]) > 0 && eligible(c) {
					o := free[m][0]
					if free[m] = free[m][1:]; !taken[o.ID] && !h.Present[o.ID] {
						carries[c.ID], taken[o.ID] = o, true
					}
				}
			}
		}
	}
	round(func(c *Commit) bool { return h.Settled[c.ID] && r.needsCarrying(c) })
	round(r.needsCarrying)
	round(func(*Commit) bool { return true })
	return carries
}

// commitIndex finds people's commits, and copies of them. A copy is known by
// its author and date alone, which survive a reword and `cherry-pick -x`:
// a loose match here only refuses more.
type commitIndex struct {
	ids     Set
	authors map[ident]oid.ID
	prints  map[Digest]oid.ID
}

func indexCommits(commits []*Commit) commitIndex {
	index := commitIndex{Set{}, map[ident]oid.ID{}, map[Digest]oid.ID{}}
	for _, c := range commits {
		index.ids[c.ID], index.prints[c.fingerprint] = true, c.ID
		author := ident{c.Author, c.authorDate}
		for _, form := range append(authorForms(author), authorForms(c.charset.identToUTF8(author))...) {
			index.authors[form] = c.ID
		}
	}
	return index
}

// source returns the indexed commit that c is or copies, or the zero id.
func (index commitIndex) source(c *Commit, r *Rule) oid.ID {
	if index.ids[c.ID] {
		return c.ID
	}
	if id, ok := index.prints[c.fingerprint]; ok || r.Allows(c.Author) {
		return id // the run's own author makes many commits in one second
	}
	return index.authors[ident{c.Author, c.authorDate}]
}
