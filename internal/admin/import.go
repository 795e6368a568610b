package admin

import (
	"net/http"

	"github.com/gitdoor/gitdoor/api"
)

func (s *Server) importBindings(c *call) error {
	request, err := readBody[api.ImportBindings](s, c)
	if err != nil {
		return err
	}
	imported, err := s.Bindings.Import(c.Context(), c.key.Name, request)
	return answer(c, http.StatusOK, imported, err)
}
