package sandboxclient_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func newSigningWorld(t *testing.T, config ...string) *doortest.World {
	w := doortest.NewWithoutDoor(t)
	w.GitHub.AddUser("acme-agent", 7007)
	keyFile := filepath.Join(t.TempDir(), "agent.key")
	_, err := signing.WriteNewKey(keyFile)
	require.NoError(t, err)
	w.Start(append(config, fmt.Sprintf("signing: {login: acme-agent, key_file: %q}", keyFile))...)
	return w
}

// forSetup returns an empty directory under the env for setup, of Ivy's new run.
func forSetup(w *doortest.World, request api.CreateRun) *doortest.Sandbox {
	request.Requester = stage.Ivy
	s := w.EmptySandbox(request)
	s.Checkout = withoutEnv(s.Checkout).With(sandboxclient.EnvForSetup(s.Lease)...)
	return s
}

func TestSetupActsOnlyWhereTheTokenMayWrite(t *testing.T) {
	t.Parallel()
	w := newSigningWorld(t, "policy: {read_repos: [acme/*]}")
	s := forSetup(w, api.CreateRun{Repo: "acme/api", Branch: "w"})
	assert.NotRegexp(t, `(?m)^GIT_`, strings.Join(sandboxclient.EnvForSetup(s.Lease), "\n"))
	do(s, "setup")
	for url, writable := range map[string]bool{
		"":                                  false,
		"../work":                           false,
		"https://github.com/acme/api-docs":  false,
		"git@github.com:acme/lib.git":       false,
		"https://example.com/acme/api.git":  false,
		"https://github.com/other/acme/api": false,
		"https://github.com/ACME/Api/":      true,
		"git@github.com:acme/api.git":       true,
		s.RemoteURL:                         true,
	} {
		c := s.With()
		c.Dir = t.TempDir()
		c.Shell("git init -q && git config user.name Fixture && git config user.email fixture@example.com")
		if url != "" {
			c.Git("remote", "add", "origin", url)
		}
		if writable {
			assert.Contains(t, c.Git("var", "GIT_AUTHOR_IDENT"), ivy, url)
			assert.Equal(t, "true", c.Git("config", "commit.gpgsign"), url)
			continue
		}
		before := c.Shell("sort .git/config; cat .git/hooks/*.sample .git/hooks/*msg || true")
		assert.Regexp(t, "left this repository alone", exits(0, c, "setup"))
		out := c.Shell("git commit -q --allow-empty -m Test -m '" + vendorLine + "' && git log --format='%an %cn %G? %B'")
		assert.Equal(t, "Fixture Fixture N Test\n\n"+vendorLine+"\n\n", out, url)
		assert.Equal(t, before, c.Shell("sort .git/config; cat .git/hooks/*.sample .git/hooks/*msg || true"))
	}

	s.Shell("git clone -q https://github.com/acme/api . && git commit -q --allow-empty -m Work && git push -q origin HEAD:w")
	assert.Contains(t, w.Upstream("cat-file", "commit", "w"), "gpgsig")
	assert.Equal(t, ivy+" Work\n\n"+botLine(s), w.Upstream("log", "-1", "--format=%an <%ae> %B", "w"))
	assert.Empty(t, s.Shell("find .git -type l"))

	// The home's next run is for another repository.
	w.AddRepo("acme/lib")
	next := forSetup(w, api.CreateRun{Repo: "acme/lib", Branch: "w"})
	exits(0, s.With(sandboxclient.EnvForSetup(next.Lease)...), "setup")
	out := s.Shell("git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m Mine && git log -1 --format='%an %G? %B'")
	assert.Equal(t, "Me N Mine\n\n", out)
}

func TestSetupFollowsAChangeOfTheRemoteOrOfTheHelpers(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := forSetup(w, api.CreateRun{Repo: "acme/api", Branch: "w"})
	s.Shell("git init -q -b w && git remote add origin https://github.com/acme/api && gitdoor-sandbox setup && " +
		"git config credential.helper store && git pull -q origin main && git config user.name Me && git config user.email me@example.com")
	for _, stray := range []string{
		"git remote set-url --add origin ../other.git",
		"git remote set-url --push origin https://github.com/acme/lib",
		"git config url." + w.URL + "/ivy/.insteadOf https://github.com/acme/",
		"git config url." + w.URL + "/ivy/.pushInsteadOf https://github.com/acme/",
		"git remote set-url --push origin " + strings.Replace(s.RemoteURL, "//", "//x:old@", 1),
		"git config -f ~/r remote.x.url ../x && git config --global includeIf.gitdir:/.path ~/r",
	} {
		s.Shell(stray)
		s.Shell(strings.Split(exits(1, s.Checkout, "status"), "`")[1])
		exits(0, s.Checkout, "status")
	}

	exits(0, s.With("GIT_CONFIG=/nowhere"), "status")
	s.Git("remote", "set-url", "origin", "https://github.com/acme/lib")
	assert.Contains(t, exits(1, s.Checkout, "status"), "from an earlier remote")
	assert.Contains(t, s.Shell("git commit -q --allow-empty -m Mine -m '"+vendorLine+"' && git log -1 && git reset -q HEAD^"), vendorLine)
	s.Git("remote", "set-url", "origin", "https://github.com/acme/api")
	s.Shell("git config --global --unset includeIf.gitdir:/.path && gitdoor-sandbox setup")
	s.Git("remote", "set-url", "--push", "origin", "https://github.com/acme/lib")
	assert.Contains(t, do(s, "check"), "git push "+s.RemoteURL)
	s.Git("config", "--unset", "remote.origin.pushurl")
	s.Git("remote", "set-url", "origin", "https://github.com/acme/lib")
	assert.Equal(t, "Me Mine\n\n", s.Shell("git commit -q --allow-empty -m Mine && git log -1 --format='%an %B'"))

	assert.Contains(t, s.Shell("cat ~/.git-credentials"), s.Token)
	do(s, "setup", "--undo")
	assert.Empty(t, s.Shell("cat ~/.git-credentials"))
}

