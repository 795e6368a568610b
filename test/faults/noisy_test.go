//go:build linux

package faults

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// noise is what the noisy runs have in common. They talk straight to the door, with no balancer between.
type noise struct {
	*cluster
	ctx      context.Context
	client   *http.Client
	main     string
	manyRefs []byte // a push of 1,000 long refs, gzipped
	bigFetch []byte // the first 15 MiB of a fetch request, gzipped
	refused  atomic.Int64
	asked    atomic.Int64
}

// noisyRun is a live run, and one that has ended.
type noisyRun struct {
	*noise
	live, ended *doortest.Sandbox
	cold        []policy.RepoName
	number      int
}

func gzipped(data []byte, finish bool) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write(data)
	_ = writer.Flush()
	if finish {
		_ = writer.Close()
	}
	return out.Bytes()
}

func pushOfManyRefs(tip string) []byte {
	var commands []byte
	capabilities := "\x00 report-status side-band-64k"
	for i := range 1000 {
		name := fmt.Sprint(strings.Repeat("n", 1000), i)
		commands = gitwire.Appendf(commands, "%s %s refs/tags/%s%s", doortest.Zero, tip, name, capabilities)
		capabilities = ""
	}
	return append(commands, gitwire.Flush...)
}

func lsRefs(prefix policy.Ref) []byte { return gitwire.EncodeLsRefs([]policy.Ref{prefix}, true) }

// post returns the start of the answer.
func (n *noise) post(s *doortest.Sandbox, repo policy.RepoName, path string, body []byte, encoding string) string {
	url := fmt.Sprintf("http://%s/%s.git/%s", n.nodes[0].listen, repo, path)
	request, _ := http.NewRequestWithContext(n.ctx, http.MethodPost, url, bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+s.Token)
	request.Header.Set("Git-Protocol", "version=2")
	request.Header.Set("Content-Encoding", encoding)
	n.asked.Add(1)
	response, err := n.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	_, _ = io.Copy(io.Discard, response.Body)
	if bytes.Contains(start, []byte("this run has")) {
		n.refused.Add(1)
	}
	return string(start)
}

// pause reports whether the noise is to go on.
func (n *noise) pause(d time.Duration) bool {
	select {
	case <-n.ctx.Done():
	case <-time.After(d):
	}
	return n.ctx.Err() == nil
}

// holdOpen opens connections, sends the same bytes on each, and closes them after a while.
func (n *noise) holdOpen(count int, data []byte, d time.Duration) {
	var open []net.Conn
	for range count {
		conn, err := net.DialTimeout("tcp", n.nodes[0].listen, time.Second)
		if err != nil {
			break
		}
		open = append(open, conn)
		_, _ = conn.Write(data)
	}
	n.pause(d)
	for _, conn := range open {
		conn.Close()
	}
}

func unfinishedFetch(s *doortest.Sandbox, gzippedStart []byte) []byte {
	return fmt.Appendf(nil, "POST /%s.git/git-upload-pack HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer %s\r\n"+
		"Content-Encoding: gzip\r\nContent-Length: 999999\r\n\r\n%s", s.Repo, s.Token, gzippedStart)
}

func (r *noisyRun) pushAfterTheEnd() {
	for r.pause(time.Second) {
		r.post(r.ended, "acme/api", "git-receive-pack", r.manyRefs, "gzip")
	}
}

// hoard takes turns, since a run that has all its requests open can do nothing else.
func (r *noisyRun) hoard() {
	turn := shortOrLong(time.Second, 10*time.Second)
	for r.pause(turn * time.Duration(r.number) / 10) {
		r.holdOpen(shortOrLong(6, 60), unfinishedFetch(r.live, r.bigFetch), turn)
		r.holdOpen(shortOrLong(300, 1000), unfinishedFetch(r.live, nil), turn)
		r.holdOpen(300, nil, turn)
	}
}

func (r *noisyRun) loopOnUpstream() {
	for r.pause(50 * time.Millisecond) {
		r.post(r.live, "acme/api", "git-upload-pack", lsRefs("HEAD"), "")
		r.post(r.live, "acme/api", "info/lfs/objects/batch", lfsBatch, "")
	}
}

// cloneDeep asks for another depth each time, so that no answer is in the cache.
func (r *noisyRun) cloneDeep(depth int) {
	for ; r.pause(time.Second); depth++ {
		request := append(gitwire.Appendf(nil, "command=fetch\n"), gitwire.Delim...)
		request = gitwire.Appendf(gitwire.Appendf(request, "want %s\n", r.main), "deepen %d\n", depth)
		r.post(r.live, "acme/api", "git-upload-pack", append(gitwire.Appendf(request, "done\n"), gitwire.Flush...), "")
	}
}

