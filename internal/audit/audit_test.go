package audit_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func fullRecord() api.Record {
	one, two, raj := oid.ID{1}, oid.ID{2}, policy.Pair{Name: "Raj", Email: "raj@example.com"}
	return api.Record{
		Seq: 5, Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Kind: api.KindPush, Action: "created", Key: "bot",
		Run: "run-1", Requester: "slack:UIVY",
		Steerers: []policy.Person{{Principal: "slack:URAJ", Name: "Raj"}, {Principal: "github:1"}},
		Sender:   "slack:URAJ", Repo: "acme/api", RepoID: 7, Branch: "fix",
		Verdict: policy.Refused, Code: policy.ForeignAuthor, Reason: "why", Outcome: api.NotForwarded,
		OutcomeReason: "how",
		Refs:          []policy.Update{{Ref: "refs/heads/fix", Old: one, New: two}},
		Commits:       []oid.ID{two}, Author: raj, Committer: raj,
		Findings:  []policy.Finding{{Commit: two, Field: policy.Author, Pair: raj}},
		Carried:   []policy.Carried{{Commit: two, Original: one, PatchDiffers: true}},
		Rewritten: []api.Move{{Old: one, New: two}},
		Bytes:     300, PullRequest: "https://github.example/acme/api/pull/1", LFSObject: "ab",
		Content: api.Content{Paths: []string{"a.txt"}},
		Grants:  &api.Grants{Sources: []policy.Source{"release/*"}, Carry: []oid.ID{one}},
		Freeze:  &api.Freeze{ID: "freeze-1"}, Created: &api.Run{ID: "run-1", Requester: "slack:UIVY"},
		ExpiresAt:    time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC),
		OtherAuthors: []api.Authored{{Commit: two, Pair: raj}}, SenderName: "Raj", Edits: []api.Edit{api.MarkedReady},
		Origin:  api.Origin{RequestID: "req_1", Client: "192.0.2.1", ForwardedFor: "192.0.2.2"},
		Config:  api.ConfigChange{Settings: map[string]string{"policy.secrets": "off"}},
		Subject: "sam@example.com", ActionID: "act_1", Digest: "0a1b",
		Dropped: []api.Authored{{Commit: two, Pair: raj}},
		Binding: &api.Binding{Principal: "slack:UIVY", Account: policy.Account{Login: "ivy", ID: 4242},
			Aliases: []policy.Principal{"github:4242"}},
	}
}

func export(t *testing.T, format func(io.Writer) audit.Writer, records ...api.Record) string {
	var out bytes.Buffer
	w := format(&out)
	for _, r := range records {
		require.NoError(t, w.Write(r))
	}
	require.NoError(t, w.Flush())
	return out.String()
}

func csvRow(t *testing.T, record api.Record) map[string]string {
	rows, err := csv.NewReader(strings.NewReader(export(t, audit.NewCSV, record))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 2)
	row := map[string]string{}
	for i, column := range rows[0] {
		row[column] = rows[1][i]
	}
	return row
}

func TestDecodeKeepsEveryFieldAndAnyPrincipal(t *testing.T) {
	t.Parallel()
	odd := fullRecord()
	odd.Requester, odd.Sender, odd.Steerers[0].Principal = "no one", "Email:IVY@example.com", ""
	odd.Binding.Principal, odd.Binding.Aliases[0] = "", "\x00"
	for _, entry := range []audit.Entry{{Record: fullRecord()}, {Record: odd}, {Settles: 4}} {
		body, err := json.Marshal(entry)
		require.NoError(t, err)
		decoded, err := audit.Decode(body)
		require.NoError(t, err)
		assert.Equal(t, entry, decoded)
	}
}

func TestCSVHasEveryField(t *testing.T) {
	t.Parallel()
	row := csvRow(t, fullRecord())
	for _, field := range reflect.VisibleFields(reflect.TypeFor[api.Record]()) {
		if field.Anonymous {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		assert.NotEmpty(t, row[name], name)
	}
	assert.Equal(t, "slack:URAJ Raj | github:1", row["steerers"])
	assert.Equal(t, oid.ID{2}.String()+" author Raj <raj@example.com>", row["findings"])
	assert.Equal(t, "slack:UIVY | github:4242: ivy (4242)", row["binding"])
	assert.Equal(t, "source release/* | carry "+oid.ID{1}.String(), row["grants"])
	assert.Equal(t, 1, strings.Count(export(t, audit.NewCSV), "\n"), "an empty export is its header")
}

func TestCSVCellsStayText(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"=1+1":          "'=1+1",
		"+1":            "'+1",
		"-1":            "'-1",
		"@SUM(A1)":      "'@SUM(A1)",
		"  =1":          "'  =1",
		"＝1":            "'＝1",
		"\t=1":          `\t=1`,
		"a\r\n=1\x1b":   `a\r\n=1\x1b`,
		`a;=1;"=2`:      `a;'=1;'"=2`,
		`a",=1`:         `a",=1`,
		`Zoë a-b@c \n`:  `Zoë a-b@c \n`,
		"right\u202eto": `right\u202eto`,
	} {
		assert.Equal(t, want, csvRow(t, api.Record{Reason: text})["reason"])
	}
}

func TestJSONLinesAreExactAndPrintable(t *testing.T) {
	t.Parallel()
	record := fullRecord()
	record.Reason = "Zoë\n\x00\x7f\u009b\u202e\U000e0041\\"
	lines := strings.Split(export(t, audit.NewJSONL, record, record), "\n")
	require.Len(t, lines, 3)
	assert.False(t, strings.ContainsFunc(lines[0], func(r rune) bool { return !unicode.IsPrint(r) }))
	var read api.Record
	require.NoError(t, json.Unmarshal([]byte(lines[0]), &read))
	assert.Equal(t, record, read)
}

func TestFlushReportsAFailedWrite(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	for _, w := range []audit.Writer{audit.NewJSONL(writer), audit.NewCSV(writer)} {
		require.NoError(t, w.Write(fullRecord()))
		assert.ErrorIs(t, w.Flush(), io.ErrClosedPipe)
	}
}
