package bindings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/policy"
)

func row(number int, p policy.Principal, login string, aliases ...policy.Principal) api.BindingRow {
	put := api.PutBinding{Login: login, Aliases: append([]policy.Principal{}, aliases...)}
	return api.BindingRow{Row: number, Principal: p, PutBinding: put}
}

func TestCSVReadsAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	const clean = "principal,login,aliases\nslack:UIVY,ivy-dev,email:ivy@example.com\nslack:URAJ,raj,\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":          clean,
		"UTF-16":         utf16,
		"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":     strings.ReplaceAll(clean, ",", ";"),
		"tabs":           strings.ReplaceAll(clean, ",", "\t"),
		"blanks":         strings.ReplaceAll(clean, ",", "\u00a0, "),
		"repeated":       clean + ",,\n\n" + clean,
		"short last row": strings.TrimSuffix(clean, ",\n"),
		"other headers": "Alias,Note,GitHub Username,PRINCIPAL\nEmail:Ivy@Example.com,\"a\nb\",@ivy-dev,Slack:UIVY\n" +
			"N/A,Andr\xe9,raj,slack:URAJ",
	} {
		sheet, err := bindings.ReadCSV(strings.NewReader(text), bindings.CSVOptions{})
		require.NoError(t, err, name)
		assert.Equal(t, bindings.Sheet{Rows: []api.BindingRow{row(2, ivy, "ivy-dev", ivyByMail), row(3, raj, "raj")}},
			sheet, name)
	}
}

func TestCSVFromADirectory(t *testing.T) {
	t.Parallel()
	const export = `sep=;
Staff of "Acme"

Login;Mail;Slack ID;GitHub
ichen;ivy@example.com;UIVY;ivy-dev
rpatel;raj@example.com;;raj
lee;lee@example.com;ULEE;
kim;kim@example.com;UKIM;None
max;max@example.com;1,23457E+17;max
ann;ann@example.com;Ann Berg;ann
joe;jo` + "\xeb" + `@example.com;UJOE;joe
sam;;;sam
eve;eve@example.com;UEVE;https://github.com/eve
bob;bob@example.com;UBOB;bob;extra
`
	options := bindings.CSVOptions{
		IDColumns: []bindings.IDColumn{{Surface: "slack", Header: "slack_id"}, {Surface: "email", Header: "Mail"}},
		SkipBlank: true,
	}
	sheet, err := bindings.ReadCSV(strings.NewReader(export), options)
	require.NoError(t, err)
	assert.Equal(t, []api.BindingRow{row(5, ivy, "ivy-dev", ivyByMail), row(6, "email:raj@example.com", "raj")}, sheet.Rows)
	assert.Equal(t, []int{7, 8}, sheet.Skipped)
	faults := []string{"9: .*rounded", "10: .*not a principal", "11: .*not UTF-8", `12: .*"Slack ID" is empty`,
		"13: .*not a person's GitHub login", "14: .*more cells"}
	require.Len(t, sheet.Faults, len(faults))
	for i, fault := range faults {
		assert.Regexp(t, "^row "+fault, sheet.Faults[i])
	}
}

func TestCSVThatCannotBeReadNamesTheCause(t *testing.T) {
	t.Parallel()
	for text, cause := range map[string]string{
		"":                                       "no header row",
		"slack:UIVY,ivy-dev\n":                   `begins with "slack:UIVY,ivy-dev"`,
		"PK\x03\x04\x00":                         "CSV UTF-8",
		"principal,login,GitHub\n":               `"login" and "GitHub" mean the same`,
		"principal,login\na:b,c\n\"a:c,d\ne:f,g": "row 3: ",
		"principal,login\n" + strings.Repeat("a,b\n", api.MaxImportRows+1): "split it before row 2002",
	} {
		_, err := bindings.ReadCSV(strings.NewReader(text), bindings.CSVOptions{})
		assert.ErrorContains(t, err, cause)
	}
}
