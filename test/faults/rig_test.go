//go:build linux

package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

var (
	long = flag.Bool("long", false, "run the long forms")
	seed = flag.Uint64("seed", 1, "chooses the delays and the foreign pushes")

	program string // gitdoor, built once
)

// patience bounds every wait for something that must happen. It is no measure of speed.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	// Many proofs only wait out a time limit. The command line can still say otherwise.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "gitdoor-proof")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "gitdoor")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "../../cmd/gitdoor").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build gitdoor: %v\n%s", err, out))
	}
	m.Run()
}

// form returns the size of the form that is running.
func form[T any](short, full T) T {
	if *long {
		return full
	}
	return short
}

func seeded(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// noise returns bytes that do not compress.
func noise(kind byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{kind}).Read(data)
	return string(data)
}

// setup says what doors a rig has.
type setup struct {
	config   string
	database string // a PostgreSQL URL, or empty for SQLite
	doors    int    // 0 is one
	process  bool   // real processes, not goroutines of the test
	ulimit   string // the options of sh's ulimit that bind a process
}

// rig is a world whose doors stand behind a load balancer.
type rig struct {
	*doortest.World
	setup
	nodes      []*node
	git, admin *balancer
	repos      []*fakegithub.Repo
	exposed    exposure
}

// start returns a rig whose doors are serving.
func start(t *testing.T, s setup) *rig {
	t.Helper()
	r := prepare(t, s)
	for _, n := range r.nodes {
		n.start()
	}
	return r
}

// prepare returns a rig whose doors the test starts.
func prepare(t *testing.T, s setup) *rig {
	t.Helper()
	r := &rig{World: doortest.NewWithoutDoor(t), setup: s}
	r.watch(r.Repo)
	r.git, r.admin = r.balance(false), r.balance(true)
	for i := range max(s.doors, 1) {
		r.nodes = append(r.nodes, r.newNode(fmt.Sprint("door", i)))
	}
	r.Door = &stage.Door{
		Door: &door.Door{URL: r.git.URL, AdminURL: r.admin.URL}, Files: r.nodes[0].Files, Clients: r.Stage.Clients(r.admin.URL),
		Stop: func() error { return nil },
	}
	// A door's git holds the App's token for as long as it waits for this answer.
	r.on(fakegithub.Fetch, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		for _, n := range r.nodes {
			n.descendants()
		}
		next.ServeHTTP(w, request)
	})
	t.Cleanup(func() {
		defer r.finish()
		if !t.Failed() {
			r.checkAudit()
		}
	})
	return r
}

func (r *rig) finish() {
	for _, n := range r.nodes {
		n.stop()
		if r.T.Failed() {
			log, crash, _ := strings.Cut(n.log(), "\nfatal error: ")
			r.T.Logf("the end of %s's log:\n%s\n%.3000s", n.name, log[max(0, len(log)-6000):], crash)
		}
	}
	r.checkSecrets()
}

// watch has upstream's own git note each move of the repository's branches.
func (r *rig) watch(repo *fakegithub.Repo) {
	r.bare(repo).Git("config", "core.logAllRefUpdates", "true")
	r.repos = append(r.repos, repo)
}

func (r *rig) bare(repo *fakegithub.Repo) *doortest.Checkout {
	return &doortest.Checkout{T: r.T, Dir: repo.Dir}
}

func (r *rig) addRepo(name policy.RepoName) *doortest.Checkout {
	repo, maya := r.AddRepo(name)
	r.watch(repo)
	return maya
}

// on intercepts upstream's requests of one kind until remove is called.
func (r *rig) on(kind fakegithub.Kind, intercept fakegithub.Interceptor) (remove func()) {
	return r.GitHub.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if fakegithub.KindOf(request) == kind {
			intercept(w, request, next)
		} else {
			next.ServeHTTP(w, request)
		}
	})
}

// hold keeps upstream's requests of one kind waiting until release is called.
func (r *rig) hold(kind fakegithub.Kind) (arrived <-chan struct{}, release func()) {
	arrivals, released := make(chan struct{}, 1024), make(chan struct{})
	remove := r.on(kind, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		arrivals <- struct{}{}
		<-released
		next.ServeHTTP(w, request)
	})
	release = sync.OnceFunc(func() {
		remove()
		close(released)
	})
	r.T.Cleanup(release)
	return arrivals, release
}

