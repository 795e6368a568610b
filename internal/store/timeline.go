package store

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
)

// Timeline is the outline of a run's records. It is read from the index alone.
type Timeline struct {
	Seqs                                  []api.Seq // oldest first
	Accepted, Observed, Recorded, Refused int       // its pushes
}

// Timeline returns the outline of a run's records, which is empty if it has none.
func (s *Store) Timeline(ctx context.Context, run api.RunID) (Timeline, error) {
	db := s.read(ctx)
	records, err := db.matchFilter(api.AuditFilter{Run: run})
	if err != nil {
		return Timeline{}, err
	}
	tally, err := db.tally(records)
	return Timeline{
		Seqs:     slices.AppendSeq([]api.Seq{}, records.oldestFirst),
		Accepted: tally.Accepted,
		Observed: tally.Observed,
		Recorded: tally.Recorded,
		Refused:  tally.Refused,
	}, err
}
