// Command gitdoor-sandbox keeps a sandbox's commits within its run's rule, and
// mends them when they are not. It holds only the run's token.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gitdoor/gitdoor/internal/cli/flagonce"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

type sandbox = sandboxclient.Sandbox

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if errors.Is(err, sandboxclient.ErrRefused) || errors.Is(err, sandboxclient.ErrFault) {
		os.Exit(1)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gitdoor-sandbox:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context) error {
	// git calls its signer with ssh-keygen's flags, and lets us put no command before them.
	if len(os.Args) > 1 && os.Args[1] == "-Y" {
		return sandboxclient.SSHKeygen(ctx, os.Args[1:])
	}
	return rootCommand().ExecuteContext(ctx)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gitdoor-sandbox",
		Short: "Keep a sandbox's commits within its run's rule",
		Long: `Keep a sandbox's commits within its run's rule.

The run comes from GITDOOR_URL and GITDOOR_TOKEN, or from what setup has stored.
The exit status is 1 if the door would refuse the push or status finds a fault, and 2 for any other failure.`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(clone(), setup(), check(), fix(), syncCommand(), status(), credential(), version())
	root.AddCommand(hook(), join(), ghRelay()) // for what setup installs
	flagonce.Enforce(root)
	return root
}

// inSandbox returns a command's body, which opens the sandbox and calls run.
func inSandbox(run func(context.Context, *sandbox) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		s, err := sandboxclient.Open(os.Stdout)
		if err != nil {
			return err
		}
		return run(cmd.Context(), s)
	}
}

func clone() *cobra.Command {
	return &cobra.Command{
		Use:   "clone URL [DIR]",
		Short: "Clone from a pack that the door has prepared, and run setup in the clone",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := sandboxclient.CloneDir(args[0])
			if len(args) > 1 {
				dir = args[1]
			}
			var terminal io.Writer
			if term.IsTerminal(int(os.Stderr.Fd())) {
				terminal = os.Stderr
			}
			s, err := sandboxclient.Open(os.Stdout)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP) // a closed terminal leaves no half clone either
			defer stop()
			if err := s.Clone(ctx, args[0], dir, terminal); err != nil {
				return err
			}
			if err := os.Chdir(dir); err != nil {
				return err
			}
			if err := s.Setup(cmd.Context(), false); err != nil {
				return fmt.Errorf("the clone is whole, but setup failed: %w", err)
			}
			return nil
		},
	}
}

func setup() *cobra.Command {
	var url, tokenFile string
	var undo bool
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Store the run's settings for git, and install the commit hook in checkouts that it may push",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringVar(&url, "url", "", "the door's `URL`, for a sandbox without the run's env")
	cmd.Flags().StringVar(&tokenFile, "token-file", "-",
		"with --url, the `FILE` that holds the run's token; - is standard input")
	cmd.Flags().BoolVar(&undo, "undo", false, "take away all that setup did; this needs no door")
	cmd.MarkFlagsMutuallyExclusive("undo", "url")
	fromEnv := inSandbox(func(ctx context.Context, s *sandbox) error { return s.Setup(ctx, false) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if url == "" && cmd.Flags().Changed("token-file") {
			return errors.New("--token-file needs --url")
		}
		if undo {
			return sandboxclient.Undo(cmd.Context(), os.Stdout)
		}
		if url == "" {
			return fromEnv(cmd, args)
		}
		token, err := readToken(tokenFile)
		if err != nil {
			return err
		}
		s := &sandbox{URL: url, Token: strings.TrimSpace(string(token)), Out: os.Stdout}
		return s.Setup(cmd.Context(), true)
	}
	return cmd
}

func readToken(file string) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(io.LimitReader(os.Stdin, 4096))
	}
	return os.ReadFile(file)
}

func check() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Give the door's verdict on a push of HEAD, without pushing",
		Args:  cobra.NoArgs,
		RunE: inSandbox(func(ctx context.Context, s *sandbox) error {
			if asJSON {
				return printVerdict(ctx, s, all)
			}
			return s.Check(ctx, all)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "judge the commits already pushed too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	return cmd
}

func printVerdict(ctx context.Context, s *sandbox, all bool) error {
	verdict, err := s.Verdict(ctx, all)
	if err != nil {
		return err
	}
	verdict.Pack = nil // only fix has a use for it
	if err := json.NewEncoder(os.Stdout).Encode(verdict); err != nil {
		return err
	}
	if verdict.Verdict == policy.Refused {
		return sandboxclient.ErrRefused
	}
	return nil
}

func ghRelay() *cobra.Command {
	return &cobra.Command{
		Use:    "gh-relay",
		Hidden: true, // setup starts it
		Args:   cobra.NoArgs,
		RunE:   inSandbox(func(ctx context.Context, s *sandbox) error { return s.RelayGH(ctx) }),
	}
}

func syncCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sync",
		Short: "Move this checkout onto the branch that the door rewrote, keeping unpushed work",
		Args:  cobra.NoArgs,
		RunE:  inSandbox(func(ctx context.Context, s *sandbox) error { return s.Sync(ctx) }),
	}
}

func status() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say who the run is for, what it may push, and where git goes",
		Args:  cobra.NoArgs,
		RunE: inSandbox(func(ctx context.Context, s *sandbox) error {
			if !asJSON {
				return s.Status(ctx)
			}
			run, err := s.Run(ctx)
			if err != nil {
				return err
			}
			return json.NewEncoder(os.Stdout).Encode(run)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the run as JSON")
	return cmd
}

func credential() *cobra.Command {
	get := inSandbox(func(_ context.Context, s *sandbox) error { return s.Credential(os.Stdin) })
	return &cobra.Command{
		Use:   "credential get|store|erase",
		Short: "Be git's credential helper for the door",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] != "get" {
				return nil // git asks helpers to ignore what they do not do
			}
			return get(cmd, args)
		},
	}
}

func hook() *cobra.Command {
	return &cobra.Command{
		Use:    "hook HOME FILE [SOURCE [COMMIT]]",
		Hidden: true,
		Args:   cobra.MinimumNArgs(2),
		Run: func(cmd *cobra.Command, args []string) {
			h := sandboxclient.Hook{Home: args[0], File: args[1]}
			if len(args) > 2 {
				h.Source = args[2]
			}
			// The door judges the commit anyway, so a fault here must not stop it being made.
			if err := h.Run(cmd.Context()); err != nil {
				fmt.Fprintf(os.Stderr,
					"gitdoor-sandbox: the message is left as it is: %v; run `gitdoor-sandbox setup`\n", err)
			}
		},
	}
}

func join() *cobra.Command {
	return &cobra.Command{
		Use:    "join HOME",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return sandboxclient.Join(cmd.Context(), args[0]) },
	}
}

func version() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			build, _ := debug.ReadBuildInfo() // every build of a module has it
			fmt.Println("gitdoor-sandbox", build.Main.Version)
		},
	}
}
