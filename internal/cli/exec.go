package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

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
	request := api.CreateRun{TTLSeconds: heldSeconds}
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
	run, err := c.hold(cmd.Context(), request)
	if err != nil {
		return err
	}
	return run.during(cmd, func(ctx context.Context, signals <-chan os.Signal) error {
		env, giveBack, err := sandboxclient.Borrow(ctx, run.Lease, withLease(c.safeEnv(), run.Lease))
		if err != nil {
			return err
		}
		err = supervise(cmd, newChild(cmd, args, env), signals)
		if err := giveBack(); err != nil {
			note(cmd, "could not undo all of the run's setup: %v", err)
		}
		return err
	})
}

var (
	secretName = regexp.MustCompile(`^(` + envAPIKey + `|(GH|GITHUB)(_ENTERPRISE)?_TOKEN|ACTIONS_\w+_TOKEN)$`)
	pemLine    = regexp.MustCompile(`[A-Za-z0-9+/]{64}`)
)

// safeEnv returns this process's environment without any secret that it knows of.
func (c *doorClient) safeEnv() []string { return c.withoutSecrets(os.Environ()) }

func (c *doorClient) withoutSecrets(env []string) []string {
	secrets := []string{c.getenv(envAPIKey), keyPrefix, "PRIVATE KEY-----"}
	if c.Client != nil {
		secrets = append(secrets, c.Key)
	}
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
	return slices.DeleteFunc(env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		inValue := func(secret string) bool { return secret != "" && strings.Contains(value, secret) }
		return secretName.MatchString(name) || slices.ContainsFunc(secrets, inValue)
	})
}

func withLease(env []string, lease api.Lease) []string {
	for name, value := range leaseEnv(lease) {
		env = append(env, fmt.Sprintf("%s=%s", name, value))
	}
	return env
}
