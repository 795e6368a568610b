package policy

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// coAuthorVectors maps a message to who it names, and to what is left without them.
var coAuthorVectors = map[string]struct {
	pairs []Pair
	left  string
}{
	"x\n\nCo-authored-by: Raj <r@x>\n":                      {[]Pair{{"Raj", "r@x"}}, "x\n\n"},
	"Co-authored-by: Raj <r@x>":                             {[]Pair{{"Raj", "r@x"}}, ""},
	"x\nCO-AUTHORED-BY\t :Raj<r@x> \r\ny\n":                 {[]Pair{{"Raj", "r@x"}}, "x\ny\n"},
	"x\n\nCo-authored-by: Raj\n  <r@x>\nFixes: 1\n":         {[]Pair{{"Raj", "r@x"}}, "x\n\nFixes: 1\n"},
	"x\n\nCo-authored-by: Ivy <i@x>\n Raj <r@x>\n":          {[]Pair{{"Ivy <i@x> Raj <r@x>", "i@x"}}, "x\n\n"},
	"x\n\n    Co-authored-by: Raj <r@x>\n    Fixes: 1\n":    {[]Pair{{"Raj", "r@x"}}, "x\n\n    Fixes: 1\n"},
	"Co-authored-by: A <a@x>\n Co-authored-by: B <b@x>\n c": {[]Pair{{"A", "a@x"}, {"B <b@x> c", "b@x"}}, ""},
	"x\u2028Co-authored-by: Raj <r@x>\v\ny":                 {[]Pair{{"Raj", "r@x"}}, "x\u2028y"},
	"Co-authored-by: I <i>\vRaj <r@x>\ny":                   {[]Pair{{"I <i>\vRaj <r@x>", "i"}}, "y"},
	"Co-authored-by: I <i>\f\n Raj <r@x>":                   {[]Pair{{"I <i> Raj <r@x>", "i"}}, ""},
	"Co-authored-by: I <i>\n\rRaj <r@x>":                    {[]Pair{{"I <i> Raj <r@x>", "i"}}, ""},
	"Co-authored-by: I <i>\nx\rCo-authored-by: Raj <r@x>":   {[]Pair{{"I", "i"}, {"Raj", "r@x"}}, "x\r"},
	"\u200bCo\u2011authored by: Raj <r@x>\n":                {[]Pair{{"Raj", "r@x"}}, ""},
	"> * Co-authored-by: Raj <r@x>\n":                       {[]Pair{{"Raj", "r@x"}}, ""},
	"x\n---\n# Co-authored-by: Raj <r@x>\n":                 {[]Pair{{"Raj", "r@x"}}, "x\n---\n"},
	"Co-authored-by: Raj\n":                                 {[]Pair{{"Raj", ""}}, ""},
	"Drop Co-authored-by: Raj <r@x> lines\n":                {nil, "Drop Co-authored-by: Raj <r@x> lines\n"},
	"- `Co-authored-by:` lines are dropped\n":               {nil, "- `Co-authored-by:` lines are dropped\n"},
	"Signed-off-by: Raj <r@x>\n":                            {nil, "Signed-off-by: Raj <r@x>\n"},
}

func TestCoAuthorLinesAreFoundInAnySpelling(t *testing.T) {
	t.Parallel()
	for message, want := range coAuthorVectors {
		assert.Equal(t, want.pairs, CoAuthors(message), "%q", message)
		assert.Equal(t, want.left, DropCoAuthors(message, func(Pair) bool { return false }), "%q", message)
	}
}

// Once the foreign lines are dropped, neither the door nor git finds anyone else.
func requireNobodyLeft(t *testing.T, git askGit, message string) {
	allowed := Pair{"I", "i"}
	left := DropCoAuthors(message, func(p Pair) bool { return p == allowed })
	for _, pair := range CoAuthors(left) {
		require.Equal(t, allowed, pair, "%q left %q", message, left)
	}
	if !strings.Contains(strings.ToLower(left), "co-authored-by") || strings.Contains(left, "\x00") {
		return
	}
	trailers, ok := git(left, "interpret-trailers", "--parse", "--no-divider")
	require.True(t, ok)
	for line := range strings.Lines(trailers) {
		if value, found := strings.CutPrefix(strings.ToLower(line), "co-authored-by:"); found {
			// git folds an indented co-author line into the one above.
			require.Regexp(t, `^(i<i>)+$`, letters(strings.ReplaceAll(letters(value), "coauthoredby", "")), "%q left %q", message, left)
		}
	}
}

func FuzzCoAuthors(f *testing.F) {
	for message := range coAuthorVectors {
		f.Add(message)
		f.Add("x\n\nCo-authored-by: I <i>\n" + message)
	}
	git := gitOracle(f)
	f.Fuzz(func(t *testing.T, message string) { requireNobodyLeft(t, git, message) })
}

func TestNoMixOfBreaksAndIndentsHidesACoAuthor(t *testing.T) {
	t.Parallel()
	git, random := gitOracle(t), rand.New(rand.NewPCG(1, 2))
	texts := []string{"Co-authored-by: I <i>", "Co-authored-by: I <i>", "Co-authored-by: R <r>", "Co-authored-by: I", "Co-authored-by", ":", "<i>", "R <r>", "Fixes: 1", "#", ""}
	gaps := []string{"\n", "\n", "\n", "\n ", "\n  ", "\n\t", "\n\r", "\r\n", "\r", "\v", "\u2028", " ", ""}
	for range 600 {
		message := "x\n\n"
		for range 2 + random.IntN(5) {
			message += texts[random.IntN(len(texts))] + gaps[random.IntN(len(gaps))]
		}
		requireNobodyLeft(t, git, message)
	}
}

func TestDroppingALineFoldsNothingIntoAnother(t *testing.T) {
	t.Parallel()
	const message = "  Co-authored-by: I <i>\n\rCo-authored-by: R <r>\n  Co-authored-by: I <i>\ny"
	assert.Equal(t, "\ry", DropCoAuthors(message, func(p Pair) bool { return p == Pair{"I", "i"} }))
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '<' || r == '>' {
			return r
		}
		return -1
	}, text)
}
