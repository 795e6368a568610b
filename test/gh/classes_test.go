package gh_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

// cell is one write on both routes, and what each class gets. OWN is the run's pull request,
// 1 is Maya's, 101 is the run's issue, and <N> is the id of number N.
type cell struct {
	want     string // for autonomous, trusted and schedule, and untrusted
	rest     string // method, path below the repository, and body
	mutation string
	sent     string // a pattern for the one write that GitHub gets
}

const line = `Requested by [^"]*\\n\\n`

var cells = []cell{
	{"runs runs runs", `PATCH pulls/OWN {"body": "B"}`, `updatePullRequest(input: {pullRequestId: <OWN>, body: "B"})`,
		`^PATCH \S+/pulls/\d+ .*` + line + `B"`},
	{"runs runs runs", `PATCH issues/OWN {"body": "C"}`, "", `^PATCH \S+/pulls/\d+ .*` + line + `C"`},
	{"denied denied denied", `PATCH pulls/1 {"title": "T"}`,
		`updatePullRequest(input: {pullRequestId: <1>, title: "T"})`, ""},
	{"denied denied denied", `PATCH issues/1 {"title": "T"}`, `updateIssue(input: {id: <1>, title: "T"})`, ""},

	{"runs runs parks", `POST issues/101/comments {"body": "B"}`, `addComment(input: {subjectId: <101>, body: "B"})`,
		`^POST \S+/issues/101/comments {"body":"` + line + `B"}$`},
	{"runs runs parks", `POST issues/OWN/comments {"body": "B"}`, `addComment(input: {subjectId: <OWN>, body: "B"})`,
		`^POST \S+/issues/\d+/comments {"body":"` + line + `B"}$`},
	{"denied runs parks", `POST issues/102/comments {"body": "B"}`, `addComment(input: {subjectId: <102>, body: "B"})`,
		`^POST \S+/issues/102/comments `},
	{"runs runs parks", `POST pulls/OWN/comments/REVIEW/replies {"body": "B"}`,
		`addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: <thread OWN>, body: "B"})`,
		`^POST \S+/comments/\d+/replies {"body":"` + line + `B"}$`},
	{"denied runs parks", `POST pulls/1/comments {"body": "B", "in_reply_to": 5001}`,
		`addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: <thread 1>, body: "B"})`,
		`^POST \S+/pulls/1/comments/5001/replies `},
	{"denied runs parks", `POST pulls/1/reviews {"event": "COMMENT", "body": "B"}`,
		`addPullRequestReview(input: {pullRequestId: <1>, event: COMMENT, body: "B"})`,
		`^POST \S+/pulls/1/reviews {"body":"` + line + `B","event":"COMMENT"}$`},

	{"runs runs parks", `POST pulls/OWN/comments {"body": "B", "path": "a.go", "line": 3, "side": "RIGHT"}`,
		`addPullRequestReviewThread(input: {pullRequestId: <OWN>, body: "B", path: "a.go", line: 3, side: RIGHT})`,
		`^POST \S+/pulls/\d+/comments {"body":"` + line + `B","commit_id":"\w{40}","path":"a.go","line":3,"side":"RIGHT"}$`},
	{"denied runs parks", `POST pulls/1/reviews {"event": "COMMENT", "comments": [{"path": "a", "start_line": 1, "body": "B"}]}`,
		`addPullRequestReview(input: {pullRequestId: <1>, event: COMMENT, threads: [{path: "a", startLine: 1, body: "B"}]})`,
		`^POST \S+/pulls/1/reviews .*"comments":\[{"path":"a","body":"` + line + `B","start_line":1}\]}$`},
	{"runs runs parks", "", `resolveReviewThread(input: {threadId: <thread OWN>})`, `^POST graphql .*{ resolveReviewThread`},
	{"runs runs parks", "", `unresolveReviewThread(input: {threadId: <thread OWN>})`, `^POST graphql .*unresolveReviewThread`},
	{"denied denied denied", "", `resolveReviewThread(input: {threadId: <thread 1>})`, ""},
	{"denied denied denied", `PATCH pulls/comments/5001 {"body": "B"}`, "", ""},
	{"denied denied denied", `POST pulls/OWN/reviews {"body": "B"}`, `submitPullRequestReview(input: {pullRequestId: <OWN>})`, ""},

	{"runs runs parks", `POST issues/102/labels {"labels": ["bug"]}`,
		`addLabelsToLabelable(input: {labelableId: <102>, labelIds: [<label bug>]})`,
		`^POST \S+/issues/102/labels {"labels":\["bug"\]}$`},
	{"runs runs parks", `DELETE issues/102/labels/needs%20review`,
		`removeLabelsFromLabelable(input: {labelableId: <102>, labelIds: [<label needs review>]})`,
		`^DELETE \S+/issues/102/labels/needs%20review `},
	{"runs runs parks", `PATCH issues/102 {"labels": []}`, `updateIssue(input: {id: <102>, labelIds: []})`,
		`^PATCH \S+/issues/102 {"labels":\[\]}$`},

	{"runs runs runs", `PATCH issues/102 {"state": "closed", "state_reason": "not_planned"}`,
		`closeIssue(input: {issueId: <102>, stateReason: NOT_PLANNED})`,
		`^PATCH \S+/issues/102 {"state":"closed","state_reason":"not_planned"}$`},
	{"runs runs runs", `PATCH issues/102 {"state": "open"}`, `reopenIssue(input: {issueId: <102>})`,
		`^PATCH \S+/issues/102 {"state":"open"}$`},

	{"denied runs parks", `POST issues {"title": "T", "body": "B"}`,
		`createIssue(input: {repositoryId: <repo>, title: "T", body: "B"})`, `^POST \S+/issues {"title":"T","body":"` + line},
	{"denied runs parks", `PATCH issues/102 {"title": "T"}`, `updateIssue(input: {id: <102>, title: "T"})`,
		`^PATCH \S+/issues/102 {"title":"T"}$`},
	{"denied runs parks", `POST issues/102/assignees {"assignees": ["raj"]}`,
		`addAssigneesToAssignable(input: {assignableId: <102>, assigneeIds: ["U_raj"]})`,
		`^POST \S+/issues/102/assignees {"assignees":\["raj"\]}$`},
	{"denied runs parks", `DELETE issues/102/assignees {"assignees": ["raj"]}`,
		`removeAssigneesFromAssignable(input: {assignableId: <102>, assigneeIds: ["U_raj"]})`,
		`^DELETE \S+/issues/102/assignees {"assignees":\["raj"\]}$`},
	{"denied runs parks", `PATCH issues/102 {"assignees": ["raj"]}`,
		`replaceActorsForAssignable(input: {assignableId: <102>, actorLogins: ["raj"]})`,
		`^PATCH \S+/issues/102 {"assignees":\["raj"\]}$`},
	{"denied runs parks", `POST pulls/OWN/requested_reviewers {"reviewers": ["raj"], "team_reviewers": ["core"]}`,
		`requestReviews(input: {pullRequestId: <OWN>, userIds: ["U_raj"], teamIds: ["T_core"], union: true})`,
		`^POST \S+/requested_reviewers {"reviewers":\["raj"\],"team_reviewers":\["core"\]}$`},
	{"denied runs parks", `DELETE pulls/OWN/requested_reviewers {"reviewers": ["raj"]}`, "",
		`^DELETE \S+/requested_reviewers {"reviewers":\["raj"\]}$`},
	{"denied runs parks", `POST actions/runs/900/rerun-failed-jobs`, "", `^POST \S+/actions/runs/900/rerun-failed-jobs`},

	{"denied denied denied", `PUT pulls/OWN/merge`, `mergePullRequest(input: {pullRequestId: <OWN>})`, ""},
	{"denied denied denied", "", `enablePullRequestAutoMerge(input: {pullRequestId: <OWN>})`, ""},
	{"denied denied denied", `POST pulls/1/reviews {"event": "APPROVE"}`,
		`addPullRequestReview(input: {pullRequestId: <1>, event: APPROVE})`, ""},
	{"denied denied denied", `PATCH pulls/OWN {"title": "T", "base": "mayas"}`,
		`updatePullRequest(input: {pullRequestId: <OWN>, title: "T", baseRefName: "mayas"})`, ""},
	{"denied denied denied", `PUT pulls/OWN/update-branch`, `updatePullRequestBranch(input: {pullRequestId: <OWN>})`, ""},
	{"denied denied denied", `PUT contents/x {"content": ""}`, `createCommitOnBranch(input: {})`, ""},
	{"denied denied denied", `PATCH git/refs/heads/main {"sha": "0"}`, `updateRefs(input: {repositoryId: <repo>})`, ""},
	{"denied denied denied", `PATCH issues/1 {"state": "closed"}`, `closePullRequest(input: {pullRequestId: <1>})`, ""},
	{"denied denied denied", `PATCH issues/102 {"milestone": 1}`, `updateIssue(input: {id: <102>, milestoneId: "M"})`, ""},
}