func (r *noisyRun) push(from, content string) (tip string, applied bool) {
	var p packBuilder
	tip = p.commit(r.live, p.file(content), r.main, 0)
	command := gitwire.Appendf(nil, "%s %s %s\x00 report-status side-band-64k", from, tip, r.live.Branch.Ref())
	request := slices.Concat(command, []byte(gitwire.Flush), p.Bytes())
	answer := r.post(r.live, "acme/api", "git-receive-pack", request, "")
	return tip, strings.Contains(answer, okStatus(r.live))
}

// pushBadly replaces a large file six times, and then pushes with made-up old ids.
func (r *noisyRun) pushBadly() {
	current := doortest.Zero
	for i := 0; i < 6 && r.pause(200*time.Millisecond); {
		tip, applied := r.push(current, randomBytes(byte(6*r.number+i), shortOrLong(100<<10, 2<<20)))
		if applied {
			current = tip
			i++
		}
	}
	for i := 1; r.pause(200 * time.Millisecond); i++ {
		r.push(fmt.Sprintf("%040x", i), "x")
	}
}

// comeAndGo creates runs on cold repositories, lists many refs as each, and ends them.
func (r *noisyRun) comeAndGo() {
	for i, name := range r.cold {
		lease, err := r.Bot.CreateRun(r.T.Context(), api.CreateRun{
			Repo: name, Access: api.Read, Requester: stage.Ivy, ReadRepos: []policy.RepoPattern{"acme/refs"},
		})
		if !assert.NoError(r.T, err) {
			return
		}
		if i%3 == 0 {
			r.post(&doortest.Sandbox{Lease: lease}, "acme/refs", "git-upload-pack", lsRefs("refs/"), "")
		}
		assert.NoError(r.T, r.Bot.EndRun(r.T.Context(), lease.ID))
		r.pause(shortOrLong(0, 3*time.Second))
	}
}

// addTwin adds a repository with so many tags, which borrows its one commit from acme/api.
func (c *cluster) addTwin(name policy.RepoName, commit string, tags int) {
	repo, err := c.GitHub.AddRepo(name)
	require.NoError(c.T, err)
	repo.SetRole("ivy-dev", "write")
	refs := fmt.Appendf(nil, "%s refs/heads/main\n", commit)
	for i := range tags {
		refs = fmt.Appendf(refs, "%s refs/tags/v%06d\n", commit, i)
	}
	alternates := filepath.Join(repo.Dir, "objects", "info", "alternates")
	require.NoError(c.T, os.WriteFile(alternates, []byte(filepath.Join(c.Repo.Dir, "objects")), 0o600))
	require.NoError(c.T, os.WriteFile(filepath.Join(repo.Dir, "packed-refs"), refs, 0o600))
}

func (c *cluster) addHistory(commits int) {
	var script strings.Builder
	for i := range commits {
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter Maya <maya@example.com> now\ndata 4\nMore\n")
		if i == 0 {
			script.WriteString("from refs/heads/main^0\n")
		}
		fmt.Fprintf(&script, "M 644 inline d%d/f%d\ndata 2000\n%s\n", i%20, i%200, randomBytes(byte(i), 2000+i)[i:])
	}
	c.bare(c.Repo).Input(script.String()).Git("fast-import", "--quiet", "--date-format=now")
}

// quietRounds has each run push a commit and fetch, until done says so. It returns the median time of a call.
func quietRounds(t *testing.T, runs []*doortest.Sandbox, done func(calls int) bool) (median time.Duration, calls int) {
	var times []time.Duration
	for !done(len(times)) {
		for _, s := range runs {
			s.Git("commit", "-q", "--allow-empty", "-m", "Work")
			for _, args := range [][]string{{"push", "origin", string(s.Branch)}, {"fetch", "origin", "main"}} {
				start := time.Now()
				out, err := s.Try(args...)
				times = append(times, time.Since(start))
				assert.NoError(t, err, out)
			}
			time.Sleep(shortOrLong(0, 200*time.Millisecond))
		}
	}
	slices.Sort(times)
	return times[len(times)/2], len(times)
}

