package main

import (
	"context"

	"github.com/spf13/cobra"

	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

func fix() *cobra.Command {
	var options sandboxclient.FixOptions
	cmd := &cobra.Command{
		Use:   "fix [SRC[:DST]]",
		Short: "Repair a branch's commits so that the door passes them",
		Long: `Repair a branch's commits so that the door passes them.

SRC is the local branch or its tip, and DST the branch that it is pushed to. By default it is the current branch.
The old tip stays under refs/gitdoor/. Where a repair would lose a change, fix declines and says what else to do.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.Refspec = args[0]
			}
			return inSandbox(func(ctx context.Context, s *sandbox) error { return s.Fix(ctx, options) })(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.All, "all", false, "repair the commits already pushed too")
	flags.BoolVar(&options.TakeOut, "take-out", false,
		"take out others' commits even if no branch has them, and keep your own lines where they conflict")
	flags.StringArrayVar(&options.Mine, "mine", nil,
		"claim a `COMMIT` that the run made, though it looks older; this is audited")
	flags.StringVar(&options.After, "after", "", "keep only the commits after `COMMIT`, and move them onto the base")
	flags.StringVar(&options.Onto, "onto", "", "move the commits that the base lacks onto `COMMIT`")
	return cmd
}
