package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestExecLeavesTheHomeAsItFoundIt(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	user := o.NewCheckout(nil)
	user.Shell("git config --global alias.mine status && git clone -q " + o.Repo.Dir + " . && " +
		"git remote set-url origin https://github.com/acme/api && git config --global credential.helper store")
	temp, err := os.MkdirTemp("", "exec") // short enough for a socket
	assert.NoError(t, err)
	defer os.RemoveAll(temp)
	const files = `cd ~ && find . -path ./work/.git/objects -prune -o -print -type f -exec cksum {} + | sort`
	before := user.Shell(files)

	script := []string{
		"cd ~/work", "git mine", `! git config --get-urlmatch credential.helper "$(git ls-remote --get-url)" | grep store`,
		"gitdoor-sandbox setup", "git config --global user.name Agent", "unset GIT_CONFIG_COUNT",
		`cd "$TMPDIR"`, "git clone -q https://github.com/acme/api", "cd api", "git commit -q --allow-empty -m One",
		"git push -q origin HEAD:w", "cd ..", "rm -rf api", "exit 3",
	}
	o.exec(append(user.Env, withSandboxTool(t), "TMPDIR="+temp), "", strings.Join(script, " && ")).exits(3)
	assert.Contains(t, o.Upstream("log", "-1", "--format=%an %B", "w"), "ivy-dev One\n\nCo-Authored-By:")
	assert.Equal(t, before, user.Shell(files))
	assert.Empty(t, user.Shell("ls -A "+temp), "gh's relay removes its socket as it ends")
}

func withSandboxTool(t *testing.T) string {
	return "PATH=" + filepath.Dir(doortest.BuildSandboxTool(t)) + string(filepath.ListSeparator) + os.Getenv("PATH")
}

func TestExecSendsGitToTheDoorWhateverTheUsersRules(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	path := withSandboxTool(t)
	const ssh = "url.git@github.com:"
	for _, habit := range []string{
		"git config --global " + ssh + ".insteadOf https://github.com/",
		"git config --global url.git@work:acme/.pushInsteadOf https://github.com/acme/",
		"git config --global url.ssh://git@.pushInsteadOf http",
		"git config --file ~/system url.git@work:acme/.insteadOf https://github.com/acme/",
		"git config --global 'includeIf.gitdir:./work/.path' more && " +
			"git config --file ~/more url.git@work:acme/.insteadOf https://github.com/acme/",
		"git config --global " + ssh + ".insteadOf gh: && git remote set-url origin gh:acme/api",
		"git config " + ssh + ".pushInsteadOf https://github.com/",
		"git config url.git@work:acme/.insteadOf https://github.com/acme/",
		"git remote set-url origin git@work:acme/api.git",
		"git remote set-url --push origin git@work:acme/api.git",
	} {
		user := o.NewCheckout(nil).With(sshWithAlias, "GIT_CONFIG_NOSYSTEM=0")
		user.Env = append(user.Env, "GIT_CONFIG_SYSTEM="+filepath.Join(user.Dir, "..", "system"), path)
		user.Shell("git clone -q " + o.Repo.Dir + " . && git remote set-url origin https://github.com/acme/api && " + habit)
		const files = "cat ~/.gitconfig ~/system ~/more .git/config 2>/dev/null; true"
		before := user.Shell(files)
		script := `cd ~/work && git ls-remote origin && git ls-remote https://github.com/acme/api &&
			git remote get-url --push origin | grep -F "$GITDOOR_URL/acme/api" &&
			gitdoor-sandbox status | grep 'fetches and pushes through the door' || { echo "$HABIT" >&2; exit 1; }`
		if strings.HasPrefix(habit, "git remote") {
			user = user.With("GIT_DIR=" + filepath.Join(user.Dir, ".git")) // as when it starts in the checkout
		}
		o.exec(append(user.Env, "HABIT="+habit), "", script).exits(0)
		assert.Equal(t, before, user.Shell(files), habit)
	}
}

