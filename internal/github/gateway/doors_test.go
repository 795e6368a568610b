package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// twoDoors is an untrusted run on two doors with one PostgreSQL. Its tests are
// not in test/gh, whose network namespace has no route to the database.
type twoDoors struct {
	*doortest.World
	doors [2]*stage.Door
	run   api.Lease
}

func startTwoDoors(t *testing.T) *twoDoors {
	config := fmt.Sprintf("policy: {api: write}\ndatabase_url: %q", storetest.PostgresURL(t))
	w := doortest.NewWithOptions(t, fakegithub.Options{Permissions: fakegithub.AllPermissions()})
	w.Repo.AddSamples()
	w.Start(config)
	files, err := w.Configure("second", "", "", config)
	require.NoError(t, err)
	second, err := w.Serve(files, io.Discard)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, second.Stop()) })
	request := api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, Class: policy.Untrusted}
	run, err := w.Bot.CreateRun(t.Context(), request)
	require.NoError(t, err)
	return &twoDoors{w, [2]*stage.Door{w.Door, second}, run}
}

// atOnce makes so many calls together, on the doors by turns, and counts their statuses.
func (d *twoDoors) atOnce(calls int, call func(door *stage.Door, i int) (status int)) map[int]int {
	statuses := make([]int, calls)
	var group sync.WaitGroup
	for i := range calls {
		group.Go(func() { statuses[i] = call(d.doors[i%2], i) })
	}
	group.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

func (d *twoDoors) createIssue(door *stage.Door, body string) (status int) {
	status, _ = d.HTTP(http.MethodPost, door.URL+"/api/v3/repos/acme/api/issues", d.run.Token, []byte(body))
	return status
}

func (d *twoDoors) approveOnBoth(action api.ActionID) {
	approval := api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Action: action}
	var group sync.WaitGroup
	for _, door := range d.doors {
		group.Go(func() {
			_, err := door.Bot.Approve(d.T.Context(), d.run.ID, approval)
			assert.NoError(d.T, err)
		})
	}
	group.Wait()
}

// actions requires that both doors list the same.
func (d *twoDoors) actions() []api.Action {
	first, err := d.doors[0].Bot.Actions(d.T.Context(), d.run.ID)
	require.NoError(d.T, err)
	second, err := d.doors[1].Bot.Actions(d.T.Context(), d.run.ID)
	require.NoError(d.T, err)
	require.Equal(d.T, first, second)
	return first.Actions
}

func TestTwoDoorsParkAWriteOnceAndPassItOnce(t *testing.T) {
	t.Parallel()
	d := startTwoDoors(t)
	// PostgreSQL's text cannot hold a NUL as it is.
	send := func(door *stage.Door, _ int) int {
		return d.createIssue(door, `{"title": "Flaky", "body": "é\u0000"}`)
	}
	require.Equal(t, map[int]int{http.StatusForbidden: 8}, d.atOnce(8, send))
	actions := d.actions()
	require.Len(t, actions, 1)
	require.Equal(t, "é\x00", *actions[0].Changes[0].Body)
	waiting, err := d.Bot.AllActions(t.Context(), api.ActionFilter{Run: d.run.ID})
	require.NoError(t, err)
	require.Len(t, waiting, 1)
	for range 2 { // as the bot's retries
		d.approveOnBoth(actions[0].ID)
		require.Equal(t, map[int]int{http.StatusCreated: 8}, d.atOnce(8, send))
	}
	require.Len(t, d.GitHub.TakeWrites(), 1)
	require.Equal(t, api.ActionUsed, d.actions()[0].State)
	passed := d.Records(api.AuditFilter{Kind: api.KindAPI, Verdict: policy.Accepted})
	require.Len(t, passed, 1)
	assert.Contains(t, passed[0].Reason, "approved as "+actions[0].ID)
	assert.Equal(t, api.Applied, passed[0].Outcome)
}

func TestTwoDoorsParkAHundredWritesBetweenThem(t *testing.T) {
	t.Parallel()
	d := startTwoDoors(t)
	const batch = 16
	sendBatch := func(number int) map[int]int {
		return d.atOnce(batch, func(door *stage.Door, i int) int {
			return d.createIssue(door, fmt.Sprintf(`{"title": "Flaky %d.%d"}`, number, i))
		})
	}
	for number := range 6 {
		require.Equal(t, map[int]int{http.StatusForbidden: batch}, sendBatch(number))
	}
	assert.Equal(t, map[int]int{http.StatusForbidden: 4, http.StatusTooManyRequests: 12}, sendBatch(6))
	assert.Len(t, d.actions(), 100)
	assert.Empty(t, d.GitHub.TakeWrites())
}
