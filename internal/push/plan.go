package push

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/identity/repair"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Plan is the rewrite that would make a dry run's commits pass. The door's
// rewrite and the sandbox's fix both come from it.
type Plan struct {
	api.Rewrite
	Pack []byte // the rebuilt commits; nil if there are none
	// Declined says why the commits must not be rebuilt. The rest is then empty.
	Declined *policy.Refusal
	// Ahead is set if the tip has a commit that the base lacks.
	Ahead bool
	// Signed is how many commits of Pack have the door's signature: all or none.
	Signed int

	// These are set only for a request with a Repair. If that took a step, so is Repair,
	// and Pack then holds all of its new objects.
	Repaired repair.Result
	Claimed  []oid.ID
	Repair   *api.Repair
}

func (p *Push) planRewrite(ctx context.Context) error {
	plan := &p.result.Plan
	plan.Declined = p.Judgement.Unmendable()
	if plan.Declined == nil {
		plan.Declined = p.declineReauthoring()
	}
	if plan.Declined != nil {
		return nil
	}
	tip := p.Update.New
	if p.request.WholeBranch {
		merged, err := p.Case.Graph.Reaches(ctx, p.Case.BaseTip(), tip)
		if err != nil {
			return err
		}
		plan.Ahead = !merged
	}
	plan.Rewrite = api.Rewrite{
		OldTip:    tip,
		Tip:       tip,
		Commits:   len(p.Judgement.Judged),
		Summary:   summary(p.Judgement, 0),
		Rewritten: []api.Rewritten{},
	}
	var sign policy.SignFunc
	if p.request.Sign {
		sign = p.pipeline.Signer.For(p.Run.Run)
	}
	mended, err := p.Judgement.MendAndSign(p.Case.Graph.Raw, sign)
	if err != nil {
		return err
	}
	var entries []packfile.Entry
	for _, commit := range mended {
		entries = append(entries, packfile.Entry{Type: plumbing.CommitObject, Content: commit.Raw})
		findings := append([]policy.Finding{}, commit.Findings...) // JSON shows [], not null
		plan.Rewritten = append(plan.Rewritten, api.Rewritten{Old: commit.Old, New: commit.New, Findings: findings})
	}
	if len(mended) > 0 {
		plan.Tip = mended[len(mended)-1].New
	}
	if sign != nil {
		plan.Signed = len(mended)
		plan.Summary = summary(p.Judgement, plan.Signed)
	}
	if len(plan.Repaired.Steps) > 0 {
		entries, err = p.describeRepair(ctx, entries)
	}
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return nil
	}
	var pack bytes.Buffer
	err = packfile.Write(&pack, entries)
	plan.Pack = pack.Bytes()
	return err
}

// describeRepair completes the plan of a repair. It takes the mended commits, and returns all the new objects.
func (p *Push) describeRepair(ctx context.Context, mended []packfile.Entry) ([]packfile.Entry, error) {
	plan := &p.result.Plan
	graph := p.Case.Graph
	for _, commit := range mended {
		if _, err := graph.Put(commit.Type, commit.Content); err != nil {
			return nil, err
		}
	}
	plan.Repair = &api.Repair{Tip: plan.Tip, Steps: plan.Repaired.Steps}
	if len(mended) > 0 {
		plan.Repair.Steps = append(plan.Repair.Steps, plan.Summary)
	}
	plan.Summary = strings.Join(plan.Repair.Steps, "; ")
	made, needs, err := graph.Made(ctx, plan.Tip)
	plan.Repair.Needs = needs
	return made, err
}

// declineReauthoring returns why the door will not change so many authors, or nil.
func (p *Push) declineReauthoring() *policy.Refusal {
	declined := checkReauthored(p.Judgement, p.limits.MaxReauthoredCommits)
	if declined != nil {
		declined.Hints = append(declined.Hints, "if the run did make them all, "+p.Judgement.NamesInWords())
	}
	return declined
}

