package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// uploads fails for the repository that the App has lost, and has no verdict yet on any other.
type uploads struct {
	lost  policy.RepoID
	asked map[policy.RepoID]int
}

func (u *uploads) Settle(_ context.Context, upload api.Record) (api.Outcome, error) {
	u.asked[upload.RepoID]++
	if upload.RepoID == u.lost {
		return api.Unknown, errors.New("not found")
	}
	return api.Unknown, nil
}

type lastValue struct {
	prometheus.Gauge
	value float64
}

func (g *lastValue) Set(value float64) { g.value = value }

func TestOnlyTheFailingJobBacksOff(t *testing.T) {
	t.Parallel()
	const lost, healthy = 1, 2
	s, err := store.Open(t.Context(), store.Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	for _, repo := range []policy.RepoID{lost, healthy} {
		// The negative size puts the record past its grace period at once.
		record := api.Record{Kind: api.KindLFS, RepoID: repo, Branch: "w", Outcome: api.Unknown, Bytes: -8 << 20}
		_, err := s.Append(t.Context(), record)
		require.NoError(t, err)
	}
	lfs := &uploads{lost: lost, asked: map[policy.RepoID]int{}}
	unsettled := &lastValue{}
	r := &Reconciler{
		Store:   s,
		LFS:     lfs,
		Metrics: &metrics.Metrics{UnknownOutcomes: unsettled},
		Log:     slog.New(slog.DiscardHandler),
	}
	// roundAt settles as if every pause ended at the given time.
	roundAt := func(until time.Time) {
		for j, b := range r.backoffs {
			r.backoffs[j] = backoff{pause: b.pause, until: until}
		}
		require.NoError(t, r.settlePending(t.Context()), "an error would slow Watch for every branch")
	}
	for range 3 {
		roundAt(time.Now().Add(time.Hour))
	}
	assert.Equal(t, map[policy.RepoID]int{lost: 1, healthy: 3}, lfs.asked)
	assert.EqualValues(t, 1, unsettled.value)

	var pauses []float64
	for range 5 {
		roundAt(time.Time{})
		for _, b := range r.backoffs {
			pauses = append(pauses, b.pause.Seconds())
		}
	}
	assert.Equal(t, []float64{8, 16, 32, 60, 60}, pauses)

	lfs.lost = 0
	roundAt(time.Time{})
	assert.Empty(t, r.backoffs)
	assert.Zero(t, unsettled.value)
}
