//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const giteaConfig = `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[1]s
ROOT_URL = http://127.0.0.1:%[1]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
ENABLE_PUSH_CREATE_USER = true
[cron.update_checker]
ENABLED = false
`

// startGitea returns the URL, with its password, of a repository that the first push creates.
func startGitea(t *testing.T, w *doortest.World) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().String()
	require.NoError(t, free.Close())
	home := w.NewCheckout(nil)
	home.Write("app.ini", fmt.Sprintf(giteaConfig, strings.TrimPrefix(address, "127.0.0.1:")))
	program, flags := tool(t, "COMPAT_GITEA"), []string{"--work-path", home.Dir, "--config", filepath.Join(home.Dir, "app.ini")}
	for _, command := range []string{"migrate", "admin user create --username acme --password a-password --email acme@example.com --must-change-password=false"} {
		out, err := home.Run(program, append(flags, strings.Fields(command)...)...)
		require.NoError(t, err, out)
	}
	var log bytes.Buffer
	server := home.Command(program, append(flags, "web")...)
	server.Stdout, server.Stderr, server.WaitDelay = &log, &log, time.Second
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); t.Failed() {
			t.Log("Gitea's log:\n" + log.String())
		}
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 50*time.Millisecond)
	return "http://acme:a-password@" + address + "/acme/api.git"
}

func TestGiteaAsUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {trailer: record}")
	url := startGitea(t, w)
	w.Maya.Commit("Only on Gitea")
	w.Maya.Git("push", "-q", url, "main")
	w.Repo.ServeGitFrom(url)
	tip := func(branch policy.Branch) string {
		id, _, _ := strings.Cut(w.Maya.Git("ls-remote", url, string(branch.Ref())), "\t")
		return id
	}
	tryClients(t, w, tip)

	s := w.Sandbox("recorded", "--depth=1")
	s.Commit("Work\n\nCo-authored-by: Raj <raj@example.com>")
	s.Push()
	rewritten, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.NotEqual(t, s.Head(), tip(s.Branch))
	assert.Equal(t, rewritten.Tip.String(), tip(s.Branch))
}
