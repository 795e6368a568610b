package cli

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func freezeCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "freeze",
		Short: "Stop everything, one repository or one person, until unfreeze",
		Args:  arguments(),
		Long: "Stop new runs, and every sandbox and pull request call, on all doors. With neither --repo nor " +
			"--principal that is everything; with both, that person in that repository.",
		Example: "  gitdoor freeze --reason 'Leaked token'\n" +
			"  gitdoor freeze --repo acme/api --reason 'Secret in a push'\n  gitdoor freeze list",
	}
	client := connectFlags(cmd, getenv, config.IncidentWrite)
	var request api.CreateFreeze
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the `text` that says why")
	parsedFlag(cmd, &request.Repo, "repo", "only this repository, as `owner/name`", policy.ParseRepoName)
	parsedFlag(cmd, &request.Principal, "principal", "only this `principal` and its aliases", policy.ParsePrincipal)
	required(cmd, "reason")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		freeze, err := client.Freeze(cmd.Context(), request)
		if err != nil {
			return err
		}
		noteIfAny(cmd, freeze.Notice)
		note(cmd, "to lift it: gitdoor unfreeze %s", freeze.ID)
		return show(cmd, freeze, func(f api.Freeze) table { return freezesTable(api.FreezeList{Freezes: []api.Freeze{f}}) })
	}
	cmd.AddCommand(freezeList(getenv))
	return cmd
}

func freezeList(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the freezes in force",
		Args:    arguments(),
		Example: "  gitdoor freeze list --json",
	}
	client := connectFlags(cmd, getenv, config.AuditRead, config.IncidentWrite, config.RunsWrite)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		freezes, err := client.Freezes(cmd.Context())
		if err != nil {
			return err
		}
		return show(cmd, api.FreezeList{Freezes: freezes}, freezesTable)
	}
	return cmd
}

func freezesTable(list api.FreezeList) (t table) {
	t.row("FREEZE", "REPO", "PRINCIPAL", "SINCE", "KEY", "REASON")
	for _, f := range list.Freezes {
		t.row(string(f.ID), cmp.Or(string(f.Repo), "all"), cmp.Or(string(f.Principal), "everyone"),
			timeText(f.CreatedAt), string(f.Key), f.Reason)
	}
	return t
}

func unfreezeCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unfreeze FREEZE",
		Short:   "Lift one freeze; gitdoor freeze list shows their ids",
		Args:    arguments("FREEZE"),
		Example: "  gitdoor unfreeze $FREEZE",
	}
	client := connectFlags(cmd, getenv, config.IncidentWrite)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return client.Unfreeze(cmd.Context(), api.FreezeID(args[0]))
	}
	return cmd
}

func runEnd(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end [RUN]",
		Short: "Revoke the token of one run, or of many; their branches can still be rewritten",
		Long: "Revoke one run's token. RUN is its id, its token, or - for a token on standard input. In place of RUN, " +
			"--requester, --repo, --key or --all ends every live run that matches. All but an id need incident:write.",
		Example: "  gitdoor run end $RUN\n  gitdoor run end - < leaked.txt\n" +
			"  gitdoor run end --requester slack:U123 --reason 'Left the company'",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite, config.IncidentWrite)
	var request api.EndRuns
	var id api.RunID
	parsedFlag(cmd, &request.Requester, "requester",
		"end the runs of this `principal` and its aliases", policy.ParsePrincipal)
	parsedFlag(cmd, &request.Repo, "repo", "end the runs in this repository, as `owner/name`", policy.ParseRepoName)
	parsedFlag(cmd, &request.Key, "key", "end the runs that the API key of this `name` created or changed", asIs)
	cmd.Flags().BoolVar(&request.All, "all", false, "end every live run")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the `text` for the audit log")
	jsonFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case len(args) == 1 && (args[0] == "-" || strings.HasPrefix(args[0], runTokenPrefix)):
			request.Token, err = tokenFrom(args[0], cmd.InOrStdin())
		case request == (api.EndRuns{Reason: request.Reason}):
			if err := arguments("RUN")(cmd, args); err != nil {
				return err
			}
			id = api.RunID(args[0])
			return nil
		case len(args) > 0:
			return errors.New("give RUN alone, or else --requester, --repo, --key or --all with no RUN")
		}
		client.scopes = []config.Scope{config.IncidentWrite}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if request == (api.EndRuns{Reason: request.Reason}) {
			return client.EndRunWithReason(cmd.Context(), id, request.Reason)
		}
		ended, err := client.EndRuns(cmd.Context(), request)
		if err != nil {
			return err
		}
		noteIfAny(cmd, ended.Notice)
		note(cmd, "runs ended: %d", len(ended.Runs))
		return show(cmd, ended, endedTable)
	}
	return cmd
}

// endedTable begins with the token's run, which is what its finder needs to know even if it had ended before.
func endedTable(ended api.EndedRuns) (t table) {
	if ended.TokenRun != "" {
		t.row(string(ended.TokenRun))
	}
	for _, id := range ended.Runs {
		if id != ended.TokenRun {
			t.row(string(id))
		}
	}
	return t
}

const runTokenPrefix = "gdr_"

// tokenFrom returns the argument, or for "-" the token on standard input.
func tokenFrom(argument string, stdin io.Reader) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	text, err := io.ReadAll(io.LimitReader(stdin, 4096))
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(text))
	if len(words) != 1 {
		return "", errors.New("standard input must hold one token, and nothing else")
	}
	return words[0], nil
}
