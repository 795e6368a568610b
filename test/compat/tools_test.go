//go:build compat

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestNpmInstallOfAPrivatePackage(t *testing.T) {
	doortest.Offline(t, func() {
		w := doortest.New(t)
		_, lib := w.AddRepo("acme/lib")
		lib.CommitFile("package.json", `{"name": "lib", "version": "1.2.3"}`, "Be a package")
		lib.Git("push", "-q", "origin", "main")
		// npm turns to git only once GitHub's tarball host has given an HTTP error. The door, named as its proxy, gives one.
		const install = "echo {} >package.json && npm install --https-proxy=$GITDOOR_URL --no-audit --no-fund --no-update-notifier git+https://github.com/acme/lib.git"
		s := w.EmptySandbox(reading("w", "acme/lib"))
		assert.Contains(t, s.Shell(install+" && cat node_modules/lib/package.json"), "1.2.3")
		assert.NotContains(t, s.Shell("cat package-lock.json"), w.URL)
		const byDoorURL = "echo {} >package.json && npm install --offline git+$GITDOOR_URL/acme/lib.git && cat node_modules/lib/package.json"
		assert.Contains(t, w.NewCheckout(s.Env).Shell(byDoorURL), "1.2.3")
		out, err := w.EmptySandbox(reading("v")).Checkout.Run("sh", "-c", install)
		require.Error(t, err)
		assert.Contains(t, out, "read_repos")
	})
}

// setupCommand builds gitdoor-sandbox, and returns the command line of its setup.
func setupCommand(t *testing.T) string {
	return "'" + doortest.BuildSandboxTool(t) + "' setup"
}

func TestGitLFSWithTheCredentialHelper(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s, c := w.EmptySandbox(reading("w")), w.NewCheckout(nil)
	c.Input(s.Token).Shell(setupCommand(t) + " --url " + w.URL)
	c.Shell("git clone https://github.com/acme/api . && git lfs install && git lfs track '*.bin' && echo large >a.bin && git add . && git commit -m Add && git push origin HEAD:w")
	assert.Equal(t, api.Applied, w.Last(api.KindLFS).Outcome)
	assert.Equal(t, "large\n", c.Shell("git clone -q -b w https://github.com/acme/api ../again 2>/dev/null && cat ../again/a.bin"))
}

func TestHookManagersKeepRunning(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Write(".husky/pre-commit", "touch ~/ran\n")
	w.Maya.Write(".gitattributes", "*.bin filter=lfs -text\n")
	w.Maya.Write(".pre-commit-config.yaml", "repos: [{repo: local, hooks: [{id: t, name: t, language: system, entry: 'sh -c \"touch ~/ran\"', always_run: true, stages: [commit-msg]}]}]\n")
	w.Maya.Shell("git add . && git commit -qm Hooks && git push -q origin main")

	setup, husky := setupCommand(t), "node '"+tool(t, "COMPAT_HUSKY")+"'"
	preCommit := "pre-commit install -t pre-commit -t prepare-commit-msg -t commit-msg"
	for i, steps := range [][]string{
		{setup, husky, setup}, {husky, setup}, {setup, preCommit}, {preCommit, setup, preCommit},
		{setup, "git lfs install", "touch ~/ran"}, {"git lfs install", setup, "touch ~/ran"},
		{"git config core.hooksPath .hooks && echo .hooks >>.git/info/exclude", setup, "git lfs install", "touch ~/ran"},
	} {
		s := w.Sandbox(policy.Branch(fmt.Sprint("w", i)))
		program := gits(t)[i%len(gits(t))]
		s.Checkout = s.With("PATH=" + filepath.Dir(program) + string(filepath.ListSeparator) + os.Getenv("PATH"))
		for _, step := range steps {
			s.Shell(step)
		}
		out := s.Shell("echo " + string(s.Branch) + " >a.bin && git add a.bin && git commit -qm Work -m 'Co-authored-by: Raj <raj@example.com>' >/dev/null 2>&1" +
			" && rm ~/ran && git log -1 --format=%B && git status --porcelain")
		assert.Equal(t, "Work\n\nCo-Authored-By: "+s.Committer.String()+"\n\n", out, steps)
		s.Shell("git push origin HEAD")
		if i >= 4 {
			assert.Equal(t, s.ID, w.Last(api.KindLFS).Run, "git-lfs's pre-push ran")
		}
	}
}
