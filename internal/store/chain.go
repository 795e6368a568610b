package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/policy"
)

// Head is an entry's number and hash. The hash covers every entry up to that one.
type Head struct {
	Seq  api.Seq
	Hash Hash
}

func (h Head) String() string { return fmt.Sprintf("%d:%x", h.Seq, h.Hash[:]) }

// ParseHead reads what String wrote.
func ParseHead(text string) (Head, error) {
	seqText, hashText, _ := strings.Cut(text, ":")
	seq, seqErr := strconv.ParseUint(seqText, 10, 63)
	hash, hashErr := hex.DecodeString(hashText)
	if seqErr != nil || hashErr != nil || len(hash) != len(Hash{}) {
		return Head{}, fmt.Errorf("%.100q is not a head: write SEQ:HASH, with the 64 hex digits of the hash", text)
	}
	return Head{api.Seq(seq), Hash(hash)}, nil
}

// Head returns the end of the chain, which is zero while it is empty.
func (s *Store) Head(ctx context.Context) (Head, error) {
	head, err := s.read(ctx).readHead()
	return head.Head, err
}

// datedHead is a head with its entry's time, as the table audit_head holds it.
type datedHead struct {
	Head
	at time.Time
}

func (s session) readHead() (datedHead, error) { return s.selectHead("") }

// lockHead reads the head, and makes every other door's writes wait until the transaction ends.
func (s session) lockHead() (datedHead, error) { return s.selectHead(s.dialect.forUpdate) }

func (s session) selectHead(locking string) (datedHead, error) {
	var head datedHead
	err := s.row(`SELECT seq, hash, last_at FROM audit_head `+locking, nil,
		&head.Seq, &head.Hash, (*storedTime)(&head.at))
	if errors.Is(err, ErrNotFound) {
		return head, dbError(errors.New("the head of the audit chain was removed"))
	}
	return head, err
}

// appendedEntry is kept until the commit, after which it is logged.
type appendedEntry struct {
	datedHead
	body []byte
}

// Append adds a record to the chain, with the next Seq and the Update's time.
// One whose Outcome is Unknown is pending until SetOutcome.
func (tx *Tx) Append(record api.Record) (api.Seq, error) {
	entry := &audit.Entry{Record: record}
	if err := tx.appendRecords(entry); err != nil {
		return 0, err
	}
	return entry.Seq, nil
}

// appendRecords is Append for up to maxRows records, in hardly more statements than one takes.
func (tx *Tx) appendRecords(entries ...*audit.Entry) error {
	if err := tx.appendEntries(entries...); err != nil {
		return err
	}
	var records []*api.Record
	for _, entry := range entries {
		r := &entry.Record
		records = append(records, r)
		if r.Outcome == api.Unknown {
			if err := tx.exec(`INSERT INTO audit_pending VALUES ($1, $2, $3)`, r.Seq, r.RepoID, r.Branch); err != nil {
				return err
			}
		}
		if err := tx.rollUp(r); err != nil {
			return err
		}
	}
	return tx.index(records...)
}

// SetOutcome gives a pending record its outcome. The first outcome stands: a second
// call, as from a door that raced this one, changes nothing. For a record that
// was never pending it returns ErrNotFound. The outcome Unknown is final here:
// it says that the truth can never be known.
func (tx *Tx) SetOutcome(seq api.Seq, outcome api.Outcome, reason string) error {
	if outcome == "" {
		return fmt.Errorf("settle record %d: %q is not an outcome", seq, outcome)
	}
	wasPending, err := tx.write(`DELETE FROM audit_pending WHERE seq = $1`, seq)
	if err != nil {
		return err
	}
	if !wasPending {
		_, err := one(tx.session, plainColumn[api.Seq], `SELECT seq FROM audit WHERE settles = $1`, seq)
		return err
	}
	return tx.appendEntries(&audit.Entry{
		Settles: seq,
		Record:  api.Record{Kind: audit.KindOutcome, Outcome: outcome, OutcomeReason: reason},
	})
}

