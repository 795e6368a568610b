package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/cli/flagonce"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func runCommand(getenv func(string) string) *cobra.Command {
	return group("run", "Create, steer and finish runs",
		runCreate(getenv), runExec(getenv), runList(getenv), runShow(getenv), runRenew(getenv), runEnd(getenv),
		runSteer(getenv), runGrant(getenv), runApprove(getenv), runRewrite(getenv), runPullRequest(getenv),
		runActions(getenv), runReject(getenv),
		runAcknowledge(getenv))
}

func creationFlags(cmd *cobra.Command, request *api.CreateRun) {
	flags := cmd.Flags()
	parsedFlag(cmd, &request.Repo, "repo", "the repository, as `owner/name`", policy.ParseRepoName)
	parsedFlag(cmd, &request.Branch, "branch", "the one `branch` that the run may push", policy.ParseBranch)
	parsedFlag(cmd, &request.BranchPrefix, "branch-prefix",
		"in place of --branch, let the sandbox name new branches beneath this `prefix`, as in agent/ivy/", asIs)
	parsedFlag(cmd, &request.Base, "base",
		"the base `branch` (default: that of the open pull request, or the default branch)", policy.ParseBranch)
	parsedFlag(cmd, &request.Requester, "requester",
		"the `principal` whom the run is for, as in slack:U123", policy.ParsePrincipal)
	flags.StringVar(&request.RequesterName, "requester-name", "", "the requester's display `name`")
	listFlag(cmd, &request.RequesterRoles, "role", "a `role` of the requester", asIs)
	parsedFlag(cmd, &request.Parent, "parent", "take the requester and class of this `run`", asIs)
	parsedFlag(cmd, &request.Class, "class",
		"the `class`: untrusted (default), trusted, autonomous or schedule", policy.ParseClass)
	parsedFlag(cmd, &request.Access, "access", "the `access`: write (default), or read, which needs no branch", asIs)
	flags.Func("metadata", "a `KEY=VALUE` of the bot's own; may be repeated", func(text string) error {
		return addMetadata(request, text)
	})
	flagonce.Repeatable(cmd, "metadata")
	grantFlags(cmd, grantFields{
		&request.Sources, &request.Carry, &request.Drop, &request.AllowPaths, &request.AllowSecrets,
		&request.ReadRepos, &request.Admit,
	})
	flags.IntVar(&request.Issue, "issue", 0, "the `number` of the issue that the run is about")
	choices(cmd, "class", policy.Untrusted, policy.Trusted, policy.Autonomous, policy.Schedule)
	choices(cmd, "access", api.Write, api.Read)
	required(cmd, "repo")
}

func addMetadata(request *api.CreateRun, text string) error {
	key, value, found := strings.Cut(text, "=")
	if !found || key == "" {
		return fmt.Errorf("%.60q is not KEY=VALUE", text)
	}
	if _, repeated := request.Metadata[key]; repeated {
		return fmt.Errorf("%.60q is given twice", key)
	}
	if request.Metadata == nil {
		request.Metadata = map[string]string{}
	}
	request.Metadata[key] = value
	return nil
}

func runCreate(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a run, and print its token or its env",
		Args:  arguments(),
		Example: `  gitdoor run create --repo acme/api --branch fix-retry --requester slack:U123
  eval "$(gitdoor run create --repo acme/api --branch fix-retry --requester slack:U123 --env)"
  gitdoor run create --repo acme/api --branch fix-retry --events thread.json --json`,
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var request api.CreateRun
	creationFlags(cmd, &request)
	parsedFlag(cmd, &request.TTLSeconds, "ttl", "the `time` for which the run lives (default 12h)", parseSeconds)
	parsedFlag(cmd, &request.Events, "events",
		"a JSON `file` of messages; the first one's sender is the requester", readJSON[[]api.Event])
	cmd.Flags().StringVar(&request.IdempotencyKey, "idempotency-key", "",
		"a `text` that makes a repeated call give the same run")
	cmd.Flags().BoolVar(&request.ShareToken, "share-token", false, "let the token of --parent reach this run")
	showLease := leaseFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if request.ShareToken && cmd.Flags().Changed("env") {
			return fmt.Errorf("leave --env out: with --share-token, the env of run %s serves this one too", request.Parent)
		}
		lease, err := client.CreateRun(cmd.Context(), request)
		if err != nil {
			return err
		}
		return showLease(lease)
	}
	return cmd
}

func runRenew(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "renew RUN",
		Short:   "Extend a live run, or replace its token",
		Args:    arguments("RUN"),
		Example: "  gitdoor run renew $RUN --ttl 2h\n  eval \"$(gitdoor run renew $RUN --rotate-token --env)\"",
	}
	client := connectFlags(cmd, getenv, config.RunsWrite)
	var renew api.Renew
	parsedFlag(cmd, &renew.TTLSeconds, "ttl", "the `time` for which the run lives from now (default 12h)", parseSeconds)
	listFlag(cmd, &renew.RequesterRoles, "role", "a `role` that the requester has now, in place of the earlier ones", asIs)
	cmd.Flags().BoolVar(&renew.RotateToken, "rotate-token", false, "replace the token; the old one stops working")
	showLease := leaseFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		lease, err := client.RenewRun(cmd.Context(), api.RunID(args[0]), renew)
		if err != nil {
			return err
		}
		return showLease(lease)
	}
	return cmd
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// leaseFlags adds the ways to print a lease, and returns the function that does.
func leaseFlags(cmd *cobra.Command) func(api.Lease) error {
	jsonFlag(cmd)
	exports := cmd.Flags().Bool("env", false, "print the run's env as shell exports, with its id as GITDOOR_RUN")
	cmd.MarkFlagsMutuallyExclusive("json", "env")
	return func(lease api.Lease) error {
		if !*exports {
			return show(cmd, lease, leaseTable)
		}
		if lease.Token == "" {
			return fmt.Errorf("an env is shown only with a new token; run gitdoor run renew %s --rotate-token --env",
				lease.ID)
		}
		noteIfAny(cmd, lease.Notice)
		var script strings.Builder
		env := leaseEnv(lease)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if !variableName.MatchString(name) {
				return fmt.Errorf("the door sent %.60q, which is no variable's name", name)
			}
			fmt.Fprintf(&script, "export %s=%s\n", name, policy.ShellQuote(env[name]))
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), script.String())
		return err
	}
}

