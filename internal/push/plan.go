package push

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Plan is the rewrite that would make the judged commits pass. The door's
// rewrite and the sandbox's fix both come from it.
type Plan struct {
	api.Rewrite
	objects []packfile.Entry // the new ones
	signed  int              // how many commits have the door's signature: all or none
	repair  *api.Repair      // set if a repair took a step
}

// plan rebuilds the commits that have findings, and their descendants. sign may be nil.
func (p *Push) plan(sign policy.SignFunc) (Plan, error) {
	mended, err := p.Judgement.MendAndSign(p.Case.Graph.Raw, sign)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Rewrite: api.Rewrite{
		OldTip:    p.Update.New,
		Tip:       p.Update.New,
		Commits:   len(p.Judgement.Judged),
		Rewritten: []api.Rewritten{},
	}}
	for _, commit := range mended {
		plan.objects = append(plan.objects, packfile.Entry{Type: plumbing.CommitObject, Content: commit.Raw})
		findings := append([]policy.Finding{}, commit.Findings...) // JSON shows [], not null
		plan.Rewritten = append(plan.Rewritten, api.Rewritten{Old: commit.Old, New: commit.New, Findings: findings})
		plan.Tip = commit.New
	}
	if sign != nil {
		plan.signed = len(mended)
	}
	plan.Summary = summary(p.Judgement, plan.signed)
	return plan, nil
}

func (plan Plan) pack() ([]byte, error) {
	var pack bytes.Buffer
	err := packfile.Write(&pack, plan.objects)
	return pack.Bytes(), err
}

// moves returns the old and the new id of each rebuilt commit.
func (plan Plan) moves() []api.Move {
	return lists.Map(plan.Rewritten, func(commit api.Rewritten) api.Move {
		return api.Move{Old: commit.Old, New: commit.New}
	})
}

// declineRewrite returns why the judged commits must not be rebuilt, or nil.
func (p *Push) declineRewrite() *policy.Refusal {
	if declined := p.Judgement.Unmendable(); declined != nil {
		return declined
	}
	return p.declineReauthoring()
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
