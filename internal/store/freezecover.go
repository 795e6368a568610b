package store

import (
	"slices"

	"github.com/gitdoor/gitdoor/policy"
)

// Covers reports whether the freeze stops work in the repository for any of these people.
func (f Freeze) Covers(repo policy.RepoID, people ...policy.Principal) bool {
	isFrozen := func(person policy.Principal) bool { return slices.Contains(f.Aliases, person) }
	coversRepo := f.RepoID == 0 || f.RepoID == repo
	coversPeople := f.Principal == "" || slices.ContainsFunc(people, isFrozen)
	return coversRepo && coversPeople
}
