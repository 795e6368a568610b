package auditpage

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// timeline is one run, and a page of its records, oldest first.
type timeline struct {
	frame
	Run         api.Run // not the stored run, which holds what makes its token
	Pushes      store.Timeline
	Unrewritten int // commits
	PullRequest string
	Entries     []entry
	Pager       pager
}

func (s *site) timeline(r *http.Request) (view, error) {
	ctx, id := r.Context(), api.RunID(r.PathValue("id"))
	run, err := s.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("there is no run %.80q", id)
	} else if err != nil {
		return nil, err
	}
	t := &timeline{frame: frame{Title: "Run " + string(run.ID), template: "timeline.html"}, Run: run.Run}
	t.Run.State = run.StateAt(time.Now())
	if t.Pushes, err = s.store.Timeline(ctx, id); err != nil {
		return nil, err
	}
	seqs, page := t.Pushes.Seqs, r.URL.Query().Get("page")
	if record := r.URL.Query().Get("record"); record != "" {
		seq, _ := strconv.ParseInt(record, 10, 64)
		at, found := slices.BinarySearch(seqs, api.Seq(seq))
		if !found {
			return nil, notFound("run %s has no record %.40q", run.ID, record)
		}
		page = strconv.Itoa(1 + at/recordsPerPage)
	}
	if t.Pager, err = newPager(page, len(seqs), recordsPerPage); err != nil {
		return nil, err
	}
	if t.Entries, err = s.entries(ctx, id, seqs[t.Pager.from:t.Pager.to]); err != nil {
		return nil, err
	}
	return t, s.conclude(ctx, t)
}

// entries reads a stretch of a run's records.
func (s *site) entries(ctx context.Context, run api.RunID, seqs []api.Seq) (entries []entry, err error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	page, err := s.store.Audit(ctx, api.AuditFilter{Run: run, Cursor: strconv.FormatInt(int64(seqs[len(seqs)-1]+1), 10), Limit: len(seqs)})
	for _, record := range slices.Backward(page.Records) {
		entries = append(entries, newEntry(record, api.AuditFilter{}, inTimeline))
	}
	return entries, err
}

// conclude says how the run stands now, whichever page of it is shown.
func (s *site) conclude(ctx context.Context, t *timeline) error {
	pulls, err := s.store.Audit(ctx, api.AuditFilter{Run: t.Run.ID, Kind: api.KindPullRequest})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(pulls.Records, func(r api.Record) bool { return r.PullRequest != "" }); i >= 0 {
		t.PullRequest = pulls.Records[i].PullRequest
	}
	unrewritten, err := s.store.Unrewritten(ctx)
	if i := slices.IndexFunc(unrewritten, func(u store.Unrewritten) bool { return u.Run == t.Run.ID }); i >= 0 {
		t.Unrewritten = unrewritten[i].Commits
	}
	return err
}
