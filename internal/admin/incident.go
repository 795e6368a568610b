package admin

import (
	"net/http"

	"github.com/gitdoor/gitdoor/api"
)

// These routes can stop things, and start nothing.

const endRunsPath = "/v1/runs/end"

func (s *Server) endRuns(c *call) error {
	request, err := readBody[api.EndRuns](s, c)
	if err != nil {
		return err
	}
	end := s.Runs.EndMany
	switch {
	case request.Token != "":
		end = s.Runs.EndByToken
	case request.Key != "":
		end = s.Runs.EndByKey
	}
	ended, err := end(c.Context(), c.key, request)
	return answer(c, http.StatusOK, ended, err)
}

func (s *Server) freeze(c *call) error {
	return withBody(s, c, http.StatusCreated, s.Runs.Freezes.Freeze)
}

func (s *Server) listFreezes(c *call) error {
	freezes, err := s.Runs.Freezes.List(c.Context())
	freezes.Freezes = c.visibleFreezes(freezes.Freezes)
	return answer(c, http.StatusOK, freezes, err)
}

func (s *Server) unfreeze(c *call) error {
	return noContent(c, s.Runs.Freezes.Unfreeze(c.Context(), c.key.Name, api.FreezeID(c.PathValue("id"))))
}
