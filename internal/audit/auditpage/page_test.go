package auditpage_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestBadRequestsAreExplainedOnThePage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addRun(1, time.Now(), pushes(1, policy.Accepted)...)
	for address, want := range map[string]string{
		"/audit?since=soon&repo=acme/api":  `400 .*since: "soon" is not a time`,
		"/audit?verdit=refused":            `400 .*there is no filter "verdit"`,
		"/audit?cursor=x":                  `400 .*"x" is not a cursor`,
		"/audit?run=%zz":                   `400 .*the query cannot be read`,
		"/audit?span=1y":                   `400 .*"1y" is not 24h, 7d or 30d`,
		"/audit?since=today&until=9d":      `400 .*since is later than until`,
		"/audit?after=-1":                  `400 .*"-1" is not a record's number`,
		"/audit/export.csv?verdit=refused": `400 .*there is no filter "verdit"`,
		"/audit/records/x":                 `404 .*"x" is not a record's number`,
		"/audit/unrewritten?page=0":        `400 .*"0" is not a number above 0`,
		"/audit/runs/a%00%E2%80%AE":        `404 .*there is no run "a\\x00\\u202e"`,
		"/audit/records/999":               `404 .*no record 999 yet: the log ends at 1`,
		"/audit/else":                      `404 .*there is nothing at`,
	} {
		answer := s.request(address)
		text := page(answer.Body.String()).text()
		assert.Regexp(t, want, fmt.Sprint(answer.Code, " ", text), address)
		assert.NotContains(t, text, "Push", "%s must list nothing", address)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}
	assert.Contains(t, s.request("/audit?since=soon&repo=acme/api").Body.String(), `value="soon"`)

	require.NoError(t, s.Close())
	answer := s.request("/audit")
	assert.Equal(t, http.StatusServiceUnavailable, answer.Code)
	assert.NotContains(t, answer.Body.String(), "No branch awaits")
}

func TestPagesShowEachRecordOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addRun(0, time.Now(), pushes(3, policy.Refused)...)
	s.addRun(1, time.Now(), pushes(70, policy.Accepted)...)
	s.addRun(2, time.Now(), pushes(3, policy.Refused)...)
	var want []string
	for i := range 70 {
		want = append(want, storetest.Commit(i).Short())
	}
	walk := func(base, address, next, pattern string) (ids []string) {
		for address != "" {
			p := s.get(base + address)
			for _, match := range regexp.MustCompile(pattern+` (\w{12})`).FindAllStringSubmatch(p.text(), -1) {
				ids = append(ids, match[1])
			}
			address = p.link(next)
		}
		return ids
	}
	assert.Equal(t, want, walk("/audit/runs/run-000001", "?page=1", "Next", "judged:"))
	slices.Reverse(want)
	assert.Equal(t, want, walk("", "/audit?verdict=accepted", "Next", "tip"))

	found := s.get("/audit?commit=" + storetest.Commit(65).String())
	timeline := s.get(found.link("acme/repo-1 work-1"))
	assert.Contains(t, timeline, `id="r69"`)
	assert.Contains(t, timeline.text(), "Page 3 of 3")
	assert.Contains(t, timeline.text(), "Pushes 70 accepted Pull request none")
}

func TestHugeRecordMakesASmallPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	huge := crowded(2000)
	huge.Findings[0].Name, huge.Findings[0].Email = strings.Repeat("é", 1<<17), strings.Repeat("a", 1<<18)
	s.addRun(1, time.Now(), huge)
	for _, address := range []string{"/audit", "/audit/runs/run-000001"} {
		assert.Less(t, len(s.get(address)), 30<<10, address)
	}
	text := s.get("/audit/runs/run-000001").text()
	assert.Contains(t, text, "and 1,992 others")
	assert.Contains(t, text, "é… (261,544 more bytes)")
	record := "/audit/records/1"
	assert.Equal(t, record+"#fields", s.get("/audit/runs/run-000001").link("All of this record"))
	var all strings.Builder
	for address := "?page=1"; address != ""; {
		p := s.get(record + address)
		all.WriteString(p.text())
		address = p.link("Next")
	}
	for _, f := range huge.Findings[1:] {
		require.Contains(t, all.String(), "commit "+f.Commit.String()+" field author name P email "+f.Email)
	}
	assert.Contains(t, s.get(s.get(record).link("JSON")), huge.Findings[0].Email)
	for _, query := range []string{"email=P1999@example.com", "commit=" + storetest.Commit(1999).Short()} {
		assert.Contains(t, s.get("/audit?"+query).text(), "author P <p1999@example.com>",
			"what was asked for must not be left out")
	}
}