func checkReauthored(j *policy.Judgement, limit int) *policy.Refusal {
	count := countCommits(j.Findings, policy.Author)
	if count <= limit {
		return nil
	}
	return &policy.Refusal{
		Code: policy.LimitExceeded,
		Reason: fmt.Sprintf("this would change the author of %d commits, "+
			"more than limits.max_reauthored_commits (%d), which is likely a mistake", count, limit),
		Hints: []string{"check that the run has the right base"},
	}
}

// countCommits counts the commits that have a finding in the field.
func countCommits(findings []policy.Finding, field policy.Field) int {
	commits := policy.Set{}
	for _, finding := range findings {
		if finding.Field == field {
			commits[finding.Commit] = true
		}
	}
	return len(commits)
}

// summary says in one line what a rewrite changes.
func summary(j *policy.Judgement, signed int) string {
	total := fmt.Sprintf("%d commits", len(j.Judged))
	if len(j.Judged) == 1 {
		total = "1 commit"
	}
	changes := map[policy.Field]string{
		policy.Author:    "re-authored from " + foreignAuthors(j.Findings),
		policy.Committer: "given the bot as committer",
		policy.Trailer:   "cleared of foreign trailers",
	}
	var parts []string
	for _, field := range policy.Fields() {
		if count := countCommits(j.Findings, field); count > 0 {
			parts = append(parts, fmt.Sprintf("%d of %s %s", count, total, changes[field]))
		}
	}
	if signed > 0 {
		parts = append(parts, fmt.Sprintf("%d of %s signed", signed, total))
	}
	if len(parts) == 0 {
		return total + ", nothing to rewrite"
	}
	return strings.Join(parts, "; ")
}

// foreignAuthors names the first few.
func foreignAuthors(findings []policy.Finding) string {
	const maxNamed = 5
	var authors []string
	for _, finding := range findings {
		author := finding.Name + " " + finding.Email
		if finding.Field != policy.Author || slices.Contains(authors, author) {
			continue
		}
		if len(authors) == maxNamed {
			authors = append(authors, "and others")
			break
		}
		authors = append(authors, author)
	}
	return strings.Join(authors, ", ")
}

// AuditFix audits that a sandbox is given the commits that a dry run has mended.
// Once it pushes them, nothing else would show whose names they had.
func (pipeline *Pipeline) AuditFix(ctx context.Context, result Result) error {
	run := result.Case.Run
	record := run.Record(api.KindFix)
	record.Verdict = policy.Accepted
	record.Reason = result.Plan.Summary
	record.Rewritten = result.Plan.Moves()
	Describe(&record, run, cmp.Or(result.Plan.Repaired.Before, result.Judgement))
	if claimed := result.Plan.Claimed; len(claimed) > 0 {
		record.Action = "claimed"
		record.Reason += fmt.Sprintf("; the sandbox claims %s as the run's", claimed)
	}
	if err := pipeline.Store.AppendGiven(ctx, run, record); err != nil {
		return err
	}
	pipeline.Signer.Signed.Add(float64(result.Plan.Signed))
	return nil
}

// Moves returns the old and the new id of each rebuilt commit.
func (plan Plan) Moves() []api.Move {
	var moves []api.Move
	mended := map[oid.ID]oid.ID{}
	for _, commit := range plan.Rewritten {
		moves = append(moves, api.Move{Old: commit.Old, New: commit.New})
		mended[commit.Old] = commit.New
	}
	if plan.Repair == nil {
		return moves
	}
	moves = nil // their old ids are the repair's, which nobody has seen
	for _, commit := range plan.Repaired.Before.Judged {
		repaired := cmp.Or(plan.Repaired.Moved[commit.ID], commit.ID)
		if now := cmp.Or(mended[repaired], repaired); now != commit.ID {
			moves = append(moves, api.Move{Old: commit.ID, New: now})
		}
	}
	return moves
}
