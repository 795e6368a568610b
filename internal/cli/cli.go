// Package cli is the gitdoor command line. Start at [Main]. Commands that call a
// door go through connect.go and the Go client; all that is printed goes through
// output.go, so that no text from a commit or a user can command the terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/flagonce"
)

// Main runs one command and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := rootCommand(os.Getenv)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "gitdoor: interrupted")
		return 130
	}
	fmt.Fprintln(stderr, "gitdoor:", printableLines(ownToken.ReplaceAllString(err.Error(), "[redacted]")))
	return 1
}

// ownToken finds a run's token or an API key, which an error would quote if it was given in the wrong place.
var ownToken = regexp.MustCompile(`(` + runTokenPrefix + `|` + keyPrefix + `)[0-9A-Za-z]{8,}`)

// exitStatus ends the program with a status, and nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func rootCommand(getenv func(string) string) *cobra.Command {
	root := &cobra.Command{
		Use:   "gitdoor",
		Short: "The git remote for sandboxes in which a model runs git",
		Example: `  gitdoor demo
  gitdoor init
  gitdoor agent -- claude`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(demoCommand(), initCommand(), agentCommand(getenv), doctorCommand(), selftestCommand(),
		serveCommand(), healthCommand(getenv), runCommand(getenv), bindingCommand(getenv), auditCommand(getenv),
		storeCommand(), freezeCommand(getenv), unfreezeCommand(getenv), versionCommand())
	root.AddCommand(agentHelpers()...)
	flagonce.Enforce(root)
	return root
}

// group returns a command that only holds others. A misspelt one is an error, not help.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// version is the version that go build stamps in from the git tag or commit.
func version() string {
	built, _ := debug.ReadBuildInfo()
	return built.Main.Version
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(),
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "gitdoor %s (%s, %s/%s)\n",
				version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
