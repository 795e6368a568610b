package policy

import "github.com/gitdoor/gitdoor/oid"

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
// Commits are A, K, B, C and D. A, K and B are Settled, so a push judges C and D.
// The rewrite judges all five. K is Outside, until it is kept in the start state.
type History struct {
	// Commits are reachable from the tip, and from neither a source nor the
	// start state. Parents come first, so the tip is last.
	Commits []*Commit
	// Settled are those of Commits that are upstream already, and not judged again.
	// It is nil when the whole branch is judged.
	Settled Set
	// Present are the originals of the start state that the tip reaches. Returned
	// are those of them that the push brings back to the branch.
	Present, Returned Set

	// Borrowed are those of Commits that an earlier tip of the base reaches.
	Borrowed Set
	// Withdrawn are the commits that only an earlier tip of the base reaches.
	Withdrawn []*Commit
	// Published has, for each of Commits that is or copies a published commit, that commit.
	Published map[oid.ID]Publication
	// OnOtherBranch are those of Commits that another branch of upstream has too.
	OnOtherBranch Set
	// Differences explains the patch of each copy that differs from its original's.
	Differences map[oid.ID]Difference
	// AmendedMerges are the merges among Commits that may hold more than git would put into them again.
	AmendedMerges Set

	// Outside are the commits that people pushed to the branch past the door.
	Outside []*Commit
	// Dropped are the commits that the push takes off the branch.
	Dropped Set
	// ByBot are those of Outside that a bot pushed under a name that is not its own.
	ByBot Set
	// PusherUnknown is set if GitHub has not said who pushed one of Outside.
	PusherUnknown bool
	// Upstream are the run's commits on the branch upstream. With any commit
	// Outside, these, those and Commits all have their Patch.
	Upstream []*Commit
}

// Publication is a published commit: upstream holds it, and the door did not
// forward it with a foreign identity.
type Publication struct {
	Original Original
	// Place is a branch or pull request that holds it, if one is known.
	Place Source
	// InSource is set if one of the run's sources reaches it.
	InSource bool
	// Repeated is set if it, or another copy of it, is an ancestor of the copy.
	Repeated bool
}

// Difference says why a copy's patch is not its original's.
type Difference struct {
	// UpstreamConflicts: in a file that upstream's own history changed between the two.
	UpstreamConflicts bool
	// OwnConflicts: in a file that some other commit beneath the copy changed.
	OwnConflicts bool
	// Additions: in a file where no conflict could arise.
	Additions bool
	// SameParents: the copy stands where the original does, as after an amend.
	SameParents bool
}
