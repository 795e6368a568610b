package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func bindingCommand(getenv func(string) string) *cobra.Command {
	return group("binding", "Say which GitHub account a requester is",
		bindingSet(getenv), bindingImport(getenv), bindingList(getenv), bindingRemove(getenv))
}

func bindingSet(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set PRINCIPAL LOGIN",
		Short:   "Bind a principal to a GitHub login",
		Args:    arguments("PRINCIPAL", "LOGIN"),
		Example: "  gitdoor binding set slack:U123 octocat --alias email:octo@example.com",
	}
	client := connectFlags(cmd, getenv, config.IdentityWrite)
	var put api.PutBinding
	listFlag(cmd, &put.Aliases, "alias", "the same person's `principal` on another surface", policy.ParsePrincipal)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		principal, err := policy.ParsePrincipal(args[0])
		if err != nil {
			return err
		}
		put.Login = args[1]
		binding, err := client.PutBinding(cmd.Context(), principal, put)
		if err != nil {
			return err
		}
		return show(cmd, binding, func(b api.Binding) table {
			return bindingsTable(api.BindingList{Bindings: []api.Binding{b}})
		})
	}
	return cmd
}

func bindingList(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List every binding",
		Args:    arguments(),
		Example: "  gitdoor binding list --json",
	}
	client := connectFlags(cmd, getenv, config.AuditRead, config.RunsWrite, config.IdentityWrite)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		all, err := client.Bindings(cmd.Context())
		if err != nil {
			return err
		}
		return show(cmd, api.BindingList{Bindings: all}, bindingsTable)
	}
	return cmd
}

func bindingsTable(list api.BindingList) (t table) {
	t.row("PRINCIPAL", "LOGIN", "ID", "ALIASES", "SOURCE", "UPDATED")
	for _, b := range list.Bindings {
		aliases := strings.Join(texts(b.Aliases), " ")
		t.row(string(b.Principal), b.Login, fmt.Sprint(b.ID), aliases, string(b.Source), timeText(b.UpdatedAt))
	}
	return t
}

func bindingRemove(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove PRINCIPAL",
		Short:   "Remove a binding with its aliases",
		Args:    arguments("PRINCIPAL"),
		Example: "  gitdoor binding remove slack:U123",
	}
	client := connectFlags(cmd, getenv, config.IdentityWrite)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		principal, err := policy.ParsePrincipal(args[0])
		if err != nil {
			return err
		}
		return client.DeleteBinding(cmd.Context(), principal)
	}
	return cmd
}
