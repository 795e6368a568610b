package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
)

// This file has what run exec and agent share: a run that lives as long as one command.

// heldSeconds is short, and renewed often, so that the run's branch is soon free if this process is killed.
const heldSeconds = 15 * 60

// heldRun is a run that this process has created, with a key or as a job, and must end.
type heldRun struct {
	api.Lease
	life      time.Duration
	renew     func(context.Context) (api.Lease, error)
	openDraft func(context.Context, api.RunID) (api.PullRequest, error)
	end       func(context.Context) error
}

func (c *doorClient) hold(ctx context.Context, request api.CreateRun) (heldRun, error) {
	// A creation that was given up halfway could leave a run that nobody ends.
	lease, err := c.CreateRun(context.WithoutCancel(ctx), request)
	return heldRun{
		Lease: lease,
		life:  time.Duration(request.TTLSeconds) * time.Second,
		renew: func(ctx context.Context) (api.Lease, error) {
			return c.RenewRun(ctx, lease.ID, api.Renew{TTLSeconds: request.TTLSeconds})
		},
		openDraft: func(ctx context.Context, id api.RunID) (api.PullRequest, error) {
			return c.PullRequest(ctx, id, api.PullRequestRequest{})
		},
		end: func(ctx context.Context) error { return c.EndRun(ctx, lease.ID) },
	}, err
}

// during keeps the run alive while work runs, and then ends it. No signal ends work's context, or this process.
func (r heldRun) during(cmd *cobra.Command, work func(context.Context, <-chan os.Signal) error) error {
	ctx := context.WithoutCancel(cmd.Context())
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE)
	defer signal.Stop(signals)
	note(cmd, "run %s, as %s", r.ID, r.Author)
	noteIfAny(cmd, r.Notice)

	alive, stopRenewing := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { r.keepAlive(alive, cmd) })
	err := work(ctx, signals)
	stopRenewing()
	renewer.Wait()

	ending, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if endErr := r.end(ending); endErr != nil {
		note(cmd, "could not end run %s, which lives until it expires: %v", r.ID, endErr)
		return cmp.Or[error](err, exitStatus(1))
	}
	return err
}

func (r heldRun) keepAlive(ctx context.Context, cmd *cobra.Command) {
	interval := r.life / 4 // so the run survives two failed renewals in a row
	ticks := time.Tick(interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		attempt, cancel := context.WithTimeout(ctx, max(interval, 5*time.Second))
		_, err := r.renew(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			continue
		}
		note(cmd, "could not renew run %s: %v", r.ID, err)
		if !isTemporary(err) {
			return
		}
	}
}

// isTemporary reports whether a call that failed with this error could succeed later.
func isTemporary(err error) bool {
	refusal, refused := errors.AsType[*api.Error](err)
	return !refused || refusal.Status >= 500
}

// process is a command, confined or not. Start and Wait are called on one goroutine.
type process interface {
	Start() error
	Signal(os.Signal)
	Wait() error
}

// child is a command that shares this process's terminal.
type child struct{ *exec.Cmd }

func newChild(cmd *cobra.Command, args, env []string) child {
	c := exec.Command(args[0], args[1:]...)
	c.Env = env
	c.Stdin = cmd.InOrStdin()
	c.Stdout = cmd.OutOrStdout()
	c.Stderr = cmd.ErrOrStderr()
	return child{c}
}

func (c child) Signal(received os.Signal) {
	// A terminal sends these two to the command itself, and a second Ctrl-C often means "quit now".
	typed := isTerminal(c.Stdin) && (received == syscall.SIGINT || received == syscall.SIGQUIT)
	if !typed {
		_ = c.Process.Signal(received) // it may have just ended
	}
}

// supervise runs the command to its end, and returns its status as a shell would.
func supervise(cmd *cobra.Command, command process, signals <-chan os.Signal) error {
	if err := cmd.Context().Err(); err != nil {
		return err // a signal came while the run was being created
	}
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		for {
			select {
			case <-ended:
				return
			case received := <-signals:
				if received != syscall.SIGPIPE {
					command.Signal(received)
				}
			}
		}
	}()
	err := command.Wait()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(exit.ExitCode())
}
