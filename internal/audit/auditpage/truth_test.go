package auditpage_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// reviewer is a person with a browser, at one door.
type reviewer struct {
	*browser
	w *doortest.World
}

func (r reviewer) open(path string) string { return r.read(r.w.AdminURL + path) }

func (r reviewer) after(step chromedp.Action[chromedp.Void]) string {
	r.t.Helper()
	_, err := chromedp.RunResponse(r.ctx, step)
	require.NoError(r.t, err)
	return strings.Join(strings.Fields(eval[string](r.browser, `document.querySelector('main').innerText`)), " ")
}

func (r reviewer) click(words string) string {
	r.t.Helper()
	address := eval[string](r.browser,
		fmt.Sprintf(`[...document.links].find(a => a.innerText.startsWith(%q))?.href ?? ''`, words))
	require.NotEmpty(r.t, address, "there is no link %q", words)
	return r.read(address)
}

func (r reviewer) search(text string) string {
	r.t.Helper()
	r.open("/audit")
	return r.after(chromedp.SendKeys(chromedp.CSS("#q"), text+kb.Enter))
}

// checkedOverview has the door check GitHub, and reads the overview.
func (r reviewer) checkedOverview() string {
	r.open("/audit/upstream/check")
	return r.open("/audit")
}

func (r reviewer) isGreen() bool {
	return eval[bool](r.browser, `document.querySelector('.alarm.accepted') != null`)
}

func squashByButton(w *doortest.World, from, into policy.Branch) {
	pull, err := w.Repo.OpenPull(from, into, "Work", "")
	require.NoError(w.T, err)
	_, err = w.Repo.MergePull(pull.Number, fakegithub.Squash, "maya")
	require.NoError(w.T, err)
}

func forge(w *doortest.World, branch policy.Branch) (s *doortest.Sandbox, commit string) {
	s = w.Sandbox(branch)
	// With one author, one second and one file, a commit would pass for a copy of the one before.
	commit = s.CommitFile(string(s.ID), string(s.ID)+"\n", "Work on "+string(branch), doortest.AsRaj)
	s.Push()
	return s, commit
}

func TestPageClaimsOnlyWhatWasCheckedInChromium(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	for name, test := range map[string]func(*testing.T, func(...string) reviewer){
		"a rewritten commit is merged":         oldCommitIsMerged,
		"a squash goes on to main":             squashGoesOn,
		"a backport is squashed":               backportIsSquashed,
		"a squash is backported":               squashIsBackported,
		"the store is restored":                storeIsRestored,
		"a merge replaces the committer":       committerIsReplaced,
		"an observed author is merged":         observedIsMerged,
		"a branch's name is used again":        nameIsUsedAgain,
		"searches and filters":                 searchesAndFilters,
		"a secret, a freeze and many refusals": refusalsShow,
	} {
		t.Run(name, func(t *testing.T) {
			b.t = t
			test(t, func(config ...string) reviewer {
				r := reviewer{b, doortest.New(t, config...)}
				b.signIn(r.w)
				return r
			})
		})
	}
}

const byRaj = " author Raj <raj@example.com> "

func oldCommitIsMerged(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	s, forged := forge(r.w, "w")
	r.w.Maya.Git("fetch", "-q")
	_, err := r.w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Regexp(t, `No foreign identity .* last checked at 20\d\d-`, r.checkedOverview())
	assert.True(t, r.isGreen())

	r.w.Maya.Shell("git merge -q --no-ff --no-edit " + forged + " && git push -q origin main main:release")
	assert.Contains(t, r.click("Check now"), forged[:12]+" acme/api main release"+byRaj+"escaped")
	assert.Contains(t, r.open("/audit?commit="+forged), "On GitHub main release")

	_, err = r.w.OnCall.Acknowledge(t.Context(), s.ID, api.Acknowledge{Reason: "Seen"})
	require.NoError(t, err)
	r.w.Start(doortest.RecordAll)
	r.signIn(r.w)
	assert.Regexp(t, "last checked at .*main release"+byRaj+"escaped, and acknowledged", r.checkedOverview())
	assert.False(t, r.isGreen())
	assert.Contains(t, r.click("1 escaped commit"), forged[:12]+" acknowledged")

	r.w.Maya.Shell("git reset -q --hard HEAD^ && git push -qf origin main main:release")
	assert.Contains(t, r.checkedOverview(), "No foreign identity that the door let through was on a branch")
	r.w.Repo.SetInstalled(false)
	assert.Regexp(t, "not been fully checked.*The last check failed for acme/api", r.checkedOverview())
	assert.False(t, r.isGreen())
}