var placeholder = regexp.MustCompile(`<(thread |label )?([^>]+)>`)

// send makes the write on one route, and returns whether it runs, parks or is denied.
func (c caller) send(route, text string, own int) string {
	text = strings.ReplaceAll(text, "OWN", strconv.Itoa(own))
	text = strings.ReplaceAll(text, "REVIEW", strconv.Itoa(fakegithub.ReviewCommentID(own)))
	var answer string
	if route == "REST" {
		words := append(strings.SplitN(text, " ", 3), "")
		_, answer = c.rest(words[0]+" repos/acme/api/"+words[1], words[2])
	} else {
		answer = c.graphQL("mutation {"+placeholder.ReplaceAllStringFunc(text, c.nodeID)+"{ __typename }}", nil)
	}
	switch {
	case strings.Contains(answer, "gitdoor: api-denied: "):
		return "denied"
	case strings.Contains(answer, "gitdoor: approval-required: "):
		return "parks"
	case strings.Contains(answer, "gitdoor: "):
		return answer
	}
	return "runs"
}

func (c caller) nodeID(text string) string {
	match := placeholder.FindStringSubmatch(text)
	number, _ := strconv.Atoi(match[2])
	switch {
	case match[1] == "thread ":
		return strconv.Quote(c.Own.ThreadID(number))
	case match[1] == "label ":
		return strconv.Quote(c.Own.LabelID(match[2]))
	case match[2] == "repo":
		return strconv.Quote(c.Own.NodeID())
	}
	return strconv.Quote(c.Own.IDOf(number))
}

