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

	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

type sandbox = sandboxclient.Sandbox

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := &cobra.Command{
		Use: "gitdoor-sandbox", Short: "Keep a sandbox's commits within its run's rule",
		Long: "Keep a sandbox's commits within its run's rule.\n\nThe run comes from GITDOOR_URL and GITDOOR_TOKEN, or from `setup --url`.\n" +
			"The exit status is 1 if the door would refuse the push, and 2 for any other failure.",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(setup(), check(), fix(), status(), credential(), hook(),
		command("sync", "Move this checkout onto the branch that the door rewrote, keeping unpushed work", (*sandbox).Sync),
		&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
			build, _ := debug.ReadBuildInfo() // every build of a module has it
			fmt.Println("gitdoor-sandbox", build.Main.Version)
		}})
	err := root.ExecuteContext(ctx)
	stop()
	if errors.Is(err, sandboxclient.ErrRefused) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "gitdoor-sandbox:", err)
		os.Exit(2)
	}
}

func command(name, summary string, do func(*sandbox, context.Context) error) *cobra.Command {
	return &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		s, err := sandboxclient.Open(os.Stdout)
		if err != nil {
			return err
		}
		return do(s, cmd.Context())
	}}
}

func setup() *cobra.Command {
	var url, tokenFile string
	cmd := command("setup", "Install the commit hook here and in later clones", func(s *sandbox, ctx context.Context) error { return s.Setup(ctx, false) })
	cmd.Flags().StringVar(&url, "url", "", "the door's `URL`, for a sandbox without the run's env")
	cmd.Flags().StringVar(&tokenFile, "token-file", "-", "with --url, the `FILE` that holds the run's token; - is standard input")
	fromEnv := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if url == "" && cmd.Flags().Changed("token-file") {
			return errors.New("--token-file needs --url")
		} else if url == "" {
			return fromEnv(cmd, args)
		}
		var token []byte
		if tokenFile == "-" {
			token, err = io.ReadAll(io.LimitReader(os.Stdin, 4096))
		} else {
			token, err = os.ReadFile(tokenFile)
		}
		if err != nil {
			return err
		}
		return (&sandbox{URL: url, Token: strings.TrimSpace(string(token)), Out: os.Stdout}).Setup(cmd.Context(), true)
	}
	return cmd
}

func check() *cobra.Command {
	var all, asJSON bool
	cmd := command("check", "Give the door's verdict on a push of HEAD, without pushing", func(s *sandbox, ctx context.Context) error {
		if !asJSON {
			return s.Check(ctx, all)
		}
		verdict, err := s.Verdict(ctx, all)
		if verdict.Pack = nil; err == nil {
			err = json.NewEncoder(os.Stdout).Encode(verdict)
		}
		if err == nil && verdict.Verdict == policy.Refused {
			return sandboxclient.ErrRefused
		}
		return err
	})
	cmd.Flags().BoolVar(&all, "all", false, "judge the commits already pushed too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	return cmd
}

func fix() *cobra.Command {
	var all bool
	cmd := command("fix", "Mend the identities in this branch's commits", func(s *sandbox, ctx context.Context) error { return s.Fix(ctx, all) })
	cmd.Flags().BoolVar(&all, "all", false, "mend the commits already pushed too")
	return cmd
}

func status() *cobra.Command {
	var asJSON bool
	cmd := command("status", "Say who the run is for and what it may push", func(s *sandbox, ctx context.Context) error {
		if !asJSON {
			return s.Status(ctx)
		}
		run, err := s.Run(ctx)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(run)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the run as JSON")
	return cmd
}

func credential() *cobra.Command {
	cmd := command("credential get|store|erase", "Be git's credential helper for the door", func(s *sandbox, _ context.Context) error { return s.Credential(os.Stdin) })
	get := cmd.RunE
	cmd.Args, cmd.RunE = cobra.ExactArgs(1), func(cmd *cobra.Command, args []string) error {
		if args[0] != "get" {
			return nil // git asks helpers to ignore what they do not do
		}
		return get(cmd, args)
	}
	return cmd
}

func hook() *cobra.Command {
	return &cobra.Command{Use: "hook HOME FILE [SOURCE [COMMIT]]", Hidden: true, Args: cobra.MinimumNArgs(2), Run: func(cmd *cobra.Command, args []string) {
		args = append(args, "")
		// The door judges the commit anyway, so a fault here must not stop it being made.
		if err := (sandboxclient.Hook{Home: args[0], File: args[1], Source: args[2]}).Run(cmd.Context()); err != nil {
			fmt.Fprintf(os.Stderr, "gitdoor-sandbox: the message is left as it is: %v; run `gitdoor-sandbox setup`\n", err)
		}
	}}
}
