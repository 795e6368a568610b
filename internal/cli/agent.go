package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/agent"
	"github.com/gitdoor/gitdoor/internal/agent/confine"
	"github.com/gitdoor/gitdoor/internal/agent/egress"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// agentRun is one gitdoor agent.
type agentRun struct {
	cmd     *cobra.Command
	door    *doorClient
	jobDoor string // the git listener's URL, for a job of GitHub Actions
	request api.CreateRun
	session agent.Session
	passed  []string // as --env gave them
}

func agentCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run an agent, confined, in a fresh clone, and open a draft of what it pushes",
		Long: "Give a command a run, a private home and a fresh clone of this checkout's repository. It sees none of your\n" +
			"credentials, and reaches GitHub only through the door, which is started if none runs. At the end, each\n" +
			"branch that it has pushed gets a draft pull request. The exit status is the command's.",
		Example: "  gitdoor agent -- claude\n  gitdoor agent --branch agent/fix-retry --env NPM_TOKEN -- codex",
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("COMMAND")(cmd, args[:min(len(args), 1)])
		},
	}
	a := &agentRun{cmd: cmd, door: connectFlags(cmd, getenv, config.RunsWrite)}
	cmd.PreRunE = nil // the door may have to be started first
	a.request = api.CreateRun{Class: policy.Trusted, TTLSeconds: heldSeconds}
	flags := cmd.Flags()
	flags.Lookup("config").Usage = "the config `file` (default $" + envConfig + ", or ~/.gitdoor/" + defaultConfig + ")"
	parsedFlag(cmd, &a.request.Repo, "repo", "the repository, as `owner/name` (default: this checkout's)",
		policy.ParseRepoName)
	parsedFlag(cmd, &a.request.Base, "base", "the `branch` to start from (default: the one that this checkout tracks)",
		policy.ParseBranch)
	parsedFlag(cmd, &a.request.Branch, "branch", "go on with this `branch`, as of a pull request", policy.ParseBranch)
	parsedFlag(cmd, &a.request.BranchPrefix, "branch-prefix", "new branches begin with this `text` (default agent/)",
		asIs)
	parsedFlag(cmd, &a.request.Requester, "requester", "the `principal` who asks (default: whom init bound)",
		policy.ParsePrincipal)
	flags.IntVar(&a.request.Issue, "issue", 0, "the `number` of the issue that the run is about")
	grantFlags(cmd, grantFields{
		&a.request.Sources, &a.request.Carry, &a.request.Drop, &a.request.AllowPaths, &a.request.AllowSecrets,
		&a.request.ReadRepos, &a.request.Admit,
	})
	listFlag(cmd, &a.passed, "env", "pass in this variable, as `NAME` or NAME=value", asIs)
	listFlag(cmd, &a.session.Mounts, "mount", "show this `path`, read-only", filepath.Abs)
	listFlag(cmd, &a.session.Hosts, "allow-host", "reach only this `host`, the door and the model", egress.ParseHost)
	flags.BoolVar(&a.session.Unconfined, "unconfined", false, "let the command read your files and reach any host")
	flags.StringVar(&a.jobDoor, "door", "", "in GitHub Actions, the `URL` of the door that takes the job's token")
	for _, name := range []string{"unconfined", "config", "admin-url", "repo", "requester", "source", "carry", "drop",
		"allow-path", "allow-secret", "read-repo", "admit"} {
		cmd.MarkFlagsMutuallyExclusive("door", name)
	}
	cmd.MarkFlagsMutuallyExclusive("unconfined", "allow-host")
	cmd.MarkFlagsMutuallyExclusive("branch", "branch-prefix")
	flags.SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.session.Args = args
		err := a.run(cmd.Context())
		if missing, ok := errors.AsType[*exec.Error](err); ok {
			note(cmd, "%v", missing)
			return exitStatus(127)
		}
		return err
	}
	return cmd
}

func (a *agentRun) run(ctx context.Context) error {
	if !a.session.Unconfined {
		if err := confine.Check(ctx); err != nil {
			return fmt.Errorf("%w\nTo let the command read your files and reach any host, add --unconfined", err)
		}
	}
	if a.jobDoor != "" {
		return a.runAsJob(ctx)
	}
	if err := a.readConfig(); err != nil {
		return err
	}
	if err := a.readCheckout(ctx); err != nil {
		return err
	}
	if cfg := a.door.config; cfg != nil && a.door.url == "" {
		address, release, err := agent.OwnDoor{Config: a.door.configFile, CacheDir: cfg.CacheDir}.Use(ctx)
		if err != nil {
			return err
		}
		defer release()
		if !cfg.AdminTLS.Enabled() { // which the config has to say how to trust
			a.door.url = address
		}
	}
	if err := a.door.connect(a.door.scopes); err != nil {
		return err
	}
	if err := a.prepare(); err != nil {
		return err
	}
	a.closeAbandoned(ctx)
	run, err := a.door.hold(ctx, a.request)
	if api.CodeOf(err) == policy.BaseGone {
		return fmt.Errorf("%w; name another with --base", err)
	}
	if err != nil {
		return err
	}
	return a.work(run)
}

