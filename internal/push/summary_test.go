package push

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestSummaryAndItsLimitCountCommits(t *testing.T) {
	t.Parallel()
	finding := func(commit byte, field policy.Field) policy.Finding {
		return policy.Finding{Commit: oid.ID{commit}, Field: field, Pair: policy.Pair{Name: "Raj", Email: "r@x"}}
	}
	j := &policy.Judgement{Judged: make([]*policy.Commit, 3)}
	assert.Equal(t, "3 commits, nothing to rewrite", summary(j, 0))
	j.Findings = []policy.Finding{
		finding(1, policy.Author), finding(1, policy.Trailer), finding(1, policy.Trailer), finding(2, policy.Author),
	}
	assert.Equal(t, "2 of 3 commits re-authored from Raj r@x; 1 of 3 commits cleared of foreign trailers", summary(j, 0))
	assert.Nil(t, checkReauthored(j, 2))
	require.NotNil(t, checkReauthored(j, 1))
	assert.Equal(t, policy.LimitExceeded, checkReauthored(j, 1).Code)
}

func TestOneBadRefRefusesThePush(t *testing.T) {
	t.Parallel()
	rule := policy.RefRule{Guarded: policy.Guarded{Default: "main"}, Branch: "w"}
	for _, c := range []struct {
		branches []policy.Branch
		want     policy.Code
	}{
		{[]policy.Branch{"w"}, ""},
		{[]policy.Branch{"w", "w"}, policy.RefNotAllowed},
		{[]policy.Branch{"w", "other"}, policy.RefNotAllowed},
		{[]policy.Branch{"other", "main", "w"}, policy.DefaultBranch},
	} {
		b := &batch{}
		for _, branch := range c.branches {
			b.pushes = append(b.pushes, &Push{Update: policy.Update{Ref: branch.Ref(), New: oid.ID{1}}})
		}
		err := b.applyRefRules(func(*Push) policy.RefRule { return rule })
		if c.want == "" {
			assert.NoError(t, err)
			continue
		}
		var refusal *policy.Refusal
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, c.want, refusal.Code, c.branches)
	}
}
