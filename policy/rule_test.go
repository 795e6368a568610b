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
	rule := &Rule{Author: ivyPair, Bot: botPair}
	for i, raw := range originals {
		o, err := NewOriginal(parsed(t, raw).ID, []byte(raw), Digest(fmt.Sprint("patch", i)))
		require.NoError(t, err)
		rule.Start.Commits = append(rule.Start.Commits, o)
	}
	return rule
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
		for _, f := range ruleWith(t, original).Judge(History{Commits: []*Commit{parsed(t, c.raw)}}).Findings {
			got = append(got, f.Field)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestEachStartCommitIsCarriedOnce(t *testing.T) {
	t.Parallel()
	// Two start commits that only their patches tell apart.
	first := rawCommit(mayaPair, mayaPair, "x\n")
	second := rawCommit(mayaPair, mayaPair, "x\n", parsed(t, first).ID)
	var copies []*Commit
	for i, patch := range []Digest{"patch1", "patch0", "patch0"} {
		c := parsed(t, rawCommit(mayaPair, botPair, "x\n", oid.ID{byte(i + 1)}))
		c.Patch, copies = patch, append(copies, c)
	}
	rule := ruleWith(t, first, second)
	rule.SamePatch = true
	j := rule.Judge(History{Commits: copies[:2]})
	assert.Empty(t, j.Findings)
	assert.Equal(t, []Carried{{copies[0].ID, parsed(t, second).ID, false}, {copies[1].ID, parsed(t, first).ID, false}}, j.Carried)

	for name, h := range map[string]History{
		"a third copy":          {Commits: copies},
		"beside the original":   {Commits: []*Commit{copies[0], copies[2]}, Present: Set{parsed(t, first).ID: true}},
		"beside pushed commits": {Commits: copies, Settled: Set{copies[0].ID: true, copies[1].ID: true}},
	} {
		j := rule.Judge(h)
		require.Len(t, j.Others, 1, name)
		assert.Equal(t, []any{copies[2].ID, SecondCopy}, []any{j.Others[0].ID, j.Others[0].Whose}, name)
		_, err := j.Mend(nil)
		assert.Error(t, err, name)
	}
}

func TestDecideTakesTheGravestRejectedField(t *testing.T) {
	t.Parallel()
	j := ruleWith(t).Judge(History{Commits: []*Commit{parsed(t, rawCommit(rajPair, rajPair, credit(rajPair)))}})
	for modes, want := range map[Modes][2]string{
		{}:                       {"refused", "foreign-author"},
		{Record, Reject, Reject}: {"refused", "foreign-committer"},
		{Record, Record, Reject}: {"refused", "foreign-trailer"},
		{Record, Record, Record}: {"recorded", "foreign-author"},
	} {
		verdict, refusal := j.Decide(modes, "w", "main")
		assert.Equal(t, want, [2]string{string(verdict), string(refusal.Code)})
		assert.Len(t, refusal.Details, 3)
	}
}

func TestHintsQuoteTheBranch(t *testing.T) {
	t.Parallel()
	hers := parsed(t, rawCommit(mayaPair, mayaPair, "x\n"))
	refusal := ruleWith(t).Judge(History{Outside: []*Commit{hers}, Dropped: Set{hers.ID: true}}).Unmendable("a$(b)'c", "main")
	assert.Contains(t, refusal.Hints[0], `origin 'a$(b)'\''c'`)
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
	mended, err := ruleWith(t).Judge(History{Commits: []*Commit{parsed(t, foreign), parsed(t, clean), parsed(t, signed)}}).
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
