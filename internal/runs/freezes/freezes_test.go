package freezes_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

var (
	frozenRepo = policy.Repo{ID: 7, Name: "acme/api"}
	otherRepo  = policy.Repo{ID: 8, Name: "acme/web"}
)

type gitHub struct{}

func (gitHub) Find(context.Context, policy.RepoName) (policy.Repo, error) { return frozenRepo, nil }

func newService(t *testing.T) *freezes.Service {
	s := &freezes.Service{Store: storetest.Open(t, store.Options{}), Repos: gitHub{}}
	var ivy api.Binding
	ivy.Principal = "slack:UIVY"
	ivy.ID = 4242
	ivy.Login = "ivy-dev"
	require.NoError(t, s.Store.Update(t.Context(), func(tx *store.Tx) error { return tx.PutBinding(ivy) }))
	return s
}

func TestAFreezeCoversItsScopeUntilItIsLifted(t *testing.T) {
	s := newService(t)
	request := api.CreateFreeze{Repo: frozenRepo.Name, Principal: "slack:UIVY", Reason: "Incident"}
	freeze, err := s.Freeze(t.Context(), "oncall", request)
	require.NoError(t, err)
	for _, repo := range []policy.Repo{frozenRepo, {ID: 7, Name: "acme/renamed"}, {Name: "ACME/api"}} {
		assert.Equal(t, policy.Frozen, api.CodeOf(s.Check(t.Context(), repo, "slack:URAJ", "github:4242")), repo)
		assert.NoError(t, s.Check(t.Context(), repo, "slack:URAJ"), repo)
	}
	for _, repo := range []policy.Repo{otherRepo, {ID: 8, Name: "acme/api"}, {Name: "acme/web"}, {}} {
		assert.NoError(t, s.Check(t.Context(), repo, "slack:UIVY"), repo)
	}
	require.NoError(t, s.Unfreeze(t.Context(), "oncall", freeze.ID))
	assert.NoError(t, s.Check(t.Context(), frozenRepo, "slack:UIVY"))
}

func TestAPrincipalThatMatchesNobodyIsNeverFrozenWithoutAWord(t *testing.T) {
	s := newService(t)
	freeze := func(who policy.Principal) (api.Freeze, error) {
		return s.Freeze(t.Context(), "oncall", api.CreateFreeze{Principal: who, Reason: "Incident"})
	}
	for who, notice := range map[policy.Principal]string{
		"slack:UIVY": "^$", "github:4242": "^$", "slack:UIVX": "has no binding", "github:1": "has no binding",
	} {
		made, err := freeze(who)
		require.NoError(t, err)
		assert.Regexp(t, notice, made.Notice, who)
		assert.Error(t, s.Check(t.Context(), otherRepo, who))
	}
	_, err := freeze("slack:uivy")
	assert.ErrorContains(t, err, `did you mean "slack:UIVY"`)
	_, err = freeze("github:ivy-dev")
	assert.ErrorContains(t, err, "the account's number")
}
