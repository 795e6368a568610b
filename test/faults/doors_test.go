//go:build linux

package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func startDoors(t *testing.T, doors int) *cluster {
	return startCluster(t, options{doors: doors, database: storetest.PostgresURL(t), config: doortest.RecordAll})
}

func TestDoorsNeedNoStickyRouting(t *testing.T) {
	t.Parallel()
	c := startDoors(t, 3)
	s := c.Sandbox("w")
	// Each is a delta on what another door took in.
	text := strings.Repeat("A line that a delta can copy.\n", 100)
	for i := range 3 {
		text += fmt.Sprintln("Line", i)
		s.CommitFile("notes.txt", text, "Work", doortest.AsRaj)
		s.Push()
	}
	pull, err := c.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(t, err)
	assert.Len(t, pull.Rewrite.Rewritten, 3)
	for _, version := range []string{"0", "2", "2"} {
		clone := c.NewCheckout(s.Env)
		clone.Git("-c", "protocol.version="+version, "clone", "-q", "--branch", "w", s.RemoteURL, ".")
		assert.Equal(t, pull.Rewrite.Tip.String(), clone.Head())
	}

	// What one door decides binds every door at once.
	s.Git("pull", "-q", "--rebase", "origin", "w")
	s.Commit("Late", doortest.AsRaj)
	for _, n := range c.nodes {
		c.pin(n)
		assert.Contains(t, tryPush(s).out, "(foreign-author: ")
		_, err := c.Bot.CreateRun(t.Context(), ivyOn("w"))
		assert.Equal(t, s.ID, doortest.RequireCode(t, err, http.StatusConflict, api.BranchBusy).Run)
	}
	s.End()
	for _, n := range c.nodes {
		c.pin(n)
		assert.Contains(t, tryPush(s).out, string(policy.RunEnded))
		assert.Positive(t, n.metrics()[`gitdoor_pushes_total{code="foreign-author",verdict="recorded"}`], "%s took no push", n.name)
	}
}

func TestDoorsCarryLFS(t *testing.T) {
	t.Parallel()
	c := startDoors(t, 3)
	s := c.Sandbox("w")
	useLFS(t, s)
	content := randomBytes(1, 1<<20)
	s.CommitFile("model.bin", content, "Add a model")
	s.Push()
	assert.Equal(t, api.Applied, c.Last(api.KindLFS).Outcome)

	clone := c.NewCheckout(s.Env)
	clone.Git("lfs", "install", "--skip-repo")
	clone.Git("clone", "-q", "--branch", "w", s.RemoteURL, ".")
	got, err := os.ReadFile(filepath.Join(clone.Dir, "model.bin"))
	require.NoError(t, err)
	assert.True(t, content == string(got), "the file came back changed")

	// A redirected upload is sent again, and may then reach a door that knows nothing of the redirect.
	c.GitHub.RedirectLFS(http.StatusTemporaryRedirect)
	s.CommitFile("other.bin", randomBytes(2, 1<<20), "Add another")
	s.Push()
	assert.Equal(t, api.Applied, c.Last(api.KindLFS).Outcome)
}

func TestDoorsOrderABranchsWrites(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{
		doors: 2, database: storetest.PostgresURL(t), config: doortest.RecordAll + "\nlimits: {queue_timeout: 3s}",
	})
	// While first is held at upstream through one door, second waits at the other
	// until it gives up. It is tried again once first is through.
	overlap := func(first, second func() string) (string, string) {
		arrived, release := c.hold(fakegithub.Push)
		c.pin(c.nodes[0])
		firstResult := inBackground(first)
		await(t, "the first write", arrived)
		c.pin(c.nodes[1])
		require.Contains(t, await(t, "the second to give up", inBackground(second)), store.ErrBusy.Error())
		require.Empty(t, arrived, "the second write reached upstream")
		release()
		return await(t, "the first", firstResult), second()
	}
	prepare := func(branch policy.Branch) (push, rewrite func() string) {
		s := c.Sandbox(branch)
		s.Commit("First", doortest.AsRaj)
		s.Push()
		s.Commit("Second", doortest.AsRaj)
		push = func() string {
			out, _ := s.Try("push", "--force", "origin", string(branch))
			return out
		}
		rewrite = func() string {
			result, err := c.rewrite(s)
			if err != nil {
				return err.Error()
			}
			return result.Summary
		}
		return push, rewrite
	}

	push, rewrite := prepare("push-first")
	pushed, rewritten := overlap(push, rewrite)
	assert.Contains(t, pushed, "warning: foreign-author")
	assert.Contains(t, rewritten, "2 of 2 commits re-authored")

	push, rewrite = prepare("rewrite-first")
	rewritten, pushed = overlap(rewrite, push)
	assert.Contains(t, rewritten, "1 of 1 commit re-authored")
	assert.Contains(t, pushed, "(foreign-author: ")
	assert.NotContains(t, c.Upstream("log", "--branches", "--format=%ae"), "raj@")
}

// However forced pushes and rewrites race through the doors, none undoes a rewrite.
func TestDoorsRacePushesWithRewrites(t *testing.T) {
	t.Parallel()
	c, random := startDoors(t, 2), newRandom(0)
	for round := range shortOrLong(3, 50) {
		s := c.Sandbox(policy.Branch(fmt.Sprint("race", round)))
		s.Commit("First", doortest.AsRaj)
		s.Push()
		var commits []string
		for i := range 3 {
			commits = append(commits, s.Commit(fmt.Sprint("More", i), doortest.AsRaj))
		}
		var racers []<-chan error
		for _, id := range commits {
			racers = append(racers, inBackground(func() error {
				_, _ = s.Try("push", "--force", "origin", id+":"+string(s.Branch.Ref())) // it may lose
				return nil
			}))
		}
		for range 2 {
			time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
			racers = append(racers, inBackground(func() error { _, err := c.rewrite(s); return err }))
		}
		for _, racer := range racers {
			require.NoError(t, await(t, "a racer", racer))
		}
	}
	assert.NotContains(t, c.Upstream("log", "--branches", "--format=%ae"), "raj@")
}

func TestRunCarriesOnAfterItsStoreIsCopied(t *testing.T) {
	t.Parallel()
	database := storetest.PostgresURL(t)
	c := newCluster(t, options{doors: 2, config: doortest.RecordAll})
	first := c.nodes[0]
	first.start()
	s := c.Sandbox("w")
	s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	before := c.checkAudit()
	first.stop()

	from, to := storetest.Open(t, store.Options{DataDir: first.DataDir}), storetest.Open(t, store.Options{DatabaseURL: database})
	head, err := from.Head(t.Context())
	require.NoError(t, err)
	require.NoError(t, store.Copy(t.Context(), from, to, nil))
	require.NoError(t, from.Close())
	c.database = database
	c.reconfigure(c.config)

	s.Commit("Work")
	s.Push()
	result, err := c.rewrite(s)
	require.NoError(t, err)
	assert.Equal(t, "1 of 2 commits re-authored from Raj raj@example.com", result.Summary)
	assert.Equal(t, before, c.checkAudit()[:len(before)])
	_, err = verify.Log(t.Context(), to.DB, verify.Options{Head: &head})
	assert.NoError(t, err)
}
