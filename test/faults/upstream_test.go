//go:build linux

package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// shortTimeout is a limit that a test can wait out.
const shortTimeout = 4 * time.Second

var shortStallConfig = fmt.Sprintf("limits: {stall_timeout: %s}", shortTimeout)

// failWith answers as a careless error page would, with the request's credential in it.
func failWith(status int) fakegithub.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "failed for "+r.Header.Get("Authorization"), status)
	}
}

func neverAnswer(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // only then is the door's leaving noticed
	<-r.Context().Done()
}

func cutOff(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// signInPage answers as a proxy on the way might.
func signInPage(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "<html>Sign in to go on</html>")
}

// cutHalfway serves the request, and loses the second half of its answer.
func cutHalfway(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

type upstreamFault struct {
	kind        fakegithub.Kind
	fault       fakegithub.Interceptor
	wantMessage string
}

// A push and a rewrite each meet the fault, are refused in words, and work once it is over.
func (f upstreamFault) prove(t *testing.T, config string) {
	c := startCluster(t, options{config: doortest.RecordAll + "\n" + config})
	rewritten, pushed := c.Sandbox("rewritten"), c.Sandbox("pushed")
	foreign := rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	clean := pushed.Commit("Work")
	c.moveMain()
	if f.kind == fakegithub.REST {
		c.nodes[0].restart() // a door that has its tokens makes no REST call for a push
	}

	removeFault := c.intercept(f.kind, f.fault)
	push := pushInBackground(pushed)
	_, err := c.rewrite(rewritten)
	requireUnavailable(t, err)
	await(t, "the push", push).requireUnavailable(t, f.wantMessage)
	assert.Empty(t, c.Tip("pushed"))
	assert.Equal(t, foreign, c.Tip("rewritten"))
	assert.True(t, c.nodes[0].ready(), "upstream's trouble is not the door's")

	removeFault()
	pushed.Push()
	assert.Equal(t, clean, c.Tip("pushed"))
	result, err := c.rewrite(rewritten)
	require.NoError(t, err)
	assert.Len(t, result.Rewritten, 1)
	assert.Equal(t, result.Tip.String(), c.Tip("rewritten"))
	c.nodes[0].awaitCleanCache()
}

var gitKinds = []fakegithub.Kind{fakegithub.LsRefs, fakegithub.Fetch, fakegithub.Push}

func TestUpstreamFails(t *testing.T) {
	t.Parallel()
	for _, kind := range append(gitKinds, fakegithub.REST) {
		faults := map[string]upstreamFault{
			"503": {kind, failWith(http.StatusServiceUnavailable), "503"},
			"429": {kind, failWith(http.StatusTooManyRequests), "429"},
			"cut": {kind, cutOff, "upstream"},
		}
		if kind == fakegithub.REST {
			faults["cut"] = upstreamFault{kind, cutOff, "reach"}
			delete(faults, "429") // it starts a pause: see TestUpstreamAsksForAPause
		}
		if kind != fakegithub.Push {
			faults["cut halfway"] = upstreamFault{kind, cutHalfway, ""}
			faults["another server's page"] = upstreamFault{kind, signInPage, ""}
		}
		for name, fault := range faults {
			t.Run(string(kind)+" "+name, func(t *testing.T) { fault.prove(t, "") })
		}
	}
}

func TestUpstreamStalls(t *testing.T) {
	t.Parallel()
	stalls := map[string]upstreamFault{}
	for _, kind := range gitKinds {
		stalls[string(kind)] = upstreamFault{kind, neverAnswer, "upstream stalled"}
	}
	if *long { // a REST call has a time limit of its own, which no setting shortens
		stalls["REST"] = upstreamFault{fakegithub.REST, neverAnswer, "upstream"}
	}
	runConcurrently(t, stalls, func(t *testing.T, f upstreamFault) { f.prove(t, shortStallConfig) })
}

func TestUpstreamAsksForAPause(t *testing.T) {
	t.Parallel()
	kinds := map[string]fakegithub.Kind{"git": fakegithub.Push, "REST": fakegithub.REST}
	runConcurrently(t, kinds, func(t *testing.T, kind fakegithub.Kind) {
		c := startCluster(t, options{})
		s := c.Sandbox("w")
		s.Commit("First")
		s.Push()
		id := s.Commit("Work")
		message := map[fakegithub.Kind]string{fakegithub.Push: "429", fakegithub.REST: "rate limit"}[kind]
		pushMeetsPause := func(seconds string) {
			c.nodes[0].restart() // it forgets any pause, and needs REST calls for its tokens
			remove := c.intercept(kind, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
				w.Header().Set("Retry-After", seconds)
				failWith(http.StatusTooManyRequests)(w, request, next)
			})
			defer remove()
			tryPush(s).requireUnavailable(t, message)
		}

		// Upstream would take the second push, but the door does not try.
		pushMeetsPause("3600")
		paused := tryPush(s)
		paused.requireUnavailable(t, message)
		assert.Contains(t, paused.out, "try again when GitHub's limit has passed")

		pushMeetsPause("4") // the door would wait a shorter one out
		c.retryPush(s)
		assert.Equal(t, id, c.Tip("w"))
	})
}

