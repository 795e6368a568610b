// Package doortest gives a test real git, a real door, and `git http-backend`
// behind the GitHub stand-in. Start at [New], then [World.Sandbox].
package doortest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// RecordAll is the config of a door that records foreign identities in every field.
const RecordAll = "policy: {author: record, committer: record, trailer: record}"

// AnyoneMayAsk is the config of a door that serves people with no binding, in every repository of acme's.
const AnyoneMayAsk = "repos: {acme/*: {policy: {requester_needs: nothing}}}"

// World is a door, and a repository acme/api with one commit by Maya on main.
type World struct {
	*stage.Stage
	*stage.Door
	T    testing.TB
	Repo *fakegithub.Repo
	// Maya is a colleague's checkout. She pushes straight to upstream.
	Maya *Checkout

	log lockedBuffer
}

// New starts a world. The lines are added to its door's config.
func New(t testing.TB, config ...string) *World {
	t.Helper()
	w := NewWithoutDoor(t)
	w.Start(config...)
	return w
}

// NewWithoutDoor returns a world whose door the test starts, here or as a process.
func NewWithoutDoor(t testing.TB) *World {
	t.Helper()
	return NewWithOptions(t, fakegithub.Options{})
}

// NewWithOptions is NewWithoutDoor for a stand-in with these options.
func NewWithOptions(t testing.TB, options fakegithub.Options) *World {
	t.Helper()
	s, err := stage.New(t.TempDir(), options)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	w := &World{Stage: s, T: t}
	w.Repo, w.Maya = w.AddRepo("acme/api")
	t.Cleanup(func() {
		if w.Door != nil {
			require.NoError(t, w.Stop())
		}
		if t.Failed() {
			t.Log("the door's log:\n" + w.Log())
		}
		require.Empty(t, s.GitHub.Faults())
		for _, secret := range append(s.GitHub.Tokens(), s.BotKey, s.AdminKey, s.AuditKey, s.IncidentKey, "gdr_") {
			require.NotContains(t, w.Log(), secret, "a secret is in the door's log")
		}
	})
	return w
}

// Start starts the door, or stops it and starts it again on the same addresses and files.
func (w *World) Start(config ...string) {
	w.T.Helper()
	var listen, adminListen string
	if w.Door != nil {
		require.NoError(w.T, w.Stop())
		listen, adminListen = strings.TrimPrefix(w.URL, "http://"), strings.TrimPrefix(w.AdminURL, "http://")
	}
	files, err := w.Configure("door", listen, adminListen, strings.Join(config, "\n"))
	require.NoError(w.T, err)
	w.Door, err = w.Serve(files, &w.log)
	// Another test may have been given one of the ports while the door was down.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && tries < 300; tries++ {
		time.Sleep(200 * time.Millisecond)
		w.Door, err = w.Serve(files, &w.log)
	}
	require.NoError(w.T, err)
	client := &http.Client{Transport: &http.Transport{}}
	w.Bot.HTTP, w.Admin.HTTP, w.Reviewer.HTTP, w.OnCall.HTTP = client, client, client, client
}

// AddRepo adds a repository with one commit on main, which Ivy and Raj may write,
// and returns Maya's checkout of it.
func (w *World) AddRepo(name policy.RepoName) (*fakegithub.Repo, *Checkout) {
	w.T.Helper()
	repo, err := w.GitHub.AddRepo(name)
	require.NoError(w.T, err)
	repo.SetRole("ivy-dev", "write")
	repo.SetRole("raj", "write")
	maya := w.NewCheckout(Identity("Maya", "maya@example.com"))
	maya.Git("init", "-q", "-b", "main")
	maya.Git("remote", "add", "origin", repo.Dir)
	maya.CommitFile("README.md", "# "+string(name)+"\n", "Begin")
	maya.Git("push", "-q", "origin", "main")
	return repo, maya
}

// BindRaj gives Raj a binding, without which he can neither ask nor steer.
func (w *World) BindRaj(aliases ...policy.Principal) {
	w.T.Helper()
	_, err := w.Admin.PutBinding(w.T.Context(), stage.Raj, api.PutBinding{Login: "raj", Aliases: aliases})
	require.NoError(w.T, err)
}

