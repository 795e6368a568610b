package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func runActions(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "actions [RUN]",
		Short:   "Show the writes through gh that wait for a person, or all that one run and its children have parked",
		Args:    cobra.MaximumNArgs(1),
		Example: "  gitdoor run actions\n  gitdoor run approve $RUN --approver slack:U123 --action act_...",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var filter api.ActionFilter
		if len(args) > 0 {
			filter = api.ActionFilter{Run: api.RunID(args[0]), State: api.AnyActionState}
		}
		actions, err := client.AllActions(cmd.Context(), filter)
		if err != nil {
			return err
		}
		return show(cmd, api.ActionList{Actions: actions}, func(api.ActionList) table {
			return actionsTable(actions, filter.Run)
		})
	}
	return cmd
}

func runReject(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reject RUN",
		Short:   "Record that a parked write is not to be made, with a reason for the sandbox",
		Args:    arguments("RUN"),
		Example: "  gitdoor run reject $RUN --approver slack:U123 --action act_... --reason 'Wrong issue'",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var rejection api.Rejection
	parsedFlag(cmd, &rejection.Approver, "approver", "the `principal` who rejects it", policy.ParsePrincipal)
	listFlag(cmd, &rejection.Roles, "role", "a `role` of that person", asIs)
	parsedFlag(cmd, &rejection.Action, "action", "the `id` of the parked write", asIs)
	cmd.Flags().StringVar(&rejection.Reason, "reason", "", "the `text` for the sandbox and the audit log")
	required(cmd, "approver", "action", "reason")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, err := client.Reject(cmd.Context(), api.RunID(args[0]), rejection)
		if err != nil {
			return err
		}
		return show(cmd, action, func(api.Action) table { return actionsTable([]api.Action{action}, action.Run) })
	}
	return cmd
}

// actionsTable shows every text whole, since a person approves what they have read.
func actionsTable(actions []api.Action, asked api.RunID) (t table) {
	switch {
	case len(actions) > 0:
	case asked == "":
		t.row("no write waits for a person")
	default:
		t.row("no write of this run has needed an approval")
	}
	for _, action := range actions {
		t.field("action", joinWords(string(action.ID), string(action.State), string(action.Approver)))
		if action.Run != asked {
			t.field("  run", joinWords(string(action.Run), "in", string(action.Repo)))
		}
		t.field("  reason", action.Reason)
		for _, change := range action.Changes {
			t.field("  change", change.Summary())
			if change.Title != nil {
				t.field("  title", cmp.Or(*change.Title, emptyText))
			}
			if change.Body != nil {
				t.field("  body", bodyLines(*change.Body)...)
			}
			for _, comment := range change.Lines {
				t.field("  on", fmt.Sprint(comment.Path, ":", max(comment.Line, comment.Position)))
				t.field("  body", bodyLines(comment.Body)...)
			}
		}
	}
	return t
}

// emptyText stands for a title or a body that the write would leave empty.
const emptyText = "(empty)"

// bodyLines turns an empty line into a blank, which a table keeps.
func bodyLines(body string) []string {
	lines := strings.Split(cmp.Or(body, emptyText), "\n")
	return formatEach(lines, func(line string) string { return cmp.Or(line, " ") })
}
