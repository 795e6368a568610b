// Package verify proves that the audit log is as it was written: its chain, what a prune has left of it,
// its archives, and the tables that follow from it. Start at [Log]. It never imports the store.
package verify

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Options are the optional parts of Log.
type Options struct {
	Head     *audit.Head // kept elsewhere; it must be on the chain
	Archives string      // a directory that must hold all that was pruned
	Progress func(done, total int64)
	Visit    func(*Row) error // sees each entry once it is checked
}

func (opts Options) checkHead(entry audit.Head) error {
	if opts.Head != nil && opts.Head.Seq == entry.Seq && opts.Head.Hash != entry.Hash {
		return broken(entry.Seq,
			"does not match the head that was given: the chain was recomputed at or before it, or is another chain")
	}
	return nil
}

// Row is a stored entry.
type Row struct {
	audit.Head
	Body  []byte
	Entry audit.Entry
}

// BrokenError is the finding that the audit log is not as it was written.
// Any other error means that the check could not finish.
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

// Log checks a snapshot of the audit log and returns its head. It checks the
// chain, and then all that readers rely on in its place: the index, the outcomes,
// the pending list and the rollups. It holds one record at a time.
func Log(ctx context.Context, database *sqldb.DB, opts Options) (audit.Head, error) {
	var head audit.Head
	var pruned PruneState
	err := database.Snapshot(ctx, func(db sqldb.Session) (err error) {
		pruned, err = ReadPruneState(db)
		if err != nil {
			return err
		}
		head, err = Snapshot(db, opts)
		if err != nil {
			return err
		}
		if db.Dialect == sqldb.Postgres {
			return nil
		}
		return checkSQLiteFile(db)
	})
	if err != nil {
		return audit.Head{}, err
	}
	if opts.Archives != "" {
		return head, verifyArchives(ctx, pruned, opts)
	}
	return head, nil
}

// checkSQLiteFile checks SQLite's own indexes, which anyone who can write the file could edit.
func checkSQLiteFile(s sqldb.Session) error {
	result, err := sqldb.One(s, sqldb.Plain[string], `PRAGMA integrity_check(1)`)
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
	sqldb.Session
	opts    Options
	pruned  PruneState
	checked chain.DatedHead // the last entry of the unbroken chain that was checked
	unseen  []KeptEntry     // the kept entries that are still to come
	derived derivedTables
	balance search.Balance

	// indexFault names the first entry that is out of balance. It is reported only
	// if the chain is whole, because removing entries also upsets the balance.
	indexFault error
}

// Snapshot is Log within a session, without the archives and the SQLite file.
func Snapshot(s sqldb.Session, opts Options) (audit.Head, error) {
	var heads, first, last api.Seq
	err := s.Row(`SELECT (SELECT COUNT(*) FROM audit_head), COALESCE((SELECT MIN(seq) FROM audit), 1),
		COALESCE((SELECT MAX(seq) FROM audit), 0)`, nil, &heads, &first, &last)
	switch {
	case err != nil:
		return audit.Head{}, err
	case heads != 1:
		return audit.Head{}, broken(0, "it has %d heads", heads)
	case first < 1:
		return audit.Head{}, broken(0, "a row was put before its first record")
	}
	v, err := newVerifier(s, opts)
	if err != nil {
		return audit.Head{}, err
	}
	for part := api.Seq(0); v.checked.Seq < last; part++ {
		end := min((part+1)*search.PartSize-1, last)
		if err := v.checkPart(part, end); err != nil {
			return audit.Head{}, err
		}
		if opts.Progress != nil {
			opts.Progress(int64(end), int64(last))
		}
	}
	if err := cmp.Or(v.checkEnd(), v.indexFault); err != nil {
		return audit.Head{}, err
	}
	if v.pruned.Record != 0 {
		if err := v.derived.allowStoredRepos(s); err != nil {
			return audit.Head{}, err
		}
	}
	return v.checked.Head, v.derived.check(s)
}

