package store_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestARefusedReadKeepsNoSecret(t *testing.T) {
	t.Parallel()
	opts := databases["sqlite"](t)
	opts.Redact = strings.NewReplacer("Secret", "[redacted]").Replace
	s := storetest.Open(t, opts)
	run := create(t, s, newRun(1))
	read := api.Record{Kind: api.KindRead, Run: run.ID, Verdict: policy.Refused, Repo: "acme/Secret"}
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error { return tx.AppendRead(read) }))
	var stored string
	require.NoError(t, rawDB(t, opts).QueryRowContext(t.Context(), `SELECT repo FROM reads`).Scan(&stored))
	assert.Equal(t, "acme/[redacted]", stored)
	_, known, err := s.CountReads(t.Context(), read.Run, read.Verdict, read.Repo)
	require.NoError(t, err)
	assert.True(t, known)
}
