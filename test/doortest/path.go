package doortest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RunWithSandboxTool runs a package's tests with gitdoor-sandbox on PATH, in a directory whose name needs quoting.
func RunWithSandboxTool(m *testing.M) {
	dir, err := os.MkdirTemp("", "it's bin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "github.com/gitdoor/gitdoor/cmd/gitdoor-sandbox")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	os.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	m.Run()
}
