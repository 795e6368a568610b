package policy

import (
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/oid"
)

// StartState is the work of other people that a run may build on and carry. It
// is whole without the commits themselves, so that it outlives force pushes and a
// lost mirror. It is stored as JSON.
type StartState struct {
	// What was on the branch, and not on its base, when the run was created.
	Tip      oid.ID     `json:"tip,omitzero"`       // zero if the branch did not exist
	Boundary []oid.ID   `json:"boundary,omitempty"` // the base's commits that it stood on
	Commits  []Original `json:"commits,omitempty"`

	// Kept is what people have pushed to the branch since. Unlike a start commit, a
	// kept one does not vouch for its ancestors: those may be the run's own.
	Kept []Original `json:"kept,omitempty"`
	// Carry is the commits that the bot has listed for the run.
	Carry []Original `json:"carry,omitempty"`
	// PullTips are the tips that the pull requests and tags among the run's sources had when they were granted.
	PullTips []oid.ID `json:"pull_tips,omitempty"`
	// OuterTips are the same for sources in other repositories.
	OuterTips []OuterTip `json:"outer_tips,omitempty"`
	// Drop is the commits that the bot lets the run take off its branch.
	Drop []Drop `json:"drop,omitempty"`
}

// OuterTip is the tip of a source in another repository.
type OuterTip struct {
	Source Source `json:"source"`
	ID     oid.ID `json:"id"`
}

// Drop is a commit that a run may take off its branch, and whom it may then credit.
type Drop struct {
	ID      oid.ID `json:"id"`
	Authors []Pair `json:"authors"` // its author and co-authors, escaped
}

// Originals returns every commit that the run may carry.
func (s StartState) Originals() []Original { return slices.Concat(s.Commits, s.Kept, s.Carry) }

// Granted returns the commits and the tips that grants have pinned.
func (s StartState) Granted() []oid.ID {
	ids := slices.Clone(s.PullTips)
	for _, original := range s.Carry {
		ids = append(ids, original.ID)
	}
	for _, tip := range s.OuterTips {
		ids = append(ids, tip.ID)
	}
	for _, drop := range s.Drop {
		ids = append(ids, drop.ID)
	}
	return ids
}

// Add puts in what another state has kept or was granted, each once.
func (s *StartState) Add(more StartState) {
	known := Set{}
	for _, original := range s.Originals() {
		known[original.ID] = true
	}
	add := func(list *[]Original, originals []Original) {
		for _, original := range originals {
			if !known[original.ID] {
				known[original.ID] = true
				*list = append(*list, original)
			}
		}
	}
	add(&s.Kept, more.Kept)
	add(&s.Carry, more.Carry)
	for _, tip := range more.PullTips {
		s.PullTips = lists.AppendNew(s.PullTips, tip)
	}
	for _, tip := range more.OuterTips {
		s.OuterTips = lists.AppendNew(s.OuterTips, tip)
	}
	for _, drop := range more.Drop {
		if !slices.ContainsFunc(s.Drop, func(d Drop) bool { return d.ID == drop.ID }) {
			s.Drop = append(s.Drop, drop)
		}
	}
}

// Original is what it takes to know a commit again after a rebase.
type Original struct {
	ID           oid.ID   `json:"id"`
	Fingerprints []Digest `json:"fingerprints,omitempty"` // of the commit, and of what git may make of it
	CoAuthors    []Pair   `json:"co_authors,omitempty"`   // escaped
	Patch        Digest   `json:"patch,omitempty"`
	// Repo is set for a commit in carry that is another repository's.
	Repo RepoName `json:"repo,omitempty"`
	// Droppable marks a kept commit that adds nothing of its pusher's: a mere
	// rebase of such a commit or of the run's, or one that was there when the run began.
	Droppable bool `json:"droppable,omitempty"`
}

// Digest is a SHA-256 sum in hex: a fingerprint or a patch id.
type Digest string

// Carried is a copy of someone's commit, as after a rebase or a cherry-pick.
type Carried struct {
	Commit       oid.ID `json:"commit"`
	Original     oid.ID `json:"original"`
	PatchDiffers bool   `json:"patch_differs"`
}
