package githubapp

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/policy"
)

func TestActivitySaysWhoPushed(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	first := w.commit("main")
	second := w.commit("main", first)
	third := w.commit("main", second)
	push := func(to, id string, env []string, config ...gitcmd.Setting) {
		args := []string{"push", to, id + ":refs/heads/fix/a&b"}
		require.NoError(t, gitcmd.Command{Dir: w.stored.Dir, Args: args, Env: env, Config: config}.Run(t.Context()))
	}
	require.NoError(t, w.app.WithToken(t.Context(), w.repo, Write, func(token Token, _ policy.RepoName) (int, error) {
		header := gitcmd.Setting{Key: "http.extraHeader", Value: "Authorization: " + token.Basic()}
		push(w.github.GitURL+"/acme/api.git", first, nil, header)
		return 0, nil
	}))
	push(w.stored.Dir, second, []string{fakegithub.PusherEnv + "=ivy-dev"})
	push(w.stored.Dir, third, []string{fakegithub.PusherEnv + "=renovate[bot]"})

	moves, err := w.app.Activity(t.Context(), w.repo, "fix/a&b")
	require.NoError(t, err)
	require.Len(t, moves, 3)
	for i, want := range []struct {
		before, after string
		actor         policy.Account
		isBot         bool
	}{
		{second, third, w.github.Account("renovate[bot]"), true},
		{first, second, policy.Account{Login: "ivy-dev", ID: 4242}, false},
		{strings.Repeat("0", 40), first, w.github.Bot, true},
	} {
		assert.Equal(t, want.before, moves[i].Before.String())
		assert.Equal(t, want.after, moves[i].After.String())
		assert.Equal(t, want.actor, moves[i].Actor)
		assert.Equal(t, want.isBot, moves[i].ActorIsBot)
		assert.WithinDuration(t, time.Now(), moves[i].Time, time.Hour)
	}

	// The pages are followed, up to a bound.
	w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "per_page=100", "per_page=1", 1)
		next.ServeHTTP(out, r)
	})
	paged, err := w.app.Activity(t.Context(), w.repo, "fix/a&b")
	require.NoError(t, err)
	assert.Equal(t, moves, paged)
	require.NoError(t, w.stored.DeleteBranch("fix/a&b", "ivy-dev"))
	w.stored.HideActors(true)
	paged, err = w.app.Activity(t.Context(), w.repo, "fix/a&b")
	require.NoError(t, err)
	require.Len(t, paged, maxActivityPages)
	assert.True(t, paged[0].After.IsZero())
	assert.Zero(t, paged[0].Actor)
}

func TestMergedPulls(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	root := w.commit("main")
	var want []string
	for number := 1; number <= 2; number++ {
		head := w.commit("fix", w.git("rev-parse", "main"))
		_, err := w.stored.OpenPull("fix", "main", "Fix", "")
		require.NoError(t, err)
		commit, err := w.stored.MergePull(number, fakegithub.Squash, "ivy-dev")
		require.NoError(t, err)
		want = append([]string{head, commit.String()}, want...)
	}
	// Neither a pull request that was closed unmerged counts, nor one from a fork of the same owner.
	w.commit("fix", w.commit("other", root))
	closed, err := w.stored.OpenPull("fix", "main", "Closed", "")
	require.NoError(t, err)
	w.stored.ClosePull(closed.Number)
	fork, err := w.stored.OpenForkPull("acme", w.stored.Dir, "fix", "main", "From a fork")
	require.NoError(t, err)
	_, err = w.stored.MergePull(fork.Number, fakegithub.Merge, "ivy-dev")
	require.NoError(t, err)
	require.NoError(t, w.stored.DeleteBranch("fix", "ivy-dev"))

	merged, err := w.app.MergedPulls(t.Context(), w.repo, "fix")
	require.NoError(t, err)
	var got []string
	for _, p := range merged {
		got = append(got, p.Head.String(), p.MergeCommit.String())
	}
	require.Equal(t, want, got)
	assert.Equal(t, 2, merged[0].Number)
	assert.Equal(t, policy.Branch("main"), merged[0].Base)
	assert.Equal(t, w.github.GitURL+"/acme/api/pull/2", merged[0].URL)
}
