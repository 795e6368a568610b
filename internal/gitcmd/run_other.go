//go:build !linux

package gitcmd

import "os/exec"

func run(cmd *exec.Cmd) error { return cmd.Run() }
