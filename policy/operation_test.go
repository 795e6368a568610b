package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/policy"
)

// test/gh has each cell of the table, through a door.
func TestWhatTheTableLacksIsDenied(t *testing.T) {
	t.Parallel()
	assert.Equal(t, policy.Proceed, policy.DecideOperation(policy.Trusted, policy.Comment))
	for _, class := range []policy.Class{"", "Trusted", "admin"} {
		assert.Equal(t, policy.Deny, policy.DecideOperation(class, policy.CloseIssue))
	}
	for _, op := range []policy.Operation{"", "Comment", "delete-repository", policy.OtherOperation} {
		assert.Equal(t, policy.Deny, policy.DecideOperation(policy.Trusted, op))
	}
	assert.False(t, policy.APIMode("").Reads())
}
