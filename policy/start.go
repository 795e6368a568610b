package policy

import "github.com/gitdoor/gitdoor/oid"

// StartState is what was on a run's branch, and not on its base, when the run
// was created. It is whole without the commits themselves, so that it outlives
// force pushes and a lost mirror. It is stored as JSON.
type StartState struct {
	Tip      oid.ID     `json:"tip,omitzero"`       // zero if the branch did not exist
	Boundary []oid.ID   `json:"boundary,omitempty"` // the base's commits that it stood on
	Commits  []Original `json:"commits,omitempty"`
}

// Original is what it takes to know a commit again after a rebase.
type Original struct {
	ID           oid.ID   `json:"id"`
	Fingerprints []Digest `json:"fingerprints,omitempty"` // of the commit, and of what git may make of it
	CoAuthors    []Pair   `json:"co_authors,omitempty"`   // escaped
	Patch        Digest   `json:"patch,omitempty"`
}

// Digest is a SHA-256 sum in hex: a fingerprint or a patch id.
type Digest string

// Carried is a commit that stands for a start commit after a rebase.
type Carried struct {
	Commit       oid.ID `json:"commit"`
	Original     oid.ID `json:"original"`
	PatchDiffers bool   `json:"patch_differs"`
}
