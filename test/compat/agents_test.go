//go:build compat

package compat

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// toolPath returns a PATH that has gitdoor-sandbox.
func toolPath(t *testing.T) string {
	return "PATH=" + filepath.Dir(doortest.BuildSandboxTool(t)) + string(filepath.ListSeparator) + os.Getenv("PATH")
}

// withEnvAndAfterSetup returns a checkout with the run's env, and one that has lost it all after setup.
func withEnvAndAfterSetup(w *doortest.World, s *doortest.Sandbox) []*doortest.Checkout {
	bare := w.NewCheckout(nil)
	// cargo's own git library asks no credential helper about a host that is an IP address.
	byName := "GITDOOR_URL=" + strings.Replace(w.URL, "127.0.0.1", "localhost", 1)
	bare.With(s.Env...).With(byName).Shell("'" + doortest.BuildSandboxTool(w.T) + "' setup")
	return []*doortest.Checkout{s.Checkout, bare}
}

func TestEverySpellingOfGitHubReachesTheDoor(t *testing.T) {
	doortest.Offline(t, func() {
		w := doortest.New(t)
		s := w.EmptySandbox(reading("w"))
		for _, c := range withEnvAndAfterSetup(w, s) {
			for _, prefix := range []string{
				"https://github.com/", "https://git@github.com/", "https://www.github.com/", "https://github.com:443/",
				"http://github.com/", "git://github.com/", "git@github.com:", "git@github.com:/", "git@ssh.github.com:",
				"ssh://git@github.com/", "ssh://git@github.com:22/", "ssh://git@github.com:", "ssh://github.com/",
				"git+ssh://git@github.com/", "git+ssh://git@github.com:22/", "git+ssh://git@github.com:",
				"ssh://git@ssh.github.com:443/",
			} {
				assert.Contains(t, c.Git("ls-remote", prefix+"acme/api.git"), w.Tip("main"), prefix)
			}
		}
	})
}

func TestCargoFetchesAPrivateDependency(t *testing.T) {
	doortest.Needs(t, "cargo")
	doortest.Offline(t, func() {
		w := doortest.New(t)
		_, lib := w.AddRepo("acme/lib")
		lib.Write("src/lib.rs", "")
		lib.Write("Cargo.toml", "[package]\nname = 'private'\nversion = '1.2.3'\n")
		lib.Shell("git add . && git commit -qm Crate && git push -q origin main")
		rustup := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup"))
		s := w.EmptySandbox(reading("w", "acme/lib"))
		for _, c := range withEnvAndAfterSetup(w, s) {
			for _, url := range []string{"https://github.com/acme/lib", "ssh://git@github.com/acme/lib.git"} {
				c.Write("src/lib.rs", "")
				c.Write("Cargo.toml", "[package]\nname = 'app'\nversion = '0.1.0'\n"+
					"[dependencies]\nprivate = { git = '"+url+"' }\n")
				lock := c.With("RUSTUP_HOME="+rustup, "CARGO_NET_RETRY=0").Shell(
					"rm -rf ~/.cargo Cargo.lock && cargo fetch -q && cat Cargo.lock")
				assert.Contains(t, lock, "git+"+url+"#"+lib.Head())
			}
		}
	})
}

func TestNpmInstallsByAnSSHSpelling(t *testing.T) {
	doortest.Offline(t, func() {
		w := doortest.New(t)
		_, lib := w.AddRepo("acme/lib")
		lib.CommitFile("package.json", `{"name": "lib", "version": "1.2.3"}`, "Be a package")
		lib.Git("push", "-q", "origin", "main")
		s := w.EmptySandbox(reading("w", "acme/lib"))
		for _, c := range withEnvAndAfterSetup(w, s) {
			c.Write("package.json", `{"dependencies": {"lib": "git+ssh://git@github.com/acme/lib.git"}}`)
			c.Shell("npm install --no-audit --no-fund --no-update-notifier --https-proxy=" + w.URL)
			assert.Contains(t, c.Shell("cat node_modules/lib/package.json"), "1.2.3")
		}
	})
}

func TestLefthook(t *testing.T) {
	doortest.Needs(t, "lefthook")
	doortest.Offline(t, func() {
		w := doortest.New(t)
		path := toolPath(t)
		const job = ": {commands: {note: {run: touch ~/ran}}}\n"
		for branch, hooks := range map[policy.Branch][]string{
			"usual": {"pre-commit"}, "one": {"commit-msg"}, "both": {"prepare-commit-msg", "commit-msg"},
		} {
			s := w.Sandbox(branch)
			c := s.With(path)
			c.Write("lefthook.yml", strings.Join(hooks, job)+job)
			c.Shell("gitdoor-sandbox setup && lefthook install")
			hookActs := func() bool {
				c.Shell("echo more >>notes && git add .")
				c.Shell("git commit -m Work -m 'Co-authored-by: Raj <raj@example.com>' && rm ~/ran")
				return c.Git("log", "-1", "--format=%B") == "Work\n\nCo-Authored-By: "+s.Committer.String()
			}
			assert.Equal(t, branch != "both", hookActs(), branch)
			if branch == "both" {
				assert.Contains(t, c.Shell("gitdoor-sandbox status"), "not installed; run `gitdoor-sandbox setup`")
			}
			c.Shell("gitdoor-sandbox setup")
			assert.True(t, hookActs(), branch)
			assert.True(t, hookActs(), branch)
		}
	})
}

// The commands are those of docs/sandbox.md.
func TestJujutsu(t *testing.T) {
	doortest.Needs(t, "jj")
	doortest.Offline(t, func() {
		w := doortest.New(t)
		s := w.Sandbox("w")
		// jj needs git 2.41 or later.
		all := gits(t)
		c := s.With("PATH=" + filepath.Dir(all[len(all)-1]) + string(filepath.ListSeparator) + os.Getenv("PATH"))
		out := c.Shell(`set -e
export JJ_USER="$GIT_COMMITTER_NAME" JJ_EMAIL="$GIT_COMMITTER_EMAIL"
jj git init --colocate
echo work >notes
jj describe -m 'Add notes'
jj metaedit --author "$GIT_AUTHOR_NAME <$GIT_AUTHOR_EMAIL>"
jj bookmark set "$GITDOOR_BRANCH"
jj git push --bookmark "$GITDOOR_BRANCH"
jj new -m 'Name no author'
jj bookmark set "$GITDOOR_BRANCH"
jj git push --bookmark "$GITDOOR_BRANCH"`)
		bot := s.Committer.String()
		require.Equal(t, bot+" "+bot+" Name no author\n"+s.Author.String()+" "+bot+" Add notes",
			w.Upstream("log", "--format=%an <%ae> %cn <%ce> %s", "main..w"), out)
	})
}
