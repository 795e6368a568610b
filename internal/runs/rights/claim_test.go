package rights

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

type gitHub struct {
	role  string
	err   error
	asked int
}

func (g *gitHub) RoleOf(context.Context, policy.Repo, policy.Account) (string, error) {
	g.asked++
	return g.role, g.err
}

func TestPermissionThatIsTakenAwayStopsTheRunWithinFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		github := &gitHub{role: "write"}
		s := New(Options{App: github})
		run := &store.Run{Run: api.Run{Requester: "slack:UIVY", Access: api.Write, RepoID: 1}}
		run.Account = policy.Account{Login: "ivy", ID: 1}
		check := func() error {
			return s.checkNeeds(t.Context(), Claim{Who: run.Requester, Act: Ask, Run: run}, config.NeedsPermission, run.Repo)
		}
		assert.NoError(t, check())
		github.role = "read"
		taken := time.Now()
		for check() == nil {
			time.Sleep(time.Second)
		}
		assert.Less(t, time.Since(taken), 5*time.Minute)
		assert.Equal(t, api.CallerRefused, api.CodeOf(check()))
		assert.Equal(t, 2, github.asked)

		github.role = "maintain"
		time.Sleep(deniedTTL)
		assert.NoError(t, check())

		github.err = errors.New("GitHub is down")
		time.Sleep(allowedTTL)
		assert.Equal(t, policy.Unavailable, api.CodeOf(check()))
		assert.Error(t, check())
	})
}
