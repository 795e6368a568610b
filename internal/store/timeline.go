package store

import (
	"context"
	"math"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Timeline is the outline of a run's records. It is read from the index alone.
type Timeline struct {
	Seqs                        []api.Seq // oldest first
	Accepted, Recorded, Refused int       // its pushes
}

// Timeline returns the outline of a run's records, which is empty if it has none.
func (s *Store) Timeline(ctx context.Context, run api.RunID) (t Timeline, err error) {
	db, ofRun := s.read(ctx), condition{only(runTerm(run))}
	end, err := db.readTail("")
	if err != nil {
		return t, err
	}
	if t.Seqs, err = db.search([]condition{ofRun}, end.Seq, math.MaxInt); err != nil {
		return t, err
	}
	slices.Reverse(t.Seqs)
	for verdict, count := range map[policy.Verdict]*int{policy.Accepted: &t.Accepted, policy.Recorded: &t.Recorded, policy.Refused: &t.Refused} {
		var matches bitmap
		for i, seq := range t.Seqs {
			if i == 0 || seq/partSize != t.Seqs[i-1]/partSize {
				matches, err = db.searchPart([]condition{{only(verdictTerm(verdict))}, {only(kindTerm(api.KindPush))}}, seq/partSize)
				if err != nil {
					return t, err
				}
			}
			*count += int(matches[seq%partSize/wordSize] >> (seq % wordSize) & 1)
		}
	}
	return t, nil
}

// Unsettleable returns the newest n records whose outcome nobody can ever tell.
func (s *Store) Unsettleable(ctx context.Context, n int) ([]api.Record, error) {
	// The condition is spelled as the index audit_unsettleable spells it.
	return list(s.read(ctx), func(r *api.Record) []any { return []any{(*storedRecord)(r), (*storedOutcome)(r)} },
		`SELECT (SELECT body FROM audit WHERE seq = o.settles), body FROM audit o
		WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%' ORDER BY settles DESC LIMIT $1`, max(n, 0))
}
