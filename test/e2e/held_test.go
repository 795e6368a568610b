package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// These commits hold a person's lines under another subject and date.

func TestASquashThatIsMergedWithItsOriginalsTakesNoLineOfTheirs(t *testing.T) {
	t.Parallel()
	for _, inNextRun := range []bool{false, true} {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.CommitFile("f", "mine\n", "Begin")
		s.Push()
		w.Maya.Shell("git fetch -q && git checkout -q w && echo hers >f && git commit -qam Edit && " +
			"echo 'all hers' >m && git add m && git commit -qm Add && git push -q origin w")
		if inNextRun {
			s.End()
			s = w.Sandbox("w")
		}
		s.Shell("git pull -q origin w && echo again >f && git reset -q --soft origin/main && git commit -qam Squash")
		s.Refused(policy.OthersCommit, "--force")
		s.Shell("! git pull -q --no-rebase --no-edit origin w && echo again >f && git commit -qa --no-edit")
		s.Fix(s.Refused(policy.OthersCommit))
		s.Push()
		assert.Contains(t, w.Upstream("blame", "w", "--", "m"), "(Maya")
		assert.Regexp(t, `\(ivy-dev.*again`, w.Upstream("blame", "w", "--", "f"))
	}
}

func TestFixTakesNoTrueNameOffABackport(t *testing.T) {
	t.Parallel()
	for _, credit := range []string{"--author='Maya <maya@example.com>'", "-m 'Co-authored-by: Maya <maya@example.com>'"} {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.Commit("Work")
		w.Maya.Commit("Hers", "--date=1 hour ago")
		w.Maya.Git("push", "-q", "origin", "main")
		s.Shell("git fetch -q && git cherry-pick -n origin/main && echo mine >Mine.txt && git add . && " +
			"git commit -qm Backport " + credit)
		s.Fix(s.Refused(policy.OthersCommit))
		s.Push()
		assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt ivy-dev: Mine.txt", authorsOfFiles(w))
	}
}

func TestAColleaguesCommitMayConflictWithWhatTheBaseHasDropped(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.CommitFile("f", "old\n", "Add")
	bad := w.Maya.CommitFile("f", "bad\n", "Bad")
	w.Maya.Git("push", "-q", "origin", "main")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && echo hers >f && git commit -qam Edit && " +
		"git push -qf origin w " + bad + "^:main")
	s.Shell("git pull -q origin w && git fetch -q && git rebase -q -X theirs --onto origin/main " + bad)
	s.Push("--force")
	submit(w, s)
	assert.Equal(t, "ivy-dev: Work.txt Maya: f", authorsOfFiles(w))
}

func TestALineThatIsMovedToAPlaceWithTheSameNeighboursIsAChange(t *testing.T) {
	t.Parallel()
	const block = "a\nb\nc\nd\n"
	first, second := "1\na\nb\nNEW\nc\nd\n2\n"+block, "1\n"+block+"2\na\nb\nNEW\nc\nd\n"
	w := doortest.New(t)
	w.Maya.CommitFile("f", "1\n"+block+"2\n"+block, "Add")
	w.Maya.Git("push", "-q", "origin", "main")
	s := w.Sandbox("w")
	s.CommitFile("f", first, "Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w")
	w.Maya.CommitFile("f", second, "Work", "--amend")
	w.Maya.Git("push", "-qf", "origin", "w")
	s.Refused(policy.OthersCommit, "--force")

	w.Maya.Shell("git commit -q --amend --reset-author -m Hers && git push -qf origin w")
	s.Shell("git fetch -q && git reset -q --hard origin/w")
	s.Write("f", first)
	s.Git("commit", "-qa", "--amend", "--no-edit")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Equal(t, second+first, w.Upstream("show", "w^:f", "w:f")+"\n")
}

func TestAPersonsSignOffIsProtected(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && git commit -q --amend --no-edit --signoff && git push -qf origin w")
	s.Commit("Later")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Contains(t, w.Upstream("log", "w"), "Signed-off-by: Maya")
}

