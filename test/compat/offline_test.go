//go:build compat

package compat

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// offline runs a test again in a network namespace that has only loopback, so
// that a client which misses the door reaches nothing. The body runs only there.
func offline(t *testing.T, body func()) {
	const inside = "COMPAT_OFFLINE"
	if os.Getenv(inside) != "" {
		interfaces, err := net.Interfaces()
		require.NoError(t, err)
		for _, device := range interfaces {
			require.False(t, device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0, device.Name)
		}
		body()
		return
	}
	t.Parallel()
	cmd := exec.Command("unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), inside+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	require.Contains(t, string(out), "--- PASS: "+t.Name())
}

// needs skips a test whose client is not installed.
func needs(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not on PATH")
	}
}
