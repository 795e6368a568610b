package sandboxclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Sync moves the current branch onto the history that the door rewrote. A rewrite
// keeps every tree, so unpushed commits only get new parents, and never conflict.
func (s *Sandbox) Sync(ctx context.Context) error {
	h, err := readHead(ctx)
	if err != nil {
		return err
	}
	if err := h.checkIdle(); err != nil {
		return err
	}
	own, err := s.Run(ctx)
	if err != nil {
		return err
	}
	run, err := pickRun(ctx, own)
	if err != nil {
		return err
	}
	hasMoved, err := s.followLower(ctx, &h, own, run.Run)
	if err != nil {
		return err
	}
	if hasMoved {
		return nil
	}
	if len(run.Rewrites) == 0 {
		s.sayf("nothing to sync: the door has rewritten nothing in this run")
		return nil
	}
	tip, err := s.fetch(ctx, run.Run)
	if err != nil {
		return err
	}
	// A rewrite that never landed, or that was forced away since, has nothing to follow.
	landed := slices.DeleteFunc(slices.Clone(run.Rewrites), func(m api.Move) bool { return !reaches(ctx, tip, m.New) })
	if len(landed) == 0 {
		s.sayf("nothing to sync: %s no longer holds what the door rewrote", run.Branch.Quoted())
		return nil
	}
	from := h.id
	rewritten := landed[len(landed)-1].New
	// The door may have rewritten the branches beneath this one too, so their commits are paired as well.
	stack := run.Run
	stack.Base = baseOfStack(own, run.Run)
	g, err := planGraft(ctx, stack, h.id, rewritten)
	if err != nil {
		return err
	}
	if g.tip != from {
		if err := h.move(ctx, g.tip, g.pack, "sync"); err != nil {
			return err
		}
		if run.SigningKey == "" {
			s.reportUnsigned(ctx, g.unpushed)
		} else if err := s.signRebuilt(ctx, &h, from, rewritten); err != nil {
			return err
		}
		s.sayf("moved from %s to %s on the rewritten history, keeping %s not yet pushed",
			from.Short(), h.id.Short(), commits(len(g.unpushed)))
	}
	// The checkout predates the rewrite if it had to move, or if it is the run's branch and lacks the rewritten tip.
	onRunBranch := h.ref == string(run.Branch.Ref())
	predatesRewrite := h.id != from || (onRunBranch && !reaches(ctx, h.id, rewritten))
	behind := predatesRewrite && !reaches(ctx, h.id, tip)
	// A fast-forward is always safe. A merge is safe unless it would bring back commits that the user dropped.
	if behind && (reaches(ctx, tip, h.id) || !droppedRewrittenTip(ctx, from, run.Rewrites)) {
		if err := h.catchUp(ctx, run.Run, tip); err != nil {
			return err
		}
		s.sayf("took in the rest of %s, up to %s", run.Branch.Quoted(), tip.Short())
	}
	if h.id == from {
		s.sayf("nothing to sync: this checkout has no commit that the door replaced")
	} else {
		s.sayf("%s", nextStep(ctx, run.Run, h.id, tip))
	}
	return nil
}

// followLower moves a new branch beneath a prefix onto the rewrite of the sibling that it stands on.
// The door cannot do that: it learns of such a branch's base only from its first push.
func (s *Sandbox) followLower(ctx context.Context, h *head, own api.OwnRun, run api.Run) (hasMoved bool, err error) {
	group := writeRuns(own)
	isParent := func(other api.OwnRun) bool { return other.ID == run.ID && other.BranchPrefix != "" }
	if !slices.ContainsFunc(group, isParent) {
		return false, nil
	}
	for _, lower := range group {
		if lower.RepoID != run.RepoID || len(lower.Rewrites) == 0 {
			continue
		}
		tip, err := s.fetch(ctx, lower.Run)
		if err != nil {
			continue // its branch may be merged and gone
		}
		rewritten := lower.Rewrites[len(lower.Rewrites)-1].New
		if !reaches(ctx, tip, rewritten) {
			continue
		}
		from := h.id
		g, err := planGraft(ctx, run, from, rewritten)
		if err != nil {
			return hasMoved, err
		}
		if g.tip == from {
			continue
		}
		if err := h.move(ctx, g.tip, g.pack, "sync"); err != nil {
			return hasMoved, err
		}
		hasMoved = true
		if run.SigningKey != "" {
			if err := s.signRebuilt(ctx, h, from, rewritten); err != nil {
				return hasMoved, err
			}
		}
		s.sayf("moved from %s to %s, on the rewritten %s", from.Short(), h.id.Short(), lower.Branch.Quoted())
	}
	return hasMoved, nil
}

// baseOfStack returns the first branch beneath the run's that is not the token's own.
func baseOfStack(own api.OwnRun, run api.Run) policy.Branch {
	group := writeRuns(own)
	base := run.Base
	for range group { // bases could form a ring
		i := slices.IndexFunc(group, func(other api.OwnRun) bool {
			// The run of a branch beneath a prefix may have ended.
			return other.RepoID == run.RepoID && (other.Branch == base || other.BranchPrefix.Covers(base))
		})
		if i < 0 {
			break
		}
		base = group[i].Base
	}
	return base
}

// fetch gets the run's branch, and returns its tip.
func (s *Sandbox) fetch(ctx context.Context, run api.Run) (oid.ID, error) {
	name := remoteName(ctx, run)
	refspec := string(run.Branch.Ref())
	if name != "" {
		refspec = fmt.Sprintf("+%s:refs/remotes/%s/%s", refspec, name, run.Branch)
	}
	_, err := s.authenticatedGit().run(ctx, "fetch", "-q", "--no-tags", "--no-recurse-submodules", "--",
		cmp.Or(name, run.RemoteURL), refspec)
	if err != nil {
		return oid.ID{}, err
	}
	id, err := runGit(ctx, "rev-parse", "--verify", "FETCH_HEAD")
	if err != nil {
		return oid.ID{}, err
	}
	return oid.Parse(id)
}

// droppedRewrittenTip reports whether the checkout was once at the last rewrite's
// tip, and has since dropped it by an amend or a rebase.
func droppedRewrittenTip(ctx context.Context, now oid.ID, rewrites []api.Move) bool {
	visited, _ := runGit(ctx, "rev-list", "--walk-reflogs", "HEAD", "--")
	last := rewrites[len(rewrites)-1]
	return slices.ContainsFunc([]oid.ID{last.Old, last.New}, func(id oid.ID) bool {
		return strings.Contains(visited, id.String()) && !reaches(ctx, now, id)
	})
}

// catchUp merges the branch's tip. git declines before it would overwrite an
// uncommitted change, whereas a rebase would need a stash and redo every merge.
func (h *head) catchUp(ctx context.Context, run api.Run, tip oid.ID) (err error) {
	_, mergeErr := runGit(ctx, "merge", "-q", "--ff", "--no-edit", "--no-autostash", "--no-overwrite-ignore",
		"-m", "Merge the rest of "+string(run.Branch), tip.String())
	if mergeErr == nil {
		*h, err = readHead(ctx)
		return err
	}
	if exists(h.gitDir, "MERGE_HEAD") {
		if _, err := runGit(context.WithoutCancel(ctx), "merge", "--abort"); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s has later commits that do not merge with the work here, which is kept; "+
		"commit it, then run `git merge %s` (%w)", run.Branch.Quoted(), tip.Short(), mergeErr)
}
