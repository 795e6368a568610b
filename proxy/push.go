package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// pushing is one push on its way through the door.
type pushing struct {
	*Proxy
	access
	request  *http.Request
	reply    *reply
	body     *gitwire.Reader
	record   api.Record
	branches upstream.Branches
	// perRef holds the refs' own refusals, if any ref is refused.
	perRef map[policy.Ref]*policy.Refusal
}

func (p *Proxy) push(w http.ResponseWriter, r *http.Request) {
	a, denied := p.authorize(r)
	if a.run == nil && api.CodeOf(denied) != policy.Unavailable {
		sayInText(w, p.problem(w, r, denied))
		return
	}
	w.Header().Set("Content-Type", gitwire.ReceivePack.ContentType("result"))
	w.Header().Set("Cache-Control", "no-store")
	push := &pushing{Proxy: p, access: a, request: r, reply: &reply{w: w}, record: pushRecord(a.run)}
	defer push.reply.stop()
	r.Body = push.reply.keepAliveAfter(r.Body, min(5*time.Second, p.Config.Limits.StallTimeout/4))

	err := push.readCommands()
	switch {
	case err == nil && len(push.reply.push.Updates) == 0: // git's probe before a large push
	case denied != nil:
		push.refuse(denied)
	case err != nil:
		push.refuse(err)
	default:
		if err := push.serve(); err != nil {
			push.refuse(err)
		}
	}
}

func pushRecord(run *store.Run) api.Record {
	if run == nil { // the database could not say whose token it is
		return api.Record{Kind: api.KindPush}
	}
	return judge.Record(api.KindPush, run)
}

func (p *pushing) readCommands() error {
	body, err := requestBody(p.request)
	if err != nil {
		return badRequest(err)
	}
	p.body = gitwire.NewReader(body)
	commands, err := gitwire.ReadPush(p.body, p.Config.Limits.MaxCommands)
	p.reply.mu.Lock()
	p.reply.push = commands
	p.reply.mu.Unlock()
	for _, u := range commands.Updates {
		u.Ref = policy.Ref(policy.Escape(string(u.Ref)))
		p.record.Refs = append(p.record.Refs, u)
	}
	if errors.Is(err, gitwire.ErrTooManyCommands) {
		return &packfile.LimitError{Limit: "max_commands", Max: int64(p.Config.Limits.MaxCommands)}
	} else if err != nil {
		return badRequest(err)
	}
	return nil
}

// serve answers the push if it is forwarded, and else returns why not.
func (p *pushing) serve() (err error) {
	ctx, keep, cancel := detach(p.request, p.Config.Limits.RequestTimeout)
	defer cancel()
	if !p.mayWrite() {
		return p.checkRefs(policy.RefRule{})
	}
	queued := p.Metrics.Time(metrics.Queue)
	release, err := p.slots.take(ctx, p.run.ID)
	if queued(); err != nil {
		return err
	}
	defer release()
	rules, err := p.Repos.Policy(ctx, p.Repo)
	if err != nil {
		return err
	}
	if p.branches, err = p.Proxy.branches(ctx, p.run); err != nil {
		return err
	}
	if err := p.checkRefs(judge.RefRule(p.run, rules, p.branches)); err != nil {
		return err
	}

	m, err := p.Mirrors.Acquire(ctx, p.Repo)
	if err != nil {
		return err
	}
	defer func() { m.Release(err) }()
	update := p.reply.push.Updates[0]
	var q *mirror.Quarantine
	if !update.New.IsZero() {
		resolved := p.Metrics.Time(metrics.Resolve)
		q, err = m.Receive(ctx, p.body)
		if resolved(); err != nil {
			return err
		}
		defer q.Close()
		p.record.Bytes = q.Pack.Size()
		p.Metrics.PackBytes.Observe(float64(p.record.Bytes))
	}
	if _, err := io.Copy(io.Discard, p.request.Body); err != nil {
		return err
	}

	// The lock is taken only now, so that a slow upload holds up nobody.
	ctx, unlock, err := p.Store.LockWithin(ctx, p.Config.Limits.QueueTimeout, p.run.RepoID, p.run.Branch)
	if err != nil {
		return storeFailure(err)
	}
	defer unlock()
	judged := p.Metrics.Time(metrics.Judge)
	c, judgement, err := p.judge(ctx, m, q, update)
	if judged(); err != nil {
		return err
	}
	if !keep() {
		return context.Canceled
	}
	stored := p.Metrics.Time(metrics.Store)
	seq, warning, err := p.storeVerdict(ctx, c, judgement)
	if stored(); err != nil {
		return err
	}
	p.forward(ctx, seq, warning, q)
	return nil
}

func (p *pushing) forward(ctx context.Context, seq api.Seq, warning *policy.Refusal, q *mirror.Quarantine) {
	p.Metrics.Push(p.record)
	if warning != nil {
		p.reply.say(warning.Lines("warning: " + string(warning.Code)))
	}
	update := p.reply.push.Updates[0]
	forwarded := p.Metrics.Time(metrics.Forward)
	result := p.relay.Send(ctx, seq, p.Repo, upstream.Push{Update: update, Quiet: p.reply.push.Quiet, Text: p.reply}, q)
	forwarded()
	status := gitwire.Status{Ref: update.Ref}
	switch {
	case result.Err != nil:
		failure := unavailable(cause(result.Err))
		if result.Outcome == api.Unknown {
			failure.Reason += "; the push may yet be applied"
		}
		p.log.Error("could not forward a push", "run", p.run.ID, "outcome", result.Outcome, "error", result.Err)
		p.reply.say(failure.Lines(string(failure.Code)))
		status.Failure = failure.Error()
	case result.Outcome != api.Applied:
		status.Failure = result.Reason
	}
	p.reply.finish([]gitwire.Status{status})
}
