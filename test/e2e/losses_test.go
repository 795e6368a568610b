package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// These tests are about people's changes, which no push may lose.

// mayaAmends has her add a file to the last commit of w, and force it.
func mayaAmends(w *doortest.World) {
	w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w && echo hers > Amended.txt && git add . && " +
		"git commit -q --amend --no-edit && git push -qf origin w")
}

func TestPersonsAmendmentOfTheRunsCommitSurvives(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := w.Sandbox("w")
		s.Commit("Work")
		s.Push()
		mayaAmends(w)
		amend(s, "Mine.txt")
		s.Commit("Later")
		s.Git("fetch", "-q")
		s.Fix(s.Refused(policy.OthersCommit, "--force-with-lease"))
		s.Push()
		const files = "Amended.txt\nLater.txt\nMine.txt\nREADME.md\nWork.txt"
		assert.Equal(t, files, w.Upstream("ls-tree", "--name-only", "w"))

		// It stays hers through the run's rebases, and in the next run.
		for range 2 {
			advanceMain(w, s)
			s.Git("rebase", "-q", "origin/main")
			s.Push("--force")
			s.Refused(policy.OthersCommit, "--force", "origin", "origin/main:w")
			s.End()
			s = w.Sandbox("w")
		}
		s.Refused(policy.OthersCommit, "--force", "origin", "origin/main:w")
	})
}

func TestPersonsAmendmentOfARecordedCommitSurvivesTheRewrite(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	mayaAmends(w)
	refusedPush(s, policy.OthersCommit, "--force", "origin", "origin/main:w")
	submit(w, s)
	assert.Equal(t, "ivy-dev: Amended.txt Forged.txt", authorsOfFiles(w))
	assert.Equal(t, "Forged\n\nCo-authored-by: Maya <maya@example.com>", w.Upstream("log", "-1", "--format=%B", "w"))
	refusedPush(s, policy.OthersCommit, "--force", "origin", "origin/main:w")
}

func TestPersonsTrailerOnARecordedCommitSurvivesTheRewrite(t *testing.T) {
	t.Parallel()
	for _, rebases := range []int{0, 2} {
		w, s, _, _ := forgedRun(t)
		w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w && echo hers > Amended.txt && git add . && " +
			"git commit -q --amend --no-edit --signoff && git push -qf origin w")
		s.Shell("git fetch -q && git reset -q --hard origin/w")
		for range rebases {
			advanceMain(w, s)
			s.Git("rebase", "-q", "origin/main")
			s.Push("--force")
		}
		for range 2 {
			submit(w, s)
			assert.Equal(t, "ivy-dev Maya <maya@example.com>",
				w.Upstream("log", "--format=%an %(trailers:key=Signed-off-by,valueonly)", "main..w"), "%d rebases", rebases)
			refusedPush(s, policy.OthersCommit, "--force", "origin", "origin/main:w")
		}
	}
}

func TestPersonsFixInsideAMergeSurvives(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	merge := func(inside string) {
		advanceMain(w, s)
		w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w && git merge -q --no-commit main; " + inside +
			" && git commit -qa --no-edit && git push -q origin w")
		s.Git("pull", "-q", "origin", "w")
		s.Commit("After" + s.Head()[:8])
		s.Git("rebase", "-q", "origin/main")
	}
	merge("true")
	s.Push("--force")
	merge("echo fixed >> Work.txt")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, "Work\nfixed", w.Upstream("show", "w:Work.txt"))
	assert.Equal(t, "3", w.Upstream("rev-list", "--count", "--author=ivy", "main..w"))
}

