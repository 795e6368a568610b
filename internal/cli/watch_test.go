package cli_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/cli"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
)

type logLine struct {
	Msg, Listener, Reason, Key, Run string
	Count                           int
	api.Origin
}

func (o operator) logged(message string) (lines []logLine) {
	for text := range strings.Lines(o.Log()) {
		if line := decode[logLine](o.T, text); line.Msg == message {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestFailedAuthenticationIsCountedAndLoggedWithinABound(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	ended := o.Sandbox("ended")
	ended.End()
	replaced := o.Sandbox("replaced")
	o.do("run renew --rotate-token", string(replaced.ID))

	wrong := rand.Text()
	for n := range 200 {
		o.HTTP(http.MethodGet, o.AdminURL+"/v1/runs", wrong, nil, "X-Forwarded-For", fmt.Sprint("192.0.2.", n%50))
	}
	o.HTTP(http.MethodGet, o.AdminURL+"/audit", wrong, nil)
	o.HTTP(http.MethodGet, o.AdminURL+"/v1/audit", o.BotKey, nil)
	for _, token := range []string{wrong, o.BotKey, ended.Token, replaced.Token} {
		o.HTTP(http.MethodGet, o.URL+"/acme/api.git/info/refs?service=git-upload-pack", token, nil)
	}
	// None of these is a failure.
	o.HTTP(http.MethodGet, o.AdminURL+"/audit", "", nil)
	o.HTTP(http.MethodGet, o.AdminURL+"/healthz", wrong, nil)
	o.HTTP(http.MethodGet, o.URL+"/acme/api.git/info/refs?service=git-upload-pack", "", nil)

	want := map[[2]string]int{
		{"admin_listen", "unknown"}: 201, {"admin_listen", "forbidden"}: 1, {"listen", "unknown"}: 2, {"listen", "revoked"}: 2,
	}
	for labels, count := range want {
		series := fmt.Sprintf("gitdoor_auth_failures_total{listener=%q,reason=%q}", labels[0], labels[1])
		assert.EqualValues(t, count, o.Metric(series), series)
	}
	require.NoError(t, o.Stop())
	counted := map[[2]string]int{}
	var named []string
	lines := o.logged("authentication failed")
	for _, line := range lines {
		counted[[2]string{line.Listener, line.Reason}] += line.Count
		named = append(named, line.Key+line.Run)
	}
	assert.Equal(t, want, counted)
	assert.Less(t, len(lines), 50)
	assert.Subset(t, named, []string{"bot", string(ended.ID), string(replaced.ID)})
	assert.Equal(t, "127.0.0.1", lines[0].Client)
	assert.NotContains(t, o.Log(), wrong)
	assert.Equal(t, "bot", o.logged("a key was used")[0].Key)
}

func TestAnswerRecordAndLogLineShareARequestID(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for forwarded, want := range map[string]string{
		"": "", "192.0.2.1, 192.0.2.7": "192.0.2.7", "[2001:db8::1%=cmd]:80": "2001:db8::1", "=cmd()": "",
	} {
		request, err := http.NewRequest(http.MethodPost, o.AdminURL+"/v1/freezes", strings.NewReader(`{"reason": "Drill", "principal": "slack:URAJ"}`))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+o.IncidentKey)
		request.Header.Set("X-Forwarded-For", forwarded)
		request.Header.Set(api.RequestIDHeader, "chosen")
		response, err := o.Bot.HTTP.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())

		id := response.Header.Get(api.RequestIDHeader)
		assert.NotEqual(t, "chosen", id)
		origin := api.Origin{RequestID: api.RequestID(id), Client: "127.0.0.1", ForwardedFor: want}
		found := decode[api.AuditPage](t, o.do("audit list --json --request", id)).Records
		require.Len(t, found, 1)
		assert.Equal(t, origin, found[0].Origin)
		lines := o.logged("audit")
		assert.Equal(t, origin, lines[len(lines)-1].Origin)
		assert.NotRegexp(t, id+".*"+id, o.Log())
	}

	s := o.Sandbox("w")
	s.Commit("One")
	trace, err := s.With("GIT_TRACE_CURL=1", "GIT_TRACE_CURL_NO_DATA=1").Try("push", "origin", "HEAD")
	require.NoError(t, err)
	assert.Contains(t, trace, api.RequestIDHeader+": "+string(o.Last(api.KindPush).RequestID))
	for _, record := range o.Records(api.AuditFilter{Run: s.ID}) {
		assert.NotEmpty(t, record.RequestID, record.Kind)
		assert.Equal(t, "127.0.0.1", record.Client, record.Kind)
	}
	assert.Len(t, o.Records(api.AuditFilter{Key: "On-Call"}), 4)
	gitdoor(t, o.args("audit verify")...)
}

func TestEachExportIsRecordedOnce(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.appendRecords(1100)
	assert.NotContains(t, o.do("audit export"), `"kind":"export"`)
	downloads := []string{"/audit/export.csv?kind=binding", "/audit/export.jsonl?kind=push", "/audit/records/1/export.jsonl"}
	for _, path := range downloads {
		status, _ := o.HTTP(http.MethodGet, o.AdminURL+path, o.AuditKey, nil)
		assert.Equal(t, http.StatusOK, status, path)
	}
	// Nothing is exported by these.
	o.do("audit list")
	o.HTTP(http.MethodGet, o.AdminURL+"/audit", o.AuditKey, nil)
	o.HTTP(http.MethodGet, o.AdminURL+"/audit/export.csv?kind=nonsense", o.AuditKey, nil)

	var reasons []string
	for _, record := range o.Records(api.AuditFilter{Kind: api.KindExport, Key: "security", After: new(api.Seq(0))}) {
		reasons = append(reasons, record.Reason)
	}
	assert.Equal(t, append([]string{"/v1/audit?export=true&limit=1000"}, downloads...), reasons)
}

func TestChangesOfConfigAreRecordedWithNoSecret(t *testing.T) {
	t.Setenv("MODE_OF_TEST", "observe")
	o := newOperator(t)
	changes := func() string {
		return regexp.MustCompile(`\[hidden \w+\]`).ReplaceAllString(o.do("audit list --kind config --limit 1"), "MARK")
	}
	reload := func(from, to string) {
		write(t, o.file, strings.Replace(read(t, o.file), from, to, 1))
		o.Reload(t.Context(), o.file)
	}
	assert.Equal(t, "[runs:write]", o.Last(api.KindConfig).Config.Settings["api_keys[bot].grants"])

	reload("bindings:", "policy: {secrets: off}\nbindings:")
	assert.Regexp(t, `reloaded +policy.secrets: unset -> off\n`, changes())
	reload("secrets: off", `secrets: "${MODE_OF_TEST}"`)
	assert.Contains(t, changes(), "policy.secrets: off -> MARK ${MODE_OF_TEST}\n")
	reload(o.BotKey, "hunter2")
	assert.Regexp(t, `reloaded +api_keys\[bot\].token: MARK -> MARK\n`, changes())
	reload(`  - {name: bot, token: "hunter2", grants: [runs:write]}`+"\n", "")
	assert.Contains(t, changes(), "api_keys[bot].grants: [runs:write] -> unset")
	assert.NotContains(t, changes(), "security")
	long := strings.Repeat("some/long/path, ", 600)
	reload("policy: {", "policy: {protected_paths: ["+long+"a], ")
	reload(long+"a]", long+"b]")
	reload("path, b]", "path, b, c]")
	reload("path, b, c]", `path, "b, c"]`)
	reload("bindings:", "callers: {slack: {}}\nbindings:")
	assert.Len(t, o.Records(api.AuditFilter{Kind: api.KindConfig}), 10)

	// None of these changes what is in force.
	reload("bindings:", "# A comment\nbindings:")
	reload("capture_github_com: true", "capture_github_com: false")
	reload("bindings:", "misspelt: 1\nbindings:")
	assert.Len(t, o.Records(api.AuditFilter{Kind: api.KindConfig}), 10)

	o.Start("policy: {secrets: off}")
	o.Start()
	assert.Regexp(t, `loaded +policy.secrets: off -> unset\n`, changes())
	o.Start()
	records := o.Records(api.AuditFilter{Kind: api.KindConfig})
	assert.Len(t, records, 12)
	stored, err := json.Marshal(records)
	require.NoError(t, err)
	for _, secret := range []string{"hunter2", o.BotKey, o.AuditKey, "observe"} {
		assert.NotContains(t, string(stored)+o.Log(), secret)
	}
}

func TestATokenFindsItsRunAndIsNeverPrinted(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	lease := decode[api.Lease](t, o.do("run create --json"+ivysRun))
	o.do("run renew --rotate-token", string(lease.ID))
	for range 2 { // The second time, the run has ended.
		var out, errs output
		require.Zero(t, cli.Main(o.args("run end -"), strings.NewReader(lease.Token+"\r\n"), &out, &errs), errs.String())
		assert.Equal(t, string(lease.ID)+"\n", out.String())
	}
	assert.Equal(t, api.Ended, decode[api.Run](t, o.do("run show --json", string(lease.ID))).State)

	fails(t, "no run has this token", o.args("run end", lease.Token[:40])...)
	fails(t, "give a token alone", o.args("run end --all", lease.Token)...)
	fails(t, "must hold one token", o.args("run end -")...)
	fails(t, "no record names this key", o.args("run end --key bto")...)
	fails(t, "give a key alone", o.args("run end --all --key bot")...)
	for _, line := range []string{"run show", "run renew", "audit show", "unfreeze", "run list", "run end --key", "audit list --since"} {
		status, stdout, stderr := try(o.args(line, lease.Token)...)
		assert.Equal(t, 1, status, line)
		assert.NotContains(t, stdout+stderr, lease.Token[:12], line)
	}
	for _, path := range []string{"/v1/runs/", "/nothing/", "/v1/audit?since="} {
		_, text := o.HTTP(http.MethodGet, o.AdminURL+path+lease.Token, o.AuditKey, nil)
		assert.NotContains(t, text, lease.Token[:12], path)
	}
}

func (o operator) backUp() string {
	path := filepath.Join(o.T.TempDir(), "backup.db")
	o.do("store backup", path)
	return path
}

func TestACollectorMissesNothingAcrossARestore(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	collected := map[string]bool{}
	var after api.Seq
	poll := func() error {
		page, err := o.Reviewer.Audit(t.Context(), api.AuditFilter{After: &after, Limit: 3})
		for _, record := range page.Records {
			collected[fmt.Sprint(record.Seq, record.Time)] = true
			after = record.Seq
		}
		return err
	}
	catchUp := func() {
		for last := api.Seq(-1); last != after; {
			last = after
			require.NoError(t, poll())
		}
	}
	fails(t, "past the log's end", o.args("audit list --after 1000")...)
	fails(t, "past the log's end", o.args("audit list --after 0 --cursor 1000")...)

	for _, recordsSince := range []int{0, 30} { // The new log is shorter than the lost one, and then longer.
		o.BindRaj()
		backup := o.backUp()
		o.appendRecords(10)
		catchUp()
		tail := start(t, nil, o.args("audit tail --interval 10ms")...)
		tail.await("number 9.")
		require.NoError(t, o.Stop())
		o.restore(backup)
		o.Start()
		o.appendRecords(recordsSince)
		require.NoError(t, o.Admin.DeleteBinding(t.Context(), stage.Raj))
		assert.Contains(t, tail.exits(1), api.CursorLost)
		start(t, nil, o.args("audit tail")...).await("restored from a backup")
		assert.Contains(t, o.downloadName(t, "/audit/export.csv"), "incomplete")

		o.do("audit list --after 0 --limit 1") // This has not read across the restore.
		doortest.RequireCode(t, poll(), http.StatusConflict, api.CursorLost)
		o.Start()
		problem := doortest.RequireCode(t, poll(), http.StatusConflict, api.CursorLost)
		_, advice, _ := strings.Cut(problem.Message, "go on with ")
		_, err := fmt.Sscanf(advice, "after=%d", &after)
		require.NoError(t, err, problem.Message)
		catchUp()
		for _, record := range o.Records(api.AuditFilter{}) {
			assert.True(t, collected[fmt.Sprint(record.Seq, record.Time)], "record %d was missed", record.Seq)
		}
	}
}

func TestAPersonsRecordsIncludeThoseOfTheirGitHubID(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	run := decode[api.Run](t, o.do("run create --json --repo acme/api --branch g --requester github:4242"))
	for _, command := range []string{"run list --requester", "audit list --requester", "audit list --person"} {
		assert.Contains(t, o.do(command+" slack:UIVY"), run.ID, command)
	}
}

// downloadName returns the header that names one of the audit page's downloads.
func (o operator) downloadName(t *testing.T, path string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, o.AdminURL+path, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+o.AuditKey)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.Header.Get("Content-Disposition")
}
