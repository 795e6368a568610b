package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// An agent runs a hint as it stands. So none may lose the run's work, or make a
// colleague's commit the run's.

// plainGitHint mends the findings without gitdoor-sandbox.
func (j *Judgement) plainGitHint() string {
	has := func(field Field) bool {
		return slices.ContainsFunc(j.Findings, func(f Finding) bool { return f.Field == field })
	}
	amend := "git commit --amend --allow-empty --no-edit"
	if has(Trailer) {
		amend = `git log -1 --format=%B | grep -aEiv "^[^a-z]*co[^a-z]*authored[^a-z]*by[^a-z]*:" | git commit --amend --allow-empty -F -`
	}
	if has(Author) {
		amend += " --reset-author"
	}
	later := j.Judged[slices.IndexFunc(j.Judged, func(c *Commit) bool { return c.ID == j.Findings[0].Commit }):]
	from := later[0].ID.Short() + "^"
	if len(later[0].Parents) == 0 {
		from = "--root"
	}
	// The author and the co-authors of a carried commit are not the run's to reset.
	carries := slices.ContainsFunc(later, func(c *Commit) bool { return j.carries[c.ID] != nil })
	switch {
	case carries && (has(Author) || has(Trailer)) || len(later) > 1 && slices.ContainsFunc(later, isMerge):
		return "or with plain git: `git rebase -i --rebase-merges " + from + "`, and amend only the commits above: " +
			"with --reset-author for an author, and by deleting the line for a co-author"
	case len(later) == 1:
		return "or with plain git: `" + amend + "`"
	default:
		return "or with plain git: `git rebase --exec '" + amend + "' " + from + "`"
	}
}

func isMerge(c *Commit) bool { return len(c.Parents) > 1 }

// waysOut names the command that takes a colleague's work out of the push.
func (j *Judgement) waysOut(branch, base Branch) []string {
	const forced = ", then push with --force-with-lease"
	whose := slices.MinFunc(j.Others, func(a, b Other) int { return cmp.Compare(a.Whose, b.Whose) }).Whose
	alike, last := map[oid.ID]*Commit{}, &Commit{}
	for _, other := range j.Others {
		if other.Whose == whose {
			alike[other.ID], last = other.Commit, other.Commit
		}
	}
	// Later merges stay merges: flattened, they would copy what they brought.
	takeOut := func(first, last *Commit) string {
		return fmt.Sprintf("`git rebase --rebase-merges --onto %s^ %s`%s", first.ID.Short(), last.ID.Short(), forced)
	}
	var way string
	switch merge := j.mergeThatBrought(); {
	case whose == PushedOutside && j.history.Settled == nil:
		return j.waysOutOfARewrite()
	case whose == DroppedOutside && len(j.Carried) == 0:
		way = "keep their work: `git pull --no-rebase --no-edit origin " + branch.Quoted() + "`, then push again"
	case whose <= DroppedOutside:
		way = "put your later commits on the branch as it is: `" + j.replayOnto(branch) + "`, then push again"
	case merge != nil:
		way = "undo the merge: " + takeOut(merge, merge)
	case whose == BorrowedCommit:
		way = fmt.Sprintf("move your commits onto the base: `git fetch origin %s && git rebase --onto FETCH_HEAD %s`%s", base.Quoted(), last.ID.Short(), forced)
	default:
		first := last
		for len(first.Parents) == 1 && alike[first.Parents[0]] != nil {
			first = alike[first.Parents[0]]
		}
		way = "drop the copy: " + takeOut(first, last)
	}
	return []string{way, "or ask the bot for a new run, whose start state includes what is on the branch now"}
}

func (j *Judgement) waysOutOfARewrite() []string {
	theirs := Set{}
	for _, other := range j.Others {
		theirs[other.ID] = true
	}
	if !slices.ContainsFunc(j.Findings, func(f Finding) bool { return !theirs[f.Commit] }) {
		return []string{"start a new run, whose start state includes the commit"}
	}
	return []string{"the run's own commits need the rewrite too, and until then nobody can start a new run here: " +
		"have the person take their commit off the branch, call the rewrite, and have them push it again"}
}

// replayOnto picks onto the branch upstream each of the run's commits that it lacks.
func (j *Judgement) replayOnto(branch Branch) string {
	type work struct{ fingerprint, patch Digest }
	there, theirs := map[work]bool{}, Set{}
	for _, c := range j.history.Upstream {
		there[work{c.fingerprint, c.Patch}] = true
	}
	for _, other := range j.Others {
		theirs[other.ID] = true
	}
	command, pick := "git fetch origin "+branch.Quoted()+" && git reset --keep FETCH_HEAD", " && git cherry-pick --keep-redundant-commits"
	for _, c := range j.Judged {
		if !theirs[c.ID] && !isMerge(c) && j.carries[c.ID] == nil && !there[work{c.fingerprint, c.Patch}] {
			command, pick = command+pick+" "+c.ID.Short(), ""
		}
	}
	return command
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