func TestExecKeepsTheUsersSettingsAndNamesNoCureThatLasts(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	user := o.NewCheckout(nil).With(withSandboxTool(t))
	user.Shell(`git clone -q ` + o.Repo.Dir + ` . && git config http.extraHeader 'Authorization: basic x' &&
		git config --global user.email dev@example.com && git config --global 'includeIf.gitdir:./work/.path' more &&
		printf '[my "a.\\"b"]\n\tflag\n\ttext = " x\\t\\"#\\n"\n' >~/more &&
		git remote add other https://github.com/acme/api && git config --get-regexp '^my\.' >~/want`)
	o.exec(user.Env, "", `test "$(git config --global user.email)" = dev@example.com && cd && ! git config --get-regexp '^my\.' &&
		cd work && git config --get-regexp '^my\.' | cmp - ~/want && ! gitdoor-sandbox status >~/said`).exits(0)
	said := user.Shell("grep '^git ' ~/said")
	assert.Contains(t, said, "work in a new clone")
	assert.NotContains(t, said, "`")
}

// sshWithAlias knows GitHub as "work", and cannot dial.
const sshWithAlias = `GIT_SSH_COMMAND=f() { case "$*" in -G*work*) echo hostname github.com ;; -G*) ;; *) echo "dialled $*" >&2; false ;; esac; }; f`

func TestExecLeavesOtherHostsAlone(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	user := o.NewCheckout(nil).With(sshWithAlias)
	user.Shell(`git init -q . && git remote add a git@lab.invalid:acme/api.git &&
		git remote add b https://lab.invalid/acme/api && git remote add c ssh://lab.invalid:22/acme/api &&
		git remote -v >~/want`)
	o.exec(user.With("GIT_DIR="+filepath.Join(user.Dir, ".git")).Env, "", "git remote -v | cmp - ~/want").exits(0)
}

func TestSetupUnderExecActsForTheCommandAlone(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for _, habit := range []string{"true", "git config core.hooksPath ~/work/.git/hooks"} {
		user := o.NewCheckout(nil).With(withSandboxTool(t))
		user.Shell("git clone -q " + o.Repo.Dir + " . && git remote set-url origin https://github.com/acme/api && " +
			"git worktree add -q ../agent && " + habit)
		const files = "(cd ~/work/.git && ls -I COMMIT_EDITMSG . && find config hooks -type f -exec cksum {} +)"
		user.Shell("mkdir -p .git/hooks && " + files + " >~/want")
		o.exec(user.Env, "", `cd ~/agent && gitdoor-sandbox setup && git commit -q --allow-empty -m One &&
			git log -1 --format=%B | grep Co-Authored-By && gitdoor-sandbox status >~/said &&
			env -i PATH="$PATH" git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m Mine &&
			test "$(git log -1 --format='%an %B')" = 'Me Mine'`).exits(0)
		user.Shell(files + " | cmp - ~/want")
		assert.NotContains(t, user.Shell("cat ~/said"), "`")
	}
}

func TestExecKeepsLaterCheckoutsFromGitHubAndTheRunsNamesFromFixtures(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	user := o.NewCheckout(nil).With(sshWithAlias)
	withUser := strings.Replace(o.GitHub.GitURL, "://", "://ivy@", 1) + "/acme/api"
	o.exec(user.Env, "", `set -ex; cd ~/work; git init -q; git config user.name Fixture; git config user.email f@example.com
		git var GIT_AUTHOR_IDENT | grep ^Fixture
		git remote add origin ssh://git@github.com:22/acme/api; git ls-remote origin; git var GIT_AUTHOR_IDENT | grep ^ivy-dev
		git ls-remote git@work:acme/api 2>&1 | grep 'misses the door'
		git ls-remote `+withUser+` 2>&1 | grep misses-the-door
		git ls-remote git@lab.invalid:acme/api 2>&1 | grep dialled`).exits(0)
}
