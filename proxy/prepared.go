package proxy

import (
	"io"
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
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
	w.Header().Set("Content-Length", strconv.FormatInt(prepared.Tar.Size(), 10))
	w.Header().Set(api.PreparedTipHeader, prepared.Refs[0].ID.String())
	_, err = io.Copy(w, httpx.UntilDone(r.Context(), prepared.Tar))
	abortOnError(err)
	return nil
}
