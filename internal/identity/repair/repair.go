// Package repair rebuilds a refused history so that it passes, for `gitdoor-sandbox fix`.
// Start at [Run]. It makes objects in a workspace, and changes nothing else.
//
// Each step mends one kind of fault, and the door then judges the result again. So a
// repair is given out only if a push of it would pass. Foreign names are left to policy's Mend.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Door is what a repair asks of the door.
type Door interface {
	Judge(ctx context.Context, tip oid.ID) (*policy.Judgement, error)
	Content(ctx context.Context, judgement *policy.Judgement) (Content, error)
	// BaseTip may change at the first Judge, which follows a retargeted pull request.
	BaseTip() oid.ID
	// BranchTips returns the tips that the branch is known to have had.
	BranchTips(ctx context.Context) ([]oid.ID, error)
	// TipWith returns a tip of upstream, other than the branch's, that reaches a commit, or zero.
	TipWith(ctx context.Context, id oid.ID) (oid.ID, error)
}

// Request is a history to repair.
type Request struct {
	Graph          *history.Graph // a workspace
	Tip, BranchTip oid.ID
	Options
}

// Options are what the sandbox asks for beyond the usual repairs.
type Options struct {
	// TakeOut takes out commits that no branch has, and settles the conflicts of any that is taken out.
	TakeOut bool
	// After leaves out a commit and all beneath it. Onto is where the others then go, in place of the base's tip.
	After, Onto oid.ID
	// Had is the newest commit of the branch upstream that the local branch has ever had.
	Had oid.ID
}

// IsMove reports whether the commits are to go onto another.
func (o Options) IsMove() bool { return !o.After.IsZero() || !o.Onto.IsZero() }

// Result is a history that has no fault left but foreign names.
type Result struct {
	Tip oid.ID
	// Steps say what was done, a line each. There are none if the tip is the same.
	Steps []string
	// Moved has the new id of each commit that was made again.
	Moved map[oid.ID]oid.ID
	// Before is the judgement of the history as it came.
	Before *policy.Judgement
}

type repair struct {
	Request
	door   Door
	result Result

	baseTip   oid.ID
	judgement *policy.Judgement // of result.Tip
	content   Content
	onBranch  map[policy.Work]bool // what the branch upstream has a version of
	wasSplit  map[policy.Work]bool
	madeFrom  map[oid.ID]oid.ID // the version of the branch that a squash holds
	replayed  bool
}

// Run returns a *policy.Refusal, with other ways out, if it declines.
func Run(ctx context.Context, door Door, request Request) (Result, error) {
	const maxSteps = 12
	r := &repair{Request: request, door: door, wasSplit: map[policy.Work]bool{}, madeFrom: map[oid.ID]oid.ID{}}
	r.result = Result{Tip: request.Tip, Moved: map[oid.ID]oid.ID{}}
	for i := range maxSteps {
		if err := r.judge(ctx); err != nil {
			return r.result, err
		}
		step, err := r.nextStep(ctx, i == 0)
		if err != nil {
			return r.result, err
		}
		if step == nil {
			return r.result, r.checkKeepsPeoplesLines(ctx)
		}
		if err := r.take(ctx, step); err != nil {
			return r.result, err
		}
	}
	return r.result, r.stuck()
}

func (r *repair) judge(ctx context.Context) (err error) {
	r.content = Content{}
	r.judgement, err = r.door.Judge(ctx, r.result.Tip)
	if err != nil {
		return err
	}
	if r.result.Before != nil {
		return nil
	}
	r.result.Before = r.judgement
	r.baseTip = r.door.BaseTip()
	r.onBranch, err = r.readBranch(ctx)
	return err
}

// step rebuilds the history, and says in a line what it did.
type step func(ctx context.Context, b *builder) (tip oid.ID, did string, err error)

