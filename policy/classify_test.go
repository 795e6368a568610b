package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

func originalOf(t *testing.T, raw string) *Original {
	t.Helper()
	original, err := NewOriginal(parsed(t, raw).ID, []byte(raw), "patch")
	require.NoError(t, err)
	return &original
}

func TestEachCommitHasOneClassification(t *testing.T) {
	t.Parallel()
	const message = "Hers\n"
	hers := originalOf(t, rawCommit(mayaPair, mayaPair, message))
	ivys := originalOf(t, rawCommit(ivyPair, botPair, message))
	shared := originalOf(t, rawCommit(ivyPair, botPair, message+"\n"+credit(mayaPair)))
	copied := rawCommit(mayaPair, botPair, message)
	of := func(original *Original, standing Standing, likeness Likeness) *Match {
		return &Match{Original: original, Origin: Origin{Standing: standing}, Likeness: likeness, Conflicts: likeness == InConflict}
	}
	second := of(hers, InStart, SamePatch)
	second.Second = true
	alias := Pair{"Ivy Chen", "Ivy@Acme.example"}
	for name, c := range map[string]struct {
		raw    string
		origin Origin
		match  *Match
		old    bool
		want   Whose
	}{
		"the run's":                      {raw: rawCommit(ivyPair, botPair, "x\n"), old: true, want: Own},
		"a wrong committer":              {raw: rawCommit(ivyPair, rajPair, "x\n"), old: true, want: Own},
		"a wrong author":                 {raw: copied, want: Own},
		"an old patch":                   {raw: copied, old: true, want: Unproven},
		"an old patch's co-author":       {raw: rawCommit(ivyPair, botPair, "x\n\n"+credit(rajPair)), old: true, want: Unproven},
		"an old patch that is claimed":   {raw: copied, origin: Origin{Proven: true}, old: true, want: Own},
		"an old patch under an alias":    {raw: rawCommit(alias, botPair, "x\n"), old: true, want: Own},
		"her earlier login":              {raw: rawCommit(Pair{"Ivy", "4242+old@users.noreply.github.com"}, botPair, "x\n"), old: true, want: Own},
		"a start commit":                 {raw: copied, origin: Origin{Standing: InStart}, want: Brought},
		"a source's commit":              {raw: copied, origin: Origin{Standing: InSource}, want: Brought},
		"another branch's commit":        {raw: copied, origin: Origin{Standing: Elsewhere}, want: NotInSource},
		"a claim on a published commit":  {raw: copied, origin: Origin{Standing: Elsewhere, Proven: true}, want: NotInSource},
		"a withdrawn commit":             {raw: copied, origin: Origin{Standing: Withdrawn}, want: NoLongerInBase},
		"an unvouched commit":            {raw: copied, origin: Origin{Standing: Unvouched}, want: NotKept},
		"a forgery":                      {raw: copied, origin: Origin{Standing: Forged}, match: of(hers, InStart, SamePatch), want: Forgery},
		"another run's recorded commit":  {raw: copied, origin: Origin{Standing: Unrewritten}, want: AwaitsRewrite},
		"a rebase":                       {raw: copied, match: of(hers, InStart, CleanMerge), old: true, want: Copied},
		"a rebase through a conflict":    {raw: copied, match: of(hers, InStart, InConflict), want: Copied},
		"an amendment":                   {raw: copied, match: of(hers, InStart, Amended), want: ChangedCopy},
		"a conflict of the run's making": {raw: copied, match: of(hers, InStart, Incomparable), want: ChangedCopy},
		"a reword":                       {raw: rawCommit(mayaPair, botPair, "Other\n"), match: of(hers, InStart, SamePatch), want: ChangedCopy},
		"a second copy":                  {raw: copied, match: second, want: SecondCopy},
		"a backport":                     {raw: copied, match: of(hers, InSource, CleanMerge), want: Copied},
		"a backport through a conflict":  {raw: copied, match: of(hers, InSource, InConflict), want: ConflictedCopy},
		"a pick from another branch":     {raw: copied, match: of(hers, Elsewhere, SamePatch), want: NotInSource},
		"a pick of a forgery":            {raw: copied, match: of(hers, Forged, SamePatch), want: Forgery},
		"a tool's line on her own":       {raw: rawCommit(ivyPair, botPair, message+"\n"+credit(rajPair)), match: of(ivys, InStart, Amended), old: true, want: Own},
		"a change to shared work":        {raw: rawCommit(ivyPair, botPair, message+"\n"+credit(mayaPair)), match: of(shared, InStart, Amended), want: ChangedCopy},
	} {
		rule := &Rule{Author: ivyPair, Bot: botPair, Aliases: []string{"ivy@acme.example"}, Began: time.Unix(400, 0)}
		if c.old {
			rule.Began = time.Unix(401, 0) // the commits are of second 100
		}
		assert.Equal(t, c.want, rule.Classify(Facts{Commit: parsed(t, c.raw), Origin: c.origin, Match: c.match}), name)
	}
}

