package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/browsertest"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const work = "git commit -q --allow-empty -m Work && git push -q"

func TestTwoCommandsGiveADraft(t *testing.T) {
	t.Parallel()
	tab := browsertest.New(t)
	w := doortest.NewWithoutDoor(t)
	w.GitHub.SignIn("ivy-dev")
	d := newDeveloper(t, w)
	args := []string{
		"init", "--no-browser", "--org", "acme", "--login", "ivy-dev", "--git-url", w.GitHub.GitURL, "--api-url", w.GitHub.APIURL,
		"--noreply-domain", "users.noreply.github.com", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0",
	}
	first := start(t, d.Command(d.gitdoor, args...))
	require.NoError(t, chromedp.Do(tab, chromedp.Navigate(first.await(`data:\S+`)), chromedp.Click("#create")))
	first.await("/installations/new")
	require.NoError(t, first.Process.Signal(os.Interrupt))
	require.Error(t, first.Wait())

	again := start(t, d.Command(d.gitdoor, "init", "--no-browser"))
	require.NoError(t, chromedp.Do(tab, chromedp.Navigate(again.await(`http\S+/installations/new`)),
		chromedp.Click("#install"), chromedp.WaitVisible("#installed")))
	again.await("gitdoor agent -- claude")
	require.NoError(t, again.Wait())

	d.Write("gitdoor.yaml", "a checkout's own, which is never read")
	out := output(t, d.Command(d.gitdoor, "agent", "--", "sh", "-c", work), 0)
	assert.Regexp(t, `/acme/api/pull/1\n$`, out)
	pull := w.Repo.Pulls()[0]
	assert.True(t, pull.Draft)
	assert.Equal(t, "ivy-dev Work", w.Upstream("log", "--branches=agent/*", "-1", "--format=%an %s"))
}

func TestAnOrdinaryUsersCredentialsAndServicesAreOutOfReach(t *testing.T) {
	t.Parallel()
	w, d := configured(t)
	var visits atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer service.Close()
	for _, name := range []string{".ssh/id_ed25519", ".config/gh/hosts.yml", ".git-credentials", ".netrc", "work/.env"} {
		d.Write("../"+name, "planted-secret")
	}
	d.Write("../bin/my-tool", "#!/bin/sh\necho my tool ran\n")
	require.NoError(t, os.Chmod(filepath.Join(d.home, "bin/my-tool"), 0o755))
	d.Checkout = d.With("GH_TOKEN=planted-secret", "AWS_SECRET_ACCESS_KEY=planted-secret", "PATH="+d.home+"/bin:/usr/bin:/bin")
	script := fmt.Sprintf(`my-tool; env; cat /proc/*/environ; grep -rsh -e planted -e PRIVATE %s /workspace /run /etc/passwd
		git ls-remote %[2]s; git -c http.proxy=$HTTP_PROXY ls-remote %[2]s; no_proxy= NO_PROXY= git ls-remote %[2]s
		git ls-remote origin main`, w.Dir, service.URL+"/x")
	cmd := d.agent("--", "sh", "-c", script)
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		d.Shell(fmt.Sprintf(`chmod -R a+rX %[1]s/.. && chown nobody %[1]s && chown -R nobody %[2]s %[1]s/door*`, w.Dir, d.home))
	}
	out := output(t, cmd, 0)
	assert.Contains(t, out, "my tool ran")
	assert.Contains(t, out, "refs/heads/main")
	for _, secret := range []string{"planted-secret", "PRIVATE KEY", w.BotKey} {
		assert.NotContains(t, out, secret)
	}
	assert.Zero(t, visits.Load())
}

