// Package chain is the audit log's one writer. Start at [Writer.Append].
//
// It gives each entry its number, time, caller and hash, redacts it, and keeps the index and the rollups in step.
// It works within the store's transaction, and so never imports the store.
package chain

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Writer appends within one change to the store, which holds the lock on the head.
type Writer struct {
	Now  time.Time // when the change began, which is the time that its records get
	Head DatedHead // the last entry so far

	db        sqldb.Session
	caller    audit.Caller
	redact    func(string) string
	appended  []appendedEntry
	clockStep string // set if the clock was found to have gone back
}

// NewWriter returns a writer that goes on from head.
func NewWriter(db sqldb.Session, head DatedHead, caller audit.Caller, redact func(string) string) *Writer {
	return &Writer{Now: time.Now(), Head: head, db: db, caller: caller, redact: redact}
}

// LogAppended writes a line for each entry, once they are durable, and returns their number.
func (w *Writer) LogAppended(ctx context.Context, log *slog.Logger) int {
	if w.clockStep != "" {
		log.Warn("the clock has gone back", "reason", w.clockStep)
	}
	for _, entry := range w.appended {
		audit.Log(ctx, log, entry.At, entry.body, entry.Hash)
	}
	return len(w.appended)
}

// appendedEntry is kept until the commit, after which it is logged.
type appendedEntry struct {
	DatedHead
	body []byte
}

// Append adds a record to the chain, with the next Seq and the Update's time.
// One whose Outcome is Unknown is pending until SetOutcome.
func (w *Writer) Append(record api.Record) (api.Seq, error) {
	entry := &audit.Entry{Record: record}
	if err := w.AppendAll(entry); err != nil {
		return 0, err
	}
	return entry.Seq, nil
}

// AppendAll is Append for up to sqldb.MaxRows records, in hardly more statements than one takes.
func (w *Writer) AppendAll(entries ...*audit.Entry) error {
	if err := w.appendEntries(entries...); err != nil {
		return err
	}
	var records []*api.Record
	totals := rollup.New()
	for _, entry := range entries {
		r := &entry.Record
		records = append(records, r)
		if r.Outcome == api.Unknown {
			if err := w.db.Exec(`INSERT INTO audit_pending VALUES ($1, $2, $3)`, r.Seq, r.RepoID, r.Branch); err != nil {
				return err
			}
		}
		totals.Count(r)
	}
	if err := totals.Add(w.db); err != nil {
		return err
	}
	return search.Index(w.db, records...)
}

// SetOutcome gives a pending record its outcome. The first outcome stands: a second
// call, as from a door that raced this one, changes nothing. For a record that
// was never pending it returns ErrNotFound. The outcome Unknown is final here:
// it says that the truth can never be known.
func (w *Writer) SetOutcome(seq api.Seq, outcome api.Outcome, reason string) error {
	if outcome == "" {
		return fmt.Errorf("settle record %d: %q is not an outcome", seq, outcome)
	}
	wasPending, err := w.db.Write(`DELETE FROM audit_pending WHERE seq = $1`, seq)
	if err != nil {
		return err
	}
	if !wasPending {
		_, err := sqldb.One(w.db, sqldb.Plain[api.Seq], `SELECT seq FROM audit WHERE settles = $1`, seq)
		return err
	}
	return w.appendEntries(&audit.Entry{
		Settles: seq,
		Record:  api.Record{Kind: audit.KindOutcome, Outcome: outcome, OutcomeReason: reason},
	})
}

// MaxClockSkew is how far a door's clock may be behind the last entry and still use that entry's time.
const MaxClockSkew = 5 * time.Minute

// noteClockStep lets times recover from a clock that was far ahead. The record that
// it appends is the only kind that may be dated before the entry that it follows.
func (w *Writer) noteClockStep() error {
	last := w.Head.At
	if last.Sub(w.Now) <= MaxClockSkew {
		return nil
	}
	w.Head.At = w.Now
	reason := fmt.Sprintf("the entry before this is dated %s, which is %s ahead of this door's clock; "+
		"one of the two clocks was wrong", last.UTC().Format(time.RFC3339), last.Sub(w.Now).Round(time.Second))
	_, err := w.Append(api.Record{Kind: api.KindClock, Action: "stepped-back", Reason: reason})
	w.clockStep = reason
	return err
}

// appendEntries gives each entry its number and time, and stores it. A door whose clock
// is a little behind uses the last entry's time.
func (w *Writer) appendEntries(entries ...*audit.Entry) error {
	if err := w.noteClockStep(); err != nil {
		return err
	}
	head := w.Head
	var appended []appendedEntry
	var args []any
	for _, entry := range entries {
		entry.Seq = head.Seq + 1
		entry.Time = time.UnixMicro(max(w.Now.UnixMicro(), head.At.UnixMicro())).UTC()
		body, err := w.encode(entry)
		if err != nil {
			return err
		}
		head = DatedHead{audit.Head{Seq: entry.Seq, Hash: audit.Link(head.Hash, body)}, entry.Time}
		appended = append(appended, appendedEntry{head, body})
		args = append(args, head.Seq, entry.Settles, head.Hash, string(body))
	}
	rows := sqldb.ValueRows(`(?, NULLIF(CAST(? AS BIGINT), 0), ?, ?)`, len(entries))
	if err := w.db.Exec(`INSERT INTO audit VALUES `+rows, args...); err != nil {
		return err
	}
	w.Head = head
	w.appended = append(w.appended, appended...)
	return nil
}
