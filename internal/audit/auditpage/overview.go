package auditpage

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/store"
)

const (
	maxInPanel = 6

	// Every write is unknown while it is on its way, so a young one is not shown.
	pendingShownAfter = 15 * time.Second
	// An outcome that cannot be settled would otherwise stay on the overview for ever.
	unsettleableShownFor = 30 * 24 * time.Hour
	maxUnsettleable      = 100
)

type overview struct {
	Escaped      excerpt[escapedCommit]
	Unrewritten  excerpt[unrewrittenBranch]
	Acknowledged int // escaped commits
	OnGitHub     onGitHub
	Refusals     []caveat.Caveat // why their count may be short
	MoreUnknown  bool            // than Unknown counts
	Freezes      []store.Freeze
	Parked       []store.Action
	MoreParked   bool
	Unknown      excerpt[entry]
	Chart        chart
	Identities   []rollup.ForeignIdentity
}

// Tone is green only if nothing is left to do, and a whole check has found nothing.
func (o *overview) Tone() string {
	switch {
	case o.OnGitHub.Rows.Total > 0:
		return "recorded"
	case !o.OnGitHub.Whole() || o.Escaped.Total+o.Unrewritten.Total > 0:
		return "doubt"
	}
	return "accepted"
}

func (s *site) addOverview(ctx context.Context, h *home, span span, now time.Time) error {
	page, err := s.store.Audit(ctx, api.AuditFilter{Limit: recordsPerPage})
	if err != nil {
		return err
	}
	if err := s.addPage(ctx, h, page); err != nil {
		return err
	}
	if len(page.Records) > 0 {
		h.through = page.Records[0].Seq
	}
	h.Title = "Overview"
	h.Overview, err = s.overview(ctx, span, now)
	return err
}

func (s *site) overview(ctx context.Context, span span, now time.Time) (*overview, error) {
	o := &overview{}
	escaped, err := s.store.Escaped(ctx)
	if err != nil {
		return nil, err
	}
	o.Escaped, err = s.describeEscaped(ctx, lastN(maxInPanel, escaped))
	if err != nil {
		return nil, err
	}
	unrewritten, err := s.store.Unrewritten(ctx)
	if err != nil {
		return nil, err
	}
	o.Unrewritten, err = s.describeUnrewritten(ctx, lastN(maxInPanel, unrewritten))
	if err != nil {
		return nil, err
	}
	o.Acknowledged, err = s.store.CountAcknowledged(ctx)
	if err != nil {
		return nil, err
	}
	o.OnGitHub, err = s.onGitHub(ctx, 0, everySighting)
	if err != nil {
		return nil, err
	}
	o.Refusals, err = caveat.Refusals(ctx, s.store, api.AuditFilter{Since: span.start(now)})
	if err != nil {
		return nil, err
	}
	o.Freezes, err = s.store.Freezes(ctx)
	if err != nil {
		return nil, err
	}
	parked, next, err := s.store.Actions(ctx, api.ActionFilter{Limit: maxInPanel})
	if err != nil {
		return nil, err
	}
	o.Parked = parked
	o.MoreParked = next != ""
	o.Unknown, o.MoreUnknown, err = s.unknownOutcomes(ctx, now)
	if err != nil {
		return nil, err
	}
	activity, err := rollup.ActivitySince(s.store.DB.Read(ctx), span.start(now))
	if err != nil {
		return nil, err
	}
	o.Chart = newChart(span, now, activity)
	o.Identities, err = rollup.ForeignIdentities(s.store.DB.Read(ctx), maxInPanel)
	return o, err
}

// unknownOutcomes returns the writes that are not settled yet, and the recent ones that never can be.
func (s *site) unknownOutcomes(ctx context.Context, now time.Time) (_ excerpt[entry], more bool, _ error) {
	pending, err := s.store.Pending(ctx)
	if err != nil {
		return excerpt[entry]{}, false, err
	}
	unsettleable, err := s.store.Unsettleable(ctx, maxUnsettleable)
	if err != nil {
		return excerpt[entry]{}, false, err
	}
	var entries []entry
	for _, record := range pending {
		if now.Sub(record.Time) >= pendingShownAfter {
			entries = append(entries, entry{Record: record})
		}
	}
	recent := keep(unsettleable, func(r api.Record) bool { return now.Sub(r.Time) <= unsettleableShownFor })
	for _, record := range recent {
		entries = append(entries, entry{Record: record})
	}
	return firstN(recordsPerPage, entries), len(recent) == maxUnsettleable, nil
}
