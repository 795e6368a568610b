package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

var (
	ivyPair  = Pair{"ivy-dev", "4242+ivy-dev@users.noreply.github.com"}
	botPair  = Pair{"door[bot]", "9+door[bot]@users.noreply.github.com"}
	rajPair  = Pair{"Raj", "raj@example.com"}
	mayaPair = Pair{"Maya", "maya@example.com"}
)

const treeLine = "tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"

func rawCommit(author, committer Pair, message string, parents ...oid.ID) string {
	raw := treeLine
	for _, parent := range parents {
		raw += "parent " + parent.String() + "\n"
	}
	return fmt.Sprintf("%sauthor %s 100 +0100\ncommitter %s 200 +0000\n\n%s", raw, author, committer, message)
}

func parsed(t *testing.T, raw string) *Commit {
	t.Helper()
	c, err := ParseCommit(oid.Sum(plumbing.CommitObject, []byte(raw)), []byte(raw))
	require.NoError(t, err)
	return c
}

func ruleWith(t *testing.T, originals ...string) *Rule {
	t.Helper()
	rule := &Rule{Author: ivyPair, Bot: botPair, AnyPatch: true}
	for i, raw := range originals {
		o, err := NewOriginal(parsed(t, raw).ID, []byte(raw), Digest(fmt.Sprint("patch", i)))
		require.NoError(t, err)
		rule.Start.Commits = append(rule.Start.Commits, o)
	}
	return rule
}

// judgeAsCopy judges one commit, as a faithful copy if it has the text of a start commit.
func judgeAsCopy(rule *Rule, c *Commit) *Judgement {
	h := HistoryOf(c)
	if originals := rule.OriginalsOf(c); len(originals) > 0 {
		h.Commits[0].Match = &Match{Original: originals[0], Origin: Origin{Standing: InStart}}
	}
	return rule.Judge(h)
}

func credit(p Pair) string { return "Co-authored-by: " + p.String() + "\n" }

func TestWhoMayStandInEachField(t *testing.T) {
	t.Parallel()
	hers := "Hers  \n\n\n# note\nBody\n\n" + credit(rajPair)
	original := rawCommit(mayaPair, mayaPair, hers)
	for name, c := range map[string]struct {
		raw  string
		want []Field
	}{
		"the requester":               {rawCommit(ivyPair, botPair, "x\n\n"+credit(ivyPair)+credit(botPair)), nil},
		"the bot":                     {rawCommit(botPair, botPair, "x\n"), nil},
		"the requester commits":       {rawCommit(ivyPair, ivyPair, "x\n"), []Field{Committer}},
		"a stranger everywhere":       {rawCommit(rajPair, rajPair, credit(rajPair)+credit(rajPair)), []Field{Author, Committer, Trailer}},
		"the name alone":              {rawCommit(Pair{ivyPair.Name, rajPair.Email}, botPair, "x\n"), []Field{Author}},
		"the address alone":           {rawCommit(Pair{rajPair.Name, ivyPair.Email}, botPair, "x\n"), []Field{Author}},
		"carried":                     {rawCommit(mayaPair, botPair, hers), nil},
		"carried, cleaned":            {rawCommit(mayaPair, botPair, "Hers\n\n# note\nBody\n\n"+credit(rajPair)), nil},
		"carried, less comments":      {rawCommit(mayaPair, botPair, "Hers\n\nBody\n"), nil},
		"carried, with the bot":       {rawCommit(mayaPair, botPair, hers+credit(botPair)), nil},
		"carried, with a stranger":    {rawCommit(mayaPair, botPair, hers+credit(Pair{"Pat", "p@x"})), []Field{Trailer}},
		"carried, by a person":        {rawCommit(mayaPair, rajPair, hers), []Field{Committer}},
		"a comment added":             {rawCommit(mayaPair, botPair, "# added\n"+hers), []Field{Author, Trailer}},
		"a blank added":               {rawCommit(mayaPair, botPair, "Hers \n\nBody\n"), []Field{Author}},
		"another date":                {strings.Replace(rawCommit(mayaPair, botPair, "Hers\n\nBody\n"), "100 +0100", "100 +0200", 1), []Field{Author}},
		"a dot added to the name":     {rawCommit(Pair{"Maya.", mayaPair.Email}, botPair, "Hers\n\nBody\n"), []Field{Author}},
		"her co-author on other work": {rawCommit(ivyPair, botPair, "x\n\n"+credit(rajPair)), []Field{Trailer}},
	} {
		var got []Field
		for _, f := range judgeAsCopy(ruleWith(t, original), parsed(t, c.raw)).Findings {
			got = append(got, f.Field)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestDecideTakesTheGravestRejectedField(t *testing.T) {
	t.Parallel()
	j := ruleWith(t).Judge(HistoryOf(parsed(t, rawCommit(rajPair, rajPair, credit(rajPair)))))
	for modes, want := range map[Modes][2]string{
		{}:                                   {"refused", "foreign-author"},
		{RecordMode, RejectMode, RejectMode}: {"refused", "foreign-committer"},
		{RecordMode, RecordMode, RejectMode}: {"refused", "foreign-trailer"},
		{RecordMode, RecordMode, RecordMode}: {"recorded", "foreign-author"},
	} {
		verdict, refusal := j.Decide(modes)
		assert.Equal(t, want, [2]string{string(verdict), string(refusal.Code)})
		assert.Len(t, refusal.Details, 3)
	}
}

func TestMendDropsOnlyWhatTheChangeVoids(t *testing.T) {
	t.Parallel()
	foreign, clean := rawCommit(rajPair, botPair, "a\n"), rawCommit(ivyPair, botPair, "b\n")
	a, b := parsed(t, foreign).ID, parsed(t, clean).ID
	tag := func(id oid.ID) string { return "mergetag object " + id.String() + "\n type commit\n \n Tag\n" }
	merge := func(first oid.ID, headers string) string {
		return strings.Replace(rawCommit(ivyPair, botPair, "Merge\n", first, b), "\n\n", "\n"+headers+"\n", 1)
	}
	signed := merge(a, "encoding UTF-8\n"+tag(a)+tag(b)+"gpgsig x\n y\ngpgsig-sha256 z\nx-kept 1\n")
	raws := map[oid.ID]string{a: foreign, b: clean, parsed(t, signed).ID: signed}
	mended, err := ruleWith(t).Judge(HistoryOf(parsed(t, foreign), parsed(t, clean), parsed(t, signed))).
		Mend(func(id oid.ID) ([]byte, error) { return []byte(raws[id]), nil })
	require.NoError(t, err)
	require.Len(t, mended, 2)
	assert.Equal(t, rawCommit(ivyPair, botPair, "a\n"), string(mended[0].Raw))
	assert.Equal(t, merge(mended[0].New, "encoding UTF-8\n"+tag(b)+"x-kept 1\n"), string(mended[1].Raw))
}

// Start states are stored, so what a commit's fingerprint is must never change.
func TestFingerprintFormat(t *testing.T) {
	t.Parallel()
	sum := sha256.Sum256([]byte("4:Maya16:maya@example.com9:100 +01000:4:Hers"))
	assert.Equal(t, Digest(hex.EncodeToString(sum[:])), parsed(t, rawCommit(mayaPair, botPair, "Hers\n\n"+credit(botPair))).forms[0].fingerprint)
}
