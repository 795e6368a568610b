//go:build !linux

package gitcmd

import "os/exec"

func run(cmd *exec.Cmd, wait func(*exec.Cmd) error) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	return wait(cmd)
}