func TestSquashOfAColleaguesCommitsNeedsDrop(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		first := startBranch(w, "Hers")
		second := w.Maya.CommitFile("Hers.txt", "Hers\nand more\n", "More")
		w.Maya.Git("push", "-q", "origin", "w")
		s := w.Sandbox("w")
		s.Shell("gitdoor-sandbox setup && echo mine >> Hers.txt && git add . && git reset -q --soft origin/main")
		s.Git("commit", "-q", "-m", "All in one"+mayaCoAuthor+"\nCo-authored-by: Raj <raj@example.com>")
		squash := s.Head()
		out := s.Refused(policy.OthersCommit, "--force")
		s.Fix(out)
		assert.Equal(t, "Hers\nand more\nmine", s.Git("show", "HEAD:Hers.txt"))
		assert.Equal(t, second, s.Git("rev-parse", "HEAD^"))

		s.Git("reset", "-q", "--hard", squash)
		followGrant(w, s, out)
		assert.NotContains(t, s.Push("--force"), "warning")
		dropped := w.Last(api.KindPush).Dropped
		require.Len(t, dropped, 2)
		assert.Equal(t, []string{first, "Maya", second}, []string{dropped[0].Commit.String(), dropped[0].Name, dropped[1].Commit.String()})
		requireNothingToRewrite(w, s)
		assert.Contains(t, w.Upstream("log", "--format=%B", "main..w"), "Co-authored-by: Maya <maya@example.com>")
	})
}

func TestCommitAtAConflictIsGivenBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		w.Maya.Git("checkout", "-q", "-b", "w")
		w.Maya.CommitFile("README.md", "hers\n", "Hers")
		w.Maya.Commit("Second")
		w.Maya.Shell("git push -q origin w && git checkout -q main")
		s := w.Sandbox("w")
		w.Maya.CommitFile("README.md", "main's\n", "Conflict")
		w.Maya.Git("push", "-q", "origin", "main")
		s.Shell("! git pull -q --rebase origin main && echo both > README.md && git add . && git commit -q --no-edit && git rebase --continue")
		tree := s.Git("rev-parse", "HEAD^{tree}")
		s.Fix(s.Refused(policy.OthersCommit, "--force"))
		s.Push("--force")
		assert.Equal(t, "Maya: README.md Maya: Second.txt", authorsOfFiles(w))
		assert.Equal(t, tree, w.Upstream("rev-parse", "w^{tree}"))
	})
}

func TestCopyDiffersOnlyInsideAConflictingHunk(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	edit := func(c *doortest.Checkout, script string) {
		c.Shell("sed -i.bak '" + script + "' big.txt && rm big.txt.bak")
	}
	w.Maya.CommitFile("big.txt", numberedLines(1, 3000), "Big")
	w.Maya.Shell("git push -q origin main && git checkout -q -b w")
	edit(w.Maya, "100s/$/ hers/; 200s/$/ hers/")
	w.Maya.Shell("git commit -qam Hers && git push -q origin w && git checkout -q main")
	s := w.Sandbox("w")
	edit(w.Maya, "200s/$/ main/; 2900s/$/ main/")
	w.Maya.Shell("git commit -qam Main && git push -q origin main")
	s.Shell("! git pull -q --rebase origin main")
	edit(s.Checkout, "/^<<<<<<</d; /^=======/d; /^>>>>>>>/d; 1000,1499s/$/ mine/")
	s.Shell("git add . && git rebase --continue")
	tree := s.Git("rev-parse", "HEAD^{tree}")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push("--force")
	assert.Equal(t, tree, w.Upstream("rev-parse", "w^{tree}"))
	assert.Equal(t, strings.Fields("Maya 2 1 big.txt ivy-dev 500 500 big.txt"),
		strings.Fields(w.Upstream("log", "--reverse", "--format=%an", "--numstat", "main..w")))
}

func TestCommitsThatTheBaseHasGotMayGo(t *testing.T) {
	t.Parallel()
	for _, method := range []fakegithub.Method{fakegithub.Squash, fakegithub.Rebase} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			startBranch(w, "Hers")
			w.Maya.CommitFile("Hers.txt", "again\n", "Again")
			w.Maya.Git("push", "-q", "origin", "w")
			s := w.Sandbox("w")
			advanceMain(w, s)
			_, err := w.Repo.MergePull(submit(w, s).Number, method, "maya")
			require.NoError(t, err)
			s.Shell("git fetch -q && git reset -q --hard origin/main")
			s.Commit("Next")
			s.Push("--force")
		})
	}
}

