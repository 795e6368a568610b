package sandboxclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// FixOptions are the arguments of `gitdoor-sandbox fix`. Commits are named as git names them.
type FixOptions struct {
	// Refspec is SRC or SRC:DST, as in a push: the local branch or its tip, and the
	// branch that it is pushed to. Without one it is the current branch.
	Refspec string
	All     bool     // repair the commits already pushed too
	TakeOut bool     // take out others' commits even if no branch has them, or they conflict
	Mine    []string // commits that the run made, though they look older
	// After leaves out a commit and those beneath it. Onto is where the rest goes, in place of the base's tip.
	After, Onto string
}

func (o FixOptions) query(ctx context.Context) (url.Values, error) {
	query := url.Values{
		"all":      {strconv.FormatBool(o.All)},
		"fix":      {"true"},
		"repair":   {"true"},
		"take_out": {strconv.FormatBool(o.TakeOut)},
	}
	for name, revisions := range map[string][]string{"mine": o.Mine, "after": {o.After}, "onto": {o.Onto}} {
		for _, revision := range revisions {
			if revision == "" {
				continue
			}
			id, err := oid.Parse(revision) // a full id may be of a commit that only upstream has
			if err != nil {
				id, err = resolveCommit(ctx, revision)
			}
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", name, err)
			}
			query.Add(name, id.String())
		}
	}
	return query, nil
}

// Fix moves a branch to commits that the door would pass, and keeps its old tip under
// refs/gitdoor/. It changes the files of a work tree only where the repair does.
func (s *Sandbox) Fix(ctx context.Context, options FixOptions) error {
	current, err := readHead(ctx)
	if err != nil {
		return err
	}
	// This comes before the request, or the door would audit a fix that never happens.
	if err := current.checkIdle(); err != nil {
		return err
	}
	query, err := options.query(ctx)
	if err != nil {
		return err
	}
	own, err := s.Run(ctx)
	if err != nil {
		return err
	}
	target, run, err := pickTarget(ctx, own, current, options.Refspec)
	if err != nil {
		return err
	}
	hasMoved, err := s.followLower(ctx, &target, own, run.Run)
	if err != nil {
		return err
	}
	if had := target.lastInCommon(ctx, run.Branch); had != "" {
		query.Set("had", had)
	}
	v, err := s.judge(ctx, target, run, query)
	if err != nil {
		return err
	}
	switch {
	case v.Repair != nil:
		err = s.takeRepair(ctx, &v)
	case v.Mend != nil:
		err = s.takeMend(ctx, &v)
	case v.Refusal != nil && v.Verdict != policy.Observed:
		s.showDeclined(v, current)
		if hasMoved {
			s.sayf("fix declines, and has changed nothing else")
		} else {
			s.sayf("fix declines, and has changed nothing")
		}
		return ErrRefused
	default:
		s.sayf("nothing to fix in %s", commits(v.Commits))
		s.noteLFS(ctx)
		return nil
	}
	if err != nil {
		return err
	}
	s.sayf("moved from %s to %s; %s", target.id.Short(), v.id.Short(), v.nextStep(ctx, current))
	s.sayf("the old tip stays as %s", keptRef(target.id))
	return nil
}

// lastInCommon returns the newest commit of upstream's branch that the local one has ever had, or "".
// It tells the door what the sandbox has taken off the branch from what it never saw.
func (h head) lastInCommon(ctx context.Context, branch policy.Branch) string {
	tracking, _ := runGit(ctx, "for-each-ref", "--count=1", "--format=%(objectname)", "refs/remotes/*/"+string(branch))
	earlier, _ := runGit(ctx, "rev-list", "--walk-reflogs", "--max-count=200", h.ref, "--")
	if tracking == "" || earlier == "" {
		return ""
	}
	shared, _ := runGit(ctx, append([]string{"merge-base", tracking}, strings.Fields(earlier)...)...)
	return shared
}

func (s *Sandbox) showDeclined(v verdict, current head) {
	namesGit := func(hint string) bool { return strings.Contains(hint, "`git ") }
	needsCheckout := slices.ContainsFunc(v.Refusal.Hints, namesGit)
	if branch, isBranch := policy.Ref(v.ref).Branch(); isBranch && needsCheckout && v.ref != current.ref {
		command := policy.Command("git switch "+branch.Quoted(), "git switch")
		v.Refusal.Hints = []string{"check out the branch that was refused, and try again there: " + command}
	}
	s.show(v.Refusal, string(v.Refusal.Code))
}

func keptRef(tip oid.ID) string { return "refs/gitdoor/before-fix/" + tip.Short() }

func keep(ctx context.Context, tip oid.ID) error {
	_, err := runGit(ctx, "update-ref", keptRef(tip), tip.String())
	return err
}

