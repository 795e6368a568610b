package rewrite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// send takes the rebuilt commits down a push's own path: quarantined, judged,
// their intent stored, and only then forwarded.
func (a *attempt) send(ctx context.Context, c *judge.Case, m *mirror.Mirror, plan Plan) error {
	q, err := m.Receive(ctx, bytes.NewReader(plan.Pack))
	if err != nil {
		return err
	}
	defer q.Close()
	if err := c.Admit(ctx, q, plan.Tip); err != nil {
		return err
	}
	if again, err := c.Whole(ctx, plan.Tip); err != nil {
		return err
	} else if _, refusal := again.Decide(policy.Modes{}, a.Run.Branch, a.Run.Base); refusal != nil {
		return fmt.Errorf("the rebuilt commits do not pass: %w", refusal)
	}

	update := policy.Update{Ref: a.Run.Branch.Ref(), Old: plan.OldTip, New: plan.Tip}
	record := a.record(policy.Accepted)
	record.Refs, record.Outcome = []policy.Update{update}, api.Unknown
	for _, r := range plan.Rewritten {
		record.Rewritten = append(record.Rewritten, api.Move{Old: r.Old, New: r.New})
	}
	var seq api.Seq
	err = a.Store.Update(ctx, func(tx *store.Tx) (err error) {
		seq, err = tx.Append(record)
		return errors.Join(err, c.Save(tx))
	})
	if a.stored = err == nil; err != nil {
		return err
	}

	var said bytes.Buffer
	result := a.Relay.Send(ctx, seq, a.Run.Repository(), upstream.Push{Update: update, Quiet: true, Text: &said}, q)
	if result.Err != nil {
		return fmt.Errorf("push the rewritten branch: %w", result.Err)
	}
	if result.Outcome == api.Applied {
		a.Metrics.Foreign(metrics.RewrittenIdentity, record.Findings)
	}
	now, err := a.Upstream.Branches(ctx, a.Run.Repository(), a.Run.Branch)
	switch tip := now.Tips[a.Run.Branch]; {
	case err != nil:
		return fmt.Errorf("verify the rewritten branch: %w", err)
	case tip == update.New:
		return a.Store.Update(ctx, func(tx *store.Tx) error { return tx.ClearRecorded(a.Run.ID) })
	case tip == update.Old && result.Outcome == api.UpstreamRefused:
		words := policy.Escape(strings.Join(strings.Fields(said.String()), " "))
		return api.Errorf(http.StatusConflict, api.UpstreamRefusal, "upstream refused the rewritten branch: %s. %.2000s", result.Reason, words)
	}
	return errMoved
}
