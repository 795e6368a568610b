package gh_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

// These tests are about GitHub's allowance. The fleet's hour is in internal/github/allowance.

// workday is what one run does. The workflow's clock is simulated: it moves on 3 seconds at each of gh's polls.
type workday struct{ dependencies, pushes, jobs, steps, polls int }

// cost returns the calls that GitHub counted, and those that gh made, all of which count with a plain token.
func (day workday) cost(t testing.TB) (counted, plain int) {
	_, path := ghPath(t)
	w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
	env := append(w.startOn443("policy: {api: write, read_repos: [acme/*]}"), path)
	clones := "true"
	for i := range day.dependencies {
		w.AddRepo(policy.RepoName(fmt.Sprint("acme/lib", i)))
		clones += fmt.Sprintf(" && git clone -q https://github.com/acme/lib%d.git ~/lib%[1]d", i)
	}
	earlier, _ := w.shell(w.request(policy.Trusted), env...)
	earlier.Shell(clones + " && rm -rf ~/lib*")

	before := w.GitHub.Counted()
	s, _ := w.shell(w.request(policy.Trusted), env...)
	beforeClones := w.GitHub.Counted()
	s.Shell(clones)
	assert.Equal(t, beforeClones, w.GitHub.Counted(), "a known dependency costs no call")
	for i := range day.pushes {
		s.Commit(fmt.Sprint("Step", i))
		s.Git("push", "-qu", "origin", "HEAD")
	}
	s.prints("gh pr create --draft --fill", "/pull/2")
	w.Own.PlayWorkflowRun(day.jobs, day.steps, day.polls)
	s.prints("gh run watch 900 --exit-status --interval 0 >~/log && tail -n 20 ~/log", "✓ job 11")
	plain = int(w.Metric(`gitdoor_api_requests_total{access="read",result="ok"}`))
	return w.GitHub.Counted() - before, plain
}

func TestWatchingCICostsOnlyWhatChanges(t *testing.T) {
	counted, plain := workday{dependencies: 2, pushes: 2, jobs: 12, steps: 2, polls: 60}.cost(t)
	assert.Greater(t, plain, 400)
	assert.LessOrEqual(t, counted, 60)
}

func BenchmarkCallsOfARun(b *testing.B) {
	for b.Loop() {
		counted, plain := workday{dependencies: 50, pushes: 10, jobs: 12, steps: 5, polls: 200}.cost(b)
		b.ReportMetric(float64(counted), "counted")
		b.ReportMetric(float64(plain), "with-a-plain-token")
	}
}

func TestClientsAreToldOfTheirOwnShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "limits: {api_calls_per_hour: 2}")
	c := w.caller(w.request(policy.Trusted))
	get := func(path string) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, w.URL+"/api/v3/repos/acme/api/"+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "token "+c.Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response
	}
	for _, step := range []struct{ path, remaining string }{{"issues/101", "1"}, {"issues/101", "1"}, {"issues/102", "0"}} {
		header := get(step.path).Header //nolint:bodyclose // get closes it
		assert.Equal(t, "2", header.Get("X-Ratelimit-Limit"))
		assert.Equal(t, step.remaining, header.Get("X-Ratelimit-Remaining"), step.path)
	}
	refused := get("issues/103") //nolint:bodyclose // likewise
	assert.Equal(t, http.StatusTooManyRequests, refused.StatusCode)
	assert.NotEmpty(t, refused.Header.Get("Retry-After"))
}

func TestARunSeesItsOwnWriteAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	for _, text := range []string{"First", "Second"} {
		require.Equal(t, "runs", c.send("REST", `POST issues/101/comments {"body": "`+text+`"}`, 0))
		_, comments := c.rest("GET repos/acme/api/issues/101/comments", "")
		assert.Contains(t, comments, text)
	}
}

func TestGitAndTheBotGoOnWhenGHsPartIsSpent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.GitHub.SetRateLimit(100, time.Hour)
	greedy := w.caller(w.request(policy.Trusted))
	status := http.StatusOK
	for page := 1; status == http.StatusOK && page < 100; page++ {
		// A read that could have its turn soon would wait for it, so the client gives up first.
		client := http.Client{Timeout: time.Second}
		request, err := http.NewRequest(http.MethodGet, fmt.Sprint(w.URL, "/api/v3/repos/acme/api/issues?page=", page), nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "token "+greedy.Token)
		response, err := client.Do(request)
		if err != nil {
			break
		}
		require.NoError(t, response.Body.Close())
		status = response.StatusCode
	}
	require.Greater(t, w.GitHub.Counted(), 60)
	require.Less(t, w.GitHub.Counted(), 80)

	c := w.callerWithCommit(policy.Trusted)
	_, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
}

func TestALimitedCommentPausesOnlyWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/comments") {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Retry-After", "600")
		http.Error(rw, `{"message": "You have exceeded a secondary rate limit."}`, http.StatusForbidden)
	})
	assert.Contains(t, c.send("REST", `POST issues/101/comments {"body": "Done"}`, 0), "rate limit")
	status, answer := w.callerWithCommit(policy.Trusted).rest("GET repos/acme/api/issues/102", "")
	assert.Equal(t, http.StatusOK, status, answer)
}

