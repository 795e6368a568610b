package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

func TestCallersAdmit(t *testing.T) {
	t.Parallel()
	callers := policy.Callers{"teams": {}, "zero": {Allow: make([]policy.Allow, 1)}}
	for surface, entries := range map[policy.Surface][]string{
		"slack":   {"user:UIVY", "role:engineering"},
		"email":   {"*@Example.com", "ops-*@*.kernel.test", "user:Raj@Partner.test"},
		"github":  {"permission:triage", "user:7"},
		"webhook": {"any"},
	} {
		var rule policy.SurfaceRule
		for _, entry := range entries {
			allow, err := policy.ParseAllow(surface, entry)
			require.NoError(t, err)
			rule.Allow = append(rule.Allow, allow)
		}
		callers[surface] = rule
	}
	for _, c := range []struct {
		principal        policy.Principal
		role, permission string
		admits, asks     bool
	}{
		{principal: "unlisted:anyone", admits: true},
		{principal: ""},
		{principal: "teams:ivy"},
		{principal: "zero:ivy"},
		{principal: "webhook:ci", admits: true},
		{principal: "slack:UIVY", admits: true},
		{principal: "slack:uivy"},
		{principal: "slack:UIVY2"},
		{principal: "slack:engineering"},
		{principal: "slack:URAJ", role: "engineering", admits: true},
		{principal: "slack:URAJ", role: "UIVY"},
		{principal: "slack:URAJ", permission: "admin"},
		{principal: "email:ivy@example.com", admits: true},
		{principal: "email:IVY@EXAMPLE.COM", admits: true},
		{principal: "email:raj@partner.test", admits: true},
		{principal: "email:ops-1@eu.kernel.test", admits: true},
		{principal: "email:ops-1@eu.\u212aernel.test"},
		{principal: "email:ivy@example.com.evil.test"},
		{principal: "email:ivy@evilexample.com"},
		{principal: "email:ivy@exampleXcom"},
		{principal: "email:m@evil.test,ivy@example.com"},
		{principal: "email:m@evil.test@example.com"},
		{principal: "email:evil.test/(@example.com"},
		{principal: "email:@example.com"},
		{principal: "github:7", admits: true},
		{principal: "github:4242", asks: true},
		{principal: "github:4242", permission: "none", asks: true},
		{principal: "github:4242", permission: "read", asks: true},
		{principal: "github:4242", permission: "custom-role", asks: true},
		{principal: "github:4242", permission: "triage", asks: true, admits: true},
		{principal: "github:4242", permission: "maintain", asks: true, admits: true},
		{principal: "github:renovate[bot]", permission: "admin"},
	} {
		caller := policy.Caller{Principal: c.principal, Roles: []string{c.role}, Permission: c.permission}
		assert.Equal(t, c.admits, callers.Admits(caller), "admits %+v", caller)
		assert.Equal(t, c.asks, callers.NeedsPermission(caller), "asks GitHub about %+v", caller)
	}
}

func TestParseAllowRefuses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		surface     policy.Surface
		entry, want string
	}{
		{"slack", "", "not an entry"},
		{"slack", "*", "not an entry"},
		{"slack", "UIVY", "not an entry"},
		{"slack", "role:", "not an entry"},
		{"slack", "any:thing", "not an entry"},
		{"slack", "user:", "not a principal"},
		{"slack", "user:U*", "only in an address pattern"},
		{"slack", "permission:write", "only on the github surface"},
		{"github", "permission:owner", "read, triage, write, maintain, admin"},
		{"email", "@example.com", "not an entry"},
		{"email", "a@x.test, b@x.test", "not an entry"},
	} {
		_, err := policy.ParseAllow(c.surface, c.entry)
		assert.ErrorContains(t, err, c.want, "%q", c.entry)
	}
}
