package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// Decide gives the verdict under the modes. Unless that is Accepted it also
// says why, in words for an agent: what is wrong, in which commit, and the
// command that mends it. The branches go into those commands.
func (j *Judgement) Decide(modes Modes, branch, base Branch) (Verdict, *Refusal) {
	if refusal := j.Unmendable(branch, base); refusal != nil {
		return Refused, refusal
	}
	if len(j.Findings) == 0 {
		return Accepted, nil
	}
	for _, field := range Fields() {
		if i := slices.IndexFunc(j.Findings, func(f Finding) bool { return f.Field == field }); i >= 0 && modes.Rejects(field) {
			refusal := j.explainFindings(j.Findings[i])
			refusal.Hints = []string{"run `gitdoor-sandbox fix`, then push again", j.plainGitHint()}
			return Refused, refusal
		}
	}
	warning := j.explainFindings(j.Findings[0])
	warning.Hints = []string{"this is in the audit log, and is rewritten when the bot next opens or edits the pull request"}
	return Recorded, warning
}

// Unmendable returns the refusal that holds in every mode, and that [Judgement.Mend] cannot lift, or nil.
func (j *Judgement) Unmendable(branch, base Branch) *Refusal {
	if len(j.Others) > 0 {
		refusal := &Refusal{Code: OthersCommit, Hints: j.waysOut(branch, base)}
		for _, other := range j.Others {
			refusal.Details = append(refusal.Details, other.describe())
		}
		refusal.Reason = refusal.Details[0]
		return refusal
	}
	if len(j.Malformed) > 0 {
		refusal := &Refusal{Code: MalformedCommit, Hints: []string{
			"make the commits again with stock git: `git reset --soft " + j.Malformed[0].ID.Short() + "^ && git -c i18n.commitEncoding=UTF-8 commit`"}}
		for _, c := range j.Malformed {
			refusal.Details = append(refusal.Details, c.ID.Short()+" could be read in two ways: "+c.Malformed)
		}
		refusal.Reason = refusal.Details[0]
		return refusal
	}
	return nil
}

// Code returns the code of a push that is refused for this field.
func (f Field) Code() Code { return Code("foreign-" + f) }

func (j *Judgement) explainFindings(first Finding) *Refusal {
	found := func(f Finding) string {
		role := string(f.Field)
		if f.Field == Trailer {
			role = "co-author"
		}
		return fmt.Sprintf(`%s has the %s "%s"`, f.Commit.Short(), role, f.Pair)
	}
	changed := map[oid.ID]oid.ID{}
	for _, c := range j.Carried {
		if c.PatchDiffers && j.rule.SamePatch {
			changed[c.Commit] = c.Original
		}
	}
	refusal := &Refusal{Code: first.Field.Code(), Reason: found(first) + "; this run is for " + j.rule.Author.Name}
	for _, f := range j.Findings {
		expected := j.rule.Author
		if f.Field == Committer {
			expected = j.rule.Bot
		}
		detail := fmt.Sprintf(`%s; expected "%s"`, found(f), expected)
		if original, ok := changed[f.Commit]; ok {
			detail += ", since it changes the patch of " + original.Short()
		}
		refusal.Details = append(refusal.Details, detail)
	}
	return refusal
}

func (o Other) describe() string {
	subject := fmt.Sprintf(`%s by "%s"`, o.ID.Short(), o.Author.Escaped())
	switch o.Whose {
	case PushedOutside:
		return subject + " was pushed to the branch by a person during this run"
	case CopiedOutside:
		return subject + " copies " + o.Original.Short() + ", which a person pushed to the branch during this run"
	case DroppedOutside:
		return subject + " was pushed to the branch by a person during this run, and this push would drop it"
	case BorrowedCommit:
		return subject + " comes from the default branch or an earlier base, and is not on this run's base"
	case CopiedWithdrawn:
		return subject + " copies " + o.Original.Short() + ", which was on this run's base and no longer is"
	default:
		return subject + " is a second copy of " + o.Original.Short() + ", which was on the branch when the run began"
	}
}

// Lines writes the refusal as a sandbox sees it, under a label such as its code.
func (r *Refusal) Lines(label string) []string {
	const mostDetails = 1000
	details := r.Details
	if len(details) == 0 {
		details = []string{r.Reason}
	}
	var lines []string
	for _, detail := range details[:min(len(details), mostDetails)] {
		lines = append(lines, "gitdoor: "+label+": "+detail)
	}
	if len(details) > mostDetails {
		lines = append(lines, fmt.Sprintf("gitdoor: %s: and %d more", label, len(details)-mostDetails))
	}
	for _, hint := range r.Hints {
		lines = append(lines, "gitdoor: hint: "+hint)
	}
	return lines
}

// Sentence writes the refusal on one line, for the API.
func (r *Refusal) Sentence() string {
	return strings.Join(append([]string{r.Reason}, r.Hints...), "; ")
}
