package policy

import (
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// NamesOthers reports whether the commit's author, or one of its trailers, is
// foreign unless the commit is someone else's or a copy. Observed fields do not count.
func (r *Rule) NamesOthers(c *Commit) bool {
	return slices.ContainsFunc(r.findings(c, nil), func(f Finding) bool { return f.Field != Committer && !f.Observed })
}

// needsOriginal reports whether the commit has a name that carrying the original would excuse.
func (r *Rule) needsOriginal(c *Commit, original *Original) bool {
	return len(r.findings(c, original)) < len(r.findings(c, nil))
}

// needsCarrying is needsOriginal for any commit of the start state.
func (r *Rule) needsCarrying(c *Commit) bool {
	if !slices.ContainsFunc(r.findings(c, nil), func(f Finding) bool { return f.Field != Committer }) {
		return false // no original excuses a committer
	}
	return slices.ContainsFunc(r.OriginalsOf(c), func(o *Original) bool { return r.needsOriginal(c, o) })
}

// pairWithOriginals gives each original that is not present as itself to at most
// one commit that copies it. A commit that is upstream already keeps its place
// against a newcomer, and one that passes anyway takes only what is left.
func (r *Rule) pairWithOriginals(h History) map[oid.ID]*Original {
	p := pairing{carries: map[oid.ID]*Original{}, taken: Set{}, free: map[printAndPatch][]*Original{}}
	for fingerprint, originals := range r.byPrint {
		for _, original := range originals {
			if h.Present[original.ID] {
				continue
			}
			for _, key := range slices.Compact([]printAndPatch{{fingerprint, original.Patch}, {fingerprint, anyPatch}}) {
				p.free[key] = append(p.free[key], original)
			}
		}
	}
	var settled, needy, rest []*Commit
	for _, c := range h.Commits {
		switch {
		case r.InStartState(c.ID):
		case !r.needsCarrying(c):
			rest = append(rest, c)
		case h.Settled[c.ID]:
			settled = append(settled, c)
		default:
			needy = append(needy, c)
		}
	}
	for _, commits := range [][]*Commit{settled, needy, rest} {
		// Originals can share a fingerprint, so equal patches are paired first.
		for _, c := range commits {
			p.takeFromStartState(c, c.Patch)
		}
		for _, c := range commits {
			p.takeFromStartState(c, anyPatch)
		}
	}
	for _, settled := range []bool{true, false} {
		for _, c := range h.Commits {
			if h.Settled[c.ID] == settled && !r.MayCarry(c) {
				p.takeFromSource(c, h.Published[c.ID])
			}
		}
	}
	return p.carries
}

type pairing struct {
	carries map[oid.ID]*Original
	taken   Set
	free    map[printAndPatch][]*Original
}

type printAndPatch struct{ fingerprint, patch Digest }

const anyPatch Digest = ""

func (p pairing) take(c *Commit, original *Original) {
	if p.carries[c.ID] == nil && !p.taken[original.ID] {
		p.carries[c.ID] = original
		p.taken[original.ID] = true
	}
}

func (p pairing) takeFromStartState(c *Commit, patch Digest) {
	for _, form := range c.forms {
		key := printAndPatch{form.fingerprint, patch}
		for p.carries[c.ID] == nil && len(p.free[key]) > 0 {
			p.take(c, p.free[key][0])
			p.free[key] = p.free[key][1:]
		}
	}
}

func (p pairing) takeFromSource(c *Commit, published Publication) {
	if published.InSource && !published.Repeated && c.Copies(&published.Original) {
		p.take(c, &published.Original)
	}
}

// isFaithful reports whether a copy is still its original's work, so that it may keep its names.
func (j *Judgement) isFaithful(c *Commit, original *Original) bool {
	r := j.rule
	fromSource := !r.InStartState(original.ID)
	switch {
	case !fromSource && !r.SamePatch && !r.OnlyConflicts:
		return true
	case r.dropsCoAuthor(c, original):
		return false
	case c.Patch != "" && c.Patch == original.Patch:
		return true
	case fromSource || r.SamePatch:
		return false
	}
	return j.history.Differences[c.ID] == Difference{UpstreamConflicts: true}
}

// dropsCoAuthor reports whether the copy takes someone's name off their work.
func (r *Rule) dropsCoAuthor(c *Commit, original *Original) bool {
	// Addresses are compared, since the original lists a name in each encoding that git may give it.
	named := map[string]bool{r.Author.Email: true, r.Bot.Email: true}
	for _, pair := range c.CoAuthors {
		named[Escape(pair.Email)] = true
	}
	return slices.ContainsFunc(original.CoAuthors, func(pair Pair) bool { return !named[pair.Email] })
}
