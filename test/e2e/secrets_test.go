package e2e

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

func allowShown(w *doortest.World, s *doortest.Sandbox, refusal string) {
	w.T.Helper()
	id := policy.SecretID(regexp.MustCompile(`sec_\w+`).FindString(refusal))
	_, err := w.Bot.Grant(w.T.Context(), s.ID, api.Grants{AllowSecrets: []policy.SecretID{id}})
	require.NoError(w.T, err)
}

func TestALargeLogIsScannedToItsEnd(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {scan_timeout: 10m}") // the race detector is slow
	s := w.Sandbox("logs")
	log := strings.Repeat(string(secrettest.Log(rand.New(rand.NewPCG(24, 8)), 10<<10)), 850) // more than a buffer of packfile holds
	key := makeUpToken(6)
	s.CommitFile("debug.log", log+s.Shell("env"), "Debug")
	out := s.Refused(policy.SecretFound)
	assert.Contains(t, out, "(gitdoor-run-token) at debug.log:")
	requireShownNowhere(w, s.Token, out)

	s.CommitFile("debug.log", log+key.text+"\n", "Debug", "--amend")
	allowShown(w, s, s.Refused(policy.SecretFound))
	s.Push()
	record := w.Last(api.KindPush)
	assert.Equal(t, policy.Accepted, record.Verdict)
	require.Len(t, record.Content.AllowedSecrets, 1)
	assert.Equal(t, strings.Count(log, "\n")+1, record.Content.AllowedSecrets[0].Line)

	// GitHub has that key now, so a run with no grant can add to the file, which it sends as a delta.
	s.End()
	s = w.Sandbox("logs")
	s.CommitFile("debug.log", log+key.text+"\nmore\n", "Debug more")
	s.Push()
	s.CommitFile("debug.log", log+key.text+"\n"+makeUpToken(7).text, "Debug again")
	s.Refused(policy.SecretFound)
}

func TestGitLFSIsStoppedBeforeASecret(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git-lfs"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git-lfs is not installed")
	}
	w := doortest.New(t)
	var received atomic.Int64
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut {
			r.Body = io.NopCloser(io.TeeReader(r.Body, counter{&received}))
		}
		next.ServeHTTP(rw, r)
	})
	s := w.Sandbox("logs")
	s.Shell("git lfs install && git lfs track '*.log' && git add .gitattributes")
	s.Commit("Track logs")
	log := string(secrettest.Log(rand.New(rand.NewPCG(24, 9)), 3<<20))
	key := makeUpToken(8)
	var out string
	for _, c := range []struct{ before, secret, shown string }{
		{"", s.Shell("env"), s.Token}, {log, s.Shell("env"), s.Token}, {log, key.text, key.value},
	} {
		received.Store(0)
		refusals := len(w.Records(api.AuditFilter{Code: policy.SecretFound}))
		s.CommitFile("debug.log", c.before+c.secret+"\n"+log, "Debug", "--amend")
		var err error
		out, err = s.Try("push", "origin", "logs")
		require.Error(t, err)
		assert.Contains(t, out, "gitdoor: secret: the LFS file has a secret")
		assert.NotContains(t, out+w.Log(), c.shown)
		assert.LessOrEqual(t, received.Load(), int64(len(c.before)))
		assert.Len(t, w.Records(api.AuditFilter{Code: policy.SecretFound}), refusals+1, "git-lfs does not send it again")
	}
	allowShown(w, s, out)
	s.Push()
	assert.Len(t, w.Last(api.KindLFS).Content.AllowedSecrets, 1)
}

type counter struct{ bytes *atomic.Int64 }

func (c counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return len(p), nil
}

func TestPushProtectionIsRecorded(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	const reached = "gitdoor_push_protection_refusals_total"
	for count, rule := range []string{"Cannot create ref due to creations being restricted", "GITHUB PUSH PROTECTION"} {
		remove := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if fakegithub.KindOf(r) != fakegithub.Push {
				next.ServeHTTP(rw, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			report := gitwire.EncodeReport([]gitwire.Status{
				{Ref: "refs/heads/w", Failure: "push declined due to repository rule violations"},
			})
			answer := gitwire.Appendf(nil, "\x02error: GH013: Repository rule violations found.\n- %s", rule[:9])
			answer = gitwire.Appendf(answer, "\x02%s\n", rule[9:])
			_, _ = rw.Write(append(gitwire.Appendf(answer, "\x01%s", report), gitwire.Flush...))
		})
		out, err := s.Try("push", "origin", "w")
		require.Error(t, err)
		assert.Contains(t, out, rule)
		record := w.Last(api.KindPush)
		assert.Equal(t, api.UpstreamRefused, record.Outcome)
		assert.Equal(t, count == 1, strings.Contains(record.OutcomeReason, "so it reached GitHub"))
		assert.EqualValues(t, count, w.Metric(reached))
		remove()
	}
}

