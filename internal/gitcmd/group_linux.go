package gitcmd

import "syscall"

// processGroup also has the kernel end git if the door is killed.
func processGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
