package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestPushIsAllOrNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	for _, args := range [][]string{
		{"origin", "w", "w:main"}, {"origin", "w:main", "w"},
		{"--atomic", "origin", "w", "w:main"}, {"--atomic", "origin", "w:main", "w"},
	} {
		out := s.Refused(policy.DefaultBranch, args...)
		assert.Contains(t, out, "w -> main (default-branch: main is the default branch")
		assert.Contains(t, out, "w -> w (sibling-refused: ")
	}
	s.Git("tag", "-a", "-m", "A tag", "v1")
	out := s.Refused(policy.RefNotAllowed, "--follow-tags")
	assert.Contains(t, out, "v1 -> v1 (ref-not-allowed: refs/tags/v1 is a tag, and a run pushes only branches)")
	assert.Contains(t, out, "w -> w (sibling-refused: ")

	s.Git("config", "push.followTags", "true")
	followElsewhere(s, out)
	assert.Equal(t, s.Head(), w.Tip("w"))
}

func TestOnlyTheRunsBranchMoves(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.Commit("Work")
	for _, ref := range []string{"refs/heads/other", "refs/heads/W", "refs/tags/w", "refs/notes/commits", "refs/replace/" + id, "refs/heads/w/x", "refs/pull/1/head"} {
		s.Refused(policy.RefNotAllowed, "origin", "w:"+ref)
	}
	assert.Contains(t, s.Refused(policy.DefaultBranch, "origin", "w:master"), "master is a protected branch")
	s.Refused(policy.DefaultBranch, "origin", "w:Main")
}

func TestEmptyPackIsJudgedByWhatItPointsAt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "mayas")
	hers := w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "mayas")
	s := w.Sandbox("w")
	s.Push()
	assert.Equal(t, w.Tip("main"), w.Tip("w"))
	assert.Equal(t, int64(32), w.Last(api.KindPush).Bytes)

	assert.Contains(t, s.Refused(policy.OthersCommit, "origin", "origin/mayas:refs/heads/w"), hers[:12]+` by "Maya <maya@example.com>" is on mayas`)
}

func TestRunDeletesOnlyWhatItCreated(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	w.Upstream("branch", "w", "main")
	s.Refused(policy.RefNotAllowed, "origin", ":w")
	w.Upstream("branch", "-D", "w")
	id := s.Commit("Work")
	s.Push()
	s.Refused(policy.DefaultBranch, "origin", ":main")
	s.LeavesNoTrace(policy.Unavailable, func() {
		assert.Contains(t, s.RawPush(strings.Repeat("1", 40), doortest.Zero, nil), "w has moved")
	})
	s.Push("origin", ":w")
	assert.Empty(t, w.Tip("w"))
	s.Push()
	s.End()

	later := w.Sandbox("w")
	assert.Contains(t, later.Refused(policy.RefNotAllowed, "origin", ":w"), "this run did not create w")
	assert.Equal(t, id, w.Tip("w"))
}

func TestBranchBecomesTheDefaultMidRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	w.Repo.SetDefaultBranch("w")
	s.Commit("More")
	assert.Contains(t, s.Refused(policy.DefaultBranch), "w is the default branch")
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	doortest.RequireCode(t, err, http.StatusConflict, policy.DefaultBranch)
}

func TestAnAdvertisementsAnswerServesOnePush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	first := s.Commit("Work")
	s.Push()
	second := s.Commit("More")
	w.Repo.SetDefaultBranch("w")
	s.LeavesNoTrace(policy.DefaultBranch, func() { s.RawPush(first, second, s.Pack(second, "^"+first)) })
}

func TestSymbolicRefUpstreamIsNotWritten(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	w.Upstream("symbolic-ref", "refs/heads/w", "refs/heads/main")
	s.Commit("Work")
	s.Refused(policy.DefaultBranch)
}

func TestRepositoryIsKnownByItsID(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "repos: {ACME/api: {policy: {author: record}}}")
	s := w.Sandbox("fix/PACK-PACK")
	for i, name := range []string{"ACME/Api.git", "acme/api", "acme/API/"} {
		id := s.Commit(fmt.Sprint("Work", i), doortest.AsRaj)
		s.Git("push", w.URL+"/"+name, "HEAD")
		assert.Equal(t, id, w.Tip("fix/PACK-PACK"))
	}
	mirror := w.Mirror()

	w.Repo.Rename("acme/core")
	for _, name := range []string{"acme/api.git", "acme/core.git"} {
		id := s.Commit(name[5:8]+" after the rename", doortest.AsRaj)
		s.Git("push", w.URL+"/"+name, "HEAD")
		assert.Equal(t, id, w.Tip("fix/PACK-PACK"))
	}
	w.Start("repos: {ACME/api: {policy: {author: record}}}")
	renamed := w.SandboxFor(api.CreateRun{Repo: "acme/core", Branch: "v", Requester: stage.Ivy})
	assert.Equal(t, policy.RecordMode, renamed.Policy.Author)
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/core", Branch: "fix/PACK-PACK", Requester: stage.Ivy})
	doortest.RequireCode(t, err, http.StatusConflict, api.BranchBusy)
	assert.Equal(t, mirror, w.Mirror())

	// Whoever takes the old name gets none of the run's pushes.
	stranger, _ := w.AddRepo("acme/api")
	id := s.Commit("Last")
	s.Push()
	assert.Equal(t, id, w.Tip("fix/PACK-PACK"))
	assert.NoFileExists(t, filepath.Join(stranger.Dir, "refs/heads/fix/PACK-PACK"))
}

