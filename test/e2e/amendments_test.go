package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// amend puts a new file of the run's into the last commit, whoever's that is.
func amend(s *doortest.Sandbox, file string) {
	s.Shell("echo mine > " + file + " && git add . && git commit -q --amend --no-edit")
}

// amendedMerge merges a new commit of main, amends the merge, and builds on the amendment.
func amendedMerge(w *doortest.World, s *doortest.Sandbox) {
	advanceMain(w, s)
	s.Git("merge", "-q", "--no-edit", "origin/main")
	amend(s, "Mine.txt")
	s.CommitFile("Mine.txt", "mine\nand more\n", "More")
}

// onTopic has Maya publish Hers.txt on a branch that is no source.
func onTopic(w *doortest.World) string {
	w.Maya.Git("checkout", "-q", "-b", "topic", "main")
	hers := w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "topic")
	w.Maya.Git("checkout", "-q", "main")
	return hers
}

// followAndPush follows a hint, and requires that upstream then gets the sandbox's
// files as they were, less those that are someone else's.
func followAndPush(w *doortest.World, s *doortest.Sandbox, refusal string, theirs ...string) {
	w.T.Helper()
	before := s.Head()
	s.Fix(refusal)
	s.Push("--force")
	assert.ElementsMatch(w.T, theirs, strings.Fields(s.Git("diff", "--name-only", before, w.Tip("w"))))
	assert.Empty(w.T, s.Git("status", "--porcelain"))
	assert.Equal(w.T, before, s.Git("rev-parse", "refs/gitdoor/before-fix/"+before[:12]))
}

func TestFixKeepsTheAmendmentOfAMergeThatItUndoes(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	onTopic(w)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Git("merge", "-q", "--no-edit", "origin/topic")
	amend(s, "Mine.txt")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "Hers.txt")
	assert.Equal(t, "ivy-dev\nivy-dev", w.Upstream("log", "--format=%an", "main..w"))

	// Here the merge has no file that differs from both of its parents.
	s.Shell("git merge -q --no-edit origin/topic && git rm -q Work.txt && git commit -q --amend --no-edit")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "Hers.txt")

	w.Maya.Shell("git checkout -q -b other main && echo x > Other.txt && git add . && git commit -qm Other && git push -q origin other")
	s.Shell("git fetch -q && git merge -q --no-edit origin/topic origin/other")
	amend(s, "Octopus.txt")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "Hers.txt", "Other.txt")
}

func TestFixLeavesNothingOfAPlainMerge(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	onTopic(w)
	s := w.Sandbox("w")
	work := s.Commit("Work")
	s.Git("merge", "-q", "--no-edit", "origin/topic")
	s.Fix(s.Refused(policy.OthersCommit))
	assert.Equal(t, work, s.Head())
}

func TestFixKeepsTheAmendmentOfALaterMerge(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		hint, fault string
		theirs      []string
	}{
		{"undo the merge", "git merge -q --no-edit origin/topic", []string{"Hers.txt"}},
		{"drop the copy", "git cherry-pick origin/topic", []string{"Hers.txt"}},
		{"commit your change", "git cherry-pick origin/main && echo x > x && git add . && git commit -q --amend --no-edit", nil},
		{"give the copy", "git cherry-pick origin/main && git commit -q --amend -m Reworded", nil},
	} {
		t.Run(c.hint, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			onTopic(w)
			s := w.Sandbox("w")
			s.Commit("Work")
			advanceMain(w, s)
			s.Shell(c.fault)
			amendedMerge(w, s)
			followAndPush(w, s, s.Refused(policy.OthersCommit), c.theirs...)
		})
	}
}

