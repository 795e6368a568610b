package admin

import (
	"context"
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
)

func (s *Server) listAudit(c *call) error {
	filter, err := filterOf(c, api.ParseAuditFilter)
	if err != nil {
		return err
	}
	page, err := s.readAudit(c, filter)
	if err != nil {
		return err
	}
	if filter.Export && filter.Cursor == "" {
		err = s.auditExport(c)
	}
	return answer(c, http.StatusOK, page, err)
}

// readAudit refuses an after with which the reader would miss records.
//
// A restored log gives out numbers a second time, so a number past the backup's end can be of the lost
// log or of this one. It is of this one once the key has read across the restore, which is recorded.
func (s *Server) readAudit(c *call, filter api.AuditFilter) (api.AuditPage, error) {
	ctx := c.Context()
	if filter.After == nil {
		return s.Store.Audit(ctx, filter)
	}
	cursor, _ := strconv.ParseInt(filter.Cursor, 10, 64) // Audit refuses one that is no number.
	after := max(*filter.After, api.Seq(cursor))
	restore, err := s.firstUnreadRestore(ctx, c.key.Name)
	if err != nil {
		return api.AuditPage{}, err
	}
	if restore != 0 && after >= restore {
		return api.AuditPage{}, api.Errorf(http.StatusConflict, api.CursorLost,
			"the log was restored from a backup, so the numbers from %d on now belong to other records; "+
				"go on with after=%d", restore, restore-1)
	}
	head, err := s.Store.Head(ctx)
	if err != nil {
		return api.AuditPage{}, err
	}
	if after > head.Seq {
		return api.AuditPage{}, api.Errorf(http.StatusConflict, api.CursorLost,
			"after=%d is past the log's end at %d, so it is of another store, or this one has lost records; "+
				"read again from the last record that both have, or with after=0", after, head.Seq)
	}
	page, err := s.Store.Audit(ctx, filter)
	if err != nil {
		return api.AuditPage{}, err
	}
	if restore != 0 && reaches(page, restore) {
		_, err = s.Store.Append(ctx, api.Record{Kind: api.KindRestore, Action: api.ResumedAction})
	}
	return page, err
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

// auditExport must succeed before the export's first byte is sent.
func (s *Server) auditExport(c *call) error {
	_, err := s.Store.Append(c.Context(), api.Record{Kind: api.KindExport, Reason: c.URL.RequestURI()})
	return err
}

// page serves the reviewers' page. Whatever that offers as a file is an export.
func (s *Server) page(c *call) error {
	w := &downloadWriter{ResponseWriter: c.w, server: s, call: c}
	s.Page.ServeHTTP(w, c.Request)
	w.begin() // an empty export has written nothing
	return nil
}

// downloadWriter records an export as its answer begins, and answers with the error if it cannot.
type downloadWriter struct {
	http.ResponseWriter
	server *Server
	call   *call
	begun  bool
	failed bool
}

func (w *downloadWriter) begin() {
	if w.begun {
		return
	}
	w.begun = true
	if w.Header().Get("Content-Disposition") == "" {
		return
	}
	if err := w.server.auditExport(w.call); err != nil {
		w.failed = true
		w.Header().Del("Content-Disposition")
		w.Header().Del("Content-Type")
		w.server.writeError(w.call, err)
	}
}

func (w *downloadWriter) WriteHeader(status int) {
	w.begin()
	if !w.failed {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *downloadWriter) Write(data []byte) (int, error) {
	w.begin()
	if w.failed {
		return len(data), nil // An error would have the page cut the connection, and the answer with it.
	}
	return w.ResponseWriter.Write(data)
}
