package auditpage

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	recordsPerPage  = 30
	branchesPerPage = 100
	mostInPanel     = 6

	// A write is unknown while it is on its way, which is no cause for a reviewer's time.
	inFlight = 15 * time.Second
	// Nothing ever settles a lost outcome, so only age can take it off the overview.
	lostShownFor = 30 * 24 * time.Hour
	mostLost     = 100
)

// home is the list of records. With no filter, the overview stands above it.
type home struct {
	frame
	Overview *overview

	Query         url.Values // as it was typed, so that a bad filter can be mended
	Filter        api.AuditFilter
	Kinds         []api.Kind
	Verdicts      []policy.Verdict
	Entries       []entry
	Newest, Older string
}

type overview struct {
	Unrewritten some[store.Unrewritten]
	Unknown     some[entry]
	Chart       chart
	Identities  []store.ForeignIdentity
}

func (s *site) home(r *http.Request) (view, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil { // r.URL.Query would drop the broken filter, and match more than was asked
		return nil, badRequest("the query cannot be read: %v", err)
	}
	span, err := spanNamed(query.Get("span"))
	if err != nil {
		return nil, err
	}
	query.Del("span")
	h := &home{frame: frame{Title: "Records", template: "home.html"}, Query: query, Kinds: api.Kinds(), Verdicts: verdicts}
	if err := s.list(r.Context(), h); err != nil {
		return h, h.explain(err)
	}
	if h.Filter == (api.AuditFilter{}) {
		h.Title = "Overview"
		h.Overview, err = s.overview(r.Context(), span, time.Now())
	}
	return h, err
}

func (s *site) list(ctx context.Context, h *home) (err error) {
	if h.Filter, err = api.ParseAuditFilter(h.Query); err != nil {
		return err
	}
	filter := h.Filter
	filter.Limit = cmp.Or(filter.Limit, recordsPerPage)
	page, err := s.store.Audit(ctx, filter)
	if err != nil {
		return err
	}
	for _, record := range page.Records {
		h.Entries = append(h.Entries, newEntry(record, filter, inList))
	}
	at := func(cursor string) string {
		query := h.Filter.Query()
		if query.Del("cursor"); cursor != "" {
			query.Set("cursor", cursor)
		}
		return (&url.URL{Path: root, RawQuery: query.Encode()}).String()
	}
	if filter.Cursor != "" {
		h.Newest = at("")
	}
	if page.NextCursor != "" {
		h.Older = at(page.NextCursor)
	}
	return nil
}

func (s *site) overview(ctx context.Context, span span, now time.Time) (*overview, error) {
	unrewritten, err := s.store.Unrewritten(ctx)
	if err != nil {
		return nil, err
	}
	o := &overview{Unrewritten: first(mostInPanel, unrewritten)}
	if o.Unknown, err = s.unknown(ctx, now); err != nil {
		return nil, err
	}
	activity, err := s.store.Activity(ctx, span.start(now))
	if err != nil {
		return nil, err
	}
	o.Chart = newChart(span, now, activity)
	o.Identities, err = s.store.ForeignIdentities(ctx, mostInPanel)
	return o, err
}

// unknown returns the writes that are not settled yet, and the recent ones that never can be.
func (s *site) unknown(ctx context.Context, now time.Time) (some[entry], error) {
	pending, err := s.store.Pending(ctx)
	if err != nil {
		return some[entry]{}, err
	}
	lost, err := s.store.Unsettleable(ctx, mostLost)
	var entries []entry
	for _, record := range slices.Concat(
		slices.DeleteFunc(pending, func(r api.Record) bool { return now.Sub(r.Time) < inFlight }),
		slices.DeleteFunc(lost, func(r api.Record) bool { return now.Sub(r.Time) > lostShownFor }),
	) {
		entries = append(entries, entry{Record: record})
	}
	return first(recordsPerPage, entries), err
}

// branches is every run that awaits a rewrite.
type branches struct {
	frame
	Unrewritten []store.Unrewritten
	Pager       pager
}

func (s *site) unrewritten(r *http.Request) (view, error) {
	all, err := s.store.Unrewritten(r.Context())
	if err != nil {
		return nil, err
	}
	pager, err := newPager(r.URL.Query().Get("page"), len(all), branchesPerPage)
	return branches{frame{Title: "Branches not rewritten", template: "unrewritten.html"}, all[pager.from:pager.to], pager}, err
}
