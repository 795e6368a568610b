package selftest_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// world is the stand-in behind a proxy, which can misbehave.
type world struct {
	*doortest.World
	options selftest.Options
	fault   fault
}

// fault answers a request in GitHub's place. It may change the request, or github's answer.
type fault func(w *world, x *exchange)

// exchange is one request to the proxy.
type exchange struct {
	*http.Request
	body   string // the request's
	github http.Handler
	answer *httptest.ResponseRecorder
}

// is reports whether the request has this method, and its path matches the pattern.
func (x *exchange) is(method, pattern string) bool {
	return x.Method == method && regexp.MustCompile(pattern).MatchString(x.URL.Path)
}

var pushCommand = regexp.MustCompile(`^[0-9a-f]{4}([0-9a-f]{40}) ([0-9a-f]{40}) refs/heads/([^\x00]+)\x00`)

const zeroID = "0000000000000000000000000000000000000000"

type push struct {
	old, next string
	branch    policy.Branch
}

// push returns the request's command, or a zero value if it is no push.
func (x *exchange) push() push {
	match := pushCommand.FindStringSubmatch(x.body)
	if match == nil {
		return push{}
	}
	return push{old: match[1], next: match[2], branch: policy.Branch(match[3])}
}

func (p push) creates() bool { return p.old == zeroID }
func (p push) deletes() bool { return p.next == zeroID }
func (p push) updates() bool { return p.branch != "" && !p.creates() && !p.deletes() }

// forward asks GitHub.
func (x *exchange) forward() {
	request := x.Clone(x.Context())
	request.Body = io.NopCloser(strings.NewReader(x.body))
	request.ContentLength = int64(len(x.body))
	request.TransferEncoding = nil
	request.Header.Del("Accept-Encoding")
	request.Header.Del("If-None-Match")
	x.answer = httptest.NewRecorder()
	x.github.ServeHTTP(x.answer, request)
}

// edit asks GitHub, and replaces what matches in its answer.
func (x *exchange) edit(pattern, replacement string) {
	x.forward()
	x.answer.Header().Del("Etag")
	x.answer.Body = bytes.NewBuffer(regexp.MustCompile(pattern).ReplaceAll(x.answer.Body.Bytes(), []byte(replacement)))
}

func (x *exchange) respond(status int, body string) {
	x.answer = httptest.NewRecorder()
	x.answer.WriteHeader(status)
	x.answer.Body.WriteString(body)
}

// report answers a push with this status line, and applies nothing.
func (x *exchange) report(format string, args ...any) {
	packet := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	x.respond(http.StatusOK, packet("\x01"+packet("unpack ok\n")+packet(fmt.Sprintf(format+"\n", args...))+"0000")+"0000")
}

func (x *exchange) refusePush(reason string) { x.report("ng %s %s", x.push().branch.Ref(), reason) }

// dropLines takes the packets that begin with a word out of a fetch request.
func (x *exchange) dropLines(word string) {
	for _, match := range regexp.MustCompile(`([0-9a-f]{4})`+word).FindAllStringSubmatch(x.body, -1) {
		length, _ := strconv.ParseInt(match[1], 16, 0)
		start := strings.Index(x.body, match[0])
		x.body = x.body[:start] + x.body[start+int(length):]
	}
}

func newWorld(t *testing.T, misbehave fault) *world {
	w := &world{World: doortest.NewWithoutDoor(t), fault: misbehave}
	w.Repo.SetRole("ivy-dev", "write")
	target, err := url.Parse(w.GitHub.GitURL)
	require.NoError(t, err)
	github := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.serve(out, r, github)
	}))
	t.Cleanup(proxy.Close)

	dir := t.TempDir()
	path := filepath.Join(dir, "gitdoor.yaml")
	const text = "github: {app_id: %d, private_key_file: app.pem, git_url: %q, api_url: %q, noreply_domain: %s}"
	content := fmt.Appendf(nil, text, w.GitHub.AppID, proxy.URL, proxy.URL+"/api/v3", noreplyDomain)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "app.pem"), w.GitHub.PrivateKey, 0o600))
	cfg, err := config.Load(path)
	require.NoError(t, err)
	w.options = selftest.Options{
		Config:   cfg,
		Repo:     "acme/api",
		Login:    "ivy-dev",
		MaxLag:   time.Minute,
		OnStart:  func(string) {},
		OnResult: func(selftest.Result) {},
	}
	return w
}

func (w *world) serve(out http.ResponseWriter, r *http.Request, github http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	x := &exchange{Request: r, body: string(body), github: github}
	if w.fault != nil {
		w.fault(w, x)
	}
	if x.answer == nil {
		x.forward()
	}
	for name, values := range x.answer.Header() {
		out.Header()[name] = values
	}
	out.Header().Del("Content-Length")
	if location := out.Header().Get("Location"); location != "" {
		out.Header().Set("Location", strings.TrimPrefix(location, w.GitHub.GitURL))
	}
	out.WriteHeader(x.answer.Code)
	_, _ = x.answer.Body.WriteTo(out)
}

const noreplyDomain = "users.noreply.github.com"

func (w *world) run(only ...selftest.Name) selftest.Report {
	w.T.Helper()
	w.options.Only = only
	report, err := selftest.Run(w.T.Context(), w.options)
	require.NoError(w.T, err)
	return report
}

// branches lists the branches but main.
func (w *world) branches() []string {
	all := w.Upstream("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags")
	return strings.Fields(strings.TrimSuffix(all, "main"))
}

// requireClean requires that the repository is as it was, but for closed pull requests, and that the report says so.
func (w *world) requireClean(report selftest.Report) {
	w.T.Helper()
	require.Empty(w.T, w.branches())
	require.Equal(w.T, w.Maya.Head(), w.Tip("main"))
	for _, pull := range w.Repo.Pulls() {
		require.True(w.T, pull.Closed)
	}
	require.False(w.T, report.LeftAnything(), "%+v", report.Cleanup)
}

func resultOf(t testing.TB, report selftest.Report, name selftest.Name) selftest.Result {
	t.Helper()
	for _, result := range report.Checks {
		if result.Name == name {
			return result
		}
	}
	require.Failf(t, "no such result", "%s is not in %+v", name, report.Checks)
	return selftest.Result{}
}

// requireResult requires a check's status, and these words in its detail or output.
func requireResult(t testing.TB, report selftest.Report, name selftest.Name, status selftest.Status, words string) {
	t.Helper()
	result := resultOf(t, report, name)
	require.Equal(t, status, result.Status, "%+v", report.Checks)
	require.Contains(t, result.Detail+"\n"+strings.Join(result.Output, "\n"), words)
}
