package runs

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestLifetimeStaysWithinTheLimit(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for _, c := range []struct {
		seconds      int64
		maxTTL, want time.Duration // a want of 0 is an error
	}{
		{0, day, 12 * time.Hour}, {0, time.Hour, time.Hour}, {86400, day, day},
		{86401, day, 0}, {-1, day, 0}, {1 << 62, day, 0},
	} {
		got, err := lifetime(c.seconds, c.maxTTL)
		assert.Equal(t, c.want, got, c.seconds)
		assert.Equal(t, c.want == 0, err != nil, c.seconds)
	}
}

func TestGrantsAddUpOnceAndAreBounded(t *testing.T) {
	t.Parallel()
	grants := api.Grants{Sources: []policy.Source{"release/*"}, Carry: []oid.ID{{1}}}
	assert.ErrorContains(t, addGrants(&api.Run{Access: api.Read}, grants), "takes no grants")
	run := &api.Run{Access: api.Write}
	for range 2 {
		require.NoError(t, addGrants(run, grants))
	}
	assert.Equal(t, grants, api.Grants{Sources: run.Sources, Carry: run.Carry})
	for n := 1; n <= maxSources; n++ {
		err := addGrants(run, api.Grants{Sources: []policy.Source{policy.Source(fmt.Sprint("b", n))}})
		assert.Equal(t, n == maxSources, err != nil, n)
	}
}
