package sandboxclient_test

import (
	"encoding/json"
	"fmt"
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

// uncommitted leaves a staged, a changed and an untracked file, and returns a check that they are as they were.
func uncommitted(s *doortest.Sandbox) (unchanged func()) {
	s.Shell("echo staged >staged.txt && git add staged.txt && echo changed >>README.md && echo new >untracked.txt")
	const state = "git status --porcelain && git diff && git diff --cached && cat untracked.txt"
	before := s.Shell(state)
	return func() {
		s.T.Helper()
		assert.Equal(s.T, before, s.Shell(state))
	}
}

// pushAsTold runs the push that the program named.
func pushAsTold(s *doortest.Sandbox, said string) {
	s.T.Helper()
	s.Follow(strings.Replace(said, "push with", "hint: push with", 1), "push with")
}

func TestFixMendsEachWayInOfAForeignIdentity(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	// No branch upstream has this commit, so it is nobody's published work.
	s.Git("checkout", "-q", "-b", "side")
	s.CommitFile("side.txt", "side\n", "Side", doortest.AsRaj)
	s.Git("checkout", "-q", "w")
	for _, c := range []struct {
		code policy.Code
		line string
	}{
		{policy.ForeignAuthor, "git cherry-pick side"},
		{policy.ForeignAuthor, "git commit --allow-empty -m A && git commit --allow-empty --amend --no-edit --author='Raj <raj@example.com>'"},
		{policy.ForeignAuthor, "git rm -q side.txt && git commit -m B && git format-patch -1 --stdout side | git am"},
		{policy.ForeignTrailer, "git commit --allow-empty -m C -m '" + vendorLine + "'"},
		{policy.ForeignCommitter, "GIT_COMMITTER_NAME=Raj git commit --allow-empty -m D"},
	} {
		s.Shell(c.line)
		refusal, old := s.Refused(c.code), s.Head()
		for line := range strings.Lines(exits(1, s.Checkout, "check")) {
			assert.Contains(t, refusal, "remote: "+strings.TrimSpace(line))
		}
		said := do(s, "fix")
		assert.Equal(t, old, s.Git("rev-parse", "w@{1}"))
		assert.Empty(t, s.Git("diff", old, "HEAD"))
		assert.NotContains(t, said, "force")
		pushAsTold(s, said)
		assert.Equal(t, s.Head(), w.Tip("w"))
	}
	assert.Equal(t, strings.Repeat(ivy+"\n", 6), w.Upstream("log", "--format=%an <%ae>%(trailers)", "main..w")+"\n")
	assert.Contains(t, do(s, "fix"), "nothing to fix")
	assert.Contains(t, do(s, "check"), "nothing to push")
}

func TestCheckAndFixChangeNothingElse(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	foreign := s.Commit("Foreign", doortest.AsRaj)
	s.Git("checkout", "-q", "--detach")
	unchanged, records := uncommitted(s), w.Records(api.AuditFilter{})
	var verdict api.Check
	require.NoError(t, json.Unmarshal([]byte(exits(1, s.Checkout, "check", "--json")), &verdict))
	assert.Equal(t, foreign, verdict.Findings[0].Commit.String())
	assert.Equal(t, records, w.Records(api.AuditFilter{}), "check is not audited")
	do(s, "fix")
	assert.Equal(t, verdict.Mend.Tip.String(), s.Head())
	assert.Equal(t, foreign+"\n"+foreign, s.Git("rev-parse", "w", "HEAD@{1}"))
	unchanged()
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindFix}), 1)
	assert.Zero(t, w.Count(fakegithub.Push))

	reader := w.SandboxFor(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	assert.Contains(t, exits(1, reader.Checkout, "check"), "read-only")
	assert.Contains(t, do(reader, "status"), "nothing: this is a read run")
}

func TestFixInEveryKindOfClone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Commit("Second")
	w.Maya.Git("push", "-q", "origin", "main")
	for i, c := range []struct{ flag, after string }{
		{"--depth=1", "true"},
		{"--filter=blob:none", "true"},
		{"--filter=tree:0", "true"},
		{"--depth=1", "git update-ref -d refs/remotes/origin/main"},
		{"--filter=blob:none", "git update-ref refs/remotes/origin/main HEAD~"},
		{"--single-branch", "git update-ref refs/remotes/fork/x HEAD~"},
		{"--no-tags", "git update-ref refs/remotes/fork/main HEAD~"},
		{"--no-tags", "git replace HEAD~ $(git commit-tree -p HEAD~2 -m Innocent HEAD~^{tree})"},
	} {
		s := w.Sandbox(policy.Branch(fmt.Sprint("w", i)), c.flag)
		foreign := s.Commit(fmt.Sprint("Foreign", i), doortest.AsRaj)
		s.Commit("Clean")
		s.Shell(c.after)
		w.Maya.Commit(fmt.Sprint("Later", i)) // the base moves to a commit that the clone lacks
		w.Maya.Git("push", "-q", "origin", "main")
		assert.Contains(t, exits(1, s.Checkout, "check"), "foreign-author: "+foreign[:12], c)
		pushAsTold(s, do(s, "fix"))
		assert.Equal(t, s.Head(), w.Tip(s.Branch), c)
	}
}

