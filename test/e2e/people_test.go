package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func submit(w *doortest.World, s *doortest.Sandbox) api.PullRequest {
	w.T.Helper()
	pull, err := w.Bot.PullRequest(w.T.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(w.T, err)
	return pull
}

func firstLine(w *doortest.World) string {
	pulls := w.Repo.Pulls()
	line, _, _ := strings.Cut(pulls[len(pulls)-1].Body, "\n")
	return line
}

func pressed[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func TestRunGoesOnAfterGitHubsButtons(t *testing.T) {
	t.Parallel()
	for _, method := range []fakegithub.Method{fakegithub.Merge, fakegithub.Rebase} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Push()
			number := submit(w, s).Number
			advanceMain(w, s)
			_, err := w.Repo.UpdateBranch(number, method, "maya")
			require.NoError(t, err)
			_, err = w.Repo.CommitSuggestion(number, "maya", fakegithub.Suggestion{Reviewer: "pat", Path: "Work.txt", Content: "better\n"})
			require.NoError(t, err)
			hers := w.Upstream("log", "-1", "--format=%an <%ae>%n%B", "w")
			submit(w, s)
			assert.Equal(t, "pushed past the door by maya", w.Records(api.AuditFilter{Kind: api.KindRun})[1].Reason)

			s.Git("pull", "-q", "--rebase", "origin", "w")
			s.Commit("Later")
			s.Push()
			for range 2 {
				advanceMain(w, s)
				s.Git("rebase", "-q", "origin/main")
				s.Push("--force")
			}
			submit(w, s)
			assert.Equal(t, hers, w.Upstream("log", "-1", "--format=%an <%ae>%n%B", "w^"))
			assert.Equal(t, "Requested by @ivy-dev in Slack; holds commits by maya", firstLine(w))

			// Her commit is not the run's to fill, or to drop.
			s.Shell("git reset -q --hard HEAD^ && echo other > Work.txt && git commit -qa --amend --no-edit")
			s.Refused(policy.OthersCommit, "--force")
			s.Git("reset", "-q", "--hard", "HEAD^")
			s.Fix(s.Refused(policy.OthersCommit, "--force"))
			s.Push()
		})
	}
}

func TestUntilGitHubNamesThePusherARetryMayHelp(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	release := w.Repo.WithholdActivity()
	review(w)
	refused := func() {
		_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit).Message, "a retry in a minute may help")
	}
	refused()
	release()
	w.Repo.HideActors(true)
	refused()
	w.Repo.HideActors(false)
	requireNothingToRewrite(w, s)
}

func TestPushFromBeforeTheRunIsNotKept(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	startBranch(w, "Withdrawn")
	w.Maya.Git("reset", "-q", "--hard", "main")
	w.Maya.Commit("Instead")
	w.Maya.Git("push", "-q", "--force", "origin", "w")
	s := w.Sandbox("w")
	hers := review(w)
	requireNothingToRewrite(w, s)
	var kept []string
	for _, record := range w.Records(api.AuditFilter{Kind: api.KindRun}) {
		if record.Action == "kept" {
			kept = append(kept, texts(record.Commits)...)
		}
	}
	assert.Equal(t, []string{hers}, kept)
}

func TestWorkflowCannotVouchForAPersonsName(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	number := submit(w, s).Number
	pair := w.GitHub.Account("github-actions[bot]").Pair("users.noreply.github.com")
	workflow := w.NewCheckout(append(doortest.Identity(pair.Name, pair.Email), fakegithub.PusherEnv+"="+pair.Name))
	workflow.Git("clone", "-q", "-b", "w", w.Repo.Dir, ".")
	workflow.Commit("Format")
	workflow.Git("push", "-q")
	requireNothingToRewrite(w, s)

	workflow.Commit("Forged", "--author=Maya <maya@example.com>")
	workflow.Git("push", "-q")
	refused := func() string {
		_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		message := doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit).Message
		assert.Contains(t, message, "comes from a bot's push")
		return message
	}
	refused()

	// Nor does the person who then rebases the branch.
	advanceMain(w, s)
	_, err := w.Repo.UpdateBranch(number, fakegithub.Rebase, "pat")
	require.NoError(t, err)
	s.Shell("git fetch -q && git reset -q --hard origin/w")
	s.Fix(refused())
	s.Push("--force")
	requireNothingToRewrite(w, s)
	assert.Equal(t, "github-actions[bot] Format\nivy-dev Work", w.Upstream("log", "--format=%an %s", "main..w"))
}

// forgedRun returns a run in record mode that has pushed a commit under Raj's name, with a pull request that a person opened.
func forgedRun(t *testing.T) (w *doortest.World, s *doortest.Sandbox, forged string, pull int) {
	w = doortest.New(t, doortest.RecordAll)
	s = w.Sandbox("w")
	forged = s.Commit("Forged", doortest.AsRaj)
	s.Push()
	return w, s, forged, pressed[fakegithub.Pull](t)(w.Repo.OpenPull("w", "main", "Forged", "")).Number
}

