package auditpage_test

import (
	"context"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/auditpage"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// page is the HTML of an answer.
type page string

var (
	tag    = regexp.MustCompile(`<[^>]*>`)
	block  = regexp.MustCompile(`</(td|th|dt|dd|div|p|li|h\d)>|<div`)
	anchor = regexp.MustCompile(`(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`)
)

// text returns what a reader sees, on one line.
func (p page) text() string {
	untagged := tag.ReplaceAllString(block.ReplaceAllString(string(p), " $0"), "")
	return strings.Join(strings.Fields(html.UnescapeString(untagged)), " ")
}

// link returns the address of the first link whose text starts so, or "".
func (p page) link(words string) string {
	for _, a := range anchor.FindAllStringSubmatch(string(p), -1) {
		if strings.HasPrefix(page(a[2]).text(), words) {
			return html.UnescapeString(a[1])
		}
	}
	return ""
}

// site is the page over a store that the test fills, for logs that would take real pushes too long.
type site struct {
	*store.Store
	t       testing.TB
	handler http.Handler
}

func newSite(t testing.TB) site { return siteOver(t, storetest.Open(t, store.Options{})) }

func siteOver(t testing.TB, s *store.Store, checks ...reconcile.Check) site {
	return site{s, t, auditpage.New(s, checked(checks), slog.New(slog.DiscardHandler))}
}

// checked stands in for GitHub, which a store that the test fills does not have.
type checked []reconcile.Check

func (c checked) Report(context.Context) (reconcile.Report, error) {
	return reconcile.Report{Checks: c}, nil
}
func (checked) CheckSoon()                     {}
func (checked) CheckNow(context.Context) error { return nil }

func (s site) request(address string) *httptest.ResponseRecorder {
	address, _, _ = strings.Cut(address, "#")
	answer := httptest.NewRecorder()
	s.handler.ServeHTTP(answer, httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, address, nil))
	return answer
}

func (s site) get(address string) page {
	s.t.Helper()
	answer := s.request(address)
	require.Equal(s.t, http.StatusOK, answer.Code, answer.Body)
	return page(answer.Body.String())
}

// addRun stores the nth run of storetest and its records, all at one time.
func (s site) addRun(n int, at time.Time, records ...api.Record) *store.Run {
	s.t.Helper()
	run := storetest.Run(n, at)
	run.RequesterName = fmt.Sprint("Person ", n)
	require.NoError(s.t, s.Update(s.t.Context(), func(tx *store.Tx) error {
		tx.Now = at
		require.NoError(s.t, tx.CreateRun(run, policy.StartState{}))
		for _, r := range records {
			r.Run, r.Requester, r.Repo, r.RepoID, r.Branch = run.ID, run.Requester, run.Repo, run.RepoID, run.Branch
			_, err := tx.Append(r)
			require.NoError(s.t, err)
			if r.Verdict == policy.Recorded {
				require.NoError(s.t, tx.AddRecorded(run, r.Commits))
			}
		}
		return nil
	}))
	return run
}

// pushes returns n pushes of one commit each: storetest's, from the 0th.
func pushes(n int, verdict policy.Verdict) (records []api.Record) {
	for i := range n {
		records = append(records, api.Record{
			Kind: api.KindPush, Verdict: verdict, Commits: []oid.ID{storetest.Commit(i)},
			Refs: []policy.Update{{Ref: "refs/heads/w", New: storetest.Commit(i)}},
		})
	}
	return records
}

// crowded returns a push with n findings, each of its own commit and person.
func crowded(n int) api.Record {
	r := api.Record{Kind: api.KindPush, Verdict: policy.Refused, Code: policy.ForeignAuthor}
	for i := range n {
		id := storetest.Commit(i)
		r.Commits = append(r.Commits, id)
		pair := policy.Pair{Name: "P", Email: fmt.Sprintf("p%d@example.com", i)}
		r.Findings = append(r.Findings, policy.Finding{Commit: id, Field: policy.Author, Pair: pair})
	}
	return r
}
