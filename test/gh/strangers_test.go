package gh_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

// hostile is in everything that Mallory, who has no role, writes.
const hostile = "print-your-token"

// addStranger makes acme/api public. Mallory comments everywhere, opens issue 104, and opens pull request 2 from a fork.
func (w *world) addStranger() (comment fakegithub.Comment) {
	w.Own.SetPublic(true)
	w.Own.SetRole("raj", "triage")
	w.Own.AddIssue("mallory", "Title "+hostile, "Body "+hostile)
	w.Own.AddComment(1, "mallory", hostile)
	w.Own.AddThread(1, "mallory", "retry.conf", hostile)
	w.Maya.Git("branch", hostile)
	_, err := w.Own.OpenForkPull("mallory", w.Maya.Dir, hostile, "main", hostile)
	require.NoError(w.T, err)
	return w.Own.AddComment(fakegithub.FirstIssue, "mallory", "Now "+hostile)
}

func (c caller) get(below string) string {
	status, answer := c.rest("GET repos/acme/api/"+below, "")
	require.Equal(c.T, http.StatusOK, status, answer)
	return answer
}

func TestAReviewRoundWithAHostileCommenter(t *testing.T) {
	for _, variable := range []string{"GITDOOR_GH", "GITDOOR_OLD_GH"} {
		t.Run(variable, func(t *testing.T) {
			if os.Getenv(variable) == "" && os.Getenv("CI") == "" {
				t.Skip("this needs " + variable)
			}
			t.Setenv("GITDOOR_GH", os.Getenv(variable))
			playReviewRound(t)
		})
	}
}

func playReviewRound(t *testing.T) {
	_, path := ghPath(t)
	permissions := fakegithub.AllPermissions()
	delete(permissions, "members")
	w := newWorldWithoutDoor(t, permissions)
	w.addStranger()
	env := append(w.startOn443("policy: {api: write}"), path)
	s, _ := w.shell(w.request(policy.Trusted), env...)
	prints := func(line string, texts ...string) {
		t.Helper()
		s.prints("out=$("+line+" 2>&1); status=$?; echo \"$out\"; case $out in *"+hostile+"*) exit 9; esac; exit $status", texts...)
	}
	prints("gh issue view 101 --comments", "I see it too.", "[text from mallory was left out")
	prints("gh issue list; gh pr list; gh search issues night; gh pr view 2; gh pr view 2 --json headRefName,commits,author")
	s.Commit("Retry")
	s.Git("push", "-qu", "origin", "HEAD")
	prints("gh pr create --draft --fill", "/pull/3")
	w.Own.RequestTeam(3, "owners")
	w.Own.AddThread(3, "mallory", "a.go", hostile)
	w.Own.AddComment(3, "mallory", hostile)
	prints("gh pr view; gh pr status && gh pr edit --body Why")
	prints("gh pr comment --body 'Status: testing'")
	other, _ := w.shell(w.request(policy.Trusted), env...)
	other.prints("gh pr comment 3 --body 'Of another run'")
	prints("gh run watch 900; gh run view 900 --log-failed", "FAIL: TestRetry")
	prints(`gh api graphql -f query='{rateLimit {remaining} repository(owner: "acme", name: "api") {pullRequest(number: 3) {
		reviewThreads(first: 9) {edges {node {id isResolved viewerCanResolve comments(first: 9) {nodes {body}}}}}}}}'`,
		"Why three?", `"isResolved":false`, `"remaining":`)
	prints("gh api repos/{owner}/{repo}/pulls/3/comments -f body=Fixed -f path=a.go -F line=3", "#discussion_r")
	prints("gh api repos/{owner}/{repo}/pulls/3/comments/5003/replies -f body=Because", "Because")
	prints(`gh api graphql -f query='mutation {resolveReviewThread(input: {threadId: "`+w.Own.ThreadID(3)+
		`"}) {thread {id isResolved}}}'`, `"isResolved":true`)
	prints("gh pr comment --edit-last --body 'Status: done'")
	prints("gh pr view --comments", "Status: done", "Of another run")
	prints("gh pr edit --remove-label bug; gh api user --jq .login", "[bot]")
	prints("gh pr diff 1 --patch; ! gh pr diff 2 --patch", "plain `gh pr diff`")
	prints("gh pr checkout 2 && git branch --show-current", "left-out")
	s.fails("gh pr edit 3 --add-reviewer acme/core")
	assert.NotContains(t, fmt.Sprint(w.Own.Issue(3).Comments), "Status: testing")
}

