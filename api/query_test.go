package api_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
)

func TestAFilterReadsBackFromItsQuery(t *testing.T) {
	filter := api.AuditFilter{
		Repo:   "acme/app",
		Kind:   api.KindPush,
		Commit: "abcdef0",
		Email:  "a+b&c@example.com",
		Since:  time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC),
		After:  new(api.Seq(0)),
		Limit:  5,
	}
	query, err := url.ParseQuery(filter.Query().Encode())
	require.NoError(t, err)
	read, err := api.ParseAuditFilter(query)
	require.NoError(t, err)
	require.Equal(t, filter, read)
}

func TestAFilterThatCannotBeReadNamesItsFault(t *testing.T) {
	for text, fault := range map[string]string{
		"rpeo=acme/app":   `no filter "rpeo"`,
		"run=a&run=b":     "run is given more than once",
		"limit=0":         "not a number above 0",
		"after=-1":        "not a record's number",
		"commit=abc":      "not 7 to 40 hex digits",
		"verdict=denied":  "not one of",
		"since=last+week": "not a time",
	} {
		query, err := url.ParseQuery(text)
		require.NoError(t, err)
		_, err = api.ParseAuditFilter(query)
		require.ErrorContains(t, err, fault)
		require.Equal(t, api.BadRequest, api.CodeOf(err))
	}
}

func TestUntilIncludesTheDayOrMinuteThatItNames(t *testing.T) {
	for text, want := range map[string][2]string{
		"2026-01-31":                {"2026-01-31T00:00:00Z", "2026-02-01T00:00:00Z"},
		"2026-01-31 09:00 UTC":      {"2026-01-31T09:00:00Z", "2026-01-31T09:01:00Z"},
		"2026-01-31T09:00:00 02:00": {"2026-01-31T07:00:00Z", "2026-01-31T07:00:00Z"},
	} {
		filter, err := api.ParseAuditFilter(url.Values{"since": {text}, "until": {text}})
		require.NoError(t, err)
		require.Equal(t, want, [2]string{filter.Query().Get("since"), filter.Query().Get("until")}, text)
	}
}
