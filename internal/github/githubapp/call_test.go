package githubapp

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

func TestNewRefusesBadOptions(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	key, url := w.github.PrivateKey, w.github.APIURL
	for want, options := range map[string]Options{
		"API URL":     {AppID: 1, PrivateKey: key},
		"no password": {AppID: 1, PrivateKey: key, APIURL: "http://a:b@127.0.0.1"},
		"not the id":  {PrivateKey: key, APIURL: url},
		"App's key":   {AppID: 1, PrivateKey: key[:100], APIURL: url},
	} {
		_, err := New(options)
		assert.ErrorContains(t, err, want)
	}
	app, err := New(Options{AppID: 99, PrivateKey: key, APIURL: url + "/"})
	require.NoError(t, err)
	defer app.Close()
	assert.Empty(t, w.calls())
	_, err = app.Info(t.Context())
	assert.ErrorContains(t, err, "look up GitHub App 99: GitHub answered 401")
}

func TestNoCredentialFollowsARedirectElsewhere(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("followed to %s", r.URL)
	}))
	defer elsewhere.Close()
	for _, status := range []int{301, 302, 307, 308} {
		for _, path := range []string{"/installation", "/access_tokens", "/repos/acme/api", "/pulls"} {
			w.restart(Options{})
			remove := w.answer(path, reply(status, "", "Location", elsewhere.URL+path))
			_, err := w.app.Repository(t.Context(), "acme/api")
			if err == nil {
				_, err = w.app.CreatePull(t.Context(), w.repo, NewPull{})
			}
			assert.ErrorContains(t, err, fmt.Sprint("GitHub answered ", status), path)
			remove()
		}
	}
}

func TestEchoedCredentialIsRedacted(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	echo := func(out http.ResponseWriter, r *http.Request) {
		reply(http.StatusBadGateway, `{"message": "bad\n`+r.Header.Get("Authorization")+`"}`)(out, r)
	}
	w.answer("/app", echo)
	w.answer("/pulls/1", echo)
	_, err := w.app.Info(t.Context())
	assert.ErrorContains(t, err, `502: "bad\nBearer [redacted]"`)
	_, err = w.app.Pull(t.Context(), w.repo, 1)
	assert.ErrorContains(t, err, `502: "bad\nBearer [redacted]"`)
}

func TestStalledRequestTimesOut(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.restart(Options{Timeout: 50 * time.Millisecond})
	w.answer("/app", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := w.app.Info(t.Context())
	failure, ok := errors.AsType[net.Error](err)
	require.True(t, ok, err)
	assert.True(t, failure.Timeout())
}

func TestConnectionsAreKeptForAllTheCallersThatGoAtOnce(t *testing.T) {
	const callers = 80
	w := newWorld(t, fakegithub.Options{})
	_, err := w.app.UserByID(t.Context(), 4242)
	require.NoError(t, err)
	var peers sync.Map
	wave := func() (newConnections int64) {
		var arrived, done sync.WaitGroup
		var fresh atomic.Int64
		arrived.Add(callers)
		defer w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
			if _, seen := peers.LoadOrStore(r.RemoteAddr, true); !seen {
				fresh.Add(1)
			}
			arrived.Done()
			arrived.Wait()
			next.ServeHTTP(out, r)
		})()
		for range callers {
			done.Go(func() {
				_, err := w.app.UserByID(t.Context(), 4242)
				assert.NoError(t, err)
			})
		}
		done.Wait()
		return fresh.Load()
	}
	assert.EqualValues(t, callers, wave())
	assert.Less(t, wave(), int64(callers/4))
}

func TestLongRateLimitFailsWithoutCallingGitHub(t *testing.T) {
	t.Parallel()
	reset := strconv.FormatInt(time.Now().Add(20*time.Minute).Unix(), 10)
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		wait   time.Duration
	}{
		"403 retry-after": {reply(403, "{}", "Retry-After", "300"), 5 * time.Minute},
		"429 retry-after": {reply(429, "{}", "Retry-After", "300", "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset",
			reset), 5 * time.Minute},
		"403 reset":     {reply(403, "{}", "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset), 20 * time.Minute},
		"429 reset":     {reply(429, "{}", "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset), 20 * time.Minute},
		"403 secondary": {reply(403, `{"documentation_url": "/rest#secondary-rate-limits"}`), time.Minute},
		"429 alone":     {reply(429, ""), time.Minute},
		"absurd":        {reply(429, "", "Retry-After", "999999999"), time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fakegithub.Options{})
			w.addRepo("beta/api")
			w.answer("/pulls", c.answer)
			for range 2 {
				w.calls()
				_, err := w.app.OpenPulls(t.Context(), w.repo, "topic")
				limit, ok := errors.AsType[*allowance.LimitError](err)
				require.True(t, ok, err)
				assert.WithinDuration(t, time.Now().Add(c.wait), limit.Until, 45*time.Second)
			}
			assert.Empty(t, w.calls())

			w.mustAdvertise(Write)
			_, err := w.app.Repository(t.Context(), "beta/api")
			assert.NoError(t, err, "another installation has its own budget")
		})
	}
}

func TestShortRateLimitIsWaitedOut(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	var turnedAway atomic.Pointer[time.Time]
	w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if turnedAway.CompareAndSwap(nil, new(time.Now())) {
			next = reply(http.StatusTooManyRequests, "", "Retry-After", "1")
		}
		next.ServeHTTP(out, r)
	})
	info, err := w.app.Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "gitdoor-demo", info.Slug)
	assert.GreaterOrEqual(t, time.Since(*turnedAway.Load()), time.Second)
	assert.Len(t, w.calls(), 2)
}

func TestLastRequestOfABudgetStopsTheNext(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.github.SetRateLimit(2, time.Hour)
	for _, id := range []policy.UserID{4242, w.github.Bot.ID} {
		_, err := w.app.UserByID(allowance.ForDoor(t.Context()), id)
		require.NoError(t, err)
	}
	w.calls()
	_, err := w.app.UserByID(t.Context(), 4242)
	assert.ErrorAs(t, err, new(*allowance.LimitError))
	assert.Empty(t, w.calls())
}
