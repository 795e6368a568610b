package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// An embedded door is a process of its own, so that it outlives the command that started it
// while another uses it. Each user holds a shared lock, and the door ends once it gets that lock alone.

// DoorCommand is the command of this program that must serve a config's door, and call [OwnDoor.Announce].
const DoorCommand = "agent-door"

// OwnDoor is the door of one config on this machine.
type OwnDoor struct{ Config, CacheDir string }

func (d OwnDoor) path(name string) string { return filepath.Clean(d.CacheDir) + ".agent-" + name }

// Log is where an embedded door's log goes.
func (d OwnDoor) Log() string { return d.path("log") }

// Use starts the door unless one runs. adminURL is empty for one that gitdoor serve runs.
// Call release after the last use.
func (d OwnDoor) Use(ctx context.Context) (adminURL string, release func(), err error) {
	if err := os.MkdirAll(d.CacheDir, 0o700); err != nil {
		return "", nil, err
	}
	users := flock.New(d.path("users"))
	starting := flock.New(d.path("starting"))
	defer starting.Close()
	if err := errors.Join(users.RLock(), starting.Lock()); err != nil {
		return "", nil, errors.Join(err, users.Close())
	}
	release = func() {
		const timeToNotice = 20 * time.Millisecond
		users.Close()
		time.Sleep(timeToNotice)
		_ = users.RLock() // which waits for a door that is closing
		users.Close()
	}
	cache := flock.New(d.CacheDir, flock.SetFlag(os.O_RDONLY)) // every door holds this
	isFree, err := cache.TryLock()
	cache.Close()
	if err == nil && isFree {
		err = d.start(ctx)
	}
	if err != nil {
		return "", nil, errors.Join(err, users.Close())
	}
	announced := flock.New(d.path("url"))
	defer announced.Close()
	if isStale, err := announced.TryRLock(); err != nil || isStale {
		return "", release, nil //nolint:nilerr // the config then says where the door is
	}
	address, err := os.ReadFile(d.path("url"))
	return string(address), release, err
}

func (d OwnDoor) start(ctx context.Context) error {
	log, err := os.OpenFile(d.Log(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	door, err := Detached(DoorCommand, d.Config)
	if err != nil {
		return err
	}
	door.Stderr = log
	opened, err := door.StdoutPipe()
	if err != nil {
		return err
	}
	if err := door.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { opened.Close() })()
	_, err = bufio.NewReader(opened).ReadString('\n')
	go func() { _ = door.Wait() }()
	if err != nil {
		said, _ := os.ReadFile(d.Log())
		return fmt.Errorf("the door did not start: %s", strings.TrimPrefix(strings.TrimSpace(string(said)), "gitdoor: "))
	}
	return nil
}

// Detached returns a command of this program that no terminal's signal reaches.
func Detached(args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := exec.Command(self, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, err
}

// Announce tells those who use the door where it is, and calls unused once none is left.
// Its locks last until the process ends, or forget is called.
func (d OwnDoor) Announce(adminURL string, unused func()) (forget func(), err error) {
	announced := flock.New(d.path("url"))
	users := flock.New(d.path("users"))
	if err := errors.Join(announced.Lock(), os.WriteFile(d.path("url"), []byte(adminURL), 0o600)); err != nil {
		return nil, err
	}
	go func() {
		_ = users.Lock() // if it fails, nobody could use the door either
		unused()
	}()
	_, err = fmt.Println("open")
	return func() {
		announced.Close()
		runtime.KeepAlive(users)
	}, err
}
