package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// These tests are about fix, which may neither undo the run's work nor rename anybody's.

// mayaAdds has her push a commit onto w.
func mayaAdds(w *doortest.World, message string) {
	w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w")
	w.Maya.Commit(message)
	w.Maya.Git("push", "-q", "origin", "w")
}

func TestFixKeepsWhatTheRunHasTakenOut(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Write("debug.log", "junk\n")
	s.Shell("echo DEBUG >> README.md && git add .")
	s.Commit("Work")
	s.Push()
	mayaAdds(w, "Hers")
	s.Shell("git pull -q origin w && git rm -q debug.log && git checkout -q origin/main README.md && git commit -qm Tidy")
	s.Commit("More")
	squashed := s.Shell("git reset -q --soft origin/main && git commit -qm All && git rev-parse HEAD^{tree}")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, squashed, w.Upstream("rev-parse", "w^{tree}")+"\n")
	assert.Contains(t, authorsOfFiles(w), "Maya: Hers.txt")
}

func TestFixKeepsTheRunsCommitsThatThisCheckoutNeverHad(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.Git("switch", "-q", "-c", "side")
	s.Commit("Side")
	s.Push("origin", "side:w")
	mayaAdds(w, "Hers")
	s.Git("switch", "-q", "w")
	s.Commit("More")
	s.Git("fetch", "-q")
	assert.Contains(t, s.Fix(s.Refused(policy.OthersCommit, "--force")), "2 files changed")
	s.Push()
	assert.Equal(t, "ivy-dev: Work.txt ivy-dev: Side.txt Maya: Hers.txt ivy-dev: More.txt", authorsOfFiles(w))
}

func TestFixMendsAnAmendInAShallowClone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.CommitFile("hers.txt", "one\n", "One")
	w.Maya.CommitFile("hers.txt", "one\ntwo\n", "Two")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w", "--depth=1", "--branch=w")
	s.Shell("echo mine >> hers.txt && git commit -qa --amend --no-edit")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, "Maya: hers.txt Maya: hers.txt ivy-dev: hers.txt", authorsOfFiles(w))
	assert.Equal(t, "one\ntwo\nmine", w.Upstream("show", "w:hers.txt"))
}

func TestTakingOutACommitTakesOutItsRenamedFile(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "hers")
	w.Maya.CommitFile("hers.txt", numberedLines(1, 20), "Hers")
	w.Maya.Git("push", "-q", "origin", "hers")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Shell("git merge -q --no-edit origin/hers && git mv hers.txt moved.txt && echo mine >> moved.txt && git commit -qam Move")
	s.Fix(s.FixDeclines(s.Refused(policy.OthersCommit)))
	s.Push()
	assert.Equal(t, "mine", w.Upstream("show", "w:moved.txt"))
}

func TestFixGivesNobodysSquashedCommitToTheRequester(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	w.Maya.Commit("One")
	w.Maya.Commit("Two")
	for _, branch := range []string{"hers", "main"} {
		w.Maya.Git("push", "-q", "origin", "HEAD:refs/heads/"+branch)
		s.Shell("git fetch -q && git cherry-pick origin/hers~ && git cherry-pick -n origin/hers && git commit -q --amend --no-edit")
		assert.Contains(t, s.FixDeclines(s.Refused(policy.OthersCommit)), "would lose their authors")
		s.Git("reset", "-q", "--hard", "HEAD~")
	}
}

func TestCommitThatIsMovedAndRewordedIsStillHers(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := w.Sandbox("w")
		w.Maya.Git("checkout", "-q", "-b", "hers")
		w.Maya.Commit("Hers")
		w.Maya.Git("push", "-q", "origin", "hers")
		for _, move := range []string{"git mv Hers.txt Other.txt", "git mv Hers.txt Other.txt && echo mine >> Other.txt"} {
			s.Shell("git fetch -q && git cherry-pick origin/hers && " + move + " && git commit -qa --amend -m Vendor")
			s.Refused(policy.OthersCommit)
			s.Git("reset", "-q", "--hard", "HEAD~")
		}
	})
}

func TestSourceThatBranchesOffARecordedCommitDoesNotVouchForIt(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	w.Maya.Shell("git fetch -q && git checkout -q -b hers origin/w")
	w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "hers")
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"hers"}})
	require.NoError(t, err)
	s.Git("pull", "-q", "origin", "hers")
	s.Push()
	submit(w, s)
	assert.Equal(t, "ivy-dev: Forged.txt Maya: Hers.txt", authorsOfFiles(w))
}

func TestSuggestionStaysInTheNextRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	submit(w, s)
	_, err := w.Repo.CommitSuggestion(1, "ivy-dev", fakegithub.Suggestion{Reviewer: "maya", Path: "Work.txt", Content: "hers\n"})
	require.NoError(t, err)
	s.End()
	w.Sandbox("w").Refused(policy.OthersCommit, "--force", "origin", "HEAD~:w")
}

