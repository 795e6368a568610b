package cli_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// drills stages the incident of each section of the runbook.
var drills = map[string]func(*drill){
	"Freeze first":                 drillFreeze,
	"A leaked token":               drillLeakedToken,
	"A leaked API key":             drillLeakedKey,
	"The App's private key leaked": drillLeakedAppKey,
	"A person who leaves":          drillLeaver,
	"A forged name":                drillForgedName,
	"A secret that was pushed":     drillSecret,
	"GitHub is down":               drillOutage,
	"The door started frozen":      drillRestore,
}

var codeBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func TestRunbook(t *testing.T) {
	t.Parallel()
	sections := map[string]string{}
	for _, section := range strings.Split(read(t, "../../docs/runbook.md"), "\n## ")[1:] {
		title, text, _ := strings.Cut(section, "\n")
		sections[title] = text
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(drills)), slices.Collect(maps.Keys(sections)))
	for title, text := range sections {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			assert.NotContains(t, codeBlock.ReplaceAllString(text, ""), "gitdoor ", "a command outside a block is not run")
			d := &drill{operator: newOperator(t, doortest.RecordAll)}
			for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
				d.steps = append(d.steps, block[1])
			}
			require.NoError(t, d.Stop())
			d.serve()
			drills[title](d)
			assert.Empty(t, d.steps, "these steps were not run")
		})
	}
}

// drill is a door that runs as a process, and the blocks of one section that are still to be run.
type drill struct {
	operator
	door  *process
	steps []string
}

func (d *drill) serve() {
	d.door = start(d.T, nil, d.args("serve")...)
	d.door.await("the door is open")
}

func (d *drill) stop() {
	d.door.signal(syscall.SIGTERM).exits(0)
	d.Bot.HTTP.CloseIdleConnections()
}

// step runs the next block in a shell, with --config added as the runbook says, and returns its standard output.
func (d *drill) step(variables ...string) string {
	d.T.Helper()
	require.NotEmpty(d.T, d.steps, "the runbook has no more steps")
	self, err := os.Executable()
	require.NoError(d.T, err)
	const define = `gitdoor() { "$PROGRAM" "$@" --config "$CONFIG"; }` + "\n"
	shell := exec.Command("sh", "-euc", define+d.steps[0])
	shell.Env = slices.Concat(variables, []string{
		asProgram + "=1", "GORACE=atexit_sleep_ms=0",
		"PROGRAM=" + self, "CONFIG=" + d.file, fmt.Sprint("DOOR=", d.door.Process.Pid),
	})
	var stderr output
	shell.Stderr = &stderr
	stdout, err := shell.Output()
	require.NoError(d.T, err, "%s\n%s%s", d.steps[0], stdout, &stderr)
	d.steps = d.steps[1:]
	return string(stdout)
}

func (d *drill) editConfig(from, to string) {
	text := read(d.T, d.file)
	require.Contains(d.T, text, from)
	write(d.T, d.file, strings.Replace(text, from, to, 1))
}

func (d *drill) cannotFetch(s *doortest.Sandbox, code policy.Code) {
	d.T.Helper()
	out, err := s.Try("fetch")
	require.Error(d.T, err)
	assert.Contains(d.T, out, code)
}

var freezeID = regexp.MustCompile(`frz_\w+`)

func drillFreeze(d *drill) {
	s := d.Sandbox("w")
	id := freezeID.FindString(d.step())
	d.cannotFetch(s, policy.Frozen)
	d.step("FREEZE=" + id)
	s.Git("fetch")
	d.step()
	d.cannotFetch(s, policy.RunEnded)
}

func drillLeakedToken(d *drill) {
	leaked := d.Sandbox("w")
	other := d.Sandbox("other")
	commit := leaked.Commit("One")
	leaked.Push()
	run := strings.TrimSpace(d.step("TOKEN=" + leaked.Token))
	d.cannotFetch(leaked, policy.RunEnded)
	other.Git("fetch")
	assert.Contains(d.T, d.step("RUN="+run), commit[:7])
	d.door.await(`"reason":"revoked","count":1,"run":"` + run + `"`)
}