func leaseEnv(lease api.Lease) map[string]string {
	env := map[string]string{"GITDOOR_RUN": string(lease.ID)}
	maps.Copy(env, lease.Env)
	return env
}

func noteIfAny(cmd *cobra.Command, notice string) {
	if notice != "" {
		note(cmd, "%s", notice)
	}
}

func leaseTable(lease api.Lease) table {
	t := runTable(lease.Run)
	t.field("token", lease.Token)
	t.field("prompt", strings.Split(lease.Prompt, "\n")...)
	return t
}

func runTable(run api.Run) (t table) {
	t.field("run", string(run.ID))
	t.field("state", string(run.State))
	t.field("repo", string(run.Repo))
	t.field("branch", string(run.Branch))
	t.field("branch prefix", string(run.BranchPrefix))
	t.field("base", string(run.Base))
	t.field("access", string(run.Access))
	t.field("also reads", texts(run.ReadRepos)...)
	t.field("admits", run.Admit...)
	t.field("sources", texts(run.Sources)...)
	t.field("carry", formatEach(run.Carry, oid.ID.String)...)
	t.field("may drop", formatEach(run.Drop, oid.ID.String)...)
	t.field("may change", texts(run.AllowPaths)...)
	t.field("may send", texts(run.AllowSecrets)...)
	t.field("requester", personText(policy.Person{Principal: run.Requester, Name: run.RequesterName}))
	t.field("class", string(run.Class))
	if run.Issue != 0 {
		t.field("issue", fmt.Sprint("#", run.Issue))
	}
	t.field("triggered by", string(run.TriggeredBy))
	t.field("parent", string(run.Parent))
	if run.ShareToken {
		t.field("token", "its parent's")
	}
	t.field("steerers", formatEach(run.Steerers, personText)...)
	t.field("author", pairText(run.Author))
	t.field("committer", pairText(run.Committer))
	t.field("policy", fmt.Sprintf("author %s, committer %s, trailer %s",
		run.Policy.Author, run.Policy.Committer, run.Policy.Trailer))
	t.field("remote", run.RemoteURL)
	t.field("pull request", run.PullRequest)
	t.field("metadata", metadataTexts(run.Metadata)...)
	t.field("created", timeText(run.CreatedAt))
	t.field("expires", timeText(run.ExpiresAt))
	t.field("ended", timeText(run.EndedAt))
	t.field("escaped", formatEach(run.Escaped, escapedText)...)
	t.field("notice", run.Notice)
	return t
}

func metadataTexts(metadata map[string]string) []string {
	return formatEach(slices.Sorted(maps.Keys(metadata)), func(key string) string { return key + "=" + metadata[key] })
}

func runList(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List runs, newest first",
		Args:    arguments(),
		Example: "  gitdoor run list --repo acme/api --state live",
	}
	client := connectFlags(cmd, getenv, config.AuditRead, config.RunsWrite)
	query := queryFlags(cmd, repoFilter, requesterFilter, limitFilter, cursorFilter,
		filterFlag{"branch", "only this `branch`"},
		filterFlag{"parent", "only the children of this `run`"},
		filterFlag{"state", "only this `state`: live, ended or expired"})
	choices(cmd, "state", api.Live, api.Ended, api.Expired)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseRunFilter(query)
		if err != nil {
			return err
		}
		page, err := client.Runs(cmd.Context(), filter)
		if err != nil {
			return err
		}
		defer noteNextPage(cmd, page.NextCursor)
		return show(cmd, page, runsTable)
	}
	return cmd
}

func runsTable(page api.RunPage) (t table) {
	t.row("RUN", "STATE", "REPO", "BRANCH", "REQUESTER", "AUTHOR", "CREATED")
	for _, run := range page.Runs {
		branch := string(run.Branch)
		if run.BranchPrefix != "" {
			branch = string(run.BranchPrefix) + "*"
		}
		t.row(string(run.ID), string(run.State), string(run.Repo), branch,
			string(run.Requester), run.Author.Name, timeText(run.CreatedAt))
	}
	return t
}

func runShow(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show RUN",
		Short:   "Show one run",
		Args:    arguments("RUN"),
		Example: "  gitdoor run show $RUN --json",
	}
	client := connectFlags(cmd, getenv, config.AuditRead, config.RunsWrite)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := client.Run(cmd.Context(), api.RunID(args[0]))
		if err != nil {
			return err
		}
		return show(cmd, run, runTable)
	}
	return cmd
}
