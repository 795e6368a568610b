package sandboxclient_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

func botLine(s *doortest.Sandbox) string { return "Co-Authored-By: " + s.Committer.String() }

func message(s *doortest.Sandbox) string {
	return s.Git("log", "-1", "--format=%B")
}

func TestHookWritesTheTrailerOnce(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	do(s, "setup")
	require.NoError(t, w.Stop(), "the hook needs no door")
	s.Write("../type", "#!/bin/sh\nprintf \"$TYPED\" | cat - \"$1\" >../typed && cp ../typed \"$1\"\n")
	const commit, typing = "git commit -q --allow-empty ", "GIT_EDITOR='sh ../type' "
	bot := botLine(s)
	for _, c := range [][2]string{
		{commit + "-m Plain", "Plain\n\n" + bot},
		{commit + "--amend --no-edit", "Plain\n\n" + bot},
		{commit + "--amend", "Plain\n\n" + bot},
		{commit + "-m 'fix: one line'", "fix: one line\n\n" + bot},
		{commit + "-m '#12 is no comment'", "#12 is no comment\n\n" + bot},
		{commit + "--no-verify -m Tool -m '" + vendorLine + "'", "Tool\n\n" + bot},
		{commit + "-m Twice -m '" + bot + "' -m 'Prose.' -m '" + bot + "'", "Twice\n\nProse.\n\n" + bot},
		{commit + "-m Kept -m 'Fixes: 1\nco-authored-by: " + ivy + "\n" + vendorLine + "'", "Kept\n\nFixes: 1\nco-authored-by: " + ivy + "\n" + bot},
		{typing + `TYPED='Typed\n\n` + vendorLine + `\n' ` + commit, "Typed\n\n" + bot},
		{"echo 1 >f && git add f && " + typing + "TYPED=Verbose " + commit + "-v", "Verbose\n\n" + bot},
		{"echo 2 >f && " + typing + "TYPED=Semicolon git -c 'core.commentChar=;' commit -qav", "Semicolon\n\n" + bot},
		{"git checkout -q -b side HEAD~ && " + commit + "-m Side && git checkout -q w && git merge -q --no-edit side", "Merge branch 'side' into w\n\n" + bot},
		{"git revert --no-edit HEAD^ && " + commit + "--amend -m Undo", "Undo\n\n" + bot},
	} {
		s.Shell(c[0])
		assert.Equal(t, c[1], message(s), c[0])
	}
	for _, line := range []string{
		commit, commit + "-m ''", commit + "-v", commit + "-s", "GIT_EDITOR=: " + commit, commit + "--no-verify",
		"GIT_EDITOR='sed -i.bak /Undo/d' " + commit + "--amend",
		"echo 'Why:' >../template && git -c commit.template=../template commit --allow-empty",
	} {
		out, err := s.Checkout.Run("sh", "-c", line)
		assert.Error(t, err, line)
		assert.Contains(t, out, "Aborting commit", line)
	}
}

func TestHookLeavesAColleaguesCommitsAsTheyAre(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	const theirs = "Start\n\nCo-authored-by: Raj <raj@example.com>"
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.Commit("Before")
	start := w.Maya.CommitFile("README.md", "theirs\n", theirs)
	w.Maya.Shell("git checkout -q main && git commit -q --allow-empty -m Calm && echo ours >README.md && git commit -qam Clash && git push -q origin main w")
	s := w.Sandbox("w")
	unhooked := s.Commit("Unhooked")
	do(s, "setup")
	const resolve = "; echo both >README.md && git add README.md && git rebase --continue"
	for _, line := range []string{
		"git rebase --merge origin/main~", "git rebase --apply origin/main~",
		"git rebase --merge origin/main" + resolve, "git rebase --apply origin/main" + resolve,
		"GIT_SEQUENCE_EDITOR='sed -i.bak s/^pick/reword/' git rebase -i origin/main~",
	} {
		s.Shell("git reset -q --hard " + unhooked + " && " + line)
		assert.Equal(t, "Unhooked\n\n"+theirs+"\n\nBefore", s.Git("log", "-3", "--format=%B"), line)
		assert.NotEqual(t, unhooked, s.Head())
		do(s, "check")
	}
	s.Git("rebase", "HEAD~", "--exec", "git commit --allow-empty -m New")
	assert.Equal(t, "New\n\n"+botLine(s), message(s))

	s.Git("reset", "-q", "--hard", start)
	for _, flags := range []string{"--no-edit", "", "-m '" + theirs + "'"} {
		s.Shell("git commit -q --amend " + flags)
		assert.Equal(t, theirs, message(s))
	}
	s.Push("--force-with-lease")
	s.Git("commit", "--amend", "--no-edit", "--reset-author")
	assert.Equal(t, theirs+"\n"+botLine(s), message(s), "Raj's work is in the commit")
	s.Git("commit", "--allow-empty", "-m", "Next")
	s.Git("commit", "--allow-empty", "-m", "Other", "-m", "Co-authored-by: Lee <lee@example.com>")
	assert.Equal(t, "Other\n\n"+botLine(s), message(s))

	for _, line := range []string{
		"git cherry-pick " + start,
		"git cherry-pick --edit " + start,
		"git commit --allow-empty -C " + start,
		"git commit --allow-empty --author='Raj <raj@example.com>' -m '" + theirs + "'",
		"git reset --hard origin/main; git cherry-pick " + start + "; git commit -a --no-edit --cleanup=strip",
	} {
		s.Shell("git reset -q --hard " + start + "~ && " + line)
		assert.Equal(t, theirs, message(s), line)
	}
}

func TestHookObeysTheRunsTrailerPolicy(t *testing.T) {
	t.Parallel()
	const (
		signed   = "Signed-off-by: Raj <raj@example.com>\n"
		reviewed = "Reviewed-by: Raj <raj@example.com>\n"
		vendor   = vendorLine + "\n"
	)
	w := doortest.NewWithoutDoor(t)
	for config, kept := range map[string]string{
		"": "",
		"policy: {trailer_keys: [Co-authored-by, Signed-off-by]}": reviewed,
		`policy: {coauthors: ["Cod* <noreply@vendor.example>"]}`:  vendor,
		"policy: {trailer: observe}":                              signed + reviewed + vendor,
	} {
		w.Start(config)
		s := w.Sandbox("w")
		do(s, "setup")
		s.Commit("Work\n\nFixes: 1\n" + signed + reviewed + vendor)
		assert.Equal(t, "Work\n\nFixes: 1\n"+kept+botLine(s), message(s), config)
		assert.Equal(t, strings.Contains(config, "observe"), strings.Contains(do(s, "check"), "observed: 1 commit"))
		assert.Contains(t, do(s, "fix"), "nothing to fix")
		s.End()
	}
}
