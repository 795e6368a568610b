package sandboxclient_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// specialFiles make a file of the test's own that reads as empty and is not regular.
// No test may use the machine's null device: a failure would replace it.
var specialFiles = map[string]func(t *testing.T, path string){"device": makeNullDevice, "FIFO": makeEmptyFIFO}

func makeNullDevice(t *testing.T, path string) {
	const linuxNull = 1<<8 | 3
	if err := syscall.Mknod(path, syscall.S_IFCHR|0o666, linuxNull); err != nil {
		t.Skip("only root can make a device node:", err)
	}
	if _, err := os.ReadFile(path); err != nil {
		t.Skip("the temporary folder allows no devices:", err)
	}
}

// makeEmptyFIFO gives each reader an end of file, so that git does not wait for ever.
func makeEmptyFIFO(t *testing.T, path string) {
	require.NoError(t, syscall.Mkfifo(path, 0o666))
	var feeder sync.WaitGroup
	t.Cleanup(feeder.Wait)
	feeder.Go(func() {
		for t.Context().Err() == nil {
			if writer, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
				writer.Close()
			}
			time.Sleep(time.Millisecond)
		}
	})
}

func requireStillSpecial(t *testing.T, path string) {
	t.Helper()
	info, err := os.Lstat(path)
	require.NoError(t, err)
	require.NotZero(t, info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe), "%s is now %s", path, info.Mode())
}

func homeOf(s *doortest.Sandbox) string { return strings.TrimSpace(s.Shell("echo ~")) }

func TestSetupSkipsAGlobalConfigThatIsNotARegularFile(t *testing.T) {
	t.Parallel()
	// Each way makes git take the special file for its global config.
	ways := map[string]func(s *doortest.Sandbox, special string) *doortest.Checkout{
		"named": func(s *doortest.Sandbox, special string) *doortest.Checkout {
			return s.With("GIT_CONFIG_GLOBAL=" + special)
		},
		"named by a link, from a subfolder": func(s *doortest.Sandbox, special string) *doortest.Checkout {
			s.Shell("mkdir sub && ln -s '" + special + "' .git/link")
			c := s.With("GIT_CONFIG_GLOBAL=.git/link")
			c.Dir = filepath.Join(c.Dir, "sub")
			return c
		},
		"linked from home": func(s *doortest.Sandbox, special string) *doortest.Checkout {
			s.Shell("ln -sf '" + special + "' ~/.gitconfig")
			return s.Checkout
		},
		"linked from .config": func(s *doortest.Sandbox, special string) *doortest.Checkout {
			s.Shell("rm -f ~/.gitconfig && mkdir -p ~/.config/git && ln -s '" + special + "' ~/.config/git/config")
			return s.Checkout
		},
	}
	for kind, create := range specialFiles {
		for way, use := range ways {
			t.Run(kind+" "+way, func(t *testing.T) {
				t.Parallel()
				special := filepath.Join(t.TempDir(), "special")
				create(t, special)
				s := doortest.New(t).Sandbox("w")
				c := use(s, special)

				out := exits(0, c, "setup")
				requireStillSpecial(t, special)
				assert.Contains(t, out, "is not a regular file")
				assert.Contains(t, out, "this repository has its settings, but later clones need setup too")
				c.Git("commit", "--allow-empty", "-m", "Work")
				assert.Equal(t, "Work\n\n"+botLine(s), message(s))
			})
		}
	}
}

func TestSetupWithoutTheEnvNeedsAGlobalConfig(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	special := filepath.Join(t.TempDir(), "special")
	makeEmptyFIFO(t, special)
	bare := withoutEnv(s.Checkout)
	for _, global := range []string{special, ""} {
		out := exits(2, bare.With("GIT_CONFIG_GLOBAL="+global).Input(s.Token), "setup", "--url", w.URL)
		assert.Contains(t, out, "set GIT_CONFIG_GLOBAL to a regular file")
	}
	requireStillSpecial(t, special)

	mended := bare.With("GIT_CONFIG_GLOBAL=" + filepath.Join(t.TempDir(), "new"))
	exits(0, mended.Input(s.Token), "setup", "--url", w.URL)
	assert.Contains(t, mended.Git("ls-remote", s.RemoteURL), "refs/heads/main")
}

func TestSetupReplacesNoOtherSpecialFile(t *testing.T) {
	t.Parallel()
	for kind, create := range specialFiles {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := doortest.New(t).Sandbox("w")
			own := filepath.Join(homeOf(s), ".config", "gitdoor")
			gitDir := filepath.Join(s.Dir, ".git")
			s.Shell("mkdir -p .git/hooks")
			for _, path := range []string{
				own + "/credential.json", own + "/run.json", own + "/run.config", own + "/changes.jsonl", gitDir + "/config",
			} {
				t.Run(filepath.Base(path), func(t *testing.T) {
					require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
					require.NoError(t, os.RemoveAll(path))
					create(t, path)
					out, err := s.Checkout.Run(tool, "setup")
					requireStillSpecial(t, path)
					require.Error(t, err)
					assert.Contains(t, out, "skipped "+path+", which is not a regular file")
					require.NoError(t, os.Remove(path))
				})
				do(s, "setup")
			}
		})
	}
}

func TestSetupLeavesAHookThatLinksToASpecialFile(t *testing.T) {
	t.Parallel()
	s := doortest.New(t).Sandbox("w")
	special := filepath.Join(t.TempDir(), "special")
	require.NoError(t, syscall.Mkfifo(special, 0o666)) // reading it would never end
	s.Shell("git config advice.ignoredHook false && mkdir -p .git/hooks && ln -s '" + special + "' .git/hooks/prepare-commit-msg")
	do(s, "setup")
	requireStillSpecial(t, special)
	commitRuns(s, ".")
}
