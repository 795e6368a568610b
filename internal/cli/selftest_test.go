package cli_test

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/cli"
	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

const selftestLine = "selftest --repo acme/api --login ivy-dev --only push"

func TestSelftest(t *testing.T) {
	t.Parallel()
	// The operator's own door is running, and would refuse the self-test's branches.
	o := newOperator(t, `policy: {protected_branches: ["*"]}`)
	recordsBefore := o.Records(api.AuditFilter{})
	typing := func(typed string) (int, string) {
		var out output
		return cli.Main(o.args(selftestLine), strings.NewReader(typed), &out, &out), out.String()
	}
	branches := func() string { return o.Upstream("for-each-ref", "--format=%(refname:short)", "refs/heads") }

	t.Run("writes nothing until the name is typed", func(t *testing.T) {
		for _, typed := range []string{"", "y\n", "acme/other\n"} {
			status, out := typing(typed)
			require.Equal(t, 1, status, out)
			require.Contains(t, out, "nothing was done")
		}
		require.Zero(t, o.Count(fakegithub.Push))

		status, out := typing(" Acme/API\r\n")
		require.Zero(t, status, out)
		require.Regexp(t, `(?m)^pass +push +pushed 2 commits`, out)
		require.Regexp(t, `(?m)^deleted +branch gitdoor-selftest-\w+-push$`, out)
		require.Contains(t, out, "1 passed, 0 failed, 0 skipped. No branch or open pull request is left.")
		require.Equal(t, "main", branches())
		require.Equal(t, recordsBefore, o.Records(api.AuditFilter{}))
	})

	t.Run("names a bad flag's cause", func(t *testing.T) {
		fails(t, "choose from fresh-token, clone-v2", o.args(selftestLine+" --only clone")...)
		fails(t, `"login" not set`, o.args("selftest --repo acme/api")...)
	})

	t.Run("exits 1 after a failure, with GitHub's words as text", func(t *testing.T) {
		defer o.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/activity") {
				next.ServeHTTP(w, r)
				return
			}
			http.Error(w, `{"message": "gone\u001b[2J"}`, http.StatusGone)
		})()
		status, stdout, stderr := try(o.args(selftestLine + " --only activity --yes --json")...)
		require.Equal(t, 1, status, stderr)
		report := decode[selftest.Report](t, stdout)
		require.Equal(t, selftest.Failed, report.Checks[1].Status)
		require.Contains(t, stderr, `gone\x1b[2J`)
		for _, secret := range append(o.GitHub.Tokens(), o.BotKey, o.AdminKey, o.AuditKey, "gdr_", "\x1b") {
			require.NotContains(t, stdout+stderr, secret)
		}
	})

	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		t.Run("cleans up after "+signal.String(), func(t *testing.T) {
			pushing := make(chan struct{})
			release := make(chan struct{})
			holdFirstPush := sync.OnceFunc(func() {
				close(pushing)
				<-release
			})
			defer o.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if fakegithub.KindOf(r) == fakegithub.Push {
					holdFirstPush()
				}
				next.ServeHTTP(w, r)
			})()
			temp := t.TempDir()
			p := start(t, []string{"TMPDIR=" + temp}, o.args(selftestLine+" --only draft --yes")...)
			p.await("Testing acme/api")
			<-pushing
			p.signal(signal).await("cleaning up")
			close(release)
			require.Contains(t, p.exits(130), "deleted  branch")
			require.Equal(t, "main", branches())
			left, err := os.ReadDir(temp)
			require.NoError(t, err)
			require.Empty(t, left)
		})
	}

	t.Run("exits 2 if a branch is left", func(t *testing.T) {
		o.Upstream("config", "receive.denyDeletes", "true")
		status, stdout, _ := try(o.args(selftestLine + " --yes")...)
		require.Equal(t, 2, status, stdout)
		require.Contains(t, stdout, "left     branch "+strings.Fields(branches())[0]+": GitHub refused to delete it")
	})
}