func TestWhatStockGitNeverSends(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	id := s.Commit("Work")
	pack := string(s.Pack(id, "^origin/main"))
	command := func(ref, capabilities string) string {
		return packet("%s %s %s%s", doortest.Zero, id, ref, capabilities)
	}
	const report = "\x00 report-status"
	for name, c := range map[string]struct {
		body   string
		status int
		code   policy.Code
	}{
		"a certificate":      {packet("push-cert"+report) + packet("%s %s refs/heads/main\n", w.Tip("main"), id) + "0000" + pack, 400, policy.MalformedPack},
		"a ref twice":        {command("refs/heads/w", report) + command("refs/heads/w", "") + "0000" + pack, 200, policy.RefNotAllowed},
		"late capabilities":  {command("refs/heads/w", report) + command("refs/heads/x", "\x00 push-options") + "0000" + pack, 200, policy.MalformedPack},
		"a short name":       {command("w", report) + "0000" + pack, 200, policy.RefNotAllowed},
		"a path":             {command("refs/heads/w/../main", report) + "0000" + pack, 200, policy.RefNotAllowed},
		"an escape":          {command("refs/heads/\x1b[2J", report) + "0000" + pack, 200, policy.RefNotAllowed},
		"no pack":            {command("refs/heads/w", report) + "0000", 200, policy.MalformedPack},
		"no end of commands": {command("refs/heads/w", report), 200, policy.MalformedPack},
		"no packets":         {"GET / HTTP/1.1", 400, policy.MalformedPack},
	} {
		s.LeavesNoTrace(c.code, func() {
			status, answer := s.Post(gitwire.ReceivePack, []byte(c.body))
			assert.Equal(t, c.status, status, name)
			assert.Contains(t, answer, string(c.code)+": ", name)
		})
		assert.NotContains(t, w.Last(api.KindPush).Reason, "\x1b")
	}

	// What git would take leniently reaches upstream in one spelling.
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprintf(zipper, "%s0000%s", packet("%s %s refs/heads/w\x00report-status\n", doortest.Zero, strings.ToUpper(id)), pack)
	require.NoError(t, zipper.Close())
	_, answer := s.Post(gitwire.ReceivePack, zipped.Bytes(), "Content-Encoding", "gzip")
	assert.Equal(t, packet("unpack ok\n")+packet("ok refs/heads/w\n")+"0000", answer)
	assert.Contains(t, string(w.GitHub.LastPush().Raw), id)
}

func TestHintForARefusedRefWorksFromADetachedHead(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Git("checkout", "-q", "--detach")
	tip := s.Commit("Work")
	s.Follow(s.Refused(policy.DefaultBranch, "origin", "HEAD:main"), "push this work")
	assert.Equal(t, tip, w.Tip("w"))
}

var hintCommand = regexp.MustCompile("hint: [^`\n]*`([^`]+)`")

// followElsewhere runs the refusal's one command while other work is checked out. It requires
// that the command is short, and changes neither the checkout's branches nor its config.
func followElsewhere(s *doortest.Sandbox, refusal string) {
	s.T.Helper()
	commands := hintCommand.FindAllStringSubmatch(refusal, -1)
	require.Len(s.T, commands, 1, refusal)
	require.LessOrEqual(s.T, len(commands[0][1]), 120)
	s.Git("checkout", "-q", "-B", "elsewhere")
	s.Commit("Elsewhere")
	const state = "git config --local --list && git for-each-ref refs/heads"
	before := s.Shell(state)
	s.Shell(commands[0][1])
	require.Equal(s.T, before, s.Shell(state))
	s.Git("checkout", "-q", "-")
}

func TestHintForARefusedRefMovesOnlyTheRefusedWork(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	for i, refspec := range []string{"HEAD:main", "HEAD:refs/heads/other"} {
		tip := s.Commit(fmt.Sprint("Work", i))
		out, _ := s.Try("push", "origin", refspec)
		followElsewhere(s, out)
		assert.Equal(t, tip, w.Tip("w"), refspec)
	}

	// These do not show which work the run's branch is to get.
	s.Commit("More")
	s.Git("tag", "v1")
	for _, refspecs := range [][]string{{"v1"}, {":main"}, {"HEAD:refs/notes/commits"}, {"w:one", "elsewhere:two"}} {
		out, err := s.Try(append([]string{"push", "origin"}, refspecs...)...)
		require.Error(t, err)
		assert.Contains(t, out, "gitdoor: hint: ")
		assert.NotContains(t, out, "`", refspecs)
	}
}

func TestOnlyAnExistingBranchMayHoldAShellMetacharacter(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	for _, request := range []api.CreateRun{{Branch: "fix;id"}, {Branch: "a$(id)"}, {BranchPrefix: "a`id`/"}} {
		request.Repo = "acme/api"
		request.Requester = stage.Ivy
		_, err := w.Bot.CreateRun(t.Context(), request)
		assert.ErrorContains(t, err, "not a safe name for a new branch")
	}
	w.Maya.Git("push", "-q", "origin", "main:refs/heads/fix-#12")
	s := w.Sandbox("fix-#12")
	s.Commit("Work")
	s.Push()
}
