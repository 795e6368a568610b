package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const (
	ivy      = "ivy-dev <4242+ivy-dev@users.noreply.github.com>"
	accepted = `gitdoor_pushes_total{code="",verdict="accepted"}`
)

// noise returns bytes that do not compress.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestCleanPushLandsByteForByte(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.Commit("Retry once")
	s.Push()

	assert.Equal(t, id, w.Tip("w"))
	assert.Equal(t, ivy+" "+s.Committer.String(), w.Upstream("log", "-1", "--format=%an <%ae> %cn <%ce>", "w"))
	assert.Equal(t, fmt.Sprintf("gitdoor-demo[bot] <%d+gitdoor-demo[bot]@users.noreply.github.com>", w.GitHub.Bot.ID), s.Committer.String())
	record := w.Last(api.KindPush)
	assert.Equal(t, policy.Accepted, record.Verdict)
	assert.Equal(t, api.Applied, record.Outcome)
	assert.Equal(t, id, record.Refs[0].New.String())
	assert.Equal(t, policy.Principal("slack:UIVY"), record.Requester)
	assert.Contains(t, w.Log(), id)
}

func TestLargePushIsProbedThenChunked(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile("big.bin", noise(1, 3<<20), "Add a big file")
	s.Push()
	assert.Equal(t, 1.0, w.Metric(accepted))

	// With a credential helper, git first gets a 401.
	helped := s.With("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=credential.helper",
		"GIT_CONFIG_VALUE_0=!f() { echo username=x; echo password=$GITDOOR_TOKEN; }; f")
	id := helped.CommitFile("big2.bin", noise(2, 3<<20), "Add another")
	helped.Git("push", "origin", "w")
	assert.Equal(t, id, w.Tip("w"))
	assert.Equal(t, 2.0, w.Metric(accepted))
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindPush}), 2)
}

func TestLargePushShowsItsRefusal(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {max_pack_bytes: 4MiB}")
	s := w.Sandbox("w")
	s.CommitFile("big.bin", noise(1, 3<<20), "Add a big file", doortest.AsRaj)
	assert.Contains(t, s.Refused(policy.ForeignAuthor), "Raj <raj@example.com>")
	assert.Contains(t, s.Refused(policy.DefaultBranch, "origin", "w:main"), "main is the default branch")
	s.CommitFile("big2.bin", noise(2, 3<<20), "Add another")
	assert.Contains(t, s.Refused(policy.LimitExceeded), "limits.max_pack_bytes of 4194304")
}

func TestPushFromShallowClone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Commit("Second")
	w.Maya.Git("push", "-q", "origin", "main")
	s := w.Sandbox("w", "--depth", "1")
	id := s.Commit("Shallow work")
	s.Push()
	assert.Equal(t, id, w.Tip("w"))
	assert.NotContains(t, string(w.GitHub.LastPush().Raw), "shallow")

	// A shallow line that hides a foreign commit changes nothing.
	foreign := s.Commit("Hidden", doortest.AsRaj)
	tip := s.Commit("Top")
	s.LeavesNoTrace(policy.ForeignAuthor, func() {
		_, answer := s.Post("git-receive-pack", fmt.Appendf(nil, "0035shallow %s\n%s0000%s", tip,
			packet("%s %s refs/heads/w\x00 report-status", id, tip), s.Pack(tip, "^"+id)))
		assert.Contains(t, answer, "ng refs/heads/w foreign-author: "+foreign[:12])
	})
}

func packet(format string, args ...any) string {
	line := fmt.Sprintf(format, args...)
	return fmt.Sprintf("%04x%s", len(line)+4, line)
}

