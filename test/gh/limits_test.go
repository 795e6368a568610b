package gh_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

func TestARunHasSixteenCallsOpenAndNoMore(t *testing.T) {
	t.Parallel()
	const limit = 16
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	other := w.caller(w.request(policy.Trusted))
	arrived := make(chan struct{}, limit)
	proceed := make(chan struct{})
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/issues/101") {
			arrived <- struct{}{}
			<-proceed
		}
		next.ServeHTTP(rw, r)
	})
	var open sync.WaitGroup
	finish := sync.OnceFunc(func() {
		close(proceed)
		open.Wait()
	})
	defer finish()
	answers := make(chan string, limit)
	for range limit {
		open.Go(func() {
			_, answer := c.rest("GET repos/acme/api/issues/101", "")
			answers <- answer
		})
		select {
		case <-arrived:
		case answer := <-answers:
			require.FailNow(t, "a call within the limit did not reach GitHub", answer)
		}
	}

	const another = "GET repos/acme/api/issues/102"
	const refusal = "this run has its full share of open calls to GitHub's API"
	status, answer := c.rest(another, "")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, answer, refusal)
	assert.Contains(t, c.graphQL(`{viewer {login}}`, nil), refusal)
	status, answer = other.rest(another, "")
	assert.Equal(t, http.StatusOK, status, answer)

	finish()
	for range limit {
		assert.Contains(t, <-answers, "Retries never stop")
	}
	status, answer = c.rest(another, "")
	assert.Equal(t, http.StatusOK, status, answer)
}

func TestARunHasAHundredWritesParkedAndNoMore(t *testing.T) {
	t.Parallel()
	const limit = 100
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	create := func(c caller, i int) string {
		return c.send("REST", fmt.Sprintf(`POST issues {"title": "Flaky %d"}`, i), 0)
	}
	for i := range limit {
		require.Equal(t, "parks", create(c, i), i)
	}
	const full = "limit-exceeded: 100 writes of this run wait for an approval"
	status, answer := c.rest("POST repos/acme/api/issues", `{"title": "One too many"}`)
	assert.Equal(t, http.StatusTooManyRequests, status)
	assert.Contains(t, answer, full)
	assert.Equal(t, policy.LimitExceeded, w.Last(api.KindAPI).Code)
	assert.Equal(t, "parks", create(c, 0), "one that waits already takes no more room")
	assert.Equal(t, "parks", create(w.caller(w.request(policy.Untrusted)), 0))
	require.Len(t, c.actions(), limit)
	require.Empty(t, w.sent())

	c.approve(api.Approval{Action: c.actions()[0].ID})
	assert.Equal(t, "parks", create(c, limit), "an approval makes room for one")
	assert.Contains(t, create(c, limit+1), full)
	assert.Equal(t, "runs", create(c, 0))
	assert.Len(t, w.sent(), 1)
}

func TestRepeatingAParkedWriteDoesNotFillTheLog(t *testing.T) {
	t.Parallel()
	const tries = 130
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	labels := make([]string, 100)
	for i := range labels {
		labels[i] = fmt.Sprintf(`"%0200d"`, i)
	}
	write := `POST issues/101/labels {"labels": [` + strings.Join(labels, ",") + `]}`
	for range tries {
		require.Equal(t, "parks", c.send("REST", write, 0))
	}
	bytes := 0
	for _, record := range w.Records(api.AuditFilter{Kind: api.KindAPI}) {
		bytes += len(record.Reason)
	}
	assert.Less(t, bytes, 256<<10)

	require.Equal(t, "parks", c.send("REST", `POST issues {"title": "Another"}`, 0))
	actions := c.actions()
	require.Len(t, actions, 2)
	assert.Contains(t, fmt.Sprint(w.Records(api.AuditFilter{Kind: api.KindAPI})), actions[1].ID,
		"a new action is recorded even past the share")
}

func TestAJSONAnswerHasEightMiBAndNoMore(t *testing.T) {
	t.Parallel()
	const limit = 8 << 20
	const before, after = `{"data":{"viewer":{"login":"`, `"}}}`
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	for route, ask := range map[string]func() string{
		"/labels": func() string {
			_, answer := c.rest("GET repos/acme/api/labels", "")
			return answer
		},
		"/graphql": func() string { return c.graphQL(`{viewer {login}}`, nil) },
	} {
		askFor := func(size int) (sent, got string) {
			sent = before + strings.Repeat("x", size-len(before+after)) + after
			remove := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if !strings.HasSuffix(r.URL.Path, route) {
					next.ServeHTTP(rw, r)
					return
				}
				rw.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(rw, sent)
			})
			defer remove()
			return sent, strings.TrimSpace(ask())
		}
		// The refusal comes first, so that the answer after it shows that its memory was given back.
		_, got := askFor(limit + 1)
		assert.Contains(t, got[:min(len(got), 200)], "limit-exceeded: GitHub's answer is over 8 MiB", route)
		sent, got := askFor(limit)
		assert.True(t, got == sent, "%s: %.200s", route, got)
	}
}

func TestAnAnswerThatIsNotJSONIsNamedAndNotPassedOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/graphql") {
			next.ServeHTTP(rw, r)
			return
		}
		_, _ = io.WriteString(rw, "<html>Sign in to go on</html>")
	})
	answer := c.graphQL(`{viewer {login}}`, nil)
	assert.Contains(t, answer, "unavailable: GitHub gave an answer that the door cannot use")
	assert.NotContains(t, answer, "Sign in")
}
