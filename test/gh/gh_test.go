package gh_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// serveOn443 puts a handler at https://127.0.0.1, and returns the variables that make git and gh trust it.
func serveOn443(t testing.TB, handler http.Handler) []string {
	server := httptest.NewUnstartedServer(handler)
	require.NoError(t, server.Listener.Close())
	var err error
	server.Listener, err = net.Listen("tcp", "127.0.0.1:443")
	require.NoError(t, err)
	server.StartTLS()
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(file, certificate, 0o600))
	return []string{"SSL_CERT_FILE=" + file, "GIT_SSL_CAINFO=" + file}
}

// startOn443 starts the door behind a load balancer that ends TLS, and to which more can be added.
func (w *world) startOn443(config string, wrappers ...func(http.Handler) http.Handler) (trust []string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w.T, err)
	require.NoError(w.T, free.Close())
	files, err := w.Configure("door", free.Addr().String(), "", "public_url: https://127.0.0.1\n"+config)
	require.NoError(w.T, err)
	w.Door, err = w.Serve(files, io.Discard)
	require.NoError(w.T, err)
	var balancer http.Handler = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: free.Addr().String()})
	for _, wrap := range wrappers {
		balancer = wrap(balancer)
	}
	return serveOn443(w.T, balancer)
}

// shell returns a clone under the run's env, on its branch.
func (w *world) shell(request api.CreateRun, env ...string) (shell, api.Lease) {
	s := w.EmptySandbox(request)
	checkout := s.With(env...)
	checkout.Git("clone", "-q", "https://github.com/acme/api.git", ".")
	checkout.Git("switch", "-qc", string(s.Branch))
	return shell{checkout}, s.Lease
}

// The tests that use port 443 cannot be parallel.
func TestStockGHWorksFromTheEnvAlone(t *testing.T) {
	_, path := ghPath(t)
	w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
	env := append(w.startOn443("policy: {api: write}"), path)

	reader, _ := w.shell(w.request(policy.Untrusted), env...)
	reader.prints("gh pr view 1", "Tidy acme/api", "By Maya.")
	reader.prints("gh pr list", "Tidy acme/api")
	reader.prints("gh pr list --search tidy --label bug", "Tidy acme/api")
	reader.prints("gh pr status", "Tidy acme/api")
	reader.prints("gh pr diff 1", "+retries = 3")
	reader.fails("gh pr checks 1", "test\tfail")
	reader.prints("gh pr checkout 1 && git log -1 --format=%s", "Tidy")
	reader.prints("gh issue view 101 --comments", "I see it too.")
	reader.prints("gh issue list", "Retries never stop", "Logs are noisy")
	reader.prints("gh run list", "Retry three times")
	reader.prints("gh run view 900 --log-failed", "--- FAIL: TestRetry")
	reader.prints("gh release download v1 && cat tool.txt", "the bytes of assets")
	reader.prints("gh repo view", "The repository acme/api", "# acme/api")
	reader.prints("gh api --paginate 'repos/acme/api/issues?per_page=1' --jq '.[].number'", "101\n102\n103\n")
	reader.prints("gh search issues retries", "Retries never stop")
	reader.prints("gh label list && gh auth status", "needs review", "gitdoor-demo[bot]")
	reader.fails("gh issue list -R acme/other", "gitdoor: forbidden: ", "read_repos")
	for _, noun := range []string{"pr view 1", "issue view 101", "repo view"} {
		// Without a value, --json lists its fields. The door serves all but projects.
		reader.prints(fmt.Sprintf(`gh %s --json "$(gh %[1]s --json 2>&1 | grep '^ ' | grep -v '^ *project' |`+
			` tr -d ' ' | paste -sd,)"`, noun), `"id":`)
	}
	require.Empty(t, w.GitHub.TakeWrites())

	s, run := w.shell(w.request(policy.Trusted), env...)
	s.Commit("Retry")
	s.Git("push", "-qu", "origin", "HEAD")
	s.fails("gh pr create --title Retry --body Why", "gitdoor: approval-required: ", "gh pr create --draft")
	s.prints("gh pr create --draft --title Retry --body Why --label bug --reviewer raj", "/acme/api/pull/2")
	s.prints("gh pr edit --title 'Retry thrice' --add-label 'needs review' --remove-label bug --add-assignee raj")
	s.prints("gh pr comment --body Done", "#issuecomment-1")
	s.prints("gh pr view --json title,body,labels,comments --jq '.title, .body, .labels[].name, .comments[].body'",
		"Retry thrice\nRequested by @ivy-dev in Slack\n\nWhy\nneeds review\nRequested by @ivy-dev in Slack\n<!-- gitdoor ", " -->\n\nDone\n")
	s.fails("gh pr ready", "gitdoor: approval-required: ", s.Head())
	caller{w, run}.approve(api.Approval{Tip: w.Repo.Pulls()[1].HeadID})
	s.prints("gh pr ready")
	require.False(t, w.Repo.Pulls()[1].Draft)

	triager, _ := w.shell(w.request(policy.Trusted), env...)
	triager.prints("gh issue comment 101 --body Fixed", "/issues/101#issuecomment-1")
	triager.prints("gh issue create --title Flaky --body Often --label bug", "/acme/api/issues/104")
	triager.prints("gh issue close 101 && gh issue view 101 --json state", "CLOSED")
	triager.prints("gh run rerun 900 --failed")
	require.Contains(t, fmt.Sprint(w.GitHub.TakeWrites()), "rerun-failed-jobs")

	s.fails("gh pr merge --squash", "gitdoor: api-denied: no run may merge")
	s.fails("gh pr review 1 --approve", "gitdoor: api-denied: no run may approve", "gh pr review --comment")
	s.fails("gh pr edit --base mayas", "gitdoor: api-denied: no run may change a pull request's base")
	s.fails("gh pr update-branch", "gitdoor: api-denied: no run may make a commit", "git pull --no-rebase origin main")
	s.fails("gh run rerun 900", "gitdoor: api-denied: ", "gh run rerun --failed")
	require.Empty(t, w.GitHub.TakeWrites())
	s.prints("gh pr review 1 --comment --body Fine && git pull -q --no-rebase origin main && git push -q")

	t.Run("after setup, a pasted URL works, also without the env", func(t *testing.T) {
		tool := doortest.BuildSandboxTool(t)
		s.prints(tool+" setup && gh pr view https://github.com/acme/api/pull/1", "Tidy acme/api")
		bare := shell{w.NewCheckout(env).Input(run.Token)}
		bare.prints(tool + " setup --url https://127.0.0.1")
		bare.prints("git clone -q https://github.com/acme/api.git . && gh issue view 102", "Timeouts are short")
		bare.prints("gh pr view https://github.com/acme/api/pull/1", "Tidy acme/api")
	})
}