func TestFixAllMendsWhatWasRecorded(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w", "--single-branch")
	s.Commit("Foreign", doortest.AsRaj)
	assert.Contains(t, do(s, "check"), "warning: foreign-author")
	s.Push()
	assert.Contains(t, do(s, "fix"), "nothing to fix")
	dry, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
	require.NoError(t, err)
	said := do(s, "fix", "--all")
	assert.Contains(t, said, "--force-with-lease")
	pushAsTold(s, said)
	assert.Equal(t, dry.Tip.String(), w.Tip("w"))
}

func declines(s *doortest.Sandbox, code policy.Code) string {
	s.T.Helper()
	before, out := s.Head(), exits(1, s.Checkout, "fix")
	assert.Contains(s.T, out, "gitdoor: "+string(code)+": ")
	assert.Equal(s.T, before, s.Head())
	return out
}

func TestFixKeepsAReviewersCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {outside_commits: refuse}")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Maya.Shell("git fetch -q && git checkout -q w && echo r >r.txt && git add . && git commit -q -m Review && git push -q origin w")
	s.Commit("Foreign", doortest.AsRaj)
	pushAsTold(s, do(s, "fix"))
	w.Upstream("merge-base", "--is-ancestor", w.Maya.Head(), "w")

	s.Git("rebase", "--force-rebase", "origin/main")
	assert.Contains(t, exits(1, s.Checkout, "check"), "copies "+w.Maya.Head()[:12])
	do(s, "fix")
	assert.Equal(t, w.Tip("w"), s.Head())
}

func TestFixTakesOutWhatAMergeBrought(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Shell("git checkout -q -b theirs && git commit -q --allow-empty -m Theirs && git checkout -q -b v main && echo v >v && git add v && git commit -q -m Start" +
		" && git checkout -q main && git commit -q --allow-empty -m Newer && git push -q origin main theirs v")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	s.Commit("Work")
	s.Git("merge", "--no-edit", "origin/theirs")
	s.Fix(exits(1, s.Checkout, "check"))
	pushAsTold(s, do(s, "check"))

	s = w.Sandbox("v")
	s.Shell("git rebase origin/main && git pull --no-rebase --no-edit origin v")
	s.Fix(exits(1, s.Checkout, "check"))
	pushAsTold(s, do(s, "check"))
}

func TestNothingNamesAFixThatWouldDecline(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {max_reauthored_commits: 1}")
	s := w.Sandbox("w")
	s.Commit("One", doortest.AsRaj)
	s.Commit("Two", doortest.AsRaj)
	refusal := s.Refused(policy.ForeignAuthor)
	assert.NotContains(t, refusal, "`gitdoor-sandbox fix")
	checked := exits(1, s.Checkout, "check")
	assert.Contains(t, declines(s, policy.ForeignAuthor), checked)
	for line := range strings.Lines(checked) {
		assert.Contains(t, refusal, "remote: "+strings.TrimSpace(line))
	}
	assert.Empty(t, w.Records(api.AuditFilter{Kind: api.KindFix}))
	assert.Contains(t, checked, "amend just those commits, with --reset-author")
	s.Git("rebase", "-q", "--exec", "git commit -q --amend --no-edit --reset-author", "origin/main")
	s.Push()
}

func TestCheckInRecordModeSaysThatFixWouldDecline(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll, "limits: {max_reauthored_commits: 1}")
	s := w.Sandbox("w")
	s.Commit("One", doortest.AsRaj)
	s.Commit("Two", doortest.AsRaj)
	const hint = "hint: fix declines: this would change the author of 2 commits"
	assert.Contains(t, do(s, "check"), hint)
	assert.NotContains(t, s.Push(), hint)
}

func TestPushNamesTheBranchThatFixNeeds(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/", Requester: stage.Ivy})
	s.Git("clone", "-q", s.RemoteURL, ".")
	s.Commit("Foreign", doortest.AsRaj)
	refusal, err := s.Try("push", "origin", "HEAD:agent/one")
	require.Error(t, err, refusal)
	pushAsTold(s, s.Fix(refusal))
	assert.Equal(t, s.Head(), w.Tip("agent/one"))
}

func TestFixDeclinesAMalformedCommitAndAnUnfinishedCommand(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Shell("git checkout -q -b other && echo a >README.md && git commit -qam Other && git checkout -q w")
	s.CommitFile("README.md", "b\n", "Foreign", doortest.AsRaj)
	for _, verb := range []string{"merge", "rebase", "cherry-pick"} {
		_, err := s.Try(verb, "other")
		require.Error(t, err)
		assert.Contains(t, exits(2, s.Checkout, "fix"), "`git "+verb+" --abort`")
		assert.Contains(t, exits(2, s.Checkout, "sync"), "`git "+verb+" --abort`")
		if verb != "rebase" { // that has taken the foreign commit off HEAD
			assert.Contains(t, exits(1, s.Checkout, "check"), "`git "+verb+" --abort`")
		}
		s.Git(verb, "--abort")
	}
	assert.Empty(t, w.Records(api.AuditFilter{Kind: api.KindFix}))
	twice := strings.Replace(string(s.Bytes("cat-file", "commit", "HEAD")), "\ncommitter", "\nauthor "+ivy+" 1 +0000\ncommitter", 1)
	s.Git("update-ref", "HEAD", s.Object("commit", twice))
	assert.Contains(t, declines(s, policy.MalformedCommit), "make that commit again with stock git")
}
