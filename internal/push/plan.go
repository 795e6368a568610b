package push

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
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
}

func (p *Push) planRewrite(ctx context.Context) error {
	plan := &p.result.Plan
	plan.Declined = p.Judgement.Unmendable(p.Run.Branch, p.Run.Base)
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
	if err != nil || len(mended) == 0 {
		return err
	}
	var entries []packfile.Entry
	for _, commit := range mended {
		entries = append(entries, packfile.Entry{Type: plumbing.CommitObject, Content: commit.Raw})
		findings := append([]policy.Finding{}, commit.Findings...) // JSON shows [], not null
		plan.Rewritten = append(plan.Rewritten, api.Rewritten{Old: commit.Old, New: commit.New, Findings: findings})
	}
	var pack bytes.Buffer
	if err := packfile.Write(&pack, entries); err != nil {
		return err
	}
	plan.Tip = mended[len(mended)-1].New
	plan.Pack = pack.Bytes()
	if sign != nil {
		plan.Signed = len(mended)
		plan.Summary = summary(p.Judgement, plan.Signed)
	}
	return nil
}

// declineReauthoring returns why the door will not change so many authors, or nil.
func (p *Push) declineReauthoring() *policy.Refusal {
	declined := checkReauthored(p.Judgement, p.limits.MaxReauthoredCommits)
	if declined != nil {
		declined.Hints = append(declined.Hints, p.Judgement.PlainGitHint())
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

// RecordFix audits that a sandbox is given the commits that a dry run has mended.
// Once it pushes them, nothing else would show whose names they had.
func (pipeline *Pipeline) RecordFix(ctx context.Context, result Result) error {
	run := result.Case.Run
	record := run.Record(api.KindFix)
	record.Verdict = policy.Accepted
	record.Reason = result.Plan.Summary
	record.Rewritten = result.Plan.Moves()
	Describe(&record, run, result.Judgement)
	pipeline.redactNames(&record)
	if _, err := pipeline.Store.Append(ctx, record); err != nil {
		return err
	}
	pipeline.Signer.Signed.Add(float64(result.Plan.Signed))
	return nil
}

// Moves returns the old and the new id of each rebuilt commit.
func (plan Plan) Moves() []api.Move {
	var moves []api.Move
	for _, commit := range plan.Rewritten {
		moves = append(moves, api.Move{Old: commit.Old, New: commit.New})
	}
	return moves
}
