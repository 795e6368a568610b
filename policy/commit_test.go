package policy

import (
	"context"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/oid"
)

const (
	authorLine    = "author Ivy <i@x> 1 +0000\n"
	committerLine = "committer Bot <b@x> 1 +0000\n"
	bothLines     = authorLine + committerLine
)

// commitVectors maps what follows the tree line to its fault, if it has one.
var commitVectors = map[string]string{
	bothLines:         "",
	bothLines + "\n":  "",
	bothLines + "\nx": "",
	bothLines + "\nauthor Raj <r@x> 1 +0000\n":                      "",
	bothLines + "gpgsig a\n \n author Raj <r@x> 1 +0000\n\nx\n":     "",
	bothLines + "encoding latin1\nx-unknown 1\n\nx\n":               "",
	bothLines + "encoding eucJP\n\nx\n":                             "",
	bothLines + "encoding utf8\n\nx\n":                              "",
	"author  <> 0 -0000\n" + committerLine + "\nx\n":                "",
	bothLines + "author Raj <r@x> 1 +0000\n\nx\n":                   "author header is repeated",
	bothLines + committerLine + "\nx\n":                             "committer header is repeated",
	bothLines + "Author\tRaj <r@x> 1 +0000\n\nx\n":                  "author header is repeated",
	bothLines + "parent " + strings.Repeat("1", 40) + "\n\nx\n":     "parent header is repeated",
	authorLine + bothLines + "\nx\n":                                "committer header is missing",
	committerLine + authorLine + "\nx\n":                            "author header is missing",
	authorLine + " Raj <r@x>\n" + committerLine + "\nx\n":           "committer header is missing",
	bothLines + " Raj <r@x>\n\nx\n":                                 "continues its committer header",
	"\n" + bothLines:                                                "author header is missing",
	"author Raj <r@x> Ivy <i@x> 1 +0000\n" + committerLine + "\nx":  "not one name and one <address>",
	"author Ivy<i@x> 1 +0000\n" + committerLine + "\nx":             "not one name and one <address>",
	"author Ivy <i@x> -1 +0000\n" + committerLine + "\nx":           "date is not",
	"author Ivy <i@x> 99999999999999999999 +0000\n" + committerLine: "date is not",
	bothLines + "\nx\x00\n":                                         "NUL",
	bothLines + "x-open":                                            "do not end",
	bothLines + "encoding UTF-16\n\nx\n":                            "superset of ASCII",
	bothLines + "encoding UTF-7\n\nx\n":                             "superset of ASCII",
	bothLines + "encoding ISO-2022-JP\n\nx\n":                       "superset of ASCII",
	bothLines + "encoding utf-8//IGNORE\n\nx\n":                     "superset of ASCII",
	bothLines + "encoding \n\nx\n":                                  "superset of ASCII",
	bothLines + "encoding UTF-7\nencoding UTF-8\n\nx\n":             "superset of ASCII",
	bothLines + "encoding UTF-8\nencoding UTF-8\n\nx\n":             "encoding header is repeated",
}

func TestCommitsThatTwoParsersCouldReadDifferently(t *testing.T) {
	t.Parallel()
	for rest, fault := range commitVectors {
		got := parsed(t, treeLine+rest).Malformed
		assert.Contains(t, got, fault, "%q", rest)
		assert.Equal(t, fault == "", got == "", "%q: %s", rest, got)
	}
	for _, raw := range []string{"", bothLines, "tree 1234\n" + bothLines, treeLine + "parent x\n" + bothLines} {
		_, err := ParseCommit(oid.ID{}, []byte(raw))
		assert.Error(t, err, "%q", raw)
	}
}

// askGit runs git in an empty repository, and returns its output and whether it succeeded.
type askGit func(stdin string, args ...string) (string, bool)

func gitOracle(t testing.TB) askGit {
	dir := t.TempDir()
	ask := func(stdin string, args ...string) (string, bool) {
		out, err := gitcmd.Command{Dir: dir, Args: args, Stdin: strings.NewReader(stdin)}.Output(context.Background())
		return out, err == nil
	}
	_, ok := ask("", "init", "--bare", "-q")
	require.True(t, ok)
	return ask
}

// The door may be stricter than git, but never reads another identity than git does.
func FuzzCommit(f *testing.F) {
	for rest := range commitVectors {
		f.Add(treeLine + rest)
	}
	f.Add(treeLine + "author Ren\xe9 <r@x> 1 +0000\n" + committerLine + "encoding ISO-8859-1\n\nx\n\nCo-authored-by: Raj\n <r@x>\n")
	for message := range copyVectors {
		f.Add(rawCommit(mayaPair, botPair, message))
	}
	git := gitOracle(f)
	f.Fuzz(func(t *testing.T, raw string) {
		id := oid.Sum(plumbing.CommitObject, []byte(raw))
		c, err := ParseCommit(id, []byte(raw))
		if err != nil || c.Malformed != "" {
			return
		}
		// A commit carries itself, and mending it once is enough.
		original, err := NewOriginal(id, []byte(raw), "")
		require.NoError(t, err)
		require.True(t, c.Copies(&original))
		rule := &Rule{Author: ivyPair, Bot: botPair}
		mended, err := rule.Judge(HistoryOf(c)).Mend(func(oid.ID) ([]byte, error) { return []byte(raw), nil })
		require.NoError(t, err)
		for _, m := range mended {
			require.True(t, rule.Clean(parsed(t, string(m.Raw))), "%q", m.Raw)
		}

		if len(c.Parents) > 0 || len(c.Author.String()+c.Committer.String()) > 256 {
			return // git would look for the parents; long pairs are cut
		}
		_, ok := git(raw, "hash-object", "-w", "--literally", "-t", "commit", "--stdin")
		require.True(t, ok)
		shown, ok := git("", "log", "-1", "--encoding=none", "--format=%an%x00%ae%x00%cn%x00%ce%x00", id.String())
		require.True(t, ok)
		fields := strings.Split(shown, "\x00")
		for i, ours := range []string{c.Author.Name, c.Author.Email, c.Committer.Name, c.Committer.Email} {
			if ours = strings.Trim(ours, " \t\r"); !strings.Contains(raw, "\nencoding ") || !strings.ContainsFunc(ours, func(r rune) bool { return r > '~' }) {
				require.Equal(t, ours, strings.Trim(fields[i], " \t\r"))
			}
		}
	})
}