// sent returns GitHub's writes since it was last called, less the door's own assigning of the requester.
func (w *world) sent() []string {
	var lines []string
	for _, write := range w.GitHub.TakeWrites() {
		if !strings.Contains(write.Body, `{"assignees":["ivy-dev"]}`) {
			lines = append(lines, write.Line+" "+strings.TrimSpace(write.Body))
		}
	}
	return lines
}

var columns = map[policy.Class]int{policy.Autonomous: 0, policy.Trusted: 1, policy.Schedule: 1, policy.Untrusted: 2}

// next ends the run and starts another like it, which has a new share of the rate limit.
func (c caller) next() caller {
	require.NoError(c.T, c.Bot.EndRun(c.T.Context(), c.ID))
	return c.caller(api.CreateRun{
		Repo: c.Lease.Repo, Branch: c.Branch, Requester: stage.Ivy, Class: c.Class, Issue: c.Issue,
	})
}

func TestEveryCellOfTheClassTableOnBothRoutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	for class, column := range columns {
		c := w.callerWithCommit(class)
		pull, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Title: "Retry"})
		require.NoError(t, err)
		for i, cell := range cells {
			if i%5 == 4 {
				c = c.next()
			}
			want := strings.Fields(cell.want)[column]
			for route, text := range map[string]string{"REST": cell.rest, "GraphQL": cell.mutation} {
				if text == "" {
					continue
				}
				if strings.Contains(cell.sent, "/pulls/\\d+ ") { // an edit that changes nothing is not sent
					_, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Body: new("Before")})
					require.NoError(t, err)
				}
				if want == "parks" { // or else it would get the other route's answer
					c = c.next()
				}
				w.sent()
				name := fmt.Sprintf("%s: %s", class, text)
				require.Equal(t, want, c.send(route, text, pull.Number), name)
				if want == "parks" {
					require.Empty(t, w.sent(), name)
					actions := c.actions()
					c.approve(api.Approval{Action: actions[len(actions)-1].ID})
					require.Equal(t, "runs", c.send(route, text, pull.Number), name)
				}
				page, err := w.Reviewer.Audit(t.Context(), api.AuditFilter{Kind: api.KindAPI, Limit: 1})
				require.NoError(t, err)
				record := page.Records[0]
				if want == "denied" {
					require.Empty(t, w.sent(), name)
					require.Equal(t, api.APIDenied, record.Code, name)
					continue
				}
				sent := w.sent()
				require.Len(t, sent, 1, name)
				require.Regexp(t, cell.sent, sent[0], name)
				require.Equal(t, api.Applied, record.Outcome, name)
			}
		}
	}
}

