package doortest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// BuildSandboxTool builds gitdoor-sandbox and returns its path. It is the static
// build that is released, which .ci/run has put in the build cache.
func BuildSandboxTool(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gitdoor-sandbox")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/gitdoor/gitdoor/cmd/gitdoor-sandbox")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))
	return path
}
