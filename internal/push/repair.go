package push

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/identity/repair"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Repair is what `gitdoor-sandbox fix` asks for beyond true names.
type Repair struct {
	repair.Options
	// Mine are commits that the sandbox claims for the run, though their dates are older.
	Mine []oid.ID
}

// repaired is what a repair did. It is empty if none was asked for.
type repaired struct {
	repair.Result
	claimed []oid.ID
}

// repair replaces the update's new tip with the repaired one, which is then judged like any other.
func (p *Push) repair(ctx context.Context, asked *Repair) (repaired, error) {
	if asked == nil {
		return repaired{}, nil
	}
	p.Case.Graph = p.Case.Graph.Workspace()
	for _, id := range asked.Mine {
		if err := p.Case.Claim(id); err != nil {
			return repaired{}, err
		}
	}
	if err := p.Case.Require(ctx, asked.After, asked.Onto); err != nil {
		return repaired{}, err
	}
	if asked.IsMove() { // it rebuilds pushed commits too, so the rule must know which of them people pushed
		if _, err := p.Case.JudgeBranch(ctx, p.Update.New); err != nil {
			return repaired{}, err
		}
	}
	request := repair.Request{
		Graph: p.Case.Graph, Tip: p.Update.New, BranchTip: p.Case.Tip(), Options: asked.Options,
	}
	result, err := repair.Run(ctx, repairDoor{p}, request)
	if err != nil {
		return repaired{}, err
	}
	p.Update.New = result.Tip
	return repaired{result, asked.Mine}, nil
}

// addTo puts the repair's steps and objects into the plan that mends its result.
func (r repaired) addTo(ctx context.Context, plan *Plan, graph *history.Graph) (err error) {
	if len(r.Steps) == 0 || plan.Tip.IsZero() {
		return nil
	}
	for _, commit := range plan.objects {
		if _, err := graph.Put(commit.Type, commit.Content); err != nil {
			return err
		}
	}
	plan.repair = &api.Repair{Tip: plan.Tip, Steps: r.Steps}
	if len(plan.objects) > 0 {
		plan.repair.Steps = append(plan.repair.Steps, plan.Summary)
	}
	plan.Summary = strings.Join(plan.repair.Steps, "; ")
	plan.objects, plan.repair.Needs, err = graph.Made(ctx, plan.Tip)
	return err
}

// moves returns what became of each of the sandbox's commits. Nobody has seen the ids between the repair and the plan.
func (r repaired) moves(plan Plan) []api.Move {
	if plan.repair == nil {
		return plan.moves()
	}
	mended := map[oid.ID]oid.ID{}
	for _, commit := range plan.Rewritten {
		mended[commit.Old] = commit.New
	}
	var moves []api.Move
	for _, commit := range r.Before.Judged {
		between := cmp.Or(r.Moved[commit.ID], commit.ID)
		if now := cmp.Or(mended[between], between); now != commit.ID {
			moves = append(moves, api.Move{Old: commit.ID, New: now})
		}
	}
	return moves
}

// repairDoor answers a repair's questions as the checks would.
type repairDoor struct{ *Push }

func (d repairDoor) Judge(ctx context.Context, tip oid.ID) (*policy.Judgement, error) {
	update := d.Update
	update.New = tip
	return d.span(ctx, d.Case, update)
}

func (d repairDoor) Content(ctx context.Context, judgement *policy.Judgement) (repair.Content, error) {
	check, err := d.lookAtContent(ctx, judgement)
	if check == nil {
		return repair.Content{}, err
	}
	content := repair.Content{Refusal: check.refusal(), SecretMessages: policy.Set{}}
	switch {
	case content.Refusal == nil:
		return content, err
	case content.Refusal.Code == policy.ProtectedPath:
		content.Protected = check.protectedBy
		content.ByHand = []string{"if the task needs it, " + judgement.AllowPathsHint(check.content.Protected),
			"or by hand, " + policy.ProtectedInWords}
		return content, nil
	}
	content.ByHand = judgement.SecretHintsWithoutFix(check.content.Secrets)
	cutter := check.scan.Cutter()
	content.Redact = func(text string) (string, error) {
		clean, err := cutter.Cut(ctx, text)
		if errors.Is(err, secrets.ErrCannotCut) {
			return "", repair.ErrCannotClean
		}
		return clean, err
	}
	err = d.pipeline.Secrets.Limit(ctx, func(ctx context.Context) error { return check.locate(ctx, cutter, &content) })
	return content, err
}

func (d repairDoor) BaseTip() oid.ID { return d.Case.BaseTip() }

func (d repairDoor) BranchTips(ctx context.Context) ([]oid.ID, error) { return d.Case.BranchTips(ctx) }

func (d repairDoor) TipWith(ctx context.Context, id oid.ID) (oid.ID, error) {
	return d.Case.TipWith(ctx, id)
}

// locate lists the messages and files that have a finding, or the value of one.
func (c *contentCheck) locate(ctx context.Context, cutter *secrets.Cutter, content *repair.Content) error {
	shown := map[oid.ID][]string{} // a finding has its path only as it is shown
	for _, finding := range c.content.Secrets {
		switch {
		case finding.Observed:
		case finding.Place == policy.InMessage:
			content.SecretMessages[finding.Commit] = true
		case finding.Place == policy.InFile:
			shown[finding.Commit] = append(shown[finding.Commit], finding.Path)
		}
	}
	paths := map[string]bool{}
	for _, commit := range c.judgement.New() {
		isInCommit, err := cutter.IsInCommit(ctx, commit.ID)
		if err != nil {
			return err
		}
		if isInCommit {
			content.SecretMessages[commit.ID] = true
		}
		err = c.Case.Graph.FileChanges(ctx, commit.Links, func(changes []history.FileChange) error {
			for _, change := range changes {
				isInFile, err := cutter.IsInFile(ctx, change.Path, change.Blob)
				if err != nil {
					return err
				}
				if isInFile || slices.Contains(shown[commit.ID], policy.Escape(change.Path)) {
					paths[change.Path] = true
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	content.SecretFiles = slices.Sorted(maps.Keys(paths))
	return nil
}