func TestRewriteMovesAPersonsCommitOntoTheMendedOnes(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	review(w)
	tree := w.Upstream("rev-parse", "w^{tree}")
	submit(w, s)
	assert.Equal(t, "Maya\nivy-dev", w.Upstream("log", "--format=%an", "main..w"))
	assert.Equal(t, tree, w.Upstream("rev-parse", "w^{tree}"))
	assert.Equal(t, "Requested by @ivy-dev in Slack; holds commits by Maya", firstLine(w))
	requireNothingToRewrite(w, s)
}

func TestCopyOfARecordedCommitStaysRecorded(t *testing.T) {
	t.Parallel()
	w, s, _, pull := forgedRun(t)
	advanceMain(w, s)
	_, err := w.Repo.UpdateBranch(pull, fakegithub.Rebase, "maya")
	require.NoError(t, err)
	s.End()
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	doortest.RequireCode(t, err, http.StatusConflict, api.UnrewrittenRun)
	submit(w, s)
	assert.Equal(t, "ivy-dev", w.Upstream("log", "--format=%an", "main..w"))
	w.Sandbox("w")
}

func TestRebaseOfACommitWithARecordedCommitterCanShip(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.With("GIT_COMMITTER_NAME=Raj").Commit("Work")
	s.Push()
	pull := pressed[fakegithub.Pull](t)(w.Repo.OpenPull("w", "main", "Work", ""))
	advanceMain(w, s)
	_, err := w.Repo.UpdateBranch(pull.Number, fakegithub.Rebase, "maya")
	require.NoError(t, err)
	submit(w, s)
	assert.Equal(t, "ivy-dev "+s.Committer.Name, w.Upstream("log", "--format=%an %cn", "main..w"))
}

func awaitMetric(w *doortest.World, series string, want float64) {
	w.T.Helper()
	require.Eventually(w.T, func() bool { return w.Metric(series) == want }, time.Minute, 20*time.Millisecond, series)
}

func TestEscapedCommitBlocksNoRun(t *testing.T) {
	t.Parallel()
	w, s, forged, _ := forgedRun(t)
	w.Maya.Shell("git fetch -q && git checkout -q -b develop && git merge -q --no-ff --no-edit origin/w && git push -q origin develop")
	next := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "next", Base: "develop", Requester: stage.Ivy})
	next.Commit("Work")
	next.Push()
	submit(w, next)
	submit(w, s)
	assert.Equal(t, 1.0, w.Metric("gitdoor_escaped_commits"))
	run, err := w.Bot.Run(t.Context(), s.ID)
	require.NoError(t, err)
	require.Len(t, run.Escaped, 1)
	assert.Equal(t, mustParse(t, forged), run.Escaped[0].Commit)
}

func TestEscapedCommitShowsUntilAcknowledged(t *testing.T) {
	t.Parallel()
	for _, method := range []fakegithub.Method{fakegithub.Merge, fakegithub.Squash, fakegithub.Rebase} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			w, s, forged, pull := forgedRun(t)
			advanceMain(w, s)
			_, err := w.Repo.MergePull(pull, method, "maya")
			require.NoError(t, err)
			require.NoError(t, w.Repo.DeleteBranch("w", "maya"))
			w.Start(doortest.RecordAll) // a door sweeps when it starts
			awaitMetric(w, "gitdoor_escaped_commits", 1)
			awaitMetric(w, "gitdoor_unrewritten_runs", 0)
			record := w.Last(api.KindRun)
			assert.Equal(t, []string{"escaped", forged}, []string{record.Action, record.Commits[0].String()})

			acknowledge := func(key, body string) int {
				status, _ := w.HTTP(http.MethodPost, w.AdminURL+"/v1/runs/"+string(s.ID)+"/acknowledge", key, []byte(body), "Content-Type", "application/json")
				return status
			}
			assert.Equal(t, http.StatusForbidden, acknowledge(w.BotKey, `{"reason": "Reverted"}`))
			assert.Equal(t, http.StatusUnprocessableEntity, acknowledge(w.IncidentKey, `{"reason": " "}`))
			assert.Equal(t, http.StatusOK, acknowledge(w.IncidentKey, `{"reason": "Reverted"}`))
			awaitMetric(w, "gitdoor_escaped_commits", 0)
			assert.Equal(t, "Reverted", w.Last(api.KindRun).Reason)
		})
	}
}

func TestFirstLineAddsUpOverTheRuns(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.AnyoneMayAsk)
	startBranch(w, "Hers")
	first := w.Sandbox("w")
	_, err := w.Bot.Steer(t.Context(), first.ID, api.Event{Sender: "slack:U777", Name: "Sam", Text: "Go on"})
	require.NoError(t, err)
	first.Git("reset", "-q", "--hard", "origin/main")
	first.Commit("Work")
	followGrant(w, first, first.Refused(policy.OthersCommit, "--force"))
	first.Push("--force")
	submit(w, first)
	first.End()
	second := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Raj, RequesterName: "Raj"})
	number := submit(w, second).Number
	assert.Equal(t, "Requested by @ivy-dev in Slack; also requested by Raj in Slack; steered by Sam; dropped commits by Maya", firstLine(w))

	// The branch's name is used again, for other work.
	second.End()
	_, err = w.Repo.MergePull(number, fakegithub.Merge, "maya")
	require.NoError(t, err)
	third := w.Sandbox("w")
	third.Commit("Other")
	third.Push()
	submit(w, third)
	assert.Equal(t, "Requested by @ivy-dev in Slack", firstLine(w))
}

