package auditpage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	// A commit's story is read from this many of its first records, and as many of its last.
	recordsAtEachEnd = 15
	// A prefix of 7 digits can stand for more than one commit.
	maxStories = 5
)

// commitStory is what the log knows of one commit.
type commitStory struct {
	ID oid.ID
	// Origin is the record that took the commit upstream, or else the first that names it.
	Origin      entry
	Author      policy.Pair // escaped; zero if no record says
	Identities  excerpt[identity]
	PullRequest pullRequest
	Fate        step
	Steps       []step
	MoreSteps   bool      // lie between the first and the last
	OnGitHub    *onGitHub // nil unless the door looks for this commit
}

// step is what one record says of a commit.
type step struct {
	Entry entry
	Words string
	Other oid.ID // the commit that follows the words, if any
	stage stage
}

// stage orders steps by how much they settle: a commit's fate is its furthest step.
type stage int

const (
	named stage = iota
	stopped
	replaced
	inDoubt
	upstream
	rewritten
	escaped
)

// Tone is the class that gives the step its colour.
func (s step) Tone() string {
	if s.stage == upstream || s.stage == rewritten {
		return "" // The record's verdict may be about its other commits.
	}
	return s.Entry.Tone()
}

// commitStories tells the story of each commit whose id starts with the prefix.
func (s *site) commitStories(ctx context.Context, prefix string) (excerpt[commitStory], error) {
	var stories excerpt[commitStory]
	filter := api.AuditFilter{Commit: prefix, Limit: recordsAtEachEnd}
	records, err := s.firstAndLast(ctx, filter)
	if err != nil {
		return stories, err
	}
	entries, err := s.newEntries(ctx, records, filter, maxItemsInList)
	if err != nil {
		return stories, err
	}
	var ids []oid.ID
	entriesOf := map[oid.ID][]entry{}
	for _, e := range entries {
		matching := keep(search.CommitsOf(&e.Record), func(id oid.ID) bool { return matchesCommit(filter, id) })
		for _, id := range distinct(matching) {
			ids = append(ids, id)
			entriesOf[id] = append(entriesOf[id], e)
		}
	}
	told := firstN(maxStories, distinct(ids))
	stories.More = told.More
	stories.Total = told.Total
	for _, id := range told.Shown {
		story := newCommitStory(id, entriesOf[id])
		story.MoreSteps = len(records) == 2*recordsAtEachEnd
		if err := s.addRunToStory(ctx, &story); err != nil {
			return stories, err
		}
		stories.Shown = append(stories.Shown, story)
	}
	return stories, nil
}

// firstAndLast returns the first and the last page of a filter's records, oldest first.
func (s *site) firstAndLast(ctx context.Context, filter api.AuditFilter) ([]api.Record, error) {
	last, err := s.store.Audit(ctx, filter)
	if err != nil {
		return nil, err
	}
	slices.Reverse(last.Records)
	if last.NextCursor == "" {
		return last.Records, nil
	}
	filter.After = new(api.Seq(0))
	first, err := s.store.Audit(ctx, filter)
	earlier := keep(first.Records, func(r api.Record) bool { return r.Seq < last.Records[0].Seq })
	return append(earlier, last.Records...), err
}

func newCommitStory(id oid.ID, entries []entry) commitStory {
	story := commitStory{ID: id, Origin: entries[0]}
	var findings []policy.Finding
	for _, e := range entries {
		step := stepOf(e, id)
		story.Steps = append(story.Steps, step)
		if step.stage == upstream && story.Fate.stage < upstream {
			story.Origin = e
		}
		if step.stage >= story.Fate.stage {
			story.Fate = step
		}
		story.Author = cmp.Or(story.Author, authorOf(e.Record, id))
		findings = append(findings, keep(e.Findings, func(f policy.Finding) bool { return f.Commit == id })...)
	}
	story.Identities = firstN(maxItemsInTimeline, groupByIdentity(story.Origin.Record, findings, 0))
	return story
}

