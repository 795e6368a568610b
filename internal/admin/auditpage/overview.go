package auditpage

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	recordsPerPage  = 30
	branchesPerPage = 100
	maxInPanel      = 6

	// Every write is unknown while it is on its way, so a young one is not shown.
	pendingShownAfter = 15 * time.Second
	// An outcome that cannot be settled would otherwise stay on the overview for ever.
	unsettleableShownFor = 30 * 24 * time.Hour
	maxUnsettleable      = 100
)

// home is the list of records. With no filter, the overview stands above it.
type home struct {
	frame
	Overview *overview

	Query         url.Values // as it was typed, so that a bad filter can be corrected
	Filter        api.AuditFilter
	Kinds         []api.Kind
	Verdicts      []policy.Verdict
	Entries       []entry
	Newest, Older string // the addresses of those pages, if they exist
}

type overview struct {
	Escaped     []store.Escaped
	Unrewritten excerpt[store.Unrewritten]
	Unknown     excerpt[entry]
	Chart       chart
	Identities  []store.ForeignIdentity
}

func (s *site) home(r *http.Request) (view, error) {
	// r.URL.Query would drop a broken filter, and so match more than was asked.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query cannot be read: %v", err)
	}
	span, err := spanNamed(query.Get("span"))
	if err != nil {
		return nil, err
	}
	query.Del("span")
	h := &home{
		frame:    frame{Title: "Records", template: "home.html"},
		Query:    query,
		Kinds:    api.Kinds(),
		Verdicts: verdicts,
	}
	if err := s.addRecords(r.Context(), h); err != nil {
		if h.showRequestError(err) { // The form stays, with the bad filter in it.
			return h, nil
		}
		return nil, err
	}
	if h.Filter == (api.AuditFilter{}) {
		h.Title = "Overview"
		h.Overview, err = s.overview(r.Context(), span, time.Now())
	}
	return h, err
}

func (s *site) addRecords(ctx context.Context, h *home) error {
	filter, err := api.ParseAuditFilter(h.Query)
	h.Filter = filter
	if err != nil {
		return err
	}
	filter.Limit = cmp.Or(filter.Limit, recordsPerPage)
	page, err := s.store.Audit(ctx, filter)
	if err != nil {
		return err
	}
	for _, record := range page.Records {
		h.Entries = append(h.Entries, newEntry(record, filter, maxItemsInList))
	}
	if filter.Cursor != "" {
		h.Newest = listURL(h.Filter, "")
	}
	if page.NextCursor != "" {
		h.Older = listURL(h.Filter, page.NextCursor)
	}
	return nil
}

// listURL returns the address of the filter's page at a cursor, or of its first page.
func listURL(filter api.AuditFilter, cursor string) string {
	query := filter.Query()
	query.Del("cursor")
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	address := url.URL{Path: root, RawQuery: query.Encode()}
	return address.String()
}

func (s *site) overview(ctx context.Context, span span, now time.Time) (*overview, error) {
	unrewritten, err := s.store.Unrewritten(ctx)
	if err != nil {
		return nil, err
	}
	o := &overview{Unrewritten: firstN(maxInPanel, unrewritten)}
	o.Escaped, err = s.store.Escaped(ctx)
	if err != nil {
		return nil, err
	}
	o.Unknown, err = s.unknownOutcomes(ctx, now)
	if err != nil {
		return nil, err
	}
	activity, err := s.store.Activity(ctx, span.start(now))
	if err != nil {
		return nil, err
	}
	o.Chart = newChart(span, now, activity)
	o.Identities, err = s.store.ForeignIdentities(ctx, maxInPanel)
	return o, err
}

// unknownOutcomes returns the writes that are not settled yet, and the recent ones that never can be.
func (s *site) unknownOutcomes(ctx context.Context, now time.Time) (excerpt[entry], error) {
	pending, err := s.store.Pending(ctx)
	if err != nil {
		return excerpt[entry]{}, err
	}
	unsettleable, err := s.store.Unsettleable(ctx, maxUnsettleable)
	if err != nil {
		return excerpt[entry]{}, err
	}
	var entries []entry
	for _, record := range pending {
		if now.Sub(record.Time) >= pendingShownAfter {
			entries = append(entries, entry{Record: record})
		}
	}
	for _, record := range unsettleable {
		if now.Sub(record.Time) <= unsettleableShownFor {
			entries = append(entries, entry{Record: record})
		}
	}
	return firstN(recordsPerPage, entries), nil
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
	if err != nil {
		return nil, err
	}
	return branches{
		frame:       frame{Title: "Branches not rewritten", template: "unrewritten.html"},
		Unrewritten: all[pager.from:pager.to],
		Pager:       pager,
	}, nil
}