func (s *Sandbox) takeMend(ctx context.Context, v *verdict) error {
	if err := keep(ctx, v.id); err != nil {
		return err
	}
	if err := v.move(ctx, v.Mend.Tip, v.Pack, "fix"); err != nil {
		return err
	}
	s.sayf("%s", v.Mend.Summary)
	var rebuilt []oid.ID
	for _, c := range v.Mend.Rewritten {
		rebuilt = append(rebuilt, c.Old)
	}
	if v.run.SigningKey == "" {
		s.reportUnsigned(ctx, rebuilt)
	}
	return nil
}

func (s *Sandbox) takeRepair(ctx context.Context, v *verdict) error {
	if v.Pack != nil {
		if _, err := (git{stdin: bytes.NewReader(v.Pack)}).run(ctx, "index-pack", "--stdin"); err != nil {
			return err
		}
	}
	if err := s.fetchNeeded(ctx, v.run, v.upstream, v.Repair); err != nil {
		return err
	}
	if err := keep(ctx, v.id); err != nil {
		return err
	}
	old := v.id
	if err := v.switchFiles(ctx, old, v.Repair.Tip); err != nil {
		return fmt.Errorf("the repair changes files that have uncommitted changes, so nothing was changed; "+
			"commit them or put them aside, and run fix again (%w)", err)
	}
	if err := v.move(ctx, v.Repair.Tip, nil, "fix"); err != nil {
		return errors.Join(err, v.switchFiles(context.WithoutCancel(ctx), v.Repair.Tip, old))
	}
	for _, step := range v.Repair.Steps {
		s.sayf("%s", step)
	}
	if changed, _ := runGit(ctx, "diff-tree", "-r", "--shortstat", old.String(), v.id.String()); changed != "" {
		s.sayf("%s; see `git diff %s %s`", strings.TrimSpace(changed), old.Short(), v.id.Short())
	}
	return nil
}

// fetchNeeded gets the commits that the repaired history stands on.
func (s *Sandbox) fetchNeeded(ctx context.Context, run api.Run, branchTip oid.ID, repair *api.Repair) error {
	if slices.Contains(repair.Needs, branchTip) { // so that a lease is on what the history now has
		if _, err := s.fetch(ctx, run); err != nil {
			return err
		}
	}
	args := []string{"fetch", "-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--",
		cmp.Or(remoteName(ctx, run), run.RemoteURL)}
	for _, id := range repair.Needs {
		if _, err := resolveCommit(ctx, id.String()); err == nil {
			continue
		}
		if _, err := s.authenticatedGit().run(ctx, append(args, id.String())...); err != nil {
			return err
		}
	}
	return nil
}

// switchFiles takes the work tree that has the branch checked out, if one has, from one
// commit to another. git keeps uncommitted changes, and declines before it would overwrite one.
func (h head) switchFiles(ctx context.Context, from, to oid.ID) (err error) {
	var workTree git
	if h.ref != "HEAD" {
		workTree.dir, err = runGit(ctx, "for-each-ref", "--format=%(worktreepath)", "--count=1", h.ref)
		if err != nil {
			return err
		}
		if workTree.dir == "" {
			return nil
		}
	}
	if err := checkNotInTheWay(ctx, workTree, from, to); err != nil {
		return err
	}
	_, _ = workTree.run(ctx, "update-index", "-q", "--refresh") // it fails just for files that have changed
	_, err = workTree.run(ctx, "read-tree", "-m", "-u", from.String(), to.String())
	return err
}

// checkNotInTheWay fails if a file is where a commit adds one. git would overwrite one that it ignores.
func checkNotInTheWay(ctx context.Context, workTree git, from, to oid.ID) error {
	top, err := workTree.run(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	workTree.dir = top
	added, err := workTree.run(ctx, "diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", from.String(), to.String())
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(added, "\x00") {
		if file, err := os.Lstat(filepath.Join(top, name)); err == nil && !file.IsDir() {
			return fmt.Errorf("%q is in the way", name)
		}
	}
	return nil
}

// reportUnsigned says how many of these commits had a signature, which rebuilding them has voided.
func (s *Sandbox) reportUnsigned(ctx context.Context, old []oid.ID) {
	var ids []string
	for _, id := range old {
		ids = append(ids, id.String())
	}
	// The raw format indents messages, so only a header can start a line. The branch
	// has moved by now, so a failure here must not make the command fail.
	raw, _ := feedGit(ctx, ids, "rev-list", "--no-walk", "--ignore-missing", "--format=raw", "--stdin")
	if signed := strings.Count(raw, "\ngpgsig "); signed > 0 {
		s.sayf("dropped the signature of %s, since a signature covers the bytes that changed", commits(signed))
	}
}
