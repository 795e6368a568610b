// Package auditpage is the reviewers' read-only page. Start at [New].
//
// It is rendered by the server, runs no script and loads nothing from elsewhere.
// Much of what it shows was written in a sandbox, so every such text goes through
// text.go, and no page gets longer with the log, a run or a record.
package auditpage

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

const (
	root = "/audit"

	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)

//go:embed assets templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"raw": raw, "stored": stored, "spelling": spelling, "webURL": webURL,
	"filterURL": filterURL, "runURL": runURL, "recordURL": recordURL,
	"ago": humanize.Time, "comma": humanize.Comma, "count": count,
	"size": func(n int64) string { return humanize.IBytes(uint64(n)) },
}).ParseFS(files, "templates/*.html"))

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, map[string]string{"branch": "branches", "alias": "aliases"}[noun])
}

// frame is what every view has around its content.
type frame struct {
	Title   string
	Search  string // what was typed in the search box
	Problem string // why the request cannot be answered as it stands

	template string
	status   int
}

func (f frame) framed() frame { return f }

type view interface{ framed() frame }

// explain puts a fault of the request's in the view, and returns any other error.
func (f *frame) explain(err error) error {
	problem, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	f.Problem, f.status = problem.Message, problem.Status
	return nil
}

type site struct {
	store *store.Store
	log   *slog.Logger
}

// New returns the handler of /audit and all below it. The caller has checked the grant.
func New(s *store.Store, log *slog.Logger) http.Handler {
	site, mux := &site{s, log}, http.NewServeMux()
	for path, build := range map[string]func(*http.Request) (view, error){
		"":             site.home,
		"/{$}":         site.home,
		"/unrewritten": site.unrewritten,
		"/runs/{id}":   site.timeline,
	} {
		mux.HandleFunc("GET "+root+path, func(w http.ResponseWriter, r *http.Request) {
			v, err := build(r)
			site.render(w, r, v, err)
		})
	}
	mux.HandleFunc("GET "+root+"/", func(w http.ResponseWriter, r *http.Request) {
		site.render(w, r, nil, notFound("there is nothing at %.100q", r.URL.Path))
	})
	mux.HandleFunc("GET "+root+"/search", site.search)
	mux.Handle("GET "+root+"/assets/{name}", http.StripPrefix(root, http.FileServerFS(files)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// render writes a whole page or none: half a list must not pass for all of it.
func (s *site) render(w http.ResponseWriter, r *http.Request, v view, err error) {
	if err != nil {
		f := frame{Title: "Nothing to show", Search: r.URL.Query().Get("q"), template: "problem.html"}
		if f.explain(err) != nil {
			s.log.Error("could not read the audit log for its page", "error", err)
			f.Problem, f.status = "the audit log cannot be read just now; the door's log has the cause", http.StatusServiceUnavailable
		}
		v = f
	}
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, v.framed().template, v); err != nil {
		s.log.Error("could not render the audit page", "error", err)
		http.Error(w, "the page could not be rendered; the door's log has the cause", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(max(v.framed().status, http.StatusOK))
	_, _ = page.WriteTo(w) // if this fails, nobody is listening
}

func notFound(format string, args ...any) error {
	return api.Errorf(http.StatusNotFound, api.NotFound, format, args...)
}

func badRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, api.BadRequest, format, args...)
}
