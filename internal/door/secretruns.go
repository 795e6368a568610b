package door

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/policy"
)

// guardedRuns answers the guard that stands before GitHub. The App has that guard from the
// start, and the services that are asked here are made later, since they need the App.
type guardedRuns struct{ *services }

func (s guardedRuns) SecretPolicy(ctx context.Context, id api.RunID) (secrets.Policy, error) {
	run, err := s.store.Run(ctx, id)
	if err != nil {
		return secrets.Policy{}, err
	}
	return secrets.Policy{Mode: s.repos.KnownPolicy(ctx, run.Repository()).Secrets, Allowed: run.AllowSecrets}, nil
}

func (s guardedRuns) AuditRequest(ctx context.Context, id api.RunID, found api.Content, refusal *policy.Refusal) error {
	run, err := s.store.Run(ctx, id)
	if err != nil {
		return err
	}
	record := run.Record(api.KindAPI)
	record.Action = api.ReadAction
	record.Content = found
	if refusal == nil {
		record.Verdict = found.Verdict()
		return s.store.AppendGiven(ctx, run, record)
	}
	record.Verdict = policy.Refused
	record.Outcome = api.NotForwarded
	record.Code = refusal.Code
	record.Reason = refusal.Reason
	return s.store.AppendRefusal(ctx, run, record)
}
