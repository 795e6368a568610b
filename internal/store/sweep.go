package store

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// One step of a prune takes this much at most, since pushes wait for it.
const (
	maxStepRows  = 512
	maxStepBytes = 512 << 10
)

// sweep removes the archived entries that are not kept, oldest first. Each step
// leaves a log that verifies.
func (p *pruner) sweep(ctx context.Context) error {
	for done := api.Seq(0); done < p.state.through.Seq; {
		rows, err := p.read(ctx).readRows(done, p.state.through.Seq)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return nil
		}
		batch := newSweepBatch(p.state, rows)
		if len(batch.seqs) > 0 || batch.start != p.state.start {
			if err := p.step(ctx, batch.apply); err != nil {
				return err
			}
		}
		p.state.start = batch.start
		p.result.Removed += batch.records
		done = rows[len(rows)-1].Seq
		p.Progress(Removing, int64(done), int64(p.state.through.Seq))
	}
	return nil
}

var errStepFull = errors.New("the step is full")

// readRows returns one step's worth of the entries after one and up to another.
func (s session) readRows(after, last api.Seq) ([]auditRow, error) {
	var rows []auditRow
	var row auditRow
	size := 0
	err := s.each(`SELECT seq, hash, body FROM audit WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3`,
		[]any{after, last, maxStepRows}, []any{&row.Seq, &row.Hash, &row.body}, func() (err error) {
			row.entry, err = audit.Decode(row.body)
			if err != nil {
				return broken(row.Seq, "was changed: it cannot be read")
			}
			rows = append(rows, row)
			size += len(row.body)
			if size >= maxStepBytes {
				return errStepFull
			}
			return nil
		})
	if errors.Is(err, errStepFull) {
		return rows, nil
	}
	return rows, err
}

// sweepBatch is one step's changes, worked out before the database is locked.
type sweepBatch struct {
	start   Head
	seqs    []api.Seq
	records int64
	words   map[api.Seq]*indexWord // by seq / wordSize
	totals  derivedTables          // of the entries that start moves past, which the rollups no longer count
}

// indexWord is the bits to clear in one word of the index, and the terms that have them.
type indexWord struct {
	bits  int64
	terms map[string]bool // in hex
}

func newSweepBatch(state pruneState, rows []auditRow) *sweepBatch {
	b := &sweepBatch{start: state.start, words: map[api.Seq]*indexWord{}, totals: newDerivedTables()}
	for i := range rows {
		row := &rows[i]
		if row.Seq > b.start.Seq {
			b.start = row.Head
			b.totals.rollUp(&row.entry)
		}
		if state.keeps(row.Seq) {
			continue
		}
		b.seqs = append(b.seqs, row.Seq)
		if row.entry.Settles == 0 {
			b.records++
			b.unindex(&row.entry.Record)
		}
	}
	return b
}

func (b *sweepBatch) unindex(r *api.Record) {
	word := b.words[r.Seq/wordSize]
	if word == nil {
		word = &indexWord{terms: map[string]bool{}}
		b.words[r.Seq/wordSize] = word
	}
	word.bits |= 1 << (r.Seq % wordSize)
	for _, t := range termsOf(r) {
		word.terms[hex.EncodeToString([]byte(t))] = true
	}
}

func (b *sweepBatch) apply(tx *Tx) error {
	// The start moves first, because the trigger lets nothing after it be deleted.
	if err := tx.exec(`UPDATE audit_start SET seq = $1, hash = $2`, b.start.Seq, b.start.Hash); err != nil {
		return err
	}
	if len(b.seqs) > 0 {
		err := tx.exec(`DELETE FROM audit WHERE seq IN (SELECT CAST(value AS BIGINT) FROM `+tx.dialect.jsonEach+`($1))`,
			jsonOf(b.seqs))
		if err != nil {
			return err
		}
	}
	for number, word := range b.words {
		if err := tx.clearIndexWord(number, word); err != nil {
			return err
		}
	}
	return tx.subtractRollups(b.totals)
}

func (tx *Tx) clearIndexWord(number api.Seq, word *indexWord) error {
	terms := `(SELECT ` + tx.dialect.unhexValue + ` FROM ` + tx.dialect.jsonEach + `($3))`
	rows := `part = $1 AND word = $2 AND term IN ` + terms
	if tx.dialect == postgresDialect {
		rows = `part = $1 AND word = $2 AND term = ANY(ARRAY` + terms + `)` // With IN, it may read the whole part.
	}
	args := []any{number / partWords, number % partWords, jsonOf(slices.Collect(maps.Keys(word.terms))), ^word.bits}
	if err := tx.exec(`DELETE FROM audit_index WHERE `+rows+` AND bits & $4 = 0`, args...); err != nil {
		return err
	}
	return tx.exec(`UPDATE audit_index SET bits = bits & $4 WHERE `+rows, args...)
}

// subtractRollups leaves each identity's last sighting alone: the oldest go first, so the last goes with the row.
func (tx *Tx) subtractRollups(totals derivedTables) error {
	var lastHour int64
	for key, row := range totals.hours {
		lastHour = max(lastHour, key.hour)
		err := tx.exec(`UPDATE audit_hours SET pushes = pushes - $3 WHERE hour = $1 AND verdict = $2`,
			key.hour, key.verdict, row.columns)
		if err != nil {
			return err
		}
	}
	for id, row := range totals.identities {
		err := tx.exec(`UPDATE audit_identities SET commits = commits - $2 WHERE id = $1`, id, row.columns.commits)
		if err != nil {
			return err
		}
	}
	if err := tx.exec(`DELETE FROM audit_hours WHERE hour <= $1 AND pushes = 0`, lastHour); err != nil {
		return err
	}
	return tx.exec(`DELETE FROM audit_identities WHERE commits = 0`)
}
