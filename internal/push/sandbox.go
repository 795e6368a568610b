package push

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// sandboxPush is a batch with a sender, who waits for it and is told how it goes.
type sandboxPush struct {
	*batch
	request Request

	sender context.Context
	// ignoreHangUp keeps the push going if its sender leaves. It returns false if they have left already.
	ignoreHangUp func() bool
}

func (pipeline *Pipeline) newSandboxPush(ctx context.Context, request Request) *sandboxPush {
	b := pipeline.newBatch(ctx, request.Run, request.Siblings)
	for i, update := range request.Updates {
		b.add(request.Targets[i], update, NewCommits)
	}
	return &sandboxPush{batch: b, request: request, sender: ctx}
}

// detach returns the push's own context. A sandbox that hangs up cancels it, but only until the verdict is stored.
func (s *sandboxPush) detach(ctx context.Context) context.Context {
	detached, cut := context.WithCancelCause(context.WithoutCancel(ctx))
	detached, cancel := context.WithTimeout(detached, s.limits.RequestTimeout)
	s.ignoreHangUp = context.AfterFunc(ctx, func() { cut(context.Cause(ctx)) })
	s.cleanups = append(s.cleanups, cancel, quota.OnAbort(ctx, cut))
	return detached
}

// causeOf returns why the push stopped. If it was cut, the error shows only what it was doing then.
func (s *sandboxPush) causeOf(err error) error {
	if explain.IsFailure(err) && errors.Is(err, context.Canceled) && s.sender.Err() != nil {
		err = explain.Unavailable("a connection broke off: the client hung up")
	}
	return explain.Interrupted(s.sender, err)
}

func (s *sandboxPush) queue(ctx context.Context) (context.Context, error) {
	defer s.pipeline.Metrics.Time(metrics.Queue)()
	return s.waitForSlot(ctx)
}

func (s *sandboxPush) receive(ctx context.Context) error {
	if err := s.openMirror(ctx); err != nil {
		return err
	}
	if s.mirror.Cold() {
		s.cleanups = append(s.cleanups, s.showFirstFetch())
	}
	if s.request.Pack == nil {
		return nil
	}
	defer s.pipeline.Metrics.Time(metrics.Resolve)()
	if err := s.receivePack(ctx, s.request.Pack); err != nil {
		return err
	}
	s.pipeline.Metrics.PackBytes.Observe(float64(s.quarantine.Pack.Size()))
	return nil
}

// lockBranches keeps every other push and rewrite off the branches, on all doors.
func (s *sandboxPush) lockBranches(ctx context.Context) (context.Context, error) {
	names := lists.Map(s.pushes, func(p *Push) policy.Branch { return p.Run.Branch })
	resume := quota.Waiting(ctx)
	locked, unlock, err := s.pipeline.Store.LockAllWithin(ctx, s.limits.QueueTimeout, s.repo().ID, names)
	resume()
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, unlock)
	return locked, nil
}

// readAgain reads the runs, and upstream's tips if they may have changed, since the upload and the locks took time.
func (s *sandboxPush) readAgain(ctx context.Context) error {
	for _, p := range s.pushes {
		if err := p.readRunAgain(ctx); err != nil {
			return p.blame(err)
		}
	}
	if time.Since(s.branches.At) > branchesTTL || slices.ContainsFunc(s.pushes, (*Push).needsTips) {
		if err := s.askUpstream(ctx); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.pushes, (*Push).isStale) {
		if err := quota.SpendUpstream(ctx, quota.StalePushCost); err != nil {
			return err
		}
	}
	return s.checkRefs(ctx)
}

func (p *Push) readRunAgain(ctx context.Context) error {
	current, err := p.pipeline.Store.Run(ctx, p.Run.ID)
	if err != nil {
		return err
	}
	if err := current.CheckToken(p.Run.TokenHash, time.Now()); err != nil {
		return err
	}
	if p.target.Child == nil {
		p.Run = current
		return nil
	}
	existing, err := p.target.Child.Check(ctx)
	if existing != nil {
		p.Run = existing
		p.target.Child = nil
	}
	p.tentative = existing == nil
	return err
}

// isStale reports whether the update's old id is not the tip that upstream listed.
func (p *Push) isStale() bool { return p.branches.Tips[p.Run.Branch] != p.Update.Old }

// needsTips reports whether upstream's last list will not do for this branch.
func (p *Push) needsTips() bool {
	_, knowsBase := p.branches.Tips[p.Run.Base]
	wasListed := p.Run.ID == p.target.Run.ID // or else another push has made the run since
	return !knowsBase || !wasListed || p.isStale()
}

// store stores the verdicts. From then on the push goes upstream, even if its sender leaves.
func (s *sandboxPush) store(ctx context.Context) error {
	if !s.ignoreHangUp() {
		return context.Canceled
	}
	defer s.pipeline.Metrics.Time(metrics.Store)()
	err := s.storeVerdicts(ctx, func(tx *store.Tx, p *Push) (api.Record, error) {
		record := p.describe(p.verdict, p.why, p.Update)
		seq, err := tx.AppendPending(p.Run, record)
		record.Seq = seq
		return record, err
	})
	if err != nil {
		return err
	}
	for _, p := range s.pushes {
		s.pipeline.Metrics.Push(p.record)
	}
	// Give back the call that listed the refs: the branch's lock already paces forwarded pushes.
	quota.RefundUpstream(ctx, 1)
	return nil
}

// send forwards the push, and counts and explains what upstream did not take.
func (s *sandboxPush) send(ctx context.Context) {
	defer s.pipeline.Metrics.Time(metrics.Forward)()
	for _, p := range s.pushes {
		if p.why != nil {
			s.warn(p.why)
		}
		for _, warning := range p.Warnings {
			s.warn(warning)
		}
	}
	s.forward(ctx, s.request.Quiet, s.request.Messages)
	for _, p := range s.pushes {
		answer := s.outcomes[p.Update.Ref]
		if answer.Err != nil {
			s.pipeline.Metrics.Unavailable.Inc(metrics.PushOperation)
		}
		if answer.ChangesWorkflow() {
			for _, hint := range p.workflowHints(ctx) {
				s.say("gitdoor: hint: " + hint)
			}
		}
	}
}

func (s *sandboxPush) warn(warning *policy.Refusal) {
	s.say(warning.Lines("warning: " + string(warning.Code))...)
}

func (s *sandboxPush) say(lines ...string) {
	_, _ = io.WriteString(s.request.Messages, strings.Join(lines, "\n")+"\n") // a failed write must not stop the push
}