func TestFirstPushAfterManyPollsSendsOnlyItsOwnCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	// Tips are stored in order of id, so the one that the sandbox holds is made to come last.
	w.Maya.CommitFile("big.bin", noise(1, 1<<20), "Add a big file")
	w.Maya.Shell(`n=0; until git rev-parse HEAD | grep -q ^f; do n=$((n+1)); git commit -q --amend -m "Try $n"; done`)
	w.Maya.Git("push", "-q", "origin", "main")
	s := w.Sandbox("w")
	w.Maya.Shell(`for n in $(seq 300); do git commit -q --allow-empty -m "Later $n"; done`)
	w.Maya.Git("push", "-q", "origin", "main:later")
	for id := range strings.FieldsSeq(w.Upstream("rev-list", "--reverse", "main..later")) {
		w.Upstream("update-ref", "refs/heads/main", id)
		s.Git("ls-remote", "origin", "main")
	}
	s.Commit("Work")
	s.Push()
	assert.Less(t, w.Last(api.KindPush).Bytes, int64(10<<10))
}

func TestPushAfterTheBaseMovedOn(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.CommitFile("big.bin", noise(1, 1<<20), "Add a big file")
	w.Maya.Git("push", "-q", "origin", "main")
	s, resender := w.Sandbox("w"), w.Sandbox("v")
	w.Maya.Commit("Later")
	w.Maya.Git("push", "-q", "origin", "main")

	id := s.Commit("Work")
	s.Push()
	record := w.Last(api.KindPush)
	assert.Equal(t, id, w.Tip("w"))
	assert.Less(t, record.Bytes, int64(10<<10), "git should be told that upstream holds the earlier tip")

	// Being in the pack proves nothing, and neither does it accuse.
	id = resender.Commit("Other work")
	assert.Contains(t, resender.RawPush(doortest.Zero, id, resender.Pack(id)), "ok refs/heads/v")
	record = w.Last(api.KindPush)
	assert.Greater(t, record.Bytes, int64(1<<20))
	require.Len(t, record.Commits, 1)
	assert.Equal(t, id, record.Commits[0].String())
}

func TestThinAndDeltifiedObjectsAreJudged(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	var lines strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&lines, "line %d of the file\n", i*7919)
	}
	s.CommitFile("long.txt", lines.String(), "Add a long file")
	s.Push()
	w.GitHub.ResetRequests()
	s.CommitFile("long.txt", lines.String()+"one more\n", "Append")
	s.Push()
	assert.Less(t, w.Last(api.KindPush).Bytes, int64(1000), "the pack should be thin")
	assert.Zero(t, w.Count(fakegithub.REST)+w.Count(fakegithub.Fetch), "a warm push needs no REST call and no fetch")

	long := lines.String()[:4000]
	var foreign string
	for i := range 20 {
		s.Git("commit", "-q", "--allow-empty", "-m", fmt.Sprintf("%s%d", long, i))
		if i == 9 {
			s.Git("commit", "-q", "--allow-empty", "-m", long, doortest.AsRaj)
			foreign = s.Head()
		}
	}
	assert.Contains(t, s.Refused(policy.ForeignAuthor), foreign[:12])
	record := w.Last(api.KindPush)
	assert.Len(t, record.Commits, 21)
	assert.Less(t, record.Bytes, int64(12<<10), "the commits should be deltas")
}

func TestPushOptionsAreDropped(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.Commit("Work")
	assert.Contains(t, s.Push("-o", "ci.skip"), "remote: gitdoor: the door does not send push options to GitHub")
	assert.Equal(t, id, w.Tip("w"))
	assert.Empty(t, w.GitHub.LastPush().Options)
	assert.NotContains(t, string(w.GitHub.LastPush().Raw), "push-options")
	s.Commit("More")
	assert.NotContains(t, s.Push(), "push options")
}

func TestRefusalLeavesNothingThatChangesTheNextVerdict(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	foreign := s.Commit("Foreign", doortest.AsRaj)
	s.Refused(policy.ForeignAuthor)
	tip := s.Commit("Clean")
	assert.Contains(t, s.Refused(policy.ForeignAuthor), foreign[:12])
	s.LeavesNoTrace(policy.MissingObject, func() {
		assert.Contains(t, s.RawPush(doortest.Zero, tip, s.Pack(tip, "^"+foreign)), "missing-object: the push needs")
	})
}
