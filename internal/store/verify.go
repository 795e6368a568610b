package store

import (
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
	Head     *Head  // kept elsewhere; it must be on the chain
	Archives string // a directory that must hold all that was pruned
	Progress func(done, total int64)

	visit func(*auditRow) error // sees each entry once it is checked
}

func (opts VerifyOptions) checkHead(entry Head) error {
	if opts.Head != nil && opts.Head.Seq == entry.Seq && opts.Head.Hash != entry.Hash {
		return broken(entry.Seq,
			"does not match the head that was given: the chain was recomputed at or before it, or is another chain")
	}
	return nil
}

// auditRow is a stored entry.
type auditRow struct {
	Head
	body  []byte
	entry audit.Entry
}

// BrokenError is Verify's finding that the audit log is not as it was written.
// Any other error means that Verify could not finish.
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

// Verify checks a snapshot of the audit log and returns its head. It checks the
// chain, and then all that readers rely on in its place: the index, the outcomes,
// the pending list and the rollups. It holds one record at a time.
func (s *Store) Verify(ctx context.Context, opts VerifyOptions) (Head, error) {
	var head Head
	var pruned pruneState
	err := s.snapshot(ctx, func(db session) (err error) {
		pruned, err = db.readPruneState()
		if err != nil {
			return err
		}
		head, err = db.verify(opts)
		if err != nil {
			return err
		}
		if s.onPostgres() {
			return nil
		}
		return db.checkSQLiteFile()
	})
	if err != nil {
		return Head{}, err
	}
	if opts.Archives != "" {
		return head, verifyArchives(ctx, pruned, opts)
	}
	return head, nil
}

// checkSQLiteFile checks SQLite's own indexes, which anyone who can write the file could edit.
func (s session) checkSQLiteFile() error {
	result, err := one(s, plainColumn[string], `PRAGMA integrity_check(1)`)
	if err != nil {
		return err
	}
	if result != "ok" {
		return broken(0, "the SQLite file is damaged: %q", result)
	}
	return nil
}

// verifier walks the chain, one part of the index at a time.
type verifier struct {
	session
	opts    VerifyOptions
	pruned  pruneState
	checked datedHead   // the last entry of the unbroken chain that was checked
	unseen  []keptEntry // the kept entries that are still to come
	derived derivedTables

	// For each entry of the part, balance adds the hashes of the terms that it should
	// have and subtracts those that the index has for it, so it must end at zero.
	// The seed is random, so nobody can choose wrong terms that cancel out.
	balance [partSize]uint64
	seed    maphash.Seed

	// indexFault names the first entry that is out of balance. It is reported only
	// if the chain is whole, because removing entries also upsets the balance.
	indexFault error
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
	v, err := s.newVerifier(opts)
	if err != nil {
		return Head{}, err
	}
	for part := api.Seq(0); v.checked.Seq < last; part++ {
		end := min((part+1)*partSize-1, last)
		if err := v.checkPart(part, end); err != nil {
			return Head{}, err
		}
		if opts.Progress != nil {
			opts.Progress(int64(end), int64(last))
		}
	}
	if err := cmp.Or(v.checkEnd(), v.indexFault); err != nil {
		return Head{}, err
	}
	if v.pruned.record != 0 {
		if err := v.derived.allowStoredRepos(s); err != nil {
			return Head{}, err
		}
	}
	return v.checked.Head, v.derived.check(s)
}

func (s session) newVerifier(opts VerifyOptions) (*verifier, error) {
	pruned, err := s.readPruneState()
	if err != nil {
		return nil, err
	}
	if opts.Head != nil && opts.Archives == "" && 0 < opts.Head.Seq && opts.Head.Seq < pruned.start.Seq {
		return nil, fmt.Errorf("the head that was given is among the records that record %d pruned: "+
			"add --archives with their directory", pruned.record)
	}
	v := &verifier{
		session: s,
		opts:    opts,
		pruned:  pruned,
		checked: datedHead{Head: pruned.start},
		unseen:  pruned.kept,
		derived: newDerivedTables(),
		seed:    maphash.MakeSeed(),
	}
	return v, v.checkKnownHeads()
}

func (v *verifier) checkPart(part, last api.Seq) error {
	var (
		seq        api.Seq
		settles    sql.Null[api.Seq]
		hash, body []byte
	)
	err := v.each(`SELECT seq, settles, hash, body FROM audit WHERE seq >= $1 AND seq <= $2 ORDER BY seq`,
		[]any{part * partSize, last}, []any{&seq, &settles, &hash, &body},
		func() error { return v.checkEntry(seq, settles, hash, body) })
	if err != nil {
		return err
	}
	if err := v.passKept(min(last, v.pruned.start.Seq)); err != nil {
		return err
	}
	if v.checked.Seq < last {
		return broken(v.checked.Seq+1, "was removed")
	}
	return v.checkIndex(part)
}

