package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Decide gives the verdict under the modes. Unless that is Accepted it also
// says why, in words for an agent: what is wrong, in which commit, and the
// command that mends it.
func (j *Judgement) Decide(modes Modes) (Verdict, *Refusal) {
	if refusal := j.Unmendable(); refusal != nil {
		return Refused, refusal
	}
	for _, field := range Fields() {
		first := slices.IndexFunc(j.Findings, func(f Finding) bool { return f.Field == field })
		if first >= 0 && modes.Rejects(field) {
			refusal := j.explainFindings(j.Findings, first)
			refusal.Hints = j.namesHints()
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

const malformedHint = "make that commit again with stock git, and with i18n.commitEncoding set to UTF-8, " +
	"as by rewording it"

// Unmendable returns the refusal that holds in every mode, and that [Judgement.Mend] cannot lift, or nil.
func (j *Judgement) Unmendable() *Refusal {
	refusal := &Refusal{}
	switch {
	case len(j.Others)+len(j.History.Lost) > 0:
		refusal.Code = OthersCommit
		refusal.Hints = j.waysOut()
		for _, other := range j.Others {
			refusal.Details = append(refusal.Details, other.describe())
		}
		for _, lost := range j.History.Lost {
			refusal.Details = append(refusal.Details, describeLoss(lost))
		}
	case len(j.Malformed) > 0:
		refusal.Code = MalformedCommit
		refusal.Hints = []string{malformedHint}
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

func (f Facts) byWhom() string { return fmt.Sprintf(`%s by "%s"`, f.ID.Short(), f.Author.Escaped()) }

func describeLoss(lost Facts) string {
	if lost.PastTheDoor || lost.Match != nil && lost.Match.PastTheDoor {
		return lost.byWhom() + " was pushed to the branch by a person, and this push would drop it"
	}
	return lost.byWhom() + " is on the branch, and this push would drop it"
}

func (o Other) describe() string {
	subject := o.byWhom()
	if o.Whose == Unproven {
		return subject + " names someone else and is older than this run, so the run did not make it"
	}
	origin := o.Origin
	if o.Standing == Unpublished {
		origin = o.Match.Origin
		original := o.Match.Original.ID.Short()
		switch o.Whose {
		case ChangedCopy:
			return subject + " copies " + original + ", but changes it; that change is not its author's work"
		case ConflictedCopy:
			return subject + " copies " + original + ", but changes it, through a conflict"
		case SecondCopy:
			if o.Match.Held {
				return subject + " holds lines of " + original + ", which must stay its author's"
			}
			return subject + " is a second copy of " + original + ", which may be in a history only once"
		}
		subject += " copies " + original + ", which"
	}
	return subject + " " + origin.describe()
}

func (o Origin) describe() string {
	switch {
	case o.Standing == Withdrawn:
		return "was on this run's base and no longer is"
	case o.Standing == Unvouched:
		return "was pushed to the branch past the door, and was not kept"
	case o.Standing == Forged:
		return "comes from a bot's push to the branch, and has a name that is not that bot's"
	case o.Standing == Unrewritten:
		return "comes through a source with a foreign identity: run " + o.RecordedBy + " pushed it there"
	case o.Place != "":
		return "is on " + Escape(string(o.Place)) + ", and in none of this run's sources"
	}
	return "was published, and is in none of this run's sources"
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
