package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gitdoor/gitdoor/policy"
)

var unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS ]|\x{FFFD}`)

// printable escapes what a terminal might obey. Backslashes stay, since much of
// what the door sends is escaped already.
func printable(text string) string { return unprintable.ReplaceAllStringFunc(text, policy.Escape) }

// printableLines is printable for a text whose line breaks are the program's own.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// isTerminal takes an input or an output.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// table is rows of text, in columns once it is written.
type table [][]string

func (t *table) row(cells ...string) { *t = append(*t, cells) }

// field adds a row for each value that is not empty, with the name on the first.
func (t *table) field(name string, values ...string) {
	for _, value := range values {
		if value != "" {
			t.row(name, value)
			name = " "
		}
	}
}

func (t table) write(w io.Writer) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	return columns.Flush()
}

func jsonFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

func wantsJSON(cmd *cobra.Command) bool {
	asked, _ := cmd.Flags().GetBool("json")
	return asked
}

// show prints a value as JSON if that was asked for, or else as its table.
func show[T any](cmd *cobra.Command, value T, tabulate func(T) table) error {
	if !wantsJSON(cmd) {
		return tabulate(value).write(cmd.OutOrStdout())
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// JSON lets through characters that a terminal obeys, such as C1 controls.
	text = unprintable.ReplaceAllFunc(text, func(character []byte) (escape []byte) {
		for _, unit := range utf16.Encode(bytes.Runes(character)) {
			escape = fmt.Appendf(escape, `\u%04x`, unit)
		}
		return escape
	})
	var indented bytes.Buffer
	if err := json.Indent(&indented, text, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), &indented)
	return err
}

// note tells a person something, away from the output that a program reads.
func note(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), "gitdoor:", printable(fmt.Sprintf(format, args...)))
}

func noteNextPage(cmd *cobra.Command, cursor string) {
	if cursor != "" && !wantsJSON(cmd) {
		note(cmd, "there are more; add --cursor %s", cursor)
	}
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func pairText(p policy.Pair) string {
	if p == (policy.Pair{}) {
		return ""
	}
	return p.String()
}

func personText(p policy.Person) string { return joinWords(string(p.Principal), p.Name) }

// joinWords joins the parts that are not empty, with single blanks.
func joinWords(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func formatEach[T any](items []T, text func(T) string) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = text(item)
	}
	return all
}

// progress returns a function that keeps one line of a terminal up to date, and
// one that clears it. Anywhere but on a terminal both do nothing.
func progress(cmd *cobra.Command, doing string) (report func(done, total int64), finish func()) {
	out := cmd.ErrOrStderr()
	if !isTerminal(out) {
		return func(int64, int64) {}, func() {}
	}
	const clearLine = "\r\x1b[K"
	var shown time.Time
	report = func(done, total int64) {
		if time.Since(shown) <= 100*time.Millisecond {
			return
		}
		shown = time.Now()
		percent := 100 * done / max(total, 1)
		fmt.Fprintf(out, "%s%s: %d%% (%s of %s)",
			clearLine, doing, percent, humanize.Comma(done), humanize.Comma(total))
	}
	finish = func() { fmt.Fprint(out, clearLine) }
	return report, finish
}
