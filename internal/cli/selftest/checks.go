package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Name is the name of a check.
type Name string

// check is one thing that the door assumes of GitHub.
type check struct {
	name       Name
	needs      Name // an earlier check that must have passed
	assumption string
	// run returns an error to fail, or a skip. To write to GitHub it uses
	// session.newBranch, whose branches the cleanup removes.
	run func(*session, context.Context) (finding, error)
}

// checks run in this order. The token's must come before any other use of a write
// token, and the activity's straight after the push whose lag it measures.
var checks = []check{
	{"fresh-token", "", "A new token works within the door's retries", (*session).checkFreshToken},
	{"clone-v2", "", "A clone works in protocol version 2", (*session).checkCloneV2},
	{"clone-v0", "", "A clone works in protocol version 0", (*session).checkCloneV0},
	{"push", "", "A push creates a branch, which GitHub lists at once", (*session).checkPush},
	{"activity", "push", "The activity API says that the bot pushed", (*session).checkActivity},
	{"author", "push", "A commit's author links to the requester's account", (*session).checkAuthor},
	{"committer", "push", "A commit's committer links to the bot's account", (*session).checkCommitter},
	{"shallow-clone", "push", "A shallow clone is shallow, and can be deepened", (*session).checkShallowClone},
	{"partial-clone", "push", "A partial clone lacks blobs, and can fetch them", (*session).checkPartialClone},
	{"stale-lease", "push", "GitHub refuses a push whose old id is not the tip", (*session).checkStaleLease},
	{"rewrite", "push", "GitHub takes the rewrite's force push", (*session).checkRewrite},
	{"draft", "push", "The App can open a draft pull request", (*session).checkDraft},
	{"assignee", "draft", "The requester becomes the pull request's assignee", (*session).checkAssignee},
	{"ready", "draft", "The App can mark a draft ready for review", (*session).checkReady},
	{"back-to-draft", "ready", "The App can make a pull request a draft again", (*session).checkBackToDraft},
	{"head-sha", "draft", "A pull request's head.sha follows a push within 10 s", (*session).checkHeadSHA},
	{"gh-rest", "draft", "REST serves a repository by its id", (*session).checkGHREST},
	{"gh-graphql", "draft", "GraphQL says which repository an object is in", (*session).checkGHGraphQL},
	{"gh-comment", "draft", "A token with only pull_requests:write can comment", (*session).checkGHComment},
	{"gh", "back-to-draft", "Your gh can view, check, comment on and ready a pull request", (*session).checkRealGH},
	{"gh-archive", "push", "An archive's redirect can be followed with no token", (*session).checkGHArchive},
	{"lfs", "push", "An LFS object comes back as it was uploaded", (*session).checkLFS},
	{"verified", "push", "GitHub shows a commit that the door signed as Verified", (*session).checkVerified},
}

// Names returns the names of all checks, in the order in which they run.
func Names() []Name {
	var names []Name
	for _, c := range checks {
		names = append(names, c.name)
	}
	return names
}

// ParseName returns the check with this name, in any letter case.
func ParseName(text string) (Name, error) {
	var known []string
	for _, c := range checks {
		if strings.EqualFold(text, string(c.name)) {
			return c.name, nil
		}
		known = append(known, string(c.name))
	}
	return "", fmt.Errorf("there is no such check; choose from %s", strings.Join(known, ", "))
}

// selected returns the named checks and all that they need, or every check if none is named.
func selected(only []Name) []check {
	if len(only) == 0 {
		return checks
	}
	wanted := slices.Clone(only)
	for _, c := range slices.Backward(checks) {
		if slices.Contains(wanted, c.name) {
			wanted = append(wanted, c.needs)
		}
	}
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !slices.Contains(wanted, c.name) })
}

// finding is what a check saw.
type finding struct {
	text string
	lag  *time.Duration // nil if the check measures none
}

func foundf(format string, args ...any) finding { return finding{text: fmt.Sprintf(format, args...)} }

func (f finding) withLag(lag time.Duration) finding {
	f.lag = &lag
	return f
}

func (f finding) lagMilliseconds() *int64 {
	if f.lag == nil {
		return nil
	}
	return new(f.lag.Milliseconds())
}

// skip is why a check cannot be made here.
type skip string

func (s skip) Error() string { return string(s) }

// notYet is what GitHub shows in place of a change that it may still show.
type notYet string

func (n notYet) Error() string { return string(n) }

func notYetf(format string, args ...any) error { return notYet(fmt.Sprintf(format, args...)) }

// await calls look until it returns anything but a notYet, for up to MaxLag after
// the change. The lag is the time from the change until the last call began, or
// zero if that was the first.
func (s *session) await(ctx context.Context, changedAt time.Time, look func() error) (time.Duration, error) {
	var lag time.Duration
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := look()
		if _, waiting := errors.AsType[notYet](err); !waiting {
			return lag, err
		}
		if lag >= s.MaxLag {
			return lag, fmt.Errorf("after %s, %w", s.MaxLag, err)
		}
		if err := sleep(ctx, pause); err != nil {
			return lag, err
		}
		lag = time.Since(changedAt)
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