func (s *site) addRunToStory(ctx context.Context, story *commitStory) error {
	run, err := s.store.Run(ctx, story.Origin.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil // The run was refused, or has been pruned.
	}
	if err != nil {
		return err
	}
	story.PullRequest, err = s.pullRequestOf(ctx, run, story.Origin.Seq)
	if err != nil {
		return err
	}
	found, err := s.onGitHub(ctx, run.RepoID, isSightingOf(story.ID))
	if err != nil {
		return err
	}
	wasLetThrough := story.Identities.Total > 0 && story.Fate.stage >= inDoubt
	if wasLetThrough || found.Rows.Total > 0 {
		story.OnGitHub = &found
	}
	awaiting, err := s.store.AwaitingRewrite(ctx, run.ID)
	if story.Fate.stage == upstream && slices.Contains(awaiting, story.ID) {
		story.Fate = step{Entry: story.Origin, Words: "Pushed with a foreign identity, and not rewritten yet"}
	}
	return err
}

func stepOf(e entry, id oid.ID) step {
	for _, move := range e.Rewritten {
		if move.Old == id {
			return stepOfOld(e, move.New)
		}
		if move.New == id {
			return stepOfNew(e, move.Old)
		}
	}
	for _, carried := range e.Carried {
		if carried.Original == id && e.Kind == api.KindPush && e.TookEffect() {
			return step{e, "Carried over, with its author, as", carried.Commit, replaced}
		}
		if carried.Original == id {
			return step{e, e.Label() + ", with its copy", carried.Commit, named}
		}
	}
	s := step{Entry: e, Words: e.Label()}
	inCommit := func(f policy.SecretFinding) bool { return f.Commit == id }
	switch {
	case e.Kind == api.KindPush && e.TookEffect() && slices.ContainsFunc(e.Content.Secrets, inCommit):
		s.Words = "Pushed with a secret in it, and GitHub took it"
		s.stage = upstream
	case e.Kind == api.KindPush && e.TookEffect():
		s.Words = "Pushed, and GitHub took it"
		s.stage = upstream
	case e.Kind == api.KindPush && e.Outcome == api.Unknown:
		s.stage = inDoubt
	case e.Kind == api.KindPush && e.Verdict == policy.Refused:
		s.Words = "Refused: the door did not forward this push"
		s.stage = stopped
	case e.Kind == api.KindPush:
		s.stage = stopped
	case e.Removed():
		s.Words = "Checked, and left as it was"
	case e.Action == "kept":
		s.Words = "Pushed past the door, and kept"
		s.stage = upstream
	case e.Action == "escaped":
		s.Words = "Escaped: merged with a foreign identity, where no rewrite can reach it"
		s.stage = escaped
	}
	return s
}

// stepOfOld is the step of a commit that a rewrite or a fix set out to replace.
func stepOfOld(e entry, replacement oid.ID) step {
	switch {
	case e.Kind == api.KindFix:
		return step{e, "Replaced in the sandbox by", replacement, replaced}
	case e.TookEffect():
		return step{e, "Rewritten as", replacement, rewritten}
	}
	return step{Entry: e, Words: e.Label()}
}

// stepOfNew is the step of a commit that a rewrite or a fix made.
func stepOfNew(e entry, original oid.ID) step {
	switch {
	case e.Kind == api.KindFix:
		return step{e, "Made in the sandbox, in place of", original, named}
	case e.TookEffect():
		return step{e, "Pushed by the door's rewrite, in place of", original, upstream}
	}
	return step{e, e.Label() + ". It was to replace", original, stopped}
}

// authorOf returns a commit's author, or the zero pair if the record does not say.
func authorOf(r api.Record, id oid.ID) policy.Pair {
	judged := id
	for _, move := range r.Rewritten {
		if move.New == id {
			judged = move.Old
		}
	}
	for _, f := range r.Findings {
		if f.Commit != judged || f.Field != policy.Author {
			continue
		}
		if judged != id {
			return r.Author.Escaped() // It was made to put the expected author in this one's place.
		}
		return f.Pair
	}
	for _, other := range r.OtherAuthors {
		if other.Commit == judged {
			return other.Pair
		}
	}
	if r.OtherAuthors != nil && slices.Contains(r.Commits, judged) {
		return r.Author.Escaped()
	}
	return policy.Pair{}
}
