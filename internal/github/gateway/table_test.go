package gateway

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

// test/gh has each cell of the table, through a door.
func TestWhatTheTableLacksIsDenied(t *testing.T) {
	t.Parallel()
	assert.Equal(t, proceed, decideOperation(policy.Trusted, api.Comment))
	for _, class := range []policy.Class{"", "Trusted", "admin"} {
		assert.Equal(t, deny, decideOperation(class, api.CloseIssue))
	}
	for _, op := range []api.Operation{"", "Comment", "delete-repository", api.OtherOperation} {
		assert.Equal(t, deny, decideOperation(policy.Trusted, op))
	}
	assert.False(t, config.APIMode("").Reads())
}

func TestTheDoorsOwnCalls(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]api.Change{
		`PATCH issues/7 {"labels":[]}`:             {Operation: api.SetLabels, Number: 7},
		`PATCH issues/7 {"assignees":["raj"]}`:     {Operation: api.SetAssignees, Number: 7, Users: []string{"raj"}},
		`PATCH issues/7 {"title":"New"}`:           {Operation: api.EditIssue, Number: 7, Title: new("New")},
		`DELETE issues/7/labels/a%2Fb%20c {}`:      {Operation: api.RemoveLabel, Number: 7, Labels: []string{"a/b c"}},
		`POST pulls/7/comments/9/replies {}`:       {Operation: api.ReplyToReview, Number: 7, ReviewComment: 9},
		`POST actions/runs/9/rerun-failed-jobs {}`: {Operation: api.RerunFailedJobs, WorkflowRun: 9},
		`POST pulls/7/reviews {"event":"COMMENT"}`: {Operation: api.CommentAsReview, Number: 7},
	} {
		method, below, body := restCall(change)
		text, err := json.Marshal(body)
		assert.NoError(t, err)
		assert.Equal(t, want, method+" "+below+" "+string(text))
	}
}
