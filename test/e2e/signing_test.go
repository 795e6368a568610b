package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// signingWorld is a door that signs, and what it takes to check its signatures.
type signingWorld struct {
	*doortest.World
	tool, keyFile, signers string
}

func (w signingWorld) config() string {
	return fmt.Sprintf("signing: {login: acme-agent, key_file: %q}", w.keyFile)
}

func (w signingWorld) run(s *doortest.Sandbox, args ...string) string {
	w.T.Helper()
	out, err := s.Checkout.Run(w.tool, args...)
	require.NoError(w.T, err, out)
	return out
}

// requireVerified requires that the real ssh-keygen accepts each of so many commits on a branch upstream.
func (w signingWorld) requireVerified(branch string, count int) {
	w.T.Helper()
	commits := strings.Fields(w.Upstream("rev-list", "main.."+branch))
	require.Len(w.T, commits, count)
	w.Upstream(append([]string{"-c", "gpg.ssh.allowedSignersFile=" + w.signers, "verify-commit"}, commits...)...)
}

func TestSigning(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip("ssh-keygen is not installed")
	}
	dir := t.TempDir()
	w := signingWorld{doortest.New(t, doortest.RecordAll), doortest.BuildSandboxTool(t), filepath.Join(dir, "agent.key"), filepath.Join(dir, "signers")}
	w.GitHub.AddUser("acme-agent", 7007)
	key, err := signing.WriteNewKey(w.keyFile)
	require.NoError(t, err)
	const committer = "acme-agent <7007+acme-agent@users.noreply.github.com>"
	require.NoError(t, os.WriteFile(w.signers, []byte("7007+acme-agent@users.noreply.github.com "+key.Public()+"\n"), 0o600))
	earlier := w.Sandbox("earlier")
	w.Start(doortest.RecordAll, w.config())
	advance := func(name string) {
		w.Maya.Git("checkout", "-q", "main")
		w.Maya.Commit(name)
		w.Maya.Git("push", "-q", "origin", "main")
	}
	openPull := func(s *doortest.Sandbox) api.Rewrite {
		pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
		require.NoError(t, err)
		return pull.Rewrite
	}

	t.Run("a run from before carries on", func(t *testing.T) {
		w.run(earlier, "setup")
		tip := earlier.Commit("Unsigned")
		earlier.Push()
		assert.Equal(t, tip, openPull(earlier).Tip.String())
		status, _ := w.HTTP(http.MethodPost, w.URL+api.SignPath, earlier.Token, earlier.Bytes("cat-file", "commit", "HEAD"))
		assert.Equal(t, http.StatusForbidden, status)
	})

	t.Run("git signs commits, rebases, backports and merges", func(t *testing.T) {
		w.Maya.Git("checkout", "-q", "-b", "work")
		w.Maya.Commit("Hers")
		w.Maya.Git("push", "-q", "origin", "work")
		s := w.Sandbox("work")
		require.Equal(t, committer, s.Committer.String())
		w.run(s, "setup")
		own := s.Commit("Mine")
		s.Git("verify-commit", "HEAD")
		assert.Equal(t, own, w.Last(api.KindSign).Commits[0].String())
		advance("One")
		s.Git("pull", "-q", "--rebase", "origin", "main")
		advance("Two")
		s.Git("pull", "-q", "--no-rebase", "origin", "main")
		s.Push("--force")
		w.requireVerified("work", 3)
		assert.Equal(t, "ivy-dev\nivy-dev\nMaya", w.Upstream("log", "--topo-order", "--format=%an", "main..work"))
		assert.Empty(t, openPull(s).Rewritten, "signed commits keep their ids")

		// A project's own tests commit in scratch repositories, as anyone.
		s.Shell("git init -q ../scratch && git -C ../scratch commit -q --allow-empty -m Test '" + doortest.AsRaj + "'")
	})

	t.Run("the signer refuses what does not pass", func(t *testing.T) {
		s := w.Sandbox("refused")
		w.run(s, "setup")
		s.Git("checkout", "-q", "origin/work")
		head := s.Head()
		for command, code := range map[string]policy.Code{
			"git commit --allow-empty -m Forged '" + doortest.AsRaj + "'":     policy.ForeignAuthor,
			"GIT_COMMITTER_NAME=Raj git commit --allow-empty -m Other":        policy.ForeignCommitter,
			"git commit-tree -S -m A -m 'Reviewed-by: Raj <r@x>' HEAD^{tree}": policy.ForeignTrailer,
		} {
			out, err := s.Checkout.Run("sh", "-c", command)
			require.Error(t, err, out)
			assert.Contains(t, out, string(code)+": ")
			assert.Equal(t, code, w.Last(api.KindSign).Code)
			assert.Equal(t, head, s.Head())
		}

		// git 2.39 reports the refusal, and then makes the tag unsigned.
		out, _ := s.Try("tag", "-s", "-m", "Release", "v1")
		assert.Contains(t, out, "not-signable: ")
		assert.NotContains(t, s.Git("for-each-ref", "--format=%(contents)", "refs/tags"), "SIGNATURE")

		// A copy is signed only while it is faithful, which its text alone cannot show.
		s.Git("checkout", "-q", "-B", "refused", "origin/main~2")
		s.Git("cherry-pick", "origin/main")
		s.Git("verify-commit", "HEAD")
		s.Write("Two.txt", "not what Maya wrote\n")
		out, err := s.Try("commit", "-a", "--amend", "--no-edit")
		require.Error(t, err, out)
		assert.Contains(t, out, "others-commit: ")

		status, text := w.HTTP(http.MethodPost, w.URL+api.SignPath, s.Token, s.Bytes("cat-file", "commit", "HEAD"))
		assert.Equal(t, http.StatusForbidden, status)
		assert.Contains(t, text, "has a signature already")
		s.End()
		_, err = s.Try("commit", "--allow-empty", "-m", "Late")
		assert.Error(t, err)
	})

	t.Run("fix, the pull request call and sync sign, and check does not", func(t *testing.T) {
		s := w.Sandbox("mended")
		w.run(s, "setup")
		s.Commit("Foreign", "--no-gpg-sign", doortest.AsRaj)
		s.Commit("Above")
		check, _ := askCheck(w.World, s, "")
		s.Input(string(check.Pack)).Git("unpack-objects")
		assert.NotContains(t, s.Git("log", "--format=raw", "origin/main.."+check.Mend.Tip.String()), "gpgsig")
		assert.Contains(t, w.run(s, "fix"), "2 of 2 commits signed")
		assert.Equal(t, s.Head(), w.Last(api.KindFix).Rewritten[1].New.String())
		s.Push()
		w.requireVerified("mended", 2)

		s.Commit("Unsigned", "--no-gpg-sign")
		s.Push()
		s.Commit("Unpushed")
		planned, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
		require.NoError(t, err)
		assert.Equal(t, planned.Tip, openPull(s).Tip)
		assert.Equal(t, "1 of 3 commits signed", planned.Summary)
		w.run(s, "sync")
		s.Push()
		w.requireVerified("mended", 4)
		assert.Positive(t, w.Metric(`gitdoor_signatures_total{result="signed"}`))

		s.Shell("base64 -w0 " + w.keyFile + " > key.txt && git add key.txt && git commit -qm Leak")
		assert.Contains(t, s.Refused(policy.SecretFound), "gitdoor-private-key")
	})
}