func newVerifier(s sqldb.Session, opts Options) (*verifier, error) {
	pruned, err := ReadPruneState(s)
	if err != nil {
		return nil, err
	}
	if opts.Head != nil && opts.Archives == "" && 0 < opts.Head.Seq && opts.Head.Seq < pruned.Start.Seq {
		return nil, fmt.Errorf("the head that was given is among the records that record %d pruned: "+
			"add --archives with their directory", pruned.Record)
	}
	v := &verifier{
		Session: s,
		opts:    opts,
		pruned:  pruned,
		checked: chain.DatedHead{Head: pruned.Start},
		unseen:  pruned.Kept,
		derived: newDerivedTables(),
		balance: search.Balance{Seed: maphash.MakeSeed()},
	}
	return v, v.checkKnownHeads()
}

func (v *verifier) checkPart(part, last api.Seq) error {
	var (
		seq        api.Seq
		settles    sql.Null[api.Seq]
		hash, body []byte
	)
	err := v.Each(`SELECT seq, settles, hash, body FROM audit WHERE seq >= $1 AND seq <= $2 ORDER BY seq`,
		[]any{part * search.PartSize, last}, []any{&seq, &settles, &hash, &body},
		func() error { return v.checkEntry(seq, settles, hash, body) })
	if err != nil {
		return err
	}
	if err := v.passKept(min(last, v.pruned.Start.Seq)); err != nil {
		return err
	}
	if v.checked.Seq < last {
		return broken(v.checked.Seq+1, "was removed")
	}
	wrong, found, err := v.balance.Check(v.Session, part)
	if found && v.indexFault == nil {
		v.indexFault = broken(wrong, "has wrong entries in audit_index, so filters would miss or mistake it")
	}
	return err
}

func (v *verifier) checkEntry(seq api.Seq, settles sql.Null[api.Seq], hash, body []byte) error {
	if err := v.passKept(min(seq-1, v.pruned.Start.Seq)); err != nil {
		return err
	}
	isKept := seq <= v.pruned.Start.Seq
	if !isKept && seq != v.checked.Seq+1 {
		return broken(v.checked.Seq+1, "was removed")
	}
	entry, err := audit.Decode(body)
	switch {
	case err != nil || len(hash) != len(sqldb.Hash{}):
		return broken(seq, "was changed: it cannot be read")
	case entry.Seq != seq:
		return broken(seq, "was reordered: record %d stands in its place", entry.Seq)
	}
	row := &Row{audit.Head{Seq: seq, Hash: sqldb.Hash(hash)}, body, entry}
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
		v.balance.Add(&entry.Record)
	}
	err = v.derived.add(&entry, v.pruned.Start.Seq)
	if err != nil {
		return err
	}
	if v.opts.Visit == nil {
		return nil
	}
	return v.opts.Visit(row)
}

// checkLink proves the next entry of the unbroken chain.
func (v *verifier) checkLink(row *Row) error {
	switch {
	case row.Hash != audit.Link(v.checked.Hash, row.Body):
		return broken(row.Seq, "was changed: it does not match its hash")
	case row.Entry.Time.Before(v.checked.At) && row.Entry.Kind != api.KindClock:
		return broken(row.Seq, "is dated before the record that it follows")
	case row.Entry.Prune != nil && row.Seq > v.pruned.Record:
		return broken(row.Seq, "is a prune that audit_prune does not know of")
	}
	v.checked = chain.DatedHead{Head: row.Head, At: row.Entry.Time}
	return v.checkKnownHeads()
}

// checkKept proves an entry that a prune has kept.
func (v *verifier) checkKept(row *Row) error {
	if len(v.unseen) == 0 || v.unseen[0].Seq != row.Seq {
		return broken(row.Seq, "was put among the pruned records")
	}
	if v.unseen[0].Sum != audit.Link(row.Hash, row.Body) {
		return broken(row.Seq, "was changed: it is not what record %d kept", v.pruned.Record)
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
	if v.checked.Seq == v.pruned.Through.Seq && v.checked.Hash != v.pruned.Through.Hash {
		return broken(v.checked.Seq, "does not match what record %d archived", v.pruned.Record)
	}
	return v.opts.checkHead(v.checked.Head)
}

// checkEnd checks that the chain ends at the stored head, and not before the given one.
func (v *verifier) checkEnd() error {
	stored, err := chain.ReadHead(v.Session)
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
	case stored.Hash != v.checked.Hash || v.checked.Seq > 0 && !stored.At.Equal(v.checked.At):
		return broken(v.checked.Seq, "does not match the stored head")
	}
	return nil
}
