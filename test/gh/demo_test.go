package gh_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/cli"
	"github.com/gitdoor/gitdoor/internal/cli/demo"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// keptDemo runs the demo until the test ends, and returns the client that its invitation describes.
func keptDemo(t *testing.T) *sandboxclient.Client {
	output, input := io.Pipe()
	gitdoor := func(_ context.Context, adminURL, key string, args []string, out io.Writer) error {
		t.Setenv("GITDOOR_ADMIN_URL", adminURL)
		t.Setenv("GITDOOR_API_KEY", key)
		if status := cli.Main(args, nil, out, out); status != 0 {
			return fmt.Errorf("gitdoor %s exited with %d", args[0], status)
		}
		return nil
	}
	go func() {
		input.CloseWithError(demo.Run(t.Context(), demo.Options{Out: input, Keep: true, Gitdoor: gitdoor}))
	}()
	t.Cleanup(func() {
		_, err := io.Copy(io.Discard, output)
		require.NoError(t, err)
	})
	exported := map[string]string{}
	lines := bufio.NewScanner(output)
	for len(exported) < 2 {
		require.True(t, lines.Scan(), "the demo ended: %v", lines.Err())
		if assignment, isExport := strings.CutPrefix(lines.Text(), "export "); isExport {
			name, value, _ := strings.Cut(assignment, "=")
			exported[name] = value
		}
	}
	return &sandboxclient.Client{URL: exported["GITDOOR_ADMIN_URL"], Key: exported["GITDOOR_API_KEY"]}
}

func TestTheDemoAnswersGH(t *testing.T) {
	_, path := ghPath(t)
	request := api.CreateRun{Repo: "acme/legacy", Branch: "try-it", Requester: stage.Ivy}
	run, err := keptDemo(t).CreateRun(t.Context(), request)
	require.NoError(t, err)
	s := shell{&doortest.Checkout{T: t, Dir: t.TempDir(), Env: []string{"HOME=" + t.TempDir(), path}}}
	for name, value := range run.Env {
		s.Env = append(s.Env, name+"="+value)
	}
	tool := doortest.BuildSandboxTool(t)
	s.prints("git clone -q " + run.RemoteURL + " . && " + tool + " setup")
	s.prints("gh pr view 1 && gh pr diff 1", "Bump the timeout", "ivy-dev", "+timeout = 30s")
	s.prints("gh issue list", "Retries never stop in acme/legacy")
	s.fails("gh pr checks 1", "test\tfail")
	s.prints(tool + " setup --undo")
}