// MaxClockSkew is how far a door's clock may be behind the last entry and still use that entry's time.
const MaxClockSkew = 5 * time.Minute

// noteClockStep lets times recover from a clock that was far ahead. The record that
// it appends is the only kind that may be dated before the entry that it follows.
func (tx *Tx) noteClockStep() error {
	last := tx.head.at
	if last.Sub(tx.Now) <= MaxClockSkew {
		return nil
	}
	tx.head.at = tx.Now
	reason := fmt.Sprintf("the entry before this is dated %s, which is %s ahead of this door's clock; "+
		"one of the two clocks was wrong", last.UTC().Format(time.RFC3339), last.Sub(tx.Now).Round(time.Second))
	_, err := tx.Append(api.Record{Kind: api.KindClock, Action: "stepped-back", Reason: reason})
	tx.clockStep = reason
	return err
}

// appendEntries gives each entry its number and time, and stores it. A door whose clock
// is a little behind uses the last entry's time.
func (tx *Tx) appendEntries(entries ...*audit.Entry) error {
	if err := tx.noteClockStep(); err != nil {
		return err
	}
	head := tx.head
	var appended []appendedEntry
	var args []any
	for _, entry := range entries {
		entry.Seq = head.Seq + 1
		entry.Time = time.UnixMicro(max(tx.Now.UnixMicro(), head.at.UnixMicro())).UTC()
		body, err := tx.encode(entry)
		if err != nil {
			return err
		}
		head = datedHead{Head{entry.Seq, audit.Link(head.Hash, body)}, entry.Time}
		appended = append(appended, appendedEntry{head, body})
		args = append(args, head.Seq, entry.Settles, head.Hash, string(body))
	}
	rows := valueRows(`(?, NULLIF(CAST(? AS BIGINT), 0), ?, ?)`, len(entries))
	if err := tx.exec(`INSERT INTO audit VALUES `+rows, args...); err != nil {
		return err
	}
	tx.head = head
	tx.appended = append(tx.appended, appended...)
	return nil
}

const selectPending = `SELECT (SELECT body FROM audit WHERE seq = p.seq) FROM audit_pending p `

// Pending returns the records whose outcome is still unknown, oldest first.
func (s *Store) Pending(ctx context.Context) ([]api.Record, error) {
	return list(s.read(ctx), recordColumn, selectPending+`ORDER BY seq`)
}

// PendingOn is Pending for one branch.
func (s *Store) PendingOn(ctx context.Context, repo policy.RepoID, branch policy.Branch) ([]api.Record, error) {
	return list(s.read(ctx), recordColumn,
		selectPending+`WHERE repo_id = $1 AND branch = $2 ORDER BY seq`, repo, branch)
}

// Unsettleable returns the newest n records whose outcome can never be known.
func (s *Store) Unsettleable(ctx context.Context, n int) ([]api.Record, error) {
	// The index audit_unsettleable is used only if the condition is spelled as it is there.
	return list(s.read(ctx), recordAndOutcomeColumns,
		`SELECT (SELECT body FROM audit WHERE seq = o.settles), body FROM audit o
		WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%' ORDER BY settles DESC LIMIT $1`, max(n, 0))
}

type storedRecord api.Record

func recordColumn(r *api.Record) []any { return []any{(*storedRecord)(r)} }

// recordAndOutcomeColumns scans a record's body, then the body of its outcome entry or NULL.
func recordAndOutcomeColumns(r *api.Record) []any {
	return []any{(*storedRecord)(r), (*storedOutcome)(r)}
}

func (r *storedRecord) Scan(src any) error {
	body, _ := src.(string)
	entry, err := audit.Decode([]byte(body))
	*r = storedRecord(entry.Record)
	return err
}

// storedOutcome folds an outcome entry, if there is one, into its record.
type storedOutcome api.Record

func (r *storedOutcome) Scan(src any) error {
	if src == nil {
		return nil
	}
	var outcome storedRecord
	err := outcome.Scan(src)
	r.Outcome = outcome.Outcome
	r.OutcomeReason = outcome.OutcomeReason
	return err
}
