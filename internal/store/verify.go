package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// VerifyOptions are the optional parts of Verify.
type VerifyOptions struct {
	Head     *Head // kept elsewhere; it must be on the chain
	Progress func(done, total int64)
}

// BrokenError is Verify's finding that the audit log is not as it was written.
// Any other error means that it could not tell.
type BrokenError struct {
	Seq   api.Seq // the first record at fault, or 0 if the fault is no one record's
	Fault string
}

func (e *BrokenError) Error() string {
	if e.Seq == 0 {
		return "the audit log is broken: " + e.Fault
	}
	return fmt.Sprintf("the audit log is broken: record %d %s", e.Seq, e.Fault)
}

func broken(seq api.Seq, format string, args ...any) error {
	return &BrokenError{seq, fmt.Sprintf(format, args...)}
}

// Verify checks one moment of the audit log and returns its head. It checks the
// chain, and then all that readers rely on in its place: the index, the outcomes,
// the pending list and the rollups. It holds one record at a time.
func (s *Store) Verify(ctx context.Context, opts VerifyOptions) (head Head, err error) {
	err = s.snapshot(ctx, func(db session) error {
		if head, err = db.verify(opts); err != nil || s.onPostgres() {
			return err
		}
		// SQLite's own indexes are only bytes in the file, which anyone could edit.
		fault, err := one(db, plainColumn[string], `PRAGMA integrity_check(1)`)
		if err == nil && fault != "ok" {
			return broken(0, "the SQLite file is damaged: %q", fault)
		}
		return err
	})
	if err != nil {
		return Head{}, err
	}
	return head, nil
}

// verifier walks the chain a part of the index at a time.
type verifier struct {
	session
	opts    VerifyOptions
	at      tail
	derived derived

	// For each record of the part, the sum of its terms' hashes less those that the
	// index has for it. The seed is new each time, so no forgery can aim at zero.
	balance [partSize]uint64
	seed    maphash.Seed

	// The first record out of balance. It is reported once the chain has proved
	// whole, since a cut chain upsets the balance too.
	misindexed error
}

func (s session) verify(opts VerifyOptions) (Head, error) {
	var heads, first, last api.Seq
	err := s.row(`SELECT (SELECT COUNT(*) FROM audit_head), COALESCE((SELECT MIN(seq) FROM audit), 1),
		COALESCE((SELECT MAX(seq) FROM audit), 0)`, nil, &heads, &first, &last)
	switch {
	case err != nil:
		return Head{}, err
	case heads != 1:
		return Head{}, broken(0, "it has %d heads", heads)
	case first < 1:
		return Head{}, broken(0, "a row was put before its first record")
	}
	v := &verifier{session: s, opts: opts, derived: newDerived(), seed: maphash.MakeSeed()}
	if err := v.checkKeptHead(); err != nil {
		return Head{}, err
	}
	for part := api.Seq(0); v.at.Seq < last; part++ {
		if err := v.checkPart(part, min((part+1)*partSize-1, last)); err != nil {
			return Head{}, err
		}
		if opts.Progress != nil {
			opts.Progress(int64(v.at.Seq), int64(last))
		}
	}
	if err := cmp.Or(v.checkEnd(), v.misindexed); err != nil {
		return Head{}, err
	}
	return v.at.Head, v.derived.check(s)
}

func (v *verifier) checkPart(part, last api.Seq) error {
	var (
		seq        api.Seq
		settles    sql.Null[api.Seq]
		hash, body []byte
	)
	err := v.each(`SELECT seq, settles, hash, body FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq`,
		[]any{v.at.Seq, last}, []any{&seq, &settles, &hash, &body},
		func() error { return v.checkEntry(seq, settles, hash, body) })
	if err != nil {
		return err
	}
	if v.at.Seq < last {
		return broken(v.at.Seq+1, "was removed")
	}
	var term []byte
	err = v.eachWord(part, span{"\x00", "\xff"}, &term, func(word int, set uint64) {
		for hash := maphash.Bytes(v.seed, term); set != 0; set &= set - 1 {
			v.balance[word*wordSize+bits.TrailingZeros64(set)] -= hash
		}
	})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(v.balance[:], func(sum uint64) bool { return sum != 0 }); i >= 0 && v.misindexed == nil {
		v.misindexed = broken(part*partSize+api.Seq(i), "has wrong entries in audit_index, so filters would miss or mistake it")
	}
	return nil
}

func (v *verifier) checkEntry(seq api.Seq, settles sql.Null[api.Seq], hash, body []byte) error {
	if seq != v.at.Seq+1 {
		return broken(v.at.Seq+1, "was removed")
	}
	entry, err := audit.Decode(body)
	link := audit.Link(v.at.Hash, body)
	switch {
	case err != nil:
		return broken(seq, "was changed: it cannot be read")
	case entry.Seq != seq:
		return broken(seq, "was reordered: record %d stands in its place", entry.Seq)
	case !bytes.Equal(hash, link[:]):
		return broken(seq, "was changed: it does not match its hash")
	case entry.Time.Before(v.at.at):
		return broken(seq, "is dated before the record that it follows")
	case settles != sql.Null[api.Seq]{V: entry.Settles, Valid: entry.Settles != 0}:
		return broken(seq, "was changed: its settles column would hide it, or give an outcome to the wrong record")
	}
	v.at = tail{Head{seq, link}, entry.Time}
	if entry.Settles == 0 {
		for _, t := range termsOf(&entry.Record) {
			v.balance[seq%partSize] += maphash.String(v.seed, string(t))
		}
	}
	if err := v.derived.add(&entry); err != nil {
		return err
	}
	return v.checkKeptHead()
}

func (v *verifier) checkKeptHead() error {
	if kept := v.opts.Head; kept != nil && kept.Seq == v.at.Seq && kept.Hash != v.at.Hash {
		return broken(kept.Seq, "does not match the head that was given: the chain was recomputed at or before it, or is another chain")
	}
	return nil
}

func (v *verifier) checkEnd() error {
	stored, err := v.readTail("")
	if err != nil {
		return err
	}
	end := stored.Seq
	if v.opts.Head != nil {
		end = max(end, v.opts.Head.Seq)
	}
	switch {
	case end > v.at.Seq:
		return broken(v.at.Seq+1, "was removed with all after it: the chain once reached %d", end)
	case stored.Seq < v.at.Seq:
		return broken(stored.Seq+1, "lies past the stored head, where readers would not see it")
	case stored.Hash != v.at.Hash || v.at.Seq > 0 && !stored.at.Equal(v.at.at):
		return broken(v.at.Seq, "does not match the stored head")
	}
	return nil
}
