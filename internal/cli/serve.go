package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/door"
)

func serveCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the door", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			d, err := door.Open(cmd.Context(), *cfg, slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				return err
			}
			return d.Serve(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&path, "config", "gitdoor.yaml", "the config `file`")
	return cmd
}
