package policy

import (
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// Rule is one run's identity rule. Do not copy or change it after first use.
type Rule struct {
	Run    string // the run's id, for hints
	Branch Branch // likewise
	Author Pair   // the requester's pair, or the bot's for an unbound requester
	Bot    Pair
	Start  StartState
	// Began is when the run's token was made. An earlier commit is not the run's.
	Began time.Time
	// Aliases are the requester's other addresses. A commit under one is theirs, but does not pass as it is.
	Aliases []string

	// TrailerKeys are the trailers that are judged. Nil stands for [DefaultTrailerKeys].
	TrailerKeys []TrailerKey
	// CoAuthors are the tools that may be co-authors too.
	CoAuthors []CoAuthorPattern
	// Modes matters here only for the fields that it observes.
	Modes Modes

	// A copy of a commit in the start state may differ from it inside a conflict.
	// SamePatch allows no difference, and AnyPatch any.
	SamePatch, AnyPatch bool
	// RefuseOutside is set if the policy keeps no commit that a person pushes past the door.
	RefuseOutside bool

	prepareOnce sync.Once
	keys        keySet
	byID        map[oid.ID]*Original
	byPrint     map[Digest][]*Original
	kept        map[oid.ID]*Original
	onBranch    Set
	droppable   Set
	credited    map[Pair]bool
}

func (r *Rule) prepare() {
	r.prepareOnce.Do(func() {
		r.keys = newKeySet(r.TrailerKeys...)
		if r.TrailerKeys == nil {
			r.keys = newKeySet(DefaultTrailerKeys()...)
		}
		r.indexOriginals()
		r.indexDrops()
	})
}

func (r *Rule) indexOriginals() {
	r.byID = map[oid.ID]*Original{}
	r.byPrint = map[Digest][]*Original{}
	for _, original := range r.Start.Originals() {
		if r.byID[original.ID] != nil {
			continue
		}
		r.byID[original.ID] = &original
		for _, fingerprint := range original.Fingerprints {
			r.byPrint[fingerprint] = append(r.byPrint[fingerprint], &original)
		}
	}
	r.onBranch = Set{}
	for _, original := range slices.Concat(r.Start.Commits, r.Start.Kept) {
		r.onBranch[original.ID] = true
	}
	r.kept = map[oid.ID]*Original{}
	for _, original := range r.Start.Kept {
		r.kept[original.ID] = &original
	}
}

func (r *Rule) indexDrops() {
	r.droppable = Set{}
	r.credited = map[Pair]bool{}
	for _, drop := range r.Start.Drop {
		r.droppable[drop.ID] = true
		for _, pair := range drop.Authors {
			r.credited[pair] = true
		}
	}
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
	return r.DropTrailersBut(text, func(TrailerLine) bool { return false })
}

// DropTrailersBut is DropTrailers, but leaves in those that keep accepts.
func (r *Rule) DropTrailersBut(text string, keep func(TrailerLine) bool) string {
	r.prepare()
	if r.Modes.Trailer == ObserveMode {
		return text
	}
	return r.keys.drop(text, "", func(line TrailerLine) bool { return r.allowsTrailer(line) || keep(line) })
}

// ForeignTrailers returns the lines that DropTrailers would remove, each once.
func (r *Rule) ForeignTrailers(text string) []TrailerLine {
	r.prepare()
	if r.Modes.Trailer == ObserveMode {
		return nil
	}
	return slices.DeleteFunc(r.keys.distinct(text, ""), r.allowsTrailer)
}

// Clean reports whether the commit passes with no help from the start state.
func (r *Rule) Clean(c *Commit) bool {
	return c.Malformed == "" && c.Committer == r.Bot && r.HasOwnNames(c)
}

// HasOwnNames reports whether the commit's author and trailers pass with no help from the start state.
func (r *Rule) HasOwnNames(c *Commit) bool {
	isForeign := func(line TrailerLine) bool { return !r.allowsTrailer(line) }
	return r.Allows(c.Author) && !slices.ContainsFunc(c.Trailers, isForeign)
}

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
func (r *Rule) InStartState(id oid.ID) bool { return r.Pinned(id) != nil }

// Pinned returns what the start state holds of a commit, or nil.
func (r *Rule) Pinned(id oid.ID) *Original {
	r.prepare()
	return r.byID[id]
}

// WasOnBranch reports whether the commit is a start commit or a kept one, and not only listed in carry.
func (r *Rule) WasOnBranch(id oid.ID) bool {
	r.prepare()
	return r.onBranch[id]
}

// Kept returns a commit that is in the start state as a kept one, or nil.
func (r *Rule) Kept(id oid.ID) *Original {
	r.prepare()
	return r.kept[id]
}

// credits reports whether the line names, as a co-author, someone whose commit the run may drop.
func (r *Rule) credits(line TrailerLine) bool {
	r.prepare()
	return line.Key == CoAuthoredBy && r.credited[line.Pair.Escaped()]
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
		finding := Finding{Commit: c.ID, Field: field, Pair: pair.Escaped(), Observed: r.Modes.Of(field) == ObserveMode}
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
		if !r.allowsTrailer(line) && !inherits(line) && !r.credits(line) {
			add(Trailer, line.Key, line.Pair)
		}
	}
	return found
}
