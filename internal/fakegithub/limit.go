package fakegithub

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// SetRateLimit gives each installation so many API requests in each window,
// starting now. It begins as GitHub's 5,000 an hour.
func (s *Server) SetRateLimit(limit int, window time.Duration) {
	defer s.locked()()
	s.rateLimit = limit
	s.rateWindow = window
	for _, in := range s.installations {
		in.reset = time.Time{}
	}
}

// limited refuses a call once its installation has used up its rate limit.
func (s *Server) limited(e endpoint) endpoint {
	return func(c *call) answer {
		if in := c.token.installation; in != nil && !s.spend(in, c.header) {
			return failure(http.StatusForbidden, fmt.Sprintf("API rate limit exceeded for installation ID %d.", in.id))
		}
		return e(c)
	}
}

func (s *Server) spend(in *installation, header http.Header) bool {
	if !time.Now().Before(in.reset) {
		in.used = 0
		in.reset = wholeSecondAfter(s.rateWindow)
	}
	allowed := in.used < s.rateLimit
	if allowed {
		in.used++
	}
	header.Set("X-Ratelimit-Limit", strconv.Itoa(s.rateLimit))
	header.Set("X-Ratelimit-Used", strconv.Itoa(in.used))
	header.Set("X-Ratelimit-Remaining", strconv.Itoa(s.rateLimit-in.used))
	header.Set("X-Ratelimit-Reset", strconv.FormatInt(in.reset.Unix(), 10))
	header.Set("X-Ratelimit-Resource", "core")
	return allowed
}
