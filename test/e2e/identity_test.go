package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// startBranch has Maya push a commit to a new branch w, and returns its id.
func startBranch(w *doortest.World, message string) string {
	w.Maya.Git("checkout", "-q", "-b", "w", "main")
	id := w.Maya.Commit(message)
	w.Maya.Git("push", "-q", "origin", "w")
	return id
}

// advanceMain has Maya push a commit to main, and the sandbox fetch it.
func advanceMain(w *doortest.World, s *doortest.Sandbox) {
	w.Maya.Git("checkout", "-q", "main")
	w.Maya.Commit("After" + w.Maya.Head()[:8])
	w.Maya.Git("push", "-q", "origin", "main")
	s.Git("fetch", "-q")
}

// forge makes HEAD a commit with any headers after its parent's, and returns its id.
func forge(s *doortest.Sandbox, rest string) string {
	id := s.Object("commit", fmt.Sprintf("tree %s\nparent %s\n%s", s.Git("rev-parse", "origin/main^{tree}"), s.Git("rev-parse", "origin/main"), rest))
	s.Git("update-ref", "HEAD", id)
	return id
}

func TestForeignIdentitiesAreRefusedAndTheHintMendsThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		commit func(*doortest.World, *doortest.Sandbox)
		code   policy.Code
		found  string
	}{
		"amended": {func(_ *doortest.World, s *doortest.Sandbox) {
			s.Commit("Work")
			s.Git("commit", "-q", "--amend", "--no-edit", doortest.AsRaj)
		}, policy.ForeignAuthor, `author "Raj <raj@example.com>"; expected "` + ivy},
		"mailed": {func(w *doortest.World, s *doortest.Sandbox) {
			w.Maya.Commit("Hers")
			s.Input(w.Maya.Git("format-patch", "-1", "--stdout")).Git("am", "-q")
		}, policy.ForeignAuthor, `author "Maya <maya@example.com>"`},
		"right name": {func(_ *doortest.World, s *doortest.Sandbox) {
			s.Commit("Work", "--author=ivy-dev <ivy@example.com>")
		}, policy.ForeignAuthor, `author "ivy-dev <ivy@example.com>"`},
		"right address": {func(_ *doortest.World, s *doortest.Sandbox) {
			s.Commit("Work", "--author=Raj <"+s.Author.Email+">")
		}, policy.ForeignAuthor, `author "Raj <4242+`},
		"requester commits": {func(_ *doortest.World, s *doortest.Sandbox) {
			s.With(doortest.Identity(s.Author.Name, s.Author.Email)...).Commit("Work")
		}, policy.ForeignCommitter, `committer "` + ivy + `"; expected "gitdoor-demo[bot] <`},
		"a tool's line": {func(_ *doortest.World, s *doortest.Sandbox) {
			s.Commit("Work\n\nCo-Authored-By: Coding Tool <noreply@vendor.example>")
			s.Commit("Later\n\nCo-authored by : Raj <raj@example.com>")
		}, policy.ForeignTrailer, `co-author "Coding Tool <noreply@vendor.example>"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			s := w.Sandbox("w")
			c.commit(w, s)
			out := s.Refused(c.code)
			assert.Contains(t, out, c.found)
			assert.Contains(t, out, "hint: run `gitdoor-sandbox fix "+s.Head()[:12]+":w`, then push again")
			assert.Contains(t, out, "hint: without that tool, amend just those commits")
			field := strings.TrimPrefix(string(c.code), "foreign-")
			assert.Equal(t, float64(strings.Count(out, "; expected ")), w.Metric(`gitdoor_foreign_identities_total{action="rejected",field="`+field+`"}`))
			assert.Equal(t, 1.0, w.Metric(`gitdoor_pushes_total{code="`+string(c.code)+`",verdict="refused"}`))
			s.Fix(out)
			s.Push()
		})
	}
}

func TestRequesterAndBotMayAuthorAndCoAuthor(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Signed\n\nCo-Authored-By: "+s.Committer.String(), "--signoff")
	s.Commit("Bots\n\nco-authored-by:"+ivy, "--author="+s.Committer.String())
	s.Push()
	s.Git("checkout", "-q", "-B", "w", "origin/main")
	s.Git("merge", "-q", "--squash", "origin/w")
	s.Git("commit", "-q", "--no-edit")
	s.Push("--force")
}

func TestOddNamesAreComparedAsBytesAndShownEscaped(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	for _, c := range [][2]string{
		{"Ren\xe9", `Ren\xe9`}, {"ivy-dev\u2028", `ivy-dev\u2028`}, {"\x1b[2Jivy-dev", `\x1b[2Jivy-dev`}, {"ivy-dev ", "ivy-dev "}, {"IVY-DEV", "IVY-DEV"},
	} {
		name, shown := c[0], c[1]
		forge(s, fmt.Sprintf("author %s <%s> 1 +0000\ncommitter %s 1 +0000\nencoding ISO-8859-1\n\nx\n", name, s.Author.Email, s.Committer))
		out := s.Refused(policy.ForeignAuthor)
		assert.Contains(t, out, `has the author "`+shown+" <")
		assert.NotContains(t, out+w.Log(), "\x1b")
		assert.Equal(t, shown, w.Last(api.KindPush).Findings[0].Name)
	}
	signed := forge(s, fmt.Sprintf("author %s 1 -0000\ncommitter %s 1 +9999\nencoding ISO-8859-1\n"+
		"gpgsig -----BEGIN PGP SIGNATURE-----\n \n author Raj <raj@example.com> 1 +0000\n -----END PGP SIGNATURE-----\n\nCaf\xe9\n", ivy, s.Committer))
	s.Push()
	assert.Equal(t, signed, w.Tip("w"))
}

func TestAmbiguousCommitsAreRefusedInEveryMode(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	head := fmt.Sprintf("author %s 1 +0000\ncommitter %s 1 +0000\n", ivy, s.Committer)
	for rest, fault := range map[string]string{
		head + "author Raj <raj@example.com> 1 +0000\n\nx\n": "its author header is repeated or misplaced",
		head + "encoding ISO-2022-JP\n\nx\n":                 `its encoding "ISO-2022-JP" is not a known superset of ASCII`,
		head + "\nx\x00\n":                                   "it holds a NUL byte",
		"author Raj <raj@example.com> " + head[7:] + "\nx\n": "its author is not one name and one <address>",
	} {
		id := forge(s, rest)
		assert.Contains(t, s.Refused(policy.MalformedCommit), id[:12]+" could be read in two ways: "+fault)
	}
}

func TestReplaceRefsAndMailmapChangeNoVerdict(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.CommitFile(".mailmap", ivy+" Raj <raj@example.com>\n", "Map", doortest.AsRaj)
	s.Git("replace", "HEAD", s.Git("commit-tree", "-p", "HEAD^", "-m", "Clean", "HEAD^{tree}"))
	s.Refused(policy.ForeignAuthor)
}

func TestRecordModeWarnsForwardsAndAudits(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record}")
	s := w.Sandbox("w")
	id := s.Commit("Work", doortest.AsRaj)
	assert.Contains(t, s.Push(), "remote: gitdoor: warning: foreign-author: "+id[:12]+` has the author "Raj <raj@example.com>"`)
	record := w.Last(api.KindPush)
	assert.Equal(t, []string{"recorded", "foreign-author", "applied"}, []string{string(record.Verdict), string(record.Code), string(record.Outcome)})
	require.Len(t, record.Findings, 1)
	assert.Equal(t, policy.Pair{Name: "Raj", Email: "raj@example.com"}, record.Findings[0].Pair)
	assert.Equal(t, 1.0, w.Metric(`gitdoor_foreign_identities_total{action="recorded",field="author"}`))

	s.Commit("Clean")
	assert.NotContains(t, s.Push(), "warning", "what is upstream is not judged again")
	s.Commit("Both\n\nCo-authored-by: Raj <raj@example.com>", doortest.AsRaj)
	s.Refused(policy.ForeignTrailer)
}

