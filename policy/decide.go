package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Decide gives the verdict under the modes. Unless that is Accepted it also
// says why, in words for an agent: what is wrong, in which commit, and the
// command that mends it. The branches go into those commands.
func (j *Judgement) Decide(modes Modes, branch, base Branch) (Verdict, *Refusal) {
	if refusal := j.Unmendable(branch, base); refusal != nil {
		return Refused, refusal
	}
	for _, field := range Fields() {
		first := slices.IndexFunc(j.Findings, func(f Finding) bool { return f.Field == field })
		if first >= 0 && modes.Rejects(field) {
			refusal := j.explainFindings(j.Findings, first)
			refusal.Hints = []string{"run `gitdoor-sandbox fix`, then push again", j.PlainGitHint()}
			return Refused, refusal
		}
	}
	if len(j.Findings) > 0 {
		warning := j.explainFindings(j.Findings, 0)
		warning.Hints = []string{
			"this is in the audit log, and is rewritten when the bot next opens or edits the pull request",
		}
		return Recorded, warning
	}
	if len(j.Observed) > 0 {
		warning := j.explainFindings(j.Observed, 0)
		warning.Hints = []string{"this is only noted in the audit log; nothing needs to change"}
		return Observed, warning
	}
	return Accepted, nil
}

// Unmendable returns the refusal that holds in every mode, and that [Judgement.Mend] cannot lift, or nil.
func (j *Judgement) Unmendable(branch, base Branch) *Refusal {
	refusal := &Refusal{}
	switch {
	case len(j.Others) > 0:
		refusal.Code = OthersCommit
		refusal.Hints = j.waysOut(branch, base)
		for _, other := range j.Others {
			refusal.Details = append(refusal.Details, j.describe(other))
		}
	case len(j.Malformed) > 0:
		refusal.Code = MalformedCommit
		refusal.Hints = []string{"make the commits again with stock git: " +
			"`git reset --soft " + j.Malformed[0].ID.Short() + "^ && git -c i18n.commitEncoding=UTF-8 commit`"}
		for _, c := range j.Malformed {
			refusal.Details = append(refusal.Details, c.ID.Short()+" could be read in two ways: "+c.Malformed)
		}
	default:
		return nil
	}
	refusal.Reason = refusal.Details[0]
	return refusal
}

// Code returns the code of a push that is refused for this field.
func (f Field) Code() Code { return Code("foreign-" + f) }

// explainFindings has a line for each finding, and takes its code and reason from one of them.
func (j *Judgement) explainFindings(findings []Finding, lead int) *Refusal {
	refusal := &Refusal{
		Code:   findings[lead].Field.Code(),
		Reason: findings[lead].describe() + "; this run is for " + j.rule.Author.Name,
	}
	for _, finding := range findings {
		expected := j.rule.Author
		if finding.Field == Committer {
			expected = j.rule.Bot
		}
		refusal.Details = append(refusal.Details, fmt.Sprintf(`%s; expected "%s"`, finding.describe(), expected))
	}
	return refusal
}

func (f Finding) describe() string {
	return fmt.Sprintf(`%s has the %s "%s"`, f.Commit.Short(), f.Role(), f.Pair)
}

func (j *Judgement) describe(other Other) string {
	subject := fmt.Sprintf(`%s by "%s"`, other.ID.Short(), other.Author.Escaped())
	original := other.Original.Short()
	place := "upstream"
	if published := j.history.Published[other.ID]; published.Place != "" {
		place = "on " + Escape(string(published.Place))
	}
	switch other.Whose {
	case PushedOutside:
		return subject + " was pushed to the branch by a person during this run"
	case CopiedOutside:
		return subject + " copies " + original + ", which a person pushed to the branch during this run"
	case DroppedOutside:
		return subject + " was pushed to the branch by a person during this run, and this push would drop it"
	case BorrowedCommit:
		return subject + " was on this run's base, and no longer is"
	case CopiedWithdrawn:
		return subject + " copies " + original + ", which was on this run's base and no longer is"
	case ChangedCopy:
		return subject + " copies " + original + ", but changes it; that change is not its author's work"
	case PublishedCommit:
		return subject + " is " + place + ", and in none of this run's sources"
	case CopiedPublished:
		return subject + " copies " + original + ", which is " + place + ", and in none of this run's sources"
	case PushedByBot:
		return subject + " comes from a bot's push to the branch, and has a name that is not that bot's"
	default:
		return subject + " is a second copy of " + original + ", which may be in a history only once"
	}
}

// Lines writes the refusal as a sandbox sees it, under a label such as its code.
func (r *Refusal) Lines(label string) []string {
	const maxDetails = 20 // an agent reads all of this
	details := r.Details
	if len(details) == 0 {
		details = []string{r.Reason}
	}
	var lines []string
	for _, detail := range details[:min(len(details), maxDetails)] {
		lines = append(lines, "gitdoor: "+label+": "+detail)
	}
	if len(details) > maxDetails {
		lines = append(lines, fmt.Sprintf("gitdoor: %s: and %d more", label, len(details)-maxDetails))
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
