package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestClassAndRequesterOfARun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		sender               policy.Principal
		asked, class         policy.Class
		requester, triggerer policy.Principal
	}{
		{"slack:UIVY", "", policy.Untrusted, "slack:UIVY", ""},
		{"slack:UIVY", policy.Trusted, policy.Trusted, "slack:UIVY", ""},
		{"slack:UIVY", policy.Autonomous, policy.Autonomous, "autonomous:slack", "slack:UIVY"},
		{"slack:UIVY", policy.Schedule, policy.Schedule, "schedule:slack", "slack:UIVY"},
		{"schedule:nightly", policy.Schedule, policy.Schedule, "schedule:nightly", ""},
		{"schedule:nightly", "", policy.Schedule, "schedule:nightly", ""},
		{"autonomous:triage", policy.Untrusted, policy.Autonomous, "autonomous:triage", ""},
	} {
		class, err := policy.ClassFor(c.sender, c.asked)
		require.NoError(t, err)
		requester, triggerer := class.Requester(c.sender)
		assert.Equal(t, c.class, class)
		assert.Equal(t, c.requester, requester)
		assert.Equal(t, c.triggerer, triggerer)
		assert.Equal(t, class.Synthetic(), requester.Synthetic())
	}
}

func TestClassForRefuses(t *testing.T) {
	t.Parallel()
	_, err := policy.ClassFor("schedule:nightly", policy.Trusted)
	require.ErrorContains(t, err, "of class schedule, not trusted")
	_, err = policy.ClassFor("autonomous:triage", policy.Schedule)
	require.ErrorContains(t, err, "of class autonomous, not schedule")
	_, err = policy.ClassFor("slack:UIVY", "root")
	require.ErrorContains(t, err, `"root" is not a class`)
}

func TestShipGate(t *testing.T) {
	t.Parallel()
	none, tip, earlier := oid.ID{}, oid.ID{1}, oid.ID{2}
	for _, c := range []struct {
		class         policy.Class
		ship          policy.ShipPolicy
		approved, tip oid.ID
		want          policy.ShipVerdict
	}{
		{policy.Autonomous, policy.ShipTrusted, tip, tip, policy.ShipDenied},
		{policy.Trusted, policy.ShipTrusted, none, tip, policy.ShipAllowed},
		{policy.Trusted, policy.ShipApproval, none, tip, policy.ShipNeedsApproval},
		{policy.Trusted, "", none, tip, policy.ShipNeedsApproval},
		{policy.Untrusted, policy.ShipTrusted, none, tip, policy.ShipNeedsApproval},
		{policy.Schedule, policy.ShipTrusted, none, tip, policy.ShipNeedsApproval},
		{policy.Schedule, policy.ShipApproval, tip, tip, policy.ShipAllowed},
		{policy.Untrusted, policy.ShipApproval, tip, tip, policy.ShipAllowed},
		{policy.Untrusted, policy.ShipApproval, earlier, tip, policy.ShipNeedsApproval},
		{policy.Untrusted, policy.ShipApproval, none, none, policy.ShipNeedsApproval},
	} {
		assert.Equal(t, c.want, policy.Ship(c.class, c.ship, c.approved, c.tip), "%+v", c)
	}
}

func TestOnlyATrustedPersonApproves(t *testing.T) {
	t.Parallel()
	require.NoError(t, policy.CheckApprover("slack:UIVY", policy.Trusted))
	for _, approver := range []policy.Principal{"", "schedule:nightly", "autonomous:slack", "github:renovate[bot]"} {
		require.ErrorContains(t, policy.CheckApprover(approver, policy.Trusted), "must be a person")
	}
	for _, class := range []policy.Class{"", policy.Untrusted, policy.Autonomous, policy.Schedule} {
		require.ErrorContains(t, policy.CheckApprover("slack:UIVY", class), "must be of class trusted")
	}
}
