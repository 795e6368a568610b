package selftest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/selftest"
)

func hasLFS() bool {
	_, err := exec.LookPath("git-lfs")
	return err == nil
}

func TestEveryCheckPassesOnTheStandIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	// Nothing in the repository may lead git elsewhere, or hide the test's files.
	w.Maya.Write(".lfsconfig", "[lfs]\nurl = "+w.GitHub.GitURL+"/nowhere\nfetchexclude = *\n")
	w.Maya.Git("add", ".")
	w.Maya.CommitFile(".gitignore", "*.txt\n*.bin\n", "Ignore")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Repo.LagHead(1)
	w.options.BranchPrefix = "agent/"
	var stem string
	w.options.OnStart = func(branchStem string) { stem = branchStem }

	report := w.run()
	require.Len(t, report.Checks, len(selftest.Names()))
	for _, result := range report.Checks {
		if result.Name != "verified" && result.Name != "gh" && (result.Name != "lfs" || hasLFS()) {
			require.Equal(t, selftest.Passed, result.Status, "%+v", result)
		}
		measures := slices.Contains([]selftest.Name{"fresh-token", "activity", "head-sha"}, result.Name)
		require.Equal(t, measures, result.LagMilliseconds != nil, result.Name)
	}
	w.requireClean(report)
	require.Regexp(t, `^agent/gitdoor-selftest-\w{10}$`, stem)
	require.Equal(t, []selftest.Removal{
		{What: "pull request 1", Fate: selftest.Closed},
		{What: "branch " + stem + "-push", Fate: selftest.Deleted},
	}, report.Cleanup[:2])
	require.Len(t, w.Repo.Pulls(), 1)
	require.Equal(t, []string{"ivy-dev"}, w.Repo.Pulls()[0].Assignees)
	require.NoDirExists(t, w.options.Config.DataDir)
}

// ignoreLease makes GitHub take the pushes that match, whatever their old id.
func ignoreLease(matches func(push) bool) fault {
	return func(w *world, x *exchange) {
		if p := x.push(); matches(p) {
			x.body = strings.Replace(x.body, p.old, w.Tip(p.branch), 1)
		}
	}
}

// editAnswer replaces what matches in the answers to GET requests for a path.
func editAnswer(path, pattern, replacement string) fault {
	return func(_ *world, x *exchange) {
		if x.is("GET", path) {
			x.edit(pattern, replacement)
		}
	}
}

// ignoreMutation makes GitHub claim a change of draft state, and not make it.
func ignoreMutation(name, isDraft string) fault {
	return func(_ *world, x *exchange) {
		if strings.Contains(x.body, name) {
			x.respond(http.StatusOK, `{"data": {"`+name+`": {"pullRequest": {"isDraft": `+isDraft+`}}}}`)
		}
	}
}

func refuseAPI(path string) fault {
	return func(_ *world, x *exchange) {
		if x.is(x.Method, path) {
			x.respond(http.StatusNotFound, `{"message": "Not Found"}`)
		}
	}
}

func refuseLFS(operation string) fault {
	return func(_ *world, x *exchange) {
		if x.is("POST", "/batch$") && strings.Contains(x.body, operation) {
			x.respond(http.StatusForbidden, `{"message": "over its data quota"}`)
		}
	}
}

// freezeHead makes head.sha stay at its first value, for this long after GitHub first has another.
func freezeHead(lag time.Duration) fault {
	var mu sync.Mutex
	var changedAt time.Time
	return func(w *world, x *exchange) {
		if !x.is("GET", `/pulls/1$`) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		pull := w.Repo.Pulls()[0]
		commits := strings.Fields(w.Upstream("rev-list", "--reverse", "main.."+pull.HeadID.String()))
		if len(commits) < 3 {
			return
		}
		if changedAt.IsZero() {
			changedAt = time.Now()
		}
		if time.Since(changedAt) < lag {
			x.edit(commits[2], commits[1])
		}
	}
}

type misbehaviour struct {
	name  string
	check selftest.Name
	words string
	fault fault
}

