package selftest_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAnInterruptInTheMiddleOfAWriteLeavesNothing(t *testing.T) {
	t.Parallel()
	for check, isWrite := range map[selftest.Name]func(*exchange) bool{
		"push":    func(x *exchange) bool { return x.push().creates() },
		"rewrite": func(x *exchange) bool { return x.push().updates() },
		"draft":   func(x *exchange) bool { return x.is("POST", "/pulls$") },
	} {
		t.Run(string(check), func(t *testing.T) {
			t.Parallel()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			w := newWorld(t, func(_ *world, x *exchange) {
				if isWrite(x) {
					interrupt()
				}
			})
			w.options.Only = []selftest.Name{check, "lfs"}
			report, err := selftest.Run(ctx, w.options)
			require.NoError(t, err)
			require.True(t, report.Interrupted)
			requireResult(t, report, "lfs", selftest.Skipped, "interrupted")
			require.Zero(t, report.Count(selftest.Failed))
			require.NotEmpty(t, report.Cleanup)
			w.requireClean(report)
		})
	}
}

func TestAPullRequestWhoseAnswerWasLostIsClosed(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	w := newWorld(t, func(_ *world, x *exchange) {
		if x.is("POST", "/pulls$") {
			x.forward()
			down.Store(true)
		}
		if down.Load() {
			x.respond(http.StatusBadGateway, "")
		}
	})
	w.options.OnResult = func(selftest.Result) { down.Store(false) }
	report := w.run("draft")
	requireResult(t, report, "draft", selftest.Failed, "502")
	require.Equal(t, selftest.Removal{What: "pull request 1", Fate: selftest.Closed}, report.Cleanup[0])
	w.requireClean(report)
}

func TestAPushThatGitHubNeverAnswered(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, landsLate bool) (*world, selftest.Report) {
		var held atomic.Pointer[exchange]
		w := newWorld(t, func(_ *world, x *exchange) {
			if x.push().creates() {
				held.Store(&exchange{Request: x.Clone(t.Context()), body: x.body, github: x.github})
				x.respond(http.StatusBadGateway, "")
			}
		})
		if landsLate {
			w.options.OnResult = func(selftest.Result) { held.Load().forward() }
		}
		report := w.run("push")
		requireResult(t, report, "push", selftest.Failed, "502")
		require.Len(t, report.Cleanup, 1)
		return w, report
	}
	t.Run("is deleted if it lands late", func(t *testing.T) {
		t.Parallel()
		w, report := run(t, true)
		w.requireClean(report)
	})
	t.Run("is named if it has not landed", func(t *testing.T) {
		t.Parallel()
		_, report := run(t, false)
		require.Equal(t, selftest.Left, report.Cleanup[0].Fate)
		require.Contains(t, report.Cleanup[0].Reason, "may yet apply it")
	})
}

func TestCleanupOutlastsAPassingFault(t *testing.T) {
	t.Parallel()
	var deletions atomic.Int32
	w := newWorld(t, func(_ *world, x *exchange) {
		if x.push().deletes() && deletions.Add(1) == 1 {
			x.respond(http.StatusBadGateway, "")
		}
	})
	w.requireClean(w.run("push"))
	require.EqualValues(t, 2, deletions.Load())
}

func TestWhatCannotBeRemovedIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(_ *world, x *exchange) {
		if p := x.push(); p.deletes() {
			x.report("ok %s", p.branch.Ref())
		}
		if x.is("PATCH", "/pulls/1$") {
			x.respond(http.StatusForbidden, `{"message": "Repository was archived"}`)
		}
	})
	report := w.run("draft")
	require.Len(t, report.Cleanup, 2)
	require.Equal(t, selftest.Left, report.Cleanup[0].Fate)
	require.Contains(t, report.Cleanup[0].Reason, "Repository was archived")
	require.Equal(t, selftest.Removal{
		What:   "branch " + w.branches()[0],
		Fate:   selftest.Left,
		Reason: "GitHub took the deletion, and still lists the branch",
	}, report.Cleanup[1])
}

func TestAColleaguesWorkIsLeftAlone(t *testing.T) {
	t.Parallel()
	pushOnto := func(w *world, branch policy.Branch) {
		w.Maya.Git("pull", "-q", "origin", string(branch))
		w.Maya.Commit("Mine")
		w.Maya.Git("push", "-q", "origin", "HEAD:"+string(branch))
	}
	requireLeft := func(w *world, report selftest.Report, words string) {
		require.Len(w.T, w.branches(), 1)
		require.Len(w.T, report.Cleanup, 1)
		require.Equal(w.T, selftest.Left, report.Cleanup[0].Fate)
		require.Contains(w.T, report.Cleanup[0].Reason, words)
	}
	t.Run("a push just before the deletion", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, func(w *world, x *exchange) {
			if p := x.push(); p.deletes() {
				pushOnto(w, p.branch)
			}
		})
		requireLeft(w, w.run("push"), "is no commit of this test's")
		require.Equal(t, w.Maya.Head(), w.Tip(policy.Branch(w.branches()[0])))
	})
	t.Run("a pull request", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, nil)
		w.options.OnResult = func(result selftest.Result) {
			if result.Name == "push" {
				_, err := w.Repo.OpenPull(policy.Branch(w.branches()[0]), "main", "Mine", "")
				require.NoError(t, err)
			}
		}
		report := w.run("draft")
		requireResult(t, report, "draft", selftest.Skipped, "someone else has opened")
		requireLeft(w, report, "/pull/1 is open from it")
		require.Equal(t, "Mine", w.Repo.Pulls()[0].Title)
		require.False(t, w.Repo.Pulls()[0].Closed)
	})
	t.Run("a branch of the same name", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, nil)
		w.options.OnStart = func(stem string) { w.Maya.Git("push", "-q", "origin", "main:"+stem+"-push") }
		report := w.run("push")
		requireResult(t, report, "push", selftest.Failed, "exists already")
		require.Empty(t, report.Cleanup)
		require.Len(t, w.branches(), 1)
	})
}
