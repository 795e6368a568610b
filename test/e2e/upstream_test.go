package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// before runs act once, as the first request of a kind arrives upstream.
func before(w *doortest.World, kind fakegithub.Kind, act func()) {
	var once sync.Once
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == kind {
			once.Do(act)
		}
		next.ServeHTTP(rw, r)
	})
}

func TestRevokedTokenIsReplacedMidPush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.CommitFile("big.bin", noise(1, 3<<20), "Add a big file")
	before(w, fakegithub.Push, func() {
		w.GitHub.RevokeTokens()
		w.GitHub.SetFreshTokenLag(2 * time.Second)
	})
	assert.NotRegexp(t, `\b401\b`, s.Push())
	assert.Equal(t, id, w.Tip("w"))
	assert.Equal(t, 2, w.Count(fakegithub.Push), "only empty pushes wait for the new token to work")
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindPush}), 1)
}

func TestUpstreamsRefusalIsShownInItsOwnWords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange func(*doortest.World, *doortest.Sandbox)
		words   []string
	}{
		"a ruleset": {func(w *doortest.World, s *doortest.Sandbox) {
			w.Repo.ForbidForcePush("w")
			s.Git("commit", "-q", "--amend", "-m", "Reworded")
		}, []string{"remote: error: GH013", "Cannot force-push to this branch", "(push declined due to repository rule violations)"}},
		"a workflow": {func(w *doortest.World, s *doortest.Sandbox) {
			w.Repo.CheckWorkflows()
			s.CommitFile(".github/workflows/ci.yml", "on: push\n", "Add a workflow")
		}, []string{"refusing to allow a GitHub App to create or update workflow"}},
		"a stale old id": {func(w *doortest.World, s *doortest.Sandbox) {
			s.Commit("More")
			before(w, fakegithub.Push, func() { review(w) })
		}, []string{"cannot lock ref 'refs/heads/w'"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t, "policy: {protected_paths: []}")
			s := w.Sandbox("w")
			s.Commit("Work")
			s.Push()
			c.arrange(w, s)
			out, err := s.Try("push", "--force", "origin", "w")
			require.Error(t, err)
			for _, words := range c.words {
				assert.Contains(t, out, words)
			}
			record := w.Last(api.KindPush)
			assert.Equal(t, api.UpstreamRefused, record.Outcome)
			assert.NotEmpty(t, record.OutcomeReason)
			assert.NotEqual(t, s.Head(), w.Tip("w"))
			_, err = (&doortest.Checkout{T: t, Dir: w.Mirror()}).Try("cat-file", "-e", s.Head())
			assert.Error(t, err, "the mirror holds a commit that upstream refused")
		})
	}
}

func TestVerdictIsStoredBeforeUpstreamSeesThePush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	var seen api.Record
	before(w, fakegithub.Push, func() { seen = w.Last(api.KindPush) })
	s.Push()
	assert.Equal(t, policy.Accepted, seen.Verdict)
	assert.Equal(t, api.Unknown, seen.Outcome)
}

func TestRunThatEndsMidPushIsRefused(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.Commit("Work")
	before(w, fakegithub.LsRefs, s.End) // after the push's own authentication
	s.LeavesNoTrace(policy.RunEnded, func() {
		assert.Contains(t, s.RawPush(doortest.Zero, id, s.Pack(id, "^origin/main")), "has ended")
	})
}

func TestRewriteWaitsForARecordedPushThatMayYetLand(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.Commit("Foreign", doortest.AsRaj)
	land := make(chan func(), 1)
	remove := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) != fakegithub.Push {
			next.ServeHTTP(rw, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		late := r.Clone(context.WithoutCancel(r.Context()))
		late.Body = io.NopCloser(bytes.NewReader(body))
		land <- func() { next.ServeHTTP(httptest.NewRecorder(), late) }
		rw.WriteHeader(http.StatusGatewayTimeout)
	})
	out, _ := s.Try("push", "origin", "w")
	require.Contains(t, out, "may yet be applied")
	remove()
	// The push lands only once the call, which first turns the run to reject, has looked for it twice.
	apply := <-land
	var looks atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(rw, r)
		if fakegithub.KindOf(r) != fakegithub.LsRefs {
			return
		}
		run, err := w.Bot.Run(context.Background(), s.ID)
		if err == nil && run.Policy.Author == policy.RejectMode && looks.Add(1) == 2 {
			apply()
		}
	})
	result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "1 of 2 commits re-authored from Raj raj@example.com", result.Summary)
	assert.Equal(t, api.Applied, w.Last(api.KindPush).Outcome)
}

func TestOutcomeThatAPersonErasedStaysUnknown(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.Commit("More")
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.Push {
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.Maya.Shell("git fetch -q && git checkout -q -B w origin/w && git commit -q --amend -m Reworded && git push -qf origin w")
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(rw, r)
	})
	_, err := s.Try("push", "origin", "w")
	require.Error(t, err)
	require.Eventually(t, func() bool { return w.Last(api.KindPush).OutcomeReason != "" }, time.Minute, 200*time.Millisecond)
	assert.Equal(t, api.Unknown, w.Last(api.KindPush).Outcome)
}

func TestWarmPushMakesTwoRequestsUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.Commit("More")
	w.GitHub.ResetRequests()
	s.Push()
	var kinds []fakegithub.Kind
	for _, request := range w.GitHub.Requests() {
		// On a slow machine the repository's name is due to be confirmed, at the same time as the listing.
		if request.Kind != fakegithub.Probe {
			kinds = append(kinds, request.Kind)
		}
	}
	assert.Equal(t, []fakegithub.Kind{fakegithub.LsRefs, fakegithub.Push}, kinds)
}

// The mirror holds only branches and tags, so git must not leave out what another ref reaches.
func TestPushOfObjectsThatUpstreamHoldsOutsideItsBranches(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	kept := s.Commit("Work")
	s.Git("push", w.Repo.Dir, kept+":refs/keep/work")
	id := s.Commit("More")
	s.Push()
	assert.Equal(t, id, w.Tip("w"))
	assert.Len(t, w.Last(api.KindPush).Commits, 2)
}

func TestOutcomeIsStoredWhileUpstreamsHooksRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	hooks, proceed := filepath.Join(w.Repo.Dir, "hooks"), filepath.Join(w.Repo.Dir, "proceed")
	require.NoError(t, os.MkdirAll(hooks, 0o700))
	hook := "#!/bin/sh\nuntil [ -e proceed ]; do sleep 0.02; done\necho Create a pull request\n"
	(&doortest.Checkout{T: t, Dir: hooks}).Input(hook).Shell("cat >post-receive && chmod +x post-receive")
	said := make(chan string, 1)
	go func() {
		out, _ := s.Try("push", "origin", "w")
		said <- out
	}()
	assert.Eventually(t, func() bool {
		records := w.Records(api.AuditFilter{Kind: api.KindPush})
		return len(records) == 1 && records[0].Outcome == api.Applied
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, os.WriteFile(proceed, nil, 0o600))
	out := <-said
	assert.Contains(t, out, "remote: Create a pull request")
	assert.Contains(t, out, "[new branch]")
}
