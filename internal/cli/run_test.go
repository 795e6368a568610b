package cli_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const ivysRun = " --repo acme/api --branch w --requester slack:UIVY"

func TestOneRunFromCreationToItsEnd(t *testing.T) {
	t.Parallel()
	o := newOperator(t, doortest.RecordAll)
	o.BindRaj()
	exports := o.do("run create --env --requester-name Ivy" + ivysRun)
	o.NewCheckout(nil).Shell(exports + `git clone -q "$GITDOOR_URL/acme/api" . &&
		git commit --allow-empty -m One --author='Raj <raj@example.com>' && git push origin HEAD:w`)
	id := string(decode[api.RunPage](t, o.do("run list --json --state live")).Runs[0].ID)
	assert.Contains(t, exports, "export GITDOOR_RUN="+id+"\n")
	assert.Regexp(t, id+` +live +acme/api +w +slack:UIVY +ivy-dev`, o.do("run list"))
	fails(t, "branch-busy: run "+id, o.args("run create"+ivysRun)...)

	assert.Equal(t, "Raj: one\n  | two\n", o.do("run steer --sender slack:URAJ --name Raj", id, "one\ntwo"))
	assert.Regexp(t, `steerers +slack:URAJ Raj`, o.do("run show", id))
	assert.NotContains(t, o.do("run renew --ttl 2h", id), "gdr_")
	assert.Contains(t, o.do("run renew --rotate-token", id), "gdr_")
	fails(t, "only with a new token", o.args("run renew --env", id)...)

	pushed := o.Tip("w")
	assert.Regexp(t, `dry run +1 of 1 commit re-authored from Raj`, o.do("run rewrite --dry-run", id))
	assert.Equal(t, pushed, o.Tip("w"))
	assert.Equal(t, decode[api.Rewrite](t, o.do("run rewrite --json --expected-tip", pushed, id)).Tip.String(), o.Tip("w"))
	body := write(t, filepath.Join(o.Dir, "body.md"), "Because.")
	assert.Regexp(t, `opened +#1 \(draft\).*\nassignee +ivy-dev`, o.do("run pr --title Retry --body-file", body, id))
	fails(t, "approval-required", o.args("run pr --ready", id)...)
	o.do("run approve --approver slack:UIVY --tip", o.Tip("w"), id)
	assert.Contains(t, o.do("run pr --ready", id), "#1 (ready for review)")
	assert.False(t, decode[api.PullRequest](t, o.do("run pr --json --title Again", id)).Draft)
	assert.True(t, decode[api.PullRequest](t, o.do("run pr --json --draft", id)).Draft)
	assert.Contains(t, o.Repo.Pulls()[0].Body, "Because.")
	o.do("run end", id)
	assert.Equal(t, api.Ended, decode[api.Run](t, o.do("run show --json", id)).State)
}

func TestBindings(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.do("binding set slack:URAJ raj --alias email:raj@example.com")
	assert.Regexp(t, `slack:URAJ +raj +5150 +email:raj@example.com +api`, o.do("binding list"))
	assert.Equal(t, api.KeyName("identity-admin"), o.Last(api.KindBinding).Key)
	botKey := write(t, filepath.Join(o.Dir, "key"), o.BotKey+"\n")
	fails(t, "an identity admin sets the binding", "binding", "remove", "slack:URAJ", "--admin-url", o.AdminURL, "--key-file", botKey)
	o.do("binding remove slack:URAJ")
	assert.Len(t, decode[api.BindingList](t, o.do("binding list --json")).Bindings, 1)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for line, words := range map[string]string{
		"run show":                            "RUN is missing",
		"run end a b":                         `"b" is one argument too many`,
		"run show none":                       `not-found: there is no run "none"`,
		"run create":                          `"repo" not set`,
		"run create --repo api":               "write owner/name",
		"run create --ttl 5" + ivysRun:        "as in 90s or 12h",
		"run exec" + ivysRun:                  "COMMAND is missing",
		"run list --state busy":               "is not one of",
		"run list --admin-url 127.0.0.1:8418": "the admin URL must look like",
		"audit list --run=":                   "--run needs a value",
		"audit list --commit abc":             "7 to 40 hex digits",
		"audit show 999":                      "there is no record 999",
		"audit export --format xml":           "write jsonl or csv",
		"audit verify --head 1":               "--head",
		"store copy":                          "add database_url",
	} {
		fails(t, words, o.args(line)...)
	}
	fails(t, `unknown command "lst"`, "run", "lst")
	assert.Contains(t, start(t, []string{"GITDOOR_ADMIN_URL=" + o.AdminURL}, "run", "list").exits(1), "set GITDOOR_API_KEY")
}

