package policy

import (
	"slices"
	"sync"

	"github.com/gitdoor/gitdoor/oid"
)

// Rule is one run's identity rule. Do not copy or change it after first use.
type Rule struct {
	Run    string // the run's id, for hints
	Author Pair   // the requester's pair, or the bot's for an unbound requester
	Bot    Pair
	Start  StartState

	// TrailerKeys are the trailers that are judged. Nil stands for [DefaultTrailerKeys].
	TrailerKeys []TrailerKey
	// CoAuthors are the tools that may be co-authors too.
	CoAuthors []CoAuthorPattern
	// Modes matters here only for the fields that it observes.
	Modes Modes

	// SamePatch lets a commit carry one of the start state only if it makes the same
	// change. OnlyConflicts also lets it differ where it could have had a conflict.
	SamePatch     bool
	OnlyConflicts bool
	// RewriteOutside treats what a person pushed past the door as merely foreign.
	RewriteOutside bool

	prepareOnce sync.Once
	keys        keySet
	byID        map[oid.ID]*Original
	byPrint     map[Digest][]*Original
}

func (r *Rule) prepare() {
	r.prepareOnce.Do(func() {
		r.keys = newKeySet(r.TrailerKeys...)
		if r.TrailerKeys == nil {
			r.keys = newKeySet(DefaultTrailerKeys()...)
		}
		r.byID = map[oid.ID]*Original{}
		r.byPrint = map[Digest][]*Original{}
		for _, original := range r.Start.Originals() {
			r.byID[original.ID] = &original
			for _, fingerprint := range original.Fingerprints {
				r.byPrint[fingerprint] = append(r.byPrint[fingerprint], &original)
			}
		}
	})
}

// ParseCommit reads a commit object, with the trailers that this rule judges.
func (r *Rule) ParseCommit(id oid.ID, raw []byte) (*Commit, error) {
	r.prepare()
	return parseCommit(id, raw, r.keys)
}

// Allows reports whether the pair is the requester's or the bot's.
func (r *Rule) Allows(p Pair) bool { return p == r.Author || p == r.Bot }

func (r *Rule) allowsTrailer(line TrailerLine) bool {
	return r.Allows(line.Pair) || line.Key == CoAuthoredBy && matchCoAuthor(r.CoAuthors, line.Pair)
}

// DropTrailers returns a text without the trailers that a new commit of the run may not have.
func (r *Rule) DropTrailers(text string) string {
	r.prepare()
	if r.Modes.Trailer == Observe {
		return text
	}
	return r.keys.drop(text, "", r.allowsTrailer)
}

// Clean reports whether the commit passes with no help from the start state.
func (r *Rule) Clean(c *Commit) bool { return c.Malformed == "" && len(r.findings(c, nil)) == 0 }

// MayCarry reports whether the commit looks like a copy of one in the start state.
func (r *Rule) MayCarry(c *Commit) bool { return len(r.OriginalsOf(c)) > 0 }

// OriginalsOf returns the commits of the start state whose author, author date and message c has.
// The caller must not change the list.
func (r *Rule) OriginalsOf(c *Commit) []*Original {
	r.prepare()
	var originals []*Original
	for _, form := range c.forms {
		if originals == nil {
			// Thousands of commits can share a fingerprint, so the usual list is not copied.
			originals = slices.Clip(r.byPrint[form.fingerprint])
		} else {
			originals = append(originals, r.byPrint[form.fingerprint]...)
		}
	}
	return originals
}

// InStartState reports whether the commit itself is in the start state.
func (r *Rule) InStartState(id oid.ID) bool {
	r.prepare()
	return r.byID[id] != nil
}

// MayPass reports whether the commit could pass in some history.
func (r *Rule) MayPass(c *Commit) bool {
	passesAsCopy := func(o *Original) bool { return len(r.findings(c, o)) == 0 }
	return r.Clean(c) || c.Malformed == "" && slices.ContainsFunc(r.OriginalsOf(c), passesAsCopy)
}

// findings returns a commit's foreign identities. original is the commit that it carries, or nil.
func (r *Rule) findings(c *Commit, original *Original) []Finding {
	var found []Finding
	add := func(field Field, key TrailerKey, pair Pair) {
		finding := Finding{Commit: c.ID, Field: field, Pair: pair.Escaped(), Observed: r.Modes.Of(field) == Observe}
		if key != CoAuthoredBy {
			finding.Key = key
		}
		found = append(found, finding)
	}
	if original == nil && !r.Allows(c.Author) {
		add(Author, "", c.Author)
	}
	if c.Committer != r.Bot {
		add(Committer, "", c.Committer)
	}
	inherits := c.inheritsFrom(original)
	for _, line := range c.Trailers {
		if !r.allowsTrailer(line) && !inherits(line) {
			add(Trailer, line.Key, line.Pair)
		}
	}
	return found
}

// Judgement is what the rule found. [Judgement.Decide] turns it into a verdict.
type Judgement struct {
	Judged    []*Commit // parents first
	Findings  []Finding // those that refuse a push, or are recorded
	Observed  []Finding
	Carried   []Carried
	Others    []Other // these refuse a push in every mode
	Malformed []*Commit

	rule    *Rule
	history History
	carries map[oid.ID]*Original // for each copy that keeps its author, its original
}

// Offenders returns the commits that have findings.
func (j *Judgement) Offenders() []oid.ID {
	ids := make([]oid.ID, len(j.Findings))
	for i, f := range j.Findings {
		ids[i] = f.Commit
	}
	return slices.Compact(ids)
}

// AtFault reports whether anything was found that is not merely observed.
func (j *Judgement) AtFault() bool { return len(j.Findings)+len(j.Others)+len(j.Malformed) > 0 }

// Judge applies the identity rule to a history.
func (r *Rule) Judge(h History) *Judgement {
	r.prepare()
	j := &Judgement{rule: r, history: h, carries: r.pairWithOriginals(h)}
	others := newOthersFinder(j)
	for _, c := range h.Commits {
		if h.Settled[c.ID] {
			others.checkSettled(c)
			continue
		}
		j.Judged = append(j.Judged, c)
		if r.InStartState(c.ID) {
			continue
		}
		j.judgeCommit(c, others)
	}
	others.checkDropped()
	return j
}

func (j *Judgement) judgeCommit(c *Commit, others *othersFinder) {
	if original := j.carries[c.ID]; original != nil {
		differs := c.Patch == "" || c.Patch != original.Patch
		j.Carried = append(j.Carried, Carried{c.ID, original.ID, differs})
		if !j.isFaithful(c, original) {
			delete(j.carries, c.ID)
			others.changed[c.ID] = original.ID
		}
	}
	foreign := false
	for _, finding := range j.rule.findings(c, j.carries[c.ID]) {
		if finding.Observed {
			j.Observed = append(j.Observed, finding)
		} else {
			j.Findings = append(j.Findings, finding)
			foreign = true
		}
	}
	if c.Malformed != "" {
		j.Malformed = append(j.Malformed, c)
	}
	if foreign || c.Malformed != "" {
		others.check(c)
	}
}