func squashGoesOn(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	r.w.Maya.Git("push", "-q", "origin", "main:develop")
	s, forged := forge(r.w, "w")
	squashByButton(r.w, "w", "develop")
	assert.Regexp(t, "1 commit escaped.*acme/api develop author.*acme/api develop w author", r.checkedOverview())
	_, err := r.w.OnCall.Acknowledge(t.Context(), s.ID, api.Acknowledge{Reason: "It is only on develop"})
	require.NoError(t, err)

	squashByButton(r.w, "develop", "main")
	assert.Regexp(t, "1 commit escaped.*"+forged[:12]+" acme/api main author.*acme/api main develop w author",
		r.checkedOverview())
}

func backportIsSquashed(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	_, forged := forge(r.w, "w")
	r.w.Maya.Shell("git fetch -q && git checkout -q -b p && git cherry-pick -x " + forged + " && git commit -q --amend -m Other && git push -q origin p :w")
	squashByButton(r.w, "p", "main")
	r.w.Maya.Git("push", "-q", "origin", ":p")
	r.checkedOverview()
	assert.False(t, r.isGreen())
	assert.Regexp(t, forged[:7]+".* main", r.open("/audit/upstream"))
}

func squashIsBackported(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	r.w.Maya.Git("push", "-q", "origin", "main:develop")
	_, forged := forge(r.w, "w")
	squashByButton(r.w, "w", "develop")
	r.w.Maya.Shell("git fetch -q && git cherry-pick -x origin/develop && git push -q origin main :w :develop")
	r.checkedOverview()
	assert.Regexp(t, forged[:7]+".* main", r.open("/audit/upstream"))
}

func storeIsRestored(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	backup := filepath.Join(t.TempDir(), "backup.db")
	require.NoError(t, store.Backup(t.Context(), store.Options{DataDir: r.w.DataDir}, backup))
	forge(r.w, "w")
	require.NoError(t, r.w.Stop())
	r.w.Maya.Shell("cd " + r.w.DataDir + " && rm -f gitdoor.db* && cp " + backup + " gitdoor.db")
	r.w.Start(doortest.RecordAll)
	r.signIn(r.w)
	assert.Contains(t, r.open("/audit/unrewritten"), "restored from a backup")
	s, err := store.OpenExisting(t.Context(), store.Options{DataDir: r.w.DataDir})
	require.NoError(t, err)
	defer s.Close()
	_, err = prune.Run(t.Context(), s, prune.Options{Before: time.Now()})
	require.NoError(t, err)
	assert.Contains(t, r.checkedOverview(), "not been fully checked")
	assert.False(t, r.isGreen())
}

func committerIsReplaced(t *testing.T, start func(...string) reviewer) {
	r := start(doortest.RecordAll)
	s := r.w.Sandbox("w")
	s.With("GIT_COMMITTER_NAME=Raj", "GIT_COMMITTER_EMAIL=raj@example.com").Commit("Work")
	s.Push()
	r.checkedOverview()
	assert.False(t, r.isGreen())
	squashByButton(r.w, "w", "main")
	r.w.Maya.Git("push", "-q", "origin", ":w")
	assert.Contains(t, r.checkedOverview(), "No foreign identity")
}

