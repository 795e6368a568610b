package push

import (
	"context"

	"github.com/gitdoor/gitdoor/internal/repair"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Repair asks a dry run to judge, in place of its tip, the history that `gitdoor-sandbox fix` makes of it.
type Repair struct {
	repair.Options
	// Mine are commits that the sandbox claims for the run, though their dates are older.
	Mine []oid.ID
}

// repairFirst replaces the tip of a dry run that asks for it. The checks after it judge the result.
func repairFirst(ctx context.Context, p *Push) error {
	asked := p.request.Repair
	if asked == nil {
		return nil
	}
	p.Case.Graph = p.Case.Graph.Workspace()
	for _, id := range asked.Mine {
		if err := p.Case.Claim(id); err != nil {
			return err
		}
	}
	if err := p.Case.Require(ctx, asked.After, asked.Onto); err != nil {
		return err
	}
	request := repair.Request{
		Graph: p.Case.Graph, Tip: p.Update.New, BranchTip: p.Case.Tip(), BaseTip: p.Case.BaseTip(), Options: asked.Options,
	}
	repaired, err := repair.Run(ctx, repairDoor{p}, request)
	if err != nil {
		return err
	}
	p.result.Plan.Repaired = repaired
	p.result.Plan.Claimed = asked.Mine
	p.Update.New = repaired.Tip
	return nil
}

// repairDoor answers a repair's questions as the checks would.
type repairDoor struct{ *Push }

func (d repairDoor) Judge(ctx context.Context, tip oid.ID) (*policy.Judgement, error) {
	update := d.Update
	update.New = tip
	return d.judgeIdentities(ctx, update)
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
	refusing := map[policy.SecretID]bool{}
	for _, finding := range check.content.Secrets {
		if finding.Observed {
			continue
		}
		refusing[finding.ID] = true
		if finding.Place == policy.InMessage {
			content.SecretMessages[finding.Commit] = true
		}
	}
	content.Redact = func(text string) (string, error) {
		return d.pipeline.Secrets.RedactOnly(ctx, text, func(id policy.SecretID) bool { return refusing[id] })
	}
	content.SecretFiles, err = check.filesWithSecrets(ctx)
	return content, err
}

func (d repairDoor) TipWith(ctx context.Context, id oid.ID) (oid.ID, error) {
	return d.Case.TipWith(ctx, id)
}
