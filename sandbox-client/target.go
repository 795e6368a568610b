package sandboxclient

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func resolveCommit(ctx context.Context, revision string) (oid.ID, error) {
	hex, err := runGit(ctx, "rev-parse", "-q", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return oid.ID{}, fmt.Errorf("%q is no commit or branch of this repository", revision)
	}
	return oid.Parse(hex)
}

// pickTarget returns the local branch that a refspec means, and the run that a push of it is for.
func pickTarget(ctx context.Context, own api.OwnRun, current head, refspec string) (head, api.OwnRun, error) {
	source, destination, _ := strings.Cut(refspec, ":")
	branch := policy.Branch(strings.TrimPrefix(destination, "refs/heads/"))
	target, err := findLocal(ctx, current, source, branch)
	if err != nil {
		return head{}, api.OwnRun{}, err
	}
	if branch == "" {
		local, _ := policy.Ref(target.ref).Branch()
		run, err := pickRunFor(ctx, own, local)
		return target, run, err
	}
	runs := runsAt(own, readRemotes(ctx))
	if len(own.Group) == 0 {
		runs = writeRuns(own)
	}
	run, found := runFor(runs, branch)
	if !found {
		return head{}, api.OwnRun{}, fmt.Errorf("this token may not push %s from this checkout; "+
			"`gitdoor-sandbox status` lists what it may", branch.Quoted())
	}
	return target, run, nil
}

// findLocal returns the branch that a revision names. A push tells the door only a commit, so for
// one of those it is the branch that is there, or that has gone on from there, or that is pushed to the same name.
func findLocal(ctx context.Context, current head, revision string, pushedTo policy.Branch) (head, error) {
	if revision == "" || revision == "HEAD" {
		return current, nil
	}
	branches, err := listBranches(ctx, current)
	if err != nil {
		return head{}, err
	}
	isNamed := func(h head) bool { return h.ref == string(policy.Branch(revision).Ref()) }
	if i := slices.IndexFunc(branches, isNamed); i >= 0 {
		return branches[i], nil
	}
	named := slices.DeleteFunc(slices.Clone(branches), func(h head) bool { return h.ref != string(pushedTo.Ref()) })
	likely := append(slices.Clone(named), current)
	id, unknown := resolveCommit(ctx, revision)
	if unknown == nil {
		for _, h := range slices.Concat(likely, branches) {
			if h.id == id {
				return h, nil
			}
		}
	}
	for _, h := range likely {
		isElsewhere := h.ref == current.ref && len(named) > 0 && h.ref != named[0].ref
		if unknown == nil && !isElsewhere && reaches(ctx, h.id, id) {
			return h, nil
		}
	}
	// The door's rewrite names the tip that upstream has, which may be ahead of any here.
	if len(named) > 0 {
		return named[0], nil
	}
	local, _ := policy.Ref(current.ref).Branch()
	if pushedTo != "" && trackedBy(ctx, local) == pushedTo {
		return current, nil
	}
	return head{}, fmt.Errorf("no branch here is at %q; name the one to repair, as in `gitdoor-sandbox fix HEAD:%s`",
		revision, pushedTo.Quoted())
}

func listBranches(ctx context.Context, current head) ([]head, error) {
	listed, err := runGit(ctx, "for-each-ref", "--sort=-committerdate", "--format=%(objectname) %(refname)", "refs/heads/")
	if err != nil {
		return nil, err
	}
	var branches []head
	for line := range strings.Lines(listed) {
		hex, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		id, err := oid.Parse(hex)
		if err != nil {
			return nil, err
		}
		branches = append(branches, head{gitDir: current.gitDir, ref: ref, id: id})
	}
	return branches, nil
}
