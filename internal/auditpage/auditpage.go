// Package auditpage is the reviewers' read-only page.
package auditpage

import (
	"log/slog"
	"net/http"

	"github.com/gitdoor/gitdoor/internal/store"
)

// New returns the handler of /audit and all below it. The caller has checked the grant.
func New(_ *store.Store, _ *slog.Logger) http.Handler { return http.NotFoundHandler() }
