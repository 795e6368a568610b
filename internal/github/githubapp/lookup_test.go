package githubapp

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

func TestRepositoryIsLookedUpOnce(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	var group sync.WaitGroup
	for _, name := range []policy.RepoName{"acme/api", "ACME/Api", "acme/API", "acme/api"} {
		group.Go(func() {
			repo, err := w.app.Repository(t.Context(), name)
			assert.NoError(t, err)
			assert.Equal(t, Repository{w.repo, true}, repo)
		})
	}
	group.Wait()
	assert.Len(t, w.calls(), 3)
	assert.Equal(t, permissions{"metadata": "read"}, w.github.ScopeOf(w.github.Tokens()[0]).Permissions)

	for range 2 {
		_, err := w.app.Repository(t.Context(), "acme/absent")
		assert.ErrorIs(t, err, ErrNotFound)
	}
	_, err := w.app.Repository(t.Context(), "acme/..")
	assert.ErrorContains(t, err, "is not a repository")
	assert.Len(t, w.calls(), 1)
}

func TestRepositoryFollowsARename(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.stored.Rename("beta/Core")
	w.stored.SetPublic(true)
	repo, err := w.app.Repository(t.Context(), "acme/api")
	require.NoError(t, err)
	assert.Equal(t, Repository{policy.Repo{ID: w.repo.ID, Name: "beta/Core"}, false}, repo)
}

func TestReusedNameIsForgottenOnceNoticed(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	_, err := w.app.Repository(t.Context(), "acme/api")
	require.NoError(t, err)
	w.mustAdvertise(Write)
	w.stored.Rename("acme/core")
	newcomer := w.addRepo("acme/api")
	w.mustAdvertise(Write)
	repo, err := w.app.Repository(t.Context(), "acme/api")
	require.NoError(t, err)
	assert.Equal(t, newcomer.ID, repo.ID)
}

// A read of a public repository never fails, so only a check of the name can notice.
func TestPublicRepositoryOnTheOldNameIsNoticed(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.commit("main")
	w.mustAdvertise(Read)
	w.stored.Rename("acme/core")
	w.addRepo("acme/api").SetPublic(true)
	w.app.confirmed.entries.Purge() // as when NameTTL has passed

	restore := w.answer("/installation", reply(http.StatusBadGateway, "{}"))
	_, err := w.app.Activity(t.Context(), w.repo, "main")
	require.ErrorContains(t, err, "502", "a name that cannot be confirmed is not used")
	restore()
	moves, err := w.app.Activity(t.Context(), w.repo, "main")
	require.NoError(t, err)
	assert.Len(t, moves, 1)
	assert.EqualValues(t, "acme/core", w.mustAdvertise(Read))
}

func TestUnsafeAnswersAreErrors(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.answer("/repos/acme/api", reply(http.StatusOK, `{"id": 1, "full_name": "../../x"}`))
	w.answer("/user/1", reply(http.StatusOK, `{"id": 1, "login": "a> b <c"}`))
	_, err := w.app.Repository(t.Context(), "acme/api")
	assert.ErrorContains(t, err, "is not a repository")
	_, err = w.app.UserByID(t.Context(), 1)
	assert.ErrorContains(t, err, "is not a user")
}

func TestInstalled(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.addRepo("acme/outside").SetInstalled(false)
	w.addRepo("beta/lib")
	w.addRepo("gamma/lib")
	w.github.SetSuspended("gamma", true)
	names, err := w.app.Installed(t.Context(), 100)
	require.NoError(t, err)
	assert.Equal(t, []policy.RepoName{"acme/api", "beta/lib"}, names)

	for n := range 101 {
		w.addRepo(policy.RepoName(fmt.Sprint("beta/more", n)))
	}
	for limit, want := range map[int]int{5: 5, 1000: 103} {
		names, err = w.app.Installed(t.Context(), limit)
		require.NoError(t, err)
		assert.Len(t, names, want)
	}
}