func TestWhatAPushMayNotDrop(t *testing.T) {
	t.Parallel()
	hers := rawCommit(mayaPair, mayaPair, "Hers\n")
	ivys := rawCommit(ivyPair, botPair, "Ivy's\n")
	amended := rawCommit(ivyPair, mayaPair, "Ivy's\n")
	rule := ruleWith(t, hers, ivys, amended)
	pushed := Origin{Standing: InStart, PastTheDoor: true}
	copyOf := func(raw string, origin Origin, likeness Likeness) *Match {
		return &Match{Original: originalOf(t, raw), Origin: origin, Likeness: likeness}
	}
	rebased := func(raw string) string {
		return strings.Replace(raw, "committer "+mayaPair.String()+" 200", "committer "+botPair.String()+" 300", 1)
	}
	for name, c := range map[string]struct {
		raw    string
		origin Origin
		match  *Match
		want   bool
	}{
		"a colleague's start commit":        {hers, Origin{Standing: InStart}, nil, true},
		"the requester's start commit":      {ivys, Origin{Standing: InStart}, nil, false},
		"a colleague's amendment":           {amended, pushed, nil, true},
		"what nobody vouches for":           {amended, Origin{Standing: Unvouched, PastTheDoor: true}, nil, true},
		"a forgery":                         {hers, Origin{Standing: Forged, PastTheDoor: true}, nil, false},
		"what the base has dropped":         {hers, Origin{Standing: Withdrawn}, nil, false},
		"a merged commit that is elsewhere": {hers, Origin{Standing: Elsewhere, Place: "topic"}, nil, false},
		"a merged commit that is not":       {hers, Origin{Standing: Elsewhere}, nil, true},
		"the run's rebase of hers":          {rebased(hers), Origin{}, copyOf(hers, Origin{Standing: InStart}, InConflict), true},
		"the run's rebase of an amendment":  {rebased(amended), Origin{}, copyOf(amended, pushed, SamePatch), true},
		"the version before the amendment":  {ivys, Origin{}, copyOf(amended, pushed, Amended), false},
		"the run's backport":                {rebased(hers), Origin{}, copyOf(hers, Origin{Standing: InSource}, SamePatch), false},
		"the run's recorded commit":         {rebased(hers), Origin{Proven: true}, nil, false},
	} {
		assert.Equal(t, c.want, rule.Protects(Facts{Commit: parsed(t, c.raw), Origin: c.origin, Match: c.match}), name)
	}
}

