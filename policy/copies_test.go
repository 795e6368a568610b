package policy

import (
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

func TestTrailerKeys(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]TrailerKey{
		"Helped-by": "Helped-by", "Helped-by:": "Helped-by", "CO-AUTHORED-BY": CoAuthoredBy, "coauthoredby": CoAuthoredBy,
		"": "", ":": "", "Helped by": "", "-by": "", "Hélped-by": "", "a|b": "", strings.Repeat("a", 65): "",
	} {
		got, err := ParseTrailerKey(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
	for line, want := range map[string]TrailerKey{
		"Signed-off-by: Raj <r@x>":     "Signed-off-by",
		"signed off by : Raj <r@x>":    "Signed-off-by",
		"REVIEWED-BY: Raj":             "Reviewed-by",
		"> Acked-by: Raj <r@x>":        "Acked-by",
		"Tested by: running it":        "",
		"- Approved-by: lines are cut": "",
		"Reported-by: Raj <r@x>":       "",
	} {
		var got TrailerKey
		for _, trailer := range parsed(t, rawCommit(ivyPair, botPair, "x\n\n"+line+"\n")).Trailers {
			got = trailer.Key
		}
		assert.Equal(t, want, got, line)
	}
}

func TestCoAuthorPatterns(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "A", "<n@a.com>", "A <*@a.com>", "A <n>", "a@b <n@a.com>", "A <n@a> B"} {
		_, err := ParseCoAuthorPattern(text)
		assert.Error(t, err, text)
	}
	pattern, err := ParseCoAuthorPattern("Claude* <n@a.com>")
	require.NoError(t, err)
	rule := &Rule{Author: ivyPair, Bot: botPair, CoAuthors: []CoAuthorPattern{pattern}}
	for line, passes := range map[string]bool{
		"Co-authored-by: Claude <n@a.com>":             true,
		"co-authored-by: Claude Opus 4.5 <n@a.com>":    true,
		"Co-authored-by: Not Claude <n@a.com>":         false,
		"Co-authored-by: Claude <n@a.com.example>":     false,
		"Co-authored-by: Claude r@x <n@a.com>":         false,
		"Co-authored-by: Claude <n@a.com> Raj <r@x>":   false,
		"Co-authored-by: Claude\u2028Raj <n@a.com>":    false,
		"Co-authored-by: Claude <n@a.com>\n Raj <r@x>": false,
		"Signed-off-by: Claude <n@a.com>":              false,
	} {
		assert.Equal(t, passes, rule.Clean(parsed(t, rawCommit(ivyPair, botPair, "x\n\n"+line+"\n"))), line)
	}
}

func TestSources(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "a b", "a..b", "refs/pull/*/head", "refs/pull/0/head", "refs/pull/7/merge", "acme:main", ":main", "acme/lib:", "acme/lib:release/*", "refs/tags/v*"} {
		_, err := ParseSource(text)
		assert.Error(t, err, text)
	}
	for _, c := range []struct {
		source  string
		branch  Branch
		matches bool
	}{
		{"release", "release", true},
		{"release", "release/1.0", false},
		{"release/*", "release/1.0/fix", true},
		{"release/*", "prerelease/1.0", false},
		{"*", "main", true},
		{"acme/lib:main", "main", false},
		{"acme/lib:refs/pull/7/head", "main", false},
		{"refs/tags/v1", "v1", false},
		{"refs/pull/7/head", "refs/pull/7/head", false},
	} {
		source, err := ParseSource(c.source)
		require.NoError(t, err)
		assert.Equal(t, c.matches, source.Matches(c.branch), "%s and %s", source, c.branch)
	}
}

const (
	pickNote  = "(cherry picked from commit 0123456789012345678901234567890123456789)\n"
	samsAck   = "Acked-by: Sam <sam@example.com>\n"
	hersAcked = "Fix\n\nBody\n\n" + samsAck
)

var botsSignOff = "Signed-off-by: " + botPair.String() + "\n"

// copyVectors maps the message of a copy of hersAcked to the fields that are foreign in it.
var copyVectors = map[string][]Field{
	hersAcked:                                      nil,
	hersAcked + pickNote:                           nil,
	hersAcked + "\n" + pickNote + pickNote:         nil,
	hersAcked + pickNote + botsSignOff:             nil,
	hersAcked + credit(ivyPair) + botsSignOff:      nil,
	hersAcked + "Acked-by: Raj <r@x>\n":            {Trailer},
	hersAcked + "Tested-by: Sam <sam@example.com>": {Trailer},
	hersAcked + "Fixes: 12\n":                      {Author, Trailer},
	hersAcked + "(cherry picked from commit x)\n":  {Author, Trailer},
	hersAcked + pickNote + "More\n":                {Author, Trailer},
	hersAcked + strings.Repeat(pickNote, 9):        {Author, Trailer},
	"Fix\n\nBody\n":                                {Author},
}

func foreignInCopy(t *testing.T, message string) (fields []Field) {
	rule := ruleWith(t, rawCommit(mayaPair, mayaPair, hersAcked))
	copied := parsed(t, rawCommit(mayaPair, botPair, message))
	for _, finding := range judgeAsCopy(rule, copied).Findings {
		fields = append(fields, finding.Field)
	}
	return fields
}

func TestFormsOfACopy(t *testing.T) {
	t.Parallel()
	for message, want := range copyVectors {
		assert.Equal(t, want, foreignInCopy(t, message), "%q", message)
	}
}

// Whatever is added to a copy's message, git finds no trailer for a stranger in a
// copy that passes, nor in the mended form of one that does not.
func FuzzCopy(f *testing.F) {
	for message := range copyVectors {
		f.Add(strings.TrimPrefix(message, hersAcked))
	}
	f.Add(botsSignOff + " Raj <r@x>\n")
	f.Add("\n" + pickNote + "Reviewed-by : Raj\n <r@x>\r\n")
	git := gitOracle(f)
	f.Fuzz(func(t *testing.T, added string) {
		raw := rawCommit(mayaPair, botPair, hersAcked+added)
		rule := ruleWith(t, rawCommit(mayaPair, mayaPair, hersAcked))
		mended, err := judgeAsCopy(rule, parsed(t, raw)).
			Mend(func(oid.ID) ([]byte, error) { return []byte(raw), nil })
		if err != nil {
			require.Contains(t, added, "\x00")
			return
		}
		if len(mended) > 0 {
			raw = string(mended[0].Raw)
			require.Equal(t, oid.Sum(plumbing.CommitObject, mended[0].Raw), mended[0].New)
		}
		commit := parsed(t, raw)
		require.False(t, judgeAsCopy(rule, commit).AtFault(), "%q", raw)
		_, message, _ := strings.Cut(raw, "\n\n")
		trailers, ok := git(message, "interpret-trailers", "--parse", "--no-divider")
		require.True(t, ok)
		for line := range strings.Lines(trailers) {
			key, value, _ := strings.Cut(line, ":")
			if rule.keys[TrailerKey(key).letters()] == "" {
				continue
			}
			first, _, _ := strings.Cut(value, ">") // git folds an indented trailer into the one above
			pair := parseTrailerValue(strings.TrimSpace(first) + ">")
			isSams := pair == Pair{"Sam", "sam@example.com"} && strings.EqualFold(letters(key), "Ackedby")
			require.True(t, rule.Allows(pair) || isSams && commit.Author == mayaPair, "%q is in %q", line, raw)
		}
	})
}
