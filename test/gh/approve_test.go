package gh_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAWriteOfARunWithAPrefixCanBeApproved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/", Requester: stage.Ivy, Class: policy.Untrusted})
	const comments, body = "POST repos/acme/api/issues/101/comments", `{"body": "Looking into it"}`
	status, answer := c.rest(comments, body)
	require.Equal(t, http.StatusForbidden, status, answer)

	c.approve(api.Approval{Action: c.actions()[0].ID})
	status, answer = c.rest(comments, body)
	assert.Equal(t, http.StatusCreated, status, answer)
}

func TestAnApprovalsRecordHoldsNoObservedSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write, secrets: observe}")
	c := w.caller(w.request(policy.Untrusted))
	secret := "ghp_" + rand.Text() + "a1b2c3d4e5"
	c.rest("POST repos/acme/api/issues/101/labels", `{"labels": ["`+secret+`"]}`)
	require.NotEmpty(t, w.Last(api.KindAPI).Content.Secrets)

	c.approve(api.Approval{Action: c.actions()[0].ID})
	assert.Contains(t, w.Last(api.KindApproval).Reason, "[redacted]")
	assert.NotContains(t, fmt.Sprint(w.Records(api.AuditFilter{})), secret)
}

func TestAWriteOnAnIssueIsForTheRunThatIsAboutIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(api.CreateRun{Repo: "acme/api", Branch: "first", Requester: stage.Ivy, Class: policy.Untrusted})
	child := w.caller(api.CreateRun{Repo: "acme/api", Branch: "second", Parent: c.ID, ShareToken: true, Issue: 101})
	_, answer := c.rest("POST repos/acme/api/issues/101/comments", `{"body": "Looking into it"}`)
	require.Len(t, child.actions(), 1)
	assert.Contains(t, answer, fmt.Sprintf("action %s of run %s", child.actions()[0].ID, child.ID))
}

// failWrites has GitHub answer 502 to each write, and make none.
func (w *world) failWrites() (mend func()) {
	return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/issues") {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

func TestAnApprovalLastsUntilItsWriteIsMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	require.Equal(t, "parks", c.send("REST", `PATCH issues/101 {"title": "New", "labels": ["late"]}`, 0))
	approve := func() api.Outcome {
		approval := api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Action: c.actions()[0].ID}
		approval, err := w.Bot.Approve(t.Context(), c.ID, approval)
		require.NoError(t, err)
		return approval.Outcome
	}
	mend := w.failWrites()
	assert.Equal(t, api.Unknown, approve())
	mend()
	assert.Equal(t, []api.Outcome{api.Applied, api.Applied}, []api.Outcome{approve(), approve()})
	assert.Contains(t, w.Own.Issue(101).Labels, "late")
}

func TestAnApprovedWriteThatWasReplacedParksAnew(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	for i, title := range []string{"Red", "Green", "Red"} {
		require.Equal(t, "parks", c.send("REST", `PATCH issues/101 {"title": "`+title+`"}`, 0))
		c.approve(api.Approval{Action: c.actions()[i].ID})
		assert.Equal(t, title, w.Own.Issue(101).Title)
	}
	for _, title := range []string{"X", "Y", "X", "X"} {
		require.Equal(t, "parks", c.send("REST", `PATCH issues/101 {"title": "`+title+`"}`, 0))
	}
	require.Len(t, c.actions(), 6)
	for _, action := range c.actions()[3:] {
		c.approve(api.Approval{Action: action.ID})
	}
	assert.Equal(t, "X", w.Own.Issue(101).Title)
}

func TestAFailedWriteIsNotTakenForAnotherRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	const comment = `POST issues/101/comments {"body": "Working on it"}`
	require.Equal(t, "runs", w.caller(w.request(policy.Trusted)).send("REST", comment, 0))
	other := w.caller(w.request(policy.Trusted))
	w.failWrites()
	assert.Contains(t, other.send("REST", comment, 0), "unavailable")
}

func TestARerunWhoseAnswerWasLostIsMadeOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	var reruns atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/rerun-failed-jobs"):
			reruns.Add(1)
			rw.WriteHeader(http.StatusBadGateway)
		case strings.HasSuffix(r.URL.Path, "/runs/900") && reruns.Load() > 0:
			fmt.Fprintf(rw, `{"run_attempt": 2, "run_started_at": %q, "triggering_actor": {"login": %q}}`,
				time.Now().Format(time.RFC3339), c.Committer.Name)
		default:
			next.ServeHTTP(rw, r)
		}
	})
	assert.Equal(t, "runs", c.send("REST", "POST actions/runs/900/rerun-failed-jobs {}", 0))
	assert.EqualValues(t, 1, reruns.Load())
}

func TestALimitOnGHsTokenStopsNoNewRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	mend := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/access_tokens") {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Retry-After", "300")
		http.Error(rw, `{"message": "You have exceeded a secondary rate limit"}`, http.StatusForbidden)
	})
	status, _ := c.rest("GET repos/acme/api/issues", "")
	require.Equal(t, http.StatusTooManyRequests, status)
	mend()
	w.AddRepo("acme/lib")
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/lib", Branch: "w", Requester: stage.Ivy})
	assert.NoError(t, err)
}

func TestARejectionSaysThatAWriteWasSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Untrusted))
	require.Equal(t, "parks", c.send("REST", `PATCH issues/101 {"title": "New"}`, 0))
	w.failWrites()
	c.approve(api.Approval{Action: c.actions()[0].ID})
	action, err := w.Bot.Reject(t.Context(), c.ID, api.Rejection{Approver: stage.Ivy, Action: c.actions()[0].ID, Reason: "No"})
	require.NoError(t, err)
	assert.Contains(t, action.Reason, "may have made")
}

func TestAnEndedChildsApprovedWriteIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(api.CreateRun{Repo: "acme/api", Branch: "first", Requester: stage.Ivy, Class: policy.Untrusted})
	child := w.caller(api.CreateRun{Repo: "acme/api", Branch: "second", Parent: c.ID, ShareToken: true, Issue: 101})
	const comment = `POST issues/101/comments {"body": "Looking into it"}`
	require.Equal(t, "parks", c.send("REST", comment, 0))
	child.approve(api.Approval{Action: child.actions()[0].ID})
	require.NoError(t, w.Bot.EndRun(t.Context(), child.ID))
	assert.Equal(t, "runs", c.send("REST", comment, 0))
	assert.Len(t, w.sent(), 1)
}

func TestALostIssueIsFoundAfterItsBodyIsEdited(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	const create = `POST issues {"title": "Flaky", "body": "First"}`
	var isDown atomic.Bool
	mend := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/issues") {
			next.ServeHTTP(rw, r)
			return
		}
		if !isDown.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		rw.WriteHeader(http.StatusBadGateway)
	})
	require.Contains(t, c.send("REST", create, 0), "unavailable")
	mend()
	require.Equal(t, "runs", c.send("REST", `PATCH issues/104 {"body": "Second"}`, 0))
	require.Equal(t, "runs", c.send("REST", create, 0))
	assert.Equal(t, 1, strings.Count(c.get("issues"), "Flaky"))
}
