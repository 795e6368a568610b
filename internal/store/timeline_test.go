package store_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestTimelineAndUnsettleable(t *testing.T) {
	t.Parallel()
	for name, options := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := storetest.Open(t, options(t))
			require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
				for _, r := range []api.Record{
					{Run: "a", Kind: api.KindPush, Verdict: policy.Accepted, Outcome: api.Unknown},
					{Run: "b", Kind: api.KindPush, Verdict: policy.Recorded, Outcome: api.Unknown},
					{Run: "a", Kind: api.KindPush, Verdict: policy.Accepted, Outcome: api.Unknown},
					{Run: "a", Kind: api.KindPush, Verdict: policy.Refused},
					{Run: "a", Kind: api.KindRewrite, Verdict: policy.Refused},
				} {
					if _, err := tx.Append(r); err != nil {
						return err
					}
				}
				return errors.Join(tx.SetOutcome(1, api.UpstreamRefused, `"outcome":"unknown"`),
					tx.SetOutcome(2, api.Unknown, "lost"))
			}))
			assert.Equal(t, search.Timeline{Seqs: []api.Seq{1, 3, 4, 5}, Tally: search.Tally{Accepted: 2, Refused: 1, Others: 1}},
				must(s.Timeline(t.Context(), "a"))(t))
			assert.Empty(t, must(s.Timeline(t.Context(), "c"))(t).Seqs)
			lost := must(s.Unsettleable(t.Context(), 10))(t)
			require.Len(t, lost, 1)
			assert.Equal(t, api.Seq(2), lost[0].Seq)
			assert.Equal(t, "lost", lost[0].OutcomeReason)
		})
	}
}
