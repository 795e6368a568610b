package search

import (
	"context"
	"database/sql"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Listing is a page of records, and its place among all that match.
type Listing struct {
	api.AuditPage
	Through        api.Seq // the last entry that was searched
	Total          int
	Skipped        int    // the matches on earlier pages
	PreviousCursor string // empty if the page before is the first, or if there is none
}

// Browse is Audit for a reader who also wants a total and a way back. It reads
// the index for the whole of the filter's time, where Audit stops at a full page.
func (s *Reader) Browse(ctx context.Context, filter api.AuditFilter) (Listing, error) {
	db := s.read(ctx)
	q, err := db.parseQuery(filter)
	if err != nil {
		return Listing{}, err
	}
	all, err := db.matchQuery(q, q.window)
	if err != nil {
		return Listing{}, err
	}
	skipped := all.within(q.skipped)
	listing := Listing{Through: max(q.window.last, 0), Total: all.count(), Skipped: skipped.count()}
	if earlier := skipped.take(q.size+1, !q.oldestFirst); len(earlier) > q.size {
		listing.PreviousCursor = cursorAt(earlier[q.size])
	}
	listing.AuditPage, err = db.page(q, all.within(q.remaining).take(q.size+1, q.oldestFirst))
	return listing, err
}

func (s session) matchFilter(filter api.AuditFilter) (bitmap, error) {
	q, err := s.parseQuery(filter)
	if err != nil {
		return bitmap{}, err
	}
	return s.matchQuery(q, q.window)
}

// Tally counts records by what they were.
type Tally struct {
	Accepted, Observed, Recorded, Refused int // pushes
	Others                                int // records of any other kind
}

// Tally counts the records that match a filter.
func (s *Reader) Tally(ctx context.Context, filter api.AuditFilter) (Tally, error) {
	db := s.read(ctx)
	records, err := db.matchFilter(filter)
	if err != nil {
		return Tally{}, err
	}
	return db.tally(records)
}

func (s session) tally(records bitmap) (Tally, error) {
	pushes, err := s.narrow(records, anyOf(kindTerm(api.KindPush)))
	if err != nil {
		return Tally{}, err
	}
	tally := Tally{Others: records.count() - pushes.count()}
	counts := map[policy.Verdict]*int{
		policy.Accepted: &tally.Accepted,
		policy.Observed: &tally.Observed,
		policy.Recorded: &tally.Recorded,
		policy.Refused:  &tally.Refused,
	}
	for verdict, count := range counts {
		found, err := s.narrow(pushes, anyOf(verdictTerm(verdict)))
		if err != nil {
			return Tally{}, err
		}
		*count = found.count()
	}
	return tally, nil
}

// newest returns the last n records that meet the conditions, newest first.
func (s session) newest(n int, conditions ...condition) ([]api.Record, error) {
	w, err := s.window(api.AuditFilter{})
	if err != nil {
		return nil, err
	}
	found, err := s.match(w, conditions)
	if err != nil {
		return nil, err
	}
	return s.records(found.take(n, false))
}

// Lasting returns the entries that no prune removes: each of a restore, and the last of the config.
func Lasting(db sqldb.Session) ([]api.Seq, error) {
	restores, err := session{db}.matchFilter(api.AuditFilter{Kind: api.KindRestore})
	if err != nil {
		return nil, err
	}
	configs, err := session{db}.matchFilter(api.AuditFilter{Kind: api.KindConfig})
	return append(restores.all(), configs.take(1, false)...), err
}

// RecordedPushes returns the last n pushes of a run that have the verdict recorded, newest first.
func (s *Reader) RecordedPushes(ctx context.Context, run api.RunID, n int) ([]api.Record, error) {
	return s.read(ctx).newest(n, anyOf(runTerm(run)), anyOf(verdictTerm(policy.Recorded)))
}

// ForeignPushes returns the last n pushes that showed a foreign identity, newest first.
func (s *Reader) ForeignPushes(ctx context.Context, n int) ([]api.Record, error) {
	codes := anyOf(codeTerm(policy.ForeignAuthor), codeTerm(policy.ForeignCommitter), codeTerm(policy.ForeignTrailer))
	return s.read(ctx).newest(n, codes, anyOf(kindTerm(api.KindPush)))
}

// LastAbout returns the record that made a freeze, or the newest that names a pull request, or ErrNotFound.
// The address of a pull request may be on any host and in any letter case.
func (s *Reader) LastAbout(ctx context.Context, name string) (api.Record, error) {
	records, err := s.read(ctx).newest(1, anyOf(subjectTerm(name)))
	if err != nil {
		return api.Record{}, err
	}
	if len(records) == 0 {
		return api.Record{}, sqldb.ErrNotFound
	}
	return records[0], nil
}

// Has reports whether any record matches a filter.
func (s *Reader) Has(ctx context.Context, filter api.AuditFilter) (bool, error) {
	filter.Limit = 1
	page, err := s.Audit(ctx, filter)
	return len(page.Records) > 0, err
}

// Entry is one link of the chain: a record with its outcome as now known, or the outcome of an earlier one.
type Entry struct {
	audit.Entry
	Hash sqldb.Hash
}

// Entry returns the entry with this number, or ErrNotFound.
func (s *Reader) Entry(ctx context.Context, seq api.Seq) (Entry, error) {
	var entry Entry
	var settles sql.Null[api.Seq]
	err := s.read(ctx).Row(`SELECT body, (SELECT body FROM audit o WHERE o.settles = $1), settles, hash
		FROM audit WHERE seq = $1`, []any{seq},
		append(recordAndOutcomeColumns(&entry.Record), &settles, &entry.Hash)...)
	entry.Settles = settles.V
	return entry, err
}

// PrunedThrough returns the last entry that a prune may have removed, or 0.
func (s *Reader) PrunedThrough(ctx context.Context) (api.Seq, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[api.Seq], `SELECT COALESCE(MAX(seq), 0) FROM audit_start`)
}

// OutcomeEntries returns the number of the entry that holds each record's outcome, or 0.
func (s *Reader) OutcomeEntries(ctx context.Context, records []api.Seq) (map[api.Seq]api.Seq, error) {
	db := s.read(ctx)
	return sqldb.Map[api.Seq, api.Seq](db,
		`SELECT n, COALESCE((SELECT seq FROM audit WHERE settles = n), 0) FROM `+db.Numbers(),
		sqldb.JSONOf(append([]api.Seq{}, records...)))
}

// Timeline is the outline of a run's records. It is read from the index alone.
type Timeline struct {
	Tally
	Seqs []api.Seq // oldest first
}

// Timeline returns the outline of a run's records, which is empty if it has none.
func (s *Reader) Timeline(ctx context.Context, run api.RunID) (Timeline, error) {
	db := s.read(ctx)
	records, err := db.matchFilter(api.AuditFilter{Run: run})
	if err != nil {
		return Timeline{}, err
	}
	tally, err := db.tally(records)
	return Timeline{tally, records.all()}, err
}
