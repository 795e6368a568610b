package fakegithub

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Write is a call to the API that could change something, other than one for a token.
type Write struct {
	Line  string // the method, and the path below the API's root
	Body  string
	Scope TokenScope
}

// TakeWrites returns the writes since it was last called, whether or not the stand-in knew their routes.
func (s *Server) TakeWrites() []Write {
	defer s.locked()()
	writes := s.writes
	s.writes = nil
	return writes
}

var graphQLQuery = regexp.MustCompile(`^\s*query`)

func (s *Server) noteWrites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, isAPI := strings.CutPrefix(r.URL.EscapedPath(), "/api/")
		if isAPI && r.Method != http.MethodGet && KindOf(r) == REST {
			body, err := io.ReadAll(r.Body)
			if err != nil { // its client has left
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			s.noteWrite(&call{Request: r, body: body}, strings.TrimPrefix(path, "v3/"))
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) noteWrite(c *call, path string) {
	var posted struct{ Query string }
	if path == "graphql" && c.decode(&posted) && graphQLQuery.MatchString(posted.Query) {
		return
	}
	defer s.locked()()
	_, secret, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	if t := s.tokens[secret]; t != nil {
		s.writes = append(s.writes, Write{c.Method + " " + path, string(c.body), t.TokenScope})
	}
}

// Faults returns what should never have happened: a query or an answer that GitHub's
// schema refuses, or a token that was sent to storage.
func (s *Server) Faults() []string {
	defer s.locked()()
	return slices.Clone(s.faults)
}

func (s *Server) faultf(format string, args ...any) {
	s.faults = append(s.faults, fmt.Sprintf(format, args...))
}
