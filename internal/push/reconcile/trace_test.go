package reconcile

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestTraceBackSettlesFromTheNewestWrite(t *testing.T) {
	t.Parallel()
	write := func(from, to byte) api.Record {
		return api.Record{Refs: []policy.Update{{Old: oid.ID{from}, New: oid.ID{to}}}}
	}
	const applied, lost, unknown = "applied", "not-forwarded", "unknown"
	const overtaken = ", overtaken"
	for name, c := range map[string]struct {
		pending []api.Record
		tip     byte
		history api.Outcome // what the history says; empty if it must not be asked
		want    []string    // newest first
	}{
		"nothing":              {nil, 1, "", nil},
		"a push that landed":   {[]api.Record{write(1, 2)}, 2, "", []string{applied}},
		"a push that did not":  {[]api.Record{write(1, 2)}, 1, "", []string{lost}},
		"a deletion":           {[]api.Record{write(1, 0)}, 0, "", []string{applied}},
		"a push and its retry": {[]api.Record{write(1, 2), write(1, 2)}, 2, "", []string{applied, lost + overtaken}},
		"one on another":       {[]api.Record{write(1, 2), write(2, 3)}, 3, "", []string{applied, applied + overtaken}},
		"only the first":       {[]api.Record{write(1, 2), write(2, 3)}, 2, "", []string{lost, applied}},
		"moved past the door":  {[]api.Record{write(1, 2)}, 9, api.Unknown, []string{unknown}},
		"beneath a person's": {
			[]api.Record{write(1, 2), write(2, 3)}, 9, api.Applied, []string{applied, applied + overtaken},
		},
	} {
		settlements, err := traceBack(c.pending, oid.ID{c.tip}, func(policy.Update, oid.ID) (api.Outcome, error) {
			require.NotEmpty(t, c.history, name)
			return c.history, nil
		})
		require.NoError(t, err, name)
		var got []string
		for _, s := range settlements {
			got = append(got, fmt.Sprint(string(s.outcome), map[bool]string{true: overtaken}[s.overtaken]))
		}
		assert.Equal(t, c.want, got, name)
	}

	failure := errors.New("upstream is down")
	_, err := traceBack([]api.Record{write(1, 2)}, oid.ID{9}, func(policy.Update, oid.ID) (api.Outcome, error) {
		return "", failure
	})
	assert.ErrorIs(t, err, failure)
}
