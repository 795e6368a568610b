package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/agent"
	"github.com/gitdoor/gitdoor/internal/agent/confine"
	"github.com/gitdoor/gitdoor/internal/agent/workspace"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// This file is what gitdoor agent does once it has its run.

// watchCommand disarms a workspace whose gitdoor agent is killed.
const watchCommand = "agent-watch"

func (a *agentRun) work(run heldRun) error {
	return run.during(a.cmd, func(ctx context.Context, signals <-chan os.Signal) error {
		root, err := workspacesDir()
		if err != nil {
			return err
		}
		w, err := workspace.New(root, run.Run)
		if err != nil {
			return err
		}
		status := a.runCommand(w, run.Lease, signals)
		a.closeWorkspace(ctx, w, &run.Lease)
		if !a.openDrafts(ctx, run) {
			return cmp.Or[error](status, exitStatus(1))
		}
		return status
	})
}

func (a *agentRun) runCommand(w *workspace.Workspace, lease api.Lease, signals <-chan os.Signal) error {
	watcher, err := agent.Detached(watchCommand, w.Dir)
	if err != nil {
		return err
	}
	if err := watcher.Start(); err != nil {
		return err
	}
	go func() { _ = watcher.Wait() }()
	command, err := a.session.In(w, lease)
	if err != nil {
		return err
	}
	if lease.Branch != "" && lease.StartTip.IsZero() {
		note(a.cmd, "GitHub has no branch %s, so it will be a new one", lease.Branch)
	}
	note(a.cmd, "starting in a fresh clone of %s, from %s as it is on GitHub", lease.Repo, command.Start)
	if len(command.Given) > 0 {
		note(a.cmd, "passing in %s", strings.Join(command.Given, ", "))
	}
	if command.View == nil {
		note(a.cmd, "the command is not confined: it can read your files, and go round the door")
		plain := newChild(a.cmd, command.Args, command.Env)
		plain.Dir = command.Dir
		return supervise(a.cmd, plain, signals)
	}
	defer func() {
		for _, refusal := range command.Gate.Refusals() {
			note(a.cmd, "a connection was refused: %s", refusal)
		}
	}()
	return supervise(a.cmd, &confine.Box{
		Args: command.Args, Dir: command.Dir, Env: command.Env, View: command.View, Network: command.Gate,
		Stdin: a.cmd.InOrStdin(), Stdout: a.cmd.OutOrStdout(), Stderr: a.cmd.ErrOrStderr(),
	}, signals)
}

func (a *agentRun) closeWorkspace(ctx context.Context, w *workspace.Workspace, lease *api.Lease) {
	kept, err := w.Close(ctx, lease, agent.Credentials())
	switch {
	case err != nil:
		note(a.cmd, "could not tidy %s, so do not run git there: %v", w.Dir, err)
	case kept != "":
		note(a.cmd, "work that was not pushed is kept in %s", kept)
	}
}

// closeAbandoned tidies up after each gitdoor agent that was killed.
func (a *agentRun) closeAbandoned(ctx context.Context) {
	root, _ := workspacesDir() // with no home there is no workspace
	for _, w := range workspace.Abandoned(root) {
		note(a.cmd, "an earlier run, %s, was cut off", w.Run())
		a.namePushed(ctx, w.Run())
		_ = a.door.EndRun(ctx, w.Run()) // it may be another door's, and expires soon anyway
		a.closeWorkspace(ctx, w, nil)
	}
}

// namePushed says how to get the drafts of a run that could not open them.
func (a *agentRun) namePushed(ctx context.Context, run api.RunID) {
	pushed, _ := a.door.Runs(ctx, api.RunFilter{Parent: run})
	for _, child := range pushed.Runs {
		note(a.cmd, "it pushed %s; for a draft, run `gitdoor agent --branch %s --base %s -- true`", child.Branch,
			policy.ShellQuote(string(child.Branch)), policy.ShellQuote(string(child.Base)))
	}
}

// openDrafts reports whether each pushed branch has its pull request.
func (a *agentRun) openDrafts(ctx context.Context, run heldRun) bool {
	own, err := (&sandboxclient.Sandbox{URL: run.Env[api.EnvURL], Token: run.Token}).Run(ctx)
	if err != nil {
		note(a.cmd, "could not list what was pushed, so no draft is opened: %v", err)
		if a.jobDoor == "" {
			a.namePushed(ctx, run.ID)
		}
		return false
	}
	pushed := own.Group
	if own.Branch != "" {
		pushed = append(pushed, own)
	}
	isWhole, opened := true, 0
	for _, branch := range pushed {
		pull, err := run.openDraft(ctx, branch.ID)
		switch code := api.CodeOf(err); {
		case err == nil:
			opened++
			fmt.Fprintln(a.cmd.OutOrStdout(), printable(pull.URL))
		case code != api.BranchAbsent && code != api.NothingNew:
			isWhole = false
			note(a.cmd, "%s is pushed, but has no draft: %v", branch.Branch, err)
		}
	}
	if isWhole && opened == 0 {
		note(a.cmd, "nothing new was pushed, so there is no draft")
	}
	return isWhole
}

// agentHelpers are the processes that gitdoor agent starts.
func agentHelpers() []*cobra.Command {
	helper := func(name string, run func(*cobra.Command, []string) error) *cobra.Command {
		return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(1), RunE: run}
	}
	return []*cobra.Command{
		helper(agent.DoorCommand, serveForAgents),
		helper(watchCommand, func(_ *cobra.Command, args []string) error {
			return workspace.DisarmWhenAbandoned(args[0], agent.Credentials())
		}),
		helper(confine.InitCommand, func(_ *cobra.Command, args []string) error {
			status, err := confine.Init(args)
			return cmp.Or[error](err, exitStatus(status))
		}),
	}
}

func serveForAgents(cmd *cobra.Command, args []string) error {
	cfg, err := config.Load(args[0])
	if err != nil {
		return err
	}
	cfg.ShutdownDelay = 0
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	d, err := door.Open(ctx, *cfg, slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
	if err != nil {
		return err
	}
	forget, err := agent.OwnDoor{CacheDir: cfg.CacheDir}.Announce(d.AdminURL, stop)
	if err != nil {
		return err
	}
	defer forget()
	return d.Serve(ctx)
}
