package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// Whose is a commit's one classification.
type Whose int

// The first three pass, if their names do. The others refuse a push in every mode, and are never re-authored.
const (
	Own     Whose = iota // the run made it, so a foreign name in it can be mended
	Brought              // it is someone's, and the run may bring it as it is
	Copied               // it is a faithful copy, and keeps its original's names

	ChangedCopy    // it copies a commit that the run may bring, but changes it
	ConflictedCopy // it copies a source's commit, through a conflict
	SecondCopy     // its original, or another copy, is in the history too
	NotInSource    // it or its original is Elsewhere
	NoLongerInBase // it or its original is Withdrawn
	NotKept        // it or its original is Unvouched
	Forgery        // it or its original is Forged
	AwaitsRewrite  // it is Unrewritten
	Unproven       // it has someone's name, and nothing shows that the run made it
)

// Passes reports whether a commit of this kind may be on the run's branch.
func (w Whose) Passes() bool { return w <= Copied }

// refusedFor classifies a commit that has, or whose original has, a standing which lets no run bring it.
var refusedFor = map[Standing]Whose{
	Elsewhere:   NotInSource,
	Withdrawn:   NoLongerInBase,
	Unvouched:   NotKept,
	Forged:      Forgery,
	Unrewritten: AwaitsRewrite,
}

// Classify says whose a commit is. One with somebody else's name is the run's only on proof.
func (r *Rule) Classify(f Facts) Whose {
	match := f.Match
	mayBeCopy := f.Standing == Unpublished || f.Standing == Elsewhere
	switch {
	case f.Standing == InStart || f.Standing == InSource:
		return Brought
	case mayBeCopy && r.IsFaithful(f.Commit, match) && !match.Second:
		return Copied
	case match != nil && match.Held && match.Second:
		return SecondCopy
	case !r.isAtFault(f.Commit):
		return Own
	case f.Standing != Unpublished:
		return refusedFor[f.Standing]
	case !r.NamesOthers(f.Commit) || f.Malformed != "": // nobody can say whose name that has, and it is refused for it
		return Own
	case match == nil || match.Standing == Unpublished:
		if r.IsFromRun(f.Commit) || f.Proven {
			return Own
		}
		return Unproven
	case !match.Held && !r.takesNameOff(f.Commit, match.Original):
		return Own
	case match.Standing != InStart && match.Standing != InSource:
		return refusedFor[match.Standing]
	case match.Second:
		return SecondCopy
	case match.Standing == InSource && match.Conflicts:
		return ConflictedCopy
	}
	return ChangedCopy
}

// ClockAllowance is how far a sandbox's clock may be behind the door's.
const ClockAllowance = 5 * time.Minute

// IsFromRun reports whether the commit's author date allows that the run made it.
func (r *Rule) IsFromRun(c *Commit) bool { return !c.AuthoredAt().Before(r.Began.Add(-ClockAllowance)) }

// IsFaithful reports whether a copy is still the work of an original that the run may bring. match may be nil.
func (r *Rule) IsFaithful(c *Commit, match *Match) bool {
	switch {
	case match == nil:
		return false
	case match.Standing == InStart && r.AnyPatch:
		return c.Copies(match.Original)
	case match.Standing == InStart:
		return r.Preserves(c, match.Original, match.Likeness)
	}
	return match.Standing == InSource && r.Preserves(c, match.Original, match.Likeness) && match.Likeness < InConflict
}

// Preserves reports whether a commit has the original's names, message and change, and no other change.
func (r *Rule) Preserves(c *Commit, original *Original, likeness Likeness) bool {
	allowed := InConflict
	if r.SamePatch {
		allowed = SamePatch
	}
	return likeness <= allowed && r.KeepsText(c, original)
}

// KeepsText reports whether a commit has the original's author, message and co-authors.
func (r *Rule) KeepsText(c *Commit, original *Original) bool {
	// Addresses are compared, since the original lists a name in each encoding that git may give it.
	named := map[string]bool{r.Author.Email: true, r.Bot.Email: true}
	for _, pair := range c.CoAuthors {
		named[Escape(pair.Email)] = true
	}
	dropsCoAuthor := slices.ContainsFunc(original.CoAuthors, func(pair Pair) bool { return !named[pair.Email] })
	return c.Copies(original) && !dropsCoAuthor
}

