package proxy

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/rewrite"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// ownRun shows a sandbox its run.
func (p *Proxy) ownRun(w http.ResponseWriter, r *http.Request) {
	run, err := p.authenticate(r)
	var rewrites api.AuditPage
	if err == nil {
		rewrites, err = p.Store.Audit(r.Context(), api.AuditFilter{Run: run.ID, Kind: api.KindRewrite, Limit: store.MaxLimit})
		err = storeFailure(err)
	}
	if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	own := api.OwnRun{Run: p.View(run), UpstreamPrefixes: runs.UpstreamPrefixes(p.Config.GitHub)}
	for _, record := range slices.Backward(rewrites.Records) {
		if record.Outcome == api.Applied || record.Outcome == api.Unknown {
			own.Rewrites = append(own.Rewrites, api.Move{Old: record.Refs[0].Old, New: record.Refs[0].New})
		}
	}
	httpx.WriteJSON(w, http.StatusOK, own)
}

// check gives the verdict that a push would get, and the commits that would mend
// it. It stores nothing and sends nothing upstream.
func (p *Proxy) check(w http.ResponseWriter, r *http.Request) {
	var result api.Check
	run, err := p.authenticate(r)
	if err == nil {
		var tip oid.ID
		if tip, err = oid.Parse(r.URL.Query().Get("tip")); err != nil || tip.IsZero() {
			err = api.Errorf(http.StatusBadRequest, api.BadRequest, "give tip, the id of the commit to judge")
		} else {
			result, err = p.checkTip(r.Context(), run, tip, r.URL.Query().Get("all") == "true", r.Body)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	}
	if refusal := judge.Refusal(err); refusal != nil && refusal.Code != policy.Unavailable {
		result, err = api.Check{Verdict: policy.Refused, Refusal: refusal}, nil
	}
	if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	httpx.WriteJSON(w, http.StatusOK, result)
}

func (p *Proxy) checkTip(ctx context.Context, run *store.Run, tip oid.ID, whole bool, pack io.Reader) (result api.Check, err error) {
	if run.Access != api.Write {
		return result, policy.RefRule{}.Check(policy.Update{})
	}
	release, err := p.slots.take(ctx, run.ID)
	if err != nil {
		return result, err
	}
	defer release()
	m, err := p.Mirrors.Acquire(ctx, run.Repository())
	if err != nil {
		return result, err
	}
	defer func() { m.Release(err) }()
	branches := sync.OnceValues(func() (upstream.Branches, error) {
		return p.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
	})
	go branches() //nolint:errcheck // asked while the pack arrives, and read below
	q, err := m.Receive(ctx, pack)
	if err != nil {
		return result, err
	}
	defer q.Close()
	said, err := branches()
	if err != nil {
		return result, err
	}
	c, err := p.Judge.Open(ctx, run, m, said)
	if err != nil {
		return result, err
	}
	update := policy.Update{Ref: run.Branch.Ref(), Old: c.Tip(), New: tip}
	if refusal := judge.RefRule(run, c.Policy, c.Branches).Check(update); refusal != nil {
		return result, refusal
	}
	if err := c.Admit(ctx, q, tip); err != nil {
		return result, err
	}
	var j *policy.Judgement
	if whole {
		j, err = c.Whole(ctx, tip)
	} else {
		j, err = c.Push(ctx, update)
	}
	if err != nil {
		return result, err
	}
	result = api.Check{Commits: len(j.Judged), Findings: j.Findings}
	result.Verdict, result.Refusal = j.Decide(judge.Modes(run, c.Policy), run.Branch, c.Run.Base)
	if len(j.Findings) == 0 || j.Unmendable(run.Branch, c.Run.Base) != nil {
		return result, nil
	}
	plan, err := rewrite.NewPlan(c, j, tip, p.Config.Limits.MaxReauthoredCommits)
	if tooMany := judge.Refusal(err); tooMany != nil {
		result.Refusal.Hints = append([]string{"`gitdoor-sandbox fix` declines: " + tooMany.Reason}, tooMany.Hints...)
		return result, nil
	}
	result.Mend, result.Pack = &plan.Rewrite, plan.Pack
	return result, err
}
