package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestDemoIgnoresTheUsersSettings(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the proxy got %s", r.URL) }))
	defer proxy.Close()
	home, tmp := t.TempDir(), t.TempDir()
	config := write(t, filepath.Join(home, ".gitconfig"), "[commit]\ngpgsign = true\n[protocol]\nallow = never\n[init]\ndefaultBranch = trunk\n")
	out := start(t, []string{
		"HOME=" + home, "TMPDIR=" + tmp, "GIT_CONFIG_GLOBAL=" + config, "GIT_AUTHOR_NAME=Me", "GIT_COMMITTER_EMAIL=me@example.com",
		"GIT_DIR=" + home, "GIT_DEFAULT_HASH=sha256", "GITDOOR_API_KEY=other", "GITDOOR_ADMIN_URL=" + proxy.URL,
		"http_proxy=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "https_proxy=" + proxy.URL, "ALL_PROXY=" + proxy.URL, "NO_PROXY=example.com",
	}, "demo").exits(0)
	assert.Regexp(t, `(?s)\[new branch\].*\(default-branch: .*\(foreign-author: .*warning: foreign-author.*re-authored from Raj.*assignee  ivy-dev.*gitdoor_pushes_total`, out)
	requireEmpty(t, tmp)
}

func TestDemoFailsIfAStepGoesOtherwise(t *testing.T) {
	t.Parallel()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	bin, tmp := t.TempDir(), t.TempDir()
	script := "#!/bin/sh\n[ \"$*\" = 'push origin HEAD:main' ] || exec '" + git + "' \"$@\"\n"
	require.NoError(t, exec.Command("install", "-m", "700", write(t, filepath.Join(bin, "script"), script), filepath.Join(bin, "git")).Run())
	out := start(t, []string{"TMPDIR=" + tmp, "PATH=" + bin + ":" + os.Getenv("PATH")}, "demo").exits(1)
	assert.Contains(t, out, "step 2 of the demo went otherwise than it should: the push was not refused as default-branch")
	requireEmpty(t, tmp)
}

func TestDemoCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	tmp := t.TempDir()
	demo := start(t, []string{"TMPDIR=" + tmp}, "demo", "--keep")
	demo.await("git clone")
	_ = demo.signal(os.Interrupt).Wait()
	assert.Contains(t, []int{0, 130}, demo.ProcessState.ExitCode()) // 0 if the story was over by then
	requireEmpty(t, tmp)
}

func TestKeptDemoTakesThePushThatItSuggests(t *testing.T) {
	t.Parallel()
	tmp := t.TempDir()
	demo := start(t, []string{"TMPDIR=" + tmp}, "demo", "--keep")
	demo.await("The door's log")
	env := regexp.MustCompile(`GITDOOR_\w+=[^$\s]+`).FindAllString(demo.out.String(), -1)
	script := regexp.MustCompile(`(?s)in that shell:\n(.*)  exit`).FindStringSubmatch(demo.out.String())[1]
	out := start(t, append(env, "TMPDIR="+t.TempDir()),
		"run", "exec", "--repo", "acme/api", "--branch", "try-it", "--requester", "slack:UIVY", "--", "sh", "-c", script).exits(0)
	assert.Contains(t, out, "try-it -> try-it")
	demo.signal(os.Interrupt).exits(0)
	requireEmpty(t, tmp)
}
