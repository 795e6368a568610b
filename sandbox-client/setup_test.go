package sandboxclient_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// noting is a hook that notes its name.
const noting = "#!/bin/sh\nbasename \"$0\" >>\"$HOME/ran\"\n"

// commitRuns requires that a commit gets the bot's line, and runs just these hooks.
func commitRuns(s *doortest.Sandbox, dir string, hooks ...string) {
	s.T.Helper()
	out := s.Shell(`: >~/ran && cd ` + dir + ` && git commit -q --allow-empty -m Work -m '` + vendorLine + `' && git log -1 --format=%B && cat ~/ran && git status --porcelain`)
	said := regexp.MustCompile("(?m)^gitdoor: removed the line .*\n")
	assert.Regexp(s.T, said, out)
	out = said.ReplaceAllString(out, "")
	out = strings.Replace(out, "gitdoor: added "+s.Committer.Name+" as a co-author\n", "", 1)
	assert.Equal(s.T, strings.Join(append([]string{"Work\n\n" + botLine(s) + "\n"}, hooks...), "\n")+"\n", out)
}

func TestSetupKeepsTheRepositorysHooks(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Write("scripts/hook", noting)
	s.Shell("chmod +x scripts/hook && git add . && git commit -qm Hooks && cd .git/hooks && cp ../../scripts/hook pre-commit" +
		" && cp pre-commit prepare-commit-msg && cp pre-commit commit-msg")
	const files = "find ~/.gitconfig ~/.config/gitdoor .git/config .git/hooks* -type f ! -name gh-relay -exec cksum {} + | sort"
	do(s, "setup")
	once := s.Shell(files)
	do(s, "setup")
	assert.Equal(t, once, s.Shell(files))
	commitRuns(s, ".", "pre-commit", "prepare-commit-msg", "commit-msg")
	assert.Contains(t, do(s, "status"), "hook       installed")
	_, err := s.Try("config", "core.hooksPath")
	assert.Error(t, err, "pre-commit refuses to install under a core.hooksPath")

	s.Shell("git worktree add -q ../tree && cd ../tree && gitdoor-sandbox setup")
	commitRuns(s, "../tree", "pre-commit", "prepare-commit-msg", "commit-msg")
	s.Shell("ln -sf ../../scripts/hook .git/hooks/commit-msg && gitdoor-sandbox setup")
	commitRuns(s, ".", "pre-commit", "prepare-commit-msg", "commit-msg")
	s.Shell("echo 'exit 3' >>.git/hooks/prepare-commit-msg")
	_, err = s.Try("commit", "--allow-empty", "-m", "Stopped")
	assert.Error(t, err, "the repository's hook can still stop a commit")
}

func TestCommitInAReadRunNamesNoGitHubAccount(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	for _, email := range []string{"bot@users.noreply.git.example.com", "bot@users.noreply.github.com"} {
		s.Git("config", "--global", "user.email", email)
		do(s, "setup")
		s.Git("commit", "--allow-empty", "-m", "Bare")
		assert.Equal(t, "sandbox@gitdoor.invalid sandbox@gitdoor.invalid", s.Git("log", "-1", "--format=%ae %ce"))
	}
}

func TestSetupWithoutTheEnv(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	s.Checkout = withoutEnv(s.Checkout)
	assert.Contains(t, exits(2, s.Input("wrong"), "setup", "--url", w.URL), "unauthenticated")
	exits(0, s.Input(s.Token+"\n"), "setup", "--url", w.URL)
	s.Write("../token", s.Token)
	do(s, "setup", "--url", w.URL+"/", "--token-file", "../token")
	s.Shell("rm ../token && git clone -q git@github.com:acme/api.git . && git checkout -q -b w")
	s.Commit("Work")
	pushAsTold(s, do(s, "check"))
	assert.Equal(t, ivy+" "+s.Committer.String(), w.Upstream("log", "-1", "--format=%an <%ae> %cn <%ce>", "w"))

	stored, err := os.Stat(strings.TrimSpace(s.Shell("grep -rl " + s.Token + " ~")))
	require.NoError(t, err, "one file holds the token")
	assert.Equal(t, os.FileMode(0o600), stored.Mode())
	host := strings.TrimPrefix(w.URL, "http://")
	assert.Contains(t, exits(0, s.Input("protocol=http\nhost="+host+"\n"), "credential", "get"), s.Token)
	for _, question := range []string{"protocol=https\nhost=" + host, "protocol=http\nhost=example.com", "protocol=http\nhost=127.0.0.1", ""} {
		assert.Empty(t, exits(0, s.Input(question), "credential", "get"))
	}
}
