package chain

import (
	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Rebuild fills the index and the rollups anew from the chain, for a migration that changes what they hold.
func Rebuild(db sqldb.Session) error {
	const entriesPerRead = 256
	var swept api.Seq // The rollups leave out the records that a prune has kept.
	if err := db.Row(`SELECT COALESCE(MAX(seq), 0) FROM audit_start`, nil, &swept); err != nil {
		return err
	}
	for _, table := range []string{"audit_index", "audit_hours", "audit_identities"} {
		if err := db.Exec(`DELETE FROM ` + table); err != nil {
			return err
		}
	}
	totals := rollup.New()
	for seq := api.Seq(0); ; {
		var body []byte
		var records []*api.Record
		after := seq
		err := db.Each(`SELECT seq, body FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2`,
			[]any{after, entriesPerRead}, []any{&seq, &body}, func() error {
				// A damaged record must not keep the door shut, and verify names it.
				if entry, err := audit.Decode(body); err == nil && entry.Settles == 0 {
					records = append(records, &entry.Record)
				}
				return nil
			})
		if err != nil {
			return err
		}
		if seq == after {
			return totals.Add(db)
		}
		for _, record := range records {
			if record.Seq > swept {
				totals.Count(record)
			}
		}
		if err := search.Index(db, records...); err != nil {
			return err
		}
	}
}