func TestUnpushedWorkIsKeptAndCannotRunLater(t *testing.T) {
	t.Parallel()
	w, d := configured(t)
	marker := filepath.Join(d.home, "ran")
	script := fmt.Sprintf(`git commit -q --allow-empty -m Unpushed; git config core.fsmonitor 'touch %[1]s'; mkdir -p .git/hooks
		printf '#!/bin/sh\ntouch %[1]s' >.git/hooks/post-checkout; chmod +x .git/hooks/*; exit 7`, marker)
	out := output(t, d.agent("--", "sh", "-c", script), 7)
	_, kept, _ := strings.Cut(out, "is kept in ")
	kept, _, _ = strings.Cut(kept, "\n")
	assert.Contains(t, d.Shell("cd "+kept+"/clone && git status && git switch -c later && git log -1"), "Unpushed")
	assert.NoFileExists(t, marker)
	assert.Empty(t, w.Repo.Pulls())
}

func TestAnAgentGetsOnlyItsOwnLoginAndNoToolchainsToken(t *testing.T) {
	t.Parallel()
	_, d := configured(t)
	d.Shell(`cd && mkdir -p .claude .pyenv/shims .pyenv/versions/3 .volta/tools/image/node/20/etc &&
		echo PLANTED | tee .pyenv/versions/3/pip.conf >.volta/tools/image/node/20/etc/npmrc &&
		echo '{"claudeAiOauth": "LOGIN", "mcpOAuth": "PLANTED"}' >.claude/.credentials.json &&
		printf '#!/bin/sh\ncd; find .claude .volta .pyenv/versions venv -type f ! -name claude | xargs cat; :' >claude && chmod +x claude &&
		cp claude .pyenv/shims/ && mkdir -p venv/bin && touch venv/pyvenv.cfg && cp claude venv/bin/ &&
		echo PLANTED | tee venv/bin/.netrc .pyenv/versions/3/.mambarc venv/settings.py >venv/bin/postactivate`)
	home := strings.TrimSpace(d.Shell("echo ~"))
	out := output(t, d.agent("--", home+"/.pyenv/shims/claude"), 0)
	assert.Contains(t, out, "LOGIN")
	assert.NotContains(t, out, "PLANTED")
	out = output(t, d.agent("--env", "ANTHROPIC_API_KEY=made-up", "--", home+"/venv/bin/claude"), 0)
	assert.NotRegexp(t, "LOGIN|PLANTED", out)
	assert.NotContains(t, output(t, d.agent("--", home+"/claude"), 0), "is kept in")

	output(t, d.agent("--", "sh", "-c", "mkdir h && echo 'touch ~/ran' >h/post-index-change && chmod +x h/*"), 0)
	d.Shell("git config --global core.hooksPath h && cd ~/.gitdoor/work/kept/*/clone && git add . && test ! -e ~/ran")
}

func TestNoWorkIsThrownAway(t *testing.T) {
	t.Parallel()
	w, d := configured(t)
	w.Maya.Shell("git tag v0 && git push -q origin v0")
	for script, place := range map[string]string{
		"git worktree add -q ../x && echo MARK >../x/file":                                                                                    "kept",
		"git worktree add -q /dev/shm/x && echo MARK >/dev/shm/x/file":                                                                        "kept",
		"echo more >>README.md && ! git rebase --autostash --exec false --root -q && git reset -q --hard origin/main && echo MARK >/tmp/file": "kept",
		"echo MARK >~/report.md":                        "kept",
		"echo MARK >../file":                            "kept",
		"git init -q --bare ~/x && echo MARK >~/x/file": "kept",
		"git tag -am Notes v1 && echo MARK >/tmp/file":  "kept",
		"git commit -q --allow-empty -m A && git tag v1 && git reset -q HEAD^ && git gc -q && echo MARK >/tmp/file":                                       "kept",
		"git commit -q --allow-empty -m A && git update-ref refs/remotes/origin/w HEAD && echo MARK >/tmp/file":                                           "kept",
		"git notes add -m Note && echo MARK >/tmp/file":                                                                                                   "kept",
		work + " && git commit -q --allow-empty -m More " + strconv.Quote(doortest.AsRaj) + " && gitdoor-sandbox fix && git push && echo MARK >/tmp/file": "recent",
		"! mkdir /elsewhere && echo MARK >/tmp/loose.patch":                                                                                               "recent",
	} {
		out := output(t, d.agent("--", "sh", "-c", script), 0)
		assert.Equal(t, place == "kept", strings.Contains(out, "is kept in"), script)
		d.Shell("cd ~/.gitdoor/work && grep -rq MARK " + place + " && rm -r " + place)
	}
}

