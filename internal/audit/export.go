package audit

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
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
func NewJSONL(w io.Writer) Writer { return jsonlWriter{bufio.NewWriter(w)} }

type jsonlWriter struct{ out *bufio.Writer }

func (j jsonlWriter) Write(record api.Record) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	// JSON lets through characters that a terminal obeys, such as C1 controls.
	_, err = j.out.WriteString(escapeUnprintable(string(line), jsonEscape) + "\n")
	return err
}

func jsonEscape(r rune) string {
	escape := ""
	for _, unit := range utf16.AppendRune(nil, r) {
		escape += fmt.Sprintf(`\u%04x`, unit)
	}
	return escape
}

func (j jsonlWriter) Flush() error { return j.out.Flush() }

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

// NewCSV returns a Writer of a header and one line a record. A spreadsheet reads
// no cell as a formula.
func NewCSV(w io.Writer) Writer {
	out := csv.NewWriter(w)
	var header []string
	for _, c := range cells(api.Record{}) {
		header = append(header, c.column)
	}
	_ = out.Write(header) // It is buffered, so Flush reports a failure.
	return csvWriter{out}
}

type csvWriter struct{ out *csv.Writer }

func (w csvWriter) Write(record api.Record) error {
	var row []string
	for _, c := range cells(record) {
		row = append(row, escapeCell(c.text))
	}
	return w.out.Write(row)
}

func (w csvWriter) Flush() error {
	w.out.Flush()
	return w.out.Error()
}

// formulaStart finds what opens a formula at the start of a cell, or after a
// semicolon, where spreadsheets in many locales start a new one.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-=+@＝＋－＠])`)

// escapeCell escapes what does not print, and puts an apostrophe before a formula.
func escapeCell(cell string) string {
	cell = escapeUnprintable(cell, func(r rune) string { return policy.Escape(string(r)) })
	if !strings.ContainsAny(cell, "-=+@＝＋－＠") {
		return cell
	}
	return formulaStart.ReplaceAllString(cell, "$1'$2")
}

type cell struct{ column, text string }

func cells(r api.Record) []cell {
	return []cell{
		{"seq", formatNumber(r.Seq)},
		{"time", r.Time.UTC().Format(time.RFC3339Nano)},
		{"kind", string(r.Kind)},
		{"action", r.Action},
		{"key", string(r.Key)},
		{"run", string(r.Run)},
		{"requester", string(r.Requester)},
		{"steerers", formatList(r.Steerers, formatPerson)},
		{"sender", string(r.Sender)},
		{"repo", string(r.Repo)},
		{"repo_id", formatNumber(r.RepoID)},
		{"branch", string(r.Branch)},
		{"verdict", string(r.Verdict)},
		{"code", string(r.Code)},
		{"reason", r.Reason},
		{"outcome", string(r.Outcome)},
		{"outcome_reason", r.OutcomeReason},
		{"refs", formatList(r.Refs, formatUpdate)},
		{"commits", formatList(r.Commits, oid.ID.String)},
		{"author", formatPair(r.Author)},
		{"committer", formatPair(r.Committer)},
		{"findings", formatList(r.Findings, formatFinding)},
		{"carried", formatList(r.Carried, formatCarried)},
		{"rewritten", formatList(r.Rewritten, formatMove)},
		{"bytes", formatNumber(r.Bytes)},
		{"binding", formatBinding(r.Binding)},
		{"pull_request", r.PullRequest},
		{"lfs_object", r.LFSObject},
		{"grants", strings.Join(GrantTexts(r.Grants), " | ")},
		{"content", strings.Join(ContentTexts(r.Content), " | ")},
		{"freeze", FreezeText(r.Freeze)},
		{"created", formatRun(r.Created)},
		{"expires_at", formatTime(r.ExpiresAt)},
		{"other_authors", formatList(r.OtherAuthors, AuthoredText)},
		{"sender_name", r.SenderName},
		{"edits", formatList(r.Edits, func(e api.Edit) string { return string(e) })},
		{"dropped", formatList(r.Dropped, AuthoredText)},
		{"request_id", string(r.RequestID)},
		{"client", r.Client},
		{"forwarded_for", r.ForwardedFor},
		{"config", strings.Join(ConfigTexts(r.Config), " | ")},
		{"subject", string(r.Subject)},
		{"action_id", string(r.ActionID)},
		{"digest", string(r.Digest)},
	}
}