func TestACommentWhoseAnswerWasLostIsMadeOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	mend := w.loseAnswers(2 * time.Second)
	const comment = `POST issues/101/comments {"body": "Done"}`
	require.Contains(t, c.send("REST", comment, 0), "unavailable")
	mend()
	// The repeat is then a write of this child.
	w.caller(api.CreateRun{Repo: "acme/api", Branch: "second", Parent: c.ID, ShareToken: true, Issue: 101})
	require.Equal(t, "runs", c.send("REST", comment, 0))
	assert.Len(t, w.sent(), 1)
}

func TestAnApprovalStaysIfNothingWasSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	const comment = `POST issues/101/comments {"body": "Done"}`
	require.Equal(t, "parks", c.send("REST", comment, 0))
	mend := w.failMinting()
	c.approve(api.Approval{Action: c.actions()[0].ID})
	require.Contains(t, c.send("REST", comment, 0), "unavailable")
	mend()
	assert.Equal(t, "runs runs", c.send("REST", comment, 0)+" "+c.send("REST", comment, 0))
	assert.Len(t, w.sent(), 1)
}

func TestGitGoesOnAfterAReloadThatGitHubCannotAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.SandboxFor(w.request(policy.Trusted))
	w.GitHub.SetRateLimit(0, time.Hour)
	config, err := os.ReadFile(w.Config)
	require.NoError(t, err)
	config = append(config, "repos: {acme/vault: {policy: {author: record}}}\n"...)
	require.NoError(t, os.WriteFile(w.Config, config, 0o600))
	w.Reload(t.Context(), w.Config)
	s.Commit("Work")
	s.Push()
	s.Git("fetch")
}

func TestManyDependenciesAtOnceAreSlowedAndNotRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {read_repos: [acme/*]}")
	c := w.caller(w.request(policy.Trusted))
	w.AddRepo("acme/lib")
	var fetches errgroup.Group
	fetches.SetLimit(32)
	for range 330 { // a run's burst of calls to upstream's git is 300
		fetches.Go(func() error {
			request, _ := http.NewRequest(http.MethodGet, w.URL+"/acme/lib.git/info/refs?service=git-upload-pack", nil)
			request.SetBasicAuth("run", c.Token)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			assert.Equal(t, http.StatusOK, response.StatusCode)
			return response.Body.Close()
		})
	}
	require.NoError(t, fetches.Wait())
}

// failMinting has GitHub give no token that can write issues.
func (w *world) failMinting() (mend func()) {
	return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(`"issues":"write"`)) {
			http.Error(rw, "Bad Gateway", http.StatusBadGateway)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

// loseAnswers has GitHub make each write after a delay, and answer that and all else with 502.
func (w *world) loseAnswers(delay time.Duration) (mend func()) {
	var isDown atomic.Bool
	return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/comments") {
			body, _ := io.ReadAll(r.Body)
			late := r.Clone(context.WithoutCancel(r.Context()))
			late.Body = io.NopCloser(bytes.NewReader(body))
			time.AfterFunc(delay, func() { next.ServeHTTP(httptest.NewRecorder(), late) })
			isDown.Store(true)
		}
		if isDown.Load() {
			http.Error(rw, "Bad Gateway", http.StatusBadGateway)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

func TestALostWriteIsToldFromAnotherWithItsText(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	onLine := func(line int) string {
		return c.send("REST", fmt.Sprintf(`POST pulls/1/comments {"body": "Typo", "path": "a", "line": %d}`, line), 0)
	}
	mend := w.loseAnswers(0)
	require.Contains(t, onLine(1), "unavailable")
	mend()
	require.Equal(t, "runs runs", onLine(2)+" "+onLine(1))
	comments := c.get("pulls/1/comments")
	assert.Equal(t, 2, strings.Count(comments, "Typo"))
	assert.Contains(t, comments, `"line":2`)
}

func TestACommentWhoseClientLeftIsMadeOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	ctx, leave := context.WithCancel(t.Context())
	mend := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/comments") {
			leave()
			time.Sleep(time.Second) // for the door to notice
		}
		next.ServeHTTP(rw, r)
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+"/api/v3/repos/acme/api/issues/101/comments",
		strings.NewReader(`{"body": "Done"}`))
	require.NoError(t, err)
	request.Header.Set("Authorization", "token "+c.Token)
	_, err = http.DefaultClient.Do(request) //nolint:bodyclose // there is none
	require.Error(t, err)
	require.Eventually(t, func() bool { return w.Last(api.KindAPI).Outcome == api.Applied }, time.Minute, 50*time.Millisecond)
	mend()
	require.Equal(t, "runs", c.send("REST", `POST issues/101/comments {"body": "Done"}`, 0))
	assert.Len(t, w.sent(), 1)
}