func TestHelpAndCompletion(t *testing.T) {
	t.Parallel()
	assert.Contains(t, gitdoor(t, "run", "exec", "--help"), "Examples:")
	assert.Contains(t, gitdoor(t, "completion", "bash"), "__start_gitdoor")
	assert.Contains(t, gitdoor(t, "__complete", "audit", "list", "--verdict", ""), "accepted\nrecorded\nobserved\nrefused\n")
	assert.Regexp(t, `^gitdoor \S+ \(go`, gitdoor(t, "version"))
}

func TestExportsStayTextInAShell(t *testing.T) {
	t.Parallel()
	const value = "a'b \"$(echo no)\" `echo no` \\\n!*"
	create := func(name string) []string {
		door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"token": "t", "env": map[string]string{name: value}}))
		}))
		t.Cleanup(door.Close)
		return []string{"run", "create", "--env", "--repo", "a/b", "--admin-url", door.URL, "--key-file", write(t, filepath.Join(t.TempDir(), "key"), "k")}
	}
	out, err := exec.Command("sh", "-c", gitdoor(t, create("V")...)+`printf %s "$V"`).Output()
	require.NoError(t, err)
	assert.Equal(t, value, string(out))
	fails(t, "no variable's name", create("V;echo")...)
}

func (o operator) exec(env []string, flags, script string) *process {
	return start(o.T, env, o.args("run exec "+flags+ivysRun, "--", "sh", "-c", script)...)
}

func (o operator) requireEnded(runs int) {
	o.T.Helper()
	page, err := o.Bot.Runs(o.T.Context(), api.RunFilter{})
	require.NoError(o.T, err)
	require.Len(o.T, page.Runs, runs)
	for _, run := range page.Runs {
		require.Equal(o.T, api.Ended, run.State)
	}
}

func TestExecKeepsEverySecretFromTheCommand(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "agent.key")
	_, err := signing.WriteNewKey(keyFile)
	require.NoError(t, err)
	signingKey, err := os.ReadFile(keyFile)
	require.NoError(t, err)
	o := newOperator(t, fmt.Sprintf("signing: {login: raj, key_file: %q}", keyFile))
	pem := string(o.GitHub.PrivateKey)
	out := o.exec([]string{
		"GITDOOR_API_KEY=another-doors", "HIDE_1=" + o.BotKey, "HIDE_2=Bearer " + o.AdminKey, "HIDE_3=" + o.AuditKey, "HIDE_4=" + pem,
		"HIDE_5=" + base64.StdEncoding.EncodeToString([]byte(pem)), "HIDE_6=" + strings.Join(strings.Split(pem, "\n")[1:5], ""),
		"HIDE_7=gdk_MADEBYINIT", "HIDE_8=" + base64.StdEncoding.EncodeToString(signingKey),
		"GH_TOKEN=x", "GITHUB_TOKEN=x", "KEPT=yes", "GIT_AUTHOR_NAME=Me",
	}, "", "env").exits(0)
	assert.NotRegexp(t, `GITDOOR_API_KEY|HIDE_|GH_TOKEN|GITHUB_TOKEN|=Me`, out)
	assert.Contains(t, out, "KEPT=yes\n")
	assert.NotContains(t, out, "GIT_AUTHOR_NAME=")
	o.requireEnded(1)
}

func TestExecPassesStatusAndSignalsOnAndEndsTheRun(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.exec(nil, "", "exit 7").exits(7)
	o.exec(nil, "", "kill -KILL $$").exits(128 + 9)
	start(t, nil, o.args("run exec"+ivysRun, "./no-such-program")...).exits(127)

	p := o.exec(nil, "", `trap 'echo got INT' INT; trap 'echo got HUP' HUP; trap 'exit 5' TERM; echo ready; while :; do sleep 0.05; done`)
	p.await("ready")
	p.signal(syscall.SIGINT).await("got INT")
	p.signal(syscall.SIGHUP).await("got HUP")
	p.signal(syscall.SIGTERM).exits(5)
	o.requireEnded(3)
}

func TestExecKeepsTheRunAlive(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	assert.Contains(t, o.exec(nil, "--ttl 3s", `sleep 3.5; git ls-remote "$GITDOOR_URL/acme/api"`).exits(0), "refs/heads/main")
	o.requireEnded(1)
}
