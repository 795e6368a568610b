package audit

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Writer exports records one at a time. Flush must follow the last.
type Writer interface {
	Write(api.Record) error
	Flush() error
}

// NewJSONL returns a Writer of one JSON object a line, as the API gives them.
func NewJSONL(w io.Writer) Writer { return jsonLines{bufio.NewWriter(w)} }

type jsonLines struct{ out *bufio.Writer }

func (j jsonLines) Write(record api.Record) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	// JSON lets through characters that a terminal obeys, such as C1 controls.
	_, err = j.out.WriteString(escapeUnprintable(string(line), func(r rune) (escape string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	}) + "\n")
	return err
}

func (j jsonLines) Flush() error { return j.out.Flush() }

func escapeUnprintable(text string, escape func(rune) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(escape(r))
		}
	}
	return out.String()
}

// NewCSV returns a Writer of a header and one line a record. No cell is a
// formula to a spreadsheet.
func NewCSV(w io.Writer) Writer {
	out := csv.NewWriter(w)
	var header []string
	for _, c := range cells(api.Record{}) {
		header = append(header, c.column)
	}
	_ = out.Write(header) // buffered: Flush reports a failure
	return table{out}
}

type table struct{ out *csv.Writer }

func (t table) Write(record api.Record) error {
	var row []string
	for _, c := range cells(record) {
		row = append(row, asText(c.text))
	}
	return t.out.Write(row)
}

func (t table) Flush() error {
	t.out.Flush()
	return t.out.Error()
}

// formulaStart finds what opens a formula at the start of a cell, or after a
// semicolon, where spreadsheets in many locales start a new one.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-=+@＝＋－＠])`)

func asText(cell string) string {
	cell = escapeUnprintable(cell, func(r rune) string { return policy.Escape(string(r)) })
	if !strings.ContainsAny(cell, "-=+@＝＋－＠") {
		return cell
	}
	return formulaStart.ReplaceAllString(cell, "$1'$2")
}

type cell struct{ column, text string }

func cells(r api.Record) []cell {
	var binding string
	if b := r.Binding; b != nil {
		principals := append([]policy.Principal{b.Principal}, b.Aliases...)
		binding = fmt.Sprintf("%s: %s (%d)", joined(principals, func(p policy.Principal) string { return string(p) }), b.Login, b.ID)
	}
	return []cell{
		{"seq", number(r.Seq)},
		{"time", r.Time.UTC().Format(time.RFC3339Nano)},
		{"kind", string(r.Kind)},
		{"action", r.Action},
		{"key", string(r.Key)},
		{"run", string(r.Run)},
		{"requester", string(r.Requester)},
		{"steerers", joined(r.Steerers, func(p policy.Person) string { return strings.TrimSpace(string(p.Principal) + " " + p.Name) })},
		{"sender", string(r.Sender)},
		{"repo", string(r.Repo)},
		{"repo_id", number(r.RepoID)},
		{"branch", string(r.Branch)},
		{"verdict", string(r.Verdict)},
		{"code", string(r.Code)},
		{"reason", r.Reason},
		{"outcome", string(r.Outcome)},
		{"outcome_reason", r.OutcomeReason},
		{"refs", joined(r.Refs, func(u policy.Update) string { return fmt.Sprintf("%s %s..%s", u.Ref, u.Old, u.New) })},
		{"commits", joined(r.Commits, oid.ID.String)},
		{"author", pair(r.Author)},
		{"committer", pair(r.Committer)},
		{"findings", joined(r.Findings, func(f policy.Finding) string { return fmt.Sprintf("%s %s %s", f.Commit, f.Field, f.Pair) })},
		{"carried", joined(r.Carried, carried)},
		{"rewritten", joined(r.Rewritten, func(m api.Move) string { return fmt.Sprintf("%s to %s", m.Old, m.New) })},
		{"bytes", number(r.Bytes)},
		{"binding", binding},
		{"pull_request", r.PullRequest},
		{"lfs_object", r.LFSObject},
	}
}

func joined[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, " | ")
}

func number[T ~int64](n T) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func pair(p policy.Pair) string {
	if p == (policy.Pair{}) {
		return ""
	}
	return p.String()
}

func carried(c policy.Carried) string {
	text := fmt.Sprintf("%s from %s", c.Commit, c.Original)
	if c.PatchDiffers {
		text += " (patch differs)"
	}
	return text
}
