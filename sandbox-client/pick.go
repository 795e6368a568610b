package sandboxclient

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// remote is a remote of the checkout, with its URL after git's rewrites.
type remote struct {
	name, url string
	isForPush bool
}

// readRemotes returns each remote once for fetching and once for pushing, and none outside a repository.
func readRemotes(ctx context.Context) []remote {
	listed, _ := runGit(ctx, "remote", "-v")
	var remotes []remote
	for line := range strings.Lines(listed) {
		if words := strings.Fields(line); len(words) > 1 {
			remotes = append(remotes, remote{words[0], words[1], words[len(words)-1] == "(push)"})
		}
	}
	return remotes
}

func (r remote) leadsTo(run api.Run) bool {
	normalize := func(url string) string {
		return strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git")
	}
	return normalize(r.url) == normalize(run.RemoteURL)
}

// remoteName returns the name of the remote for the run's repository, or "".
func remoteName(ctx context.Context, run api.Run) string {
	for _, r := range readRemotes(ctx) {
		if r.leadsTo(run) {
			return r.name
		}
	}
	return ""
}

// pushTarget returns the remote for the run's repository if all its URLs lead there, and else the repository's URL.
func pushTarget(ctx context.Context, run api.Run) string {
	name := remoteName(ctx, run)
	strays := func(r remote) bool { return r.name == name && r.isForPush && !r.leadsTo(run) }
	if name == "" || slices.ContainsFunc(readRemotes(ctx), strays) {
		return run.RemoteURL
	}
	return name
}

// remoteForToken returns the name of the remote that check would push to, or else of one for any of the token's runs.
func remoteForToken(ctx context.Context, own api.OwnRun) string {
	picked, _ := pickRun(ctx, own) // without one, no remote leads to it
	for _, run := range slices.Concat([]api.OwnRun{picked, own}, own.Group) {
		if name := remoteName(ctx, run.Run); name != "" {
			return name
		}
	}
	return ""
}

// writeRuns returns the runs that the token may push for, its own first.
func writeRuns(own api.OwnRun) []api.OwnRun {
	return slices.DeleteFunc(append([]api.OwnRun{own}, own.Group...), func(run api.OwnRun) bool {
		return run.Access != api.Write
	})
}

// runsAt returns the write runs on a repository that one of the remotes leads to.
func runsAt(own api.OwnRun, remotes []remote) []api.OwnRun {
	return slices.DeleteFunc(writeRuns(own), func(run api.OwnRun) bool {
		return !slices.ContainsFunc(remotes, func(r remote) bool { return r.leadsTo(run.Run) })
	})
}

// pickRun returns the run that a push from this checkout would be for.
func pickRun(ctx context.Context, own api.OwnRun) (api.OwnRun, error) {
	return pickRunWith(ctx, own, func() policy.Branch { return currentBranch(ctx) })
}

// pickRunFor returns the run that a push of a local branch would be for.
func pickRunFor(ctx context.Context, own api.OwnRun, local policy.Branch) (api.OwnRun, error) {
	return pickRunWith(ctx, own, func() policy.Branch { return local })
}

// pickRunWith asks for the local branch only if that matters.
func pickRunWith(ctx context.Context, own api.OwnRun, local func() policy.Branch) (api.OwnRun, error) {
	all := writeRuns(own)
	if len(all) == 0 || len(own.Group) == 0 && own.BranchPrefix == "" {
		return own, nil
	}
	here := runsAt(own, readRemotes(ctx))
	if len(here) == 0 {
		return api.OwnRun{}, fmt.Errorf("no remote here leads to a repository that this token may push to; "+
			"`gitdoor-sandbox status` lists them, and `git remote add door %s` adds one", all[0].RemoteURL)
	}
	return pickByBranch(ctx, here, local())
}

func currentBranch(ctx context.Context) policy.Branch {
	current, _ := runGit(ctx, "branch", "--show-current")
	return policy.Branch(current)
}

// trackedBy returns the branch that a local one pulls from, or "".
func trackedBy(ctx context.Context, local policy.Branch) policy.Branch {
	tracked, _ := policy.Ref(setting(ctx, "branch."+string(local)+".merge")).Branch()
	return tracked
}

// hookRun returns the run whose rule the hook applies here. Where none fits, any will do: the
// branch may get its name later, or its run may be newer than what setup stored, and the runs
// of one token have the same people.
func hookRun(ctx context.Context, own api.OwnRun) (api.Run, bool) {
	all := writeRuns(own)
	if len(all) == 0 {
		return api.Run{}, false
	}
	if len(all) == 1 {
		return all[0].Run, true
	}
	picked, err := pickByBranch(ctx, runsAt(own, readRemotes(ctx)), currentBranch(ctx))
	if err != nil {
		return all[0].Run, true
	}
	return picked.Run, true
}

// doorPrefix returns how the door's own URLs start.
func doorPrefix(run api.Run) string {
	return strings.TrimSuffix(run.RemoteURL, string(run.Repo)+".git")
}

// pickByBranch picks by a local branch's name, and then by that of the branch which it tracks.
func pickByBranch(ctx context.Context, runs []api.OwnRun, local policy.Branch) (api.OwnRun, error) {
	if len(runs) == 1 && runs[0].BranchPrefix == "" {
		return runs[0], nil
	}
	run, found := runFor(runs, local)
	if found {
		return run, nil
	}
	run, found = runFor(runs, trackedBy(ctx, local))
	if found {
		return run, nil
	}
	var ways []string
	for _, run := range runs {
		if run.BranchPrefix != "" {
			ways = append(ways, "`git switch -c "+policy.Branch(run.BranchPrefix+"NAME").Quoted()+"`")
		} else {
			ways = append(ways, "`git switch "+run.Branch.Quoted()+"`")
		}
	}
	return api.OwnRun{}, fmt.Errorf("this checkout is on no branch that the token may push; run %s",
		strings.Join(ways, " or "))
}

// runFor returns the run on the branch. For a branch beneath a prefix that has no
// run yet, it returns the child that the first push will make, on its parent's base.
func runFor(runs []api.OwnRun, branch policy.Branch) (api.OwnRun, bool) {
	for _, run := range runs {
		if branch != "" && run.Branch == branch {
			return run, true
		}
	}
	for _, parent := range runs {
		if parent.BranchPrefix.Covers(branch) {
			child := api.OwnRun{Run: parent.Run}
			child.Branch = branch
			child.BranchPrefix = ""
			return child, true
		}
	}
	return api.OwnRun{}, false
}
