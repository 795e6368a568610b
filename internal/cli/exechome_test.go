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
		"git remote set-url origin https://github.com/acme/api")
	temp, err := os.MkdirTemp("", "exec") // short enough for a socket
	assert.NoError(t, err)
	defer os.RemoveAll(temp)
	const files = `cd ~ && find . -path ./work/.git/objects -prune -o -print -type f -exec cksum {} + | sort`
	before := user.Shell(files)

	path := "PATH=" + filepath.Dir(doortest.BuildSandboxTool(t)) + string(filepath.ListSeparator) + os.Getenv("PATH")
	script := []string{
		"cd ~/work", "git mine", "gitdoor-sandbox setup", "git config --global user.name Agent", "unset GIT_CONFIG_COUNT",
		`cd "$TMPDIR"`, "git clone -q https://github.com/acme/api", "cd api", "git commit -q --allow-empty -m One",
		"git push -q origin HEAD:w", "cd ..", "rm -rf api", "exit 3",
	}
	o.exec(append(user.Env, path, "TMPDIR="+temp), "", strings.Join(script, " && ")).exits(3)
	assert.Contains(t, o.Upstream("log", "-1", "--format=%an %B", "w"), "ivy-dev One\n\nCo-Authored-By:")
	assert.Equal(t, before, user.Shell(files))
	assert.Empty(t, user.Shell("ls -A "+temp), "gh's relay removes its socket as it ends")
}