func observedIsMerged(t *testing.T, start func(...string) reviewer) {
	r := start("policy: {author: observe}")
	s, forged := forge(r.w, "w")
	r.open("/audit")
	assert.False(t, r.isGreen(), "nothing has looked for the commit yet")
	squashByButton(r.w, "w", "main")
	require.NoError(t, r.w.Repo.DeleteBranch("w", "maya"))
	row := forged[:12] + " acme/api main author (only observed) Raj <raj@example.com> only observed"
	assert.Contains(t, r.checkedOverview(), row)
	assert.False(t, r.isGreen())
	assert.Contains(t, r.open("/audit/runs/"+string(s.ID)), row)
}

func nameIsUsedAgain(t *testing.T, start func(...string) reviewer) {
	r := start()
	work := func(message string) (*doortest.Sandbox, string) {
		s := r.w.Sandbox("w")
		commit := s.Commit(message)
		s.Push()
		return s, commit
	}
	abandoned, dropped := work("Abandoned")
	abandoned.End()
	require.NoError(t, r.w.Repo.DeleteBranch("w", "maya"))
	first, shipped := work("First")
	pull, err := r.w.Bot.PullRequest(t.Context(), first.ID, api.PullRequestRequest{Title: "First"})
	require.NoError(t, err)
	first.End()
	_, err = r.w.Repo.MergePull(pull.Number, fakegithub.Merge, "maya")
	require.NoError(t, err)
	second, later := work("Second")

	assert.Contains(t, r.open("/audit?commit="+shipped), "pull request "+pull.URL)
	for _, path := range []string{"?commit=" + dropped, "?commit=" + later, "/runs/" + string(second.ID)} {
		assert.Contains(t, r.open("/audit"+path), "request none through the door", path)
	}
}

func searchesAndFilters(t *testing.T, start func(...string) reviewer) {
	r := start()
	s := r.w.Sandbox("fix/retry")
	commit := s.Commit("Work")
	s.Push()
	freeze, err := r.w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "A drill"})
	require.NoError(t, err)
	require.NoError(t, r.w.OnCall.Unfreeze(t.Context(), freeze.ID))

	assert.Contains(t, r.search("commit "+commit+" (HEAD -> w)"), "Pushed, and GitHub took it")
	for typed, want := range map[string]string{
		"https://github.com/acme/api/tree/" + commit:                  "Pushed, and GitHub took it",
		"github.com/acme/api/blob/" + commit + "/README.md#L1":        "Pushed, and GitHub took it",
		"acme/api@" + commit[:7]:                                      "Pushed, and GitHub took it",
		strings.ToUpper(string(freeze.ID)):                            "Freeze put in force",
		r.w.AdminURL + "/audit/runs/" + string(s.ID):                  "Timeline",
		"https://door.example/audit?kind=freeze":                      "2 records",
		"https://door.example/v1/runs/" + string(s.ID) + "/actions?x": "Timeline",
		"fix/rerty": "a branch fix/rerty. Did you mean fix/retry?",
	} {
		assert.Contains(t, r.open("/audit/search?q="+url.QueryEscape(typed)), want, typed)
	}
	for filter, right := range map[string]string{
		"requester=slack:uivy":                 "requester slack:UIVY",
		"run=" + strings.ToUpper(string(s.ID)): "run " + string(s.ID),
		"repo=acme/apo":                        "repo acme/api",
		"branch=Fix/Retry":                     "branch fix/retry",
	} {
		assert.Contains(t, r.open("/audit?"+filter),
			"searched for "+strings.Replace(filter, "=", " ", 1)+".")
		assert.Contains(t, r.click(right), "Pushed")
	}
	r.open("/audit?kind=push")
	assert.Contains(t, r.after(chromedp.SendKeys(chromedp.CSS("[name=until]"), "now"+kb.Enter)), "1 record")

	tomorrow := time.Now().UTC().AddDate(0, 0, 1).Format(time.DateOnly)
	assert.Contains(t, r.open("/audit?kind=read&since="+tomorrow), "leaves out runs that read it earlier")
	assert.Contains(t, r.click("kind read"), "Repository read")
}