// Whatever the home and the checkout held, and however often setup ran, undo leaves them as they were.
func TestUndoTakesItAllAway(t *testing.T) {
	t.Parallel()
	w := newSigningWorld(t)
	habits := []string{
		`printf '[user]\n\tname = Me\n[include]\n\tpath = ~/more\n' >~/.gitconfig`,
		`mkdir -p ~/.config/git && printf '[core]\n\tpager = cat\n' >~/.config/git/config`,
		`mkdir -p ~/.config/gitdoor/repos && echo mine | tee ~/.config/gitdoor/gitdoor.yaml ~/.config/gitdoor/repos/my.config`,
		`touch ~/dotfile && ln -sf dotfile ~/.gitconfig`,
		`printf '#!/bin/sh\ntrue\n' >.git/hooks/prepare-commit-msg && chmod 700 .git/hooks/prepare-commit-msg`,
		`rm -f .git/hooks/commit-msg && echo '#!/bin/true' >.git/hooks/commit-msg && chmod +x .git/hooks/commit-msg`,
		`rm -f .git/hooks/commit-msg && ln -s ../../README.md .git/hooks/commit-msg`,
		`git config core.hooksPath .hooks`,
		`mkdir -p ~/.config/gh && printf 'aliases:\n  co:   pr checkout\n\nhttp_unix_socket: /mine\n' >~/.config/gh/config.yml`,
	}
	const files = `cd ~ && find . -path ./work/.git/objects -prune -o -printf '%p %m %l\n' -type f -exec cksum {} + | sort`
	random := rand.New(rand.NewPCG(25, 2))
	for i := range 5 {
		s := w.Sandbox(policy.Branch(fmt.Sprint("w", i)), "--depth=1")
		var had []string
		for _, habit := range habits {
			if i > 0 && random.IntN(2) == 0 {
				had = append(had, habit)
				s.Shell(habit)
			}
		}
		before := s.Shell(files)
		for range 1 + random.IntN(2) {
			do(s, "setup")
		}
		s.End()
		elsewhere := withoutEnv(s.Checkout)
		elsewhere.Dir = t.TempDir()
		for range 2 {
			exits(0, elsewhere, "setup", "--undo")
			assert.Equal(t, before, s.Shell(files), had)
		}
	}
}

func TestUndoReachesLaterClones(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := forSetup(w, api.CreateRun{Repo: "acme/api", Branch: "w"})
	s.Shell(`gitdoor-sandbox setup && git clone -q --depth=1 https://github.com/acme/api used &&
		git clone -q https://github.com/acme/api unused && git -C used commit -q --allow-empty -m Work &&
		gitdoor-sandbox setup --undo`)
	assert.Empty(t, s.Shell("grep -rl gitdoor-sandbox used/.git; grep -e include -e 'w\\*' used/.git/config; ls -A ~ | grep -vx work; true"))
	assert.Equal(t, "Me Mine\n\n", s.Shell(`cd unused &&
		git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m Mine && git log -1 --format='%an %B'`))
	assert.Empty(t, s.Shell("cd unused && gitdoor-sandbox setup --undo >/dev/null; grep -rl --exclude=*.sample gitdoor .git/config .git/hooks; ls .git | grep gitdoor; true"))
}