func TestSetupMakesGHWorkWithADoorAtAnyAddress(t *testing.T) {
	t.Parallel()
	_, path := ghPath(t)
	w := newWorld(t, "policy: {api: write}")
	s, run := w.shell(w.request(policy.Untrusted), path)
	for name := range run.Env {
		require.NotRegexp(t, `(?i)proxy|^GH_HOST$|^GH_\w*TOKEN$`, name, "this would send some traffic astray")
	}
	tool := doortest.BuildSandboxTool(t)
	s.prints(tool + " setup")
	socket := func() string { return strings.TrimSpace(s.Shell("gh config get http_unix_socket")) }
	first := socket()
	s.prints(tool + " setup")
	second := socket()

	s.prints("gh pr status", "Tidy acme/api")
	s.prints("gh pr view https://github.com/acme/api/pull/1", "Tidy acme/api")
	s.prints("gh run view 900 --log-failed", "--- FAIL: TestRetry")
	s.prints("gh api --paginate 'repos/acme/api/issues?per_page=1' --jq '.[].number'", "101\n102\n103\n")
	s.fails("gh issue comment 102 --body Mine", "gitdoor: approval-required: ")
	c := caller{w, run}
	c.approve(api.Approval{Action: c.actions()[0].ID})
	s.prints("gh issue comment 102 --body Mine", "#issuecomment-1")
	s.prints("! grep -r gdr_ ~/.config/gh")

	// A relay ends when it is replaced, and when setup's files go.
	s.Shell("rm -r ~/.config/gitdoor")
	for _, socket := range []string{first, second} {
		require.Eventually(t, func() bool {
			_, err := os.Stat(filepath.Dir(socket))
			return os.IsNotExist(err)
		}, time.Minute, 50*time.Millisecond)
	}
}

func TestCloneSetsGHUp(t *testing.T) {
	t.Parallel()
	_, path := ghPath(t)
	w := newWorld(t)
	s, _ := w.shell(w.request(policy.Trusted), path)
	clone := doortest.BuildSandboxTool(t) + " clone https://github.com/acme/api"
	s.fails("GITDOOR_TOKEN=gdr_wrong "+clone, "no run's token")
	s.prints("test ! -e ~/.config/gh")
	s.prints(clone+" && cd api && gh pr view 1", "Tidy acme/api")
}

func TestAnAppWithoutTheNewPermissionsServesTheRest(t *testing.T) {
	_, path := ghPath(t)
	w := newWorldWithoutDoor(t, nil)
	s, _ := w.shell(w.request(policy.Trusted), append(w.startOn443("policy: {api: write}"), path)...)
	s.prints("gh pr view 1 && gh pr status && gh pr diff 1", "Tidy acme/api", "+retries = 3")
	s.prints("gh pr comment 1 --body Fine", "#issuecomment-1")
	s.fails("gh pr checks 1", "the App lacks", "checks:read")
	s.fails("gh pr view 1 --json statusCheckRollup", "the App lacks", "checks:read")
	s.fails("gh issue view 101", "the App lacks", "issues:read")
	s.fails("gh run list", "the App lacks", "actions:read")
	s.fails("gh issue create --title Flaky --body Often", "the App lacks the permission issues:write")
}
