package control

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// CheckAskerAnew asks GitHub whether whoever brought the run about still may. Each of the bot's calls that
// writes for a run, or lets it write more, meets this. [Service.CheckRun] then goes by the same answer.
func (s *Service) CheckAskerAnew(ctx context.Context, run *store.Run) error {
	who, act := Asker(run)
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: act, Run: run, Since: time.Now()})
}

// CheckApprover returns a refusal unless the person could still give the approval that is about to be used.
func (s *Service) CheckApprover(ctx context.Context, run *store.Run, who policy.Principal, since time.Time) error {
	if err := s.CheckFrozen(ctx, run.RepoID, who); err != nil {
		return err
	}
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: Approve, Run: run, Since: since})
}
