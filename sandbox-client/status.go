package sandboxclient

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Status says who the run is for, what it may push, and where git really goes.
func (s *Sandbox) Status(ctx context.Context) error {
	own, err := s.Run(ctx)
	if err != nil {
		return err
	}
	run, pickErr := pickRun(ctx, own)
	if pickErr != nil {
		run = own
	}
	s.row("run", "%s, %s until %s", run.ID, run.State, run.ExpiresAt.UTC().Format(time.RFC3339))
	s.row("for", "%s", strings.TrimSpace(run.RequesterName+" "+string(run.Requester)))
	s.row("remote", "%s", run.RemoteURL)
	if len(run.ReadRepos) > 0 {
		s.row("also reads", "%s", strings.Trim(fmt.Sprint(run.ReadRepos), "[]"))
	}
	s.showBranches(own)
	if run.Access == api.Write {
		s.showRule(run)
	}
	if err := checkConfigEnv(); err != nil {
		s.row("git", "%v", err)
		return nil
	}
	switch {
	case pickErr != nil:
		s.row("here", "%v", pickErr)
	case len(own.Group) > 0 || own.BranchPrefix != "":
		s.row("here", "%s of %s", run.Branch, run.Repo)
	}
	s.showRoute(ctx, own)
	if run.Access == api.Write {
		s.showIdentity(ctx, run.Run)
		s.showHook(ctx, own)
	}
	return nil
}

func (s *Sandbox) row(name, format string, args ...any) {
	fmt.Fprintf(s.Out, "%-11s%s\n", name, policy.Escape(fmt.Sprintf(format, args...)))
}

func (s *Sandbox) showBranches(own api.OwnRun) {
	runs := writeRuns(own)
	if len(runs) == 0 {
		s.row("may push", "nothing: this is a read run")
	}
	for _, run := range runs {
		branches := "the branch " + string(run.Branch)
		if run.BranchPrefix != "" {
			branches = "new branches beneath " + string(run.BranchPrefix)
		}
		if len(runs) == 1 {
			branches = "only " + branches
		}
		s.row("may push", "%s of %s, based on %s", branches, run.Repo, run.Base)
	}
}

func (s *Sandbox) showRule(run api.OwnRun) {
	s.row("author", "%s", run.Author)
	s.row("committer", "%s", run.Committer)
	s.row("others as", "author: %s, committer: %s, co-author: %s",
		run.Policy.Author, run.Policy.Committer, run.Policy.Trailer)
	if run.Notice != "" {
		s.row("notice", "%s", run.Notice)
	}
	if n := len(run.Rewrites); n > 0 {
		s.row("rewritten", "to %s; `gitdoor-sandbox sync` follows", run.Rewrites[n-1].New.Short())
	}
}

// showRoute tries the user's own git, with no help, since that is what will push.
func (s *Sandbox) showRoute(ctx context.Context, own api.OwnRun) {
	detours := s.detours(ctx, own)
	for _, detour := range detours {
		s.row("git", "%s", detour)
	}
	if len(detours) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	unaided := git{env: []string{"GIT_TERMINAL_PROMPT=0"}}
	_, err := unaided.run(ctx, "ls-remote", "--heads", "--", own.RemoteURL, "HEAD")
	if err == nil {
		s.row("git", "fetches and pushes through the door")
		return
	}
	if _, _, err := s.upstreamTips(ctx, own.Run); err != nil {
		s.row("git", "reaches no repository: %v", err)
		return
	}
	s.row("git", "sends the door no token, or an old one; use the run's latest env whole, "+
		"or run `unset GIT_CONFIG_COUNT && gitdoor-sandbox setup`")
}

// showIdentity speaks only if a commit made now would not have the run's names.
func (s *Sandbox) showIdentity(ctx context.Context, run api.Run) {
	for _, role := range []struct {
		name string
		want policy.Pair
	}{{"author", run.Author}, {"committer", run.Committer}} {
		variable := "GIT_" + strings.ToUpper(role.name)
		ident, _ := runGit(ctx, "var", variable+"_IDENT")
		pair := ident[:strings.LastIndexByte(ident, '>')+1]
		if pair != role.want.String() {
			s.row("git", "commits with the %s \"%s\"; run `unset %[3]s_NAME %[3]s_EMAIL && gitdoor-sandbox setup`",
				role.name, pair, variable)
		}
	}
}

func (s *Sandbox) showHook(ctx context.Context, own api.OwnRun) {
	active, err := hookIsActive(ctx)
	switch {
	case err != nil: // outside a repository there is no hook to report on
	case !leadToDoor(readRemotes(ctx), own.Run):
		s.row("hook", "idle here: no remote leads to the door")
	case active:
		s.row("hook", "installed")
	case strings.HasPrefix(setting(ctx, "--show-scope", "core.hooksPath"), "command"):
		s.row("hook", "off, since the env sets core.hooksPath; `gitdoor-sandbox fix` mends what it would have")
	default:
		s.row("hook", "not installed; run `gitdoor-sandbox setup`")
	}
}
