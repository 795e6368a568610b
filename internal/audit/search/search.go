// Package search keeps the audit log's index, and reads the log through it. Start at [Reader.Audit].
//
// It also reads the names of people and runs from the store's tables, but never imports the store.
package search

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Reader reads the audit log.
type Reader struct{ DB *sqldb.DB }

// session holds the steps of one search.
type session struct{ sqldb.Session }

func (s *Reader) read(ctx context.Context) session { return session{s.DB.Read(ctx)} }

// The sizes of a page of runs or records.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// recordsPerRead is how many records EachRecord holds in memory.
const recordsPerRead = 250

// Paging reads a cursor and a limit. The page holds up to size items whose numbers are below before.
func Paging(cursor string, limit int) (before int64, size int, err error) {
	if limit < 0 {
		return 0, 0, api.BadRequestf("the limit %d is below zero", limit)
	}
	before = math.MaxInt64
	if cursor != "" {
		before, err = strconv.ParseInt(cursor, 10, 64)
		if err != nil || before < 1 {
			return 0, 0, api.BadRequestf("%.40q is not a cursor: pass next_cursor as it was given", cursor)
		}
	}
	return before, min(cmp.Or(limit, DefaultLimit), MaxLimit), nil
}

// query is a filter in the index's terms.
type query struct {
	conditions  []condition
	window      window
	gaps        []window // the parts of it whose times are out of range
	oldestFirst bool
	size        int
	// The cursor cuts the window in two.
	skipped, remaining window
}

func (s session) parseQuery(filter api.AuditFilter) (query, error) {
	cursor, size, err := Paging(filter.Cursor, filter.Limit)
	if err != nil {
		return query{}, err
	}
	q := query{size: size, oldestFirst: filter.After != nil}
	q.conditions, err = s.conditions(filter)
	if err != nil {
		return query{}, err
	}
	q.window, err = s.window(filter)
	if err != nil {
		return query{}, err
	}
	q.window, q.gaps, err = s.cutByTime(q.window, filter)
	switch {
	case filter.Cursor == "":
		q.remaining = q.window
	case q.oldestFirst:
		q.remaining = q.window.after(api.Seq(cursor))
		q.skipped = q.window.before(q.remaining.first)
	default:
		q.remaining = q.window.before(api.Seq(cursor))
		q.skipped = q.window.after(q.remaining.last)
	}
	return q, err
}

// matchQuery returns the entries that the query finds in a part of its window.
func (s session) matchQuery(q query, part window) (bitmap, error) {
	found, err := s.match(part, q.conditions)
	if err != nil {
		return bitmap{}, err
	}
	for _, gap := range q.gaps {
		for i, word := range found.within(gap).words {
			found.words[i] &^= word
		}
	}
	return found, nil
}

// Audit returns a page of the records that match every field of the filter, each
// with its outcome as now known. The newest come first, unless the filter has After.
func (s *Reader) Audit(ctx context.Context, filter api.AuditFilter) (api.AuditPage, error) {
	db := s.read(ctx)
	q, err := db.parseQuery(filter)
	if err != nil {
		return api.AuditPage{}, err
	}
	// A common filter fills its page at once, so the search starts small. The extra
	// record shows whether there is a next page.
	var seqs []api.Seq
	rest := q.remaining
	for length := api.Seq(PartSize); !rest.empty() && len(seqs) <= q.size; length *= 8 {
		var stretch window
		if q.oldestFirst {
			stretch = rest.before(rest.first + length)
			rest = rest.after(stretch.last)
		} else {
			stretch = rest.after(rest.last - length)
			rest = rest.before(stretch.first)
		}
		found, err := db.matchQuery(q, stretch)
		if err != nil {
			return api.AuditPage{}, err
		}
		seqs = append(seqs, found.take(q.size+1-len(seqs), q.oldestFirst)...)
	}
	return db.page(q, seqs)
}

// EachRecord visits the records that match a filter, in its order, and leaves out any after through.
// So it ends, and visits the same ones, however the log grows.
func (s *Reader) EachRecord(
	ctx context.Context, filter api.AuditFilter, through api.Seq, visit func(api.Record) error,
) error {
	filter.Limit = recordsPerRead
	filter.Cursor = ""
	if filter.After == nil {
		filter.Cursor = cursorAt(through + 1)
	}
	for {
		page, err := s.Audit(ctx, filter)
		if err != nil {
			return err
		}
		for _, record := range page.Records {
			if record.Seq > through {
				return nil
			}
			if err := visit(record); err != nil {
				return err
			}
		}
		if page.NextCursor == "" {
			return nil
		}
		filter.Cursor = page.NextCursor
	}
}

// page reads the records of a page. Any more numbers than fit mean that there is a next one.
func (s session) page(q query, seqs []api.Seq) (page api.AuditPage, err error) {
	if len(seqs) > q.size {
		seqs = seqs[:q.size]
		page.NextCursor = cursorAt(seqs[q.size-1])
	}
	page.Records, err = s.records(seqs)
	if q.oldestFirst {
		slices.Reverse(page.Records)
	}
	return page, err
}

func cursorAt(seq api.Seq) string { return strconv.FormatInt(int64(seq), 10) }

// records reads records with their outcomes, newest first. A prune may have removed some since the search.
func (s session) records(seqs []api.Seq) ([]api.Record, error) {
	if len(seqs) == 0 {
		return []api.Record{}, nil
	}
	return sqldb.List(s, recordAndOutcomeColumns,
		`SELECT (SELECT body FROM audit WHERE seq = n), (SELECT body FROM audit WHERE settles = n)
		FROM `+s.Numbers()+` WHERE EXISTS (SELECT 1 FROM audit WHERE seq = n) ORDER BY n DESC`, sqldb.JSONOf(seqs))
}
