package selftest_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestVerifiedAsksGitHubAboutASignedCommit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip("ssh-keygen is not installed")
	}
	dir := t.TempDir()
	signers := filepath.Join(dir, "signers")
	w := newWorld(t, func(w *world, x *exchange) {
		if x.is("GET", "/commits/") {
			bare := doortest.Checkout{T: t, Dir: w.Repo.Dir}
			_, err := bare.Try("-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", path.Base(x.URL.Path))
			reason := map[bool]string{true: "valid", false: "unknown_key"}[err == nil]
			x.respond(http.StatusOK, fmt.Sprintf(`{"commit": {"verification": {"verified": %t, "reason": %q}}}`, err == nil, reason))
		}
	})
	w.GitHub.AddUser("acme-agent", 7007)
	w.options.Config.Signing = config.Signing{Login: "acme-agent", KeyFile: filepath.Join(dir, "agent.key")}
	key, err := signing.WriteNewKey(w.options.Config.Signing.KeyFile)
	require.NoError(t, err)
	requireResult(t, w.run("verified"), "verified", selftest.Failed, `for the reason "unknown_key"`)

	require.NoError(t, os.WriteFile(signers, []byte("* "+key.Public()+"\n"), 0o600))
	report := w.run("verified")
	requireResult(t, report, "verified", selftest.Passed, "by ivy-dev, signed as acme-agent")
	w.requireClean(report)
}
