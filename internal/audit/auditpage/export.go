package auditpage

import (
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
)

// format is a kind of download.
type format struct {
	extension, mediaType string
	newWriter            func(io.Writer) audit.Writer
}

var (
	csvFormat   = format{"csv", "text/csv; charset=utf-8", audit.NewCSV}
	jsonlFormat = format{"jsonl", "application/jsonl", audit.NewJSONL}
)

// startDownload records the export before its first byte is sent. If it cannot, it answers with the error.
func (s *site) startDownload(w http.ResponseWriter, r *http.Request, f format, name string) (audit.Writer, bool) {
	if _, err := s.store.Append(r.Context(), api.Record{Kind: api.KindExport, Reason: r.URL.RequestURI()}); err != nil {
		s.renderError(w, r, err)
		return nil, false
	}
	w.Header().Set("Content-Type", f.mediaType)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.%s"`, name, f.extension))
	return f.newWriter(w), true
}

// export returns a handler that streams every record that matches the query's filters.
func (s *site) export(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		filter, through, err := s.readExport(r)
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		gaps, err := caveat.Gaps(r.Context(), s.store, filter)
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		name := "gitdoor-audit"
		if len(gaps) > 0 {
			name += "-incomplete" // a file's name is all of the answer that stays with it
		}
		out, ok := s.startDownload(w, r, f, name)
		if !ok {
			return
		}
		s.abortOnError(r, s.store.EachRecord(r.Context(), filter, through, out.Write))
		s.abortOnError(r, out.Flush())
	}
}

// readExport returns a download's filter, and its last entry: the one that its view saw, or else the newest.
func (s *site) readExport(r *http.Request) (filter api.AuditFilter, through api.Seq, err error) {
	query, err := readQuery(r)
	if err != nil {
		return filter, 0, err
	}
	filter, err = parseFilter(query)
	if err != nil {
		return filter, 0, err
	}
	head, err := s.store.Head(r.Context())
	if err != nil {
		return filter, 0, err
	}
	if !query.Has("through") {
		return filter, head.Seq, nil
	}
	seq, err := strconv.ParseUint(query.Get("through"), 10, 63)
	if err != nil {
		return filter, 0, api.BadRequestf("through: %.40q is not a record's number", query.Get("through"))
	}
	return filter, min(api.Seq(seq), head.Seq), nil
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
	out, ok := s.startDownload(w, r, jsonlFormat, fmt.Sprint("gitdoor-record-", stored.Seq))
	if !ok {
		return
	}
	s.abortOnError(r, out.Write(stored.Record))
	s.abortOnError(r, out.Flush())
}