func TestBranchRules(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.stored.RequirePullRequest("main")
	w.stored.ForbidForcePush("fix/a#1%")
	want := []string{"non_fast_forward"}
	for i := range 120 {
		want = append(want, fmt.Sprint("future_rule_", i))
		w.stored.AddRule("fix/a#1%", want[i+1])
	}
	types, err := w.app.BranchRules(t.Context(), w.repo, "fix/a#1%")
	require.NoError(t, err)
	assert.Equal(t, want, types)
	_, err = w.app.BranchRules(t.Context(), w.repo, "..")
	assert.ErrorContains(t, err, "not a safe branch name")
}

func TestBotIsTheBotUser(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	for range 2 {
		w.calls()
		bot, err := w.app.Bot(t.Context())
		require.NoError(t, err)
		assert.Equal(t, w.github.Bot, bot)
	}
	assert.Empty(t, w.calls())
}

func TestUsersAreFollowedByID(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	_, err := w.app.UserByLogin(t.Context(), "nobody")
	assert.ErrorIs(t, err, ErrNotFound)
	assert.Less(t, len(w.calls()), 7, "a new token's 404 is checked, not waited out")
	user, err := w.app.UserByLogin(t.Context(), "IVY-dev")
	require.NoError(t, err)
	assert.Equal(t, User{policy.Account{Login: "ivy-dev", ID: 4242}, "User"}, user)

	w.github.RenameUser("ivy-dev", "ivy")
	w.github.AddOrg("ivy-dev", 666)
	w.calls()
	user, err = w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)
	assert.Equal(t, "ivy", user.Login)
	assert.Equal(t, []string{"GET /user/4242"}, w.calls())
	user, err = w.app.UserByLogin(t.Context(), "ivy-dev")
	require.NoError(t, err)
	assert.Equal(t, "Organization", user.Type)

	w.github.DeleteUser("ivy")
	_, err = w.app.UserByID(t.Context(), 4242)
	assert.ErrorIs(t, err, ErrNotFound)

	w.calls()
	for _, login := range []string{"", "..", "../app", "a/b", "a?b", "a\n", "-a"} {
		_, err = w.app.UserByLogin(t.Context(), login)
		assert.ErrorContains(t, err, "is not a login")
	}
	assert.Empty(t, w.calls())
}

func TestUserIsSoughtThroughEveryInstallation(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	_, err := w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)
	w.addRepo("beta/api")
	w.github.SetManaged("ivy-dev", "beta")
	_, err = w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)

	w.age(time.Minute)
	w.github.Reinstall("beta")
	_, err = w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)

	w.github.SetSuspended("acme", true)
	w.github.SetSuspended("beta", true)
	w.age(time.Minute)
	_, err = w.app.UserByID(t.Context(), 4242)
	assert.ErrorIs(t, err, errNoInstallation)
	assert.NotErrorIs(t, err, ErrNotFound, "the account is not gone")
}

func TestRole(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	role := func(id policy.UserID) string {
		role, err := w.app.Role(t.Context(), w.repo, id)
		require.NoError(t, err)
		return role
	}
	assert.Equal(t, "none", role(4242))
	for set, want := range map[string]string{"admin": "admin", "maintain": "maintain", "write": "write",
		"triage": "triage", "read": "read", "releaser": "write"} {
		w.stored.SetRole("ivy-dev", set)
		assert.Equal(t, want, role(4242))
	}
	w.stored.SetRole(w.github.Bot.Login, "admin")
	assert.Equal(t, "none", role(w.github.Bot.ID))
	assert.Equal(t, "none", role(31337))

	for want, answer := range map[string]http.HandlerFunc{
		"GitHub answered 500": reply(http.StatusInternalServerError, ""),
		"another account":     reply(http.StatusOK, `{"permission": "admin", "user": {"id": 666}}`),
	} {
		w.answer("/permission", answer)
		_, err := w.app.Role(t.Context(), w.repo, 4242)
		assert.ErrorContains(t, err, want)
	}
}