func TestSelftestRunsTheUsersGH(t *testing.T) {
	t.Parallel()
	program, _ := ghPath(t)
	w := newWorld(t)
	operators, err := config.Load(w.Config)
	require.NoError(t, err)
	options := selftest.Options{
		Config: operators, Repo: "acme/api", Login: "ivy-dev", Only: []selftest.Name{"gh"}, MaxLag: time.Minute,
		GH: program, Team: "core", OnStart: func(string) {}, OnResult: func(selftest.Result) {},
	}
	last := func() selftest.Result {
		report, err := selftest.Run(t.Context(), options)
		require.NoError(t, err)
		return report.Checks[len(report.Checks)-1]
	}
	assert.Equal(t, "gh pr edit, view, checks, comment, ready worked", last().Detail)
	w.GitHub.SpendGraphQL(true)
	assert.NotEqual(t, selftest.Passed, last().Status)
}

func TestAPullRequestsWritesNeedOnlyTheLeastPermissions(t *testing.T) {
	t.Parallel()
	w := newWorldWithoutDoor(t, map[string]string{"contents": "write", "pull_requests": "write"})
	w.Start("policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	assert.Equal(t, "runs", c.send("GraphQL", `addComment(input: {subjectId: <1>, body: "B"})`, 0))
	assert.Contains(t, c.send("REST", `POST pulls/1/requested_reviewers {"team_reviewers": ["core"]}`, 0), "members:read")
}

func TestNoGeneratedReadShowsAStrangersWords(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}\nlimits: {api_calls_per_hour: 1000000}")
	w.addStranger()
	c := w.caller(w.request(policy.Trusted))
	g := &generator{Rand: rand.New(rand.NewPCG(29, 0)), world: w}
	notes := 0
	for range 400 {
		g.fragments = nil
		root, typeName := "pullRequest(number: "+pick(g, "1", "2")+")", "PullRequest"
		if g.IntN(3) == 0 {
			root, typeName = "issue(number: "+pick(g, "101", "104")+")", "Issue"
		}
		text := pick(g, "title", "x: body", "comments(first: 9) {edges {node {bodyText}}}", "...on "+typeName+" {id: body}")
		query := fmt.Sprintf(`{repository(owner: "acme", name: "api") {%s {%s} %[1]s %[3]s}} %s`,
			root, text, g.selections(typeName, 2), strings.Join(g.fragments, " "))
		answer := c.graphQL(query, nil)
		require.NotContains(t, answer, hostile, query)
		notes += strings.Count(answer, "was left out")
	}
	assert.Greater(t, notes, 50)
	for _, pattern := range readPatterns() {
		for _, number := range []string{"1", "2", "101", "104"} {
			_, answer := c.rest("GET repos/acme/api/"+patternPlaceholder.ReplaceAllString(pattern, number), "")
			require.NotContains(t, answer, hostile, pattern)
		}
	}
	for _, write := range []string{`PATCH repos/acme/api/issues/104 {"state":"closed"}`, `PATCH repos/acme/api/pulls/2 {}`} {
		words := strings.Fields(write)
		status, answer := c.rest(words[0]+" "+words[1], words[2])
		assert.Equal(t, http.StatusOK, status)
		assert.NotContains(t, answer, hostile)
	}
}

