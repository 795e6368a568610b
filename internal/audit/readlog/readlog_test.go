package readlog

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestEachRepositoryHasOneRecordAndRefusalsAreBounded(t *testing.T) {
	s := storetest.Open(t, store.Options{})
	run := storetest.Run(0, time.Now())
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error { return tx.CreateRun(run, policy.StartState{}) }))
	count := func(verdict policy.Verdict) int {
		page, err := s.Audit(t.Context(), api.AuditFilter{Kind: api.KindRead, Verdict: verdict, Limit: 100})
		require.NoError(t, err)
		return len(page.Records)
	}
	for _, name := range []policy.RepoName{"acme/lib", "ACME/lib"} {
		require.NoError(t, New(s).Accepted(t.Context(), run, policy.Repo{ID: 8, Name: name}))
	}
	assert.Equal(t, 1, count(policy.Accepted))

	log := New(s)
	for i := range maxRefusedRepos + 5 {
		require.NoError(t, log.Refused(t.Context(), run, policy.RepoName(fmt.Sprint("acme/r", i)), errors.New("no")))
	}
	assert.Equal(t, maxRefusedRepos, count(policy.Refused))
}
