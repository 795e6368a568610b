package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const workflowFile = ".github/workflows/ci.yml"

// newWorkflowWorld has a workflow file on main, and GitHub's check of such files.
func newWorkflowWorld(t *testing.T) *doortest.World {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_paths: []}")
	w.Repo.CheckWorkflows()
	changeWorkflow(w, "on: push\n")
	return w
}

func changeWorkflow(w *doortest.World, content string) {
	w.Maya.CommitFile(workflowFile, content, "Change the workflow")
	w.Maya.Git("push", "-q", "origin", "main")
}

func TestNewBranchThatIsBehindOnAWorkflow(t *testing.T) {
	w := newWorkflowWorld(t)
	s := w.Sandbox("w", "--depth=1")
	s.Commit("Work")
	changeWorkflow(w, "on: pull_request\n")
	out := failingGit(s, "push", "origin", "w")
	assert.Contains(t, out, "refusing to allow a GitHub App")
	s.Follow(out, "if the branch is only behind")
	s.Push()
	assert.Equal(t, "Work", w.Upstream("log", "--no-merges", "--format=%s", "main..w"))
}

func TestNewBranchWhoseBaseIsBehindOnAWorkflow(t *testing.T) {
	w := newWorkflowWorld(t)
	w.Maya.Git("push", "-q", "origin", "main:release")
	changeWorkflow(w, "on: pull_request\n")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "release", Requester: stage.Ivy})
	s.Commit("Work")
	out := failingGit(s, "push", "origin", "w")
	assert.Contains(t, out, "have a person create w from release on GitHub")
	w.Maya.Git("push", "-q", "origin", "origin/release:refs/heads/w")
	s.Follow(out, "if the branch is only behind")
	s.Push()
	assert.Equal(t, "Work", w.Upstream("log", "--format=%s", "release..w"))
}

func TestUpdateOverAWorkflowChange(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"--rebase", "--no-rebase"} {
		t.Run(how, func(t *testing.T) {
			w := newWorkflowWorld(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Push()
			changeWorkflow(w, "on: pull_request\n")
			s.Git("pull", "-q", "--no-edit", how, "origin", "main")
			s.Commit("More")
			s.Follow(failingGit(s, "push", "--force-with-lease", "origin", "w"), "if it came with commits of main")
			s.Push("--force-with-lease")
			assert.Equal(t, "More\nWork", w.Upstream("log", "--format=%s", "main..w"))
		})
	}
}

func TestOwnChangeToAWorkflow(t *testing.T) {
	w := newWorkflowWorld(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.CommitFile(workflowFile, "on: pull_request\n", "Change the workflow")
	assert.Contains(t, failingGit(s, "push", "origin", "w"),
		"hint: if your commits change such a file, take the change out")
	s.Git("reset", "-q", "--hard", "HEAD^")
	s.Push()
}

func TestWorkflowCheckThatTimesOutIsWorthARetry(t *testing.T) {
	w := newWorkflowWorld(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	w.Repo.TimeOutWorkflowChecks(1)
	out := failingGit(s, "push", "origin", "w")
	assert.Contains(t, out, "(unavailable: ")
	assert.Contains(t, out, "due to timeout")
	assert.NotContains(t, out, "may yet be applied")
	assert.Equal(t, api.UpstreamRefused, w.Last(api.KindPush).Outcome)
	s.Push()
}