func TestDropLiftsOneVersionAndLetsItsAuthorsBeCredited(t *testing.T) {
	t.Parallel()
	hers := rawCommit(mayaPair, mayaPair, "Hers\n")
	rule := ruleWith(t, hers)
	rule.Start.Drop = []Drop{{ID: parsed(t, hers).ID, Authors: []Pair{mayaPair}}}
	later := parsed(t, rawCommit(mayaPair, botPair, "Hers\n"))
	match := &Match{Original: originalOf(t, hers)}
	assert.True(t, rule.MayDrop(Facts{Commit: parsed(t, hers)}))
	assert.True(t, rule.MayDrop(Facts{Commit: later, Match: match}))
	assert.False(t, rule.MayDrop(Facts{Commit: later, Match: match, Origin: Origin{PastTheDoor: true}}))
	for line, passes := range map[string]bool{credit(mayaPair): true, credit(rajPair): false, "Acked-by: " + mayaPair.String(): false} {
		squash := parsed(t, rawCommit(ivyPair, botPair, "Squash\n\n"+line))
		assert.Equal(t, passes, !rule.Judge(HistoryOf(squash)).AtFault(), line)
	}
}

func TestBotIsKnownByTheIDInItsAddress(t *testing.T) {
	t.Parallel()
	copilot := Account{Login: "Copilot", ID: 198982749}
	for pair, want := range map[Pair]bool{
		{"copilot-swe-agent[bot]", "198982749+Copilot@users.noreply.github.com"}:   true,
		{"Copilot", "198982749+copilot-swe-agent[bot]@users.noreply.github.com"}:   true,
		{"copilot-swe-agent[bot]", "198982748+Copilot@users.noreply.github.com"}:   false,
		{"copilot-swe-agent[bot]", "198982749+Copilot@users.noreply.github.com.x"}: false,
		{"Maya", "198982749+Copilot@users.noreply.github.com"}:                     false,
	} {
		commit := parsed(t, rawCommit(pair, Pair{"GitHub", "noreply@github.com"}, "x\n"))
		assert.Equal(t, want, ruleWith(t).BotMayPush(commit, copilot, "users.noreply.github.com", nil), pair)
	}
	for domain, want := range map[string]bool{"users.noreply.github.com": false, "users.noreply.ghe.example": true} {
		commit := parsed(t, rawCommit(copilot.Pair(domain), Pair{"GitHub Enterprise", "git@ghe.example"}, "x\n"))
		assert.Equal(t, want, ruleWith(t).BotMayPush(commit, copilot, domain, nil), domain)
	}
}

func TestEveryHintHasOneShortCommandAtMost(t *testing.T) {
	t.Parallel()
	hers := rawCommit(mayaPair, mayaPair, "Hers\n")
	copied := parsed(t, rawCommit(mayaPair, botPair, "Hers\n"))
	for _, branch := range []Branch{"w", "a$(b)'c", "a`b", Branch(strings.Repeat("long/", 45))} {
		for standing := Unpublished; standing <= Unrewritten; standing++ {
			rule := &Rule{Author: ivyPair, Bot: botPair, Branch: branch, Began: time.Now()}
			origin := Origin{Standing: standing, Place: Source(branch)}
			j := rule.Judge(History{
				Tip: oid.ID{1}, WholeBranch: standing%2 == 0, Lost: []Facts{{Commit: parsed(t, rawCommit(rajPair, rajPair, "x\n"))}},
				Commits: []Facts{
					{Commit: parsed(t, hers), Origin: origin},
					{Commit: copied, Match: &Match{Original: originalOf(t, hers), Origin: origin, Likeness: Amended}},
				},
			})
			for _, hint := range append(j.Unmendable().Hints, j.WaysWithoutFix()...) {
				parts := strings.Split(hint, "`")
				require.Contains(t, []int{1, 3}, len(parts), hint)
				if len(parts) == 3 {
					assert.LessOrEqual(t, len(parts[1]), MaxCommandLength, hint)
					assert.Regexp(t, `^gitdoor-sandbox fix( --[a-z-]+)* 010000000000(:w|:'a\$\(b\)'\\''c')?$`, parts[1])
				}
			}
		}
	}
}
