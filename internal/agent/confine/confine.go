// Package confine runs a command under bubblewrap, with no network, processes or terminal of this machine's,
// and only those of its files that a [View] lists. Start at [Check], then [Box.Start].
//
// It knows nothing of runs or git. The first process inside is this same program, in [Init].
package confine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// InitCommand is the command of this program that must call [Init].
	InitCommand = "confined-init"
	// ProgramDir is where a box has this program, and any other that its owner binds there.
	ProgramDir = "/run/gitdoor/bin"
)

// isolation is what every box gives up. Root would otherwise keep its capabilities.
var isolation = []string{
	"--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1",
	"--proc", "/proc", "--dev", "/dev",
}

// Check says why this machine cannot confine a command, and how to mend that.
func Check(ctx context.Context) error { return check(ctx, runtime.GOOS) }

func check(ctx context.Context, system string) error {
	if system != "linux" {
		return errors.New("confinement needs Linux, so on macOS run gitdoor in a Linux virtual machine, such as Lima's")
	}
	if _, err := exec.LookPath("bwrap"); err != nil {
		return errors.New("bubblewrap (bwrap) is not on PATH; " +
			"install it with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`")
	}
	args := slices.Concat([]string{"--ro-bind", "/", "/"}, isolation, []string{"/bin/sh", "-c", ":"})
	out, err := exec.CommandContext(ctx, "bwrap", args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf(noNamespaces, bytes.TrimSpace(out))
	}
	return nil
}

const noNamespaces = `bubblewrap cannot make its namespaces here: %.300q. It needs unprivileged user namespaces.
  From Ubuntu 24.04 on: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0, or give bwrap an AppArmor profile
  On other systems: sudo sysctl user.max_user_namespaces=15000, and kernel.unprivileged_userns_clone=1 if it exists
  In a container: allow them in its seccomp and AppArmor profiles`

// Network is a box's only way out. Its listeners are on the box's own loopback, and are closed when the box ends.
type Network interface {
	// LoopbackAddresses are those of this machine that the command may reach as they are.
	LoopbackAddresses() []string
	// Forward serves one of those addresses.
	Forward(listener net.Listener, address string)
	// ServeProxy serves the HTTP proxy that the command's environment names.
	ServeProxy(listener net.Listener)
}

// Box is a confined command.
type Box struct {
	Args    []string
	Dir     string   // inside
	Env     []string // all of it
	View    *View
	Network Network

	Stdin          io.Reader
	Stdout, Stderr io.Writer

	bwrap     *exec.Cmd
	control   *net.UnixConn // brings the listeners out, and takes signals in
	streams   *streams
	listeners []net.Listener
	serving   sync.WaitGroup
}

// Start starts the command. The caller must then call [Box.Wait], on the same goroutine.
func (b *Box) Start() (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	const program = ProgramDir + "/gitdoor"
	b.View.Bind(self, program, ReadOnly)
	addresses := b.Network.LoopbackAddresses()
	b.bwrap = exec.Command("bwrap", slices.Concat(isolation, b.View.arguments(),
		[]string{"--chdir", b.Dir, "--", program, InitCommand, strings.Join(addresses, " ")}, b.Args)...)
	b.bwrap.Env = b.Env
	// In the user's session, the command could type into their terminal.
	b.bwrap.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	var theirs *os.File
	b.control, theirs, err = socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	b.bwrap.ExtraFiles = []*os.File{theirs}
	b.streams, err = connectStreams(b.bwrap, b.Stdin, b.Stdout, b.Stderr)
	if err != nil {
		return errors.Join(err, b.control.Close())
	}
	runtime.LockOSThread() // bwrap dies with the thread that started it
	if err := b.bwrap.Start(); err != nil {
		b.close()
		return err
	}
	theirs.Close()
	b.listeners, err = receiveListeners(b.control, 1+len(addresses))
	if err != nil {
		_ = b.bwrap.Process.Kill()
		_ = b.Wait()
		return fmt.Errorf("bubblewrap did not start the command: %w", err)
	}
	b.serving.Go(func() { b.Network.ServeProxy(b.listeners[0]) })
	for i, address := range addresses {
		b.serving.Go(func() { b.Network.Forward(b.listeners[1+i], address) })
	}
	return nil
}

// Signal passes a signal on to the command.
func (b *Box) Signal(signal os.Signal) {
	_, _ = b.control.Write([]byte{byte(signal.(syscall.Signal))}) // it may have just ended
}

// Wait returns once the command has ended, and with it every process that it started.
// A failure is an *exec.ExitError with the command's status, or 128 plus the signal that ended it.
func (b *Box) Wait() error {
	defer b.close()
	return b.bwrap.Wait()
}

func (b *Box) close() {
	runtime.UnlockOSThread()
	b.control.Close()
	for _, listener := range b.listeners {
		listener.Close()
	}
	b.serving.Wait()
	b.streams.close()
}