func ivyOn(branch policy.Branch) api.CreateRun {
	return api.CreateRun{Repo: "acme/api", Branch: branch, Requester: stage.Ivy}
}

// moveMain has a colleague push to main, so that every mirror is behind.
func (r *rig) moveMain() {
	r.Maya.Git("commit", "-q", "--allow-empty", "-m", "Move on")
	r.Maya.Git("push", "-q", "origin", "main")
}

func (r *rig) rewrite(s *doortest.Sandbox) (api.Rewrite, error) {
	return r.Bot.Rewrite(r.T.Context(), s.ID, api.RewriteRequest{})
}

func (r *rig) eventually(what string, done func() bool) {
	r.T.Helper()
	for began, pause := time.Now(), time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		require.Less(r.T, time.Since(began), patience, "waited in vain until "+what)
		time.Sleep(pause)
	}
}

func await[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "waited in vain for "+what)
	}
	return value
}

// behind runs work while the test goes on.
func behind[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

// attempt is what git printed, and whether it failed.
type attempt struct {
	out string
	err error
}

func tryPush(s *doortest.Sandbox) attempt {
	out, err := s.Try("push", "origin", string(s.Branch))
	return attempt{out, err}
}

func pushBehind(s *doortest.Sandbox) <-chan attempt {
	return behind(func() attempt { return tryPush(s) })
}

// requireUnavailable requires a failure that tells its cause, and that a retry can help.
func (a attempt) requireUnavailable(t testing.TB, cause string) {
	t.Helper()
	require.Error(t, a.err, a.out)
	require.Contains(t, a.out, "gitdoor: unavailable: ")
	require.Contains(t, a.out, cause)
	require.NotContains(t, a.out, "Everything up-to-date")
}

// requireUnavailable is the same for a call of the admin API.
func requireUnavailable(t testing.TB, err error) {
	t.Helper()
	require.NotEmpty(t, doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable).Message)
}

// checkAudit requires that every outcome gets settled, that the applied writes
// are exactly upstream's moves, in order, and that the chain is whole. It returns
// the records, oldest first.
func (r *rig) checkAudit() (records []api.Record) {
	r.T.Helper()
	ctx := context.Background() // the test's own has ended by its cleanup
	db, err := store.OpenExisting(ctx, store.Options{DataDir: r.DataDir, DatabaseURL: r.database})
	require.NoError(r.T, err)
	defer db.Close()
	r.eventually("every outcome is settled", func() bool {
		pending, err := db.Pending(ctx)
		return err == nil && len(pending) == 0
	})
	_, err = db.Verify(ctx, store.VerifyOptions{})
	require.NoError(r.T, err)

	for filter, more := (api.AuditFilter{Limit: store.MaxLimit}), true; more; more = filter.Cursor != "" {
		page, err := db.Audit(ctx, filter)
		require.NoError(r.T, err)
		records, filter.Cursor = append(records, page.Records...), page.NextCursor
	}
	slices.Reverse(records)
	audited := map[string][]string{}
	for _, record := range records {
		assert.NotEqual(r.T, api.Unknown, record.Outcome, "record %d: %s", record.Seq, record.OutcomeReason)
		if record.Outcome == api.Applied && len(record.Refs) > 0 {
			branch := fmt.Sprint(record.RepoID, " ", record.Branch)
			audited[branch] = append(audited[branch], fmt.Sprint(record.Refs[0].Old, " ", record.Refs[0].New))
		}
	}
	require.Equal(r.T, r.moves(), audited, "upstream's moves, and the audit log's")
	return records
}

// moves reads upstream's reflogs. People push only to main.
func (r *rig) moves() map[string][]string {
	moves := map[string][]string{}
	for _, repo := range r.repos {
		logs, err := filepath.Glob(filepath.Join(repo.Dir, "logs", "refs", "heads", "*"))
		require.NoError(r.T, err)
		for _, path := range logs {
			text, err := os.ReadFile(path)
			require.NoError(r.T, err)
			for line := range strings.Lines(string(text)) {
				if branch := fmt.Sprint(repo.ID, " ", filepath.Base(path)); filepath.Base(path) != "main" {
					moves[branch] = append(moves[branch], strings.Join(strings.Fields(line)[:2], " "))
				}
			}
		}
	}
	return moves
}
