package gitcmd

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// run runs git so that the kernel ends it and all its helpers if the door is killed.
// Otherwise a repack or a fetch would live on, and write to a mirror that the next
// door has opened. They inherit the read end of a pipe whose write end only the door
// holds. When that closes, the pipe sends their process group a signal.
func run(cmd *exec.Cmd, wait func(*exec.Cmd) error) error {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writeEnd.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, readEnd)
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM // covers the time until the pipe is set up
	if err := cmd.Start(); err != nil {
		readEnd.Close()
		return err
	}
	err = signalOnClose(readEnd, cmd.Process.Pid)
	readEnd.Close()
	return cmp.Or(wait(cmd), err)
}

// signalOnClose makes the pipe send SIGTERM to a process group when its write end is closed.
func signalOnClose(readEnd *os.File, group int) error {
	fd := readEnd.Fd()
	if _, err := unix.FcntlInt(fd, unix.F_SETOWN, -group); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(fd, unix.F_SETSIG, int(syscall.SIGTERM)); err != nil {
		return err
	}
	_, err := unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
	return err
}
