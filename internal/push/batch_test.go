package push

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestOneRefusedRefRefusesThePush(t *testing.T) {
	t.Parallel()
	const work, main, tag = "refs/heads/work", "refs/heads/main", "refs/tags/v1"
	rule := policy.RefRule{Branch: "work", Guarded: policy.Guarded{Default: "main"}}
	for _, test := range []struct {
		refs    []policy.Ref
		code    policy.Code
		atFault int
	}{
		{[]policy.Ref{work}, "", 0},
		{[]policy.Ref{work, tag}, policy.RefNotAllowed, 1},
		{[]policy.Ref{work, work}, policy.RefNotAllowed, 1},
		{[]policy.Ref{tag, work, main}, policy.DefaultBranch, 2},
	} {
		b := &batch{}
		for _, ref := range test.refs {
			b.add(Target{Run: &store.Run{}}, policy.Update{Ref: ref, New: oid.ID{1}}, NewCommits)
		}
		err := b.applyRefRules(func(*Push) policy.RefRule { return rule })
		assert.Len(t, b.refusals, test.atFault, "%s", test.refs)
		if test.code == "" {
			assert.NoError(t, err)
		} else {
			assert.Equal(t, test.code, api.CodeOf(err), "%s", test.refs)
		}
	}
}

func TestMaxPushesHoldsAcrossAReload(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		limits := config.Limits{MaxPushes: 1, MaxQueuedPushes: 8, MaxPushesPerRun: 4, QueueTimeout: time.Minute}
		pipeline := &Pipeline{Options: Options{Metrics: metrics.New()}, slots: newSlots()}
		enter := func() error {
			pipeline.SizeQueue(limits)
			b := &batch{pipeline: pipeline, run: &store.Run{Run: api.Run{Access: api.Write}}, limits: limits}
			_, err := b.waitForSlot(context.Background())
			return err
		}
		require.NoError(t, enter())
		limits.MaxQueuedPushes++
		require.ErrorContains(t, enter(), "overloaded")
		limits.MaxPushes++
		require.NoError(t, enter())
	})
}