func TestChartCountsEachSpan(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	assert.Contains(t, s.get("/audit").text(), "The log is empty")
	now := time.Now()
	s.addRun(0, now.AddDate(0, 0, -40), pushes(8, policy.Refused)...)
	s.addRun(1, now.AddDate(0, 0, -20), pushes(4, policy.Refused)...)
	s.addRun(2, now.AddDate(0, 0, -3), pushes(2, policy.Recorded)...)
	s.addRun(3, now.Add(-3*time.Hour), pushes(21, policy.Accepted)...)
	s.addRun(5, now.Add(-time.Hour), pushes(3, policy.Observed)...)
	s.addRun(4, now.Add(2*time.Hour), pushes(1, policy.Accepted)...) // from a door whose clock is ahead
	for span, want := range map[string]string{
		"24h": "22 accepted 3 observed 0 recorded 0 refused", "7d": "22 accepted 3 observed 2 recorded 0 refused",
		"30d": "22 accepted 3 observed 2 recorded 4 refused",
	} {
		p := s.get("/audit?span=" + span)
		assert.Contains(t, p.text(), want, span)
		assert.NotRegexp(t, `<rect [^>]*y="-`, p, "a bar is above the chart")
	}
	assert.Equal(t, 4, strings.Count(s.get(s.get("/audit?span=30d").link("4 refused")).text(), "tip "))
}

func TestUnknownOutcomesAreShownUntilSettled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	records := pushes(3, policy.Accepted)
	for i := range records {
		records[i].Outcome = api.Unknown
	}
	s.addRun(1, time.Now().Add(-time.Hour), records...)
	s.addRun(2, time.Now().Add(time.Minute), records[0]) // on its way
	assert.Contains(t, s.get("/audit").text(), "3 writes with an unknown outcome")
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		return errors.Join(tx.SetOutcome(1, api.Applied, ""), tx.SetOutcome(2, api.Unknown, "cannot be settled"))
	}))
	assert.Regexp(t, "2 writes with an unknown outcome.*GitHub #3.*still asking upstream.*GitHub #2.*cannot be settled",
		s.get("/audit").text())
}

func TestEveryUnrewrittenBranchCanBeReached(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n := range 11 {
		recorded := crowded(1)
		recorded.Verdict = policy.Recorded
		s.addRun(n, time.Now(), recorded)
	}
	assert.Regexp(t,
		"11 branches hold.*work-10 1 commit author P <p0@example.com> Person 10 slack:U6.*These are the newest",
		s.get("/audit").text())
	all := s.get("/audit").link("All 11 branches")
	assert.Contains(t, s.get(all).text(), "work-1 ")
	assert.Contains(t, s.get(all+s.get(all).link("Next")).text(), "work-0 ")
}

func TestEscapedCommitStandsFirstUntilAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	commit := storetest.Commit(1)
	run := s.addRun(1, time.Now(), api.Record{Kind: api.KindRun, Action: "escaped"})
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		_, err := tx.AddEscaped(run.ID, commit, "main")
		return err
	}))
	const timeline = "/audit/runs/run-000001"
	assert.Regexp(t, "Overview 1 commit escaped.*"+commit.Short()+" acme/repo-1 main", s.get("/audit").text())
	assert.NotContains(t, s.get("/audit"), "alarm accepted")
	assert.Regexp(t, "1 commit escaped.*/acknowledge.*Timeline.*merged past any rewrite", s.get(timeline).text())

	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		_, err := tx.AcknowledgeEscaped(run.ID)
		return err
	}))
	assert.NotContains(t, s.get("/audit").text(), "commit escaped")
	assert.Contains(t, s.get(timeline).text(), commit.Short()+" acknowledged")
}

func TestOnlyWebAddressesAreLinks(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n, address := range []string{
		"javascript:alert(1)", "mailto:a@example.com", "//example.com/pull/1", "https://github.example@example.com/",
		"https:/x",
	} {
		run := s.addRun(n, time.Now(), api.Record{Kind: api.KindPullRequest, PullRequest: address})
		for _, p := range []page{s.get("/audit"), s.get("/audit/runs/" + string(run.ID))} {
			assert.Contains(t, p.text(), address)
			assert.Empty(t, p.link(address))
		}
	}
}