func TestOpeningAndShippingByClassOnBothRoutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	open := map[string]string{
		"REST": `POST pulls {"title": "T", "head": "%s", "base": "%s", "draft": %t}`,
		"GraphQL": `createPullRequest(input: {repositoryId: <repo>, title: "T", ` +
			`headRefName: "%s", baseRefName: "%s", draft: %t})`,
	}
	const ready = `markPullRequestReadyForReview(input: {pullRequestId: <OWN>})` // REST has no such route
	last := func() (number int, isDraft bool) {
		pulls := w.Repo.Pulls()
		return len(pulls), pulls[len(pulls)-1].Draft
	}
	for class := range columns {
		c := w.callerWithCommit(class)
		gated, approved := "parks", "runs"
		if class == policy.Autonomous {
			gated, approved = "denied", "denied"
		}
		for route, format := range open {
			assert.Equal(t, "denied", c.send(route, fmt.Sprintf(format, "mayas", "main", true), 0))
			assert.Equal(t, "denied", c.send(route, fmt.Sprintf(format, c.Branch, "mayas", true), 0))
			assert.Equal(t, gated, c.send(route, fmt.Sprintf(format, c.Branch, "main", false), 0))
			require.Empty(t, w.sent())

			require.Equal(t, "runs", c.send(route, fmt.Sprintf(format, c.Branch, "main", true), 0))
			assert.Contains(t, c.send(route, fmt.Sprintf(format, c.Branch, "main", true), 0), "already exists")
			own, _ := last()
			assert.Equal(t, gated, c.send("GraphQL", ready, own))
			_, isDraft := last()
			assert.True(t, isDraft)
			c.approve(api.Approval{Tip: w.Repo.Pulls()[own-1].HeadID})
			assert.Equal(t, approved, c.send("GraphQL", ready, own))
			_, isDraft = last()
			assert.Equal(t, class == policy.Autonomous, isDraft)

			w.Repo.ClosePull(own)
			assert.Equal(t, approved, c.send(route, fmt.Sprintf(format, c.Branch, "main", false), 0))
			own, isDraft = last()
			assert.Equal(t, class == policy.Autonomous, isDraft)
			w.Repo.ClosePull(own)
			w.sent()
			c = c.next()
		}
	}
}

func TestAnApprovalPassesThatSameWriteOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	const rest = `POST issues/102/comments {"body": "Hello"}`
	require.Equal(t, "parks", c.send("REST", rest, 0))
	require.Equal(t, "parks", c.send("GraphQL", `addComment(input: {subjectId: <102>, body: "Hello"})`, 0))
	actions := c.actions()
	require.Len(t, actions, 1, "both routes are one action")
	require.Equal(t, []api.Change{{Operation: api.Comment, Number: 102, Body: new("Hello")}}, actions[0].Changes)
	require.Contains(t, w.Last(api.KindAPI).Reason, actions[0].ID)

	other := w.caller(w.request(policy.Untrusted))
	approval := api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Action: actions[0].ID}
	_, err := w.Bot.Approve(t.Context(), other.ID, approval)
	require.Equal(t, api.NotFound, api.CodeOf(err))
	c.approve(approval)
	require.Equal(t, "parks", other.send("REST", rest, 0))
	require.Equal(t, "parks", c.send("REST", strings.Replace(rest, "Hello", "Hello!", 1), 0))
	require.Equal(t, "parks", c.send("REST", strings.Replace(rest, "102", "103", 1), 0))

	var passed atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if c.send("REST", rest, 0) == "runs" {
				passed.Add(1)
			}
		})
	}
	group.Wait()
	require.EqualValues(t, 8, passed.Load())
	c.approve(approval) // a retry of the bot's call
	require.Len(t, w.Records(api.AuditFilter{Kind: api.KindApproval, Verdict: policy.Accepted}), 1)
	require.Equal(t, "runs", c.send("REST", rest, 0))
	require.Len(t, w.sent(), 1)
	require.Equal(t, api.ActionUsed, c.actions()[0].State)
}

func TestAWriteIsStoredBeforeItIsSentAndGetsItsOutcome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	for status, want := range map[int]api.Outcome{422: api.UpstreamRefused, 502: api.Unknown} {
		remove := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodPatch {
				next.ServeHTTP(rw, r)
				return
			}
			record := w.Last(api.KindAPI)
			assert.Equal(t, "close-issue on #102 accepted unknown",
				fmt.Sprint(record.Reason, " ", record.Verdict, " ", record.Outcome))
			http.Error(rw, `{"message": "no"}`, status)
		})
		c.rest("PATCH repos/acme/api/issues/102", `{"title": "T", "state": "closed"}`)
		remove()
		records := w.Records(api.AuditFilter{Kind: api.KindAPI})
		assert.Equal(t, want, records[1].Outcome)
		assert.Equal(t, api.NotForwarded, records[0].Outcome)
	}
}

func TestAReplyCountsForThePullRequestThatItsCommentIsOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.callerWithCommit(policy.Autonomous)
	pull, err := w.Bot.PullRequest(t.Context(), c.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	w.sent()
	require.Contains(t, c.send("REST", `POST pulls/OWN/comments/5001/replies {"body": "B"}`, pull.Number), "is on #1")
	require.Empty(t, w.sent())
}

func TestASecretIsNeitherSentNorParkedNorRecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	for text, route := range map[string]string{
		`POST issues/101/comments {"body": "TOKEN"}`:                 "REST",
		`POST issues/101/labels {"labels": ["TOKEN"]}`:               "REST",
		`createIssue(input: {repositoryId: <repo>, title: "TOKEN"})`: "GraphQL",
	} {
		answer := c.send(route, strings.ReplaceAll(text, "TOKEN", c.Token), 0)
		assert.Contains(t, answer, "gitdoor: secret: ")
		assert.NotContains(t, answer, c.Token)
		assert.NotEmpty(t, w.Last(api.KindAPI).Content.Secrets)
	}
	c.rest("POST "+c.Token, "")
	assert.NotContains(t, fmt.Sprint(w.Records(api.AuditFilter{Kind: api.KindAPI})), c.Token)
	assert.Empty(t, c.actions())
	assert.Empty(t, w.sent())
}

func TestOfTwoPullRequestsOnlyTheOneIntoTheRunsBaseIsEdited(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.callerWithCommit(policy.Trusted)
	other, err := w.Repo.OpenPull(c.Branch, "mayas", "Backport", "")
	require.NoError(t, err)
	own, err := w.Repo.OpenPull(c.Branch, "main", "Retry", "")
	require.NoError(t, err)
	edit := func(number int) string {
		_, answer := c.rest(fmt.Sprint("PATCH repos/acme/api/pulls/", number), `{"body":"New"}`)
		return answer
	}
	assert.Contains(t, edit(other.Number), fmt.Sprintf("#%d is not the open pull request", other.Number))
	assert.Contains(t, edit(own.Number), fmt.Sprintf("opened pull request %d", own.Number))
}
