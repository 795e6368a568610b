package gh_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestGHWorksInAShallowCloneUntilSetupIsUndone(t *testing.T) {
	_, path := ghPath(t)
	path = strings.Replace(path, "=", "="+filepath.Dir(doortest.BuildSandboxTool(t))+":", 1)
	for _, door := range []string{"behind the relay", "on port 443"} {
		t.Run(door, func(t *testing.T) {
			w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
			env := []string{path}
			if door == "on port 443" {
				env = append(env, w.startOn443("policy: {api: write}")...)
			} else {
				w.Start("policy: {api: write}")
			}
			run := w.EmptySandbox(w.request(policy.Trusted))
			s := shell{run.With(env...)}
			const usersOwn = "github.com:\n  user: me\n  oauth_token: mine\n  users:\n    me:\n      oauth_token: mine\n"
			s.Write("../.config/gh/hosts.yml", usersOwn)
			s.Write("../.config/gh/config.yml", "version: \"1\"\n")
			s.prints(`git clone -q --depth=1 https://github.com/acme/api . && gitdoor-sandbox setup &&
				git switch -qc $GITDOOR_BRANCH && git commit -q --allow-empty -m Work && git push -qu origin HEAD &&
				gh pr create --draft --title Work --body Why`, "/pull/2")

			if door == "behind the relay" {
				lease, err := w.Bot.RenewRun(t.Context(), run.ID, api.Renew{RotateToken: true})
				assert.NoError(t, err)
				s.prints("GITDOOR_TOKEN="+lease.Token+" gitdoor-sandbox status; gh pr view 2 --json title", "Work")
			}
			s.prints(`socket=$(gh config get http_unix_socket) && gitdoor-sandbox setup --undo && ! test -e "$socket"`)
			assert.Equal(t, usersOwn, s.Shell("cat ~/.config/gh/hosts.yml"))
			assert.Empty(t, s.Shell("grep -r -e gdr_ -e gitdoor ~/.config; true"))
		})
	}
}
