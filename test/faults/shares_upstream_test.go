//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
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

var lfsBatch = fmt.Appendf(nil, `{"operation":"download","objects":[{"oid":"%064d","size":1}]}`, 1)

// service is something that upstream can limit, as one run uses it.
type service struct {
	kind fakegithub.Kind
	repo policy.RepoName
	run  *doortest.Sandbox
}

// use returns whether the run was served, what it was told, and how many of its requests upstream saw.
func (s service) use(c *cluster) (served bool, answer string, seen int) {
	url := fmt.Sprintf("%s/%s.git", c.URL, s.repo)
	c.GitHub.ResetRequests()
	if s.kind == fakegithub.LFS {
		status, text := c.HTTP(http.MethodPost, url+"/info/lfs/objects/batch", s.run.Token, lfsBatch)
		return status == http.StatusOK, text, c.Count(s.kind)
	}
	out, err := s.run.Try("ls-remote", url)
	return err == nil, out, c.Count(s.kind)
}

func TestAPauseCoversOnlyWhatUpstreamLimited(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: "policy: {public_reads: true}"})
	c.addRepo("acme/web")
	for _, name := range []policy.RepoName{"open/one", "open/two"} {
		repo, _ := c.AddRepo(name)
		repo.SetPublic(true)
		repo.SetInstalled(false)
	}
	onAPI := c.EmptySandbox(ivyOn("w"))
	onWeb := c.EmptySandbox(api.CreateRun{Repo: "acme/web", Branch: "w", Requester: stage.Ivy})
	c.eventually("no mirror is left to fetch", func() bool { return c.Metric("gitdoor_mirror_repack_seconds_count") >= 2 })
	// Each is limited in its turn, so those after it show what its pause has left alone.
	services := []service{
		{fakegithub.LFS, "acme/api", onAPI},
		{fakegithub.LsRefs, "acme/api", onAPI},
		{fakegithub.LsRefs, "acme/web", onWeb},
		{fakegithub.LFS, "acme/web", onWeb},
		{fakegithub.LsRefs, "open/one", onAPI},
		{fakegithub.LsRefs, "open/two", onAPI},
	}
	for i, limited := range services {
		remove := c.intercept(limited.kind, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		served, answer, seen := limited.use(c)
		remove()
		require.False(t, served, answer)
		require.Equal(t, 1, seen, "%s of %s: %s", limited.kind, limited.repo, answer)

		served, answer, seen = limited.use(c)
		assert.False(t, served, "%s of %s is not paused", limited.kind, limited.repo)
		assert.Contains(t, answer, "it asked for a pause")
		assert.Zero(t, seen)
		for _, other := range services[i+1:] {
			served, answer, seen = other.use(c)
			require.True(t, served, "%s of %s stopped %s of %s: %s", limited.kind, limited.repo, other.kind, other.repo, answer)
			assert.Positive(t, seen)
		}
	}
}

// commitEmpty adds so many empty commits of the run to its branch.
func commitEmpty(s *doortest.Sandbox, commits int) {
	var script strings.Builder
	fmt.Fprintf(&script, "reset %s\nfrom %s\n", s.Branch.Ref(), s.Head())
	for range commits {
		fmt.Fprintf(&script, "commit %s\nauthor %s now\ncommitter %s now\ndata 4\nWork\n", s.Branch.Ref(), s.Author, s.Committer)
	}
	s.Input(script.String()).Git("fast-import", "--quiet", "--date-format=now")
}

// keepInDebt has the run call upstream faster than its share comes back, until stop is called.
func (c *cluster) keepInDebt(s *doortest.Sandbox) (stop func()) {
	const callers = 200 // more than the door lets wait
	ctx, cancel := context.WithCancel(c.T.Context())
	n := &noise{cluster: c, ctx: ctx, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for n.pause(50 * time.Millisecond) {
				n.post(s, s.Repo, "info/lfs/objects/batch", lfsBatch, "")
			}
		})
	}
	stop = func() {
		cancel()
		calling.Wait()
		n.client.CloseIdleConnections()
	}
	c.T.Cleanup(stop)
	c.eventually("the run is past its share", func() bool { return n.refused.Load() > 0 })
	return stop
}