func TestFixThatFlattensKeepsTheAmendmentOfAMerge(t *testing.T) {
	t.Parallel()
	// sideMerge merges a commit of the run's, and amends the merge.
	sideMerge := func(s *doortest.Sandbox) {
		s.Git("checkout", "-q", "-b", "side")
		s.Commit("Side")
		s.Shell("git checkout -q w && git merge -q --no-ff --no-edit side")
		amend(s, "Mine.txt")
	}
	for hint, refuse := range map[string]func(*doortest.World) (*doortest.Sandbox, string){
		"move your commits": func(w *doortest.World) (*doortest.Sandbox, string) {
			s := stacked(w)
			sideMerge(s)
			w.Maya.Shell("git commit -q --amend -m Reworded && git push -q --force origin mayas")
			s.Git("push", "-q", "origin", "w")
			return s, refusedPullRequest(w, s.ID)
		},
		"keep only your later commits": func(w *doortest.World) (*doortest.Sandbox, string) {
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Push()
			_, err := w.Repo.MergePull(submit(w, s).Number, fakegithub.Squash, "maya")
			require.NoError(w.T, err)
			require.NoError(w.T, w.Repo.DeleteBranch("w", "maya"))
			sideMerge(s)
			return s, s.Push()
		},
		"keep their work": func(w *doortest.World) (*doortest.Sandbox, string) {
			startBranch(w, "Hers")
			s := w.Sandbox("w")
			advanceMain(w, s)
			s.Git("rebase", "-q", "origin/main")
			sideMerge(s)
			review(w)
			return s, s.Refused(policy.OthersCommit, "--force")
		},
		"if the branch is only behind": func(w *doortest.World) (*doortest.Sandbox, string) {
			w.Repo.CheckWorkflows()
			changeWorkflow(w, "on: pull_request\n")
			s := w.Sandbox("w")
			sideMerge(s)
			changeWorkflow(w, "on: push\n")
			s.Git("fetch", "-q")
			return s, failingGit(s, "push", "origin", "w")
		},
		"have the bot call": func(w *doortest.World) (*doortest.Sandbox, string) {
			w.Start(doortest.RecordAll)
			lower := w.Sandbox("lower")
			lower.Commit("Lower")
			lower.Push()
			s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "lower", Requester: stage.Ivy})
			lower.Commit("Foreign", doortest.AsRaj)
			lower.Push()
			s.Git("pull", "-q", "origin", "lower")
			sideMerge(s)
			out := s.Refused(policy.OthersCommit)
			_, err := w.Bot.Rewrite(w.T.Context(), lower.ID, api.RewriteRequest{})
			require.NoError(w.T, err)
			return s, out
		},
	} {
		t.Run(hint, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s, refusal := refuse(w)
			_, rest, _ := strings.Cut(refusal, hint)
			s.Follow("hint: "+hint+rest, hint)
			s.Push("--force")
			assert.Subset(t, strings.Fields(w.Upstream("ls-tree", "--name-only", "w")), []string{"Mine.txt", "Side.txt"})
		})
	}
}

func TestFixOfANameOrAPathKeepsTheAmendmentOfAMerge(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_paths: [Owners.txt]}")
	s := w.Sandbox("w")
	s.Commit("Work", doortest.AsRaj)
	s.Commit("Owners")
	amendedMerge(w, s)
	followAndPush(w, s, s.Refused(policy.ProtectedPath), "Owners.txt")
	assert.Equal(t, "mine\nand more", w.Upstream("show", "w:Mine.txt"))
}

func TestFixKeepsWhatTheRunPutIntoAForksCommits(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	fork := w.NewCheckout(doortest.Identity("Kim", "kim@example.com"))
	fork.Shell("git clone -q " + w.Repo.Dir + " . && git checkout -q -b idea")
	fork.Commit("First", "--date=@1700000000")
	fork.CommitFile("First.txt", "again\n", "Second")
	_, err := w.Repo.OpenForkPull("kim", fork.Dir, "idea", "main", "An idea")
	require.NoError(t, err)
	s := w.Sandbox("w")
	s.Commit("Work")
	// The sandbox has never had the originals.
	apply := func(commit string) {
		s.Input(string(fork.Bytes("format-patch", "-1", "--stdout", commit))).Git("am", "-q")
	}

	apply("idea^")
	amend(s, "One.txt")
	apply("idea")
	amend(s, "Two.txt")
	s.CommitFile("One.txt", "later\n", "Later")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "First.txt")

	pushed := s.Head()
	apply("idea^")
	s.Fix(s.Refused(policy.OthersCommit))
	assert.Equal(t, pushed, s.Head(), "a copy with no amendment leaves no commit behind")

	apply("idea^")
	s.Git("commit", "-q", "--amend", "-m", "Reworded")
	amend(s, "Reworded.txt")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "First.txt")

	// Undoing this merge would take the amendment out with the copy.
	s.Git("checkout", "-q", "-b", "side")
	apply("idea^")
	amend(s, "Three.txt")
	s.Shell("git checkout -q w && git merge -q --no-ff --no-edit side")
	followAndPush(w, s, s.Refused(policy.OthersCommit), "First.txt")
}

