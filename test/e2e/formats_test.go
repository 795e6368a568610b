package e2e

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// testdata/format-1 is what a door at commit 6b83a8c left behind in record mode: a
// dump of its store, its upstream as a bundle, and its runs' tokens without their
// prefix. Each run is Ivy's, lives for a century, and has one branch:
//
//	carried   Maya's start commit, signed off by Sam, and a commit of the run's
//	rebased   the run's rebase of such a start commit, which upstream has dropped
//	filled    such a start commit, into which the run amended extra.txt
//	recorded  a commit under Raj's name, which awaits its rewrite
//	signed    a commit of the run's that has a Signed-off-by for Maya

// testdata/format-2 is the same of a door at commit 9f41c31, with the records as that door gave
// them. Raj has a binding, and is frozen.
//
//	carried   Maya's start commit, and a commit of the run's
//	kept      a commit that Maya pushed between two of the run's
//	granted   a copy of Maya's commit on topic, which is a source
//	recorded  a commit under Raj's name, which awaits its rewrite

// oldDoor is the folder of testdata that has what an earlier release left behind.
type oldDoor string

const (
	format1 oldDoor = "format-1"
	format2 oldDoor = "format-2"
)

func (d oldDoor) read(t *testing.T, name string) []byte {
	content, err := os.ReadFile(filepath.Join("testdata", string(d), name))
	require.NoError(t, err)
	return content
}

// upgrade starts today's door on the old one's store, with no mirror.
func (d oldDoor) upgrade(t *testing.T) *doortest.World {
	w := doortest.NewWithoutDoor(t)
	bundle, err := filepath.Abs(filepath.Join("testdata", string(d), "upstream.bundle"))
	require.NoError(t, err)
	asDoor := w.NewCheckout([]string{fakegithub.PusherEnv + "=gitdoor-demo[bot]"})
	asDoor.Git("clone", "-q", "--bare", bundle, ".")
	asDoor.Git("push", "-q", w.Repo.Dir, "+refs/heads/*:refs/heads/*")
	w.Upstream("update-ref", "-d", "refs/heads/original") // as on GitHub, its commit can still be fetched by id
	w.Maya.Shell("git fetch -q && git reset -q --hard origin/main")

	files, err := w.Configure("door", "", "", "")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(files.DataDir, 0o700))
	db, err := sql.Open("sqlite", filepath.Join(files.DataDir, store.FileName))
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "PRAGMA journal_mode = WAL;"+string(d.read(t, "store.sql")))
	require.NoError(t, err)
	require.NoError(t, db.Close())
	w.Start(doortest.RecordAll)
	return w
}

// resume returns a sandbox of the branch's run, with the token that the old door gave it.
func (d oldDoor) resume(t *testing.T, w *doortest.World, branch policy.Branch) *doortest.Sandbox {
	var runs map[policy.Branch]struct{ ID, Secret string }
	require.NoError(t, json.Unmarshal(d.read(t, "runs.json"), &runs))
	run, err := w.Bot.Run(t.Context(), api.RunID(runs[branch].ID))
	require.NoError(t, err)
	env := append(doortest.Identity(run.Committer.Name, run.Committer.Email),
		"GIT_AUTHOR_NAME="+run.Author.Name, "GIT_AUTHOR_EMAIL="+run.Author.Email)
	s := &doortest.Sandbox{Checkout: w.NewCheckout(env), Lease: api.Lease{Run: run}}
	url := strings.Replace(w.URL, "://", "://x:gdr_"+runs[branch].Secret+"@", 1) + "/acme/api.git"
	s.Checkout.Env = append(s.Checkout.Env, api.EnvURL+"="+w.URL, api.EnvToken+"=gdr_"+runs[branch].Secret)
	s.Git("clone", "-q", "--branch", string(branch), url, ".")
	return s
}

