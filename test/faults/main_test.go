//go:build linux

package faults

import (
	"flag"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli"
)

var (
	long = flag.Bool("long", false, "run the long forms")
	seed = flag.Uint64("seed", 1, "chooses the delays and the foreign pushes")
)

// waitTimeout bounds every wait for something that must happen. It is no measure of speed.
const waitTimeout = 90 * time.Second

// runAsGitdoor is the variable that makes the test binary act as gitdoor. So a
// door's process needs no second build, and has the race detector if the tests do.
const runAsGitdoor = "TEST_AS_GITDOOR"

func TestMain(m *testing.M) {
	if os.Getenv(runAsGitdoor) != "" {
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	// Many tests only wait out a time limit. The command line can still say otherwise.
	err := flag.Set("test.parallel", "6")
	if err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// raceEnabled reports whether this binary has the race detector, whose shadow
// memory is several times the program's own.
func raceEnabled() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// shortOrLong returns the value for the form of the test that is running.
func shortOrLong[T any](short, full T) T {
	if *long {
		return full
	}
	return short
}

func newRandom(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// randomBytes returns bytes that do not compress, and are the same for the same key.
func randomBytes(key byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{key}).Read(data)
	return string(data)
}

// inBackground runs work while the test goes on.
func inBackground[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

func await[T any](t testing.TB, what string, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(waitTimeout):
		require.FailNow(t, "timed out waiting for "+what)
	}
	return value
}

// runConcurrently runs subtests that mostly wait, all at once whatever -parallel says.
func runConcurrently[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var subtests sync.WaitGroup
	for name, value := range cases {
		subtests.Go(func() {
			t.Run(name, func(t *testing.T) { run(t, value) })
		})
	}
	subtests.Wait()
}