func TestUpstreamAppliesAWriteAndItsAnswerIsLost(t *testing.T) {
	t.Parallel()
	after := func(fault fakegithub.Interceptor) fakegithub.Interceptor {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			fault(w, r, next)
		}
	}
	losses := map[string]fakegithub.Interceptor{
		"cut": after(cutOff), "cut halfway": cutHalfway, "502": after(failWith(http.StatusBadGateway)), "stall": after(neverAnswer),
	}
	runConcurrently(t, losses, func(t *testing.T, loss fakegithub.Interceptor) {
		c := startCluster(t, options{config: doortest.RecordAll + "\n" + shortStallConfig})
		s := c.Sandbox("w")
		id := s.Commit("Foreign", doortest.AsRaj)
		c.intercept(fakegithub.Push, loss)
		s.Push()
		assert.Equal(t, id, c.Tip("w"))
		assert.Equal(t, api.Applied, c.Last(api.KindPush).Outcome)

		result, err := c.rewrite(s)
		require.NoError(t, err)
		assert.Equal(t, result.Tip.String(), c.Tip("w"))
		assert.Equal(t, api.Applied, c.Last(api.KindRewrite).Outcome)
	})
}

func TestUpstreamAppliesAPushAndGoesDown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.Sandbox("w")
	id := s.Commit("Work")
	var down atomic.Bool
	up := c.GitHub.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if fakegithub.KindOf(request) == fakegithub.Push {
			next.ServeHTTP(httptest.NewRecorder(), request)
			down.Store(true)
		}
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, request)
	})
	tryPush(s).requireUnavailable(t, "the push may yet be applied")
	assert.Equal(t, id, c.Tip("w"))
	assert.Equal(t, api.Unknown, c.Last(api.KindPush).Outcome)
	_, err := c.Bot.CreateRun(t.Context(), ivyOn("other"))
	requireUnavailable(t, err)
	assert.True(t, c.nodes[0].ready())
	c.eventually("the gauge shows it", func() bool { return c.Metric("gitdoor_unknown_outcomes") == 1 })

	up()
	c.eventually("it is settled", func() bool { return c.Last(api.KindPush).Outcome == api.Applied })
	c.eventually("the gauge shows that", func() bool { return c.Metric("gitdoor_unknown_outcomes") == 0 })
}

func TestUpstreamFailsAClone(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	request := api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy}
	for _, kind := range []fakegithub.Kind{fakegithub.LsRefs, fakegithub.Fetch} {
		for name, fault := range map[string]fakegithub.Interceptor{"503": failWith(http.StatusServiceUnavailable), "cut halfway": cutHalfway} {
			s := c.EmptySandbox(request)
			removeFault := c.intercept(kind, fault)
			c.moveMain()
			out, err := s.Try("clone", s.RemoteURL, ".")
			require.Error(t, err, "%s %s: %s", kind, name, out)
			if name == "503" {
				requireCause(t, out, "503")
			}
			removeFault()
			s.Git("clone", "-q", s.RemoteURL, ".")
			assert.Equal(t, c.Maya.Head(), s.Head())
		}
	}
}

func TestKeepalivesWhileUpstreamIsSlow(t *testing.T) {
	t.Parallel()
	const keepalive = "0005\x01"
	kinds := map[string]fakegithub.Kind{"judging": fakegithub.Fetch, "forwarding": fakegithub.Push}
	runConcurrently(t, kinds, func(t *testing.T, kind fakegithub.Kind) {
		c := startCluster(t, options{config: "limits: {stall_timeout: 8s}"})
		s := c.Sandbox("w")
		s.Commit("Work")
		c.moveMain()
		_, release := c.hold(kind)
		u := c.nodes[0].pushHead(s).sendAllBut(0)
		var received strings.Builder
		for !strings.Contains(received.String(), keepalive) {
			_, err := io.CopyN(&received, u, 1)
			require.NoError(t, err, received.String())
		}
		release()
		_, err := io.Copy(&received, u)
		require.NoError(t, err)
		assert.Contains(t, received.String(), okStatus(s))
		assert.Equal(t, s.Head(), c.Tip("w"))
	})
}
