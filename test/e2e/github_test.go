package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// The tests in the github_*_test.go files hold the door to what GitHub is documented or reported to do.

// failingGit requires a git command to fail, and returns what it printed.
func failingGit(s *doortest.Sandbox, args ...string) string {
	s.T.Helper()
	out, err := s.Try(args...)
	require.Error(s.T, err, out)
	return out
}

func TestPushShowsNothingForGitHubsNUL(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	assert.NotContains(t, s.Push(), "remote:")
	s.Commit("More")
	assert.Empty(t, s.Push("--quiet"))
}

func TestLasting403SendsThePackAtMostTwice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange func(*doortest.World)
		words   string
		packs   int
	}{
		"every write": {func(w *doortest.World) { w.Repo.SetArchived(true) }, "This repository was archived", 1},
		"only packs": {func(w *doortest.World) {
			w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if fakegithub.KindOf(r) == fakegithub.Push {
					http.Error(rw, "Blocked by the firewall", http.StatusForbidden)
					return
				}
				next.ServeHTTP(rw, r)
			})
		}, "Blocked by the firewall", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Push()
			s.Commit("More")
			c.arrange(w)
			tokens := len(w.GitHub.Tokens())
			for range 3 {
				w.GitHub.ResetRequests()
				out := failingGit(s, "push", "origin", "w")
				assert.Contains(t, out, c.words)
				assert.NotContains(t, out, "unavailable")
				assert.LessOrEqual(t, w.Count(fakegithub.Push), c.packs)
				assert.Equal(t, api.UpstreamRefused, w.Last(api.KindPush).Outcome)
			}
			assert.LessOrEqual(t, len(w.GitHub.Tokens()), tokens+1)
		})
	}
}

func TestAppRemovedMidPushHasADefiniteOutcome(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*doortest.World){
		"from the repository": func(w *doortest.World) { w.Repo.SetInstalled(false) },
		"with its tokens": func(w *doortest.World) {
			w.Repo.SetInstalled(false)
			w.GitHub.RevokeTokens()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s := w.Sandbox("w")
			s.Commit("Work")
			before(w, fakegithub.Push, func() { remove(w) })
			out := failingGit(s, "push", "origin", "w")
			assert.Contains(t, out, "the App can no longer see the repository")
			assert.NotContains(t, out, "may yet be applied")
			assert.Equal(t, api.UpstreamRefused, w.Last(api.KindPush).Outcome)
		})
	}
}

func TestPublicRepositoryThatTakesTheOldNameIsNotRead(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	library, libraryAuthor := w.AddRepo("acme/lib")
	s := w.SandboxFor(api.CreateRun{
		Repo: "acme/api", Branch: "w", Requester: stage.Ivy, ReadRepos: []policy.RepoPattern{"acme/lib"},
	})
	libraryURL := w.URL + "/acme/lib.git"
	s.Git("ls-remote", libraryURL)
	s.Commit("Work")
	s.Push()

	// While the name is still the repository's, a push after a pause makes no REST call.
	time.Sleep(githubapp.NameTTL)
	s.Commit("More")
	w.GitHub.ResetRequests()
	s.Push()
	assert.Zero(t, w.Count(fakegithub.REST))

	for _, repo := range []*fakegithub.Repo{w.Repo, library} {
		name := repo.Name()
		repo.Rename(name + "-renamed")
		impostor, stranger := w.AddRepo(name)
		impostor.SetPublic(true)
		impostor.SetInstalled(false)
		stranger.Commit("Planted")
		stranger.Git("push", "-q", "origin", "main")
	}
	time.Sleep(githubapp.NameTTL)
	s.Git("fetch", "-q", "origin")
	assert.Equal(t, w.Tip("main"), s.Git("rev-parse", "origin/main"))
	listed := s.Git("-c", "protocol.version=0", "ls-remote", libraryURL, "main")
	assert.Equal(t, libraryAuthor.Head()+"\trefs/heads/main", listed)
	id := s.Commit("Last")
	s.Push()
	assert.Equal(t, id, w.Tip("w"))
}

func TestGraphQLRateLimitIsWorthARetry(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	_, err := w.Repo.OpenPull("w", "main", "Work", "")
	require.NoError(t, err)
	w.GitHub.SpendGraphQL(true)
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Draft: new(true)})
	assert.Equal(t, policy.Unavailable, api.CodeOf(err))
	assert.ErrorContains(t, err, "rate limit is reached until")
}

