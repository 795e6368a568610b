package githubapp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

type permissions = map[string]string

func TestTokensAreNarrowed(t *testing.T) {
	t.Parallel()
	all := permissions{"contents": "write", "pull_requests": "write", "workflows": "write", "administration": "write"}
	for name, c := range map[string]struct {
		granted   permissions
		workflows bool
		access    Access
		want      permissions
	}{
		"read":                  {all, true, Read, permissions{"contents": "read"}},
		"write":                 {all, false, Write, permissions{"contents": "write"}},
		"workflows":             {all, true, Write, permissions{"contents": "write", "workflows": "write"}},
		"workflows not granted": {nil, true, Write, permissions{"contents": "write"}},
		"pulls":                 {all, true, Pulls, permissions{"contents": "read", "pull_requests": "write"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fakegithub.Options{Permissions: c.granted})
			w.restart(Options{Workflows: func(context.Context, policy.Repo) (bool, error) { return c.workflows, nil }})
			require.NoError(t, w.app.Warm(t.Context(), w.repo, c.access))
			require.Len(t, w.github.Tokens(), 1)
			c.want["metadata"] = "read"
			assert.Equal(t, fakegithub.TokenScope{Repos: []policy.RepoID{w.repo.ID}, Permissions: c.want},
				w.github.ScopeOf(w.github.Tokens()[0]))
		})
	}
}

func TestNoTokenSaysWhy(t *testing.T) {
	w := newWorld(t, fakegithub.Options{Permissions: permissions{"contents": "read"}})
	assert.ErrorContains(t, w.app.Warm(t.Context(), w.repo, Write), "lacks the permission contents:write")
	assert.ErrorContains(t, w.app.Warm(t.Context(), w.repo, Pulls), "lacks the permission pull_requests:write")
	assert.ErrorContains(t, w.app.Warm(t.Context(), policy.Repo{Name: "acme/api"}, Read), "has no id")

	w.github.SetSuspended("acme", true)
	assert.ErrorContains(t, w.app.Warm(t.Context(), w.repo, Read), "suspended")
	in, err := w.app.Installation(t.Context(), w.repo)
	require.NoError(t, err)
	assert.Equal(t, Installation{in.ID, permissions{"contents": "read", "metadata": "read"}, true}, in)

	w.stored.SetInstalled(false)
	assert.ErrorIs(t, w.app.Warm(t.Context(), w.repo, Read), ErrNotFound)
	assert.Empty(t, w.github.Tokens())
}

func TestTokenNeverPrints(t *testing.T) {
	t.Parallel()
	token := Token{new("ghs_secret")}
	var out bytes.Buffer
	for _, value := range []any{token, &token, struct{ T Token }{token}, struct{ t Token }{token}, []Token{token}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		require.NoError(t, json.NewEncoder(&out).Encode(value))
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "token", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "token", value)
	}
	assert.Contains(t, out.String(), redacted)
	assert.NotContains(t, out.String(), "secret\"")
	assert.NotContains(t, out.String(), "ghs_")
}

func TestCallersShareOneTokenAndOneReplacement(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	together := func() {
		var group sync.WaitGroup
		for range 10 {
			group.Go(func() {
				_, err := w.advertise(Write)
				assert.NoError(t, err)
			})
		}
		group.Wait()
	}
	together()
	assert.Len(t, w.calls(), 2)
	together()
	assert.Empty(t, w.calls(), "a warm push calls no API")

	w.age(time.Minute)
	w.github.RevokeTokens()
	together()
	assert.Len(t, w.github.Tokens(), 2)
}

func TestTokenIsRefreshedUnasked(t *testing.T) {
	w := newWorld(t, fakegithub.Options{TokenTTL: time.Second})
	w.app.KeepTokensWarm(func(_ context.Context, id policy.RepoID) bool { return id == w.repo.ID })
	require.NoError(t, w.app.Warm(t.Context(), w.repo, Write))
	require.Eventually(t, func() bool { return len(w.github.Tokens()) > 1 }, 10*time.Second, 10*time.Millisecond)
	w.mustAdvertise(Write)
}

func TestFreshTokenIsTriedAgain(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.github.SetFreshTokenLag(200 * time.Millisecond)
	w.mustAdvertise(Write)
	_, err := w.app.OpenPulls(t.Context(), w.repo, "topic")
	require.NoError(t, err)
	_, err = w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)
	assert.Len(t, w.github.Tokens(), 3, "one for each use, and none replaced")
}

func TestFreshTokenIsNotTriedForever(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	require.NoError(t, w.app.Warm(t.Context(), w.repo, Read))
	w.age(freshFor - 200*time.Millisecond)
	w.answer("/info/refs", reply(http.StatusForbidden, ""))
	_, err := w.advertise(Read)
	assert.EqualError(t, err, "git got 403")
}

func TestUnauthorizedEarnsOneNewToken(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	refusal := errors.New("unauthorized")
	err := w.app.WithToken(t.Context(), w.repo, Read, func(Token, policy.RepoName) (int, error) {
		w.age(time.Minute)
		return http.StatusUnauthorized, refusal
	})
	assert.Equal(t, refusal, err)
	assert.Len(t, w.github.Tokens(), 2)
}

func TestOtherFailuresAreNotTriedAgain(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	for _, status := range []int{0, 422, 429, 500, 503} {
		failure, tries := errors.New("failed"), 0
		err := w.app.WithToken(t.Context(), w.repo, Write, func(Token, policy.RepoName) (int, error) {
			tries++
			return status, failure
		})
		assert.Equal(t, failure, err)
		assert.Equal(t, 1, tries, "a push that may have been applied is not sent twice")
	}
}

func TestTokenFollowsTheRepository(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*world){
		"renamed, name reused": func(w *world) { w.stored.Rename("acme/core"); w.addRepo("acme/api") },
		"renamed, name reused in public": func(w *world) {
			w.stored.Rename("acme/core")
			w.addRepo("acme/api").SetPublic(true)
		},
		"renamed, name reused elsewhere": func(w *world) {
			w.stored.Rename("acme/core")
			w.addRepo("acme/api").SetInstalled(false)
		},
		"transferred":              func(w *world) { w.stored.Rename("beta/api") },
		"transferred, name reused": func(w *world) { w.stored.Rename("beta/api"); w.addRepo("acme/api") },
		"reinstalled":              func(w *world) { w.github.Reinstall("acme") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fakegithub.Options{})
			w.mustAdvertise(Write)
			w.age(time.Minute)
			change(w)
			assert.Equal(t, w.stored.Name(), w.mustAdvertise(Write))
			w.calls()
			w.mustAdvertise(Write)
			assert.Empty(t, w.calls())

			w.restart(Options{})
			assert.Equal(t, w.stored.Name(), w.mustAdvertise(Write), "with only the old name and the id")
		})
	}
}

func TestUninstalledRepositoryIsNotFound(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.mustAdvertise(Read)
	w.stored.SetInstalled(false)
	_, err := w.advertise(Read)
	assert.ErrorIs(t, err, ErrNotFound)
	w.stored.SetInstalled(true)
	w.mustAdvertise(Read)
}
