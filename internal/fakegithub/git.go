package fakegithub

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
)

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// backendConfig is not in the repository's file, so that it spares a push to Repo.Dir.
var backendConfig = []gitcmd.Setting{
	{Key: "core.hooksPath", Value: "hooks"},
	{Key: "http.receivePack", Value: "true"},
	{Key: "uploadpack.allowFilter", Value: "true"},
	{Key: "uploadpack.allowTipSHA1InWant", Value: "true"},
	{Key: "uploadpack.allowReachableSHA1InWant", Value: "true"},
	{Key: "receive.advertisePushOptions", Value: "true"},
	{Key: "receive.fsckObjects", Value: "true"},
	{Key: "receive.hideRefs", Value: "refs/pull"},
}

func (s *Server) routeGit(site *http.ServeMux) {
	site.HandleFunc("GET /{owner}/{repo}/info/refs", func(w http.ResponseWriter, r *http.Request) {
		s.serveGit(w, r, r.URL.Query().Get("service"), "info/refs")
	})
	for _, service := range []string{uploadPack, receivePack} {
		site.HandleFunc("POST /{owner}/{repo}/"+service, func(w http.ResponseWriter, r *http.Request) {
			s.serveGit(w, r, service, service)
		})
	}
}

// authorize checks a git or LFS request's credential. It returns a status and GitHub's words to refuse it.
func (s *Server) authorize(r *http.Request, write bool) (repo *Repo, t *token, status int, text string) {
	defer s.locked()()
	repo, _ = s.lookUp(r.PathValue("owner"), strings.TrimSuffix(r.PathValue("repo"), ".git"))
	level := "read"
	if write {
		level = "write"
	}
	if r.Header.Get("Authorization") != "" || write || !t.sees(repo) {
		user, secret, _ := r.BasicAuth()
		t, status = s.authenticate(secret)
		if t != nil && t.installation != nil && user != "x-access-token" {
			status = http.StatusUnauthorized
		}
	}
	switch {
	case status == http.StatusUnauthorized:
		return nil, nil, status, "Invalid username or token. Password authentication is not supported for Git operations."
	case status == http.StatusNotFound || (status == 0 && !t.sees(repo)):
		return nil, nil, http.StatusNotFound, "Repository not found."
	case status != 0 || !t.may(repo, "contents", level):
		return nil, nil, http.StatusForbidden, "Write access to repository not granted."
	case write && repo.archived:
		return nil, nil, http.StatusForbidden, "This repository was archived so it is read-only."
	}
	repo.settle()
	return repo, t, 0, ""
}

func (s *Server) serveGit(w http.ResponseWriter, r *http.Request, service, path string) {
	s.running.RLock()
	defer s.running.RUnlock()
	if service != uploadPack && service != receivePack {
		const text = "Please upgrade your git client. GitHub.com no longer supports git over dumb-http."
		http.Error(w, text, http.StatusForbidden)
		return
	}
	if s.throttled(w, r, service) {
		return
	}
	repo, t, status, text := s.authorize(r, service == receivePack)
	if status != 0 {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		http.Error(w, text, status)
		return
	}
	s.mu.Lock()
	from := repo.gitFrom
	s.mu.Unlock()
	// The answer may begin before the body is read.
	_ = http.NewResponseController(w).EnableFullDuplex()
	switch {
	case from != nil:
		s.relay(w, r, from, path)
	case path == receivePack:
		repo.receive(w, r, t)
	default:
		repo.backend(r.Context(), w, r, path, r.Body, r.ContentLength)
	}
}

// Throttle is how GitHub turns away an address that has made too many fetches with no credential.
type Throttle int

// The ways to throttle.
const (
	NoThrottle  Throttle = iota
	Throttle401          // as if the repository were private
	ThrottleERR          // an ERR line in a 200
)

// ThrottleAnonymous sets how git requests with no credential are turned away.
func (s *Server) ThrottleAnonymous(throttle Throttle) {
	defer s.locked()()
	s.throttle = throttle
}

// throttled reports whether it has turned the request away.
func (s *Server) throttled(w http.ResponseWriter, r *http.Request, service string) bool {
	s.mu.Lock()
	throttle := s.throttle
	s.mu.Unlock()
	switch {
	case throttle == NoThrottle || r.Header.Get("Authorization") != "":
		return false
	case throttle == Throttle401:
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	lines := pktline.NewEncoder(w)
	if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
		_ = lines.Encodef("# service=%s\n", service)
		_ = lines.Flush()
	}
	_ = lines.EncodeString("ERR Too many unauthenticated requests from this address\n")
	return true
}

func (s *Server) relay(w http.ResponseWriter, r *http.Request, to *url.URL, path string) {
	proxy := httputil.ReverseProxy{Transport: s.proxying, FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL = to.JoinPath(path)
		p.Out.URL.Path = "/" + strings.TrimPrefix(p.Out.URL.Path, "/")
		p.Out.URL.RawQuery = r.URL.RawQuery
		p.Out.URL.User = nil
		p.Out.Host = ""
		p.Out.Header.Del("Authorization")
		if password, ok := to.User.Password(); ok {
			p.Out.SetBasicAuth(to.User.Username(), password)
		}
	}}
	proxy.ServeHTTP(w, r)
}

// backend runs `git http-backend` as a CGI program. net/http/cgi would neither
// flush git's keepalives nor end its children.
func (r *Repo) backend(
	ctx context.Context, w http.ResponseWriter, req *http.Request, path string, body io.Reader, length int64,
) {
	command := gitcmd.Command{Args: []string{"http-backend"}, Config: backendConfig, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Dir(r.Dir),
		"PATH_INFO=/" + filepath.Base(r.Dir) + "/" + path,
		"GIT_HTTP_EXPORT_ALL=1",
		"REQUEST_METHOD=" + req.Method,
		"QUERY_STRING=" + req.URL.RawQuery,
		"HTTP_GIT_PROTOCOL=" + req.Header.Get("Git-Protocol"),
		"CONTENT_TYPE=" + req.Header.Get("Content-Type"),
		"CONTENT_LENGTH=" + strconv.FormatInt(length, 10),
	}}
	if length > 0 {
		command.Stdin = body
	}
	output, input := io.Pipe()
	command.Stdout = input
	go func() { input.CloseWithError(command.Run(ctx)) }()
	// Reading to the end waits for git, and lets a push finish though its client has gone.
	defer func() { _, _ = io.Copy(io.Discard, output) }()

	reader := bufio.NewReaderSize(output, 64<<10)
	header, err := textproto.NewReader(reader).ReadMIMEHeader()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	for _, name := range []string{"Content-Type", "Cache-Control"} {
		w.Header().Set(name, header.Get(name))
	}
	code, _, _ := strings.Cut(header.Get("Status"), " ")
	if status, _ := strconv.Atoi(code); status != 0 {
		w.WriteHeader(status)
	}
	_, _ = io.Copy(flusher{w}, reader)
}

type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if n > 0 {
		_ = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