func TestFixKeepsOneOfTwoCopiesThatAPersonHasMerged(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	mayaAdds(w, "Hers")
	submit(w, s)
	w.Maya.Commit("Later")
	w.Maya.Shell("git pull -q --no-rebase --no-edit origin w && git push -q origin w")
	s.Shell("git fetch -q && git reset -q --hard origin/w && gitdoor-sandbox fix --all")
	s.Push("--force-with-lease")
	submit(w, s)
	assert.Equal(t, w.Maya.Git("rev-parse", "HEAD^{tree}"), w.Upstream("rev-parse", "w^{tree}"))
	assert.Equal(t, "Maya", w.Upstream("log", "--full-history", "--no-merges", "--format=%an", "w", "--", "Hers.txt"))
}

func TestPersonsCherryPickDoesNotStopTheRewrite(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	w.Maya.Shell("git fetch -q && git cherry-pick -x origin/w && git push -q origin main main:refs/heads/release")
	s.End()
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "ivy-dev: Forged.txt", authorsOfFiles(w))
}

func TestFixFollowsTheRewriteOfTheBranchBeneathANewOne(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "s/", Requester: stage.Ivy})
	s.Git("clone", "-q", s.RemoteURL, ".")
	s.Git("switch", "-q", "-c", "s/a")
	s.Commit("Forged", "--author=Raj <raj@example.com>")
	s.Git("push", "-q", "origin", "s/a")
	lower := w.Last(api.KindPush).Run
	w.Maya.Shell("git fetch -q && git checkout -q s/a")
	w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q")
	s.Shell("git pull -q origin s/a && git switch -q -c s/b")
	s.Commit("Upper")
	refusal, err := s.Try("push", "origin", "s/b")
	require.Error(t, err)
	_, err = w.Bot.Rewrite(t.Context(), lower, api.RewriteRequest{})
	require.NoError(t, err)
	s.Fix(refusal)
	s.Git("push", "-q", "origin", "s/b")
	assert.Equal(t, w.Tip("s/a"), w.Upstream("rev-parse", "s/b~"))
}

func TestFixLeavesOffWhatAPersonHasTakenOff(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	replaceLast := func(message string) {
		w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w~")
		w.Maya.Commit(message)
		w.Maya.Git("push", "-qf", "origin", "w")
	}
	mayaAdds(w, "Withdrawn")
	s.Git("pull", "-q", "origin", "w")
	replaceLast("Hers")
	s.Commit("Bad")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt ivy-dev: Bad.txt", authorsOfFiles(w))

	replaceLast("Better")
	s.Commit("More")
	declined := s.FixDeclines(s.Refused(policy.OthersCommit, "--force"))
	assert.Contains(t, declined, "perhaps on purpose")
	s.Fix(declined)
	s.Push()
	assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt Maya: Better.txt ivy-dev: More.txt", authorsOfFiles(w))
}

func TestAMergeThatIsUndoneTakesNothingOffTheBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.Commit("Work", doortest.AsRaj)
	s.Push()
	mayaAdds(w, "Hers")
	w.Maya.Git("push", "-q", "origin", "w:main")
	s.Shell("git fetch -q && git merge -q origin/w")
	w.Maya.Git("push", "-qf", "origin", "w~2:main")
	s.Commit("More")
	s.Push()
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt ivy-dev: More.txt", authorsOfFiles(w))
}

func TestCommitThatTheBaseTookAndRevertedStaysOnTheBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	mayaAdds(w, "Hers")
	w.Maya.Shell("git checkout -q main && git cherry-pick w && git revert --no-edit HEAD && git push -q origin main")
	s.Shell("git pull -q origin w && git fetch -q && git rebase -q origin/main")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, "Hers", w.Upstream("show", "w:Hers.txt"))
}

func TestFixOverwritesNoIgnoredFile(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	mayaAdds(w, "Notes")
	s.Commit("More")
	s.Shell("echo Notes.txt >> .git/info/exclude && echo mine > Notes.txt")
	out, isFixed := plainFix(s)
	assert.False(t, isFixed)
	assert.Contains(t, out, `"Notes.txt" is in the way`)
	assert.Equal(t, "mine\n", s.Shell("cat Notes.txt"))
}

func TestFixCutsASecretOutOfAFileThatItHasMerged(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile("a.txt", numberedLines(1, 20), "Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && sed -i 1d a.txt && git commit -qam Hers && git push -q")
	secret := makeUpToken(1)
	s.CommitFile("a.txt", numberedLines(1, 20)+secret.text+"\n", "More")
	s.Shell("gitdoor-sandbox fix")
	s.Push()
	assert.NotContains(t, w.Upstream("log", "-p", "w"), secret.value)
}

func TestFixDoesNotUndoHalfOfAMove(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile("build.yml", "on: push\n", "Work")
	s.Shell("mkdir -p .github/workflows && git mv build.yml .github/workflows && git commit -qm Move")
	assert.Contains(t, s.FixDeclines(s.Refused(policy.ProtectedPath)), "allow_paths")
}

