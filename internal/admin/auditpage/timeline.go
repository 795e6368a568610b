package auditpage

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// timeline is one run, and a page of its records, oldest first.
type timeline struct {
	frame
	Run         api.Run // not a store.Run, which holds its token's salt and hash
	Pushes      store.Timeline
	Escaped     []store.Escaped
	Unrewritten int // commits
	PullRequest string
	Entries     []entry
	Pager       pager
}

func (s *site) timeline(r *http.Request) (view, error) {
	ctx := r.Context()
	id := api.RunID(r.PathValue("id"))
	run, err := s.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("there is no run %.80q", id)
	}
	if err != nil {
		return nil, err
	}
	t := &timeline{frame: frame{Title: "Run " + string(run.ID), template: "timeline.html"}, Run: run.Run}
	t.Run.State = run.StateAt(time.Now())
	t.Pushes, err = s.store.Timeline(ctx, id)
	if err != nil {
		return nil, err
	}
	t.Pager, err = timelinePager(r.URL.Query(), id, t.Pushes.Seqs)
	if err != nil {
		return nil, err
	}
	t.Entries, err = s.entries(ctx, id, t.Pushes.Seqs[t.Pager.from:t.Pager.to])
	if err != nil {
		return nil, err
	}
	t.PullRequest, err = s.latestPullRequest(ctx, id)
	if err != nil {
		return nil, err
	}
	t.Escaped, err = s.store.EscapedFrom(ctx, id)
	if err != nil {
		return nil, err
	}
	t.Unrewritten, err = s.unrewrittenCommits(ctx, id)
	return t, err
}

// Unacknowledged reports whether any of the run's escaped commits still awaits an answer.
func (t *timeline) Unacknowledged() bool {
	return slices.ContainsFunc(t.Escaped, func(e store.Escaped) bool { return !e.Acknowledged })
}

// timelinePager returns the page that holds the query's record, or else the query's page.
func timelinePager(query url.Values, run api.RunID, seqs []api.Seq) (pager, error) {
	record := query.Get("record")
	if record == "" {
		return newPager(query.Get("page"), len(seqs), recordsPerPage)
	}
	seq, err := strconv.ParseInt(record, 10, 64)
	position, found := slices.BinarySearch(seqs, api.Seq(seq))
	if err != nil || !found {
		return pager{}, notFound("run %s has no record %.40q", run, record)
	}
	return newPager(strconv.Itoa(1+position/recordsPerPage), len(seqs), recordsPerPage)
}

// entries reads consecutive records of a run, oldest first.
func (s *site) entries(ctx context.Context, run api.RunID, seqs []api.Seq) ([]entry, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	afterLast := strconv.FormatInt(int64(seqs[len(seqs)-1]+1), 10)
	page, err := s.store.Audit(ctx, api.AuditFilter{Run: run, Cursor: afterLast, Limit: len(seqs)})
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, record := range slices.Backward(page.Records) {
		entries = append(entries, newEntry(record, api.AuditFilter{}, maxItemsInTimeline))
	}
	return entries, nil
}

// latestPullRequest returns the address of the run's pull request, or "" if it has none.
func (s *site) latestPullRequest(ctx context.Context, run api.RunID) (string, error) {
	page, err := s.store.Audit(ctx, api.AuditFilter{Run: run, Kind: api.KindPullRequest})
	if err != nil {
		return "", err
	}
	for _, record := range page.Records {
		if record.PullRequest != "" {
			return record.PullRequest, nil
		}
	}
	return "", nil
}

// unrewrittenCommits counts the run's recorded commits that still await a rewrite.
func (s *site) unrewrittenCommits(ctx context.Context, run api.RunID) (int, error) {
	all, err := s.store.Unrewritten(ctx)
	if err != nil {
		return 0, err
	}
	for _, unrewritten := range all {
		if unrewritten.Run == run {
			return unrewritten.Commits, nil
		}
	}
	return 0, nil
}