func TestTwoAtOnceAndThenOneOfTheirBranches(t *testing.T) {
	t.Parallel()
	w, d := configured(t)
	var both []*running
	for _, name := range []string{"a", "b"} {
		both = append(both, start(t, d.agent("--", "sh", "-c", "git switch -qc agent/"+name+"; echo ready; read go; "+work)))
	}
	for _, each := range both {
		each.await("^ready")
	}
	for _, each := range both { // the second outlives whichever started the door
		each.input.Close()
		each.await(`/pull/\d`)
		require.NoError(t, each.Wait())
	}
	assert.Contains(t, output(t, d.agent("--branch", "agent/a", "--", "sh", "-c", work), 0), "/pull/1")
	assert.Len(t, w.Repo.Pulls(), 2)
	assert.Equal(t, "2", w.Upstream("rev-list", "--count", "main..agent/a"))
}

func TestASignalReachesTheCommandAndACrashLosesNoWork(t *testing.T) {
	t.Parallel()
	_, d := configured(t)
	stopped := start(t, d.agent("--", "sh", "-c", `trap 'exit 9' INT; `+work+`; echo ready; sleep 60 & wait`))
	stopped.await("^ready")
	require.NoError(t, stopped.Process.Signal(os.Interrupt))
	stopped.await("/pull/1")
	require.Error(t, stopped.Wait())
	assert.Equal(t, 9, stopped.ProcessState.ExitCode())

	killed := start(t, d.agent("--", "sh", "-c", "git switch -qc agent/cut; "+work+"; echo draft >notes.txt; echo ready; sleep 60"))
	killed.await("^ready")
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	assert.Contains(t, output(t, d.agent("--", "true"), 0), "gitdoor agent --branch agent/cut --base main -- true")
	assert.Contains(t, output(t, d.agent("--branch", "agent/cut", "--", "true"), 0), "/pull/2")
	assert.Equal(t, "draft\n", d.Shell("cat ~/.gitdoor/work/kept/*/clone/notes.txt"))
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	_, d := configured(t)
	assert.Contains(t, output(t, d.agent("--", "no-such-agent"), 127), "no-such-agent")
	d.Write("../.gitconfig", "")
	assert.Contains(t, output(t, d.agent("--mount", d.home+"/.gitconfig", "--", "true"), 1), "of its own")
	d.Write("../bin/bwrap", "#!/bin/sh\necho 'setting up uid map: Permission denied'; exit 1\n")
	d.Checkout = d.With("PATH=" + d.home + "/bin")
	assert.Regexp(t, "(?s)apt install bubblewrap.*--unconfined", output(t, d.agent("--", "/bin/true"), 1))
	require.NoError(t, os.Chmod(d.home+"/bin/bwrap", 0o755))
	assert.Regexp(t, "(?s)uid map.*sysctl.*--unconfined", output(t, d.agent("--", "/bin/true"), 1))
}

func TestTheDemosAgentLine(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, doortest.NewWithoutDoor(t))
	demo := start(t, d.Command(d.gitdoor, "demo", "--keep"))
	lines := []string{demo.await("^export .*"), demo.await("^export .*"), demo.await("gitdoor agent .*")}
	assert.Contains(t, d.Shell(strings.Join(lines, "\n")), "/pull/")
	require.NoError(t, demo.Process.Signal(os.Interrupt))
	_ = demo.Wait()
}

func requireRuns(t *testing.T, program string, args ...string) {
	doortest.Needs(t, program)
	out, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, string(out))
}
