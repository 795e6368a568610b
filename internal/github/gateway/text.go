package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/strangers"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/attribution"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	maxTextRunes = 64_000 // GitHub takes 65,536, and the door adds its line
	maxNames     = 100    // of labels, people or ids in one call
	maxNameBytes = 200    // above GitHub's own limits
)

var errTooManyNames = api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
	"a call takes up to %d labels or people, of up to %d bytes each; send fewer", maxNames, maxNameBytes)

// checkTexts sees all the text that a sandbox writes, before any of it is stored or sent.
// It notes in the plan the secrets that it found, also with an error.
func (c *call) checkTexts(ctx context.Context, p *plan, changes []api.Change) error {
	var names, prose []string
	for _, change := range changes {
		names = slices.Concat(names, change.Labels, change.Users, change.Teams)
		for _, text := range []*string{change.Body, change.Title} {
			if text != nil {
				prose = append(prose, *text)
			}
		}
		for _, comment := range change.Lines {
			prose = append(prose, comment.Body, comment.Path, comment.Side+comment.StartSide+comment.SubjectType)
		}
		if change.StateReason != "" {
			names = append(names, change.StateReason)
		}
	}
	if len(names) > maxNames || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxNameBytes }) {
		return errTooManyNames
	}
	if slices.ContainsFunc(prose, func(text string) bool { return utf8.RuneCountInString(text) > maxTextRunes }) {
		return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
			"the text is over %d characters; shorten it", maxTextRunes)
	}
	if slices.ContainsFunc(prose, policy.HoldsNote) {
		return api.Deniedf("this holds the door's note in place of words that were left out, and would replace or " +
			"misquote them; write it without the note, or ask the bot to grant admit for that item")
	}
	rules, err := c.Repos.Policy(ctx, c.run.Repository())
	if err != nil {
		return err
	}
	p.allowed = secrets.Policy{Mode: rules.Secrets, Allowed: c.run.AllowSecrets}
	// The body comes first, so that a finding's line is the body's own.
	p.found, err = c.Secrets.CheckText(ctx, p.allowed, strings.Join(slices.Concat(prose, names), "\n"))
	return err
}

// checkEditIsSighted refuses to replace a body that the run was shown as empty, with no note to warn it.
func (c *call) checkEditIsSighted(ctx context.Context, p *plan) error {
	replacesBody := func(change api.Change) bool { return change.Operation == api.EditIssue && change.Body != nil }
	if !slices.ContainsFunc(p.changes, replacesBody) {
		return nil
	}
	body, _ := p.subject.raw["body"].(string)
	text := writtenBy(p.subject.raw)
	text.In = map[string]any{"body": body}
	text.Key = "body"
	if err := c.Runs.Strangers.Filter(ctx, c.placeOf(c.ownRepo()), []strangers.Text{*text}); err != nil {
		return err
	}
	if body != "" && text.In["body"] == "" {
		return api.Deniedf("the body of #%d was left out of what this run reads, and an edit would lose it; "+
			"comment instead, or ask the bot to grant admit for it", p.subject.Number)
	}
	return nil
}

// attributed returns a change with the door's line of who asked above each body.
func (c *call) attributed(ctx context.Context, about subject, change api.Change) api.Change {
	asked := change
	isListedByBody := change.Operation == api.CreateIssue || change.Operation == api.CommentAsReview
	if change.Body == nil && isListedByBody {
		change.Body = new("")
	}
	if change.Body == nil && change.Lines == nil {
		return change
	}
	line := attribution.Line{
		Requester:   policy.Person{Principal: c.run.Requester, Name: c.run.RequesterName},
		TriggeredBy: c.run.TriggeredBy,
		Steerers:    c.run.Steerers,
	}
	if listingOf[change.Operation] != "" {
		line.Write = c.digestOf(asked)
	}
	if change.Operation == api.EditIssue { // its maker may still be looking for it
		before, _ := about.raw["body"].(string)
		line.Write = attribution.WriteOf(before)
	}
	// The login is asked for by id, since a stranger may have taken the old one. Without it, nobody is mentioned.
	if c.run.Account.ID != 0 {
		user, _ := c.App.UserByID(ctx, c.run.Account.ID)
		line.Login = user.Login
	}
	if change.Body != nil {
		change.Body = new(line.Apply(*change.Body))
	}
	change.Lines = slices.Clone(change.Lines)
	for i, comment := range change.Lines {
		change.Lines[i].Body = line.Apply(comment.Body)
	}
	return change
}
