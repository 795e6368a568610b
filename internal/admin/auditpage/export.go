package auditpage

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// recordsPerRead is how many records a download holds in memory.
const recordsPerRead = 250

// format is a kind of download.
type format struct {
	extension, mediaType string
	newWriter            func(io.Writer) audit.Writer
}

var (
	csvFormat   = format{"csv", "text/csv; charset=utf-8", audit.NewCSV}
	jsonlFormat = format{"jsonl", "application/jsonl", audit.NewJSONL}
)

func (f format) start(w http.ResponseWriter, name string) audit.Writer {
	w.Header().Set("Content-Type", f.mediaType)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.%s"`, name, f.extension))
	return f.newWriter(w)
}

// export returns a handler that streams every record that matches the query's filters.
func (s *site) export(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		filter, page, err := s.firstPageOfExport(r)
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		s.abortOnError(r, s.writePages(r.Context(), f.start(w, "gitdoor-audit"), filter, page))
	}
}

func (s *site) firstPageOfExport(r *http.Request) (filter api.AuditFilter, page api.AuditPage, err error) {
	query, err := readQuery(r)
	if err != nil {
		return filter, page, err
	}
	filter, err = parseFilter(query)
	if err != nil {
		return filter, page, err
	}
	filter.Cursor = ""
	filter.Limit = recordsPerRead
	page, err = s.store.Audit(r.Context(), filter)
	return filter, page, err
}

// writePages writes this page and all that follow it.
func (s *site) writePages(ctx context.Context, out audit.Writer, filter api.AuditFilter, page api.AuditPage) error {
	for {
		for _, record := range page.Records {
			if err := out.Write(record); err != nil {
				return err
			}
		}
		if page.NextCursor == "" {
			return out.Flush()
		}
		filter.Cursor = page.NextCursor
		var err error
		page, err = s.store.Audit(ctx, filter)
		if err != nil {
			return err
		}
	}
}

// abortOnError cuts the connection, so that a browser does not keep part of a download as if it were whole.
func (s *site) abortOnError(r *http.Request, err error) {
	if err == nil {
		return
	}
	s.log.Warn("a download of the audit log was cut short", "path", r.URL.Path, "error", err)
	panic(http.ErrAbortHandler)
}

func (s *site) exportRecord(w http.ResponseWriter, r *http.Request) {
	stored, err := s.findEntry(r.Context(), r.PathValue("seq"))
	if err != nil {
		s.renderError(w, r, err)
		return
	}
	out := jsonlFormat.start(w, fmt.Sprint("gitdoor-record-", stored.Seq))
	s.abortOnError(r, out.Write(stored.Record))
	s.abortOnError(r, out.Flush())
}