func TestWindowIsPinnedCountedAndPagedBothWays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	day := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	s.addRun(0, day.Add(-time.Microsecond), pushes(1, policy.Accepted)...)
	s.addRun(1, day, pushes(40, policy.Accepted)...)
	s.addRun(2, day.Add(24*time.Hour-time.Microsecond), pushes(30, policy.Refused)...)
	s.addRun(3, day.Add(24*time.Hour), pushes(1, policy.Accepted)...)
	for _, window := range [][2]string{
		{"2026-03-01", "2026-03-01"}, {"2026-03-01 00:00:00", "2026-03-01 23:59:59 UTC"},
		{"2026-03-01T00:00", "2026-03-01 23:59"}, {"2026-03-01T01:00:00+01:00", "2026-03-02T00:00:00Z"},
	} {
		assert.Contains(t, s.get("/audit?"+url.Values{"since": {window[0]}, "until": {window[1]}}.Encode()).text(),
			"70 records from 2026-03-01 00:00:00 through 2026-03-01 23:59:59", window)
	}
	p := s.get("/audit?since=2026-03-01&until=2026-03-01")
	for _, step := range [][2]string{
		{"Next", "31 to 60"}, {"Next", "61 to 70"}, {"Previous", "31 to 60"}, {"Previous", "1 to 30"},
	} {
		p = s.get(p.link(step[0]))
		assert.Contains(t, p.text(), " "+step[1]+" of 70")
	}
	assert.Empty(t, p.link("Previous"))

	pinned := func(query string) (since, until time.Time) {
		address, err := url.Parse(s.request("/audit?kind=push&" + query).Header().Get("Location"))
		require.NoError(t, err)
		s.get(address.String())
		filter, err := api.ParseAuditFilter(address.Query())
		require.NoError(t, err)
		assert.Equal(t, api.KindPush, filter.Kind)
		return filter.Since, filter.Until
	}
	since, until := pinned("since=yesterday&until=Yesterday")
	assert.Equal(t, 24*time.Hour, until.Sub(since))
	assert.Equal(t, since, since.Truncate(24*time.Hour))
	assert.WithinRange(t, until, time.Now().Add(-25*time.Hour), time.Now())
	since, until = pinned("since=12h&until=")
	assert.WithinDuration(t, since.Add(12*time.Hour), until, time.Minute)
}

func TestDownloadsHoldEveryMatch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addRun(0, time.Now(), pushes(3, policy.Refused)...)
	s.addRun(1, time.Now(), pushes(260, policy.Accepted)...)
	second := s.get(s.get("/audit?verdict=accepted&q=x").link("Next"))

	answer := s.request(second.link("CSV"))
	assert.Equal(t, `attachment; filename="gitdoor-audit.csv"`, answer.Header().Get("Content-Disposition"))
	rows, err := csv.NewReader(answer.Body).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 261)
	assert.Equal(t, []string{"seq", "263", "4"}, []string{rows[0][0], rows[1][0], rows[260][0]})

	lines := json.NewDecoder(s.request(second.link("JSON Lines")).Body)
	for seq := api.Seq(263); seq >= 4; seq-- {
		var record api.Record
		require.NoError(t, lines.Decode(&record))
		require.Equal(t, seq, record.Seq)
	}
	assert.False(t, lines.More())

	assert.PanicsWithValue(t, http.ErrAbortHandler, func() {
		s.handler.ServeHTTP(closesStore{httptest.NewRecorder(), s.Store},
			httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/audit/export.csv", nil))
	}, "a download that fails halfway must not end as if it were whole")
}

// closesStore makes the database fail once a response has begun.
type closesStore struct {
	http.ResponseWriter
	store *store.Store
}

func (w closesStore) Write(p []byte) (int, error) {
	_ = w.store.Close()
	return w.ResponseWriter.Write(p)
}

func TestPrunedRecordsAreAccountedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addRun(1, time.Now().AddDate(0, 0, -40), pushes(3, policy.Accepted)...)
	s.addRun(2, time.Now(), pushes(1, policy.Refused)...)
	_, err := prune.Run(t.Context(), s.Store, prune.Options{Before: time.Now().AddDate(0, 0, -30)})
	require.NoError(t, err)

	for _, address := range []string{
		"/audit", "/audit/runs/run-000001", "/audit/search?q=" + storetest.Commit(2).Short(),
	} {
		assert.Contains(t, s.get(address).text(), "Records up to #3 were moved to archives", address)
	}
	assert.Regexp(t, "1 record .*Old records moved to an archive.* 3 records from before",
		s.get(s.get("/audit").link("moved to archives")).text())
	assert.Contains(t, s.get("/audit?since=2020-01-01").text(), "2 records from 2020")
	assert.Contains(t, s.request("/audit/records/2").Body.String(), "record 2 was pruned")
}

func TestAPIWritesAndParkedOnesAreToldApart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.addRun(1, time.Now(),
		api.Record{Kind: api.KindAPI, Verdict: policy.Refused, Code: api.APIDenied},
		api.Record{Kind: api.KindAPI, Verdict: policy.Refused, Code: api.ApprovalRequired},
		api.Record{Kind: api.KindAPI, Verdict: policy.Accepted, Outcome: api.Applied, Reason: "close-issue on #7"},
		api.Record{Kind: api.KindRun, Action: "refusals-counted", Reason: "40 default-branch"})
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		return tx.SaveAction(store.Action{Action: api.Action{ID: "act_1", Run: run.ID, State: api.ActionParked, AskedAt: tx.Now,
			Changes: []api.Change{{Operation: api.Comment, Number: 7, Body: new("<b>Done</b>")}}}})
	}))
	assert.Regexp(t, "1 write that needed an approval Waiting act_1 .* operation comment number 7 body <b>Done</b>"+
		".*GitHub API call refused refused api-denied.*to wait for an approval parked approval-required"+
		".*Written through GitHub's API accepted.* close-issue on #7.*counted and not listed.* 40 default-branch",
		s.get("/audit/runs/run-000001").text())
}
