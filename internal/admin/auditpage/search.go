package auditpage

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// search sends what was typed in the search box to the view that answers it.
func (s *site) search(w http.ResponseWriter, r *http.Request) {
	typed := strings.TrimSpace(r.URL.Query().Get("q"))
	address, err := s.searchURL(r.Context(), typed)
	if err != nil {
		s.renderError(w, r, err)
		return
	}
	http.Redirect(w, r, address, http.StatusSeeOther)
}

func (s *site) searchURL(ctx context.Context, typed string) (string, error) {
	if typed == "" {
		return root, nil
	}
	_, err := s.store.Run(ctx, api.RunID(typed))
	if err == nil {
		return runURL(api.RunID(typed)), nil
	}
	if !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	value, filters := possibleFilters(typed)
	for _, filter := range filters {
		address := filterURL(filter, value)
		_, err := api.ParseAuditFilter(url.Values{filter: {value}})
		if err == nil && address != "" {
			return address, nil
		}
	}
	return "", badRequest("%.80q is no run that this door knows, and is not a commit id (7 to 40 hex digits), "+
		"an address, a requester such as slack:U123, or a repository such as acme/api", value)
}

// possibleFilters returns the value to search for, and the filters to try it in, in order.
func possibleFilters(typed string) (value string, filters []string) {
	// git log shows a person as "Name <address>".
	_, afterBracket, hasBracket := strings.Cut(typed, "<")
	if hasBracket && strings.HasSuffix(afterBracket, ">") {
		return strings.TrimSuffix(afterBracket, ">"), []string{"email"}
	}
	if strings.Contains(typed, "@") {
		return typed, []string{"commit", "requester", "repo", "email"}
	}
	return typed, []string{"commit", "requester", "repo"}
}
