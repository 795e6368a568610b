package bindings

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	maxCSVBytes = 16 << 20
	// maxTitleRows is how far down the header may be.
	maxTitleRows = 20
)

// CSVOptions says where a directory's export has what a binding needs.
type CSVOptions struct {
	LoginColumn string
	IDColumns   []IDColumn // in place of the columns principal and aliases
	SkipBlank   bool       // a row with no login is left out, and is no fault
}

// IDColumn is a column of one surface's bare ids.
type IDColumn struct {
	Surface policy.Surface
	Header  string
}

// ParseIDColumn reads SURFACE=HEADER.
func ParseIDColumn(text string) (IDColumn, error) {
	surface, header, _ := strings.Cut(text, "=")
	principal, err := policy.ParsePrincipal(surface + ":id")
	if err != nil || principal.ID() != "id" || headerKey(header) == "" {
		return IDColumn{}, fmt.Errorf("%.60q is not SURFACE=HEADER, as in 'slack=Slack ID'", text)
	}
	return IDColumn{principal.Surface(), header}, nil
}

// Sheet is what a CSV file holds.
type Sheet struct {
	Rows    []api.BindingRow
	Skipped []int    // the rows that have no login
	Faults  []string // each begins with its row
}

// ReadCSV reads bindings from UTF-8, or UTF-16 with a byte order mark. It finds the
// header and the separator, and numbers rows as a spreadsheet does.
func ReadCSV(file io.Reader, opts CSVOptions) (Sheet, error) {
	decoded := transform.NewReader(file, textunicode.BOMOverride(textunicode.UTF8.NewDecoder()))
	content, err := io.ReadAll(io.LimitReader(decoded, maxCSVBytes+1))
	if err != nil {
		return Sheet{}, err
	}
	if len(content) > maxCSVBytes {
		return Sheet{}, fmt.Errorf("it is over %d MiB; export fewer columns", maxCSVBytes>>20)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))
	if strings.Contains(text, "\x00") {
		return Sheet{}, errors.New(`it is not text in UTF-8: save it as "CSV UTF-8"`)
	}
	for _, separator := range ",;\t|" {
		rows := newRowReader(text, separator)
		columns, err := rows.findHeader(opts)
		if errors.Is(err, errNoHeader) {
			continue
		}
		if err != nil {
			return Sheet{}, err
		}
		return rows.readSheet(columns, opts.SkipBlank)
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return Sheet{}, fmt.Errorf("no header row has %s; the file begins with %.200q", opts.wanted(), firstLine)
}

func (opts CSVOptions) wanted() string {
	var names []string
	for _, column := range opts.IDColumns {
		names = append(names, fmt.Sprintf("%q", column.Header))
	}
	if len(names) == 0 {
		names = append(names, `"principal" (or give --column SURFACE=HEADER)`)
	}
	login := `"GitHub login" (or give --login-column)`
	if opts.LoginColumn != "" {
		login = fmt.Sprintf("%q", opts.LoginColumn)
	}
	return "the columns " + strings.Join(names, ", ") + " and " + login
}

// rowReader reads trimmed cells.
type rowReader struct {
	csv         *csv.Reader
	row         int // of the cells that were last read
	innerBreaks int // line breaks within cells so far, which begin no row
}

func newRowReader(text string, separator rune) *rowReader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t' // It would swallow the tab after an empty cell.
	return &rowReader{csv: reader}
}

func (r *rowReader) next() ([]string, error) {
	cells, err := r.csv.Read()
	if failure, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, fmt.Errorf("row %d: %w; put the cell in quotes, and double each quote within it",
			failure.StartLine-r.innerBreaks, failure.Err)
	}
	if err != nil {
		return nil, err
	}
	line, _ := r.csv.FieldPos(0)
	r.row = line - r.innerBreaks
	for i, cell := range cells {
		r.innerBreaks += strings.Count(cell, "\n")
		cells[i] = strings.TrimFunc(cell, isBlank)
	}
	return cells, nil
}

// isBlank includes the characters of no width that come along when text is pasted.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

// layout says which cell of a row holds what.
type layout struct {
	header []string
	login  int
	ids    []idCell // the first that is filled is the principal
}

type idCell struct {
	index   int
	surface policy.Surface // empty if the cell has whole principals
}

var errNoHeader = errors.New("no header")

func (r *rowReader) findHeader(opts CSVOptions) (layout, error) {
	for range maxTitleRows {
		cells, err := r.next()
		if err != nil {
			continue // A title need not be valid CSV.
		}
		columns, err := opts.layoutOf(cells)
		if !errors.Is(err, errNoHeader) {
			return columns, err
		}
	}
	return layout{}, errNoHeader
}

// headerKey leaves out letter case, blanks and punctuation.
func headerKey(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, header)
}

func (opts CSVOptions) loginHeaders() []string {
	if opts.LoginColumn != "" {
		return []string{opts.LoginColumn}
	}
	headers := []string{"github", "github login", "github username", "github user", "github handle"}
	if len(opts.IDColumns) == 0 {
		// In a directory's export, "login" is the directory's own, and on GitHub it may be a stranger's.
		headers = append(headers, "login")
	}
	return headers
}