func TestTheRewriteMendsWhatAPersonMadeOfARecordedCommit(t *testing.T) {
	t.Parallel()
	const credited = "ivy-dev Maya <maya@example.com>"
	for command, want := range map[string]string{
		"git commit -q --amend -m Better":                           "ivy-dev",
		"echo hers >m && git add m && git commit -q -C HEAD":        credited + "\nivy-dev",
		"git cherry-pick -n rel && git commit -q --amend --no-edit": credited,
	} {
		w, s, _, _ := forgedRun(t)
		w.Maya.Shell("git checkout -q -b rel && echo hers >r && git add r && git commit -qm Hers && git push -q origin rel && " +
			"git fetch -q && git checkout -q w && " + command + " && git push -qf origin w")
		submit(w, s)
		log := w.Upstream("log", "--format=%an %(trailers:key=Co-authored-by,valueonly,separator=%x20)", "main..w")
		assert.Equal(t, want, strings.TrimSpace(log), command)
	}
}

func TestFixOfASquashUndoesNothingThatAPersonDidSince(t *testing.T) {
	t.Parallel()
	const squash = "echo more >>a && git reset -q --soft origin/main && git commit -qam Squash"
	const reword = "git reset -q --hard HEAD^ && echo more >>a && git commit -qa --amend -m Better"
	const push = " && git push -qf origin w"
	for name, c := range map[string]struct{ hers, mine, files string }{
		"she removes":      {"git rm -q junk && git commit -qm Tidy", reword, "a draft"},
		"she amends":       {"git reset -q --hard HEAD^ && git rm -q junk && git commit -q --amend --no-edit", reword, "a"},
		"she renames":      {"git mv draft final && git commit -qm Rename", squash, "a final junk"},
		"it is pulled too": {"git mv draft final && git commit -qm Rename", squash + " && git pull -q --no-rebase -X ours --no-edit origin w", "a final junk"},
	} {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.Shell("seq 10 20 >junk && seq 30 40 >a && git add . && git commit -qm Begin" + push)
		w.Maya.Shell("git fetch -q && git checkout -q w && seq 50 60 >draft && git add . && git commit -qm Draft" + push)
		s.Git("pull", "-q", "origin", "w")
		w.Maya.Shell(c.hers + push)
		s.Shell(c.mine)
		s.Fix(s.Refused(policy.OthersCommit, "--force"))
		s.Push()
		assert.Equal(t, "README.md "+c.files, strings.Join(strings.Fields(w.Upstream("ls-tree", "--name-only", "w")), " "), name)
		assert.Contains(t, w.Upstream("show", "w:a"), "more", name)
	}
}

func TestALineBesideHersDoesNotMakeHersTheRuns(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Shell("seq 40 >f && git add f && git commit -qm Add && git push -q origin main")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && sed -i 's/^20$/hers/' f && git commit -qam Edit && git push -q origin w")
	s.Shell("git pull -q origin w && sed -i 's/^21$/mine/' f && git reset -q --soft origin/main && git commit -qam Squash && " +
		"git pull -q --no-rebase -X ours --no-edit origin w")
	s.Fix(s.Refused(policy.OthersCommit))
	s.Push()
	assert.Regexp(t, `\(Maya.*hers\n.*\(ivy-dev.*mine`, w.Upstream("blame", "w", "--", "f"))
}

func TestTheRunsPushedCommitIsNoCopyOfWhatAPersonMadeOfIt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile("x", "mine\n", "Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && echo hers >>x && git commit -qa --amend --no-edit --reset-author && git push -qf")
	s.Commit("Later")
	s.Refused(policy.OthersCommit, "--force")
	if out, isRepaired := plainFix(s); !isRepaired {
		s.Shell("git pull -q --no-rebase --no-edit -X theirs origin w")
		assert.Contains(t, out, "git pull")
	}
	s.Push()
	assert.Equal(t, "mine\nhers", w.Upstream("show", "w:x"))
}

func TestTakingOutASecondCopyUndoesNothingInAPersonsMerge(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && echo one >m && git add m && git commit -qm One && git push -q")
	s.Git("pull", "-q", "origin", "w")
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	s.Push("--force")
	w.Maya.Shell("git checkout -q w && echo two >>m && git commit -qam Two && ! git pull -q --no-rebase origin w && " +
		"printf 'one\\ntwo\\nresolved\\n' >m && git commit -qa --no-edit && git push -q")
	s.Git("pull", "-q", "origin", "w")
	plainFix(s, "--all")
	assert.Equal(t, "one\ntwo\nresolved", s.Git("show", "HEAD:m"))
}
