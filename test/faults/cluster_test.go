//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// options says what doors a cluster has.
type options struct {
	config   string
	database string   // a PostgreSQL URL, or empty for SQLite
	doors    int      // 0 is one
	process  bool     // real processes, not goroutines of the test
	ulimit   string   // the options of sh's ulimit that bind a process
	env      []string // more of a process's environment, as NAME=value
}

// cluster is a world whose doors stand behind a load balancer.
type cluster struct {
	*doortest.World
	options
	nodes      []*node
	git, admin *balancer
	repos      []*fakegithub.Repo
	outputs    outputs
}

// startCluster returns a cluster whose doors are serving.
func startCluster(t *testing.T, opts options) *cluster {
	t.Helper()
	c := newCluster(t, opts)
	for _, n := range c.nodes {
		n.start()
	}
	return c
}

// newCluster returns a cluster whose doors the test starts.
func newCluster(t *testing.T, opts options) *cluster {
	t.Helper()
	c := &cluster{World: doortest.NewWithoutDoor(t), options: opts}
	c.enableReflog(c.Repo)
	c.git, c.admin = c.newBalancer(false), c.newBalancer(true)
	for i := range max(opts.doors, 1) {
		c.nodes = append(c.nodes, c.newNode(fmt.Sprint("door", i)))
	}
	c.Door = &stage.Door{
		Door: &door.Door{URL: c.git.URL, AdminURL: c.admin.URL}, Files: c.nodes[0].Files, Clients: c.Stage.Clients(c.admin.URL),
		Stop: func() error { return nil },
	}
	// A door's git holds the App's token for as long as it waits for this answer.
	c.intercept(fakegithub.Fetch, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		for _, n := range c.nodes {
			n.descendants()
		}
		next.ServeHTTP(w, request)
	})
	t.Cleanup(func() {
		defer c.finish()
		if !t.Failed() {
			c.checkAudit()
		}
	})
	return c
}

func (c *cluster) finish() {
	for _, n := range c.nodes {
		n.stop()
		assert.Empty(c.T, n.raceReport(), "%s has a data race", n.name)
		if c.T.Failed() {
			log, crash, _ := strings.Cut(n.log(), "\nfatal error: ")
			errorLines := regexp.MustCompile(`(?m)^.*"level":"ERROR".*$`).FindAllString(log, 10)
			c.T.Logf("%s's first errors:\n%.6000s", n.name, strings.Join(errorLines, "\n"))
			c.T.Logf("the end of %s's log:\n%s\n%.3000s", n.name, log[max(0, len(log)-6000):], crash)
		}
	}
	c.checkSecrets()
}

// reconfigure restarts every door with these lines of config in place of those it had.
func (c *cluster) reconfigure(config string) {
	c.config = config
	for _, n := range c.nodes {
		n.stop()
		n.configure()
		n.start()
	}
}

// enableReflog has upstream's own git note each move of the repository's branches.
func (c *cluster) enableReflog(repo *fakegithub.Repo) {
	c.bare(repo).Git("config", "core.logAllRefUpdates", "true")
	c.repos = append(c.repos, repo)
}

func (c *cluster) bare(repo *fakegithub.Repo) *doortest.Checkout {
	return &doortest.Checkout{T: c.T, Dir: repo.Dir}
}

func (c *cluster) addRepo(name policy.RepoName) *doortest.Checkout {
	repo, maya := c.AddRepo(name)
	c.enableReflog(repo)
	return maya
}

// intercept intercepts upstream's requests of one kind until remove is called.
func (c *cluster) intercept(kind fakegithub.Kind, interceptor fakegithub.Interceptor) (remove func()) {
	return c.GitHub.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if fakegithub.KindOf(request) == kind {
			interceptor(w, request, next)
		} else {
			next.ServeHTTP(w, request)
		}
	})
}

// hold keeps upstream's requests of one kind waiting until release is called.
func (c *cluster) hold(kind fakegithub.Kind) (arrived <-chan struct{}, release func()) {
	arrivals, released := make(chan struct{}, 1024), make(chan struct{})
	remove := c.intercept(kind, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		arrivals <- struct{}{}
		<-released
		next.ServeHTTP(w, request)
	})
	release = sync.OnceFunc(func() {
		remove()
		close(released)
	})
	c.T.Cleanup(release)
	return arrivals, release
}

