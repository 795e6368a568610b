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

// serveCheck gives the verdict that a push would get, and the commits that would mend it.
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
	draft, err := p.readDraft(r, owner)
	if err != nil {
		return api.Check{}, err
	}
	query := r.URL.Query()
	span := push.NewCommits
	if query.Get("all") == "true" {
		span = push.WholeBranch
	}
	if query.Get("fix") != "true" {
		return p.Pushes.Check(r.Context(), draft, span)
	}
	asked, err := readRepair(query)
	if err != nil {
		return api.Check{}, err
	}
	return p.Pushes.Fix(r.Context(), draft, span, asked)
}

// readRepair returns nil if the sandbox asks only for true names.
func readRepair(query url.Values) (*push.Repair, error) {
	if query.Get("repair") != "true" {
		return nil, nil
	}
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

// readDraft returns the push that a request asks about: its tip, its pack, and the run that would take it.
func (p *Proxy) readDraft(r *http.Request, owner *store.Run) (push.Draft, error) {
	query := r.URL.Query()
	tip, _ := oid.Parse(query.Get("tip")) // zero if it is no id
	if tip.IsZero() {
		return push.Draft{}, api.BadRequestf("give tip, the id of the commit to judge")
	}
	name, err := policy.ParseRepoName(cmp.Or(query.Get("repo"), string(owner.Repo)))
	if err != nil {
		return push.Draft{}, api.BadRequestf("repo: %v", err)
	}
	scope, err := p.Runs.Scope(r.Context(), owner, name)
	if err != nil {
		return push.Draft{}, err
	}
	if !scope.Own {
		return push.Draft{}, policy.RefRule{}.Check(policy.Update{New: tip})
	}
	run, _ := runs.ForBranch(scope, policy.Branch(query.Get("branch")))
	return push.Draft{Run: run, Siblings: scope.Writers, Tip: tip, Pack: r.Body}, nil
}
