// Package auditpage is the reviewers' read-only page. Start at [New].
//
// It is rendered by the server, runs no script and loads nothing from elsewhere.
// Much of what it shows was written in a sandbox, so every such text is escaped by
// text.go. Lists and texts are cut, so that a page's size has a limit.
package auditpage

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	root = "/audit"

	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; " +
		"frame-ancestors 'none'; base-uri 'none'"
)

//go:embed assets templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"raw":          raw,
	"stored":       stored,
	"spelling":     asciiSpelling,
	"isWebURL":     func(text string) bool { return httpx.WebURL(text) != nil },
	"filterURL":    filterURL,
	"listURL":      func(f api.AuditFilter) string { return root + "?" + f.Query().Encode() },
	"runURL":       runURL,
	"recordURL":    recordURL,
	"stepURL":      stepURL,
	"lastSecond":   lastSecond,
	"meaning":      func(v policy.Verdict) string { return verdictMeanings[v] },
	"whyUnscanned": func(r policy.SkipReason) string { return cmp.Or(unscannedMeanings[r], string(r)) },
	"ago":          humanize.Time,
	"comma":        humanize.Comma,
	"number":       func(n int) string { return humanize.Comma(int64(n)) },
	"brief":        func(text string) []piece { return storedUpTo(text, maxBriefBytes) },
	"count":        count,
	"size":         func(n int64) string { return humanize.IBytes(uint64(n)) },
}).ParseFS(files, "templates/*.html"))

var irregularPlurals = map[string]string{"branch": "branches", "alias": "aliases", "repository": "repositories"}

// count returns a text such as "1,200 commits".
func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, irregularPlurals[noun])
}

// frame is what every view has around its content.
type frame struct {
	Title     string
	Search    string // what was typed in the search box
	Problem   string // why the request cannot be answered
	SignedOut bool
	Pruned    api.Seq // the last entry that is in an archive
	Restored  bool

	template string
	status   int    // 200 if zero
	redirect string // where to go, in place of showing anything
}

func newFrame(r *http.Request, title, template string) frame {
	return frame{Title: title, Search: r.URL.Query().Get("q"), template: template}
}

// view is the data of one page: a struct that embeds a frame.
type view interface{ pageFrame() *frame }

func (f *frame) pageFrame() *frame { return f }

// showRequestError shows an error that the request caused, and reports whether err was one.
func (f *frame) showRequestError(err error) bool {
	problem, ok := errors.AsType[*api.Error](err)
	if ok {
		f.Problem = problem.Message
		f.status = problem.Status
	}
	return ok
}

type site struct {
	store   *store.Store
	checker Checker
	log     *slog.Logger
}

// New returns the handler of /audit and all below it. The caller has checked the grant.
func New(s *store.Store, checker Checker, log *slog.Logger) http.Handler {
	site := &site{store: s, checker: checker, log: log}
	mux := http.NewServeMux()
	mux.Handle("GET "+root, site.page(site.home))
	mux.Handle("GET "+root+"/{$}", site.page(site.home))
	mux.Handle("GET "+root+"/unrewritten", site.page(site.unrewritten))
	mux.Handle("GET "+root+"/upstream", site.page(site.upstream))
	mux.Handle("GET "+root+"/upstream/check", site.page(site.checkNow))
	mux.Handle("GET "+root+"/escaped", site.page(site.escaped))
	mux.Handle("GET "+root+"/records/{seq}", site.page(site.record))
	mux.HandleFunc("GET "+root+"/records/{seq}/export.jsonl", site.exportRecord)
	mux.Handle("GET "+root+"/export.csv", site.export(csvFormat))
	mux.Handle("GET "+root+"/export.jsonl", site.export(jsonlFormat))
	mux.Handle("GET "+root+"/runs/{id}", site.page(site.timeline))
	mux.HandleFunc("GET "+root+"/", func(w http.ResponseWriter, r *http.Request) {
		site.renderError(w, r, notFound("there is nothing at %.100q", r.URL.Path))
	})
	mux.Handle("GET "+root+"/search", site.page(site.search))
	mux.Handle("GET "+root+"/assets/{name}", http.StripPrefix(root, http.FileServerFS(files)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w)
		mux.ServeHTTP(w, r)
	})
}

func setHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
}

// page returns a handler that renders the view that build returns, or its error.
func (s *site) page(build func(*http.Request) (view, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := build(r)
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		if address := v.pageFrame().redirect; address != "" {
			http.Redirect(w, r, address, http.StatusSeeOther)
			return
		}
		v.pageFrame().Pruned, err = s.store.PrunedThrough(r.Context())
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		v.pageFrame().Restored, err = s.isRestored(r.Context())
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		s.render(w, v)
	}
}

func (s *site) renderError(w http.ResponseWriter, r *http.Request, err error) {
	f := newFrame(r, "Nothing to show", "problem.html")
	if !f.showRequestError(err) {
		s.log.Error("could not read the audit log for its page", "error", err)
		f.Problem = "the audit log cannot be read just now; the door's log has the cause"
		f.status = http.StatusServiceUnavailable
	}
	s.render(w, &f)
}

// render buffers the page, so that a reader never takes half of a list for all of it.
func (s *site) render(w http.ResponseWriter, v view) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, v.pageFrame().template, v); err != nil {
		s.log.Error("could not render the audit page", "error", err)
		http.Error(w, "the page could not be rendered; the door's log has the cause", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(v.pageFrame().status, http.StatusOK))
	_, _ = page.WriteTo(w) // It fails only if the client has gone.
}

func notFound(format string, args ...any) error {
	return api.Errorf(http.StatusNotFound, api.NotFound, format, args...)
}

func (s *site) isRestored(ctx context.Context) (bool, error) {
	return s.store.Has(ctx, api.AuditFilter{Kind: api.KindRestore})
}
