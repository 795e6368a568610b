package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const (
	branchA = "agent/ivy/a"
	branchB = "agent/ivy/b"
	branchC = "agent/ivy/c"
)

// branchOff makes a branch with one commit, which is named after it.
func branchOff(s *doortest.Sandbox, from, branch string, commitFlags ...string) string {
	s.T.Helper()
	s.Git("checkout", "-q", "-b", branch, from)
	return s.Commit(filepath.Base(branch), commitFlags...)
}

// liveBases returns the base of each live child.
func liveBases(w *doortest.World, parent api.RunID) map[string]string {
	page, err := w.Bot.Runs(w.T.Context(), api.RunFilter{Parent: parent, State: api.Live})
	require.NoError(w.T, err)
	bases := map[string]string{}
	for _, run := range page.Runs {
		bases[string(run.Branch)] = string(run.Base)
	}
	return bases
}

func TestAStackIsPushedAtOnce(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	a := branchOff(s, "main", branchA)
	b := branchOff(s, branchA, branchB)
	s.Push("origin", branchB, branchA)
	assert.Equal(t, map[string]string{branchA: "main", branchB: branchA}, liveBases(w, s.ID))
	assert.Equal(t, 1, w.Count(fakegithub.Push))
	assert.Contains(t, w.GitHub.LastPush().Capabilities, "atomic")
	for branch, tip := range map[policy.Branch]string{branchA: a, branchB: b} {
		assert.Equal(t, tip, w.Tip(branch))
		records := w.Records(api.AuditFilter{Run: children(w, s.ID)[branch].ID, Kind: api.KindPush})
		require.Len(t, records, 1)
		assert.Equal(t, api.Applied, records[0].Outcome)
		assert.Equal(t, fmt.Sprint([]string{tip}), fmt.Sprint(records[0].Commits))
	}

	// The whole stack is rebased, and grows.
	advanceMain(w, s)
	s.Git("rebase", "-q", "--update-refs", "origin/main")
	branchOff(s, branchB, branchC)
	s.Push("--force-with-lease", "origin", branchC, branchB, branchA)
	assert.Equal(t, map[string]string{branchA: "main", branchB: branchA, branchC: branchB}, liveBases(w, s.ID))
	pull, err := w.Bot.PullRequest(t.Context(), children(w, s.ID)[branchB].ID, api.PullRequestRequest{Title: "B"})
	require.NoError(t, err)
	assert.Equal(t, 1, pull.Rewrite.Commits)

	s.Git("checkout", "-q", branchA)
	more := s.Commit("More")
	s.Push("origin", ":"+branchC, branchA)
	assert.Equal(t, []string{more, ""}, []string{w.Tip(branchA), w.Tip(branchC)})
	s.Push("origin", ":"+branchA, ":"+branchB)
	assert.Empty(t, w.Upstream("for-each-ref", "refs/heads/agent"))
}

// Whatever the tree of branches, and in whichever order git names them, each gets the branch that it was made from.
func TestAnyStackAtOnceGetsItsBases(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	want := map[string]string{}
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		branches := []string{"main"}
		for _, name := range random.Perm(5) {
			branch := fmt.Sprintf("agent/ivy/%d-%d", seed, name)
			want[branch] = branches[random.IntN(len(branches))]
			branchOff(s, want[branch], branch)
			branches = append(branches, branch)
		}
		s.Push(append([]string{"origin"}, slices.Sorted(slices.Values(branches[1:]))...)...)
	}
	assert.Equal(t, want, liveBases(w, s.ID))
}

func TestABranchIsStackedOnOneThatHasMovedOn(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	branchOff(s, "main", branchA)
	s.Push("origin", branchA)
	s.Git("branch", "cut")
	s.Commit("More")
	s.Push("origin", branchA)
	for _, branch := range []string{branchB, branchC} {
		branchOff(s, "cut", branch)
		s.Push("origin", branch)
	}
	assert.Equal(t, map[string]string{branchA: "main", branchB: branchA, branchC: branchA}, liveBases(w, s.ID))
}