func TestCheckAndFixAreChargedToTheirRun(t *testing.T) {
	t.Parallel()
	tool := doortest.BuildSandboxTool(t)
	c := startCluster(t, options{})
	requireServed := func(t *testing.T, s *doortest.Sandbox) {
		t.Helper()
		foreign := s.Commit("Foreign after "+s.Head(), doortest.AsRaj)
		out, _ := s.Checkout.Run(tool, "check")
		require.Contains(t, out, "foreign-author: ")
		out, err := s.Checkout.Run(tool, "fix")
		require.NoError(t, err, out)
		require.NotEqual(t, foreign, s.Head())
	}
	other := c.Sandbox("other")

	t.Run("the share of the log", func(t *testing.T) {
		s := c.Sandbox("fixing")
		commitEmpty(s, 1000) // their fix takes two hours' share
		requireServed(t, s)
		recorded := c.Records(api.AuditFilter{Run: s.ID})

		foreign := s.Commit("Foreign again", doortest.AsRaj)
		out, err := s.Checkout.Run(tool, "fix")
		require.Error(t, err, out)
		assert.Contains(t, out, "this run has had its share of the audit log for fixes")
		assert.Contains(t, out, "try again in ")
		assert.Equal(t, foreign, s.Head())
		out, _ = s.Checkout.Run(tool, "check")
		assert.Contains(t, out, "foreign-author: ", "a check takes none of the log")
		assert.Len(t, c.Records(api.AuditFilter{Run: s.ID}), len(recorded))
		requireServed(t, other)
	})
	t.Run("the share of calls to upstream", func(t *testing.T) {
		s := c.Sandbox("calling")
		tip := s.Commit("Foreign", doortest.AsRaj)
		pack := s.Pack("HEAD", "^origin/main")
		// The tool lists refs first, which is charged too. This is its request to the door alone.
		post := func(fix bool) string {
			url := fmt.Sprintf("%s%s?tip=%s&fix=%t", c.URL, api.CheckPath, tip, fix)
			_, text := c.HTTP(http.MethodPost, url, s.Token, pack)
			return text
		}
		run := func(command string) string {
			out, _ := s.Checkout.Run(tool, command)
			return out
		}
		require.Contains(t, post(false), "foreign-author")

		defer c.keepInDebt(s)()
		for name, try := range map[string]func() string{
			"the request of a check": func() string { return post(false) },
			"the request of a fix":   func() string { return post(true) },
			"check":                  func() string { return run("check") },
			"fix":                    func() string { return run("fix") },
		} {
			// A try that comes just as some of the share is back is only slowed.
			var answer string
			c.eventually(name+" is answered before upstream is asked", func() bool {
				before := c.Count(fakegithub.LsRefs)
				answer = try()
				return c.Count(fakegithub.LsRefs) == before
			})
			assert.Contains(t, answer, "this run has had the door call upstream too often", name)
			assert.Contains(t, answer, "try again in ", name)
		}
		requireServed(t, other)
	})
}

// shortenTokens has the door renew a token that it keeps warm every 400 ms. Upstream still takes the old ones.
func (c *cluster) shortenTokens() {
	c.intercept(fakegithub.REST, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if !strings.HasSuffix(request.URL.Path, "/access_tokens") {
			next.ServeHTTP(w, request)
			return
		}
		minted := httptest.NewRecorder()
		next.ServeHTTP(minted, request)
		var fields map[string]any
		assert.NoError(c.T, json.Unmarshal(minted.Body.Bytes(), &fields))
		fields["expires_at"] = time.Now().Add(time.Second)
		w.WriteHeader(minted.Code)
		_ = json.NewEncoder(w).Encode(fields)
	})
}

// Names are cached for minutes, so internal/github/githubapp tests those on a clock of its own.
func TestAnIdleDoorCallsNothing(t *testing.T) {
	t.Parallel()
	const repos = 6
	c, busy := startCluster(t, options{}), startCluster(t, options{})
	c.shortenTokens()
	busy.shortenTokens()
	c.addRepo("acme/closed")
	var runs []*doortest.Sandbox
	for i := range repos {
		name, missing := policy.RepoName(fmt.Sprint("acme/repo", i)), policy.RepoName(fmt.Sprint("acme/missing", i))
		c.addRepo(name)
		s := c.SandboxFor(api.CreateRun{Repo: name, Branch: "w", Requester: stage.Ivy})
		s.Commit("Work")
		s.Push()
		for _, refused := range []policy.RepoName{"acme/closed", missing} {
			out, _ := s.Try("ls-remote", fmt.Sprintf("%s/%s.git", c.URL, refused))
			require.Contains(t, out, "may not use "+string(refused))
		}
		_, err := c.Bot.CreateRun(t.Context(), api.CreateRun{Repo: missing, Branch: "w", Requester: stage.Ivy})
		doortest.RequireCode(t, err, http.StatusNotFound, api.RepoNotFound)
		runs = append(runs, s)
	}
	for _, s := range runs {
		s.End()
	}

	// The clock is a door with a live run, which renews its tokens. A call that
	// the idle door had begun may still arrive, so there is more than one try.
	const renewals, tries = 16, 3
	live := busy.EmptySandbox(ivyOn("live"))
	for range tries {
		c.GitHub.ResetRequests()
		until := len(busy.GitHub.Tokens()) + renewals
		c.eventually("the busy door has renewed its tokens", func() bool {
			live.Post(gitwire.UploadPack, lsRefs("HEAD"), "Git-Protocol", "version=2") // in case one came too late to renew
			return len(busy.GitHub.Tokens()) >= until
		})
		if len(c.GitHub.Requests()) == 0 {
			return
		}
	}
	assert.Empty(t, c.GitHub.Requests())
}
