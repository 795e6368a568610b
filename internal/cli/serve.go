package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/demo"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
)

func serveCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the door",
		Args:  arguments(),
		Long: "Run the door, logging JSON lines to standard error. " +
			"SIGHUP reloads the config. SIGTERM or Ctrl-C lets requests under way finish; a second one does not.",
		Example: "  gitdoor serve --config /etc/gitdoor/gitdoor.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			hangUps := make(chan os.Signal, 1)
			signal.Notify(hangUps, syscall.SIGHUP)
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			d, err := door.Open(cmd.Context(), *cfg, slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				return err
			}
			go func() {
				for range hangUps {
					d.Reload(cmd.Context(), path)
				}
			}()
			return d.Serve(cmd.Context())
		},
	}
	configFlag(cmd, &path)
	return cmd
}

func healthCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "health",
		Short:   "Exit 0 if the door is ready",
		Args:    arguments(),
		Example: "  gitdoor health --config gitdoor.yaml",
	}
	client := connectFlags(cmd, getenv)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		if err := client.Ready(ctx); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "ready")
		return err
	}
	return cmd
}

// runInProcess runs a command line for the demo, with an environment that holds only the door's URL and a key.
func runInProcess(ctx context.Context, adminURL, key string, args []string, out io.Writer) error {
	env := map[string]string{envAdminURL: adminURL, envAPIKey: key}
	root := rootCommand(func(name string) string { return env[name] })
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(out)
	return root.ExecuteContext(ctx)
}

func demoCommand() *cobra.Command {
	options := demo.Options{Gitdoor: runInProcess}
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Watch real git push through a door, with no GitHub account",
		Args:    arguments(),
		Example: "  gitdoor demo\n  gitdoor demo --keep",
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Out = cmd.OutOrStdout()
			options.Color = isTerminal(options.Out) && os.Getenv("NO_COLOR") == ""
			// A closed terminal or pipe must not leave the demo's files behind either.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			signal.Ignore(syscall.SIGPIPE)
			return demo.Run(ctx, options)
		},
	}
	cmd.Flags().BoolVar(&options.Keep, "keep", false,
		"leave the door up until Ctrl-C, and say how to use it by hand")
	return cmd
}
