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
	Seqs                                  []api.Seq // oldest first
	Accepted, Observed, Recorded, Refused int       // its pushes
}

// Timeline returns the outline of a run's records, which is empty if it has none.
func (s *Store) Timeline(ctx context.Context, run api.RunID) (Timeline, error) {
	db := s.read(ctx)
	head, err := db.readHead()
	if err != nil {
		return Timeline{}, err
	}
	seqs, err := db.search([]condition{{exactly(runTerm(run))}}, head.Seq, math.MaxInt)
	if err != nil {
		return Timeline{}, err
	}
	slices.Reverse(seqs)
	timeline := Timeline{Seqs: seqs}
	counts := map[policy.Verdict]*int{
		policy.Accepted: &timeline.Accepted,
		policy.Observed: &timeline.Observed,
		policy.Recorded: &timeline.Recorded,
		policy.Refused:  &timeline.Refused,
	}
	for verdict, count := range counts {
		*count, err = db.countPushes(seqs, verdict)
		if err != nil {
			return Timeline{}, err
		}
	}
	return timeline, nil
}

// countPushes counts the pushes with a verdict among the records, which are in order.
func (s session) countPushes(seqs []api.Seq, verdict policy.Verdict) (int, error) {
	conditions := []condition{{exactly(verdictTerm(verdict))}, {exactly(kindTerm(api.KindPush))}}
	count := 0
	for len(seqs) > 0 {
		part := seqs[0] / partSize
		pushes, err := s.searchPart(conditions, part)
		if err != nil {
			return 0, err
		}
		for ; len(seqs) > 0 && seqs[0]/partSize == part; seqs = seqs[1:] {
			if pushes.has(seqs[0]) {
				count++
			}
		}
	}
	return count, nil
}
