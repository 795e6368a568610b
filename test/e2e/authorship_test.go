package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// onRelease returns a run on w whose base is a release branch with a commit of its own.
func onRelease(w *doortest.World) *doortest.Sandbox {
	w.Maya.Git("checkout", "-q", "-b", "release", "main")
	w.Maya.Commit("Version")
	w.Maya.Git("push", "-q", "origin", "release")
	w.Maya.Git("checkout", "-q", "main")
	return w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "release", Requester: stage.Ivy})
}

// followGrant has the bot make the call that the refusal's hint names.
func followGrant(w *doortest.World, s *doortest.Sandbox, refusal string) {
	w.T.Helper()
	call := regexp.MustCompile(`POST (/v1/runs/\w+/grants) with (\{.*\})`).FindStringSubmatch(refusal)
	require.NotNil(w.T, call, refusal)
	require.Contains(w.T, call[1], s.ID)
	status, answer := w.HTTP(http.MethodPost, w.AdminURL+call[1], w.BotKey, []byte(call[2]), "Content-Type", "application/json")
	require.Equal(w.T, http.StatusOK, status, answer)
}

func requireNothingToRewrite(w *doortest.World, s *doortest.Sandbox) {
	w.T.Helper()
	tip := w.Tip(s.Branch)
	result, err := w.Bot.Rewrite(w.T.Context(), s.ID, api.RewriteRequest{})
	require.NoError(w.T, err)
	require.Equal(w.T, tip, result.Tip.String(), result.Summary)
}

func TestBackportKeepsItsAuthorAndTrailers(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := onRelease(w)
		fix := w.Maya.Commit("Fix\n\nReviewed-by: Pat <pat@example.com>\nCo-authored-by: Sam <sam@example.com>")
		w.Maya.Git("push", "-q", "origin", "main")
		s.Git("fetch", "-q")
		s.Git("cherry-pick", "-x", "--signoff", fix)
		assert.NotContains(t, s.Push(), "warning")
		assert.Equal(t, fix, w.Last(api.KindPush).Carried[0].Original.String())

		s.Git("revert", "--no-edit", "HEAD")
		s.Git("cherry-pick", fix)
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, "is a second copy of "+fix[:12])
		s.Fix(out)

		// The copy is the run's own to drop, to make again and to rewrite.
		s.Git("reset", "-q", "--hard", "origin/release")
		s.Commit("First")
		s.Git("cherry-pick", fix)
		s.Push("--force")
		requireNothingToRewrite(w, s)
		assert.Equal(t, "Maya Pat <pat@example.com>", w.Upstream("log", "-1", "--format=%an %(trailers:key=Reviewed-by,valueonly)", "w"))

		for _, amend := range []string{
			"echo more > More.txt && git add . && git commit -q --amend --no-edit",
			"git commit -q --amend -m Reworded",
		} {
			s.Git("reset", "-q", "--hard", "origin/w")
			s.Shell(amend)
			s.Fix(s.Refused(policy.OthersCommit, "--force"))
			s.Push("--force")
			assert.Equal(t, "Fix\n\nFix.txt", w.Upstream("log", "--author=Maya", "--format=%s", "--name-only", "release..w"))
			s.Git("reset", "-q", "--hard", w.Upstream("log", "--author=Maya", "--format=%H", "release..w"))
			s.Push("--force")
		}
	})
}

func TestBackportWithAConflictNeedsAGrant(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := onRelease(w)
	fix := w.Maya.CommitFile("Version.txt", "fixed\n", "Fix")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Shell("git fetch -q && ! git cherry-pick " + fix + " && echo both > Version.txt && git commit -qa --no-edit")
	followGrant(w, s, s.Refused(policy.OthersCommit))
	assert.Equal(t, fix, w.Last(api.KindRun).Grants.Carry[0].String())
	s.Fix(s.Refused(policy.OthersCommit)) // git has added "# Conflicts:"
	s.Push()
	assert.Equal(t, "both", w.Upstream("show", "w:Version.txt"))
	assert.True(t, w.Last(api.KindPush).Carried[0].PatchDiffers)
	requireNothingToRewrite(w, s)

	s.Shell("echo more > README.md && git commit -qa --amend --no-edit")
	s.Refused(policy.OthersCommit, "--force")
}

