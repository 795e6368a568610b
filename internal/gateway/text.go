package gateway

import (
	"context"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	maxTextRunes = 64_000 // GitHub takes 65,536, and the door adds its line
	maxNames     = 100    // of labels, people or ids in one call
	maxNameBytes = 200    // above GitHub's own limits
)

// checkTexts sees all the text that a sandbox writes, before any of it is stored or sent.
func (c *call) checkTexts(_ context.Context, change api.Change) error {
	names := slices.Concat(change.Labels, change.Users, change.Teams, []string{change.StateReason})
	isLong := func(name string) bool { return len(name) > maxNameBytes }
	if len(names) > maxNames || slices.ContainsFunc(names, isLong) {
		return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
			"a call takes fewer than %d labels or people, of up to %d bytes each; send fewer", maxNames, maxNameBytes)
	}
	for _, text := range []*string{change.Title, change.Body} {
		if text != nil && utf8.RuneCountInString(*text) > maxTextRunes {
			return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
				"the text is over %d characters; shorten it", maxTextRunes)
		}
	}
	return nil
}

// attributed puts the door's line of who asked above a body.
func (c *call) attributed(ctx context.Context, body string) string {
	line := policy.Attribution{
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