// nextStep returns nil if nothing is left to do. The steps that keep every file come first.
func (r *repair) nextStep(ctx context.Context, isFirst bool) (step, error) {
	j := r.judgement
	needsConsent := slices.IndexFunc(j.Others, policy.Other.NeedsConsent)
	uprooted, err := r.findUprooted(ctx)
	if err != nil {
		return nil, err
	}
	replayUndoesMove, err := r.wouldReplayUndoMove(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case isFirst && r.IsMove():
		return r.moveOnto, nil
	case len(uprooted) > 0:
		return r.replant(uprooted), nil
	case needsConsent >= 0 && !r.TakeOut:
		return nil, r.withoutConsent(j.Others[needsConsent])
	case slices.ContainsFunc(j.History.Commits, r.canSplit):
		return r.split, nil
	case slices.ContainsFunc(j.Others, r.mustGo):
		return r.takeOut, nil
	case replayUndoesMove:
		return nil, r.decline("the move would drop someone's commit", append(j.GrantHints(),
			"or ask its author to rebase the branch"))
	case len(j.Others)+len(j.History.Lost) > 0 && !r.replayed && !r.BranchTip.IsZero():
		return r.replay, nil
	case !j.Mendable():
		return nil, r.stuck()
	}
	r.content, err = r.door.Content(ctx, j)
	if err != nil {
		return nil, err
	}
	if r.content.Refusal == nil {
		return nil, nil
	}
	return r.clean, nil
}

// wouldReplayUndoMove reports whether a move has dropped someone's commit from a tip that had the whole branch.
func (r *repair) wouldReplayUndoMove(ctx context.Context) (bool, error) {
	if !r.IsMove() || len(r.judgement.History.Lost) == 0 {
		return false, nil
	}
	return r.Graph.Reaches(ctx, r.Tip, r.BranchTip)
}

func (r *repair) take(ctx context.Context, step step) error {
	b := &builder{graph: r.Graph, rule: r.judgement.Rule(), settles: r.TakeOut, moved: map[oid.ID]oid.ID{}}
	tip, did, err := step(ctx, b)
	if conflict, ok := errors.AsType[*conflictError](err); ok {
		return r.atConflict(conflict)
	}
	if takenOff, ok := errors.AsType[*takenOffError](err); ok {
		return r.atTakenOff(takenOff)
	}
	if errors.Is(err, errSquashed) {
		return r.atSquash()
	}
	if errors.Is(err, history.ErrTooLarge) {
		return r.stuck()
	}
	if err != nil {
		return err
	}
	if tip.IsZero() {
		return r.decline("no commit would be left", r.judgement.GrantHints())
	}
	if tip == r.result.Tip {
		if r.content.Refusal != nil {
			return r.stuck()
		}
		return nil
	}
	if len(b.settled) > 0 {
		did += "; your lines met theirs in " + listPaths(b.settled) + ", so look those over"
	}
	r.result.Tip = tip
	r.result.Steps = append(r.result.Steps, did)
	r.follow(b.moved)
	return nil
}

// follow adds one step's moves to those of the steps before it.
func (r *repair) follow(moved map[oid.ID]oid.ID) {
	for _, f := range r.result.Before.History.Commits {
		now, hasMoved := r.result.Moved[f.ID]
		if !hasMoved {
			now = f.ID
		}
		if next, moves := moved[now]; moves {
			r.result.Moved[f.ID] = next
		}
	}
}

func (r *repair) readBranch(ctx context.Context) (map[policy.Work]bool, error) {
	commits, err := r.log(ctx, r.BranchTip, r.baseTip)
	works := map[policy.Work]bool{}
	for _, commit := range commits {
		works[commit.Work()] = true
	}
	return works, err
}

// log reads the newest commits that the tip reaches and exclude does not, parents first.
func (r *repair) log(ctx context.Context, tip oid.ID, exclude ...oid.ID) ([]*policy.Commit, error) {
	const maxCommits = 20_000
	ids, err := r.Graph.Difference(ctx, []oid.ID{tip}, exclude...)
	if err != nil {
		return nil, err
	}
	var commits []*policy.Commit
	for _, id := range ids[max(0, len(ids)-maxCommits):] {
		commit, err := r.commit(id)
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

func (r *repair) commit(id oid.ID) (*policy.Commit, error) {
	raw, err := r.Graph.Raw(id)
	if err != nil {
		return nil, err
	}
	return r.judgement.Rule().ParseCommit(id, raw)
}

// count words a number of things, as "1 commit" or "2 commits".
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func listPaths(paths []string) string {
	const maxNamed = 5
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	if len(paths) > maxNamed {
		paths = append(paths[:maxNamed], "others")
	}
	return policy.Escape(strings.Join(paths, ", "))
}