func TestFixDeclinesAtAnAmendmentThatIsMixedWithAConflict(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	lines := func(first, last string) string { return first + "\n2\n3\n4\n5\n6\n7\n8\n" + last + "\n" }
	w.Maya.CommitFile("list.txt", lines("1", "9"), "List")
	w.Maya.Shell("git push -q origin main && git checkout -q -b topic")
	hers := w.Maya.CommitFile("list.txt", lines("hers", "9"), "Hers")
	w.Maya.Git("push", "-q", "origin", "topic")
	s := w.Sandbox("w")
	s.CommitFile("list.txt", lines("ours", "9"), "Work")
	s.Shell("! git cherry-pick " + hers)
	s.Write("list.txt", lines("ours and hers", "mine"))
	s.Git("commit", "-qa", "-C", hers)

	declined := s.FixDeclines(s.Refused(policy.OthersCommit))
	assert.Contains(t, declined, "your changes conflict with theirs in list.txt")
	assert.Contains(t, s.Fix(declined), "list.txt, so look those over")
	s.Push()
	assert.Equal(t, lines("ours and hers", "mine"), w.Upstream("show", "w:list.txt")+"\n")
}

func TestFixSplitsACopyWhoseFileTheBaseHasDeleted(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.Shell("echo hers >> README.md && echo hers > Hers.txt && git add . && git commit -qm Hers && git push -q origin w")
	s := w.Sandbox("w")
	w.Maya.Shell("git checkout -q main && git rm -q README.md && git commit -qm Delete && git push -q origin main")
	s.Shell("! git pull -q --rebase origin main && git rm -q README.md && git rebase --continue")
	amend(s, "Mine.txt")
	s.Commit("Later")
	followAndPush(w, s, s.Refused(policy.OthersCommit, "--force"))
}

func TestFixKeepsAmendmentsAboveAForgeryOnASibling(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	s.Commit("Work")
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/one")
	workflow := workflowOn(w, s, "agent/ivy/one")
	forged := workflow.Commit("Forged", asMaya)
	workflow.Git("push", "-q")
	s.Shell("git fetch -q && git reset -q --hard " + forged)
	amendedMerge(w, s)
	s.Fix(refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two"))
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/two")
	assert.Equal(t, "mine\nand more", w.Upstream("show", "agent/ivy/two:Mine.txt"))

	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"agent/ivy/one"}})
	require.NoError(t, err)
	s.Git("cherry-pick", forged)
	amend(s, "Copy.txt")
	before := s.Head()
	s.Fix(refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two"))
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/two")
	assert.Equal(t, "Forged.txt", s.Git("diff", "--name-only", before, w.Tip("agent/ivy/two")))
}

func TestFixKeepsAnAmendmentAcrossARepeatedConflict(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	hers := onTopic(w)
	s := w.Sandbox("w")
	s.Git("cherry-pick", hers)
	s.CommitFile("README.md", "ours\n", "Work")
	w.Maya.CommitFile("README.md", "theirs\n", "Later")
	w.Maya.Git("push", "-q", "origin", "main")
	const resolve = "echo both > README.md && git add README.md"
	s.Shell("! git pull -q --no-rebase origin main && " + resolve + " && git commit -q --no-edit")
	amend(s, "Mine.txt")
	before := s.Head()

	s.Fix(s.Refused(policy.OthersCommit))
	s.Push()
	assert.Equal(t, "Hers.txt", s.Git("diff", "--name-only", before, w.Tip("w")))
}