func TestACloneOfOneBranchTracksTheRunsBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	const clone = "git clone -q --depth=1 https://github.com/acme/api . "
	for branch, c := range map[string]struct {
		request api.CreateRun
		steps   string
	}{
		"a":       {api.CreateRun{Branch: "a"}, clone + "&& gitdoor-sandbox setup"},
		"b":       {api.CreateRun{Branch: "b"}, "gitdoor-sandbox setup && " + clone},
		"ivy/one": {api.CreateRun{BranchPrefix: "ivy/"}, clone + "&& gitdoor-sandbox setup"},
	} {
		c.request.Repo = "acme/api"
		c.request.Requester = stage.Ivy
		s := w.EmptySandbox(c.request)
		s.Shell(c.steps + " && git switch -qc " + branch)
		s.Commit("Work")
		s.Shell("git fetch -q && git push -qu origin HEAD && git commit -q --amend -m Better && git push -q --force-with-lease")
		assert.Equal(t, s.Head(), s.Git("rev-parse", "@{push}"))
		assert.Equal(t, s.Head(), w.Tip(policy.Branch(branch)))
	}
}

// Each fault is named, no password is shown, and after the cure that status names a signed commit of Ivy's lands.
func TestEveryCureThatStatusNamesWorks(t *testing.T) {
	t.Parallel()
	w := newSigningWorld(t)
	const header = " 'AUTHORIZATION: basic hunter2'"
	for i, c := range []struct{ fault, words string }{
		{"git config http.extraheader" + header, "work/.git/config sends the door an AUTHORIZATION header"},
		{"git config --global http.$GITDOOR_URL/acme.extraheader" + header, ".gitconfig sends the door an"},
		{"git remote set-url origin https://me:hunter2@127.0.0.1:1/acme/api.git", "the remote origin goes to https://***@"},
		{"git remote set-url origin git@github-work:acme/api.git", "the remote origin goes to git@github-work"},
		{"git remote set-url origin /a/copy", "if this is a checkout of acme/api"},
		{"git remote set-url origin http://x:hunter2@${GITDOOR_URL#http://}/acme/api", "no token, or an old one"},
		{"git remote set-url --add --push origin $GITDOOR_URL/acme/api && git remote set-url --add --push origin \"/it's\"", "goes to /it's"},
		{"git remote remove origin", "has no remote"},
		{"git config credential.helper ''", "turns setup's helper off"},
		{"git config author.name Agent", `commits with the author "Agent`},
		{"git config extensions.worktreeConfig true && git config --worktree committer.name Agent", "commits with the committer"},
		{"git config commit.gpgsign false", "signing    off"},
		{`sed -i '/command/s,/gitdoor-sandbox,/moved,g' ~/.config/gitdoor/repos/*`, "hook       not installed"},
		{"git config remote.origin.fetch +refs/heads/main:refs/remotes/origin/main", "does not track"},
	} {
		t.Run(c.words, func(t *testing.T) {
			t.Parallel()
			s := forSetup(w, api.CreateRun{Repo: "acme/api", Branch: policy.Branch(fmt.Sprint("w", i))})
			s.T = t
			s.Shell("gitdoor-sandbox setup && git clone -q https://github.com/acme/api . && gitdoor-sandbox setup && " + c.fault)
			said, err := s.Checkout.Run(tool, "status")
			assert.Equal(t, strings.HasPrefix(c.words, "hook"), err == nil, "the hook is optional, and all else is a fault")
			assert.NotContains(t, said, "hunter2")
			mended := runAsTold(s.Checkout, said, c.words, "gitdoor-sandbox status")
			assert.Contains(t, mended, throughTheDoor)
			assert.NotContains(t, mended, "run `")
			s.Shell("git commit -q --allow-empty -m Work && git push -q origin HEAD:$GITDOOR_BRANCH")
			assert.Regexp(t, `(?s)author ivy-dev .*gpgsig.*Co-Authored-By`, w.Upstream("cat-file", "commit", string(s.Branch)))
		})
	}
}

func TestStatusSaysWhatAnOldGitCannotDo(t *testing.T) {
	t.Parallel()
	w := newSigningWorld(t)
	s := w.Sandbox("w")
	real, err := exec.LookPath("git")
	require.NoError(t, err)
	s.Write("../bin/git", "#!/bin/sh\n[ \"$1\" != version ] || exec echo git version $VERSION\nexec '"+real+"' \"$@\"\n")
	for version, words := range map[string]string{
		"2.30.2": "git 2.30 ignores the run's env",
		"2.33.0": "git 2.33 cannot sign",
		"2.34.1": "git 2.34 is older than 2.36",
	} {
		assert.Contains(t, s.Shell("chmod +x ~/bin/git && VERSION="+version+" PATH=~/bin:$PATH gitdoor-sandbox status || true"), words)
	}

	// As such a git would, this one finds no names by a URL that has a password. The clone gets them all the same.
	withPassword := strings.Replace(s.RemoteURL, "://", "://x:"+s.Token+"@", 1)
	s.Shell("cd && VERSION=2.34.1 PATH=~/bin:$PATH gitdoor-sandbox setup")
	out := withoutEnv(s.Checkout).Shell("cd && git clone -q " + withPassword + " later && git -C later var GIT_AUTHOR_IDENT && ls later/.git/hooks")
	assert.Contains(t, out, ivy)
	assert.NotContains(t, out, "post-index-change")
}
