package sandboxclient_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// pathsByGit returns a PATH for a git that runs hooks from its config, and one for a git that does not, if there are such.
func pathsByGit() map[bool]string {
	paths := map[bool]string{}
	for _, dir := range filepath.SplitList(os.Getenv("PATH") + ":" + os.Getenv("GITDOOR_TOOLS")) {
		var minor int
		version, _ := exec.Command(dir+"/git", "version").Output()
		if _, err := fmt.Sscanf(string(version), "git version 2.%d", &minor); err == nil && paths[minor >= 54] == "" {
			paths[minor >= 54] = "PATH=" + dir + ":" + os.Getenv("PATH")
		}
	}
	return paths
}

// However a project keeps its hooks, they run, nothing tracked changes, and status says truly whether ours runs.
func TestProjectsHooksAlwaysRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Write(".githooks/prepare-commit-msg", noting)
	w.Maya.Shell("chmod +x .githooks/* && git add . && git commit -qm Hooks && git push -q origin main")
	const setup, own = " && gitdoor-sandbox setup", ".githooks/prepare-commit-msg"
	const husky = "git config core.hooksPath .husky/_ && mkdir -p .husky/_ && cp -p " + own + " .husky/_ && echo '*' >.husky/_/.gitignore"
	for hasConfigHooks, path := range pathsByGit() {
		for i, c := range []struct {
			steps      string
			withOldGit bool
		}{
			{"cp -p " + own + " .git/hooks" + setup, true},
			{"ln -sf ../../" + own + " .git/hooks" + setup, true},
			{"ln -s /bin/true .git/hooks/commit-msg && ln -s /bin/true .git/hooks/reference-transaction && cp -p " + own + " .git/hooks" + setup, true},
			{husky + setup, true},
			{husky, false},
			{"rm -r .git/hooks && ln -s ../.githooks .git/hooks" + setup, false},
			{"git config extensions.worktreeConfig true && git worktree add -q ../tree && cd ../tree && " +
				"git config --worktree core.hooksPath .githooks" + setup, false},
			{"mkdir -p ~/mine/hooks && cp -p " + own + " ~/mine/hooks && git config --global init.templateDir ~/mine && " +
				"git clone -q https://github.com/acme/api ../later && cd ../later", false},
		} {
			s := forSetup(w, api.CreateRun{Repo: "acme/api", Branch: policy.Branch(fmt.Sprintf("w%d-%t", i, hasConfigHooks))})
			out := s.With(path).Shell("git config --global init.defaultBranch main" + setup + " && git clone -q https://github.com/acme/api . && " +
				"! git config core.hooksPath && " + c.steps + " && git commit -q --allow-empty -m Work && git diff --exit-code HEAD && " +
				"rm ~/ran && git log -1 --format=%B && gitdoor-sandbox status && gitdoor-sandbox setup --undo && ! grep -rs --exclude=*.sample gitdoor .git/hooks/ .husky")
			runs := hasConfigHooks || c.withOldGit
			assert.Equal(t, runs, strings.Contains(out, botLine(s)), "%s\n%s", c.steps, out)
			assert.Equal(t, runs, strings.Contains(out, "hook       installed"), "%s\n%s", c.steps, out)
		}
	}
}

func TestOtherRepositoriesKeepNothingOfSetup(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	assert.Empty(t, s.Shell("gitdoor-sandbox setup >/dev/null && git init -q && touch a && git add a && "+traces))
}

func TestStatusNamesWhatIsOutsideGitsConfig(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell("gitdoor-sandbox setup && git clone -q https://github.com/acme/api .")

	s.Write("../.netrc", "machine 127.0.0.1 login me password hunter2\n")
	if _, err := s.Try("ls-remote"); err != nil { // some versions of curl let git's helper win
		assert.Regexp(t, `\.netrc has for 127\.0\.0\.1.*take that entry out`, exits(1, s.Checkout, "status"))
	}
	s.Shell("rm ~/.netrc && git config http.proxy http://127.0.0.1:1")
	runAsTold(s.Checkout, exits(1, s.Checkout, "status"), "through its proxy", "gitdoor-sandbox status")

	s.Shell("git config --unset http.proxy && git config gpg.format ssh && git config --global commit.gpgsign true")
	runAsTold(s.Checkout, exits(1, s.Checkout, "status"), "cannot sign", "gitdoor-sandbox status && git commit --allow-empty -m Work")
	s.Shell("ssh-keygen -q -t ed25519 -N '' -f ~/key && git config user.signingKey ~/key && git config commit.gpgsign true")
	do(s, "status")
}

func TestUndoKeepsWhatWasSetInGHMeanwhile(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("gh"); err != nil {
		t.Skip("gh is not installed")
	}
	s := runOnW(doortest.New(t))
	s.Shell("gitdoor-sandbox setup && echo 'editor: ed' >>~/.config/gh/config.yml && gitdoor-sandbox setup --undo")
	assert.Equal(t, "config.yml\neditor: ed\n", s.Shell("cd ~/.config/gh && ls && cat config.yml"))
}
