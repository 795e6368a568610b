// Package authorship holds the seeded simulation which shows that nobody's work is
// lost or renamed. A careless agent, its bot, colleagues, GitHub's buttons, a workflow
// and an operator take random steps, and git then reads upstream. Start at
// TestNobodysWorkIsLostOrRenamed.
//
// Each piece of work is one marked line, such as W7, and the ledger says who wrote it.
// To add a step, write a method of story beside its actor's others, and list it in steps.
//
//	GITDOOR_SEEDS=500 go test ./test/authorship -timeout 0
//	GITDOOR_FIRST_SEED=17 GITDOOR_SEEDS=1 go test ./test/authorship
//
// A seed that fails prints its transcript, and with -v every seed does. A seed fixes
// the choices but not the clock, so which commits share a second can differ.
package authorship
