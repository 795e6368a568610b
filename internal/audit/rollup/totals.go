package rollup

import (
	"cmp"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Totals is what some records add to the rollups.
type Totals struct {
	Hours      map[Hour]Total
	Identities map[sqldb.Hash]Total // by IdentityID
}

// Hour is the start of an hour, in microseconds, and a verdict.
type Hour struct {
	Start   int64
	Verdict policy.Verdict
}

// Total is a count, and the last record that added to it.
type Total struct {
	Count   int64
	LastSeq api.Seq
	LastAt  int64

	pair policy.Pair // an identity's first spelling
}

// New returns totals that have counted nothing.
func New() Totals { return Totals{map[Hour]Total{}, map[sqldb.Hash]Total{}} }

// Count adds a push. Other records are left out, since a rewrite's findings repeat those of the pushes before it.
func (t Totals) Count(r *api.Record) {
	if r.Kind != api.KindPush {
		return
	}
	hour := Hour{hourOf(r.Time), policy.Verdict(sqldb.StorableText(string(r.Verdict)))}
	t.Hours[hour] = Total{Count: t.Hours[hour].Count + 1, LastSeq: r.Seq}
	type sighting struct {
		identity sqldb.Hash
		commit   oid.ID
	}
	seen := map[sighting]bool{}
	for _, f := range r.Findings {
		id := IdentityID(f.Pair)
		if seen[sighting{id, f.Commit}] {
			continue
		}
		seen[sighting{id, f.Commit}] = true
		spelling := cmp.Or(t.Identities[id].pair, f.Pair)
		t.Identities[id] = Total{t.Identities[id].Count + 1, r.Seq, r.Time.UnixMicro(), spelling}
	}
}

// Add adds the totals to the stored ones.
func (t Totals) Add(db sqldb.Session) error {
	for hour, total := range t.Hours {
		err := db.Exec(`INSERT INTO audit_hours VALUES ($1, $2, $3) ON CONFLICT (hour, verdict) DO UPDATE
			SET pushes = audit_hours.pushes + excluded.pushes`, hour.Start, hour.Verdict, total.Count)
		if err != nil {
			return err
		}
	}
	for id, total := range t.Identities {
		err := db.Exec(`INSERT INTO audit_identities VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE
			SET commits = audit_identities.commits + excluded.commits,
				last_seq = excluded.last_seq, last_at = excluded.last_at`,
			id, total.Count, total.LastSeq, total.LastAt, sqldb.JSONOf(total.pair))
		if err != nil {
			return err
		}
	}
	return nil
}

// Subtract leaves each identity's last sighting alone: the oldest go first, so the last goes with the row.
func (t Totals) Subtract(db sqldb.Session) error {
	var lastHour int64
	for key, row := range t.Hours {
		lastHour = max(lastHour, key.Start)
		err := db.Exec(`UPDATE audit_hours SET pushes = pushes - $3 WHERE hour = $1 AND verdict = $2`,
			key.Start, key.Verdict, row.Count)
		if err != nil {
			return err
		}
	}
	for id, row := range t.Identities {
		err := db.Exec(`UPDATE audit_identities SET commits = commits - $2 WHERE id = $1`, id, row.Count)
		if err != nil {
			return err
		}
	}
	if err := db.Exec(`DELETE FROM audit_hours WHERE hour <= $1 AND pushes = 0`, lastHour); err != nil {
		return err
	}
	return db.Exec(`DELETE FROM audit_identities WHERE commits = 0`)
}
