package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestEachCallThatWritesGoesByTheRolesOfTheMoment(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.BindRaj()
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	ctx := t.Context()
	tip, err := oid.Parse(s.Head())
	require.NoError(t, err)
	errorOf := func(_ any, err error) error { return err }
	approve := func() error {
		return errorOf(w.Bot.Approve(ctx, s.ID, api.Approval{Approver: stage.Raj, Class: policy.Trusted, Tip: tip}))
	}
	open := func(draft bool) error {
		return errorOf(w.Bot.PullRequest(ctx, s.ID, api.PullRequestRequest{Title: "Work", Draft: &draft}))
	}
	for name, call := range map[string]func() error{
		"approval":     approve,
		"pull request": func() error { return open(true) },
		"rewrite":      func() error { return errorOf(w.Bot.Rewrite(ctx, s.ID, api.RewriteRequest{})) },
		"grant":        func() error { return errorOf(w.Bot.Grant(ctx, s.ID, api.Grants{Sources: []policy.Source{"main"}})) },
		"child": func() error {
			return errorOf(w.Bot.CreateRun(ctx, api.CreateRun{Repo: "acme/api", Branch: "child", Parent: s.ID}))
		},
	} {
		w.Repo.SetRole("ivy-dev", "none")
		requireCallerRefused(t, call(), "ivy-dev may not write")
		w.Repo.SetRole("ivy-dev", "write")
		require.NoError(t, call(), name)
	}

	w.Repo.SetRole("raj", "read")
	requireCallerRefused(t, open(false), "raj may not write", "approve")
	assert.True(t, w.Repo.Pulls()[0].Draft)
	w.Repo.SetRole("raj", "write")
	require.NoError(t, open(false))
}
