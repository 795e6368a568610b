package auditpage

import (
	"log/slog"
	"net/http"
)

// IsAsset reports whether a path is the page's style sheet or icon. They hold nothing
// from the log, and the page that asks for a key needs them.
func IsAsset(path string) bool {
	return path == root+"/assets/style.css" || path == root+"/assets/icon.svg"
}

// AskForKey answers a request that may not read the log with a page that says why, and what to do.
func AskForKey(w http.ResponseWriter, log *slog.Logger, status int, why string) {
	setHeaders(w)
	page := &frame{Title: "Sign in", Problem: why, SignedOut: true, template: "signin.html", status: status}
	(&site{log: log}).render(w, page)
}
