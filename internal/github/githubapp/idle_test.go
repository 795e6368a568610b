package githubapp

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAnIdleAppMakesNoCallAllDay(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	var names []policy.RepoName
	for i := range 20 {
		names = append(names, w.addRepo(policy.RepoName(fmt.Sprint("acme/repo", i))).Name())
	}
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // the stand-in judges JWTs by the real clock
		app, err := New(Options{AppID: w.github.AppID, PrivateKey: w.github.PrivateKey, APIURL: w.github.APIURL})
		require.NoError(t, err)
		defer app.Close()
		app.transport.DisableKeepAlives = true // an open connection would stop the test's clock
		var live atomic.Bool
		live.Store(true)
		app.KeepTokensWarm(func(context.Context, policy.RepoID) bool { return live.Load() })

		for _, name := range names {
			found, err := app.Repository(t.Context(), name)
			require.NoError(t, err)
			require.NoError(t, app.Warm(t.Context(), found.Repo, Write))
			_, err = app.Repository(t.Context(), name+"-missing")
			require.ErrorIs(t, err, ErrNotFound)
			public, err := app.IsPublic(t.Context(), name)
			require.NoError(t, err)
			require.False(t, public)
		}
		require.NotEmpty(t, w.calls())

		live.Store(false)
		time.Sleep(24 * time.Hour)
		assert.Empty(t, w.calls())
	})
}
