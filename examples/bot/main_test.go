package main_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// install builds the bot and gitdoor-sandbox, and returns their directory.
func install(t *testing.T) string {
	bin := filepath.Dir(doortest.BuildSandboxTool(t))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))
	return bin
}

func TestBotHearsOfAParkedWriteAndApprovesIt(t *testing.T) {
	doortest.Needs(t, "curl")
	bin := install(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	secret := "whsec_" + strings.Repeat("A", 44)
	w := doortest.NewWithOptions(t, fakegithub.Options{Permissions: fakegithub.AllPermissions()})
	w.Start("policy: {api: write}", fmt.Sprintf("webhooks: [{url: 'http://%s', secret: %s}]", free.Addr(), secret))
	issue := w.Repo.AddIssue("ivy-dev", "Flaky", "")
	host := w.NewCheckout([]string{
		"GITDOOR_ADMIN_URL=" + w.AdminURL, "GITDOOR_API_KEY=" + w.BotKey, "GITDOOR_WEBHOOK_SECRET=" + secret,
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
	})
	script := fmt.Sprintf(`for try in $(seq 120); do
		curl --fail-with-body -sS -H "Authorization: Bearer $GITDOOR_TOKEN" -d '{"body": "On it"}' $GITDOOR_URL/api/v3/repos/acme/api/issues/%d/comments && exit
		sleep 0.5
	done; exit 1`, issue)
	out, err := host.Input("yes\n").Run(filepath.Join(bin, "bot"), "-webhook", free.Addr().String(),
		"-repo", "acme/api", "-branch", "w", "-requester", "slack:UIVY", "-title", "Work", "--", "sh", "-c", script)
	require.NoError(t, err, out)
	assert.Contains(t, out, "the run wants to make")
	assert.Len(t, w.Repo.Issue(issue).Comments, 1)
}

func TestBot(t *testing.T) {
	bin := install(t)
	w := doortest.New(t, doortest.RecordAll)
	host := w.NewCheckout([]string{
		"GITDOOR_ADMIN_URL=" + w.AdminURL, "GITDOOR_API_KEY=" + w.BotKey,
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
	})
	bot := func(branch, script string, flags ...string) (string, error) {
		args := slices.Concat(flags, []string{"-repo", "acme/api", "-branch", branch, "-requester", "slack:UIVY", "-title", "Work"})
		return host.Run(filepath.Join(bin, "bot"), append(args, "--", "sh", "-ec", script)...)
	}
	succeeds := func(branch, script string, flags ...string) string {
		t.Helper()
		out, err := bot(branch, script, flags...)
		require.NoError(t, err, out)
		return out
	}
	fails := func(branch, script string) string {
		t.Helper()
		out, err := bot(branch, script)
		require.Error(t, err, out)
		return out
	}
	const work = "echo $GITDOOR_BRANCH >>notes; git add .; git commit -qm Work; git push -qu origin HEAD"

	said := succeeds("first", "env; "+work)
	assert.Contains(t, said, "/acme/api/pull/1")
	assert.NotContains(t, said, w.BotKey)
	assert.Equal(t, "ivy-dev", w.Upstream("log", "-1", "--format=%an", "first"))

	assert.Contains(t, succeeds("first", work, "-ready"), "it stays a draft")
	assert.Equal(t, "first\nfirst", w.Upstream("show", "first:notes"))
	require.Len(t, w.Repo.Pulls(), 1)
	assert.True(t, w.Repo.Pulls()[0].Draft)

	assert.Contains(t, succeeds("idle", "true"), "nothing new")
	assert.Contains(t, succeeds("idle", "git push -q origin HEAD"), "nothing new")
	assert.Contains(t, fails("idle", "exit 3"), "exit status 3")

	earlier := w.Sandbox("second")
	earlier.Commit("Recorded", doortest.AsRaj)
	earlier.Push()
	assert.Contains(t, fails("second", work), "Another run is at work")
	earlier.End()
	assert.Contains(t, succeeds("second", work), "/acme/api/pull/2")
	assert.Equal(t, "ivy-dev\nivy-dev", w.Upstream("log", "--format=%an", "main..second"))

	w.Repo.ForbidForcePush("third")
	const foreign = "git commit -q --allow-empty -m Theirs --author='Raj <raj@example.com>'; "
	assert.Contains(t, fails("third", foreign+work), "GitHub refused")

	_, err := w.Repo.MergePull(1, fakegithub.Squash, "raj")
	require.NoError(t, err)
	assert.Contains(t, fails("first", "true"), "merged already")

	live, err := w.Bot.Runs(t.Context(), api.RunFilter{State: api.Live})
	require.NoError(t, err)
	assert.Empty(t, live.Runs, "the bot ends each run, however it went")
}
