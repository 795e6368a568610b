package policy

import (
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/oid"
)

// Set is a set of commits.
type Set map[oid.ID]bool

// History is a tip's commits, and what the door knows of where they came from.
//
//	o───o───o───o   the base (or another source)
//	     \
//	      S───S   the start state
//	           \
//	            A───K───B   the branch upstream; a person pushed K
//	                     \
//	                      C───D   the tip that is pushed
//
// Commits are A, K, B, C and D. A, K and B are settled, so a push judges C and D.
// The rewrite judges all five.
type History struct {
	Tip oid.ID // zero if the branch is deleted
	// WholeBranch is set if no commit is settled.
	WholeBranch bool
	// Commits are reachable from the tip, and from neither a source nor the
	// start state. Parents come first, so the tip is last.
	Commits []Facts
	// Lost are the commits that the rule protects, and that the push takes off the branch with no faithful copy.
	Lost []Facts
	// Dropped are those that it takes off under the grant drop.
	Dropped []*Commit
}

// HistoryOf returns a history of which nothing is known but its commits.
func HistoryOf(commits ...*Commit) History {
	var h History
	for _, c := range commits {
		h.Commits = append(h.Commits, Facts{Commit: c})
		h.Tip = c.ID
	}
	return h
}

// Facts are all that decides what a commit is. See [Rule.Classify] and [Rule.Protects].
type Facts struct {
	*Commit
	Origin
	// Settled: it is on the branch upstream already, and is not judged again.
	Settled bool
	// Match is the commit that it copies, or nil.
	Match *Match
}

// fromPeople returns the trailers that people added to the commit, or to the one that it copies.
func (f Facts) fromPeople() []TrailerLine {
	if f.Match != nil && f.Match.Likeness <= InConflict {
		return lists.AppendNew(slices.Clip(f.Added), f.Match.Added...)
	}
	return f.Added
}

func (f Facts) hasFromPerson(line TrailerLine) bool { return slices.Contains(f.fromPeople(), line) }

// WithoutAdded returns the commit less the trailers that a person added.
func (f Facts) WithoutAdded() *Commit {
	if !slices.ContainsFunc(f.Trailers, f.hasFromPerson) {
		return f.Commit
	}
	c := *f.Commit
	c.Trailers = slices.DeleteFunc(slices.Clone(c.Trailers), f.hasFromPerson)
	return &c
}

// Origin is what the door knows of a commit from outside the push.
type Origin struct {
	Standing Standing
	// Place is a ref that holds it, if one is known.
	Place Source
	// OtherRepo is set if the door knows it only from another repository.
	OtherRepo bool
	// WasOnBranch is set if the run's branch has it upstream, or has had it.
	WasOnBranch bool
	// PastTheDoor: somebody pushed it to the branch, and did more than rebase what the run may drop.
	PastTheDoor bool
	// Proven: its names may be changed whatever its date. The door has recorded
	// it on this branch, the policy re-authors it, or the sandbox claims it.
	Proven bool
	// Added are the trailers that a person put in, or earned, by amending such a commit. A rewrite keeps or adds them.
	Added []TrailerLine
	// RecordedBy is the run that must be rewritten, for a commit that is Unrewritten.
	RecordedBy string
}

// Standing is what a commit is to a run.
type Standing int

// The standings.
const (
	Unpublished Standing = iota // nobody is known to have it but the run
	InStart                     // it is in the start state
	InSource                    // one of the run's sources has it
	Elsewhere                   // it is published, and in none of the run's sources
	Withdrawn                   // the run's base had it, and no longer has
	Unvouched                   // it was pushed past the door, and was not kept
	Forged                      // a bot pushed it, under a name that is not its own
	Unrewritten                 // it comes through a source, where another run recorded it
)

// Match is the commit that another is a copy of.
type Match struct {
	Original *Original
	Origin
	// Version is what the copy was made from: the original, or the run's earlier copy of it.
	Version  oid.ID
	Likeness Likeness
	// Conflicts: upstream's history conflicts with the original, where the copy stands.
	Conflicts bool
	// Repeats: the copy has another author or date, and only its change shows what it copies.
	Repeats bool
	// Held: it repeats the original among other changes, and either names its author or is merged with it.
	Held bool
	// Second: the history has the original or another copy too. Beneath: it is an ancestor of this one.
	Second, Beneath bool
}

// Likeness says how a copy's files compare with what git would make of its original there.
type Likeness int

// The likenesses, the closest first.
const (
	SamePatch    Likeness = iota
	CleanMerge            // the patch differs, but only as git's merge makes it
	InConflict            // it differs inside hunks that conflict with upstream's history
	Amended               // it differs where nothing conflicts
	Incomparable          // the run's own commits are in its way, or it is too large to compare
)
