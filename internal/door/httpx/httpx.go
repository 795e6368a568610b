// Package httpx holds the HTTP plumbing that both listeners and the upstream
// client share: JSON in the API's one form, Bearer tokens, and an end to
// transfers that stall. A pack can take an hour to arrive, so no fixed time
// limit could tell it from a dead peer.
package httpx

import (
	"net/http"
	"strings"
)

// BearerToken returns the token of an "Authorization: Bearer" header, or "".
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
