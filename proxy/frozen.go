package proxy

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/github/gateway"
	"github.com/gitdoor/gitdoor/policy"
)

// auditFrozen records a call that a freeze stops before its own service can. A call that only
// reads counts too, since gh and git-lfs begin each write with one. A push has its own record.
func (p *Proxy) auditFrozen(r *http.Request) {
	run, refusal := p.authenticate(r)
	if run == nil || api.CodeOf(refusal) != policy.Frozen {
		return
	}
	var kind api.Kind
	switch {
	case gateway.Serves(r):
		kind = api.KindAPI
	case r.URL.Path == api.SignPath:
		kind = api.KindSign
	case strings.Contains(r.URL.Path, "/info/lfs/"):
		kind = api.KindLFS
	default:
		return
	}
	record := run.Record(kind)
	record.Verdict = policy.Refused
	record.Outcome = api.NotForwarded
	record.Code = policy.Frozen
	record.Reason = policy.Escape(fmt.Sprintf("%s %s: %s", r.Method, r.URL.Path, explain.Refusal(refusal).Reason))
	if err := p.Pushes.Store.AppendRefusal(r.Context(), run, record); err != nil {
		p.Log.Error("could not audit a frozen run's call", "run", run.ID, "error", err)
	}
}