func TestNoisyNeighbours(t *testing.T) {
	t.Parallel()
	noisyRuns, duration := shortOrLong(2, 10), shortOrLong(4*time.Second, 2*time.Minute)
	opts := options{process: true, ulimit: "-n 1024", config: "limits: {max_mirror_bytes: 50MiB}"}
	if !raceEnabled() { // the detector's own memory is past the cap, which scripts/prove applies
		opts.ulimit += "," + memoryUlimit
	}
	c := startCluster(t, opts)
	door := c.nodes[0]
	c.GitHub.SetRateLimit(1_000_000, time.Hour)
	first := c.Tip("main")
	c.addTwin("acme/refs", first, shortOrLong(2000, 50_000))
	c.addHistory(shortOrLong(100, 2000))
	quiet := []*doortest.Sandbox{c.Sandbox("quiet0", "--single-branch"), c.Sandbox("quiet1", "--single-branch")}

	n := &noise{cluster: c, client: &http.Client{Transport: &http.Transport{}}, main: c.Tip("main")}
	n.manyRefs = gzipped(pushOfManyRefs(n.main), true)
	n.bigFetch = gzipped(make([]byte, 15<<20), false)
	var noisy []*noisyRun
	for i := range noisyRuns {
		r := &noisyRun{noise: n, number: i}
		r.live = c.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("noisy", i))))
		r.ended = c.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("ended", i))))
		r.ended.End()
		for j := range shortOrLong(2, 30) {
			r.cold = append(r.cold, policy.RepoName(fmt.Sprintf("acme/cold%d-%d", i, j)))
			c.addTwin(r.cold[j], first, 0)
		}
		noisy = append(noisy, r)
	}
	door.awaitIdle()
	enough := func(calls int) bool { return calls >= shortOrLong(4, 60) }
	idleMedian, _ := quietRounds(t, quiet, enough)
	before := door.usage()

	var limited atomic.Bool
	c.intercept(fakegithub.LFS, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if limited.Swap(true) {
			next.ServeHTTP(w, request)
			return
		}
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	var stop context.CancelFunc
	n.ctx, stop = context.WithTimeout(t.Context(), duration)
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	for _, r := range noisy {
		for _, work := range []func(){r.pushAfterTheEnd, r.hoard, r.loopOnUpstream, r.pushBadly, r.comeAndGo} {
			working.Go(work)
		}
		for i := range 4 {
			working.Go(func() { r.cloneDeep(10_000 * (1 + 4*r.number + i)) })
		}
	}
	noisyMedian, calls := quietRounds(t, quiet, func(calls int) bool {
		status, text := door.get("/healthz")
		assert.Equal(t, http.StatusOK, status, text)
		return calls > 0 && n.ctx.Err() != nil
	})
	working.Wait()
	n.client.CloseIdleConnections()
	for _, r := range noisy {
		r.live.End()
	}
	t.Logf("%d quiet calls: median %s, and %s on the idle door", calls, noisyMedian, idleMedian)
	t.Logf("%d noisy calls, of which %d were past a share; peak RSS %d MiB",
		n.asked.Load(), n.refused.Load(), door.peakRSS()>>20)
	if !raceEnabled() {
		assert.Less(t, door.peakRSS(), int64(memoryCap))
	}
	if *long { // the short form shares its machine with other tests
		assert.LessOrEqual(t, noisyMedian, 3*idleMedian)
	}
	checkLogGrowth(t, c, noisy)
	checkAtRest(t, door, before)
}

func checkLogGrowth(t *testing.T, c *cluster, noisy []*noisyRun) {
	largest := 0
	for _, r := range noisy {
		records := slices.Concat(
			c.Records(api.AuditFilter{Run: r.live.ID}), c.Records(api.AuditFilter{Run: r.ended.ID}))
		text, err := json.Marshal(records)
		require.NoError(t, err)
		largest = max(largest, len(text))
	}
	t.Logf("the noisiest run added %d kB to the log", largest/1000)
	assert.Less(t, largest, 1_000_000)
}

// checkAtRest requires that the door gives back what the noise took. Mirrors and answers are caches with limits.
func checkAtRest(t *testing.T, door *node, before usage) {
	door.awaitCleanCache()
	door.awaitNoDescendants()
	// An idle Go program collects its garbage every two minutes, and kept connections close after as long.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		now := door.usage()
		assert.LessOrEqual(t, now.descriptors, before.descriptors+shortOrLong(100, 30))
		assert.LessOrEqual(t, now.goroutines, before.goroutines+shortOrLong(100, 30))
		if *long {
			assert.LessOrEqual(t, now.heapMiB, before.heapMiB+32)
		}
	}, shortOrLong(waitTimeout, 5*time.Minute), 200*time.Millisecond)
	mirrors := diskUsed(filepath.Join(door.CacheDir, "mirrors"))
	t.Logf("before: %+v; at rest: %+v; mirrors %d MiB", before, door.usage(), mirrors>>20)
	assert.LessOrEqual(t, mirrors, int64(51<<20))
}
