package lfs

import (
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/policy"
)

type locksRequest struct {
	Ref struct {
		Name policy.Ref `json:"name"`
	} `json:"ref,omitzero"`
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// locksResponse is a page of locks. Ours are the App's, which takes none.
type locksResponse struct {
	Ours       []lock `json:"ours"`
	Theirs     []lock `json:"theirs"`
	NextCursor string `json:"next_cursor,omitempty"`
}

type lock struct {
	ID       string `json:"id"`
	Path     string `json:"path"`
	LockedAt string `json:"locked_at,omitempty"`
	Owner    struct {
		Name string `json:"name"`
	} `json:"owner"`
}

// verifyLocks relays the check that git-lfs makes before a push. It is git-lfs
// that then warns or stops, if the push changes a file that someone has locked.
func (s *Service) verifyLocks(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	if err := checkWriteAccess(scope); err != nil {
		return err
	}
	request, err := readJSON[locksRequest](w, r)
	if err != nil {
		return err
	}
	var response locksResponse
	err = s.callAPI(r.Context(), scope.Target, githubapp.Write, "locks/verify", request, &response)
	status := statusOf(err)
	if status == http.StatusNotFound || status == http.StatusNotImplemented {
		// On these two statuses git-lfs turns the check off, and goes on.
		return api.Errorf(status, api.UpstreamRefusal, "upstream does not support LFS locks")
	}
	if err != nil {
		return markFinal(err)
	}
	response.Ours = escapeOwners(response.Ours)
	response.Theirs = escapeOwners(response.Theirs)
	writeJSON(w, http.StatusOK, response)
	return nil
}

// escapeOwners returns the locks with names that are safe in a terminal, since git-lfs prints them as they come.
func escapeOwners(locks []lock) []lock {
	escaped := make([]lock, len(locks))
	for i, l := range locks {
		l.Owner.Name = policy.Escape(l.Owner.Name)
		escaped[i] = l
	}
	return escaped
}