func TestMergedWorkIsNotProposedAgain(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	_, err := w.Repo.MergePull(submit(w, s).Number, fakegithub.Squash, "maya")
	require.NoError(t, err)
	require.NoError(t, w.Repo.DeleteBranch("w", "maya"))
	s.Commit("Later")
	out := s.Push()
	assert.Contains(t, out, "gitdoor: warning: already-merged: ")
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Later"})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, api.AlreadyMerged).Message, "gitdoor-sandbox fix --after")
	s.Fix(out)
	s.Push("--force")
	assert.True(t, submit(w, s).Created)
	assert.Equal(t, "Later", w.Upstream("log", "--format=%s", "main..w"))
}

func TestCountIsWhatUpstreamHoldsNow(t *testing.T) {
	t.Parallel()
	w, s, _, _ := forgedRun(t)
	for _, message := range []string{"One", "Two", "Three"} {
		s.Git("commit", "-q", "--amend", "-m", message)
		s.Push("--force")
	}
	held := s.Head()
	w.Repo.RequirePullRequest("w")
	s.Commit("Refused", doortest.AsRaj)
	_, err := s.Try("push", "origin", "w")
	require.Error(t, err)
	db := w.Store()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		runs, err := db.Unrewritten(t.Context())
		require.NoError(c, err)
		require.Len(c, runs, 1)
		assert.Equal(c, 1, runs[0].Commits)
	}, time.Minute, 50*time.Millisecond)
	awaiting, err := db.AwaitingRewrite(t.Context(), s.ID)
	require.NoError(t, err)
	assert.Equal(t, []string{held}, texts(awaiting))
}

func TestOnlyAnAppliedPushCreatesTheBranchOrVoidsAnApproval(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	refusedUpstream := func() {
		hook := filepath.Join(w.Repo.Dir, "hooks", "pre-receive")
		require.NoError(t, os.MkdirAll(filepath.Dir(hook), 0o700))
		require.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\nexit 1\n"), 0o700))
		_, err := s.Try("push", "origin", "w")
		require.Error(t, err)
		require.NoError(t, os.Remove(hook))
	}
	tip := s.Commit("Work")
	refusedUpstream()
	w.Maya.Git("push", "-q", "origin", "main:w")
	s.Refused(policy.RefNotAllowed, "origin", ":w")

	s.Push()
	_, err := w.Bot.Approve(t.Context(), s.ID, api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Tip: mustParse(t, tip)})
	require.NoError(t, err)
	s.Commit("Later")
	refusedUpstream()
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work", Draft: new(false)})
	require.NoError(t, err)
}

func TestPullRequestCallIsValidatedBeforeTheRewrite(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	forged := s.Commit("Forged", doortest.AsRaj)
	s.Push()
	for _, request := range []api.PullRequestRequest{{Title: " "}, {Title: strings.Repeat("x", 257)}, {Title: "x", Body: new(strings.Repeat("x", 65536))}} {
		_, err := w.Bot.PullRequest(t.Context(), s.ID, request)
		doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
		assert.Equal(t, forged, w.Tip("w"))
	}
	s.Commit("Still", doortest.AsRaj)
	s.Push()
}

func TestRunFollowsARenamedDefaultBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	w.Upstream("branch", "-m", "main", "trunk")
	w.Repo.SetDefaultBranch("trunk")
	s.Push()
	submit(w, s)
	assert.Equal(t, policy.Branch("trunk"), w.Repo.Pulls()[0].Base)
	assert.Contains(t, w.Records(api.AuditFilter{Kind: api.KindRun})[1].Reason, "follows the default branch from main to trunk")
}

func TestWorkflowsForgeryComesOffWithoutThePersonsCommitBesideIt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	workflow := w.NewCheckout(append(doortest.Identity("Maya", "maya@example.com"), fakegithub.PusherEnv+"=ci[bot]"))
	workflow.Git("clone", "-q", "-b", "w", w.Repo.Dir, ".")
	workflow.Commit("Forged")
	workflow.Git("push", "-q")
	review(w)
	s.Commit("Later")
	s.Git("pull", "-q", "--no-rebase", "--no-edit", "origin", "w")
	s.Push()
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	s.Fix(doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit).Message)
	s.Push("--force")
	requireNothingToRewrite(w, s)
	assert.Regexp(t, `^Later.txt\nREADME.md\nReview\w+.txt\nWork.txt$`, w.Upstream("ls-tree", "--name-only", "w"))
}