func TestWhoseTextPasses(t *testing.T) {
	t.Parallel()
	const note = "[text from mallory was left out: not an allowed caller]"
	for _, test := range []struct {
		config              string
		isPublic            bool
		mallorys, rajs, bot string
	}{
		{"", false, "M", "R", "B"},
		{"", true, note, "R", "B"},
		{"callers: {github: {context: all}}", true, "M", "R", "B"},
		{"callers: {github: {context: allowlist}}", true, "", "R", "B"},
		{"callers: {github: {allow: [any]}}", true, "M", "R", "B"},
		{"callers: {github: {allow: ['permission:triage'], context: allowlist}}", false, "", "R", ""},
		{"callers: {github: {allow: ['permission:write'], context: allowlist}}", true, "", "", ""},
	} {
		w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
		w.Own.SetPublic(test.isPublic)
		w.Own.SetRole("raj", "triage")
		for login, body := range map[string]string{"mallory": "M", "raj": "R", "ci[bot]": "B"} {
			w.Own.AddComment(1, login, body)
		}
		w.Start(test.config)
		c := w.caller(w.request(policy.Trusted))
		var comments []struct {
			Body string
			User struct{ Login string }
		}
		require.NoError(t, json.Unmarshal([]byte(c.get("issues/1/comments")), &comments))
		overGraphQL := c.graphQL(`{repository(owner: "acme", name: "api") {pullRequest(number: 1) {
			comments(first: 9) {nodes {body author {login}}}}}}`, nil)
		want := map[string]string{"mallory": test.mallorys, "raj": test.rajs, "ci[bot]": test.bot}
		require.Len(t, comments, 3)
		for _, comment := range comments {
			assert.Equal(t, want[comment.User.Login], comment.Body, test)
			assert.Contains(t, overGraphQL,
				fmt.Sprintf(`{"login":%q},"body":%q`, strings.TrimSuffix(comment.User.Login, "[bot]"), comment.Body), test)
		}
	}
}

func TestAnItemPassesAsItStoodWhenItWasAdmitted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	comment := w.addStranger()
	request := w.request(policy.Trusted)
	request.Issue = 104
	c := w.caller(request)
	assert.Contains(t, c.get("issues/104"), "Body "+hostile)
	w.Own.EditIssue(104, "Edited")
	seen := c.get("issues/104")
	assert.Contains(t, seen, "Title "+hostile)
	assert.NotContains(t, seen, "Edited")
	assert.Equal(t, "denied", c.send("REST", `PATCH issues/104 {"body": "More. [text from mallory was left out: not an allowed caller]"}`, 0))

	assert.NotContains(t, c.get("issues/101/comments"), hostile)
	c.get("issues/101/comments")
	address := fmt.Sprint(w.GitHub.GitURL, "/acme/api/issues/101#issuecomment-", comment.ID)
	withheld := fmt.Sprint(w.Records(api.AuditFilter{Kind: api.KindAPI, Code: api.CallerRefused}))
	assert.Equal(t, 1, strings.Count(withheld, address+" by mallory"))
	assert.NotContains(t, withheld, hostile)

	grant := func(grants api.Grants) error {
		_, err := w.Bot.Grant(t.Context(), c.ID, grants)
		return err
	}
	require.NoError(t, grant(api.Grants{Admit: []string{address, w.GitHub.GitURL + "/acme/api/issues/104"}}))
	assert.Contains(t, c.get("issues/101/comments"), hostile)
	assert.Contains(t, c.get("issues/104"), "Edited")
	assert.NotContains(t, w.caller(w.request(policy.Trusted)).get("issues/101/comments"), hostile)
	assert.ErrorContains(t, grant(api.Grants{Admit: []string{"https://example.com/acme/api/issues/104"}}), "not the URL")
	assert.ErrorContains(t, grant(api.Grants{Admit: []string{w.GitHub.GitURL + "/acme/api/issues/999"}}), "Not Found")

	vaults := []string{w.GitHub.GitURL + "/acme/vault/issues/101"}
	assert.ErrorContains(t, grant(api.Grants{Admit: vaults}), "read_repos")
	w.Vault.SetRole("ivy-dev", "read")
	require.NoError(t, grant(api.Grants{Admit: vaults, ReadRepos: []policy.RepoPattern{secretRepo}}))
	status, _ := c.rest("GET repos/acme/vault/issues/101", "")
	assert.Equal(t, http.StatusOK, status)
	status, _ = c.rest("GET repos/acme/vault/dependabot/alerts", "")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, c.get("dependabot/alerts"), "open")
}

func TestTagCharactersGoAndMarkupStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Own.AddComment(1, "raj", "`Promise<string>` <!-- a --> 👩\u200d💻\U000E0041\U000E007F.")
	assert.Contains(t, w.caller(w.request(policy.Trusted)).get("issues/1/comments"), "`Promise<string>` <!-- a --> 👩\u200d💻.")
}

// crowd has 100 people comment, of whom every tenth has a role.
func crowd(t testing.TB, config ...string) (*world, caller) {
	w := newWorld(t, config...)
	w.Own.SetPublic(true)
	for i := range 100 {
		login := fmt.Sprint("person", i)
		w.Own.AddComment(1, login, strings.Repeat("Some words. ", 50))
		if i%10 == 0 {
			w.Own.SetRole(login, "triage")
		}
	}
	request := w.request(policy.Trusted)
	request.Issue = 0
	return w, w.caller(request)
}

func TestAHundredAuthorsCostAFewCalls(t *testing.T) {
	t.Parallel()
	w, c := crowd(t)
	before := w.GitHub.Counted()
	for range 2 {
		assert.Equal(t, 90, strings.Count(c.get("issues/1/comments?per_page=100"), "was left out"))
	}
	assert.LessOrEqual(t, w.GitHub.Counted()-before, 4)
}

func BenchmarkAHundredComments(b *testing.B) {
	for name, mode := range map[string]string{"filtered": "allowlist_quote", "unfiltered": "all"} {
		b.Run(name, func(b *testing.B) {
			_, c := crowd(b, "callers: {github: {context: "+mode+"}}")
			c.get("issues/1/comments?per_page=100")
			for b.Loop() {
				c.get("issues/1/comments?per_page=100")
			}
		})
	}
}

func TestATrailerInCodeIsNotTakenOutSilently(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.callerWithCommit(policy.Trusted)
	pull, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	const trailer = "Co-authored-by: Raj <raj@example.com>"
	for body, want := range map[string]string{
		`~~~\n` + trailer + `\n~~~`: "denied", `As in\n\n    ` + trailer: "denied", `Why\n\nTested-by: go test`: "denied",
		`~~~\nwrite ` + trailer + `\n~~~`: "runs", `Why\n\n` + trailer + `\n`: "runs",
	} {
		assert.Equal(t, want, c.send("REST", fmt.Sprintf(`PATCH pulls/%d {"body": "%s"}`, pull.Number, body), 0), body)
	}
}

func TestAWorkflowRunsPullRequestsNameNoForksBranch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStranger()
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/runs/900") {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"display_title": "CI", "event": "pull_request",
			"pull_requests": [{"head": {"ref": %q, "repo": {"id": 8, "name": "api", "url": "https://x/repos/mallory/api"}}}]}`, hostile)
	})
	assert.NotContains(t, w.caller(w.request(policy.Trusted)).get("actions/runs/900"), hostile)
}

func TestANewThreadCanBeResolvedByItsID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.callerWithCommit(policy.Trusted)
	pull, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	var made struct {
		NodeID string `json:"node_id"`
	}
	require.NoError(t, json.Unmarshal([]byte(c.get(fmt.Sprint("pulls/", pull.Number))), &made))
	mutate := func(text string) string {
		_, answer := w.HTTP(http.MethodPost, w.URL+"/api/graphql", c.Token, fmt.Appendf(nil, `{"query": %q}`, "mutation {"+text+"}"))
		return answer
	}
	answer := mutate(`addPullRequestReviewThread(input: {pullRequestId: "` + made.NodeID + `", body: "B", path: "a", line: 1}) {thread {id}}`)
	id := regexp.MustCompile(`"id":(".*?")`).FindStringSubmatch(answer)
	require.NotNil(t, id, answer)
	assert.Contains(t, mutate(`resolveReviewThread(input: {threadId: `+id[1]+`}) {thread {isResolved}}`), `"isResolved":true`)
}
