package proxy

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// serveOwnRun shows a sandbox its run.
func (p *Proxy) serveOwnRun(w http.ResponseWriter, r *http.Request) {
	run, err := p.authenticate(r)
	if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	own, err := p.Runs.OwnView(r.Context(), run)
	if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	httpx.WriteJSON(w, http.StatusOK, own)
}

// serveCheck gives the verdict that a push would get, and the commits that would
// mend it. It is a dry run of the pipeline.
func (p *Proxy) serveCheck(w http.ResponseWriter, r *http.Request) {
	check, err := p.check(r)
	if refusal := explain.Refusal(err); refusal != nil && refusal.Code != policy.Unavailable {
		check = api.Check{Verdict: policy.Refused, Refusal: refusal}
	} else if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	httpx.WriteJSON(w, http.StatusOK, check)
}

// check judges for the token's own run, unless the query names another's repo and branch.
func (p *Proxy) check(r *http.Request) (api.Check, error) {
	owner, err := p.authenticate(r)
	if err != nil {
		return api.Check{}, err
	}
	defer drain(r)
	request, err := p.readDryRun(r, owner)
	if err != nil {
		return api.Check{}, err
	}
	query := r.URL.Query()
	request.WholeBranch = query.Get("all") == "true"
	request.Sign = query.Get("fix") == "true" // a fix is audited, and a check is not
	if request.Sign && query.Get("repair") == "true" {
		request.Repair, err = readRepair(query)
		if err != nil {
			return api.Check{}, err
		}
	}
	result, err := p.Pushes.Run(r.Context(), request)
	if err != nil {
		return api.Check{}, err
	}
	check := api.Check{
		Verdict:  result.Verdict,
		Refusal:  result.Refusal,
		Commits:  len(result.Judgement.Judged),
		Findings: result.Judgement.Findings,
	}
	switch {
	case result.Plan.Repair != nil:
		check.Repair = result.Plan.Repair
	case result.Plan.Pack != nil:
		check.Mend = &result.Plan.Rewrite
	default:
		return check, nil
	}
	check.Pack = result.Plan.Pack
	if query.Get("fix") != "true" {
		return check, nil
	}
	return check, p.Pushes.AuditFix(r.Context(), result)
}

func readRepair(query url.Values) (*push.Repair, error) {
	asked := &push.Repair{}
	asked.TakeOut = query.Get("take_out") == "true"
	for _, name := range []string{"mine", "after", "had", "onto"} {
		for _, text := range query[name] {
			id, err := oid.Parse(text)
			if err != nil {
				return nil, api.BadRequestf("%s: %v", name, err)
			}
			switch name {
			case "had":
				asked.Had = id
			case "mine":
				asked.Mine = append(asked.Mine, id)
			case "after":
				asked.After = id
			default:
				asked.Onto = id
			}
		}
	}
	return asked, nil
}

// readDryRun returns the push that a request asks about: its tip, its pack, and the run that would take it.
func (p *Proxy) readDryRun(r *http.Request, owner *store.Run) (push.Request, error) {
	query := r.URL.Query()
	tip, err := oid.Parse(query.Get("tip"))
	if err != nil || tip.IsZero() {
		return push.Request{}, api.BadRequestf("give tip, the id of the commit to judge")
	}
	name, err := policy.ParseRepoName(cmp.Or(query.Get("repo"), string(owner.Repo)))
	if err != nil {
		return push.Request{}, api.BadRequestf("repo: %v", err)
	}
	scope, err := p.Runs.Scope(r.Context(), owner, name)
	if err != nil {
		return push.Request{}, err
	}
	if !scope.Own {
		return push.Request{}, policy.RefRule{}.Check(policy.Update{New: tip})
	}
	run, _ := runs.ForBranch(scope, policy.Branch(query.Get("branch")))
	return push.Request{
		Run:      run,
		Siblings: scope.Writers,
		Updates:  []policy.Update{{Ref: run.Branch.Ref(), New: tip}},
		Pack:     r.Body,
		DryRun:   true,
	}, nil
}