// The door checks the branch again after a forced push, also if it first finds the branch busy.
func TestRunThatDropsItsRecordedCommitsNeedsNoRewrite(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record}")
	s := w.Sandbox("w")
	s.Commit("Work", doortest.AsRaj)
	s.Push()
	await := func(what string, done func() bool) {
		require.Eventually(t, done, time.Minute, 50*time.Millisecond, what)
	}
	await("the run is counted", func() bool { return w.Metric("gitdoor_unrewritten_runs") == 1 })

	// Upstream's hook keeps the push, and so the branch's lock, until the test lets it go.
	upstream := &doortest.Checkout{T: t, Dir: w.Repo.Dir}
	upstream.Write("hooks/post-receive", "#!/bin/sh\nwhile [ -e hold ]; do sleep 0.02; done\n")
	upstream.Shell("chmod +x hooks/post-receive && touch hold")
	release := func() { upstream.Shell("rm -f hold") }
	defer release()
	s.Git("reset", "-q", "--hard", "origin/main")
	pushed := make(chan error, 1)
	go func() {
		_, err := s.Try("push", "--force", "origin", "w")
		pushed <- err
	}()
	await("the push is applied", func() bool {
		record := w.Last(api.KindPush)
		return record.Verdict == policy.Accepted && record.Outcome == api.Applied
	})
	// Each round of checks sets this gauge, so a whole round lies between two changes.
	const age = "gitdoor_unrewritten_oldest_age_seconds"
	for range 2 {
		last := w.Metric(age)
		await("a round of checks", func() bool { return w.Metric(age) != last || last == 0 })
	}
	release()
	require.NoError(t, <-pushed)
	await("the run is no longer counted", func() bool { return w.Metric("gitdoor_unrewritten_runs") == 0 })
}

