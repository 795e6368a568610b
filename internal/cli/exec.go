package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

func runExec(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command under a new run, and end the run after it",
		Long: "Create a run, run the command under its env, and end the run. " +
			"The command gets no variable that holds an API key,\n" +
			"a private key or a GitHub token. Your settings for git and gh stay as they are.\n" +
			"It can still read your files and reach the network: this is not a sandbox.",
		Example: "  gitdoor run exec --config gitdoor.yaml --repo acme/api --branch fix-retry " +
			"--requester slack:U123 -- ./agent.sh",
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("COMMAND")(cmd, args[:min(len(args), 1)])
		},
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	// The run's life is short and is renewed often, so its branch is soon free if this process is killed.
	request := api.CreateRun{TTLSeconds: 15 * 60}
	creationFlags(cmd, &request)
	parsedFlag(cmd, &request.TTLSeconds, "ttl",
		"the `time` for which the run outlives this process if it is killed (default 15m)", parseSeconds)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return client.execUnderRun(cmd, request, args) }
	return cmd
}

// execUnderRun creates a run, keeps it alive while the command runs, and ends it.
func (c *doorClient) execUnderRun(cmd *cobra.Command, request api.CreateRun, args []string) error {
	if _, err := exec.LookPath(args[0]); err != nil {
		note(cmd, "%v", err)
		return exitStatus(127)
	}
	// A creation that was given up halfway could leave a run that nobody ends.
	ctx := context.WithoutCancel(cmd.Context())
	lease, err := c.CreateRun(ctx, request)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE)
	defer signal.Stop(signals)
	note(cmd, "run %s, as %s", lease.ID, lease.Author)
	noteIfAny(cmd, lease.Notice)

	alive, stopRenewing := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { c.keepAlive(alive, cmd, lease.ID, request.TTLSeconds) })
	env, giveBack, err := sandboxclient.Borrow(ctx, lease, c.childEnv(lease))
	if err == nil {
		err = supervise(cmd, args, env, signals)
		if err := giveBack(); err != nil {
			note(cmd, "could not undo all of the run's setup: %v", err)
		}
	}
	stopRenewing()
	renewer.Wait()

	ending, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if endErr := c.EndRun(ending, lease.ID); endErr != nil {
		note(cmd, "could not end run %s, which lives until it expires: %v", lease.ID, endErr)
		return cmp.Or[error](err, exitStatus(1))
	}
	return err
}

func (c *doorClient) keepAlive(ctx context.Context, cmd *cobra.Command, id api.RunID, seconds int64) {
	interval := time.Duration(seconds) * time.Second / 4 // so the run survives two failed renewals in a row
	ticks := time.Tick(interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		attempt, cancel := context.WithTimeout(ctx, max(interval, 5*time.Second))
		_, err := c.RenewRun(attempt, id, api.Renew{TTLSeconds: seconds})
		cancel()
		if err == nil || ctx.Err() != nil {
			continue
		}
		note(cmd, "could not renew run %s: %v", id, err)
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

// supervise runs the command to its end, and returns its status as a shell would.
func supervise(cmd *cobra.Command, args, env []string, signals <-chan os.Signal) error {
	if err := cmd.Context().Err(); err != nil {
		return err // a signal came while the run was being created
	}
	child := exec.Command(args[0], args[1:]...)
	child.Env = env
	child.Stdin = cmd.InOrStdin()
	child.Stdout = cmd.OutOrStdout()
	child.Stderr = cmd.ErrOrStderr()
	if err := child.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			// A terminal sends these two to the command itself, and a second Ctrl-C often means "quit now".
			typed := isTerminal(child.Stdin) && (received == syscall.SIGINT || received == syscall.SIGQUIT)
			if !typed && received != syscall.SIGPIPE {
				_ = child.Process.Signal(received) // it may have just ended
			}
		case err := <-done:
			exit, exited := errors.AsType[*exec.ExitError](err)
			if !exited {
				return err
			}
			if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitStatus(128 + int(status.Signal()))
			}
			return exitStatus(exit.ExitCode())
		}
	}
}

var (
	secretName = regexp.MustCompile(`^(` + envAPIKey + `|(GH|GITHUB)(_ENTERPRISE)?_TOKEN)$`)
	pemLine    = regexp.MustCompile(`[A-Za-z0-9+/]{64}`)
)

// childEnv returns this process's environment without any secret that it knows of, plus the run's env.
func (c *doorClient) childEnv(lease api.Lease) []string {
	secrets := []string{c.Key, c.getenv(envAPIKey), keyPrefix, "PRIVATE KEY-----"}
	if c.config != nil {
		for _, key := range c.config.APIKeys {
			secrets = append(secrets, key.Token.Reveal())
		}
		for _, path := range c.config.KeyFiles() {
			key, _ := os.ReadFile(path) // one that cannot be read here is still known by its PEM marker
			encoded := base64.StdEncoding.EncodeToString(key)
			secrets = slices.Concat(secrets, pemLine.FindAllString(string(key), -1), pemLine.FindAllString(encoded, -1))
		}
		secrets = append(secrets, c.config.DatabaseURL.Reveal())
	}
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		inValue := func(secret string) bool { return secret != "" && strings.Contains(value, secret) }
		return secretName.MatchString(name) || slices.ContainsFunc(secrets, inValue)
	})
	for name, value := range leaseEnv(lease) {
		env = append(env, fmt.Sprintf("%s=%s", name, value))
	}
	return env
}
