package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// grantFields are where a request keeps its grants.
type grantFields struct {
	sources     *[]policy.Source
	carry, drop *[]oid.ID
	paths       *[]policy.PathPattern
	secrets     *[]policy.SecretID
	repos       *[]policy.RepoPattern
	admit       *[]string
}

func grantFlags(cmd *cobra.Command, to grantFields) {
	listFlag(cmd, to.sources, "source",
		"a branch `pattern`, refs/pull/N/head, refs/tags/NAME or OWNER/NAME:BRANCH, whose commits the run may bring",
		policy.ParseSource)
	listFlag(cmd, to.carry, "carry", "the full `id` of a commit that the run may copy even through a conflict", parseID)
	listFlag(cmd, to.drop, "drop", "the full `id` of someone's commit that the run may take off its branch", parseID)
	listFlag(cmd, to.paths, "allow-path", "a `pattern` of protected paths that the run may change",
		policy.ParsePathPattern)
	listFlag(cmd, to.repos, "read-repo", "a `pattern` of more repositories to read", policy.ParseRepoPattern)
	listFlag(cmd, to.admit, "admit", "the `URL` of a stranger's issue, pull request or comment that the run may read",
		asIs[string])
	// The door checks these ids. A flag's own error would quote what may be the secret itself.
	listFlag(cmd, to.secrets, "allow-secret", "the `id` of a finding whose value the run may send", asIs[policy.SecretID])
}

func runGrant(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grant RUN",
		Short: "Let a live run bring or drop other people's commits, or read or send more; its token stays",
		Args:  arguments("RUN"),
		Example: "  gitdoor run grant $RUN --source 'release/*' --source refs/pull/77/head\n" +
			"  gitdoor run grant $RUN --carry \"$(git rev-parse 3f2a91c)\"",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var grants api.Grants
	grantFlags(cmd, grantFields{
		&grants.Sources, &grants.Carry, &grants.Drop, &grants.AllowPaths, &grants.AllowSecrets,
		&grants.ReadRepos, &grants.Admit,
	})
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