// misbehaviours returns rounds, each for one self-test. A round is in the order of the
// checks, and no check in it needs another that fails.
func misbehaviours() [][]misbehaviour {
	return [][]misbehaviour{{
		{"never takes a new token", "fresh-token", "403 Forbidden to a new token", func(_ *world, x *exchange) {
			if x.URL.Query().Get("service") == "git-receive-pack" {
				x.respond(http.StatusForbidden, "")
			}
		}},
		{"has no fetch in version 2", "clone-v2", "git clone", func(_ *world, x *exchange) {
			if strings.Contains(x.body, "command=fetch") {
				x.respond(http.StatusBadRequest, "unknown command")
			}
		}},
		{"has no fetch in version 0", "clone-v0", "git clone", func(_ *world, x *exchange) {
			if x.is("POST", "upload-pack$") && x.Header.Get("Git-Protocol") == "" {
				x.respond(http.StatusBadRequest, "use version 2")
			}
		}},
		{"never lists a push", "activity", "does not list the push", editAnswer("/activity$", `(?s).+`, "[]")},
		{"links another author", "author", "(id 5150), not ivy-dev (id 4242)", editAnswer("/commits/", "4242", "5150")},
		{"links no committer", "committer", "links to nobody",
			editAnswer("/commits/", `"committer":\{.*?\}`, `"committer":{}`)},
		{"ignores depth", "shallow-clone", "depth is 3, not 1", func(_ *world, x *exchange) {
			x.body = strings.Replace(x.body, "deepen 1", "deepen 9", 1)
		}},
		{"ignores filters", "partial-clone", "has its blobs", func(_ *world, x *exchange) { x.dropLines("filter ") }},
		{"ignores an update's lease", "stale-lease", "took a stale update", ignoreLease(push.updates)},
		{"blocks force pushes", "rewrite", "--branch-prefix", func(w *world, x *exchange) {
			if p := x.push(); p.updates() {
				w.Repo.ForbidForcePush(p.branch)
			}
		}},
		{"assigns nobody", "assignee", "has the role write, and yet", func(_ *world, x *exchange) {
			if x.is("POST", "/assignees$") {
				x.respond(http.StatusCreated, `{"assignees": [{"login": "ivy-dev"}]}`)
			}
		}},
		{"stays ready", "back-to-draft", "as ready for review", ignoreMutation("convertPullRequestToDraft", "true")},
		{"never moves head.sha", "head-sha", "not the pushed", freezeHead(time.Hour)},
		{"has no route by id", "gh-rest", "404", refuseAPI(`/repositories/\d+/pulls/`)},
		{"names another repository", "gh-graphql", "does not show pull request 1", func(_ *world, x *exchange) {
			if strings.Contains(x.body, "SelfTestNode") {
				x.edit(`"gitdoorID":\d+`, `"gitdoorID":1`)
			}
		}},
		{"takes no comment", "gh-comment", "GitHub says", refuseAPI("/comments$")},
		{"has no storage", "gh-archive", "storage answered 404", refuseAPI("/api-storage/")},
		{"refuses uploads", "lfs", "over its data quota", refuseLFS("upload")},
	}, {
		{"names another pusher", "activity", "(id 5150) pushed", editAnswer("/activity$", "900001", "5150")},
		{"cannot deepen", "shallow-clone", "depth is 1, not 2", func(_ *world, x *exchange) {
			x.dropLines("deepen-relative")
		}},
		{"ignores a deletion's lease", "stale-lease", "took a stale deletion", ignoreLease(push.deletes)},
		{"stays a draft", "ready", "as a draft", ignoreMutation("markPullRequestReadyForReview", "false")},
		{"refuses downloads", "lfs", "download: git checkout", refuseLFS("download")},
	}, {
		{"takes the bot for a person", "activity", "for a person", editAnswer("/activity$", `"Bot"`, `"User"`)},
		{"refuses any update", "stale-lease", "refused the right lease too", func(_ *world, x *exchange) {
			if x.push().updates() {
				x.refusePush("protected branch hook declined")
			}
		}},
		{"ignores draft", "draft", "as ready for review", func(_ *world, x *exchange) {
			x.body = strings.Replace(x.body, `"draft":true`, `"draft":false`, 1)
		}},
	}, {
		{"drops a push that it took", "push", "GitHub lists nothing for the branch", func(_ *world, x *exchange) {
			if p := x.push(); p.creates() {
				x.report("ok %s", p.branch.Ref())
			}
		}},
	}}
}

func TestEachCheckFailsOnAGitHubThatMisbehaves(t *testing.T) {
	t.Parallel()
	covered := map[selftest.Name]bool{"verified": true, "gh": true} // these need a key or gh, and have tests of their own
	for i, round := range misbehaviours() {
		for _, m := range round {
			covered[m.check] = true
		}
		t.Run(fmt.Sprint("round ", i+1), func(t *testing.T) {
			t.Parallel()
			runRound(t, slices.DeleteFunc(round, func(m misbehaviour) bool { return m.check == "lfs" && !hasLFS() }))
		})
	}
	for _, name := range selftest.Names() {
		require.True(t, covered[name], "%s needs a misbehaviour", name)
	}
}

// runRound keeps one misbehaviour in force at a time, until its check has ended.
func runRound(t *testing.T, round []misbehaviour) {
	var current atomic.Int32
	w := newWorld(t, func(w *world, x *exchange) {
		if i := int(current.Load()); i < len(round) {
			round[i].fault(w, x)
		}
	})
	var names []selftest.Name
	for _, m := range round {
		names = append(names, m.check)
	}
	w.options.MaxLag = 100 * time.Millisecond
	w.options.OnResult = func(result selftest.Result) {
		if slices.Contains(names, result.Name) {
			current.Add(1)
		}
	}
	report := w.run(names...)
	for _, m := range round {
		t.Run(m.name, func(t *testing.T) { requireResult(t, report, m.check, selftest.Failed, m.words) })
	}
	require.Equal(t, len(report.Checks)-len(round), report.Count(selftest.Passed), "%+v", report.Checks)
	w.requireClean(report)
}