func TestMergeAndRebaseKeepAColleaguesStartCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "w")
	start := w.Maya.CommitFile("README.md", "hers\n", "Hers  \n\n\n\n# kept until a conflict\nCo-authored-by: Pat <pat@example.com>", "--cleanup=verbatim")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w")
	s.Commit("Work")
	advanceMain(w, s)
	s.Git("merge", "-q", "--no-edit", "origin/main")
	s.Push()

	s.Git("rebase", "-q", "origin/main", "--force-rebase")
	s.Push("--force")
	carried := w.Last(api.KindPush).Carried
	require.Len(t, carried, 1)
	assert.Equal(t, start, carried[0].Original.String())
	assert.False(t, carried[0].PatchDiffers)

	w.Maya.CommitFile("README.md", "conflict\n", "Conflict")
	w.Maya.Git("push", "-q", "origin", "main")
	_, err := s.Try("pull", "--rebase", "origin", "main")
	require.Error(t, err)
	s.Write("README.md", "both\n")
	s.Shell("git add README.md && git rebase --continue")
	s.Push("--force")
	assert.True(t, w.Last(api.KindPush).Carried[0].PatchDiffers)
	assert.Equal(t, "ivy-dev\nMaya", w.Upstream("log", "--format=%an", "main..w"))

	result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "2 commits, nothing to rewrite", result.Summary)
}

func TestWhatGitMakesOfAStartCommitIsCarried(t *testing.T) {
	t.Parallel()
	for name, headers := range map[string]string{
		"a final dot":         "author Al Smith Jr. <al@example.com> 1 +0100\n%s\nWork\n",
		"ISO-8859-1":          "author Ren\xe9 <rene@example.com> 1 +0100\n%sencoding ISO-8859-1\n\nCaf\xe9\n\nCo-authored-by: Zo\xeb <zoe@example.com>\n",
		"undeclared Latin-1":  "author Ren\xe9 <rene@example.com> 1 +0100\n%s\nCaf\xe9\n",
		"Shift_JIS":           "author \x93\x63\x92\x86 <tanaka@example.com> 1 +0900\n%sencoding Shift_JIS\n\n\x93\x63\n",
		"blanks around it":    "author Al  <al@example.com> 1 -0000\n%s\n\n\nWork\n",
		"a signature, no end": "author Al <al@example.com> 1 +0000\n%sgpgsig x\n y\n\nWork",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			w.Maya.Commit("Work")
			start := w.Maya.Object("commit", fmt.Sprintf("tree %s\nparent %s\n"+headers,
				w.Maya.Git("rev-parse", "HEAD^{tree}"), w.Tip("main"), "committer Maya <maya@example.com> 1 +0000\n"))
			w.Maya.Git("reset", "-q", "--hard", "HEAD^")
			w.Maya.Git("push", "-q", "origin", start+":refs/heads/w")
			s := w.Sandbox("w")
			advanceMain(w, s)
			s.Git("rebase", "-q", "origin/main")
			s.Push("--force")
			assert.Len(t, w.Last(api.KindPush).Carried, 1)

			s.Git("commit", "-q", "--amend", "--cleanup=verbatim", "-m", "# added\n"+s.Git("log", "-1", "--format=%B"))
			s.Refused(policy.OthersCommit, "--force")
		})
	}
}

func TestSamePatchHoldsACarriedCommitToItsChange(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {carried: same-patch}")
	const lines = "1\n2\n3\n4\n5\n6\n7\n8\n"
	w.Maya.CommitFile("n.txt", lines, "Numbers")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Maya.Git("checkout", "-q", "-b", "w")
	start := w.Maya.CommitFile("n.txt", strings.Replace(lines, "6\n", "6\nhers\n", 1), "Hers")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w")
	w.Maya.Git("checkout", "-q", "main")
	w.Maya.CommitFile("n.txt", "0\n"+strings.Replace(lines, "4", "four", 1), "Near her change")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Git("pull", "-q", "--rebase", "origin", "main")
	s.Push("--force")

	s.Write("n.txt", "0\n1\nhers\n2\n3\nfour\n5\n6\n7\n8\n")
	s.Git("commit", "-q", "--amend", "--no-edit", "-a")
	assert.Contains(t, s.Refused(policy.OthersCommit, "--force"), "copies "+start[:12]+", but changes it")
}

func TestHintLeavesACarriedCommitsOwnCoAuthors(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	startBranch(w, "Hers\n\nCo-authored-by: Pat <pat@example.com>")
	s := w.Sandbox("w")
	s.Git("commit", "-q", "--amend", "--no-edit", "--trailer", "Co-authored-by: Tool <tool@example.com>")
	out := s.Refused(policy.ForeignTrailer, "--force")
	assert.NotContains(t, out, "Pat")
	assert.NotContains(t, out, "grep")
}