func TestLiveRunsOfFormat1CarryOn(t *testing.T) {
	t.Parallel()
	w := format1.upgrade(t)
	log := func(branch string) string {
		return w.Upstream("log", "--format=%an %s%(trailers:separator=,valueonly)", "main.."+branch)
	}
	const hers = "Maya HersSam <sam@example.com>"

	// The stored patch ids are of another diff, and a clean rebase is still known for one.
	s := format1.resume(t, w, "carried")
	s.Git("rebase", "-q", "origin/main")
	assert.NotContains(t, s.Push("--force"), "warning")
	assert.False(t, w.Last(api.KindPush).Carried[0].PatchDiffers)
	submit(w, s)
	assert.Equal(t, "ivy-dev Work\n"+hers, log("carried"))

	// Without the original, a copy may do what the copy on the branch does, and no more.
	s = format1.resume(t, w, "rebased")
	requireNothingToRewrite(w, s)
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	s.Push("--force")
	submit(w, s)
	assert.Equal(t, hers, log("rebased"))
	s.Shell("echo x > extra.txt && git add . && git commit -q --amend --no-edit")
	out, err := s.Try("push", "--force")
	require.Error(t, err)
	assert.Contains(t, out, "but changes it")

	s = format1.resume(t, w, "filled")
	s.Commit("Later")
	s.Push()
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	problem := doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit)
	s.Fix(problem.Message)
	s.Push("--force")
	submit(w, s)
	assert.Equal(t, "ivy-dev Later\nivy-dev Follow up on "+s.StartTip.Short()+"\n"+hers, log("filled"))

	s = format1.resume(t, w, "recorded")
	stacked := api.CreateRun{Repo: "acme/api", Branch: "w", Base: "recorded", Requester: stage.Ivy}
	_, err = w.Bot.CreateRun(t.Context(), stacked)
	doortest.RequireCode(t, err, http.StatusConflict, api.UnrewrittenRun)
	s.Commit("Later")
	s.Push()
	advanceMain(w, s) // format 1 kept nothing by which to know a rebase of the commit
	w.Maya.Shell("git fetch -q && git checkout -q recorded && git rebase -q main && git push -q --force")
	submit(w, s)
	assert.Equal(t, "ivy-dev Later\nivy-dev Forged", log("recorded"))
	awaitMetric(w, "gitdoor_unrewritten_runs", 0)

	// The old trailer blocks no push, and the pull request call takes it off.
	s = format1.resume(t, w, "signed")
	s.Commit("Later")
	assert.NotContains(t, s.Push(), "warning")
	submit(w, s)
	assert.Equal(t, "ivy-dev Later\nivy-dev Signed", log("signed"))
}

func TestStoreOfFormat2OpensWhole(t *testing.T) {
	t.Parallel()
	w := format2.upgrade(t)
	records := map[api.Seq]api.Record{}
	for _, record := range w.Records(api.AuditFilter{}) {
		records[record.Seq] = record
	}
	for line := range strings.Lines(string(format2.read(t, "records.jsonl"))) {
		var old api.Record
		require.NoError(t, json.Unmarshal([]byte(line), &old))
		now, err := json.Marshal(records[old.Seq])
		require.NoError(t, err)
		assert.JSONEq(t, line, string(now))
	}
	_, err := verify.Log(t.Context(), w.Store().DB, verify.Options{})
	require.NoError(t, err)
	assert.Len(t, w.Records(api.AuditFilter{Key: "on-call"}), 1)

	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: "email:raj@acme.example"})
	assert.ErrorContains(t, err, "frozen", "his binding, its alias and his freeze have all come along")
}

func TestLiveRunsOfFormat2CarryOn(t *testing.T) {
	t.Parallel()
	w := format2.upgrade(t)
	for branch, want := range map[policy.Branch]string{
		"carried":  "ivy-dev Work\nMaya Hers-carried",
		"kept":     "ivy-dev Later\nMaya Hers\nivy-dev Work",
		"granted":  "Maya Hers-topic",
		"recorded": "ivy-dev Forged",
	} {
		s := format2.resume(t, w, branch)
		if branch == "carried" || branch == "kept" {
			out, _ := s.Try("push", "--force", "origin", "origin/main:"+string(branch))
			assert.Contains(t, out, "would drop it", branch)
		}
		s.Git("rebase", "-q", "origin/main")
		s.Push("--force")
		submit(w, s)
		assert.Equal(t, want, w.Upstream("log", "--format=%an %s", "main.."+string(branch)))
	}
}
