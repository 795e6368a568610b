package pullrequest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/ship/attribution"
	"github.com/gitdoor/gitdoor/internal/ship/rewrite"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

func TestOnlyTheDoorsLineOfABodyIsReplaced(t *testing.T) {
	t.Parallel()
	line := attribution.Line{Requester: policy.Person{Principal: "slack:UIVY"}, Login: "ivy"}
	const now = "Requested by @ivy in Slack"
	for body, want := range map[string]string{
		"Requested by @old in Slack; steered by Raj\r\n\r\nText.": now + "\r\n\r\nText.",
		"A note.\nRequested by `schedule:nightly`\nMore.":         "A note.\n" + now + "\nMore.",
		"Requested by several customers.":                         "Requested by several customers.",
	} {
		updated, hasLine := replaceLine(body, line)
		assert.Equal(t, want, updated)
		assert.Equal(t, want != body, hasLine)
	}
}

func TestTheShipGateIsOnlyForWhatBecomesReady(t *testing.T) {
	t.Parallel()
	draft, ready := githubapp.Pull{Number: 1, Draft: true}, githubapp.Pull{Number: 1}
	assert.True(t, (&submission{}).becomesReady())
	assert.True(t, (&submission{pull: draft}).becomesReady())
	assert.False(t, (&submission{pull: ready}).becomesReady())
	assert.False(t, (&submission{pull: ready, draft: true}).becomesReady())
	assert.False(t, (&submission{draft: true}).becomesReady())
}

func TestLabelsAndReviewersThatGitHubWouldRefuse(t *testing.T) {
	t.Parallel()
	good := api.PullRequestRequest{Labels: []string{strings.Repeat("é", 50)}, Reviewers: []string{"raj", "acme/core.team"}}
	assert.NoError(t, checkLabelsAndReviewers(good))
	for cause, request := range map[string]api.PullRequestRequest{
		"is blank":         {Labels: []string{" "}},
		"over 50":          {Labels: []string{strings.Repeat("x", 51)}},
		"without the @":    {Reviewers: []string{"@raj"}},
		"and 15 reviewers": {Reviewers: make([]string, 16)},
	} {
		assert.ErrorContains(t, checkLabelsAndReviewers(request), cause)
	}
}

// The gateway asks before the branch is locked, and someone may open or close a pull request meanwhile.
func TestASandboxsCallActsOnlyOnThePullRequestThatItNamed(t *testing.T) {
	t.Parallel()
	branch := rewrite.Branch{Case: &judge.Case{Run: &store.Run{}}, Pull: &githubapp.Pull{Number: 8}}
	assert.ErrorContains(t, (&submission{forSandbox: true, named: 7}).prepare(t.Context(), branch), "#7 is not the open")
	assert.ErrorContains(t, (&submission{forSandbox: true}).prepare(t.Context(), branch), "gh pr edit 8")
	branch.Pull = nil
	assert.ErrorContains(t, (&submission{forSandbox: true, named: 7}).prepare(t.Context(), branch), "#7 is not the open")
}