// checkIndex compares a part of the index with the entries that were just checked.
func (v *verifier) checkIndex(part api.Seq) error {
	var (
		term      []byte
		word, row int64
	)
	err := v.each(`SELECT term, word, bits FROM audit_index WHERE part = $1`, []any{part}, []any{&term, &word, &row},
		func() error {
			if !inPart(word) {
				return nil
			}
			hash := maphash.Bytes(v.seed, term)
			for set := uint64(row); set != 0; set &= set - 1 { // Each round clears the lowest bit.
				v.balance[int(word)*wordSize+bits.TrailingZeros64(set)] -= hash
			}
			return nil
		})
	if err != nil {
		return err
	}
	wrong := slices.IndexFunc(v.balance[:], func(sum uint64) bool { return sum != 0 })
	if wrong >= 0 && v.indexFault == nil {
		v.indexFault = broken(part*partSize+api.Seq(wrong),
			"has wrong entries in audit_index, so filters would miss or mistake it")
	}
	return nil
}

func (v *verifier) checkEntry(seq api.Seq, settles sql.Null[api.Seq], hash, body []byte) error {
	if err := v.passKept(min(seq-1, v.pruned.start.Seq)); err != nil {
		return err
	}
	isKept := seq <= v.pruned.start.Seq
	if !isKept && seq != v.checked.Seq+1 {
		return broken(v.checked.Seq+1, "was removed")
	}
	entry, err := audit.Decode(body)
	switch {
	case err != nil || len(hash) != len(Hash{}):
		return broken(seq, "was changed: it cannot be read")
	case entry.Seq != seq:
		return broken(seq, "was reordered: record %d stands in its place", entry.Seq)
	}
	row := &auditRow{Head{seq, Hash(hash)}, body, entry}
	prove := v.checkLink
	if isKept {
		prove = v.checkKept
	}
	if err := prove(row); err != nil {
		return err
	}
	if settles != (sql.Null[api.Seq]{V: entry.Settles, Valid: entry.Settles != 0}) {
		return broken(seq, "was changed: its settles column would hide it, or give an outcome to the wrong record")
	}
	if entry.Settles == 0 {
		for _, t := range termsOf(&entry.Record) {
			v.balance[seq%partSize] += maphash.String(v.seed, string(t))
		}
	}
	err = v.derived.add(&entry, v.pruned.start.Seq)
	if err != nil {
		return err
	}
	if v.opts.visit == nil {
		return nil
	}
	return v.opts.visit(row)
}

// checkLink proves the next entry of the unbroken chain.
func (v *verifier) checkLink(row *auditRow) error {
	switch {
	case row.Hash != audit.Link(v.checked.Hash, row.body):
		return broken(row.Seq, "was changed: it does not match its hash")
	case row.entry.Time.Before(v.checked.at) && row.entry.Kind != api.KindClock:
		return broken(row.Seq, "is dated before the record that it follows")
	case row.entry.Prune != nil && row.Seq > v.pruned.record:
		return broken(row.Seq, "is a prune that audit_prune does not know of")
	}
	v.checked = datedHead{row.Head, row.entry.Time}
	return v.checkKnownHeads()
}

// checkKept proves an entry that a prune has kept.
func (v *verifier) checkKept(row *auditRow) error {
	if len(v.unseen) == 0 || v.unseen[0].Seq != row.Seq {
		return broken(row.Seq, "was put among the pruned records")
	}
	if v.unseen[0].Sum != audit.Link(row.Hash, row.body) {
		return broken(row.Seq, "was changed: it is not what record %d kept", v.pruned.record)
	}
	v.unseen = v.unseen[1:]
	return nil
}

// passKept checks that no entry up to last is missing which the prune meant to stay.
func (v *verifier) passKept(last api.Seq) error {
	for len(v.unseen) > 0 && v.unseen[0].Seq <= last {
		if !v.unseen[0].Leaving {
			return broken(v.unseen[0].Seq, "was removed")
		}
		v.unseen = v.unseen[1:]
	}
	return nil
}

// checkKnownHeads compares the chain so far with the archives' end and the given head.
func (v *verifier) checkKnownHeads() error {
	if v.checked.Seq == v.pruned.through.Seq && v.checked.Hash != v.pruned.through.Hash {
		return broken(v.checked.Seq, "does not match what record %d archived", v.pruned.record)
	}
	return v.opts.checkHead(v.checked.Head)
}

// checkEnd checks that the chain ends at the stored head, and not before the given one.
func (v *verifier) checkEnd() error {
	stored, err := v.readHead()
	if err != nil {
		return err
	}
	end := stored.Seq
	if v.opts.Head != nil {
		end = max(end, v.opts.Head.Seq)
	}
	switch {
	case end > v.checked.Seq:
		return broken(v.checked.Seq+1, "was removed with all after it: the chain once reached %d", end)
	case stored.Seq < v.checked.Seq:
		return broken(stored.Seq+1, "lies past the stored head, where readers would not see it")
	case stored.Hash != v.checked.Hash || v.checked.Seq > 0 && !stored.at.Equal(v.checked.at):
		return broken(v.checked.Seq, "does not match the stored head")
	}
	return nil
}
