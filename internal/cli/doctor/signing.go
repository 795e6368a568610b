package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/push/signing"
)

// signing checks that the machine user has the door's key, which is what makes a commit Verified.
func (r *report) signing(ctx context.Context, cfg *config.Config, app *githubapp.App) {
	const check = "signing"
	settings := cfg.Signing
	if !settings.Enabled() {
		return
	}
	key, err := signing.LoadKey(settings.KeyFile)
	if err != nil {
		r.fail(check, err.Error(), "the door would not start; give it an Ed25519 key with no passphrase")
		return
	}
	if file, err := os.Stat(settings.KeyFile); err == nil && file.Mode().Perm()&0o004 != 0 {
		r.warn(check, "every user of this machine can read the key, and so sign as "+settings.Login,
			"chmod 600 "+settings.KeyFile)
	}
	account, err := signing.FindAccount(ctx, app, settings.Login)
	if err != nil {
		r.fail(check, err.Error(), "no run can be created; correct signing.login, or try again if GitHub gave no answer")
		return
	}
	keys, err := app.SigningKeys(ctx, account.Login)
	isOurs := func(listed string) bool { return strings.HasPrefix(listed, key.Public()) }
	switch {
	case err != nil:
		r.warn(check, err.Error(), "check by hand that the account has this as a signing key: "+key.Public())
	case !slices.ContainsFunc(keys, isOurs):
		r.fail(check, fmt.Sprintf("%s does not have this key for signing, so commits would be Unverified", account.Login),
			`as that user, add it under Settings, SSH and GPG keys, with the type "Signing Key": `+key.Public())
	default:
		r.ok(check, "%s commits in the bot's place, and has this key", account.Pair(cfg.GitHub.NoreplyDomain))
	}
}