// Log returns what the door has logged.
func (w *World) Log() string { return w.log.String() }

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Upstream runs git in acme/api's bare repository.
func (w *World) Upstream(args ...string) string {
	w.T.Helper()
	return w.bare().Git(args...)
}

func (w *World) bare() *Checkout { return &Checkout{T: w.T, Dir: w.Repo.Dir} }

// Tip returns a branch's tip upstream, or "" if it is absent.
func (w *World) Tip(branch policy.Branch) string {
	w.T.Helper()
	return w.Upstream("for-each-ref", "--format=%(objectname)", string(branch.Ref()))
}

// Holds reports whether upstream has an object, reachable or not.
func (w *World) Holds(id string) bool {
	_, err := w.bare().Try("cat-file", "-e", id)
	return err == nil
}

// Records returns the audit records that match, newest first.
func (w *World) Records(filter api.AuditFilter) []api.Record {
	w.T.Helper()
	var records []api.Record
	for record, err := range w.Reviewer.AllAudit(w.T.Context(), filter) {
		require.NoError(w.T, err)
		records = append(records, record)
	}
	return records
}

// Last returns the newest record of a kind.
func (w *World) Last(kind api.Kind) api.Record {
	w.T.Helper()
	records := w.Records(api.AuditFilter{Kind: kind})
	require.NotEmpty(w.T, records, "no %s record", kind)
	return records[0]
}

// Metric returns a series, written as /metrics writes it, labels in order.
func (w *World) Metric(series string) float64 {
	w.T.Helper()
	_, text := w.HTTP(http.MethodGet, w.AdminURL+"/metrics", "", nil)
	_, rest, found := strings.Cut(text, "\n"+series+" ")
	require.True(w.T, found, "no series %s", series)
	value, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseFloat(value, 64)
	require.NoError(w.T, err)
	return number
}

// HTTP makes a request with a Bearer token, if one is given. Headers are name, value, name, value.
func (w *World) HTTP(method, url, token string, body []byte, headers ...string) (status int, text string) {
	w.T.Helper()
	request, err := http.NewRequestWithContext(w.T.Context(), method, url, bytes.NewReader(body))
	require.NoError(w.T, err)
	if request.Close = true; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(w.T, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(w.T, err)
	return response.StatusCode, string(answer)
}

// Count returns how many requests of a kind upstream has had since its last reset.
func (w *World) Count(kind fakegithub.Kind) (n int) {
	for _, request := range w.GitHub.Requests() {
		if request.Kind == kind {
			n++
		}
	}
	return n
}

// Store opens the door's database beside it.
func (w *World) Store() *store.Store {
	w.T.Helper()
	db, err := store.OpenExisting(w.T.Context(), store.Options{DataDir: w.DataDir})
	require.NoError(w.T, err)
	w.T.Cleanup(func() { _ = db.Close() })
	return db
}

// Quarantined returns what is in the door's quarantine.
func (w *World) Quarantined() []os.DirEntry {
	entries, _ := os.ReadDir(filepath.Join(w.CacheDir, "quarantine"))
	return entries
}

// Mirror returns the directory of acme/api's mirror, or "" if there is none.
func (w *World) Mirror() string {
	heads, _ := filepath.Glob(filepath.Join(w.CacheDir, "mirrors", strconv.FormatInt(int64(w.Repo.ID), 10)+"-*.git", "HEAD"))
	if len(heads) == 0 {
		return ""
	}
	return filepath.Dir(heads[0])
}

// RequireCode requires an API error with this status and code, and returns it.
func RequireCode(t testing.TB, err error, status int, code policy.Code) *api.Error {
	t.Helper()
	problem, ok := errors.AsType[*api.Error](err)
	require.True(t, ok, "want %d %s, got %v", status, code, err)
	require.Equal(t, code, problem.Code, problem.Message)
	require.Equal(t, status, problem.Status, problem.Message)
	return problem
}

// AddKeys reloads the door with more entries under api_keys.
func (w *World) AddKeys(keys ...string) {
	text, err := os.ReadFile(w.Config)
	require.NoError(w.T, err)
	more := strings.Replace(string(text), "api_keys:\n", "api_keys:\n  - "+strings.Join(keys, "\n  - ")+"\n", 1)
	require.NoError(w.T, os.WriteFile(w.Config, []byte(more), 0o600))
	w.Reload(w.T.Context(), w.Config)
}