func TestAnotherBranchIsNotTheRunsUntilItIsASource(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		w.Maya.Git("checkout", "-q", "-b", "release/1.0")
		hotfix := w.Maya.Commit("Hotfix")
		w.Maya.Git("push", "-q", "origin", "release/1.0")
		s := w.Sandbox("w")
		s.Commit("Work")

		s.Git("cherry-pick", hotfix)
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, `by "Maya <maya@example.com>" copies `+hotfix[:12]+", which is on release/1.0")
		s.Fix(out)

		s.Git("merge", "-q", "--no-edit", "origin/release/1.0")
		merged := s.Head()
		out = s.Refused(policy.OthersCommit)
		assert.Contains(t, out, hotfix[:12]+` by "Maya <maya@example.com>" is on release/1.0`)
		s.Fix(out)
		s.Push()

		s.Git("reset", "-q", "--hard", merged)
		followGrant(w, s, out)
		s.Push()
		requireNothingToRewrite(w, s)
		w.Upstream("merge-base", "--is-ancestor", hotfix, "w")

		// What a source has dropped is not the source's.
		w.Maya.Git("push", "-q", "--force", "origin", "main:release/1.0")
		_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit)
	})
}

func TestDefaultProtectedAndListedBranchesAreSources(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {protected_branches: [stable], sources: ["team/*", w]}`)
	s := onRelease(w)
	for _, branch := range []string{"main", "stable", "team/ui"} {
		w.Maya.Git("checkout", "-q", "-B", branch, "main")
		w.Maya.Commit(strings.ReplaceAll(branch, "/", "-"))
		w.Maya.Git("push", "-q", "origin", branch)
		s.Git("pull", "-q", "--no-rebase", "--no-edit", "origin", branch)
		s.Push()
	}
	requireNothingToRewrite(w, s)
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Merge"})
	require.NoError(t, err)
	assert.Equal(t, "Requested by @ivy-dev in Slack; holds commits by Maya", w.Repo.Pulls()[pull.Number-1].Body)
}

func TestForksCommitsPassOnlyAtTheTipThatWasGranted(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		fork := w.NewCheckout(doortest.Identity("Kim", "kim@example.com"))
		fork.Git("clone", "-q", w.Repo.Dir, ".")
		fork.Git("checkout", "-q", "-b", "idea")
		idea := fork.Commit("Idea")
		pull, err := w.Repo.OpenForkPull("kim", fork.Dir, "idea", "main", "An idea")
		require.NoError(t, err)
		head := fmt.Sprintf("refs/pull/%d/head", pull.Number)
		s := w.Sandbox("w")
		s.Commit("Work")
		s.Git("fetch", "-q", "origin", head)
		s.Git("cherry-pick", idea)
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, "copies "+idea[:12]+", which is on "+head)
		s.Fix(out)

		s.Git("merge", "-q", "--no-edit", idea)
		followGrant(w, s, s.Refused(policy.OthersCommit))
		s.Push()

		fork.Commit("Later", "--author=Maya <maya@example.com>")
		require.NoError(t, w.Repo.UpdateForkPull(pull.Number, fork.Dir))
		s.Git("pull", "-q", "--no-rebase", "--no-edit", "origin", head)
		s.Refused(policy.OthersCommit)
		requireNothingToRewrite(w, s)
	})
}

func TestGrantsAreChecked(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	other := w.Sandbox("other")
	forged := other.Commit("Forged", doortest.AsRaj)
	other.Push()
	_, err := w.Repo.OpenPull("other", "main", "Forged", "")
	require.NoError(t, err)
	s := w.Sandbox("w")
	grant := func(body string) (int, string) {
		return w.HTTP(http.MethodPost, w.AdminURL+"/v1/runs/"+string(s.ID)+"/grants", w.BotKey, []byte(body), "Content-Type", "application/json")
	}
	for body, want := range map[string]string{
		`{}`:                                             "give something to grant",
		`{"sources": ["refs/pull/*/head"]}`:              "is no source",
		`{"sources": ["refs/pull/9/head"]}`:              "is no pull request",
		`{"sources": ["refs/pull/1/head"]}`:              "with a foreign identity",
		`{"carry": ["` + forged + `"]}`:                  "with a foreign identity",
		`{"carry": ["` + strings.Repeat("1", 40) + `"]}`: "is no commit",
		`{"carry": ["` + w.Upstream("rev-parse", "main^{tree}") + `"]}`: "is no commit",
	} {
		status, answer := grant(body)
		assert.Equal(t, 4, status/100, answer)
		assert.Contains(t, answer, want, body)
	}

	// A source does not vouch for what the door recorded on it, as it is or as a copy.
	status, answer := grant(`{"sources": ["*"]}`)
	require.Equal(t, http.StatusOK, status, answer)
	var run api.Run
	require.NoError(t, json.Unmarshal([]byte(answer), &run))
	assert.Equal(t, []policy.Source{"*"}, run.Sources)
	s.Commit("Work")
	s.Git("merge", "-q", "--no-edit", "origin/other")
	assert.Contains(t, s.Refused(policy.OthersCommit), string(other.ID))
	s.Git("reset", "-q", "--hard", "HEAD^")
	s.Git("cherry-pick", forged)
	out := s.Refused(policy.OthersCommit)
	_, err = w.Bot.Rewrite(t.Context(), other.ID, api.RewriteRequest{})
	require.NoError(t, err)
	s.Fix(out)
	assert.NotContains(t, s.Push(), "warning")
}

func TestCarriedCommitDiffersOnlyWhereItCouldConflict(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	const text = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"
	w.Maya.CommitFile("old.txt", text, "Old")
	w.Maya.CommitFile("quiet.txt", "0\n", "Quiet")
	w.Maya.CommitFile("quiet.txt", "1\n", "Quiet")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.Shell("echo hers > README.md && echo 2 > quiet.txt && echo 10 >> old.txt && git commit -qam 'Hers\n\nCo-authored-by: Pat <pat@example.com>'")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w")
	w.Maya.Shell("git checkout -q main && echo theirs > README.md && echo busy > busy.txt && git mv old.txt new.txt && git add . && git commit -qm Moved && git push -q origin main")
	s.Shell("! git pull -q --rebase origin main && echo both > README.md && git add . && git rebase --continue")
	s.Push("--force")
	resolved := s.Head()

	for name, change := range map[string]string{
		"a new file":                      "echo x > extra.txt",
		"a file that only she changed":    "echo 3 > quiet.txt",
		"a file that only main changed":   "echo x > busy.txt",
		"a conflict of the run's making":  "git reset -q --hard HEAD^ && echo x > quiet.txt && git commit -qam Mine && git cherry-pick -X theirs " + resolved,
		"a conflict with main's old self": "git reset -q --hard origin/main~2 && git cherry-pick -X theirs " + s.StartTip.String() + " && echo x > quiet.txt",
	} {
		s.Git("reset", "-q", "--hard", resolved)
		s.Shell(change + " && git add . && git commit -q --amend --no-edit")
		assert.Contains(t, s.Refused(policy.OthersCommit, "--force"), "but changes it", name)
	}
	s.Git("reset", "-q", "--hard", resolved)
	s.Git("commit", "-q", "--amend", "-m", "Hers")
	assert.Contains(t, s.Refused(policy.OthersCommit, "--force"), "but changes it", "without her co-author")
}

func TestChangeToAStartCommitBecomesTheRunsOwn(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		startBranch(w, "Hers")
		s := w.Sandbox("w")
		advanceMain(w, s)
		s.Shell("git rebase -q origin/main && echo x > extra.txt && git add . && git commit -q --amend --no-edit")
		s.Commit("Later")
		tree := s.Git("rev-parse", "HEAD^{tree}")
		s.Fix(s.Refused(policy.OthersCommit, "--force"))
		s.Push("--force")
		assert.Equal(t, tree, w.Upstream("rev-parse", "w^{tree}"))
		assert.Equal(t, []string{"ivy-dev", "Later.txt", "ivy-dev", "extra.txt", "Maya", "Hers.txt"},
			strings.Fields(w.Upstream("log", "--format=%an", "--name-only", "main..w")))
	})
}

func TestRegeneratedTableKeepsItsPatch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {carried: same-patch}")
	table := func(step int) string {
		var rows strings.Builder
		for i := range 30000 {
			fmt.Fprintf(&rows, "%9d\n", i*step%30011)
		}
		return rows.String()
	}
	w.Maya.CommitFile("table.txt", table(7), "Table")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.CommitFile("table.txt", table(11), "Regenerate")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.Sandbox("w")
	for range 4 {
		advanceMain(w, s)
		s.Git("rebase", "-q", "origin/main")
		s.Push("--force")
	}
}

func TestTrailersThatVouchAreJudged(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {coauthors: ["Claude* <noreply@anthropic.com>"]}`)
	s := w.Sandbox("w")
	for i, line := range []string{
		"Signed-off-by: Maya <maya@example.com>", "reviewed-by : Maya", "* Tested by: Maya <maya@example.com>",
		"Signed-off-by: Claude <noreply@anthropic.com>", "Co-authored-by: Claude <maya@example.com>",
		"Co-authored-by: Maya <noreply@anthropic.com>", "Co-authored-by: Claude maya@example.com <noreply@anthropic.com>",
	} {
		s.Commit(fmt.Sprintf("Work%d\n\n%s", i, line))
		s.Fix(s.Refused(policy.ForeignTrailer))
	}
	s.Commit("Fine\n\nTested by: running it\nFixes: #12\nCo-Authored-By: Claude Opus 4.5 <noreply@anthropic.com>", "--signoff")
	s.Push()
	body := "Co-authored-by: Claude <noreply@anthropic.com>\nApproved-by: Maya <maya@example.com>\n"
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work", Body: &body})
	require.NoError(t, err)
	assert.Equal(t, "Requested by @ivy-dev in Slack\n\nCo-authored-by: Claude <noreply@anthropic.com>\n", w.Repo.Pulls()[0].Body)

	w.Start("policy: {trailer_keys: [Helped-by]}")
	s.Commit("Signed\n\nSigned-off-by: Maya <maya@example.com>")
	s.Push()
	s.Commit("Helped\n\nHelped-by: Maya <maya@example.com>")
	assert.Contains(t, s.Refused(policy.ForeignTrailer), `has the Helped-by "Maya <maya@example.com>"`)
}

