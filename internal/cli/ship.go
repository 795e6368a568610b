package cli

import (
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func readJSON[T any](path string) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	return value, err
}

func runSteer(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "steer RUN TEXT",
		Short:   "Admit a message to a run, and print the prompt for its model",
		Args:    arguments("RUN", "TEXT"),
		Example: "  gitdoor run steer $RUN --sender slack:U456 --name Raj 'also bump the timeout'",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var event api.Event
	parsedFlag(cmd, &event.Sender, "sender", "the `principal` who wrote it", policy.ParsePrincipal)
	cmd.Flags().StringVar(&event.Name, "name", "", "the sender's display `name`")
	listFlag(cmd, &event.Roles, "role", "a `role` of the sender", asIs)
	parsedFlag(cmd, &event.Quoted, "quoted", "a JSON `file` of the messages that it quotes", readJSON[[]policy.Quote])
	required(cmd, "sender")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		event.Text = args[1]
		steer, err := client.Steer(cmd.Context(), api.RunID(args[0]), event)
		if err != nil {
			return err
		}
		return show(cmd, steer, func(steer api.Steer) (t table) {
			for line := range strings.SplitSeq(steer.Prompt, "\n") {
				t.row(line)
			}
			return t
		})
	}
	return cmd
}

func runApprove(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approve RUN",
		Short:   "Record that a person lets one tip of the branch ship, or make one parked write",
		Args:    arguments("RUN"),
		Example: "  gitdoor run approve $RUN --approver slack:U123 --tip \"$(git rev-parse origin/fix-retry)\"",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	approval := api.Approval{Class: policy.Trusted}
	parsedFlag(cmd, &approval.Approver, "approver", "the `principal` who approves", policy.ParsePrincipal)
	cmd.Flags().StringVar(&approval.Name, "name", "", "the approver's display `name`")
	listFlag(cmd, &approval.Roles, "role", "a `role` of the approver", asIs)
	parsedFlag(cmd, &approval.Tip, "tip", "the full `id` of the commit that they saw", parseID)
	parsedFlag(cmd, &approval.Action, "action", "the `id` of a parked write, in place of --tip", asIs)
	required(cmd, "approver")
	cmd.MarkFlagsOneRequired("tip", "action")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		approval, err := client.Approve(cmd.Context(), api.RunID(args[0]), approval)
		if err != nil {
			return err
		}
		err = show(cmd, approval, func(a api.Approval) (t table) {
			t.field("approver", string(a.Approver))
			t.field("action", string(a.Action))
			t.field("outcome", string(a.Outcome), a.OutcomeReason)
			if a.Action == "" {
				t.field("tip", a.Tip.String())
			}
			return t
		})
		if err == nil && approval.Outcome != "" && approval.Outcome != api.Applied {
			return errors.New("the approval is recorded, but GitHub is not known to have made the write")
		}
		return err
	}
	return cmd
}

func runRewrite(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rewrite RUN",
		Short:   "Make every identity on the run's branch pass the rule",
		Args:    arguments("RUN"),
		Example: "  gitdoor run rewrite $RUN --dry-run\n  gitdoor run rewrite $RUN",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var request api.RewriteRequest
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "say what would change, and change nothing")
	parsedFlag(cmd, &request.ExpectedTip, "expected-tip", "refuse unless the branch is at this full `id`", parseID)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		rewrite, err := client.Rewrite(cmd.Context(), api.RunID(args[0]), request)
		if err != nil {
			return err
		}
		return show(cmd, rewrite, rewriteTable)
	}
	return cmd
}

func rewriteTable(rewrite api.Rewrite) (t table) {
	label := "rewrite"
	if rewrite.DryRun {
		label = "dry run"
	}
	t.field(label, rewrite.Summary)
	t.field("rebuilt", formatEach(rewrite.Rewritten, func(r api.Rewritten) string {
		findings := strings.Join(formatEach(r.Findings, audit.FindingText), ", ")
		return joinWords(r.Old.Short(), "->", r.New.Short(), findings)
	})...)
	t.field("tip", rewrite.Tip.String())
	return t
}

func runPullRequest(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pr RUN",
		Short: "Rewrite the branch, then open or edit its pull request",
		Args:  arguments("RUN"),
		Long: "Rewrite the branch, then open its pull request as a draft, or edit the open one. " +
			"An edit leaves alone what is not given.",
		Example: "  gitdoor run pr $RUN --title 'Retry three times' --body-file notes.md\n" +
			"  gitdoor run pr $RUN --ready",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var request api.PullRequestRequest
	cmd.Flags().StringVar(&request.Title, "title", "", "the title's `text`")
	parsedFlag(cmd, &request.Body, "body", "the body's `text`", func(text string) (*string, error) {
		return &text, nil
	})
	parsedFlag(cmd, &request.Body, "body-file", "read the body from this `file`", func(path string) (*string, error) {
		text, err := os.ReadFile(path)
		return new(string(text)), err
	})
	listFlag(cmd, &request.Labels, "label", "a `label` to add", asIs)
	listFlag(cmd, &request.Reviewers, "reviewer", "a `login`, or a team as ORG/SLUG, to ask for a review", asIs)
	draft := cmd.Flags().Bool("draft", false, "turn it back into a draft")
	ready := cmd.Flags().Bool("ready", false, "make it ready for review, which may need an approval")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
	cmd.MarkFlagsMutuallyExclusive("draft", "ready")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *draft || *ready {
			request.Draft = draft
		}
		pull, err := client.PullRequest(cmd.Context(), api.RunID(args[0]), request)
		if err != nil {
			return err
		}
		return show(cmd, pull, pullTable)
	}
	return cmd
}

func pullTable(pull api.PullRequest) (t table) {
	action := "edited"
	if pull.Created {
		action = "opened"
	}
	state := "ready for review"
	if pull.Draft {
		state = "draft"
	}
	t.field(action, "#"+strconv.Itoa(pull.Number)+" ("+state+") "+pull.URL)
	t.field("assignee", pull.Assignee)
	if len(pull.Rewrite.Rewritten) > 0 {
		t = append(t, rewriteTable(pull.Rewrite)...)
	}
	return t
}