func (opts CSVOptions) layoutOf(header []string) (layout, error) {
	var missing bool
	var ambiguous error
	find := func(names ...string) []int {
		var found []int
		for i, cell := range header {
			if slices.ContainsFunc(names, func(name string) bool { return headerKey(name) == headerKey(cell) }) {
				found = append(found, i)
			}
		}
		return found
	}
	findOne := func(names ...string) int {
		found := find(names...)
		if len(found) == 0 {
			missing = true
			return 0
		}
		if len(found) > 1 {
			ambiguous = fmt.Errorf("the columns %.60q and %.60q mean the same; rename the one that is not wanted",
				header[found[0]], header[found[1]])
		}
		return found[0]
	}
	columns := layout{header: header, login: findOne(opts.loginHeaders()...)}
	for _, column := range opts.IDColumns {
		columns.ids = append(columns.ids, idCell{findOne(column.Header), column.Surface})
	}
	if len(opts.IDColumns) == 0 {
		columns.ids = append(columns.ids, idCell{index: findOne("principal")})
		for _, index := range find("alias", "aliases") {
			columns.ids = append(columns.ids, idCell{index: index})
		}
	}
	if missing {
		return layout{}, errNoHeader
	}
	return columns, ambiguous
}

func (r *rowReader) readSheet(columns layout, skipBlank bool) (Sheet, error) {
	var sheet Sheet
	earlier := map[policy.Principal]api.PutBinding{}
	for {
		cells, err := r.next()
		if errors.Is(err, io.EOF) {
			return sheet, nil
		}
		if err != nil {
			return Sheet{}, err
		}
		if strings.Join(cells, "") == "" || slices.Equal(cells, columns.header) {
			continue
		}
		row, err := columns.parse(cells)
		row.Row = r.row
		switch {
		case errors.Is(err, errNoLogin) && skipBlank:
			sheet.Skipped = append(sheet.Skipped, r.row)
		case err != nil:
			sheet.Faults = append(sheet.Faults, fmt.Sprintf("row %d: %v", r.row, err))
		case !reflect.DeepEqual(earlier[row.Principal], row.PutBinding): // A row may be there twice.
			earlier[row.Principal] = row.PutBinding
			sheet.Rows = append(sheet.Rows, row)
		}
		if len(sheet.Rows)+len(sheet.Faults) > api.MaxImportRows {
			return Sheet{}, fmt.Errorf("it has over %d people; split it before row %d", api.MaxImportRows, r.row)
		}
	}
}

var errNoLogin = errors.New("it has no GitHub login; fill that in, or give --skip-blank")

func (l layout) parse(cells []string) (api.BindingRow, error) {
	var row api.BindingRow
	if len(cells) > len(l.header) && strings.Join(cells[len(l.header):], "") != "" {
		return row, errors.New("it has more cells than the header; put quotes around a cell that holds the separator")
	}
	cells = append(cells, make([]string, len(l.header))...) // Some programs leave out empty cells at the end.
	if cells[l.login] == "" {
		return row, errNoLogin
	}
	if slices.Contains(placeholders, strings.ToLower(cells[l.login])) {
		return row, fmt.Errorf("%q is a placeholder, so %w", cells[l.login], errNoLogin)
	}
	login, err := policy.ParseLogin(strings.TrimPrefix(cells[l.login], "@"))
	if err != nil {
		return row, err
	}
	principals, err := l.principals(cells)
	if err != nil {
		return row, err
	}
	row.Principal = principals[0]
	row.PutBinding = api.PutBinding{Login: login, Aliases: principals[1:]}
	return row, nil
}

// placeholders are what people and programs write for "none". Some are real logins on GitHub, of strangers.
var placeholders = []string{"-", "n/a", "#n/a", "na", "nan", "none", "null", "tbd", "unknown"}

// roundedNumber is how a spreadsheet saves a long numeric id, whose last digits are then lost.
var roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)

func (l layout) principals(cells []string) ([]policy.Principal, error) {
	var all []policy.Principal
	for _, id := range l.ids {
		cell := cells[id.index]
		if slices.Contains(placeholders, strings.ToLower(cell)) {
			continue
		}
		// A surface's cell is not split at blanks: "Ivy Chen" there is a mistake, not two ids.
		isSeparator := func(r rune) bool { return strings.ContainsRune(",;\n", r) || id.surface == "" && isBlank(r) }
		for text := range strings.FieldsFuncSeq(cell, isSeparator) {
			principal, err := id.parse(strings.TrimFunc(text, isBlank))
			if err != nil {
				return nil, err
			}
			if roundedNumber.MatchString(principal.ID()) || roundedNumber.MatchString(cell) {
				return nil, fmt.Errorf("%.60q was rounded by a spreadsheet; format the column as text", cell)
			}
			if !slices.Contains(all, principal) {
				all = append(all, principal)
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("the column %.60q is empty", l.header[l.ids[0].index])
	}
	return all, nil
}

func (c idCell) parse(text string) (policy.Principal, error) {
	if strings.ContainsRune(text, unicode.ReplacementChar) {
		return "", fmt.Errorf(`%.60q is not UTF-8: save the file as "CSV UTF-8"`, text)
	}
	prefix := string(c.surface) + ":"
	if c.surface != "" && !strings.HasPrefix(strings.ToLower(text), prefix) {
		text = prefix + text
	}
	return policy.ParsePrincipal(text)
}
