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

// shortStall is a stall_timeout that a test can wait out, and a busy machine does not reach.
const shortStall = 4 * time.Second

var stallsSoon = fmt.Sprintf("limits: {stall_timeout: %s}", shortStall)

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

// cutHalfway serves the request, and loses the second half of its answer.
func cutHalfway(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// together runs subtests that mostly wait, all at once whatever -parallel says.
func together[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var ended []<-chan bool
	for name, c := range cases {
		ended = append(ended, behind(func() bool { return t.Run(name, func(t *testing.T) { run(t, c) }) }))
	}
	for _, end := range ended {
		<-end
	}
}

type upstreamFault struct {
	kind  fakegithub.Kind
	fault fakegithub.Interceptor
	says  string
}

// A push and a rewrite each meet the fault, are refused in words, and work once it is over.
func (f upstreamFault) prove(t *testing.T, config string) {
	r := start(t, setup{config: doortest.RecordAll + "\n" + config})
	rewritten, pushed := r.Sandbox("rewritten"), r.Sandbox("pushed")
	foreign := rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	clean := pushed.Commit("Work")
	r.moveMain()
	if f.kind == fakegithub.REST {
		r.nodes[0].restart() // a door that has its tokens makes no REST call for a push
	}

	over := r.on(f.kind, f.fault)
	push := pushBehind(pushed)
	_, err := r.rewrite(rewritten)
	requireUnavailable(t, err)
	await(t, "the push", push).requireUnavailable(t, f.says)
	assert.Empty(t, r.Tip("pushed"))
	assert.Equal(t, foreign, r.Tip("rewritten"))
	assert.True(t, r.nodes[0].ready(), "upstream's trouble is not the door's")

	over()
	pushed.Push()
	assert.Equal(t, clean, r.Tip("pushed"))
	result, err := r.rewrite(rewritten)
	require.NoError(t, err)
	assert.Len(t, result.Rewritten, 1)
	assert.Equal(t, result.Tip.String(), r.Tip("rewritten"))
	r.nodes[0].awaitTidy()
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
		} else if kind != fakegithub.Push {
			faults["cut halfway"] = upstreamFault{kind, cutHalfway, ""}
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
	together(t, stalls, func(t *testing.T, f upstreamFault) { f.prove(t, stallsSoon) })
}

func TestUpstreamAsksForAPause(t *testing.T) {
	t.Parallel()
	kinds := map[string]fakegithub.Kind{"git": fakegithub.Push, "REST": fakegithub.REST}
	together(t, kinds, func(t *testing.T, kind fakegithub.Kind) {
		const pause = 4 * time.Second // the door would wait a shorter one out
		r := start(t, setup{})
		s := r.Sandbox("w")
		s.Commit("First")
		s.Push()
		id := s.Commit("Work")
		if kind == fakegithub.REST {
			r.nodes[0].restart()
		}
		var asked atomic.Pointer[time.Time]
		r.on(kind, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if asked.CompareAndSwap(nil, new(time.Now())) || time.Since(*asked.Load()) < pause/2 { // calls already on their way
				w.Header().Set("Retry-After", fmt.Sprint(pause.Seconds()))
				failWith(http.StatusTooManyRequests)(w, request, next)
				return
			}
			assert.GreaterOrEqual(t, time.Since(*asked.Load()), pause, "the door called during the pause")
			next.ServeHTTP(w, request)
		})
		tryPush(s).requireUnavailable(t, map[fakegithub.Kind]string{fakegithub.Push: "429", fakegithub.REST: "rate limit"}[kind])
		r.eventually("the pause is over", func() bool {
			time.Sleep(pause / 8)
			a := tryPush(s)
			if a.err != nil {
				a.requireUnavailable(t, "")
			}
			return a.err == nil
		})
		assert.Equal(t, id, r.Tip("w"))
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
	together(t, losses, func(t *testing.T, loss fakegithub.Interceptor) {
		r := start(t, setup{config: doortest.RecordAll + "\n" + stallsSoon})
		s := r.Sandbox("w")
		id := s.Commit("Foreign", doortest.AsRaj)
		r.on(fakegithub.Push, loss)
		s.Push()
		assert.Equal(t, id, r.Tip("w"))
		assert.Equal(t, api.Applied, r.Last(api.KindPush).Outcome)

		result, err := r.rewrite(s)
		require.NoError(t, err)
		assert.Equal(t, result.Tip.String(), r.Tip("w"))
		assert.Equal(t, api.Applied, r.Last(api.KindRewrite).Outcome)
	})
}

func TestUpstreamAppliesAPushAndGoesDown(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	s := r.Sandbox("w")
	id := s.Commit("Work")
	var down atomic.Bool
	up := r.GitHub.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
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
	assert.Equal(t, id, r.Tip("w"))
	assert.Equal(t, api.Unknown, r.Last(api.KindPush).Outcome)
	_, err := r.Bot.CreateRun(t.Context(), ivyOn("other"))
	requireUnavailable(t, err)
	assert.True(t, r.nodes[0].ready())
	r.eventually("the gauge shows it", func() bool { return r.Metric("gitdoor_unknown_outcomes") == 1 })

	up()
	r.eventually("it is settled", func() bool { return r.Last(api.KindPush).Outcome == api.Applied })
	r.eventually("the gauge shows that", func() bool { return r.Metric("gitdoor_unknown_outcomes") == 0 })
}

func TestUpstreamFailsAClone(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	request := api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy}
	for _, kind := range []fakegithub.Kind{fakegithub.LsRefs, fakegithub.Fetch} {
		for name, fault := range map[string]fakegithub.Interceptor{"503": failWith(http.StatusServiceUnavailable), "cut halfway": cutHalfway} {
			s := r.EmptySandbox(request)
			over := r.on(kind, fault)
			r.moveMain()
			out, err := s.Try("clone", s.RemoteURL, ".")
			require.Error(t, err, "%s %s: %s", kind, name, out)
			if name == "503" {
				assert.Contains(t, out, "503")
			}
			over()
			s.Git("clone", "-q", s.RemoteURL, ".")
			assert.Equal(t, r.Maya.Head(), s.Head())
		}
	}
}

func TestKeepalivesWhileUpstreamIsSlow(t *testing.T) {
	t.Parallel()
	const keepalive = "0005\x01"
	kinds := map[string]fakegithub.Kind{"judging": fakegithub.Fetch, "forwarding": fakegithub.Push}
	together(t, kinds, func(t *testing.T, kind fakegithub.Kind) {
		r := start(t, setup{config: "limits: {stall_timeout: 8s}"})
		s := r.Sandbox("w")
		s.Commit("Work")
		r.moveMain()
		_, release := r.hold(kind)
		u := r.nodes[0].pushHead(s).sendAllBut(0)
		var heard strings.Builder
		for !strings.Contains(heard.String(), keepalive) {
			_, err := io.CopyN(&heard, u, 1)
			require.NoError(t, err, heard.String())
		}
		release()
		_, err := io.Copy(&heard, u)
		require.NoError(t, err)
		assert.Contains(t, heard.String(), landed(s))
		assert.Equal(t, s.Head(), r.Tip("w"))
	})
}
