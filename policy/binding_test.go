package policy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

func TestParseLogin(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"ivy-dev", "I", "Ivy_acme", "old--timer-", strings.Repeat("a", 39)} {
		login, err := policy.ParseLogin(text)
		require.NoError(t, err)
		assert.Equal(t, text, login)
	}
	for _, text := range []string{"", "@ivy", "-ivy", "../app", "ivy\n", "ivy dev", "door[bot]", "іvy", strings.Repeat("a", 40)} {
		_, err := policy.ParseLogin(text)
		assert.ErrorContains(t, err, "not a person's GitHub login", "%q", text)
	}
}

func TestBindingsConflict(t *testing.T) {
	t.Parallel()
	held := policy.Binding{Principal: "slack:UIVY", Login: "ivy-dev", ID: 4242, Aliases: []policy.Principal{"email:ivy@example.com"}}
	for claim, other := range map[string]policy.Binding{
		"the login ivy-dev":                   {Principal: "slack:URAJ", Login: "IVY-Dev"},
		"the GitHub account with id 4242":     {Principal: "slack:URAJ", Login: "raj", ID: 4242},
		"the principal email:ivy@example.com": {Principal: "email:ivy@example.com", Login: "raj"},
		"the principal slack:UIVY":            {Principal: "slack:URAJ", Login: "raj", Aliases: []policy.Principal{"slack:UIVY"}},
	} {
		err := policy.CheckBindings([]policy.Binding{held, other})
		assert.Equal(t, &policy.BindingConflict{Claim: claim, First: held.Principal, Second: other.Principal}, err)
		require.ErrorContains(t, err, "both slack:UIVY and "+string(other.Principal))
	}
	assert.NoError(t, policy.CheckBindings([]policy.Binding{
		held, {Principal: "slack:A", Login: "a"}, {Principal: "slack:B", Login: "b"}, {Principal: "slack:C", ID: 1}, {Principal: "slack:D", ID: 2},
	}))
}

func TestMalformedBindings(t *testing.T) {
	t.Parallel()
	for want, b := range map[string]policy.Binding{
		"not a principal":                {Login: "ivy"},
		"not a person's GitHub login":    {Principal: "slack:UIVY"},
		"schedule:nightly is no person":  {Principal: "schedule:nightly", Login: "ivy"},
		"autonomous:slack is no person":  {Principal: "slack:UIVY", Login: "ivy", Aliases: []policy.Principal{"autonomous:slack"}},
		"names slack:UIVY twice":         {Principal: "slack:UIVY", Login: "ivy", Aliases: []policy.Principal{"slack:UIVY"}},
		"must be spelled email:i@x.test": {Principal: "email:I@x.test", Login: "ivy"},
	} {
		assert.ErrorContains(t, policy.CheckBindings([]policy.Binding{b}), want)
	}
}