func TestOneRefusedBranchStopsTheWholePush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	branchOff(s, "main", branchA)
	branchOff(s, branchA, branchB, doortest.AsRaj)
	out := refusedPush(s, policy.ForeignAuthor, "origin", branchA, branchB)
	assert.Contains(t, out, branchA+" (sibling-refused: ")
	assert.Contains(t, out, branchB+" (foreign-author: ")
	assert.Zero(t, w.Count(fakegithub.Push))
	assert.Empty(t, children(w, s.ID))
	codes := map[policy.Branch]policy.Code{}
	for _, record := range w.Records(api.AuditFilter{Run: s.ID, Kind: api.KindPush}) {
		codes[record.Branch] = record.Code
	}
	assert.Equal(t, map[policy.Branch]policy.Code{branchA: policy.SiblingRefused, branchB: policy.ForeignAuthor}, codes)
	parent, err := w.Bot.Run(t.Context(), s.ID)
	require.NoError(t, err)
	assert.EqualValues(t, "main", parent.Base)

	// Upstream refuses one of them.
	s.Git("commit", "-q", "--amend", "--reset-author", "--no-edit")
	hook := filepath.Join(w.Repo.Dir, "hooks", "update")
	require.NoError(t, os.MkdirAll(filepath.Dir(hook), 0o700))
	require.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\ntest $1 != refs/heads/"+branchB+"\n"), 0o700))
	out, err = s.Try("push", "origin", branchA, branchB)
	require.Error(t, err, out)
	assert.Contains(t, out, branchB+" (hook declined)")
	assert.Empty(t, w.Upstream("for-each-ref", "refs/heads/agent"))
	assert.Empty(t, liveBases(w, s.ID))

	require.NoError(t, os.Remove(hook))
	s.Push("origin", branchA, branchB)
	assert.Equal(t, map[string]string{branchA: "main", branchB: branchA}, liveBases(w, s.ID))
}

func TestEachBranchOfAPushIsJudgedAsItsOwnRuns(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_paths: [deploy.yml]}")
	s := w.Sandbox("w")
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{
		Repo: "acme/api", Branch: "ops", Parent: s.ID, ShareToken: true, AllowPaths: []policy.PathPattern{"deploy.yml"},
	})
	require.NoError(t, err)
	work := s.Commit("Work")
	deploy := s.CommitFile("deploy.yml", "replicas: 2\n", "Deploy")
	assert.Contains(t, refusedPush(s, policy.ProtectedPath, "origin", "w", "w:ops"), "w -> ops (sibling-refused: ")
	s.Push("origin", work+":refs/heads/w", "w:ops")
	assert.Equal(t, []string{work, deploy}, []string{w.Tip("w"), w.Tip("ops")})

	// Only the sandbox knows which of the two a third branch's work is for.
	out := refusedPush(s, policy.RefNotAllowed, "origin", "w:third")
	assert.Contains(t, out, "may push only refs/heads/w, refs/heads/ops, not")
	assert.NotContains(t, out, "`")
}

func TestStackAtOnceVouchesForNoMoreThanOneByOne(t *testing.T) {
	t.Parallel()
	t.Run("a recorded name stays on its branch", func(t *testing.T) {
		t.Parallel()
		w := doortest.New(t, doortest.RecordAll)
		s := withPrefix(w)
		branchOff(s, "main", branchA, doortest.AsRaj)
		branchOff(s, branchA, branchB)
		assert.Contains(t, refusedPush(s, policy.ForeignAuthor, "origin", branchA, branchB), branchA+" (foreign-author: ")
		branchOff(s, "main", branchC)
		assert.Contains(t, s.Push("origin", branchA, branchC), "warning: foreign-author")
	})
	t.Run("a workflow's forgery does not spread", func(t *testing.T) {
		t.Parallel()
		w := doortest.New(t)
		s := withPrefix(w)
		branchOff(s, "main", branchA)
		s.Push("origin", branchA)
		workflow := workflowOn(w, s, branchA)
		workflow.Commit("Forged", asMaya)
		workflow.Git("push", "-q")
		s.Git("pull", "-q", "origin", branchA)
		s.Commit("More")
		branchOff(s, branchA, branchB)
		refusedPush(s, policy.OthersCommit, "origin", branchA, branchB)
	})
	t.Run("a colleague's backport passes", func(t *testing.T) {
		t.Parallel()
		w := doortest.New(t)
		w.Maya.Git("push", "-q", "origin", "main:release")
		s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/ivy/", Base: "release", Requester: stage.Ivy})
		hers := w.Maya.Commit("Hers")
		w.Maya.Git("push", "-q", "origin", "main")
		s.Git("clone", "-q", s.RemoteURL, ".")
		branchOff(s, "origin/release", branchA)
		s.Git("cherry-pick", hers)
		branchOff(s, branchA, branchB)
		s.Push("origin", branchA, branchB)
		assert.Equal(t, "ivy-dev\nMaya\nivy-dev", w.Upstream("log", "--format=%an", "release.."+branchB))
	})
}