func TestObservedFieldIsOnlyAudited(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: observe, trailer: record}")
	s := w.Sandbox("w")
	s.Commit("Work", doortest.AsRaj)
	s.Push()
	record := w.Last(api.KindPush)
	assert.Equal(t, policy.Observed, record.Verdict)
	assert.True(t, record.Findings[0].Observed)
	assert.Equal(t, 1.0, w.Metric(`gitdoor_foreign_identities_total{action="observed",field="author"}`))
	s.Refused(policy.DefaultBranch, "origin", "HEAD:main")

	s.Git("commit", "-q", "--amend", "-m", "Work\n\nAcked-by: Pat <pat@example.com>")
	s.Push("--force")
	result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "1 of 1 commit cleared of foreign trailers", result.Summary)
	assert.Equal(t, "Raj Work", w.Upstream("log", "--format=%an %B", "main..w"))

	s.Shell("git fetch -q && git reset -q --hard origin/w")
	s.Commit("More", doortest.AsRaj)
	s.Push()
	s.End()
	w.Sandbox("w")
}

func TestFixLeavesARecordOfWhomItReplaced(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	forged := s.Commit("Work", doortest.AsRaj)
	for _, query := range []string{"", "&fix=true"} {
		status, answer := w.HTTP(http.MethodPost, w.URL+api.CheckPath+"?tip="+forged+query, s.Token, s.Pack(forged, "^origin/main"))
		require.Equal(t, http.StatusOK, status, answer)
	}
	records := w.Records(api.AuditFilter{Kind: api.KindFix})
	require.Len(t, records, 1)
	assert.Equal(t, "Raj", records[0].Findings[0].Name)
	assert.Equal(t, forged, records[0].Rewritten[0].Old.String())
}

