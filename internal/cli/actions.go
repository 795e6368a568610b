package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
)

func runActions(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "actions RUN",
		Short:   "Show the run's writes through gh that needed an approval",
		Args:    arguments("RUN"),
		Example: "  gitdoor run actions $RUN\n  gitdoor run approve $RUN --approver slack:U123 --action act_...",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list, err := client.Actions(cmd.Context(), api.RunID(args[0]))
		if err != nil {
			return err
		}
		return show(cmd, list, actionsTable)
	}
	return cmd
}

// actionsTable shows every text whole, since a person approves what they have read.
func actionsTable(list api.ActionList) (t table) {
	if len(list.Actions) == 0 {
		t.row("no write of this run has needed an approval")
	}
	for _, action := range list.Actions {
		t.field("action", joinWords(string(action.ID), string(action.State), string(action.Approver)))
		for _, change := range action.Changes {
			t.field("  change", change.Summary())
			if change.Title != nil {
				t.field("  title", cmp.Or(*change.Title, emptyText))
			}
			if change.Body != nil {
				t.field("  body", bodyLines(*change.Body)...)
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
