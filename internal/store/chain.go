package store

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/policy"
)

// Head is an entry's place and hash, which vouch for every entry up to it.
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
	t, err := s.read(ctx).readTail("")
	return t.Head, err
}

func (s session) readTail(locking string) (t tail, err error) {
	err = s.row(`SELECT seq, hash, last_at FROM audit_head`+locking, nil, &t.Seq, &t.Hash, (*storedTime)(&t.at))
	if errors.Is(err, ErrNotFound) {
		err = dbError(errors.New("the head of the audit chain was removed"))
	}
	return t, err
}

// link is an entry as it was chained.
type link struct {
	tail
	body []byte
}

// Append adds a record to the chain, with the next Seq and the Update's time.
// One whose Outcome is Unknown is pending until SetOutcome.
func (tx *Tx) Append(record api.Record) (api.Seq, error) {
	entry := audit.Entry{Record: record}
	if err := tx.chain(&entry); err != nil {
		return 0, err
	}
	r := &entry.Record
	if r.Outcome == api.Unknown {
		if err := tx.exec(`INSERT INTO audit_pending VALUES ($1, $2, $3)`, r.Seq, r.RepoID, r.Branch); err != nil {
			return 0, err
		}
	}
	if err := tx.index(r); err != nil {
		return 0, err
	}
	return r.Seq, tx.rollUp(r)
}

// SetOutcome gives a pending record its outcome. The first outcome stands: a second
// call, as from a door that raced this one, changes nothing. For a record that
// was never pending it returns ErrNotFound. Unknown says that nobody can ever tell.
func (tx *Tx) SetOutcome(seq api.Seq, outcome api.Outcome, reason string) error {
	if outcome == "" {
		return fmt.Errorf("settle record %d: %q is not an outcome", seq, outcome)
	}
	pending, err := tx.write(`DELETE FROM audit_pending WHERE seq = $1`, seq)
	if err != nil {
		return err
	}
	if !pending {
		_, err := one(tx.session, plainColumn[api.Seq], `SELECT seq FROM audit WHERE settles = $1`, seq)
		return err
	}
	return tx.chain(&audit.Entry{
		Settles: seq,
		Record:  api.Record{Kind: audit.KindOutcome, Outcome: outcome, OutcomeReason: reason},
	})
}

// chain stamps an entry and stores it. If the clock is behind the last entry, as
// one door's may be behind another's, the entry takes that one's time.
func (tx *Tx) chain(entry *audit.Entry) error {
	entry.Seq = tx.tail.Seq + 1
	entry.Time = time.UnixMicro(max(tx.Now.UnixMicro(), tx.tail.at.UnixMicro())).UTC()
	body, err := json.Marshal(entry)
	if err != nil {
		return fmt.Errorf("encode audit record: %w", err)
	}
	next := tail{Head{entry.Seq, audit.Link(tx.tail.Hash, body)}, entry.Time}
	err = tx.exec(`INSERT INTO audit VALUES ($1, NULLIF(CAST($2 AS INTEGER), 0), $3, $4)`, next.Seq, entry.Settles, next.Hash, string(body))
	if err != nil {
		return err
	}
	tx.tail, tx.entries = next, append(tx.entries, link{next, body})
	return nil
}

const selectPending = `SELECT (SELECT body FROM audit WHERE seq = p.seq) FROM audit_pending p `

// Pending returns the records whose outcome is still unknown, oldest first.
func (s *Store) Pending(ctx context.Context) ([]api.Record, error) {
	return list(s.read(ctx), recordColumn, selectPending+`ORDER BY seq`)
}

// PendingOn is Pending for one branch.
func (s *Store) PendingOn(ctx context.Context, repo policy.RepoID, branch policy.Branch) ([]api.Record, error) {
	return list(s.read(ctx), recordColumn, selectPending+`WHERE repo_id = $1 AND branch = $2 ORDER BY seq`, repo, branch)
}

type storedRecord api.Record

func recordColumn(r *api.Record) []any { return []any{(*storedRecord)(r)} }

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
	r.Outcome, r.OutcomeReason = outcome.Outcome, outcome.OutcomeReason
	return err
}