func mustParse(t *testing.T, text string) oid.ID {
	t.Helper()
	id, err := oid.Parse(text)
	require.NoError(t, err)
	return id
}

func TestHintSavesWhatTheRunPutIntoACopyBeforeDroppingIt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "topic")
	hers := w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "topic")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Shell("git cherry-pick " + hers + " && echo x > Mine.txt && git add . && git commit -q --amend --no-edit")
	s.Fix(s.Refused(policy.OthersCommit))
	s.Push()
	assert.Equal(t, []string{"ivy-dev", "Mine.txt", "ivy-dev", "Work.txt"},
		strings.Fields(w.Upstream("log", "--format=%an", "--name-only", "main..w")))

	// Undoing this merge would take the run's own commit out with hers.
	s.Git("checkout", "-q", "--detach", hers)
	side := s.Commit("Side")
	s.Shell("git checkout -q w && git merge -q --no-edit " + side)
	s.Fix(s.Refused(policy.OthersCommit))
	s.Push()
	assert.Equal(t, "Mine.txt\nREADME.md\nSide.txt\nWork.txt", w.Upstream("ls-tree", "--name-only", "w"))

	// A root commit has no parent to go back to.
	s.Shell("git reset -q --hard origin/main && echo x > Root.txt && git add . && git commit -q --amend --no-edit")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push("--force")
	assert.Equal(t, "ivy-dev\n\nRoot.txt", w.Upstream("log", "--format=%an", "--name-only", "main..w"))
}

func TestBackportsOfAnImportFindTheirOriginals(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := onRelease(w)
	w.Maya.Shell("for n in $(seq 20); do echo $n > $n && git add . && git commit -qm Import --date=@1700000000; done")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Shell("git fetch -q && git cherry-pick origin/main~2..origin/main")
	s.Push()
	assert.Equal(t, w.Tip("main"), w.Last(api.KindPush).Carried[1].Original.String())
}
