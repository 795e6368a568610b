package auditpage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/policy"
)

const recordsPerPage = 30

// home is the list of records. With no filter, the overview stands above it.
type home struct {
	frame
	Overview *overview
	Commits  excerpt[commitStory] // the answer to a search for a commit
	Address  *search.Tally        // the answer to a search for an address

	Query    url.Values // as it was typed, so that a bad filter can be corrected
	Filter   api.AuditFilter
	Kinds    []api.Kind
	Verdicts []policy.Verdict

	Entries               []entry
	From, To, Total       int    // of the matches; the overview does not count
	First, Previous, Next string // the addresses of those pages, if they exist

	Refusals, Caveats []caveat.Caveat // what the list may lack, of refusals and of all else

	through api.Seq // the last entry that was searched
}

// readQuery does not use r.URL.Query, which would drop a broken filter and so match more than was asked.
func readQuery(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, api.BadRequestf("the query cannot be read: %v", err)
	}
	return query, nil
}

// parseFilter passes over the keys that are the page's own.
func parseFilter(query url.Values) (api.AuditFilter, error) {
	filters := maps.Clone(query)
	filters.Del("q")
	filters.Del("span")
	filters.Del("through")
	return api.ParseAuditFilter(filters)
}

func (s *site) home(r *http.Request) (view, error) {
	query, err := readQuery(r)
	if err != nil {
		return nil, err
	}
	span, err := spanNamed(query.Get("span"))
	if err != nil {
		return nil, err
	}
	h := &home{frame: newFrame(r, "Records", "home.html"), Query: query, Kinds: api.Kinds(), Verdicts: verdicts}
	if err := s.fillHome(r.Context(), h, span); err != nil && !h.showRequestError(err) {
		return nil, err
	}
	return h, nil // The form stays, even with a bad filter in it.
}

func (s *site) fillHome(ctx context.Context, h *home, span span) (err error) {
	h.Filter, err = parseFilter(h.Query)
	if err != nil {
		return err
	}
	now := time.Now()
	if h.Filter == (api.AuditFilter{}) {
		return s.addOverview(ctx, h, span, now)
	}
	if !h.Filter.Until.IsZero() && h.Filter.Since.After(h.Filter.Until) {
		return api.BadRequestf("since is later than until, so nothing can match")
	}
	if pinned, changed := pinWindow(h.Query, h.Filter, now); changed {
		h.redirect = root + "?" + pinned.Encode()
		return nil
	}
	if err := s.addMatches(ctx, h); err != nil {
		return err
	}
	h.Refusals, err = caveat.Refusals(ctx, s.store, h.Filter)
	if err != nil {
		return err
	}
	h.Caveats, err = caveat.Of(ctx, s.store, h.Filter, h.Total == 0)
	if err != nil {
		return err
	}
	if h.Filter.Commit != "" {
		h.Commits, err = s.commitStories(ctx, h.Filter.Commit)
		if err != nil {
			return err
		}
	}
	if h.Filter.Email != "" {
		return s.addAddress(ctx, h)
	}
	return nil
}

// pinWindow puts dates in place of an age or "yesterday", so that a shared link shows the same window later.
func pinWindow(query url.Values, filter api.AuditFilter, now time.Time) (pinned url.Values, changed bool) {
	if !isRelative(query.Get("since"), now) && !isRelative(query.Get("until"), now) {
		return query, false
	}
	pinned = maps.Clone(query)
	maps.DeleteFunc(pinned, func(_ string, values []string) bool { return values[0] == "" })
	if !filter.Since.IsZero() {
		pinned.Set("since", filter.Since.UTC().Format(time.DateTime))
	}
	pinned.Set("until", lastSecond(cmp.Or(filter.Until, now)).Format(time.DateTime))
	return pinned, true
}

// isRelative reports whether a time would mean another moment tomorrow.
func isRelative(text string, now time.Time) bool {
	text = strings.TrimSpace(text)
	today, _ := api.ParseSince(text, now)
	tomorrow, _ := api.ParseSince(text, now.Add(24*time.Hour))
	return !today.Equal(tomorrow)
}

// lastSecond returns the last second that a window includes, given its end.
func lastSecond(until time.Time) time.Time { return until.UTC().Add(-time.Nanosecond) }

func (s *site) addMatches(ctx context.Context, h *home) error {
	filter := h.Filter
	filter.Limit = cmp.Or(filter.Limit, recordsPerPage)
	listing, err := s.store.Browse(ctx, filter)
	if err != nil {
		return err
	}
	h.through = listing.Through
	h.Total = listing.Total
	h.From = listing.Skipped + 1
	h.To = listing.Skipped + len(listing.Records)
	if listing.Skipped > 0 {
		h.First = h.With("cursor", "")
		h.Previous = h.With("cursor", listing.PreviousCursor)
	}
	return s.addPage(ctx, h, listing.AuditPage)
}

func (s *site) addPage(ctx context.Context, h *home, page api.AuditPage) (err error) {
	if page.NextCursor != "" {
		h.Next = h.With("cursor", page.NextCursor)
	}
	h.Entries, err = s.newEntries(ctx, page.Records, h.Filter, maxItemsInList)
	return err
}

// addAddress counts the records of the address, whichever kind and verdict the list is narrowed to.
func (s *site) addAddress(ctx context.Context, h *home) error {
	filter := h.Filter
	filter.Kind = ""
	filter.Verdict = ""
	tally, err := s.store.Tally(ctx, filter)
	if tally != (search.Tally{}) {
		h.Address = &tally
	}
	return err
}

// With returns the address of this list from its start, with these keys set. An empty value removes its key.
func (h *home) With(keysAndValues ...string) string {
	address := url.URL{Path: root, RawQuery: h.queryWith(keysAndValues...)}
	return address.String()
}

// Download returns the address of all the list's records in a format, without any that come later.
func (h *home) Download(extension string) string {
	query := h.queryWith("q", "", "limit", "", "through", fmt.Sprint(h.through))
	address := url.URL{Path: root + "/export." + extension, RawQuery: query}
	return address.String()
}

func (h *home) queryWith(keysAndValues ...string) string {
	query := maps.Clone(h.Query)
	query.Del("cursor")
	query.Del("span")
	for pair := range slices.Chunk(keysAndValues, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return query.Encode()
}
