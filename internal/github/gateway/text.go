package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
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
	rules, err := c.Repos.Policy(ctx, c.run.Repository())
	if err != nil {
		return err
	}
	p.allowed = secrets.Policy{Mode: rules.Secrets, Allowed: c.run.AllowSecrets}
	// The body comes first, so that a finding's line is the body's own.
	p.found, err = c.Secrets.CheckText(ctx, p.allowed, strings.Join(slices.Concat(prose, names), "\n"))
	return err
}

// attributed puts the door's line of who asked above a body.
func (c *call) attributed(ctx context.Context, body string) string {
	line := attribution.Line{
		Requester:   policy.Person{Principal: c.run.Requester, Name: c.run.RequesterName},
		TriggeredBy: c.run.TriggeredBy,
		Steerers:    c.run.Steerers,
	}
	// The login is asked for by id, since a stranger may have taken the old one. Without it, nobody is mentioned.
	if c.run.Account.ID != 0 {
		user, _ := c.App.UserByID(ctx, c.run.Account.ID)
		line.Login = user.Login
	}
	return line.Apply(body)
}
