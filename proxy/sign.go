package proxy

import (
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

// serveSign signs a commit for `gitdoor-sandbox`, which git has called as its signer.
func (p *Proxy) serveSign(w http.ResponseWriter, r *http.Request) {
	signature, err := p.sign(r)
	if err != nil {
		httpx.WriteError(w, p.problem(w, r, err))
		return
	}
	httpx.WriteJSON(w, http.StatusOK, signature)
}

func (p *Proxy) sign(r *http.Request) (api.Signature, error) {
	run, err := p.authenticate(r)
	if err != nil {
		return api.Signature{}, err
	}
	defer drain(r)
	if !r.URL.Query().Has("tip") {
		return p.Pushes.Sign(r.Context(), run, r.Body)
	}
	draft, err := p.readDraft(r, run)
	if err != nil {
		return api.Signature{}, err
	}
	return p.Pushes.SignTip(r.Context(), draft)
}