func formatList[T any](items []T, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, " | ")
}

func formatNumber[T ~int64](n T) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func formatPair(p policy.Pair) string {
	if p == (policy.Pair{}) {
		return ""
	}
	return p.String()
}

func formatCarried(c policy.Carried) string {
	text := fmt.Sprintf("%s from %s", c.Commit, c.Original)
	if c.PatchDiffers {
		text += " (patch differs)"
	}
	return text
}

func formatPerson(p policy.Person) string {
	return strings.TrimSpace(string(p.Principal) + " " + p.Name)
}

func formatUpdate(u policy.Update) string { return fmt.Sprintf("%s %s..%s", u.Ref, u.Old, u.New) }

func formatFinding(f policy.Finding) string { return f.Commit.String() + " " + FindingText(f) }

// FindingText says whose identity was found in which field of a commit.
func FindingText(f policy.Finding) string {
	text := fmt.Sprintf("%s %s", f.Field, f.Pair)
	if f.Key != "" {
		text += " in " + string(f.Key)
	}
	if f.Observed {
		text += " (observed)"
	}
	return text
}

// GrantTexts names each thing that was granted.
func GrantTexts(grants *api.Grants) []string {
	if grants == nil {
		return nil
	}
	var texts []string
	for _, source := range grants.Sources {
		texts = append(texts, "source "+string(source))
	}
	for _, commit := range grants.Carry {
		texts = append(texts, "carry "+commit.String())
	}
	for _, commit := range grants.Drop {
		texts = append(texts, "drop "+commit.String())
	}
	for _, pattern := range grants.AllowPaths {
		texts = append(texts, "path "+string(pattern))
	}
	for _, id := range grants.AllowSecrets {
		texts = append(texts, "secret "+string(id))
	}
	for _, pattern := range grants.ReadRepos {
		texts = append(texts, "read "+string(pattern))
	}
	for _, address := range grants.Admit {
		texts = append(texts, "admit "+address)
	}
	return texts
}

// ConfigTexts names each setting that changed, or every setting if the log has no earlier ones.
func ConfigTexts(config api.ConfigChange) []string {
	var texts []string
	for _, c := range config.Changes {
		texts = append(texts, fmt.Sprintf("%s: %s -> %s", c.Setting, cmp.Or(c.Old, "unset"), cmp.Or(c.New, "unset")))
	}
	if len(texts) > 0 {
		return texts
	}
	for _, name := range slices.Sorted(maps.Keys(config.Settings)) {
		texts = append(texts, name+": "+config.Settings[name])
	}
	return texts
}

// AuthoredText names a commit and its author.
func AuthoredText(a api.Authored) string { return fmt.Sprint(a.Commit, " ", a.Pair) }

// FreezeText names a freeze and its scope.
func FreezeText(f *api.Freeze) string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%s of %s in %s", f.ID, cmp.Or(f.Principal, "everyone"), cmp.Or(f.Repo, "all repositories"))
}

// formatRun gives JSON, since a run has more fields than a record has columns.
func formatRun(run *api.Run) string {
	if run == nil {
		return ""
	}
	text, _ := json.Marshal(run) // It was decoded from JSON.
	return string(text)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func formatMove(m api.Move) string { return fmt.Sprintf("%s to %s", m.Old, m.New) }

func formatBinding(b *api.Binding) string {
	if b == nil {
		return ""
	}
	principals := append([]policy.Principal{b.Principal}, b.Aliases...)
	names := formatList(principals, func(p policy.Principal) string { return string(p) })
	return fmt.Sprintf("%s: %s (%d)", names, b.Login, b.ID)
}