func ivyOn(branch policy.Branch) api.CreateRun {
	return api.CreateRun{Repo: "acme/api", Branch: branch, Requester: stage.Ivy}
}

// moveMain has a colleague push to main, so that every mirror is behind.
func (c *cluster) moveMain() {
	c.Maya.Git("commit", "-q", "--allow-empty", "-m", "Move on")
	c.Maya.Git("push", "-q", "origin", "main")
}

func (c *cluster) rewrite(s *doortest.Sandbox) (api.Rewrite, error) {
	return c.Bot.Rewrite(c.T.Context(), s.ID, api.RewriteRequest{})
}

func (c *cluster) eventually(what string, done func() bool) {
	c.T.Helper()
	for began, pause := time.Now(), time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		require.Less(c.T, time.Since(began), waitTimeout, "timed out waiting until "+what)
		time.Sleep(pause)
	}
}

// pushResult is what git printed, and whether it failed.
type pushResult struct {
	out string
	err error
}

func tryPush(s *doortest.Sandbox) pushResult {
	out, err := s.Try("push", "origin", string(s.Branch))
	return pushResult{out, err}
}

func pushInBackground(s *doortest.Sandbox) <-chan pushResult {
	return inBackground(func() pushResult { return tryPush(s) })
}

// requireUnavailable requires a failure that tells its cause, and that a retry can help.
func (a pushResult) requireUnavailable(t testing.TB, cause string) {
	t.Helper()
	require.Error(t, a.err, a.out)
	requireCause(t, a.out, cause)
	require.NotContains(t, a.out, "Everything up-to-date")
}

// requireCause looks for the cause in the door's own line. git's lines hold the door's status and port.
func requireCause(t testing.TB, out, cause string) {
	t.Helper()
	require.Regexp(t, "gitdoor: unavailable: .*"+regexp.QuoteMeta(cause), out)
	require.NotContains(t, out, "could not decide")
}

// requireUnavailable is the same for a call of the admin API.
func requireUnavailable(t testing.TB, err error) {
	t.Helper()
	require.NotEmpty(t, doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable).Message)
}

// checkAudit requires that every outcome gets settled, that the applied writes
// are exactly upstream's moves, in order, and that the chain is whole. It returns
// the records, oldest first.
func (c *cluster) checkAudit() (records []api.Record) {
	c.T.Helper()
	ctx := context.Background() // the test's own has ended by its cleanup
	db, err := store.OpenExisting(ctx, store.Options{DataDir: c.DataDir, DatabaseURL: c.database})
	require.NoError(c.T, err)
	defer db.Close()
	c.eventually("every outcome is settled", func() bool {
		pending, err := db.Pending(ctx)
		return err == nil && len(pending) == 0
	})
	_, err = verify.Log(ctx, db.DB, verify.Options{})
	require.NoError(c.T, err)

	for filter, more := (api.AuditFilter{Limit: search.MaxLimit}), true; more; more = filter.Cursor != "" {
		page, err := db.Audit(ctx, filter)
		require.NoError(c.T, err)
		records = append(records, page.Records...)
		filter.Cursor = page.NextCursor
	}
	slices.Reverse(records)
	audited := map[string][]string{}
	for _, record := range records {
		assert.NotEqual(c.T, api.Unknown, record.Outcome, "record %d: %s", record.Seq, record.OutcomeReason)
		if record.Outcome == api.Applied && len(record.Refs) > 0 {
			branch := fmt.Sprint(record.RepoID, " ", record.Branch)
			audited[branch] = append(audited[branch], fmt.Sprint(record.Refs[0].Old, " ", record.Refs[0].New))
		}
	}
	require.Equal(c.T, c.moves(), audited, "upstream's moves, and the audit log's")
	return records
}

// moves reads upstream's reflogs. People push only to main.
func (c *cluster) moves() map[string][]string {
	moves := map[string][]string{}
	for _, repo := range c.repos {
		logs := os.DirFS(filepath.Join(repo.Dir, "logs", "refs", "heads"))
		err := fs.WalkDir(logs, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || name == "main" {
				return err
			}
			text, err := fs.ReadFile(logs, name)
			branch := fmt.Sprint(repo.ID, " ", name)
			for line := range strings.Lines(string(text)) {
				moves[branch] = append(moves[branch], strings.Join(strings.Fields(line)[:2], " "))
			}
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(c.T, err)
		}
	}
	return moves
}
