package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/store"
)

// accounts looks up everyone whose name goes on commits. db is nil if there is no store.
func (r *report) accounts(ctx context.Context, cfg *config.Config, app *githubapp.App, db *store.Store) {
	bot, err := app.Bot(ctx)
	if err != nil {
		r.fail("committer", err.Error(), "users are looked up through an installation, so check that one is active")
		return // every binding would fail for the same reason
	}
	r.ok("committer", "%s", bot.Pair(cfg.GitHub.NoreplyDomain))

	const check = "bindings"
	before := len(*r)
	resolutions, err := bindings.Preview(ctx, db, app, cfg.Bindings)
	if err != nil {
		r.fail(check, "the door would not start: "+err.Error(), "correct the file's bindings")
	}
	for _, resolution := range resolutions {
		entry := resolution.Entry
		account := resolution.Account
		switch {
		case resolution.Err != nil:
			r.fail(check, fmt.Sprintf("the runs of %s would fail: %v", entry.Principal, resolution.Err),
				"correct that entry under bindings, or try again if GitHub gave no answer")
		case !strings.EqualFold(account.Login, entry.Login):
			r.warn(check,
				fmt.Sprintf("%s has the login %s, but means the account with id %d, which is %s",
					entry.Principal, entry.Login, account.ID, account.Login),
				"if that is the same person, write their new login; if not, give the right id")
		}
	}
	if len(*r) == before {
		r.ok(check, "%d in the file, and GitHub knows each as a person", len(resolutions))
	}
}
