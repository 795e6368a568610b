package githubapp

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/policy"
)

// world is a stand-in with acme/api and ivy-dev, and an App with cold caches.
type world struct {
	*testing.T
	github *fakegithub.Server
	stored *fakegithub.Repo
	repo   policy.Repo
	app    *App
}

func newWorld(t *testing.T, options fakegithub.Options) *world {
	t.Parallel()
	options.Dir = t.TempDir()
	s, err := fakegithub.Start(options)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	s.AddUser("ivy-dev", 4242)
	w := &world{T: t, github: s}
	w.stored = w.addRepo("acme/api")
	w.repo = policy.Repo{ID: w.stored.ID, Name: "acme/api"}
	w.restart(Options{})
	return w
}

func (w *world) addRepo(name policy.RepoName) *fakegithub.Repo {
	repo, err := w.github.AddRepo(name)
	require.NoError(w, err)
	return repo
}

func (w *world) restart(options Options) {
	options.AppID, options.PrivateKey, options.APIURL = w.github.AppID, w.github.PrivateKey, w.github.APIURL
	app, err := New(options)
	require.NoError(w, err)
	w.Cleanup(app.Close)
	w.app = app
}

// age makes the cached tokens older, which spares a test the wait.
func (w *world) age(by time.Duration) {
	for _, e := range w.app.tokens.entries.Values() {
		if e.value != nil {
			e.value.minted = e.value.minted.Add(-by)
		}
	}
}

// advertise asks for git's advertisement as the door would, and returns the name that it last used.
func (w *world) advertise(access Access) (used policy.RepoName, err error) {
	service := map[Access]string{Read: "git-upload-pack", Write: "git-receive-pack"}[access]
	err = w.app.WithToken(w.Context(), w.repo, access, func(token Token, name policy.RepoName) (int, error) {
		used = name
		req, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("%s/%s.git/info/refs?service=%s", w.github.GitURL, name,
			service), nil)
		req.Header.Set("Authorization", token.Basic())
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return resp.StatusCode, fmt.Errorf("git got %d", resp.StatusCode)
		}
		return 0, nil
	})
	return used, err
}

func (w *world) mustAdvertise(access Access) policy.RepoName {
	w.Helper()
	name, err := w.advertise(access)
	require.NoError(w, err)
	return name
}

// calls returns the API requests since it was last called.
func (w *world) calls() (calls []string) {
	defer w.github.ResetRequests()
	for _, r := range w.github.Requests() {
		if r.Kind == fakegithub.REST {
			calls = append(calls, r.Method+" "+strings.TrimPrefix(r.Path, "/api/v3"))
		}
	}
	return calls
}

// answer makes the stand-in answer requests whose path ends so.
func (w *world) answer(suffix string, handle http.HandlerFunc) (remove func()) {
	return w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			next = handle
		}
		next.ServeHTTP(out, r)
	})
}

func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			out.Header().Set(header[i], header[i+1])
		}
		out.WriteHeader(status)
		_, _ = out.Write([]byte(body))
	}
}

func (w *world) git(args ...string) string {
	out, err := gitcmd.Command{Dir: w.stored.Dir, Args: args,
		Config: []gitcmd.Setting{{Key: "user.name", Value: "Ivy"},
			{Key: "user.email", Value: "ivy@example.com"}}}.Output(w.Context())
	require.NoError(w, err)
	return out
}

// commit puts a commit with these parents on the branch.
func (w *world) commit(branch string, parents ...string) string {
	args := []string{"commit-tree", "-m", branch, "4b825dc642cb6eb9a060e54bf8d69288fbee4904"}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	id := w.git(args...)
	w.git("update-ref", "refs/heads/"+branch, id)
	return id
}