func refusalsShow(t *testing.T, start func(...string) reviewer) {
	r := start()
	s := r.w.Sandbox("w")
	timeline := "/audit/runs/" + string(s.ID)
	leak := s.CommitFile("settings.ini", "token = ghp_"+rand.Text()+"a1b2c3d4e5\n", "Configure")
	s.Refused(policy.DefaultBranch, "origin", "w:main")
	assert.Contains(t, r.open(timeline), "secret github-pat at settings.ini:1 of "+leak[:12])
	s.Git("push", "-q", r.w.Repo.Dir, "w:refs/heads/by-hand")
	story := r.open("/audit?commit=" + leak)
	assert.Regexp(t, "the door did not forward this push.*On GitHub not checked", story)
	assert.NotContains(t, story, "never left")

	_, err := r.w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "A leak"})
	require.NoError(t, err)
	comment := func() {
		status, _ := r.w.HTTP(http.MethodPost, r.w.URL+"/api/v3/repos/acme/api/issues/1/comments", s.Token, []byte(`{}`))
		require.GreaterOrEqual(t, status, http.StatusBadRequest)
	}
	comment()
	assert.Regexp(t, "This run is frozen.*A leak.*GitHub API call refused refused frozen.*issues/1/comments",
		r.open(timeline))
	assert.NotContains(t, r.open("/audit?verdict=refused"), "At least")

	for range 400 {
		comment()
	}
	assert.Regexp(t, `At least \d+ records.*only counted`, r.open("/audit?verdict=refused"))
	r.w.Start() // The counts are stored now.
	r.signIn(r.w)
	assert.Contains(t, r.open("/audit"), "at least 1 refused")
	assert.Contains(t, r.click("code refusals-counted"), "More refusals, counted and not listed")
	assert.NotContains(t, r.open("/audit?verdict=accepted"), "At least")
}

func TestDownloadHasTheRecordsOfItsView(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addRun(1, time.Now(), pushes(3, policy.Accepted)...)
	var downloads []string
	for _, view := range []string{"/audit", "/audit?kind=push", "/audit?after=0"} {
		downloads = append(downloads, s.get(view).link("JSON Lines"))
	}
	s.addRun(2, time.Now(), pushes(2, policy.Accepted)...)
	for _, download := range downloads {
		assert.Equal(t, 3, strings.Count(string(s.get(download)), "\n"), download)
	}
	assert.Equal(t, 5, strings.Count(string(s.get("/audit/export.jsonl?kind=push")), "\n"))
}

func TestParkedWriteIsFoundByItsID(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.addRun(1, time.Now())
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		return tx.SaveAction(store.Action{Action: api.Action{ID: "act_abc", Run: run.ID, State: api.ActionParked}})
	}))
	assert.Contains(t, s.request("/audit/search?q=act_abc").Header().Get("Location"), storetest.Run(1, time.Now()).ID)
}

func TestOnlyWorkMakesTheDoorLookForEscapes(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s, forged := forge(w, "w")
	w.Maya.Git("fetch", "-q")
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	get := reader(w)
	get("/audit/upstream/check")
	get("/audit/upstream/check")

	w.GitHub.ResetRequests()
	get("/audit/upstream/check")
	assert.Zero(t, w.Count(fakegithub.REST), "while no branch moves, a check costs no REST call")

	w.Maya.Shell("git merge -q --no-ff --no-edit " + forged + " && git push -q origin main:develop")
	w.Start(doortest.RecordAll)
	awaitEscapeTo := func(branch policy.Branch) {
		require.Eventually(t, func() bool {
			run, err := w.Bot.Run(t.Context(), s.ID)
			return err == nil && len(run.Escaped) == 1 && run.Escaped[0].Branch == branch
		}, 2*time.Minute, 250*time.Millisecond)
	}
	awaitEscapeTo("develop")
	w.GitHub.ResetRequests()
	get("/audit")
	assert.Never(t, func() bool { return len(w.GitHub.Requests()) > 0 }, 3*time.Second, 100*time.Millisecond)

	w.Maya.Commit("More")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Git("fetch", "-q") // The mirror is behind, so it is refreshed.
	awaitEscapeTo("main")
}
