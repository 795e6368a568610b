package upstream

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// world is a client of a stand-in that holds acme/api.
type world struct {
	*testing.T
	github *fakegithub.Server
	stored *fakegithub.Repo
	repo   policy.Repo
	client *Client
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	github, err := fakegithub.Start(fakegithub.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(github.Close)
	stored, err := github.AddRepo("acme/api")
	require.NoError(t, err)
	app, err := githubapp.New(githubapp.Options{AppID: github.AppID, PrivateKey: github.PrivateKey, APIURL: github.APIURL})
	require.NoError(t, err)
	t.Cleanup(app.Close)
	client := New(app, github.GitURL, time.Minute)
	t.Cleanup(client.Close)
	return &world{t, github, stored, policy.Repo{ID: stored.ID, Name: "acme/api"}, client}
}

// respond has the stand-in answer every request of a kind with the handler.
func (w *world) respond(kind fakegithub.Kind, handler http.HandlerFunc) {
	w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == kind {
			next = handler
		}
		next.ServeHTTP(out, r)
	})
}

func (w *world) count(kind fakegithub.Kind) (n int) {
	for _, r := range w.github.Requests() {
		if r.Kind == kind {
			n++
		}
	}
	return n
}

// push deletes a branch, which takes no pack.
func (w *world) push() (result Result, text string) {
	var shown strings.Builder
	push := Push{Updates: []policy.Update{{Ref: "refs/heads/w", Old: oid.ID{1}}}, Text: &shown}
	w.client.Push(w.Context(), w.repo, push, func(r []Result) { result = r[0] })
	return result, shown.String()
}

func reply(status int, body string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		out.WriteHeader(status)
		_, _ = io.WriteString(out, body)
	}
}

func packets(lines ...string) string {
	var body []byte
	for _, line := range lines {
		body = gitwire.Appendf(body, "%s", line)
	}
	return string(body) + gitwire.Flush
}

func report(status string) http.HandlerFunc {
	return reply(http.StatusOK, packets("\x01"+packets("unpack ok\n", status+"\n"), "\x02Hello\n"))
}

func TestPushOutcomes(t *testing.T) {
	t.Parallel()
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	throttle := func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Retry-After", "60")
		out.WriteHeader(http.StatusForbidden)
	}
	for _, c := range []struct {
		name      string
		kind      fakegithub.Kind
		handler   http.HandlerFunc
		outcome   api.Outcome
		reason    string
		retryable bool
	}{
		{"ok", fakegithub.Push, report("ok refs/heads/w"), api.Applied, "", false},
		{"ng", fakegithub.Push, report("ng refs/heads/w hook declined"), api.UpstreamRefused, "hook declined", false},
		{"another ref", fakegithub.Push, report("ok refs/heads/x"), api.Unknown, "no status for refs/heads/w", true},
		{"empty 200", fakegithub.Push, reply(200, ""), api.Unknown, "unexpected EOF", true},
		{"hung up", fakegithub.Push, hangUp, api.Unknown, "EOF", true},
		{"502", fakegithub.Push, reply(502, "<html>"), api.Unknown, "502 Bad Gateway", true},
		{"429", fakegithub.Push, reply(429, "slow down"), api.UpstreamRefused, "slow down", true},
		{"413", fakegithub.Push, reply(413, "too large"), api.UpstreamRefused, "too large", false},
		{"403", fakegithub.Push, reply(403, "archived"), api.UpstreamRefused, "archived", false},
		{"404", fakegithub.Push, reply(404, "not found"), api.UpstreamRefused, "not found", false},
		{"401", fakegithub.Push, reply(401, "bad token"), api.UpstreamRefused, "bad token", true},
		{"403 for a rate limit", fakegithub.Push, throttle, api.UpstreamRefused, "403", true},
		{"workflow check timed out", fakegithub.Push, report("ng refs/heads/w " + workflowTimeout),
			api.UpstreamRefused, workflowTimeout, true},
		{"no token", fakegithub.REST, reply(500, "{}"), api.NotForwarded, "get a token", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.respond(c.kind, c.handler)
			result, _ := w.push()
			assert.Equal(t, c.outcome, result.Outcome)
			assert.Contains(t, result.Reason, c.reason)
			assert.Equal(t, c.retryable, result.Err != nil)
			assert.LessOrEqual(t, w.count(fakegithub.Push), maxSends)
		})
	}
}

func TestTextAfterTheReportIsRelayed(t *testing.T) {
	w := newWorld(t)
	w.respond(fakegithub.Push, report("ok refs/heads/w"))
	_, text := w.push()
	assert.Equal(t, "Hello\n", text)
}

func TestErrorTextHoldsNoCredentialOrMarkup(t *testing.T) {
	t.Parallel()
	const authorization = "Basic eC1hY2Nlc3MtdG9rZW46Z2hzX3NlY3JldA=="
	for body, want := range map[string]string{
		"Repository not found.\n":      "Repository not found.",
		"<html>Unicorn!</html>":        "",
		"bad token ghs_secret":         "",
		"you sent " + authorization:    "",
		"cut at " + authorization[:20]: "",
		strings.Repeat("x", 301):       "",
		"\x1b[2Jcleared":               policy.Escape("\x1b[2Jcleared"),
	} {
		assert.Equal(t, want, errorText(strings.NewReader(body), authorization), "%q", body)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	w := newWorld(t)
	w.respond(fakegithub.LsRefs, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Retry-After", "600")
		out.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := w.client.Branches(t.Context(), w.repo)
	require.ErrorContains(t, err, "429")
	result, _ := w.push()
	assert.Equal(t, api.NotForwarded, result.Outcome)
	assert.Contains(t, result.Reason, "asked for a pause")
	assert.Zero(t, w.count(fakegithub.Push))
}

func TestBranchesReadsTheListing(t *testing.T) {
	w := newWorld(t)
	main := oid.ID{1}
	work := oid.ID{2}
	w.respond(fakegithub.LsRefs, reply(http.StatusOK, packets(
		main.String()+" HEAD symref-target:refs/heads/trunk\n",
		main.String()+" refs/heads/alias symref-target:refs/heads/trunk\n",
		work.String()+" refs/heads/w\n",
		work.String()+" refs/heads/w2\n")))
	branches, err := w.client.Branches(t.Context(), w.repo, "w", "alias", "absent", "")
	require.NoError(t, err)
	assert.Equal(t, policy.Branch("trunk"), branches.Default)
	assert.Equal(t, map[policy.Branch]oid.ID{"trunk": main, "alias": main, "w": work}, branches.Tips)
	assert.Equal(t, map[policy.Branch]bool{"alias": true, "w": false}, branches.Symbolic)
}

func TestPartOfAListingIsAnError(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{
		"no flush":  strings.TrimSuffix(packets(oid.ID{1}.String()+" refs/heads/w\n"), gitwire.Flush),
		"not a ref": packets("hello\n"),
		"ERR":       packets("ERR busy\n"),
		"empty":     "",
		"HTML":      "<html>",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.respond(fakegithub.LsRefs, reply(http.StatusOK, body))
			_, err := w.client.Branches(t.Context(), w.repo, "w")
			assert.ErrorContains(t, err, "list the refs of acme/api")
		})
	}
}
