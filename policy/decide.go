package policy

import (
	"cmp"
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
	warning.Hints = []string{"this is recorded in the audit log, and is rewritten before a pull request opens"}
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

// plainGitHint mends the findings without gitdoor-sandbox. It never resets the
// author of a carried commit, which is a colleague's.
func (j *Judgement) plainGitHint() string {
	has := func(field Field) bool {
		return slices.ContainsFunc(j.Findings, func(f Finding) bool { return f.Field == field })
	}
	amend := "git commit --amend --allow-empty --no-edit"
	if has(Trailer) {
		amend = "git log -1 --format=%B | grep -iv co-authored-by | git commit --amend --allow-empty -F -"
	}
	if has(Author) {
		amend += " --reset-author"
	}
	first := slices.IndexFunc(j.Judged, func(c *Commit) bool { return c.ID == j.Findings[0].Commit })
	from := j.Judged[first].ID.Short() + "^"
	if len(j.Judged[first].Parents) == 0 {
		from = "--root"
	}
	switch later := j.Judged[first:]; {
	case len(later) == 1:
		return "or with plain git: `" + amend + "`"
	case slices.ContainsFunc(later, func(c *Commit) bool { return j.carries[c.ID] != nil || len(c.Parents) > 1 }):
		return "or with plain git: `git rebase -i --rebase-merges " + from + "`, and at each commit above, `" + amend + "`"
	default:
		return "or with plain git: `git rebase --exec '" + amend + "' " + from + "`"
	}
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
	default:
		return subject + " is a second copy of " + o.Original.Short() + ", which was on the branch when the run began"
	}
}

// waysOut names the command that takes a colleague's work out of the push.
func (j *Judgement) waysOut(branch, base Branch) []string {
	const newRun = "or ask the bot for a new run, whose start state includes what is on the branch now"
	rebase := func(onto Branch, after oid.ID) string {
		return fmt.Sprintf("`git fetch origin %s && git rebase --onto FETCH_HEAD %s`", onto.Quoted(), after.Short())
	}
	last := slices.MinFunc(j.Others, func(a, b Other) int { return cmp.Compare(a.Whose, b.Whose) })
	for _, other := range j.Others {
		if other.Whose == last.Whose {
			last = other
		}
	}
	var way string
	switch merge := j.mergeThatBrought(); {
	case last.Whose == DroppedOutside:
		way = "keep their work: `git pull --no-rebase --no-edit origin " + branch.Quoted() + "`, then push again"
	case last.Whose == PushedOutside && j.history.Settled == nil:
		return []string{"start a new run, whose start state includes the commit"}
	case merge != nil:
		way = fmt.Sprintf("undo the merge: `git rebase --onto %[1]s^ %[1]s`, then push with --force-with-lease", merge.ID.Short())
	case last.Whose == BorrowedCommit:
		way = "move your commits onto the base: " + rebase(base, last.ID) + ", then push with --force-with-lease"
	case last.Whose == SecondCopy:
		way = fmt.Sprintf("drop the copy: `git rebase --onto %[1]s^ %[1]s`, then push with --force-with-lease", last.ID.Short())
	default:
		way = "put your later commits on the branch as it is: " + rebase(branch, last.ID) + ", then push again"
	}
	return []string{way, newRun}
}

// mergeThatBrought returns the merge on the tip's first-parent line through
// which the others' commits came in, or nil if they lie on that line.
func (j *Judgement) mergeThatBrought() *Commit {
	unwanted, copied := Set{}, Set{}
	for _, other := range j.Others {
		if other.Whose == SecondCopy && j.history.Present[other.Original] {
			copied[other.Original] = true // the rebase was meant, and the original came back
		} else {
			unwanted[other.ID] = true
		}
	}
	if from := slices.IndexFunc(j.rule.Start.Commits, func(o Original) bool { return copied[o.ID] }); from >= 0 {
		for _, o := range j.rule.Start.Commits[from:] {
			unwanted[o.ID] = true
		}
	}
	commits, brings := map[oid.ID]*Commit{}, Set{}
	reaches := func(id oid.ID) bool { return unwanted[id] || brings[id] }
	var c *Commit
	for _, c = range j.history.Commits {
		commits[c.ID], brings[c.ID] = c, slices.ContainsFunc(c.Parents, reaches)
	}
	for c != nil && brings[c.ID] && reaches(c.Parents[0]) {
		c = commits[c.Parents[0]]
	}
	if c == nil || !brings[c.ID] || unwanted[c.ID] {
		return nil
	}
	return c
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