func drillLeakedKey(d *drill) {
	d.editConfig("api_keys:\n", "api_keys:\n  - {name: ci, token: "+rand.Text()+", grants: [runs:write]}\n")
	d.stop()
	d.serve()
	byOtherKey := decode[api.Run](d.T, d.do("run create --json --repo acme/api --branch ci --requester slack:UIVY"))
	s := d.Sandbox("w")

	d.editConfig(d.BotKey, "gdk_"+rand.Text())
	d.step()
	d.door.await("the config was reloaded")
	_, err := d.Bot.Run(d.T.Context(), s.ID)
	doortest.RequireCode(d.T, err, http.StatusUnauthorized, api.Unauthenticated)

	out := d.step()
	assert.Regexp(d.T, "created +"+string(s.ID), out)
	assert.NotContains(d.T, out, byOtherKey.ID)
	d.cannotFetch(s, policy.RunEnded)
	assert.Equal(d.T, api.Live, decode[api.Run](d.T, d.do("run show --json", string(byOtherKey.ID))).State)
}

func drillLeakedAppKey(d *drill) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(d.T, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	write(d.T, filepath.Join(filepath.Dir(d.file), "app.pem"), string(text))
	d.stop()
	d.serve()
	assert.Contains(d.T, d.step(), "github.private_key: [hidden")
}

func drillLeaver(d *drill) {
	cannotAsk := func(who policy.Principal) {
		fails(d.T, string(api.CallerRefused), d.args("run create --repo acme/api --branch next --requester", string(who))...)
	}
	const alias = "email:raj@example.com"
	d.BindRaj(alias)
	s := d.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: alias})
	d.step()
	d.cannotFetch(s, policy.RunEnded)
	cannotAsk(alias)
	cannotAsk(stage.Raj)

	d.editConfig("  slack:UIVY: {login: ivy-dev}\n", "")
	d.step()
	d.door.await("the config was reloaded")
	cannotAsk(stage.Ivy)
}

func drillForgedName(d *drill) {
	forge := func(branch policy.Branch) *doortest.Sandbox {
		s := d.Sandbox(branch)
		s.Commit("Forged on "+string(branch), doortest.AsRaj)
		s.Push()
		s.End()
		return s
	}
	waiting := forge("waiting")
	merged := forge("merged")
	pull, err := d.Repo.OpenPull("merged", "main", "Forged", "")
	require.NoError(d.T, err)
	_, err = d.Repo.MergePull(pull.Number, fakegithub.Merge, "maya")
	require.NoError(d.T, err)
	d.stop()
	d.serve() // a door looks for escapes when it starts
	d.door.await(`"action":"escaped"`)

	assert.Regexp(d.T, `(?s)merged +recorded.*waiting +recorded`, d.step())
	d.step("RUN=" + string(waiting.ID))
	assert.Equal(d.T, "ivy-dev", d.Upstream("log", "-1", "--format=%an", "waiting"))
	d.step("RUN=" + string(merged.ID))
	assert.NotContains(d.T, d.do("audit list --kind run --run", string(waiting.ID)), "acknowledged")
	assert.Contains(d.T, d.do("audit list --kind run --run", string(merged.ID)), "acknowledged")
}

func drillSecret(d *drill) {
	s := d.Sandbox("w")
	s.CommitFile("notes.txt", "first\n"+d.AdminKey+"\n", "Add notes")
	s.Refused(policy.SecretFound)
	rows := strings.Split(d.step("SEQ="+fmt.Sprint(d.Last(api.KindPush).Seq)), "\n")
	assert.Regexp(d.T, `push .* refused +secret`, rows[1])
	assert.Regexp(d.T, `content .*gitdoor-api-key.*notes.txt.*2`, strings.Join(rows, "\n"))
	assert.NotContains(d.T, strings.Join(rows, "\n"), d.AdminKey)
}

func drillOutage(d *drill) {
	s := d.Sandbox("w")
	commit := s.Commit("One")
	endOutage := d.GitHub.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusBadGateway)
	})
	out, err := s.Try("push", "origin", "HEAD")
	require.Error(d.T, err)
	request := regexp.MustCompile(`(?s)unavailable.*(req_\w+)`).FindStringSubmatch(out)
	require.NotNil(d.T, request, out)
	d.door.await(request[1])
	assert.Regexp(d.T, `"level":"ERROR".*"request_id":"`+request[1], d.door.out.String())
	assert.Equal(d.T, "ready\n", d.step())

	endOutage()
	s.Push()
	assert.Equal(d.T, commit, d.Tip("w"))
}

func drillRestore(d *drill) {
	s := d.Sandbox("w")
	backup := d.backUp()
	d.stop()
	d.restore(backup)
	d.serve()
	d.cannotFetch(s, policy.Frozen)
	out := d.step()
	assert.Contains(d.T, out, "restored from a backup")
	d.step("FREEZE=" + freezeID.FindString(out))
	s.Git("fetch")
}
