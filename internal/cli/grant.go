package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func grantFlags(cmd *cobra.Command, sources *[]policy.Source, carry *[]oid.ID, paths *[]policy.PathPattern) {
	listFlag(cmd, paths, "allow-path", "a `pattern` of protected paths that the run may change", policy.ParsePathPattern)
	listFlag(cmd, sources, "source",
		"a branch `pattern`, or refs/pull/N/head, whose commits the run may merge or cherry-pick", policy.ParseSource)
	listFlag(cmd, carry, "carry", "the full `id` of a commit that the run may copy even through a conflict", parseID)
}

func runGrant(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grant RUN",
		Short: "Let a live run bring other people's commits, or change protected paths; its token stays",
		Args:  arguments("RUN"),
		Example: "  gitdoor run grant $RUN --source 'release/*' --source refs/pull/77/head\n" +
			"  gitdoor run grant $RUN --carry \"$(git rev-parse 3f2a91c)\"",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var grants api.Grants
	grantFlags(cmd, &grants.Sources, &grants.Carry, &grants.AllowPaths)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := client.Grant(cmd.Context(), api.RunID(args[0]), grants)
		if err != nil {
			return err
		}
		return show(cmd, run, runTable)
	}
	return cmd
}

func runAcknowledge(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "acknowledge RUN",
		Short:   "Record what was done about a run's escaped commits, which ends their alert",
		Args:    arguments("RUN"),
		Example: "  gitdoor run acknowledge $RUN --reason 'Reverted on main; Raj was told'",
	}
	client := connectFlags(cmd, getenv, config.IncidentWrite)
	var acknowledge api.Acknowledge
	cmd.Flags().StringVar(&acknowledge.Reason, "reason", "", "the `text` for the audit log")
	required(cmd, "reason")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := client.Acknowledge(cmd.Context(), api.RunID(args[0]), acknowledge)
		if err != nil {
			return err
		}
		return show(cmd, run, runTable)
	}
	return cmd
}

func escapedText(e api.EscapedCommit) string {
	state := "not acknowledged"
	if e.Acknowledged {
		state = "acknowledged"
	}
	return fmt.Sprintf("%s on %s since %s, %s", e.Commit, e.Branch, timeText(e.Since), state)
}
