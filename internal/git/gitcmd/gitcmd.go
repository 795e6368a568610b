// Package gitcmd is the one place where the door starts the git program: with
// no shell, no user or system config, no prompts, and a context that ends the
// whole process group.
package gitcmd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Setting is one git config value.
type Setting struct{ Key, Value string }

// Command is one run of git.
type Command struct {
	Dir    string
	Args   []string
	Config []Setting // passed in the environment, so a value may be a secret
	Env    []string  // NAME=value, added last
	Stdin  io.Reader
	Stdout io.Writer

	ExtraFiles []*os.File // open in git and its helpers, from descriptor 3 on
	// Yields lowers git's priority once it has run for a moment, so that long work does not slow short work.
	Yields bool
}

// inherited is all that git sees of the door's environment: where to find
// programs, and how to trust upstream.
var inherited = []string{
	"PATH", "TMPDIR", "GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR",
}

// Run runs git and waits for it. A failure carries the start of git's stderr.
func (c Command) Run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "git", c.Args...)
	stderr := &cappedBuffer{}
	cmd.Dir = c.Dir
	cmd.Env = c.environment()
	cmd.Stdin = c.Stdin
	cmd.Stdout = c.Stdout
	cmd.Stderr = stderr
	cmd.ExtraFiles = slices.Clone(c.ExtraFiles)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// SIGTERM, unlike SIGKILL, lets git remove its lock files.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	// The delay is long because it also applies after a normal exit, when a busy
	// door may still be copying the output.
	cmd.WaitDelay = time.Minute
	if err := run(cmd, c.wait); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("git %s: %w: %q", c.Args[0], err, strings.TrimSpace(string(stderr.text)))
	}
	return nil
}

// wait waits for a git that has been started.
func (c Command) wait(cmd *exec.Cmd) error {
	const moment = 250 * time.Millisecond
	const niceness = 10
	if c.Yields {
		group := cmd.Process.Pid
		timer := time.AfterFunc(moment, func() { _ = syscall.Setpriority(syscall.PRIO_PGRP, group, niceness) })
		defer timer.Stop()
	}
	return cmd.Wait()
}

func (c Command) environment() []string {
	env := []string{
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_TERMINAL_PROMPT=0",
		"GIT_NO_REPLACE_OBJECTS=1",
		"GIT_GRAFT_FILE=" + os.DevNull + "/none",
		"LC_ALL=C",
	}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	noMaintenance := []Setting{{"gc.auto", "0"}, {"maintenance.auto", "false"}, {"receive.autogc", "false"}}
	return slices.Concat(env, ConfigEnv(append(noMaintenance, c.Config...)), c.Env)
}

// Output runs git and returns what it printed, less the last newline.
func (c Command) Output(ctx context.Context) (string, error) {
	var out bytes.Buffer
	c.Stdout = &out
	err := c.Run(ctx)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// ConfigEnv returns the environment variables that give git these settings.
func ConfigEnv(settings []Setting) []string {
	env := []string{"GIT_CONFIG_COUNT=" + strconv.Itoa(len(settings))}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.Key))
		env = append(env, fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.Value))
	}
	return env
}

type cappedBuffer struct{ text []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	const maxBytes = 4096
	b.text = append(b.text, p[:min(len(p), maxBytes-len(b.text))]...)
	return len(p), nil
}

// Version returns the version of the git program, or why it will not do.
func Version(ctx context.Context) (string, error) {
	out, err := Command{Args: []string{"version"}}.Output(ctx)
	if err != nil {
		return "", fmt.Errorf("git 2.39 or later must be installed: %w", err)
	}
	var major, minor int
	version := strings.TrimPrefix(out, "git version ")
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what it cannot read stays 0
	if slices.Compare([]int{major, minor}, []int{2, 39}) < 0 {
		return "", fmt.Errorf("git 2.39 or later must be installed, not %q", version)
	}
	return version, nil
}
