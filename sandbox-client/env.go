package sandboxclient

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// EnvForSetup returns the lease's env as NAME=value, without the GIT_* variables. It is for
// a sandbox that runs `gitdoor-sandbox setup` first, which stands in for them. They would put the
// run's names on a test's fixtures too, some tools refuse them, and git fails on a part of GIT_CONFIG_*.
func EnvForSetup(lease api.Lease) []string {
	var env []string
	for name, value := range lease.Env {
		if !strings.HasPrefix(name, "GIT_") {
			env = append(env, name+"="+value)
		}
	}
	slices.Sort(env)
	return env
}

// checkConfigEnv fails if a filter has left a part of the GIT_CONFIG_* set. git's own error names no way out.
func checkConfigEnv() error {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range count {
		for _, prefix := range []string{"GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"} {
			name := prefix + strconv.Itoa(i)
			if _, set := os.LookupEnv(name); !set {
				return fmt.Errorf("git cannot run, since the env has GIT_CONFIG_COUNT but has lost %s; "+
					"run `unset GIT_CONFIG_COUNT && gitdoor-sandbox setup`, "+
					"or have the bot leave GIT_* out of the env", name)
			}
		}
	}
	return nil
}
