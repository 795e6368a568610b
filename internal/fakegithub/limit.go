package fakegithub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SetRateLimit gives each installation so many REST calls in each window, starting now, and as many of
// GraphQL. It begins as GitHub's 5,000 an hour. Above 15,000, which github.com never gives, no other limit holds.
func (s *Server) SetRateLimit(limit int, window time.Duration) {
	defer s.locked()()
	s.rateLimit = limit
	s.rateWindow = window
	for _, in := range s.installations {
		in.usage = usage{}
	}
}

// Counted returns how many calls have counted against the hourly limits, of all installations and hours.
func (s *Server) Counted() int {
	defer s.locked()()
	return s.counted
}

// usage is what an installation has spent.
type usage struct {
	core, graphQL, search window
	points, writes        []time.Time // one for each, within the last minute and the last hour
}

// window is one of the primary limits.
type window struct {
	used  int
	reset time.Time
}

// limited holds an endpoint to its installation's limits. An answer that is unchanged counts for nothing.
func (s *Server) limited(e endpoint) endpoint {
	return func(c *call) answer {
		in := c.token.installation
		if in == nil {
			return e(c)
		}
		resource, w, limit := s.windowOf(c, &in.usage)
		defer func() {
			c.header.Set("X-Ratelimit-Limit", strconv.Itoa(limit))
			c.header.Set("X-Ratelimit-Used", strconv.Itoa(w.used))
			c.header.Set("X-Ratelimit-Remaining", strconv.Itoa(limit-w.used))
			c.header.Set("X-Ratelimit-Reset", strconv.FormatInt(w.reset.Unix(), 10))
			c.header.Set("X-Ratelimit-Resource", resource)
		}()
		spent := fmt.Sprintf("API rate limit exceeded for installation ID %d.", in.id)
		switch {
		case w.used >= limit && resource == "graphql":
			return ok(fields{"data": nil, "errors": []fields{{"type": "RATE_LIMIT", "message": spent}}})
		case w.used >= limit:
			return failure(http.StatusForbidden, spent)
		case s.rateLimit <= 15_000 && resource == "core" && !in.usage.keepsPace(c):
			c.header.Set("Retry-After", "60")
			return failure(http.StatusForbidden, "You have exceeded a secondary rate limit.")
		}
		reply := e(c)
		if c.isUnchanged(reply) {
			return answer{status: http.StatusNotModified}
		}
		w.used++
		s.counted++
		return reply
	}
}

func (s *Server) windowOf(c *call, u *usage) (resource string, w *window, limit int) {
	length := s.rateWindow
	resource, w, limit = "core", &u.core, s.rateLimit
	switch {
	case c.URL.Path == graphQLPath:
		resource, w = "graphql", &u.graphQL
	case strings.HasPrefix(c.URL.Path, apiPrefix+"/search/"):
		resource, w = "search", &u.search
		limit = max(30, s.rateLimit/500)
		length = time.Minute
	}
	if !time.Now().Before(w.reset) {
		*w = window{reset: wholeSecondAfter(length)}
	}
	return resource, w, limit
}

// keepsPace counts a call against the secondary limits, and reports whether it is within them.
func (u *usage) keepsPace(c *call) bool {
	now := time.Now()
	within := func(times []time.Time, period time.Duration) []time.Time {
		first, _ := slices.BinarySearchFunc(times, now.Add(-period), time.Time.Compare)
		return times[first:]
	}
	isWrite := c.Method != http.MethodGet
	cost := 1
	if isWrite {
		cost = 5
	}
	u.points = within(u.points, time.Minute)
	u.writes = within(u.writes, time.Hour)
	tooMuchContent := len(u.writes) >= 500 || len(within(u.writes, time.Minute)) >= 80
	if len(u.points)+cost > 900 || (isWrite && tooMuchContent) {
		return false
	}
	u.points = append(u.points, slices.Repeat([]time.Time{now}, cost)...)
	if isWrite {
		u.writes = append(u.writes, now)
	}
	return true
}

// isUnchanged gives a read's answer its ETag, which is good for one token, and reports whether the client has it.
func (c *call) isUnchanged(reply answer) bool {
	if c.Method != http.MethodGet || reply.status != http.StatusOK {
		return false
	}
	sum := sha256.Sum256(append(must(json.Marshal(reply.body)), c.Header.Get("Authorization")...))
	tag := fmt.Sprintf(`W/"%x"`, sum[:16])
	c.header.Set("Etag", tag)
	return c.Header.Get("If-None-Match") == tag
}
