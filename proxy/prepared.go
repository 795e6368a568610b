package proxy

import (
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
)

// servePrepared sends the pack with which `gitdoor-sandbox clone` begins.
func (p *Proxy) servePrepared(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	prepared, err := p.Fetches.OpenPrepared(r.Context(), scope)
	if err != nil {
		return p.Repos.ExplainRead(r.Context(), scope, err)
	}
	if prepared == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	defer prepared.Close()
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Content-Length", strconv.FormatInt(prepared.Size(), 10))
	w.Header().Set(api.PreparedTipHeader, prepared.Tip.String())
	abortOnError(prepared.Send(r.Context(), w, http.NewResponseController(w).Flush))
	return nil
}
