package allowance

import "time"

// How long a call may wait for its turn. One that would have to wait longer is refused at once.
const (
	patience = 2 * time.Minute
	// briefly is for git and the bot when GitHub itself takes no reads. Their callers have other ways on.
	briefly = 2500 * time.Millisecond
)

// rank is what a call must leave for those that come before it.
type rank struct {
	// reserve is the part of GitHub's hour that it leaves in the hour's last moment. It leaves
	// early more at the hour's start, and that is set free evenly as the hour goes by.
	reserve, early float64
	// pace is the part of each bucket that it leaves.
	pace float64
	// maxUnderWay is how many calls of all ranks may be under way with it. GitHub takes 100.
	maxUnderWay int
}

// The ranks, from first to last. docs/limits.md explains them.
var (
	gitRank   = rank{maxUnderWay: 90}
	botRank   = rank{reserve: 0.02, maxUnderWay: 80}
	ghRank    = rank{reserve: 0.05, early: 0.25, pace: 0.4, maxUnderWay: 60}
	heavyRank = rank{reserve: 0.15, early: 0.65, pace: 0.6, maxUnderWay: 40}
)

// A run is heavy, and goes down to the next rank beneath the bot's, once it has made so many counted
// calls in GitHub's hour. So a run that loops cannot take what the many that ask for little need.
const (
	heavyGitCalls = 300
	heavyGHCalls  = 100
	heavyWrites   = 20
)

// usage is what is counted towards being heavy.
type usage struct {
	Payer
	writes bool
}

func (u usage) heavyAt() int {
	switch {
	case u.spender == Git:
		return heavyGitCalls
	case u.writes:
		return heavyWrites
	}
	return heavyGHCalls
}

func (c call) usage() usage { return usage{c.Payer, c.writes} }

func rankOf(c call, spent, sent int) rank {
	isHeavy := spent >= c.usage().heavyAt() && !c.likelyFree
	switch {
	case c.resource == App || c.resource == Search: // each has only one kind of user
		return gitRank
	case c.spender == Bot:
		return botRank
	case c.spender == Git && !isHeavy:
		return gitRank
	case c.spender == GH && isHeavy:
		return heavyRank
	case c.spender == GH && !c.writes && sent >= heavyGHCalls:
		polling := ghRank
		polling.pace = heavyRank.pace // an unchanged answer is free, but takes from the buckets like any other
		return polling
	}
	return ghRank
}
