package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/door/lists"
)

func (s *Server) listAudit(c *call) error {
	filter, err := filterOf(c, api.ParseAuditFilter)
	if err != nil {
		return err
	}
	page, err := s.visibleRecords(c, filter)
	if err != nil {
		return err
	}
	if filter.After != nil {
		if err := s.checkAfter(c, filter, page); err != nil {
			return err
		}
	}
	if filter.Cursor == "" {
		page.Notices, err = s.notices(c, filter, len(page.Records) == 0)
		if err != nil {
			return err
		}
	}
	return answer(c, http.StatusOK, page, s.recordReading(c, filter, len(page.Records)))
}

func (s *Server) notices(c *call, filter api.AuditFilter, isEmpty bool) ([]string, error) {
	ctx := c.Context()
	if c.key.Bounds.IsNarrowed() {
		caveats, err := caveat.Narrowed(ctx, s.Store, filter)
		return lists.Map(caveats, caveat.Caveat.String), err
	}
	own, err := caveat.Of(ctx, s.Store, filter, isEmpty)
	if err != nil {
		return nil, err
	}
	refusals, err := caveat.Refusals(ctx, s.Store, filter)
	if err != nil {
		return nil, err
	}
	gaps, err := caveat.Gaps(ctx, s.Store, filter)
	return lists.Map(slices.Concat(own, refusals, gaps), caveat.Caveat.String), err
}

// checkAfter refuses an after with which the page, which has been read, may have missed records.
//
// A restored log gives out numbers a second time, so a number past the backup's end can be of the lost
// log or of this one. It is of this one once the key has read across the restore, which is recorded.
func (s *Server) checkAfter(c *call, filter api.AuditFilter, page api.AuditPage) error {
	ctx := c.Context()
	cursor, _ := strconv.ParseInt(filter.Cursor, 10, 64) // Audit has refused one that is no number.
	after := max(*filter.After, api.Seq(cursor))
	restore, err := s.firstUnreadRestore(ctx, c.key.Name)
	if err != nil {
		return err
	}
	head, err := s.Store.Head(ctx)
	if err != nil {
		return err
	}
	pruned, err := s.Store.PrunedThrough(ctx)
	if err != nil {
		return err
	}
	switch {
	case restore != 0 && after >= restore && pruned >= restore:
		return cursorLost("the log was restored from a backup, so the numbers from %d on now belong to other records; "+
			"read those up to %d from the archives, and go on with after=0", restore, pruned)
	case restore != 0 && after >= restore:
		return cursorLost("the log was restored from a backup, so the numbers from %d on now belong to other records; "+
			"go on with after=%d", restore, restore-1)
	case after > head.Seq:
		return cursorLost("after=%d is past the log's end at %d, so it is of another store, or this one has lost records; "+
			"read again from the last record that both have, or with after=0", after, head.Seq)
	case *filter.After > 0 && after < pruned:
		return cursorLost("the records up to %d were pruned, so read those after %d from the archives; "+
			"go on with after=%[1]d", pruned, after)
	case restore != 0 && reaches(page, restore):
		_, err = s.Store.Append(ctx, api.Record{Kind: api.KindRestore, Action: api.ResumedAction})
	}
	return err
}

func cursorLost(format string, args ...any) error {
	return api.Errorf(http.StatusConflict, api.CursorLost, format, args...)
}

// reaches reports whether a page, oldest first, leaves nothing before this number to be read.
func reaches(page api.AuditPage, seq api.Seq) bool {
	return page.NextCursor == "" || page.Records[len(page.Records)-1].Seq >= seq
}

// firstUnreadRestore returns the record of the oldest restore that the key has not read across, or 0.
func (s *Server) firstUnreadRestore(ctx context.Context, key api.KeyName) (api.Seq, error) {
	page, err := s.Store.Audit(ctx, api.AuditFilter{Kind: api.KindRestore, Limit: search.MaxLimit})
	var first api.Seq
	for _, record := range page.Records {
		if record.Action == api.RestoredAction {
			first = record.Seq
		} else if record.Key == key {
			break
		}
	}
	return first, err
}

// recordReading records an export, and any other way to read more than one usual page. A collector polls
// all day, so those are recorded once an hour for each key and address. It must succeed before the answer is sent.
func (s *Server) recordReading(c *call, filter api.AuditFilter, records int) error {
	reader := fmt.Sprint(c.key.Name, " ", audit.CallerOf(c.Context()).Client)
	record := api.Record{Kind: api.KindExport, Reason: c.URL.RequestURI()}
	startsExport := filter.Export && filter.Cursor == ""
	if !startsExport {
		isPaging := filter.Cursor != "" || filter.After != nil || records > search.DefaultLimit
		last, _ := s.lastReadings.Get(reader)
		if !isPaging || records == 0 || time.Since(last) < time.Hour {
			return nil
		}
		record.Action = "paged"
	}
	if _, err := s.Store.Append(c.Context(), record); err != nil {
		return err
	}
	s.lastReadings.Add(reader, time.Now())
	return nil
}

// page serves the reviewers' page, which records its downloads itself.
func (s *Server) page(c *call) error {
	if err := s.recordReading(c, api.AuditFilter{Cursor: c.URL.Query().Get("cursor")}, 1); err != nil {
		return err
	}
	s.Page.ServeHTTP(c.w, c.Request)
	return nil
}