// readConfig never looks in the current directory, whose files may be anyone's.
func (a *agentRun) readConfig() (err error) {
	c := a.door
	if cmp.Or(c.configFile, c.url, c.keyFile, c.getenv(envAdminURL), c.getenv(envAPIKey)) == "" {
		c.configFile = cmp.Or(c.getenv(envConfig), ownConfig())
		if c.configFile == "" {
			return errNoConfig
		}
	}
	if c.configFile != "" {
		c.config, err = config.Load(c.configFile)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.config.Bindings, func(b config.Binding) bool { return b.Principal == config.Me }) {
			a.request.Requester = cmp.Or(a.request.Requester, config.Me)
		}
	}
	if a.request.Requester == "" && c.config == nil {
		return fmt.Errorf("say who asks with --requester, or unset %s and %s to use your own config", envAPIKey, envAdminURL)
	}
	if a.request.Requester == "" {
		return fmt.Errorf("say who asks with --requester, or bind %s to your GitHub login in the config", config.Me)
	}
	return nil
}

func (a *agentRun) readCheckout(ctx context.Context) error {
	if a.request.Branch == "" {
		a.request.BranchPrefix = cmp.Or(a.request.BranchPrefix, "agent/")
	}
	if a.request.Repo != "" {
		return nil
	}
	checkout, err := agent.ReadCheckout(ctx)
	if err != nil {
		return err
	}
	if cfg := a.door.config; cfg != nil && strings.Contains(checkout.Host, ".") { // or else it is an alias of ssh's
		names := func(prefix string) bool { return strings.Contains(strings.ToLower(prefix), checkout.Host) }
		if !slices.ContainsFunc(cfg.GitHub.URLPrefixes(), names) {
			return fmt.Errorf("this checkout's remote is on %s, and the door is for %s; give --repo OWNER/NAME",
				checkout.Host, cfg.GitHub.GitURL)
		}
	}
	a.request.Repo = checkout.Repo
	if a.request.Branch == "" { // one that goes on has its pull request's base
		a.request.Base = cmp.Or(a.request.Base, checkout.Base)
	}
	return nil
}

func (a *agentRun) prepare() error {
	a.session.Env = a.door.safeEnv()
	for _, variable := range a.passed {
		name, _, hasValue := strings.Cut(variable, "=")
		value, isSet := os.LookupEnv(name)
		if !hasValue && !isSet {
			return fmt.Errorf("--env: %.40q is not set", name)
		}
		if !hasValue {
			variable = name + "=" + value
		}
		if len(a.door.withoutSecrets([]string{variable})) == 0 {
			return fmt.Errorf("--env: %s holds a credential of GitHub's or of the door's; git and gh need none", name)
		}
		a.session.Passed = append(a.session.Passed, variable)
	}
	if cfg := a.door.config; cfg != nil {
		a.session.Private = append(cfg.KeyFiles(),
			a.door.configFile, cfg.DataDir, cfg.CacheDir, cfg.TLS.KeyFile, cfg.AdminTLS.KeyFile)
	}
	a.session.Private = append(a.session.Private, a.door.keyFile)
	a.session.Private = slices.DeleteFunc(a.session.Private, func(path string) bool { return path == "" })
	return a.session.Prepare()
}

func (a *agentRun) runAsJob(ctx context.Context) error {
	if err := a.prepare(); err != nil {
		return err
	}
	doorURL := strings.TrimSuffix(a.jobDoor, "/")
	token, err := agent.JobIDToken(ctx, doorURL)
	if err != nil {
		return err
	}
	r := a.request
	asked := api.CreateJobRun{
		Branch: r.Branch, BranchPrefix: r.BranchPrefix, Base: r.Base, Issue: r.Issue, TTLSeconds: r.TTLSeconds,
	}
	job, err := sandboxclient.StartJob(context.WithoutCancel(ctx), nil, doorURL, token, asked)
	if err != nil {
		return err
	}
	return a.work(heldRun{
		Lease: job.Lease,
		life:  time.Duration(r.TTLSeconds) * time.Second,
		renew: func(ctx context.Context) (api.Lease, error) {
			return job.Renew(ctx, api.RenewJobRun{TTLSeconds: r.TTLSeconds})
		},
		openDraft: func(ctx context.Context, id api.RunID) (api.PullRequest, error) {
			return job.OpenDraft(ctx, id, api.JobDraft{})
		},
		end: job.End,
	})
}
