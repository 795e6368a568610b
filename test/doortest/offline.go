package doortest

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Offline runs a test again in a network namespace that has only loopback, so
// that a client which misses the door reaches nothing. The body runs only there.
func Offline(t *testing.T, body func()) {
	const inside = "GITDOOR_TEST_OFFLINE"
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

// Needs skips a test whose client is not installed.
func Needs(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not on PATH")
	}
}
