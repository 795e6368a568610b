package search

import (
	"encoding/hex"
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// This file is what a prune and verify need of the index.

// Removal is the bits to clear for some records, by word. It is worked out before the database is locked.
type Removal map[api.Seq]*clearedWord

type clearedWord struct {
	bits  int64
	terms map[string]bool // in hex
}

// Add notes a record that is to go.
func (removal Removal) Add(r *api.Record) {
	word := removal[r.Seq/wordSize]
	if word == nil {
		word = &clearedWord{terms: map[string]bool{}}
		removal[r.Seq/wordSize] = word
	}
	word.bits |= 1 << (r.Seq % wordSize)
	for _, t := range termsOf(r) {
		word.terms[hex.EncodeToString([]byte(t))] = true
	}
}

// Apply takes the records out of the index.
func (removal Removal) Apply(db sqldb.Session) error {
	terms := `(SELECT ` + db.Dialect.UnhexValue + ` FROM ` + db.Dialect.JSONEach + `($3))`
	rows := `part = $1 AND word = $2 AND term IN ` + terms
	if db.Dialect == sqldb.Postgres {
		rows = `part = $1 AND word = $2 AND term = ANY(ARRAY` + terms + `)` // With IN, it may read the whole part.
	}
	for number, word := range removal {
		args := []any{number / partWords, number % partWords, sqldb.JSONOf(slices.Collect(maps.Keys(word.terms))), ^word.bits}
		if err := db.Exec(`DELETE FROM audit_index WHERE `+rows+` AND bits & $4 = 0`, args...); err != nil {
			return err
		}
		if err := db.Exec(`UPDATE audit_index SET bits = bits & $4 WHERE `+rows, args...); err != nil {
			return err
		}
	}
	return nil
}

// Balance compares the index with the records, one part at a time. For each entry it adds the hashes of
// the terms that it should have and subtracts those that the index has for it, so it must end at zero.
type Balance struct {
	Seed maphash.Seed // random, so that nobody can choose wrong terms that cancel out
	sums [PartSize]uint64
}

// Add notes a record of the part.
func (b *Balance) Add(r *api.Record) {
	for _, t := range termsOf(r) {
		b.sums[r.Seq%PartSize] += maphash.String(b.Seed, string(t))
	}
}

// Check returns the first entry that the index has wrong, once all the part's records were added.
func (b *Balance) Check(db sqldb.Session, part api.Seq) (wrong api.Seq, found bool, err error) {
	var (
		term      []byte
		word, row int64
	)
	err = db.Each(`SELECT term, word, bits FROM audit_index WHERE part = $1`, []any{part}, []any{&term, &word, &row},
		func() error {
			if !inPart(word) {
				return nil
			}
			hash := maphash.Bytes(b.Seed, term)
			for set := uint64(row); set != 0; set &= set - 1 { // Each round clears the lowest bit.
				b.sums[int(word)*wordSize+bits.TrailingZeros64(set)] -= hash
			}
			return nil
		})
	i := slices.IndexFunc(b.sums[:], func(sum uint64) bool { return sum != 0 })
	return part*PartSize + api.Seq(i), i >= 0, err
}