// The bot's own fields are scanned by no route, so this rests on how the API reads a body, and on the writer.
func TestNoFieldOfARecordOrRequestKeepsASecret(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.AnyoneMayAsk)
	key := makeUpToken(9)
	s := w.SandboxFor(api.CreateRun{
		Repo: "acme/api", Branch: "w", Requester: "slack:U404", RequesterName: "Ann " + key.text,
		Metadata: map[string]string{"link": "https://acme.io/?k=" + key.text, key.text: "1"},
	})
	s.Commit("Work")
	s.Push()
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(t, err)
	pulls := fmt.Sprintf("%+v", w.Repo.Pulls())
	assert.Contains(t, pulls, "Ann ")
	_, page := w.HTTP(http.MethodGet, w.AdminURL+"/audit/runs/"+string(s.ID), w.AuditKey, nil)
	assert.Contains(t, page, "Ann [redacted]")
	requireShownNowhere(w, key.value, pulls, page)
	assert.Contains(t, w.Log(), "https://acme.io/?k=[redacted]")

	for _, grants := range []api.Grants{
		{Sources: []policy.Source{policy.Source("ghp_" + key.value)}},
		{AllowPaths: []policy.PathPattern{policy.PathPattern("ghp_" + key.value)}},
	} {
		_, err = w.Bot.Grant(t.Context(), s.ID, grants)
		doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
		assert.ErrorContains(t, err, "holds a secret")
	}

	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{
		Repo: "acme/api", Branch: "x", Requester: stage.Ivy, AllowSecrets: []policy.SecretID{policy.SecretID(key.text)},
	})
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
	assert.NotContains(t, err.Error(), key.value)
}

func TestFixCutsAValueFromAllThatTheRunAdds(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	password := makeUpToken(10).value[:20]
	s.CommitFile("settings.py", "PW = '"+password+"'\n", "Use "+password)
	s.CommitFile(".env", "DB_PASSWORD="+password+"\nURL=postgres://app:"+password+"@db.acme.io/x\n", "Connect")
	s.Fix(s.Refused(policy.SecretFound))
	s.Push()
	assert.NotContains(t, w.Upstream("log", "-p", "w"), password)
	assert.Equal(t, "PW = '[redacted]'", w.Upstream("show", "w~:settings.py"))

	// Nothing can be cut from a binary file, so the value would stay.
	other := makeUpToken(11).value[:20]
	s.CommitFile("cache.bin", "\x00\x01the password is "+other, "Cache")
	s.CommitFile("url", "postgres://app:"+other+"@db.acme.io/x\n", "Connect again")
	s.FixDeclines(s.Refused(policy.SecretFound))
}

func TestNoSecretIsKeptBesideTheLogOrEchoed(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	key := makeUpToken(12)
	aws := makeUpToken(13).value[:20] + makeUpToken(14).value[:20]
	s := w.SandboxFor(api.CreateRun{
		Repo: "acme/api", Branch: "w", Requester: stage.Ivy,
		Metadata: map[string]string{"aws_secret_access_key": aws, "ask": key.text},
	})
	s.Commit("Work")
	s.Push()
	_, refusal := w.HTTP(http.MethodGet, w.URL+"/acme/ghp_"+key.value+"/info/refs?service=git-upload-pack", s.Token, nil)
	assert.Contains(t, refusal, "[redacted]")
	freeze, err := w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "leaked " + key.text})
	require.NoError(t, err)
	assert.Equal(t, "leaked [redacted]", freeze.Reason)
	_, runs := w.HTTP(http.MethodGet, w.AdminURL+"/v1/runs", w.AuditKey, nil)
	require.Contains(t, runs, "aws_secret_access_key")
	_, page := w.HTTP(http.MethodGet, w.AdminURL+"/audit", w.AuditKey, nil)
	require.Contains(t, page, "leaked")
	requireShownNowhere(w, key.value, refusal, runs, page)
	requireShownNowhere(w, aws, runs, page)
}

// The guard scans what goes through two clients, and trusts that a pack comes from the pipeline.
// A route that makes a client or a push of its own would go round it.
func TestThereIsNoOtherWayToGitHub(t *testing.T) {
	t.Parallel()
	mayUse := map[string][]string{
		"http.Client":           {"internal/github/githubapp/call.go", "internal/github/githubapp/raw.go", "internal/github/upstream/client.go"},
		"http.Transport":        {"internal/github/githubapp/app.go", "internal/github/upstream/client.go"},
		"http.DefaultTransport": {"internal/github/githubapp/app.go", "internal/github/upstream/client.go"},
		"http.DefaultClient":    {},
		"http.Get":              {},
		"http.Post":             {},
		"upstream.Push":         {"internal/push/forward.go"},
		"secrets.ToStorage":     {"internal/git/lfs/storage.go"},
	}
	notTheServer := regexp.MustCompile(`^internal/(?:agent|cli|fakegithub)/|^internal/(?:auth/issuers|audit/webhook/webhook)\.go$|_test\.go$`)
	check := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || notTheServer.MatchString(path) {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("../..", path), nil, 0)
		ast.Inspect(file, func(node ast.Node) bool {
			if name, ok := node.(*ast.SelectorExpr); ok {
				if files, isWayOut := mayUse[types.ExprString(name)]; isWayOut {
					assert.Contains(t, files, path, "%s sends past the secret scan", types.ExprString(name))
				}
			}
			return true
		})
		return err
	}
	for _, dir := range []string{"internal", "proxy"} {
		require.NoError(t, fs.WalkDir(os.DirFS("../.."), dir, check))
	}
}
