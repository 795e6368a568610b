package gh_test

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Millisecond)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// BenchmarkRead gives the door's own time: the median time and the mean CPU time of a read through it,
// less those of the same read sent straight to the stand-in. The
// sides alternate. GitHub's answer is fixed, and of a usual size.
func BenchmarkRead(b *testing.B) {
	const query = `{"query": "{repository(owner: \"acme\", name: \"api\") {issues(first: 30) {nodes ` +
		`{number title body url state author {login} labels(first: 100) {nodes {name}}}}}}"}`
	w := newWorld(b)
	id := strings.TrimPrefix(w.Own.NodeID(), "R_")
	text := `"title": "Retries never stop", "body": "` + strings.Repeat("It happens each night. ", 20) + `", `
	node := `{"gitdoorIn": {"gitdoorID": ` + id + `}, "number": 1, ` + text +
		`"url": "https://github.com/acme/api/issues/1", "author": {"login": "raj"}, "labels": {"nodes": [{"name": "bug"}]}}`
	item := `{"number": 1, ` + text + `"url": "` + w.GitHub.APIURL + `/repos/acme/api/issues/1", "user": {"login": "raj"}}`
	answers := map[string]string{
		"graphql": `{"data": {"repository": {"gitdoorID": ` + id + `, "issues": {"nodes": [` +
			strings.Repeat(node+",", 29) + node + `]}}}}`,
		"issues": "[" + strings.Repeat(item+",", 29) + item + "]",
	}
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		answer, isFixed := answers[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]
		if !isFixed {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(rw, answer)
	})
	for _, route := range []struct{ name, method, path, body string }{
		{"GraphQL", http.MethodPost, "/api/graphql", query},
		{"REST", http.MethodGet, "/api/v3/repos/acme/api/issues", ""},
	} {
		b.Run(route.name, func(b *testing.B) {
			var c caller
			read := func(site string) {
				request, err := http.NewRequestWithContext(b.Context(), route.method, site+route.path,
					strings.NewReader(route.body))
				require.NoError(b, err)
				request.Header.Set("Authorization", "token "+c.Token)
				response, err := http.DefaultClient.Do(request)
				require.NoError(b, err)
				defer response.Body.Close()
				size, err := io.Copy(io.Discard, response.Body)
				require.NoError(b, err)
				require.Greater(b, size, int64(15_000))
			}
			var through, direct []time.Duration
			var ownCPU time.Duration
			for i := 0; b.Loop(); i++ {
				if i%90 == 0 {
					c = w.caller(w.request(policy.Trusted)) // with a new share of the rate limit
				}
				start := cpuTime(b)
				through = append(through, timed(func() { read(w.URL) }))
				between := cpuTime(b)
				direct = append(direct, timed(func() { read(w.GitHub.GitURL) }))
				ownCPU += (between - start) - (cpuTime(b) - between)
			}
			b.ReportMetric(float64(ownCPU)/float64(time.Millisecond)/float64(len(through)), "own-cpu-ms")
			b.ReportMetric(medianMilliseconds(through)-medianMilliseconds(direct), "own-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkPRView runs `gh pr view` through the door and straight to GitHub, which is 50 ms away.
// The direct side has github.com's paths, on which gh asks least, and pays for its own connection as gh
// does on each command. It is plain HTTP behind the same load balancer, so it is spared TLS's round trip.
func BenchmarkPRView(b *testing.B) {
	program, path := ghPath(b)
	w := newWorldWithoutDoor(b, fakegithub.AllPermissions())
	github, err := url.Parse(w.GitHub.GitURL)
	require.NoError(b, err)
	var straight *httputil.ReverseProxy
	trust := w.startOn443("", func(door http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/graphql" {
				door.ServeHTTP(rw, r)
				return
			}
			r.URL.Path = "/api/graphql"
			straight.ServeHTTP(rw, r)
		})
	})
	s, _ := w.shell(w.request(policy.Trusted), append(trust, path)...)
	s.prints("gh pr view 1 && gh config set -h github.com api_host 127.0.0.1", "Tidy acme/api")
	tokens := w.GitHub.Tokens()
	withToken := s.With("GH_ENTERPRISE_TOKEN="+tokens[len(tokens)-1], "GH_HOST=github.com")
	w.GitHub.SetDelay(50 * time.Millisecond)

	var through, direct []time.Duration
	for b.Loop() {
		transport := &http.Transport{}
		straight = httputil.NewSingleHostReverseProxy(github)
		straight.Transport = transport
		through = append(through, timed(func() {
			out, err := s.Run(program, "pr", "view", "1", "-R", "acme/api")
			require.NoError(b, err, out)
		}))
		direct = append(direct, timed(func() {
			out, err := withToken.Run(program, "pr", "view", "1", "-R", "acme/api")
			require.NoError(b, err, out)
		}))
		transport.CloseIdleConnections()
	}
	b.ReportMetric(medianMilliseconds(through), "door-ms")
	b.ReportMetric(medianMilliseconds(direct), "direct-ms")
	b.ReportMetric(0, "ns/op")
}