func TestRevertOfHerOwnCommitIsAChangeToo(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	startBranch(w, "Hers")
	w.Maya.Shell("git revert --no-edit HEAD && git push -q origin w")
	s := w.Sandbox("w")
	advanceMain(w, s)
	s.Shell("git reset -q --hard HEAD^ && git rebase -q origin/main")
	s.Refused(policy.OthersCommit, "--force")
}

func TestFixActsOnTheBranchThatWasRefused(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	s.Git("checkout", "-q", "-b", "a")
	s.Commit("Work")
	advanceMain(w, s)
	s.Git("cherry-pick", "origin/main")
	amend(s, "Mine.txt")
	s.Shell("git checkout -q -b b origin/main")
	other := s.Commit("Other")
	s.Write("Other.txt", "not committed\n")
	for _, checkOut := range []string{"true", "git worktree add -q ../a a"} {
		refused := s.Git("rev-parse", "a")
		s.Shell(checkOut)
		said := s.Fix(refusedPush(s, policy.OthersCommit, "origin", "a:agent/ivy/a"))
		assert.Contains(t, said, "refs/heads/a:refs/heads/agent/ivy/a")
		assert.Equal(t, []string{other, " M Other.txt"}, []string{s.Head(), s.Git("status", "--porcelain")})
		assert.Equal(t, "ivy-dev Maya ivy-dev", strings.Join(strings.Fields(s.Git("log", "--format=%an", "-3", "a")), " "))
		s.Git("update-ref", "refs/heads/a", refused)
	}
}

func TestFixRestoresAProtectedPathThatAMergeUndid(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_paths: [CODEOWNERS]}")
	s := w.Sandbox("w")
	s.Commit("Work")
	w.Maya.CommitFile("CODEOWNERS", "* @maya\n", "Owners")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Shell("git fetch -q && git merge -q --no-edit -s ours origin/main")
	s.Commit("Later")
	s.Fix(s.Refused(policy.ProtectedPath))
	s.Push()
	assert.Equal(t, "* @maya", w.Upstream("show", "w:CODEOWNERS"))
	assert.Empty(t, s.Git("status", "--porcelain"))
}

func TestFixCutsASecretOutOfEachCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	secret := makeUpToken(2)
	long := numberedLines(1, 2000)
	s.CommitFile("config.txt", fmt.Sprint(long, secret.text, "\nlast\n"), "Configure")
	s.CommitFile("config.txt", fmt.Sprint(long, secret.text, "\nlater\n"), "Edit\n\n"+secret.text)
	s.CommitFile("config.txt", long+"later\n", "Remove")
	tree := s.Git("rev-parse", "HEAD^{tree}")
	out := s.Refused(policy.SecretFound)
	said := s.Fix(out)
	s.Push()
	assert.Equal(t, tree, w.Upstream("rev-parse", "w^{tree}"))
	assert.Equal(t, "Remove\nEdit\nConfigure", w.Upstream("log", "--format=%s", "main..w"))
	assert.Contains(t, w.Upstream("show", "w~2:config.txt"), long)
	requireShownNowhere(w, secret.value, out+said+w.Upstream("log", "-p", "w"))
}

func TestFixLeavesUncommittedChangesAlone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	onTopic(w)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Git("merge", "-q", "--no-edit", "origin/topic")
	merged := s.Head()
	out := s.Refused(policy.OthersCommit)
	s.Write("Hers.txt", "not committed\n")
	said, ok := plainFix(s)
	assert.False(t, ok)
	assert.Contains(t, said, "uncommitted changes")
	assert.Equal(t, merged, s.Head())
	s.Shell("git checkout -q Hers.txt && echo more >> Work.txt")
	s.Fix(out)
	assert.Equal(t, " M Work.txt", s.Git("status", "--porcelain"))
}
