package api

import (
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// A group is a run and the children that its token reaches: those that a push
// made beneath its BranchPrefix, and those created with ShareToken.

// BranchPrefix is the start of the branches that a sandbox may name itself, such as "agent/ivy/".
type BranchPrefix string

// Covers reports whether the branch is beneath the prefix. The empty prefix covers none.
func (p BranchPrefix) Covers(branch policy.Branch) bool {
	rest, ok := strings.CutPrefix(string(branch), string(p))
	return p != "" && ok && rest != ""
}
