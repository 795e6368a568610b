package lfs

import (
	"io"
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
)

func (s *Service) download(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	p, err := pointerFromPath(r)
	if err != nil {
		return err
	}
	o, err := s.answerFor(r.Context(), scope.Target, download, p)
	if err != nil {
		return err
	}
	response, err := s.sendAndFollow(r.Context(), http.MethodGet, o.Actions[download], nil)
	if err != nil {
		s.answers.Remove(transferKey{scope.Target.Repo, download, p})
		return err
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(o.Size, 10))
	if _, err := io.Copy(w, response.Body); err != nil {
		// The status has been sent, so only a cut connection can tell the client.
		panic(http.ErrAbortHandler)
	}
	s.Metrics.LFSTransfers.Inc(api.Read)
	return nil
}