func TestAWrongNoreplyDomainFailsBothIdentities(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	w.options.Config.GitHub.NoreplyDomain = "users.noreply.example.com"
	report := w.run("author", "committer")
	requireResult(t, report, "author", selftest.Failed, "4242+ivy-dev@users.noreply.example.com links to nobody")
	requireResult(t, report, "committer", selftest.Failed, "compare github.noreply_domain")
}

func TestLagsAreMeasured(t *testing.T) {
	t.Parallel()
	var tokenTries, activityTries atomic.Int32
	slowHead := freezeHead(10100 * time.Millisecond)
	w := newWorld(t, func(w *world, x *exchange) {
		switch {
		case x.URL.Query().Get("service") == "git-receive-pack" && tokenTries.Add(1) == 1:
			x.respond(http.StatusUnauthorized, "")
		case x.is("GET", "/activity$") && activityTries.Add(1) <= 2:
			x.respond(http.StatusOK, "[]")
		default:
			slowHead(w, x)
		}
	})
	report := w.run("fresh-token", "activity", "head-sha")
	requireResult(t, report, "fresh-token", selftest.Passed, "on try 2")
	requireResult(t, report, "activity", selftest.Passed, "gitdoor-demo[bot] pushed")
	require.GreaterOrEqual(t, *resultOf(t, report, "activity").LagMilliseconds, int64(150))
	requireResult(t, report, "head-sha", selftest.Failed, "later than the 10s that the door waits")
	require.GreaterOrEqual(t, *resultOf(t, report, "head-sha").LagMilliseconds, int64(10000))
}

func TestChecksThatCannotBeMadeAreSkipped(t *testing.T) {
	w := newWorld(t, nil)
	w.options.Login = "raj"
	w.Repo.SetRole("raj", "none")
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	onlyGit := t.TempDir()
	require.NoError(t, os.Symlink(git, filepath.Join(onlyGit, "git")))
	t.Setenv("PATH", onlyGit)

	report := w.run("assignee", "lfs")
	requireResult(t, report, "assignee", selftest.Skipped, "raj, who has no write access")
	requireResult(t, report, "lfs", selftest.Skipped, "git-lfs is not installed")
	require.Zero(t, report.Count(selftest.Failed))
}

func TestTheReportHoldsNoSecretThatGitHubEchoes(t *testing.T) {
	t.Parallel()
	var credential atomic.Value
	w := newWorld(t, func(_ *world, x *exchange) {
		if x.push().creates() {
			header := x.Header.Get("Authorization")
			credential.Store(strings.TrimPrefix(header, "Basic "))
			_, token, _ := x.BasicAuth()
			x.refusePush("echo " + header + " " + token + " https://storage.invalid/a?signature=SIGNED")
		}
	})
	report := w.run("author")
	requireResult(t, report, "push", selftest.Failed, "echo Basic [redacted] [redacted]")
	requireResult(t, report, "author", selftest.Skipped, "it needs push")
	require.Empty(t, report.Cleanup)
	text, err := json.Marshal(report)
	require.NoError(t, err)
	for _, secret := range append(w.GitHub.Tokens(), credential.Load().(string)) {
		require.NotContains(t, string(text), secret[40:60])
	}
	require.NotContains(t, string(text), "SIGNED")
}

func TestNothingIsWrittenToARepositoryThatWillNotDo(t *testing.T) {
	t.Parallel()
	var writes atomic.Int32
	w := newWorld(t, func(_ *world, x *exchange) {
		if x.is("POST", "receive-pack$|/pulls$") {
			writes.Add(1)
		}
	})
	_, err := w.GitHub.AddRepo("acme/empty")
	require.NoError(t, err)
	renamed, _ := w.AddRepo("acme/scratch")
	renamed.Rename("acme/production")
	for words, change := range map[string]func(*selftest.Options){
		"no repository acme/typo":          func(o *selftest.Options) { o.Repo = "acme/typo" },
		"acme/empty is empty":              func(o *selftest.Options) { o.Repo = "acme/empty" },
		"is now called acme/production":    func(o *selftest.Options) { o.Repo = "acme/scratch" },
		"no user with the login ivy-typo":  func(o *selftest.Options) { o.Login = "ivy-typo" },
		"give a person's login":            func(o *selftest.Options) { o.Login = "acme" },
		"the branch prefix cannot be used": func(o *selftest.Options) { o.BranchPrefix = "a b/" },
	} {
		options := w.options
		change(&options)
		_, err := selftest.Run(t.Context(), options)
		require.ErrorContains(t, err, words)
	}
	require.Zero(t, writes.Load())
}
