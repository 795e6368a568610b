package policy

import (
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// Whose says why a commit is someone else's work.
type Whose int

// The ways in which someone else's work gets into a push.
const (
	PushedOutside   Whose = iota + 1 // a person pushed it to the branch
	CopiedOutside                    // it copies such a commit
	DroppedOutside                   // the push would drop such a commit
	BorrowedCommit                   // the base had it, and no longer has
	CopiedWithdrawn                  // it copies such a commit
	SecondCopy                       // its original, or another copy, is in the history too
	ChangedCopy                      // it copies a commit that the run may carry, but changes it
	PublishedCommit                  // upstream has it, but in no source of the run
	CopiedPublished                  // it copies such a commit
	PushedByBot                      // a bot pushed it, or its original, to the branch under another's name
)

// Other is a commit that the door will neither pass nor re-author.
type Other struct {
	*Commit
	Whose    Whose
	Original oid.ID // what it copies
}

// othersFinder tells other people's work from what is merely foreign, and adds it to a judgement.
type othersFinder struct {
	judgement *Judgement
	rule      *Rule
	history   History
	outside   Set
	withdrawn Set
	changed   map[oid.ID]oid.ID // for each copy that is not faithful, its original
}

func newOthersFinder(j *Judgement) *othersFinder {
	return &othersFinder{
		judgement: j,
		rule:      j.rule,
		history:   j.history,
		outside:   idsOf(j.history.Outside),
		withdrawn: idsOf(j.history.Withdrawn),
		changed:   map[oid.ID]oid.ID{},
	}
}

func idsOf(commits []*Commit) Set {
	ids := Set{}
	for _, c := range commits {
		ids[c.ID] = true
	}
	return ids
}

func (f *othersFinder) add(c *Commit, whose Whose, original oid.ID) {
	f.judgement.Others = append(f.judgement.Others, Other{c, whose, original})
}

// isSecondCopy reports whether the commit needs an original of the start state, and got none.
func (f *othersFinder) isSecondCopy(c *Commit) bool {
	return f.judgement.carries[c.ID] == nil && !f.rule.InStartState(c.ID) && f.rule.needsCarrying(c)
}

// checkSettled takes a commit that is upstream already. It becomes a second copy
// if the push brings its original back.
func (f *othersFinder) checkSettled(c *Commit) {
	if !f.isSecondCopy(c) {
		return
	}
	originals := f.rule.OriginalsOf(c)
	if i := slices.IndexFunc(originals, func(o *Original) bool { return f.history.Returned[o.ID] }); i >= 0 {
		f.add(c, SecondCopy, originals[i].ID)
	}
}

// check takes a commit that does not pass.
func (f *othersFinder) check(c *Commit) {
	published := f.history.Published[c.ID]
	original := published.Original.ID
	switch {
	case f.history.ByBot[c.ID] && !f.rule.RewriteOutside:
		f.add(c, PushedByBot, oid.ID{})
	case f.outside[c.ID] && !f.rule.RewriteOutside:
		f.add(c, PushedOutside, oid.ID{})
	case f.outside[c.ID]: // the policy asks for it to be re-authored
	case f.history.Borrowed[c.ID]:
		f.add(c, BorrowedCommit, oid.ID{})
	case original == c.ID:
		f.add(c, PublishedCommit, oid.ID{})
	case f.judgement.carries[c.ID] != nil: // it keeps its author, and the rest can be mended
	case !f.rule.NamesOthers(c): // mending it would take nobody's name off
	case !f.changed[c.ID].IsZero():
		f.add(c, ChangedCopy, f.changed[c.ID])
	case f.isSecondCopy(c):
		originals := f.rule.OriginalsOf(c)
		samePatch := slices.IndexFunc(originals, func(o *Original) bool { return o.Patch == c.Patch })
		f.add(c, SecondCopy, originals[max(0, samePatch)].ID)
	case !original.IsZero():
		f.checkCopy(c, published)
	}
}

// checkCopy takes a copy of a published commit that was paired with no original.
func (f *othersFinder) checkCopy(c *Commit, published Publication) {
	original := published.Original.ID
	switch {
	case f.outside[original] && f.rule.RewriteOutside:
	case !f.rule.takesNameOff(c, &published.Original):
	case f.rule.InStartState(original):
		f.add(c, ChangedCopy, original)
	case f.history.ByBot[original]:
		f.add(c, PushedByBot, original)
	case f.outside[original]:
		f.add(c, CopiedOutside, original)
	case f.withdrawn[original]:
		f.add(c, CopiedWithdrawn, original)
	case published.InSource && (published.Repeated || c.Copies(&published.Original)):
		f.add(c, SecondCopy, original)
	case published.InSource:
		f.add(c, ChangedCopy, original)
	default:
		f.add(c, CopiedPublished, original)
	}
}

// takesNameOff reports whether mending the copy could remove a name that its original has.
func (r *Rule) takesNameOff(c *Commit, original *Original) bool {
	if !r.Allows(c.Author) && r.Modes.Author != Observe {
		return true
	}
	return r.needsOriginal(c, original)
}

// checkDropped finds people's commits that the push drops, and of which it has no copy.
func (f *othersFinder) checkDropped() {
	if len(f.history.Outside) == 0 {
		return
	}
	copied := Set{}
	works := map[Work]bool{}
	patches := map[Digest]bool{}
	for _, c := range f.history.Commits {
		copied[f.history.Published[c.ID].Original.ID] = true
		works[c.work] = true
		patches[c.Patch] = c.Patch != ""
	}
	for _, c := range f.history.Outside {
		reauthored := f.rule.RewriteOutside && patches[c.Patch]
		survives := copied[c.ID] || works[c.work] || reauthored
		if f.history.Dropped[c.ID] && !survives && !f.history.ByBot[c.ID] {
			f.add(c, DroppedOutside, oid.ID{})
		}
	}
}

// gitHubCommitter makes the commits of GitHub's buttons and of its API.
var gitHubCommitter = Pair{"GitHub", "noreply@github.com"}

// BotMayPush reports whether a commit that a bot pushed past the door has only
// that bot's identities and the run's. A workflow that the sandbox has influenced
// can push too, under any name. original is the commit that it faithfully copies, or nil.
func (r *Rule) BotMayPush(c *Commit, bot Account, noreplyDomain string, original *Original) bool {
	isBots := func(p Pair) bool {
		name := p.Name == bot.Login || p.Name+"[bot]" == bot.Login
		address := p.Email == bot.Pair(noreplyDomain).Email || p.Email == bot.Login+"@"+noreplyDomain
		return name && address
	}
	for _, finding := range r.findings(c, original) {
		byGitHub := finding.Field == Committer && finding.Pair == gitHubCommitter
		if !isBots(finding.Pair) && !byGitHub {
			return false
		}
	}
	return c.Malformed == ""
}
