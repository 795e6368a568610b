package gateway

import (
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