// Protects reports whether a push may take a commit off the branch only if a faithful copy stays.
// It leaves out the grant drop: see [Rule.MayDrop].
func (r *Rule) Protects(f Facts) bool {
	switch {
	case f.Standing == Forged:
		return false
	case f.PastTheDoor:
		return true
	case f.Standing == InStart:
		isOthers := !r.IsRequesters(f.Author) || r.HasCoAuthor(f.Commit)
		return r.WasOnBranch(f.ID) && isOthers
	case f.Standing == Elsewhere: // the run brought it, and now nothing else has it
		return f.Place == "" && !r.IsRequesters(f.Author)
	case f.Standing != Unpublished || f.Match == nil:
		return false
	}
	standsForOriginal := f.Match.Likeness <= InConflict || r.NamesOthers(f.Commit)
	original := *f.Commit
	original.ID = f.Match.Original.ID
	return f.Match.Standing == InStart && f.Copies(f.Match.Original) && standsForOriginal &&
		r.Protects(Facts{Commit: &original, Origin: f.Match.Origin})
}

// MayDrop reports whether the grant drop lists the commit, or the one that the run made it from.
func (r *Rule) MayDrop(f Facts) bool {
	r.prepare()
	isRunsCopy := f.Standing == Unpublished && !f.PastTheDoor && f.Match != nil
	return r.droppable[f.ID] || isRunsCopy && r.droppable[f.Match.Original.ID]
}

// IsRequesters reports whether a pair has the address of the requester, of one of their aliases, or of the bot.
func (r *Rule) IsRequesters(p Pair) bool {
	isAddress := func(address string) bool {
		return strings.EqualFold(address, p.Email) || conventions.SameAccount(address, p.Email)
	}
	return isAddress(r.Author.Email) || isAddress(r.Bot.Email) || slices.ContainsFunc(r.Aliases, isAddress)
}

// HasCoAuthor reports whether the commit credits somebody other than the requester, the bot and the listed tools.
func (r *Rule) HasCoAuthor(c *Commit) bool {
	return slices.ContainsFunc(c.CoAuthors, func(pair Pair) bool {
		return !r.IsRequesters(pair) && !matchCoAuthor(r.CoAuthors, pair)
	})
}

// isAtFault reports whether the commit, taken for the run's own, has anything that is not merely observed.
func (r *Rule) isAtFault(c *Commit) bool {
	return c.Malformed != "" || slices.ContainsFunc(r.findings(c, nil), func(f Finding) bool { return !f.Observed })
}

// NamesOthers reports whether mending the commit would take off a name that is not the requester's.
func (r *Rule) NamesOthers(c *Commit) bool { return r.countOthers(c, nil) > 0 }

func (r *Rule) countOthers(c *Commit, original *Original) int {
	count := 0
	for _, f := range r.findings(c, original) {
		if f.Field != Committer && !f.Observed && !r.IsRequesters(f.Pair) {
			count++
		}
	}
	return count
}

// takesNameOff reports whether mending the copy would remove someone whom its original names.
func (r *Rule) takesNameOff(c *Commit, original *Original) bool {
	if r.countOthers(c, original) < r.countOthers(c, nil) {
		return true
	}
	// A copy with another message inherits only its co-authors, but may have any of the original's trailers.
	return !c.Copies(original) && slices.ContainsFunc(c.Trailers, func(line TrailerLine) bool {
		return !r.allowsTrailer(line) && line.Key != CoAuthoredBy && !r.IsFromRun(c)
	})
}

// IsGitHubCommitter reports whether a pair is the one that makes the commits of GitHub's buttons and of its API.
func IsGitHubCommitter(p Pair, noreplyDomain string) bool {
	return conventions.IsWebCommitter(p.Name, p.Email, noreplyDomain)
}

// BotMayPush reports whether a commit that a bot pushed past the door has only
// that bot's identities and the run's. A workflow that the sandbox has influenced
// can push too, under any name. original is the commit that it faithfully copies, or nil.
func (r *Rule) BotMayPush(c *Commit, bot Account, noreplyDomain string, original *Original) bool {
	// GitHub goes by the id in the address. Copilot's agent has one login there, and another as its name.
	isBots := func(p Pair) bool {
		name := p.Name == bot.Login || conventions.BotLogin(p.Name) == bot.Login || conventions.IsBotLogin(p.Name)
		address := conventions.SameAccount(p.Email, bot.Pair(noreplyDomain).Email) || p.Email == bot.Login+"@"+noreplyDomain
		return name && address
	}
	for _, finding := range r.findings(c, original) {
		byGitHub := finding.Field == Committer && IsGitHubCommitter(finding.Pair, noreplyDomain)
		if !isBots(finding.Pair) && !byGitHub {
			return false
		}
	}
	return c.Malformed == ""
}
