package githubapp

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// maxActivityPages bounds what one question about a busy branch spends from the rate limit.
const maxActivityPages = 3

// Activity is one move of a branch, and who made it.
type Activity struct {
	Before     oid.ID // zero if the branch was created
	After      oid.ID // zero if the branch was deleted
	Time       time.Time
	Actor      policy.Account // zero if GitHub names nobody
	ActorIsBot bool
}

// Activity returns the latest moves of a branch, newest first, and at most 300.
// GitHub may list a push some time after it has taken it.
func (a *App) Activity(ctx context.Context, repo policy.Repo, branch policy.Branch) ([]Activity, error) {
	var activities []Activity
	query := url.Values{"ref": {string(branch.Ref())}, "per_page": {"100"}}
	for range maxActivityPages {
		var page []activityJSON
		resp, err := a.getInRepo(ctx, repo, "/activity?"+query.Encode(), &page)
		if err != nil {
			return nil, fmt.Errorf("read who pushed to %s in %s: %w", branch, repo.Name, err)
		}
		for _, entry := range page {
			if entry.Ref == branch.Ref() { // GitHub ignores a filter that it cannot read
				activities = append(activities, entry.activity())
			}
		}
		if resp.After == "" {
			break
		}
		query.Set("after", resp.After)
	}
	return activities, nil
}

type activityJSON struct {
	Ref           policy.Ref
	Before, After oid.ID
	Timestamp     time.Time
	Actor         *User
}

func (entry activityJSON) activity() Activity {
	activity := Activity{Before: entry.Before, After: entry.After, Time: entry.Timestamp}
	if entry.Actor == nil || !entry.Actor.valid() {
		return activity
	}
	activity.Actor = entry.Actor.Account
	// Whatever is not plainly a person gets the lesser trust of a bot.
	activity.ActorIsBot = entry.Actor.Type != "User"
	return activity
}
