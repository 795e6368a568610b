package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// ErrFault is returned once Status has written out a fault with its cure.
var ErrFault = errors.New("git would not work as it should")

// Status says who the run is for, what it may push, and where git really goes.
// It returns [ErrFault] if it has named one.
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
		return ErrFault
	}
	switch {
	case pickErr != nil:
		s.row("here", "%v", pickErr)
	case len(own.Group) > 0 || own.BranchPrefix != "":
		s.row("here", "%s of %s", run.Branch, run.Repo)
	}
	return s.diagnose(ctx, own)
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
