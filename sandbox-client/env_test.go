package sandboxclient_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const throughTheDoor = "fetches and pushes through the door"

// without returns the checkout without the variables whose names match.
func without(c *doortest.Checkout, names string) *doortest.Checkout {
	dropped := regexp.MustCompile(`^[^=]*(` + names + `)`)
	return &doortest.Checkout{T: c.T, Dir: c.Dir, Env: slices.DeleteFunc(slices.Clone(c.Env), dropped.MatchString)}
}

// cloneByGitHubURL has the stand-in's URL as its remote, so a git that misses the door stays on loopback.
func cloneByGitHubURL(w *doortest.World, branch policy.Branch) *doortest.Sandbox {
	s := w.Sandbox(branch)
	s.Git("remote", "set-url", "origin", w.GitHub.GitURL+"/acme/api.git")
	return s
}

// runAsTold runs the first command that the program named after these words.
func runAsTold(c *doortest.Checkout, said, words, then string) string {
	c.T.Helper()
	command := regexp.MustCompile(regexp.QuoteMeta(words) + "[^`\n]*`([^`]+)`").FindStringSubmatch(said)
	require.NotNil(c.T, command, "no %q in\n%s", words, said)
	return c.Shell(command[1] + " && " + then)
}

func TestAfterSetupNoPartOfTheEnvIsNeeded(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := cloneByGitHubURL(w, "w")
	assert.Equal(t, "w\n", s.Shell("echo $GITDOOR_BRANCH"))
	forSetup := withoutEnv(s.Checkout).With(sandboxclient.EnvForSetup(s.Lease)...)
	exits(0, forSetup, "setup")
	s.Shell("git config user.name Agent && git config user.email agent@example.com")
	for name, c := range map[string]*doortest.Checkout{
		"KEY, SECRET and TOKEN": without(forSetup, "KEY|SECRET|TOKEN"),
		"AUTH and TOKEN":        without(s.Checkout, "AUTH|TOKEN"),
		"a wrapper's count":     s.With("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.pager", "GIT_CONFIG_VALUE_0=cat"),
		"all":                   withoutEnv(s.Checkout),
	} {
		assert.Contains(t, exits(0, c, "status"), throughTheDoor, name)
		c.Git("commit", "--allow-empty", "-m", "Work", "-m", vendorLine)
		c.Git("commit", "--allow-empty", "-m", "Foreign", doortest.AsRaj)
		exits(0, c, "fix")
		c.Git("push", "origin", "w")
		assert.Equal(t, fmt.Sprintf("%s %s Work\n\n%s", ivy, s.Committer, botLine(s)),
			w.Upstream("log", "-1", "--format=%an <%ae> %cn <%ce> %B", "w~"), name)
	}
	elsewhere := withoutEnv(s.Checkout).With("HOME=" + t.TempDir())
	id := elsewhere.Commit("Homeless")
	elsewhere.Git("push", "origin", "w")
	assert.Equal(t, id, w.Tip("w"))
}

// Gemini CLI adds these two settings to the env.
func TestHarnessThatTurnsHelpersAndHooksOff(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := cloneByGitHubURL(w, "w")
	do(s, "setup")
	c := without(s.Checkout, "AUTH|TOKEN").With("GIT_CONFIG_PARAMETERS='credential.helper=' 'core.hooksPath='")
	assert.Contains(t, exits(0, c, "status"), "off, since the env sets core.hooksPath")
	c.Commit("Work\n\n" + vendorLine)
	c.Shell("! git push origin w && gitdoor-sandbox fix && git push origin w")
	assert.Equal(t, ivy+" Work", w.Upstream("log", "-1", "--format=%an <%ae> %B", "w"))
	assert.Contains(t, exits(1, without(c, "GIT_CONFIG_[CKV]"), "status"), "sends the door no token")
}

func TestStatusNamesWhatALostVariableBreaks(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	for i, c := range []struct{ lost, words string }{
		{"KEY", "git cannot run"},
		{"GIT_CONFIG", "not to the door"},
		{"AUTH", "commits with the author"},
	} {
		s := cloneByGitHubURL(w, policy.Branch(fmt.Sprint("w", i)))
		filtered := without(s.Checkout, c.lost)
		const work = "git commit --allow-empty -m Work && git push origin HEAD && gitdoor-sandbox status"
		mended := runAsTold(filtered, exits(1, filtered, "status"), c.words, work)
		assert.Contains(t, mended, throughTheDoor)
		assert.NotContains(t, mended, c.words)
		assert.Equal(t, ivy, w.Upstream("log", "-1", "--format=%an <%ae>", string(s.Branch)))
	}
}

