package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Init is the first process of a box, with the arguments that [Box.Start] gave it. It returns the
// command's status. When it exits, the kernel ends every other process of the box.
func Init(args []string) (status int, err error) {
	const controlDescriptor = 3
	if os.Getpid() != 1 || len(args) < 2 {
		return 0, errors.New("only gitdoor agent runs this")
	}
	runtime.LockOSThread()                 // a keyring belongs to a thread, and the command inherits this one's
	signal.Notify(make(chan os.Signal, 1)) // so that a `pkill` in the box does not end it
	control, err := unixConn(controlDescriptor)
	if err != nil {
		return 0, err
	}
	if err := dropInheritance(); err != nil {
		return 0, err
	}
	proxy, err := sendListeners(control, strings.Fields(args[0]))
	if err != nil {
		return 0, err
	}
	command := exec.Command(args[1], args[2:]...)
	command.Env = append(os.Environ(), proxyEnv(proxy)...)
	command.Stdin = os.Stdin
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	command.SysProcAttr, err = foreground()
	if err != nil {
		return 0, err
	}
	if err := command.Start(); err != nil {
		return 0, err
	}
	go passSignals(control, command.Process.Pid)
	return reap(command.Process.Pid)
}

// dropInheritance keeps from the command what namespaces do not: the user's keyring, the files
// that their shell left open, and this process's memory.
func dropInheritance() error {
	// This fails where the kernel has no keyrings, or forbids them.
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		if descriptor, _ := strconv.Atoi(entry.Name()); descriptor > unix.Stderr {
			unix.CloseOnExec(descriptor)
		}
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// sendListeners hands out a listener for the proxy, and then one for each address. It returns the proxy's address.
func sendListeners(control *net.UnixConn, addresses []string) (proxy string, err error) {
	var descriptors []int
	// The proxy's port is chosen last, so that it is none of the others.
	for _, address := range append(addresses, "127.0.0.1:0") {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return "", fmt.Errorf("%w; a confined command reaches only ports of 1024 and above on loopback", err)
		}
		defer listener.Close()
		file, err := listener.(*net.TCPListener).File()
		if err != nil {
			return "", err
		}
		defer file.Close()
		descriptors = append(descriptors, int(file.Fd()))
		proxy = listener.Addr().String()
	}
	last := len(descriptors) - 1
	proxyFirst := append([]int{descriptors[last]}, descriptors[:last]...)
	_, _, err = control.WriteMsgUnix([]byte{0}, unix.UnixRights(proxyFirst...), nil)
	return proxy, err
}

func proxyEnv(address string) []string {
	const own = "localhost,127.0.0.1,::1"
	proxy := "http://" + address
	return []string{
		"HTTPS_PROXY=" + proxy, "https_proxy=" + proxy,
		"HTTP_PROXY=" + proxy, "http_proxy=" + proxy,
		"NO_PROXY=" + own, "no_proxy=" + own,
		"NODE_USE_ENV_PROXY=1",
	}
}

// foreground gives the command a process group of its own, to which the box's terminal sends Ctrl-C.
func foreground() (*syscall.SysProcAttr, error) {
	for descriptor := range unix.Stderr + 1 {
		if !term.IsTerminal(descriptor) {
			continue
		}
		if _, err := unix.Setsid(); err != nil {
			return nil, err
		}
		return &syscall.SysProcAttr{Foreground: true, Ctty: descriptor}, unix.IoctlSetInt(descriptor, unix.TIOCSCTTY, 0)
	}
	return &syscall.SysProcAttr{Setpgid: true}, nil
}

// passSignals sends the command each signal that comes from outside. Those that a terminal
// would send go to its whole group, as they would from there.
func passSignals(control *net.UnixConn, pid int) {
	for number := make([]byte, 1); ; {
		if _, err := control.Read(number); err != nil {
			_ = unix.Kill(pid, unix.SIGKILL) // nobody is outside any more
			return
		}
		switch received := unix.Signal(number[0]); received {
		case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP:
			_ = unix.Kill(-pid, received)
		default:
			_ = unix.Kill(pid, received)
		}
	}
}

// reap waits for the command, and meanwhile for every orphan.
func reap(command int) (status int, err error) {
	for {
		var how unix.WaitStatus
		pid, err := unix.Wait4(-1, &how, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case pid != command:
		case how.Stopped():
			_ = unix.Kill(-command, unix.SIGCONT) // no shell is there to resume it after Ctrl-Z
		case how.Signaled():
			return 128 + int(how.Signal()), nil
		default:
			return how.ExitStatus(), nil
		}
	}
}
