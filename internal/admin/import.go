package admin

import (
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/httpx"
)

func (s *Server) importBindings(c *call) error {
	request, err := httpx.ReadJSON[api.ImportBindings](c.w, c.Request)
	if err != nil {
		return err
	}
	imported, err := s.Bindings.Import(c.Context(), c.key.Name, request)
	return answer(c, http.StatusOK, imported, err)
}