func TestSetupAndStatusSayWhereGitReallyGoes(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := cloneByGitHubURL(w, "w")
	github := w.GitHub.GitURL + "/"
	s.Shell("mkdir sub")
	s.Dir += "/sub"
	for _, c := range []struct{ config, direction string }{
		{"--global url./else/where/.insteadOf " + github, "--no-push"},
		{"--global url./else/where/.pushInsteadOf " + github, "--push"},
		{"url./else/where/acme/.insteadOf " + github + "acme/", "--no-push"},
		{"remote.origin.pushurl /else/where/acme/api.git", "--push"},
	} {
		s.Shell("git config " + c.config)
		require.Equal(t, "/else/where/acme/api.git", s.Git("remote", "get-url", c.direction, "origin"))
		const detour = "goes to /else/where/acme/api.git, not to the door"
		assert.Contains(t, do(s, "setup"), detour)
		said := exits(1, s.Checkout, "status")
		assert.NotContains(t, said, throughTheDoor)
		assert.Contains(t, runAsTold(s.Checkout, said, detour, "gitdoor-sandbox status"), throughTheDoor)
		assert.Equal(t, s.RemoteURL, s.Git("remote", "get-url", c.direction, "origin"))
	}
	s.Git("config", "url.https://me:hunter2@127.0.0.1:1/.pushInsteadOf", github)
	said := exits(1, s.Checkout, "status")
	assert.Contains(t, said, "https://***@127.0.0.1:1/acme/api.git")
	assert.NotContains(t, said, "hunter2")
}

func TestStoredTokenFollowsARotation(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := cloneByGitHubURL(w, "w")
	bare := withoutEnv(s.Checkout)
	started := bare.With(sandboxclient.EnvForSetup(s.Lease)...)
	exits(0, started, "setup")
	for _, command := range []string{"setup", "status", "check"} {
		lease, err := w.Bot.RenewRun(t.Context(), s.ID, api.Renew{RotateToken: true})
		require.NoError(t, err)
		assert.Contains(t, exits(2, bare, "status"), "unauthenticated")
		exits(0, bare.With(sandboxclient.EnvForSetup(lease)...), command)
		for _, c := range []*doortest.Checkout{started, bare} {
			assert.Contains(t, exits(0, c, "status"), throughTheDoor)
		}
		file, err := os.Stat(strings.TrimSpace(s.Shell("grep -rl gdr_ ~")))
		require.NoError(t, err, "one file holds a token")
		assert.Equal(t, os.FileMode(0o600), file.Mode())
	}
	const stale = "sends the door no token, or an old one"
	assert.Contains(t, runAsTold(s.Checkout, exits(1, s.Checkout, "status"), stale, "gitdoor-sandbox status"), throughTheDoor)

	other := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "v", Requester: stage.Ivy})
	assert.Contains(t, exits(0, bare.With(other.Env...), "status"), other.ID)
	assert.Contains(t, exits(0, bare, "status"), s.ID, "only setup stores another run")
}

func TestHookActsOnlyWhereTheTokenMayPush(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	do(s, "setup")
	s.Git("init", "-q", "../fixture")
	s.Dir += "/../fixture"
	const text = "Fixture\n\n" + vendorLine
	for _, line := range []string{"true", "git remote add origin ../work", "git remote add lib " + w.URL + "/acme/lib"} {
		s.Shell(line + " && git commit --allow-empty -m '" + text + "'")
		assert.Equal(t, text, message(s), line)
	}
	assert.Contains(t, exits(1, s.Checkout, "status"), "idle here")
	s.Shell("git remote add door " + w.GitHub.GitURL + "/acme/api && gitdoor-sandbox setup && git commit --allow-empty -m '" + text + "'")
	assert.Equal(t, "Fixture\n\n"+botLine(s), message(s))
}

func TestABranchOfAnotherNameGetsAHintThatWorksEachTime(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Git("switch", "-c", "mine")
	for i, source := range []string{"HEAD", "mine"} {
		id := s.Commit(fmt.Sprint("Next", i))
		s.Follow(s.Refused(policy.RefNotAllowed, "-u", "origin", source), "push this work")
		assert.Equal(t, id, w.Tip("w"), source)
	}
}

func TestFixAndSyncSayThatSignaturesAreDropped(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.Shell("ssh-keygen -q -t ed25519 -N '' -f ~/key")
	s.Shell("git config gpg.format ssh && git config user.signingKey ~/key")
	s.Commit("Kept", "-S")
	s.Commit("Foreign", "-S", doortest.AsRaj)
	s.Commit("Unsigned\n\ngpgsig is only a word here")
	s.Commit("Above", "-S")
	assert.Contains(t, do(s, "fix"), "dropped the signature of 2 commits")
	s.Commit("Plain", doortest.AsRaj)
	assert.NotContains(t, do(s, "fix"), "signature")

	s.Commit("Recorded", doortest.AsRaj)
	s.Push()
	s.Commit("Unpushed", "-S")
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Contains(t, do(s, "sync"), "dropped the signature of 1 commit")
}