func TestMoveOntoTheBaseNeitherDropsNorRenamesAPersonsMerge(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	merged := s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git merge -q --squash origin/w && git commit -qm Squashed && git push -q origin main")
	w.Maya.Shell("git checkout -q w && git merge -q --no-commit main && echo hers > Hers.txt && git add . && " +
		"git commit -q --no-edit && git push -q origin w")
	s.Git("pull", "-q", "origin", "w")
	s.Commit("More")
	out, isFixed := plainFix(s, "--after", merged)
	assert.False(t, isFixed)
	assert.Contains(t, out, `{"drop":["`+w.Maya.Head())

	hers, err := oid.Parse(w.Maya.Head())
	require.NoError(t, err)
	_, err = w.Bot.Grant(t.Context(), s.ID, api.Grants{Drop: []oid.ID{hers}})
	require.NoError(t, err)
	out, isFixed = plainFix(s, "--after", merged)
	require.True(t, isFixed, out)
	s.Push("--force")
	assert.Equal(t, "ivy-dev: More.txt", authorsOfFiles(w))
}

func TestFixFollowsARetargetedPullRequest(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("push", "-q", "origin", "main:refs/heads/lower")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "lower", Requester: stage.Ivy})
	s.Commit("Work")
	s.Push()
	submit(w, s)
	w.Repo.Retarget(1, "main")
	w.Maya.Git("push", "-q", "origin", ":lower")
	out, isFixed := plainFix(s, "--all")
	assert.True(t, isFixed, out)
}

func TestTakingOutAMergeKeepsAChangeThatAnotherParentHasToo(t *testing.T) {
	t.Parallel()
	for name, merges := range map[string]string{
		"the base has it": "git merge -q --no-edit origin/hers && git merge -q --no-edit origin/main",
		"the run has it":  "echo Same > Same.txt && git add . && git commit -qm Mine && git merge -q --no-edit origin/hers",
	} {
		t.Run(name, func(t *testing.T) {
			w := doortest.New(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			w.Maya.Shell("git checkout -q -b hers && echo Same > Same.txt && echo hers > Hers.txt && git add . && " +
				"git commit -qm Hers && git checkout -q main && echo Same > Same.txt && git add . && " +
				"git commit -qm Same && git push -q origin hers main")
			s.Shell("git fetch -q && " + merges)
			s.Fix(s.Refused(policy.OthersCommit))
			s.Push()
			assert.Equal(t, "README.md\nSame.txt\nWork.txt", w.Upstream("ls-tree", "--name-only", "w"))
			assert.NotContains(t, w.Upstream("log", "--format=%s", "w"), "Follow up")
		})
	}
}

func TestTakingOutABackportPutsBackWhatItsConflictReplaced(t *testing.T) {
	t.Parallel()
	for resolution, want := range map[string]string{"30": "10", "35": "35"} {
		t.Run(resolution, func(t *testing.T) {
			w := doortest.New(t)
			w.Maya.CommitFile("timeout.txt", "10\n", "Ten")
			w.Maya.Git("push", "-q", "origin", "main:refs/heads/release")
			w.Maya.CommitFile("timeout.txt", "20\n", "Twenty")
			w.Maya.CommitFile("timeout.txt", "30\n", "Thirty")
			w.Maya.Git("push", "-q", "origin", "main")
			s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "release", Requester: stage.Ivy})
			s.Git("reset", "-q", "--hard", "origin/release")
			s.Commit("Work")
			s.Shell("git cherry-pick origin/main; echo " + resolution + " > timeout.txt && git add . && " +
				"GIT_EDITOR=true git cherry-pick --continue")
			s.Fix(s.Refused(policy.OthersCommit))
			s.Push()
			assert.Equal(t, want, w.Upstream("show", "w:timeout.txt"))
		})
	}
}

func TestFixBringsBackNothingThatAPersonHasTakenOff(t *testing.T) {
	t.Parallel()
	for name, since := range map[string]string{
		"amended": "echo more > More.txt && git add . && git commit -q --amend --no-edit",
		"merged": "git switch -q -c side origin/main && echo more > More.txt && git add . && git commit -qm More && " +
			"git switch -q w && git merge -q --no-edit side",
	} {
		t.Run(name, func(t *testing.T) {
			w := doortest.New(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Commit("Bad")
			s.Push()
			w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w~")
			w.Maya.Commit("Better")
			w.Maya.Git("push", "-qf", "origin", "w")
			s.Shell(since)
			assert.Contains(t, s.FixDeclines(s.Refused(policy.OthersCommit, "--force")), "perhaps on purpose")
		})
	}
}

func TestSquashKeepsTheCoAuthorOfTheRequestersEarlierCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.Commit("Paired", "--author=ivy-dev <4242+ivy-dev@users.noreply.github.com>",
		"--trailer=Co-authored-by: Maya <maya@example.com>")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Shell("git reset -q --soft origin/main && git commit -qm All")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Contains(t, w.Upstream("log", "w", "--", "Paired.txt"), "Co-authored-by: Maya")
	assert.Equal(t, "Paired.txt\nREADME.md\nWork.txt", w.Upstream("ls-tree", "--name-only", "w"))
}
