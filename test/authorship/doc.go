// Package authorship holds the seeded test that nobody gains or loses a commit.
// A sandbox, colleagues, GitHub's buttons and a workflow take random turns on one
// branch, and git then reads upstream. Start at TestNamesStayWithTheirWork.
//
// GITDOOR_SEEDS=300 runs that many seeds, and -run '/seed_17$' repeats one of them.
package authorship
