package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Activity is the pushes of one hour, by verdict.
type Activity struct {
	Hour                                  time.Time // its start
	Accepted, Observed, Recorded, Refused int64
}

// Activity returns the hours that had pushes, oldest first, starting with the hour of since.
func (s *Store) Activity(ctx context.Context, since time.Time) ([]Activity, error) {
	return list(s.read(ctx),
		func(a *Activity) []any {
			return []any{(*storedTime)(&a.Hour), &a.Accepted, &a.Observed, &a.Recorded, &a.Refused}
		},
		`SELECT hour,
			MAX(CASE verdict WHEN $2 THEN pushes ELSE 0 END),
			MAX(CASE verdict WHEN $3 THEN pushes ELSE 0 END),
			MAX(CASE verdict WHEN $4 THEN pushes ELSE 0 END),
			MAX(CASE verdict WHEN $5 THEN pushes ELSE 0 END)
		FROM audit_hours WHERE hour >= $1 GROUP BY hour ORDER BY hour`,
		hourOf(since), policy.Accepted, policy.Observed, policy.Recorded, policy.Refused)
}

func hourOf(t time.Time) int64 { return t.Truncate(time.Hour).UnixMicro() }

// ForeignIdentity is a name and address that was found on a commit and was not the run's.
type ForeignIdentity struct {
	policy.Pair       // escaped
	Count       int64 // commits, each once for every push that brought it
	LastSeen    time.Time
}

// ForeignIdentities returns the n pairs seen most, the most seen first.
func (s *Store) ForeignIdentities(ctx context.Context, n int) ([]ForeignIdentity, error) {
	return list(s.read(ctx),
		func(f *ForeignIdentity) []any {
			return append(jsonColumn(&f.Pair), &f.Count, (*storedTime)(&f.LastSeen))
		},
		`SELECT body, commits, last_at FROM audit_identities ORDER BY commits DESC, last_seq DESC LIMIT $1`, max(n, 0))
}

// identitiesOf counts the commits in which a record found each pair. Pairs that
// differ only in letter case count as one, under the first spelling.
func identitiesOf(r *api.Record) map[policy.Pair]int64 {
	type sighting struct {
		id     Hash
		commit oid.ID
	}
	seen := map[sighting]bool{}
	spellings := map[Hash]policy.Pair{}
	counts := map[policy.Pair]int64{}
	for _, f := range r.Findings {
		s := sighting{identityID(f.Pair), f.Commit}
		if _, known := spellings[s.id]; !known {
			spellings[s.id] = policy.Pair{Name: validText(f.Name), Email: validText(f.Email)}
		}
		if !seen[s] {
			seen[s] = true
			counts[spellings[s.id]]++
		}
	}
	return counts
}

func identityID(p policy.Pair) Hash {
	name := lower(p.Name)
	return sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(name), name, lower(p.Email)))
}

// countIdentity adds the arguments that sightingOf returns to the totals by identity.
const countIdentity = `INSERT INTO audit_identities VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE
	SET commits = audit_identities.commits + excluded.commits, last_seq = excluded.last_seq, last_at = excluded.last_at`

func sightingOf(r *api.Record, pair policy.Pair, commits int64) []any {
	return []any{identityID(pair), commits, r.Seq, r.Time.UnixMicro(), jsonOf(pair)}
}

// rollUp adds a push to the totals by hour and by identity. Other records are left
// out, since a rewrite's findings repeat those of the pushes before it.
func (tx *Tx) rollUp(r *api.Record) error {
	if r.Kind != api.KindPush {
		return nil
	}
	for pair, commits := range identitiesOf(r) {
		if err := tx.exec(countIdentity, sightingOf(r, pair, commits)...); err != nil {
			return err
		}
	}
	return tx.exec(`INSERT INTO audit_hours VALUES ($1, $2, 1)
		ON CONFLICT (hour, verdict) DO UPDATE SET pushes = audit_hours.pushes + 1`,
		hourOf(r.Time), r.Verdict)
}
