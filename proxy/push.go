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
	"github.com/gitdoor/gitdoor/internal/runs"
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

// checkRefs refuses the whole push if any ref is refused.
func (p *pushing) checkRefs(rule policy.RefRule) error {
	var gravest *policy.Refusal
	seen, perRef := map[policy.Ref]bool{}, map[policy.Ref]*policy.Refusal{}
	for _, u := range p.reply.push.Updates {
		refusal := rule.Check(u)
		if refusal == nil && seen[u.Ref] {
			refusal = &policy.Refusal{Code: policy.RefNotAllowed, Reason: "the push names this ref twice"}
		}
		if seen[u.Ref] = true; refusal == nil {
			continue
		}
		if perRef[u.Ref] = refusal; gravest == nil || refusal.Code == policy.DefaultBranch {
			gravest = refusal
		}
	}
	if gravest == nil {
		return nil
	}
	p.perRef = perRef
	return gravest
}

// judge runs under the branch's lock, on the run and upstream as they are now.
func (p *pushing) judge(ctx context.Context, m *mirror.Mirror, q *mirror.Quarantine, u policy.Update) (*judge.Case, *policy.Judgement, error) {
	run, err := p.Store.Run(ctx, p.run.ID)
	if err != nil {
		return nil, nil, storeFailure(err)
	}
	_, knowsBase := p.branches.Tips[run.Base]
	if time.Since(p.branches.At) > freshFor || !knowsBase || p.branches.Tips[run.Branch] != u.Old {
		if p.branches, err = p.Upstream.Branches(ctx, p.Repo, run.Branch, run.Base); err != nil {
			return nil, nil, err
		}
	}
	c, err := p.Judge.Open(ctx, run, m, p.branches)
	if err == nil {
		err = p.checkRefs(judge.RefRule(run, c.Policy, p.branches))
	}
	switch {
	case err != nil:
	case q != nil:
		err = c.Admit(ctx, q, u.New)
	default:
		err = p.checkDeletion(ctx, c, u)
	}
	if err != nil {
		return nil, nil, err
	}
	judgement, err := c.Push(ctx, u)
	return c, judgement, err
}

func (p *pushing) checkDeletion(ctx context.Context, c *judge.Case, u policy.Update) error {
	created, err := p.Store.Tips(ctx, c.Run.ID, store.FirstTip)
	switch branch := c.Run.Branch; {
	case err != nil:
		return storeFailure(err)
	case c.Tip().IsZero():
		return &policy.Refusal{Code: policy.RefNotAllowed, Reason: string(branch) + " is not upstream, so there is nothing to delete"}
	case len(created) == 0: // a person made it after the run began
		return policy.RefRule{Branch: branch}.Check(u)
	case c.Tip() != u.Old: // given an old id that it lacks, git deletes a ref wherever it stands
		return unavailable(string(branch) + " has moved since git asked for it")
	}
	return nil
}

// storeVerdict decides inside the transaction, so that a run that was ended or
// turned to reject a moment ago is seen as such. A refusal is left to refuse.
func (p *pushing) storeVerdict(ctx context.Context, c *judge.Case, j *policy.Judgement) (seq api.Seq, warning *policy.Refusal, err error) {
	var refusal *policy.Refusal
	record := p.record
	err = p.Store.Update(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(p.run.ID)
		if err != nil {
			return err
		}
		record.Steerers = run.Steerers
		record.Verdict, warning = j.Decide(judge.Modes(run, c.Policy), run.Branch, c.Run.Base)
		if refusal = runs.CheckLive(run, tx.Now); refusal == nil && run.TokenHash != p.run.TokenHash {
			refusal = &policy.Refusal{Code: policy.RunEnded, Reason: "the run's token was replaced during the push", Hints: []string{"push again with the new token"}}
		} else if refusal == nil && record.Verdict == policy.Refused {
			refusal = warning
		}
		if refusal != nil {
			return c.Save(tx)
		}
		judge.Describe(&record, run, j)
		if record.Outcome = api.Unknown; warning != nil {
			record.Code, record.Reason = warning.Code, warning.Reason
			err = tx.AddRecorded(run, j.Offenders())
		}
		if u := record.Refs[0]; u.Old.IsZero() && c.Tip().IsZero() && err == nil {
			err = tx.AddTip(run.ID, store.FirstTip, u.New)
		}
		if err = errors.Join(err, c.Save(tx), tx.VoidApproval(run.ID)); err == nil {
			seq, err = tx.Append(record)
		}
		return err
	})
	if err == nil && refusal == nil {
		p.record = record
		return seq, warning, nil
	}
	p.record.Verdict = policy.Refused
	if judge.Describe(&p.record, p.run, j); refusal != nil {
		return 0, nil, refusal
	}
	return 0, nil, storeFailure(err)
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

// refuse answers 200 with a reason for each ref. Any other status would make git
// drop the text and print "Everything up-to-date".
func (p *pushing) refuse(err error) {
	refusal := p.refusal(p.request, err)
	p.auditRefusal(p.request.Context(), p.record, refusal)
	_, _ = io.Copy(io.Discard, p.request.Body) // if this fails, nobody is listening
	updates := p.reply.push.Updates
	if len(updates) == 0 || !p.reply.push.Report {
		p.reply.stop()
		sayInText(p.reply.w, p.problem(p.reply.w, p.request, refusal))
		return
	}
	statuses := make([]gitwire.Status, len(updates))
	for i, u := range updates {
		own := p.perRef[u.Ref]
		if p.perRef == nil {
			own = refusal
		} else if own == nil {
			own = &policy.Refusal{Code: policy.SiblingRefused, Reason: "another ref of this push was refused, and a push is all or nothing"}
		}
		statuses[i] = gitwire.Status{Ref: u.Ref, Failure: own.Error()}
	}
	p.reply.say(refusal.Lines(string(refusal.Code)))
	p.reply.finish(statuses)
}

// auditRefusal records a refused push. If that fails, the push is refused all the same.
func (p *Proxy) auditRefusal(ctx context.Context, record api.Record, refusal *policy.Refusal) {
	record.Verdict, record.Outcome, record.Code, record.Reason = policy.Refused, api.NotForwarded, refusal.Code, refusal.Reason
	p.Metrics.Push(record)
	err := errStore
	if record.Run != "" {
		_, err = p.Store.Append(context.WithoutCancel(ctx), record)
	}
	if err != nil {
		p.log.Error("could not audit a refused push", "run", record.Run, "code", record.Code, "reason", record.Reason, "error", err)
	}
}
