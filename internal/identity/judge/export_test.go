package judge

import (
	"context"

	"github.com/gitdoor/gitdoor/policy"
)

// FastPath returns nil for an update that the fast path leaves to the general rule.
func (c *Case) FastPath(ctx context.Context, update policy.Update) (*policy.Judgement, error) {
	judgement, _, err := c.judgeUsualUpdate(ctx, update)
	return judgement, err
}

func (c *Case) GeneralRule(ctx context.Context, update policy.Update) (*policy.Judgement, error) {
	return c.judgeInFull(ctx, question{update: update, settled: c.Tip()})
}
