package gateway

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
)

// rateLimit is a run's own share in GitHub's form. What the installation has left is not a sandbox's to know.
type rateLimit struct {
	Limit     int   `json:"limit"`
	Used      int   `json:"used"`
	Remaining int   `json:"remaining"`
	Reset     int64 `json:"reset"`
}

func (c *call) rateLimitOf(resource allowance.Resource) rateLimit {
	share := c.App.Allowance().ShareOf(c.r.Context(), resource)
	if !c.heldUntil.IsZero() {
		share.Remaining = 0
		share.Reset = c.heldUntil
	}
	return rateLimit{share.Limit, share.Limit - share.Remaining, share.Remaining, share.Reset.Unix()}
}

// describeShare sets the headers by which GitHub's clients pace themselves.
func (c *call) describeShare() {
	if c.owner == nil {
		return
	}
	resource := allowance.REST
	switch {
	case c.isGraphQL():
		resource = allowance.GraphQL
	case strings.HasPrefix(strings.TrimPrefix(c.r.URL.Path, restPrefix), "/search/"):
		resource = allowance.Search
	}
	limit := c.rateLimitOf(resource)
	header := c.w.Header()
	header.Set("X-RateLimit-Resource", string(resource))
	header.Set("X-RateLimit-Limit", strconv.Itoa(limit.Limit))
	header.Set("X-RateLimit-Used", strconv.Itoa(limit.Used))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(limit.Remaining))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(limit.Reset, 10))
}

// serveRateLimit is GET /rate_limit.
func (c *call) serveRateLimit() {
	resources := map[allowance.Resource]rateLimit{}
	for _, resource := range []allowance.Resource{allowance.REST, allowance.GraphQL, allowance.Search} {
		resources[resource] = c.rateLimitOf(resource)
	}
	c.writeJSON(http.StatusOK, map[string]any{"resources": resources, "rate": resources[allowance.REST]})
}
