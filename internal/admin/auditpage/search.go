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
	address, err := s.locate(r.Context(), strings.TrimSpace(r.URL.Query().Get("q")))
	if err != nil {
		s.render(w, r, nil, err)
		return
	}
	http.Redirect(w, r, address, http.StatusSeeOther)
}

func (s *site) locate(ctx context.Context, typed string) (string, error) {
	if typed == "" {
		return root, nil
	}
	if _, err := s.store.Run(ctx, api.RunID(typed)); !errors.Is(err, store.ErrNotFound) {
		return runURL(api.RunID(typed)), err
	}
	keys := []string{"commit", "requester", "repo"}
	if _, bracketed, ok := strings.Cut(typed, "<"); ok && strings.HasSuffix(bracketed, ">") { // as git log shows a person
		typed, keys = strings.TrimSuffix(bracketed, ">"), []string{"email"}
	} else if strings.Contains(typed, "@") {
		keys = append(keys, "email")
	}
	for _, key := range keys {
		address := filterURL(key, typed)
		if _, err := api.ParseAuditFilter(url.Values{key: {typed}}); err == nil && address != "" {
			return address, nil
		}
	}
	return "", badRequest("%.80q is no run that this door knows, and is not a commit id (7 to 40 hex digits), "+
		"an address, a requester such as slack:U123, or a repository such as acme/api", typed)
}
