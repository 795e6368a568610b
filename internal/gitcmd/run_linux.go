package gitcmd

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// run has the kernel end git and all its helpers if the door is killed: a helper
// that waits on upstream would else live on, with a token in its environment.
// They inherit the read end of a pipe that signals their group when it closes.
func run(cmd *exec.Cmd) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ours.Close()
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM // until the pipe is armed
	if err := cmd.Start(); err != nil {
		theirs.Close()
		return err
	}
	for _, setting := range [][2]int{{unix.F_SETOWN, -cmd.Process.Pid}, {unix.F_SETSIG, int(syscall.SIGTERM)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if err == nil {
			_, err = unix.FcntlInt(theirs.Fd(), setting[0], setting[1])
		}
	}
	theirs.Close()
	return cmp.Or(cmd.Wait(), err)
}
