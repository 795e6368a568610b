// Package rollup keeps the totals that the overview shows: pushes by hour, and foreign identities.
// The writer, the prune and verify all count with [Totals], so they agree.
package rollup

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Activity is the pushes of one hour, by verdict.
type Activity struct {
	Hour                                  time.Time // its start
	Accepted, Observed, Recorded, Refused int64
}

// ActivitySince returns the hours that had pushes, oldest first, starting with the hour of since.
func ActivitySince(db sqldb.Session, since time.Time) ([]Activity, error) {
	return sqldb.List(db,
		func(a *Activity) []any {
			return []any{(*sqldb.StoredTime)(&a.Hour), &a.Accepted, &a.Observed, &a.Recorded, &a.Refused}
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
func ForeignIdentities(db sqldb.Session, n int) ([]ForeignIdentity, error) {
	return sqldb.List(db,
		func(f *ForeignIdentity) []any {
			return append(sqldb.JSON(&f.Pair), &f.Count, (*sqldb.StoredTime)(&f.LastSeen))
		},
		`SELECT body, commits, last_at FROM audit_identities ORDER BY commits DESC, last_seq DESC LIMIT $1`, max(n, 0))
}

// IdentityID is the same for pairs that differ only in letter case.
func IdentityID(p policy.Pair) sqldb.Hash {
	name := sqldb.Lower(p.Name)
	return sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(name), name, sqldb.Lower(p.Email)))
}