func TestRunWorksWherePullRequestsAreTurnedOff(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Repo.TurnOffPulls()
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.Commit("Foreign", doortest.AsRaj)
	s.Fix(s.Refused(policy.ForeignAuthor))
	s.Push()
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	problem := doortest.RequireCode(t, err, http.StatusConflict, api.UpstreamRefusal)
	assert.Contains(t, problem.Message, "pull requests are turned off")
}

func TestSHA256RepositoryIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/modern]}")
	repo, err := w.GitHub.AddRepo("acme/modern")
	require.NoError(t, err)
	repo.UseSHA256()
	repo.SetRole("ivy-dev", "write")
	maya := w.NewCheckout(doortest.Identity("Maya", "maya@example.com"))
	maya.Git("init", "-q", "-b", "main", "--object-format=sha256")
	maya.Commit("Begin")
	maya.Git("push", "-q", repo.Dir, "main")

	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/modern", Branch: "w", Requester: stage.Ivy})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid).Message, "SHA-256")
	s := w.Sandbox("w")
	for _, version := range []string{"0", "2"} {
		out := failingGit(s, "-c", "protocol.version="+version, "clone", w.URL+"/acme/modern.git", "modern")
		assert.Contains(t, out, "SHA-256", "protocol %s", version)
	}
}

func TestThrottledAnonymousReadIsWorthARetry(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {public_reads: true}")
	public, _ := w.AddRepo("other/public")
	public.SetPublic(true)
	public.SetInstalled(false)
	private, _ := w.AddRepo("other/private")
	private.SetInstalled(false)
	s := w.Sandbox("w")
	for throttle, words := range map[fakegithub.Throttle]string{
		fakegithub.Throttle401: "throttling",
		fakegithub.ThrottleERR: "Too many unauthenticated requests",
	} {
		w.GitHub.ThrottleAnonymous(throttle)
		for _, version := range []string{"0", "2"} {
			out := failingGit(s, "-c", "protocol.version="+version, "ls-remote", w.URL+"/other/public.git")
			assert.Contains(t, out, "gitdoor: unavailable: ")
			assert.Contains(t, out, words)
		}
	}
	w.GitHub.ThrottleAnonymous(fakegithub.NoThrottle)
	s.Git("ls-remote", w.URL+"/other/public.git")
	assert.Contains(t, failingGit(s, "ls-remote", w.URL+"/other/private.git"), "is not public")
}

func TestClockThatIsOff(t *testing.T) {
	t.Parallel()
	for offset, words := range map[time.Duration]string{
		-45 * time.Second: "",
		5 * time.Minute:   "",
		-time.Hour:        "ahead of GitHub's",
		time.Hour:         "behind GitHub's",
	} {
		t.Run(offset.String(), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			w.GitHub.SetClockOffset(offset)
			_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
			if words == "" {
				assert.NoError(t, err)
				return
			}
			assert.ErrorContains(t, err, words)
		})
	}
}

func TestGitShowsWhyWhenGitHubIsDown(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main:refs/pull/1/head") // which only upstream serves
	down := func(kinds ...fakegithub.Kind) (restore func()) {
		return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			for _, kind := range kinds {
				if fakegithub.KindOf(r) == kind {
					http.Error(rw, "No server is available", http.StatusServiceUnavailable)
					return
				}
			}
			next.ServeHTTP(rw, r)
		})
	}
	const reason = "gitdoor: unavailable: upstream answered 503 Service Unavailable: No server is available"
	eachProtocol := func(command string) {
		for _, version := range []string{"0", "2"} {
			args := append([]string{"-c", "protocol.version=" + version}, strings.Fields(command)...)
			assert.Contains(t, failingGit(s, args...), reason, "%v", args)
		}
	}

	restore := down(fakegithub.Fetch)
	eachProtocol("fetch origin refs/pull/1/head")
	eachProtocol("fetch --depth=1 origin refs/pull/1/head")
	restore()
	restore = down(fakegithub.Push)
	assert.Contains(t, failingGit(s, "push", "origin", "w"), reason)
	restore()
	down(fakegithub.Advertise, fakegithub.LsRefs)
	eachProtocol("fetch origin")
	eachProtocol("clone " + s.RemoteURL + " again")
	assert.EqualValues(t, 8, w.Metric(`gitdoor_unavailable_total{operation="fetch"}`))

	assert.Contains(t, failingGit(s, "push", "origin", "w"), reason)
	assert.EqualValues(t, 1, w.Metric(`gitdoor_pushes_total{code="unavailable",verdict="refused"}`))
	assert.EqualValues(t, 2, w.Metric(`gitdoor_unavailable_total{operation="push"}`))
}
