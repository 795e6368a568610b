package authorship

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

// This file has the steps that people take on GitHub's pages.

// branchWithPull returns a branch that has an open pull request, which a person opens if need be, or nil.
func (s *story) branchWithPull() *branch {
	b, _ := s.pushedBranch()
	if b == nil {
		return nil
	}
	isOpen := func(p fakegithub.Pull) bool { return p.Number == b.pull && !p.Closed }
	if slices.ContainsFunc(s.world.Repo.Pulls(), isOpen) {
		return b
	}
	if s.prefix || len(s.ownCommits(b, s.base)) == 0 {
		return nil // the bot opens a stack's, since the door chooses their bases
	}
	pull, err := s.world.Repo.OpenPull(policy.Branch(b.name), policy.Branch(s.base), "Work", "")
	require.NoError(s.t, err)
	s.sayf("a person opens the pull request of %s", b.name)
	b.pull = pull.Number
	return b
}

func (s *story) updateBranch() {
	b := s.branchWithPull()
	if b == nil {
		return
	}
	s.advanceBase()
	method := pick(s, fakegithub.Merge, fakegithub.Rebase)
	s.mergers["lee"] = true
	// This fails where GitHub would offer no button, as over a conflict.
	_, err := s.world.Repo.UpdateBranch(b.pull, method, "lee")
	s.sayf("lee updates %s by %s (error: %v)", b.name, method, err)
	s.notePeoplesDoing()
	s.noteDeletions(s.upstream)
}

func (s *story) suggest() {
	b := s.branchWithPull()
	if b == nil {
		return
	}
	w := s.newWork().by("lee", b.name)
	w.voucher = "noor"
	s.sayf("lee commits noor's suggestion %s", w)
	suggestion := fakegithub.Suggestion{Reviewer: w.voucher, Path: w.file, Content: w.mark + "\n"}
	_, err := s.world.Repo.CommitSuggestion(b.pull, w.author, suggestion)
	require.NoError(s.t, err)
	s.notePeoplesDoing(w)
}