func TestPushesOfTheSameBranchesInEitherOrderDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	a := branchOff(s, "main", branchA)
	b := branchOff(s, "main", branchB)
	pack := s.Pack(a, b, "^origin/main")
	commands := []string{doortest.Zero + " " + a + " refs/heads/" + branchA, doortest.Zero + " " + b + " refs/heads/" + branchB}
	answers := make([]string, 4)
	var pushing sync.WaitGroup
	for i := range answers {
		body := packet("%s\x00 report-status", commands[i%2]) + packet("%s", commands[1-i%2]) + "0000" + string(pack)
		pushing.Go(func() { _, answers[i] = s.Post("git-receive-pack", []byte(body)) })
	}
	pushing.Wait()
	all := strings.Join(answers, "\n")
	assert.Equal(t, 2, strings.Count(all, "ok refs/heads/"), all)
	assert.NotContains(t, all, string(policy.Unavailable))
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindRun}), 3)
	assert.Equal(t, map[string]string{branchA: "main", branchB: "main"}, liveBases(w, s.ID))
}

func TestABaseIsABranchThatTheTipContains(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	branchOff(s, "main", branchA)
	branchOff(s, branchA, branchB)
	s.Push("origin", branchA, branchB)
	require.NoError(t, w.Bot.EndRun(t.Context(), children(w, s.ID)[branchA].ID))
	branchOff(s, branchA, branchC)
	s.Push("origin", branchC)
	assert.Equal(t, branchA, liveBases(w, s.ID)[branchC], "a branch outlives its run")

	w.Maya.Git("push", "-q", "origin", ":"+branchA)
	branchOff(s, branchA, "agent/ivy/d")
	s.Push("origin", "agent/ivy/d")
	assert.Equal(t, "main", liveBases(w, s.ID)["agent/ivy/d"])
}

func TestABranchThatIsRebasedOffItsSiblingGetsANewBase(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	branchOff(s, "main", branchC)
	oldA := branchOff(s, "main", branchA)
	branchOff(s, branchA, branchB)
	s.Push("origin", branchA, branchB, branchC)

	// It is still on an earlier version of its sibling.
	s.Shell("git checkout -q " + branchA + " && git commit -q --amend -m A2 && git push -qf origin HEAD")
	s.Shell("git checkout -q " + branchB + " && git commit -q --amend -m B2 && git push -qf origin HEAD")
	assert.Equal(t, branchA, liveBases(w, s.ID)[branchB])

	s.Git("rebase", "-q", "--onto", branchC, oldA)
	s.Commit("Foreign", doortest.AsRaj)
	refusedPush(s, policy.ForeignAuthor, "--force", "origin", branchB)
	assert.Equal(t, branchA, liveBases(w, s.ID)[branchB])
	s.Push("--force", "origin", "HEAD^:"+branchB)
	assert.Equal(t, branchC, liveBases(w, s.ID)[branchB])

	s.Shell("git reset -q --hard HEAD^ && git rebase -q --onto main " + branchC + " && git push -qf origin HEAD")
	assert.Equal(t, "main", liveBases(w, s.ID)[branchB])
}

func TestOnlyALiveChildTakesAPlace(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {max_branches_per_run: 2}")
	s := withPrefix(w)
	branchOff(s, "main", "agent/ivy/foreign", doortest.AsRaj)
	refusedPush(s, policy.ForeignAuthor, "origin", "HEAD")
	for _, branch := range []string{branchA, branchB, branchC} {
		branchOff(s, "main", branch)
	}
	refusedPush(s, policy.LimitExceeded, "origin", branchA, branchB, branchC)
	assert.Empty(t, children(w, s.ID))

	s.Push("origin", branchA, branchB)
	assert.Contains(t, refusedPush(s, policy.LimitExceeded, "origin", branchC), "have the bot end")
	require.NoError(t, w.Bot.EndRun(t.Context(), children(w, s.ID)[branchA].ID))
	s.Push("origin", branchC)
	assert.Equal(t, map[string]string{branchB: "main", branchC: "main"}, liveBases(w, s.ID))
}

func TestRefusedRefOfAPrefixRunSendsNoWorkToAnotherBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	a := branchOff(s, "main", branchA)
	s.Git("tag", "-a", "-m", "A tag", "v1")
	out := refusedPush(s, policy.RefNotAllowed, "origin", "v1")
	assert.Contains(t, out, "refs/tags/v1 is a tag")
	assert.NotContains(t, out, "`")
	followElsewhere(s, refusedPush(s, policy.RefNotAllowed, "--follow-tags", "origin", branchA))
	assert.Equal(t, a, w.Tip(branchA))

	// Each of these builds on a, so git would let it move a.
	for i, name := range []string{"a", "other/a", "main", "agent/ivy/a$(id)", "agent/ivy/a;b", "agent/ivy/`a`"} {
		tip := branchOff(s, branchA, fmt.Sprint("work", i))
		out, err := s.Try("push", "origin", "HEAD:refs/heads/"+name)
		require.Error(t, err, out)
		followElsewhere(s, out)
		assert.Regexp(t, `^refs/heads/agent/ivy/[\w-]+$`, w.Upstream("for-each-ref", "--format=%(refname)", "--contains", tip))
		assert.Equal(t, a, w.Tip(branchA))
	}
}
