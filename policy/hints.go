package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// An agent runs a hint as it stands. So none may lose the run's work, or make a
// colleague's commit the run's.

const thenForce = ", then push with --force-with-lease"

// PlainGitHint mends the findings, of which there is at least one, without gitdoor-sandbox.
func (j *Judgement) PlainGitHint() string {
	foreignAuthor := slices.ContainsFunc(j.Findings, func(f Finding) bool { return f.Field == Author })
	trailers := j.foreignTrailerPattern()
	amend := "git commit --amend --allow-empty --no-edit"
	if trailers != "" {
		amend = `git log -1 --format=%B | grep -aEiv "` + trailers + `" | git commit --amend --allow-empty -F -`
	}
	if foreignAuthor {
		amend += " --reset-author"
	}
	first := slices.IndexFunc(j.Judged, func(c *Commit) bool { return c.ID == j.Findings[0].Commit })
	later := j.Judged[first:]
	from := later[0].ID.Short() + "^"
	if len(later[0].Parents) == 0 {
		from = "--root"
	}
	// Amending every commit would take other people's names off theirs.
	isOthers := func(c *Commit) bool { return j.carries[c.ID] != nil || j.rule.InStartState(c.ID) }
	wouldTakeNames := (foreignAuthor || trailers != "") && slices.ContainsFunc(later, isOthers)
	switch {
	case wouldTakeNames || len(later) > 1 && slices.ContainsFunc(later, isMerge):
		merges := mergeAmendments(j.amendedMergesAbove(j.Offenders()...))
		rebase := settingApart(merges, "git rebase -i --rebase-merges "+from)
		return "or with plain git: `" + rebase + "`, and amend only the commits above: " +
			"with --reset-author for an author, and by deleting the line for a trailer"
	case len(later) == 1:
		return "or with plain git: `" + amend + "`"
	default:
		return "or with plain git: `git rebase --exec '" + amend + "' " + from + "`"
	}
}

// foreignTrailerPattern returns grep's pattern for the keys that have findings, or "".
func (j *Judgement) foreignTrailerPattern() string {
	const gap = "[^a-z]*"
	var patterns []string
	for _, finding := range j.Findings {
		key := cmp.Or(finding.Key, CoAuthoredBy)
		pattern := "^" + gap + strings.ReplaceAll(strings.ToLower(string(key)), "-", gap) + gap + ":"
		if finding.Field == Trailer && !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return strings.Join(patterns, "|")
}

func isMerge(c *Commit) bool { return len(c.Parents) > 1 }

// waysOut names the command that takes someone else's work out of the push, and
// what the bot can do to let it in. With several kinds of fault it deals with one.
func (j *Judgement) waysOut(branch, base Branch) []string {
	// The other ways out drop a copy, so what the run has put into one is saved first.
	for _, other := range slices.Backward(j.Others) {
		if !other.Original.IsZero() && j.history.Differences[other.ID].Additions {
			return []string{j.splitHint(other)}
		}
	}
	whose := slices.MinFunc(j.Others, func(a, b Other) int { return cmp.Compare(a.Whose, b.Whose) }).Whose
	alike := slices.DeleteFunc(slices.Clone(j.Others), func(other Other) bool { return other.Whose != whose })
	const newRun = "or ask the bot for a new run, whose start state includes what is on the branch now"
	var ways []string
	switch whose {
	case PushedOutside, CopiedOutside, DroppedOutside:
		ways = []string{j.keepTheirWork(whose, branch), newRun}
		if whose == PushedOutside && j.history.Settled == nil {
			ways = j.waysOutOfARewrite()
		}
		if j.history.PusherUnknown {
			ways = append(ways, "GitHub has not yet said who pushed it, so a retry in a minute may help")
		}
	case ChangedCopy:
		ways = j.waysOutOfAChange(alike[0], branch)
	case PublishedCommit, CopiedPublished:
		ways = []string{j.takeOut(alike), j.grantHint(alike)}
	case PushedByBot:
		ways = []string{
			j.takeOut(alike),
			"if that gives a conflict in someone else's commit, have a person take it off the branch instead",
		}
	case BorrowedCommit:
		ways = []string{j.takeOut(alike)}
		if j.mergeThatBrought() == nil {
			ways[0] = j.moveOnto(base, alike[len(alike)-1].ID)
		}
	default:
		ways = []string{j.takeOut(alike)}
	}
	return ways
}

// moveOnto rebases what is above a commit onto the base.
func (j *Judgement) moveOnto(base Branch, from oid.ID) string {
	beneath := j.ancestors(from)
	merges := slices.DeleteFunc(slices.Clone(j.history.Commits), func(c *Commit) bool {
		return beneath[c.ID] || !j.isAmendedMerge(c)
	})
	return "move your commits onto the base: `" + RebaseCommand(base, from.Short(), merges) + "`" + thenForce
}

func (j *Judgement) keepTheirWork(whose Whose, branch Branch) string {
	// After a rebase, a plain pull would bring the originals of the copies back.
	if whose == DroppedOutside && len(j.Carried) == 0 {
		return "keep their work: `git pull --no-rebase --no-edit origin " + branch.Quoted() + "`, then push again"
	}
	return j.replayOnto(branch)
}

func (j *Judgement) waysOutOfARewrite() []string {
	theirs := j.otherIDs()
	if !slices.ContainsFunc(j.Findings, func(f Finding) bool { return !theirs[f.Commit] }) {
		return []string{"start a new run, whose start state includes the commit"}
	}
	return []string{"the run's own commits need the rewrite too, and until then nobody can start a new run here: " +
		"have the person take their commit off the branch, call the rewrite, and have them push it again"}
}

func (j *Judgement) otherIDs() Set {
	ids := Set{}
	for _, other := range j.Others {
		ids[other.ID] = true
	}
	return ids
}

// takeOut undoes the merge that brought the commits in, or else drops the last series of them.
func (j *Judgement) takeOut(alike []Other) string {
	if merge := j.mergeThatBrought(); merge != nil && !j.bringsWorkToKeep(merge) {
		var own []amendment
		if j.isAmendedMerge(merge) {
			own = []amendment{mergeAmendment(merge)}
		}
		return "undo the merge: " + j.drop(merge, merge, own)
	}
	series := j.lastSeries(alike)
	first := series[0]
	last := series[len(series)-1]
	if last.Original.IsZero() {
		return "drop the commit: " + j.drop(first.Commit, last.Commit, nil)
	}
	var own []amendment
	if j.isAmendedCopy(last.Commit, last.Original) {
		own = []amendment{copyAmendment(series)}
	}
	return "drop the copy: " + j.drop(first.Commit, last.Commit, own)
}

func (j *Judgement) drop(first, last *Commit, own []amendment) string {
	hint := "`" + dropCommand(first, last, own, j.amendedMergesAbove(last.ID)) + "`" + thenForce
	if len(own) > 0 {
		hint += ifItStops
	}
	return hint
}

// lastSeries returns the last of the commits and those straight beneath it, parents
// first. Either all of them are copies that may be amended, or none is.
func (j *Judgement) lastSeries(alike []Other) []Other {
	const maxAmended = 50 // the hint names the original of each
	first := alike[len(alike)-1]
	amended := j.isAmendedCopy(first.Commit, first.Original)
	byID := map[oid.ID]Other{}
	for _, other := range alike {
		if j.isAmendedCopy(other.Commit, other.Original) == amended {
			byID[other.ID] = other
		}
	}
	series := []Other{first}
	for len(first.Parents) == 1 && (!amended || len(series) < maxAmended) {
		parent, found := byID[first.Parents[0]]
		if !found {
			break
		}
		first = parent
		series = append(series, first)
	}
	slices.Reverse(series)
	return series
}

// amendedCopies returns those of the others' commits that are copies, and may be amended.
func (j *Judgement) amendedCopies() Set {
	copies := Set{}
	for _, other := range j.Others {
		if j.isAmendedCopy(other.Commit, other.Original) {
			copies[other.ID] = true
		}
	}
	return copies
}

// bringsWorkToKeep reports whether undoing the merge would lose a commit or an amendment
// of the run's, or a commit that a person has pushed to its branch.
func (j *Judgement) bringsWorkToKeep(merge *Commit) bool {
	merged := j.ancestors(merge.Parents[1:]...)
	before := j.ancestors(merge.Parents[0])
	staying := map[Work]bool{}
	for _, c := range j.history.Commits {
		if before[c.ID] || !merged[c.ID] {
			staying[c.work] = true
		}
	}
	theirs := j.otherIDs()
	amended := j.amendedCopies()
	return slices.ContainsFunc(j.history.Commits, func(c *Commit) bool {
		if before[c.ID] || !merged[c.ID] || j.history.OnOtherBranch[c.ID] {
			return false
		}
		return amended[c.ID] || j.isAmendedMerge(c) || !staying[c.work] && !isMerge(c) && !theirs[c.ID]
	})
}

// ancestors returns the tips, and what they reach of the history's commits.
func (j *Judgement) ancestors(tips ...oid.ID) Set {
	reached := Set{}
	for _, tip := range tips {
		reached[tip] = true
	}
	for _, c := range slices.Backward(j.history.Commits) {
		if !reached[c.ID] {
			continue
		}
		for _, parent := range c.Parents {
			reached[parent] = true
		}
	}
	return reached
}

// grantHint gives the call with which the bot lets these commits in.
func (j *Judgement) grantHint(alike []Other) string {
	const maxListed = 10
	var sources, carry []string
	for _, other := range alike {
		published := j.history.Published[other.ID]
		if other.Whose == PublishedCommit && published.Place != "" {
			sources = append(sources, fmt.Sprintf("%q", published.Place))
		} else {
			carry = append(carry, fmt.Sprintf("%q", published.Original.ID))
		}
	}
	field := "carry"
	values := carry
	if len(sources) > 0 {
		slices.Sort(sources)
		field = "sources"
		values = slices.Compact(sources)
	}
	return fmt.Sprintf(`or keep it as its author's: have the bot call POST /v1/runs/%s/grants with {"%s": [%s]}, `+
		"then push again", cmp.Or(j.rule.Run, "ID"), field, strings.Join(values[:min(len(values), maxListed)], ", "))
}

// waysOutOfAChange deals with a copy that differs from its original, and adds nothing to it.
func (j *Judgement) waysOutOfAChange(changed Other, branch Branch) []string {
	inStartState := j.rule.InStartState(changed.Original)
	difference := j.history.Differences[changed.ID]
	mayResolveConflicts := inStartState && !j.rule.SamePatch
	conflicts := difference.OwnConflicts || difference.UpstreamConflicts && !mayResolveConflicts
	switch {
	case !conflicts:
		steps := []string{
			"git reset --keep " + changed.ID.Short(),
			"git commit --amend --allow-empty -C " + changed.Original.Short(),
		}
		return []string{"give the copy its original's message again: " + j.replaceCopy(steps, changed)}
	case j.wasOnBranch(changed.Original) && j.history.Settled != nil:
		return []string{j.replayOnto(branch), "to bring the base's commits in, merge it instead of rebasing"}
	case !inStartState && !difference.OwnConflicts && !j.rule.SamePatch:
		return []string{j.takeOut([]Other{changed}), j.grantHint([]Other{changed})}
	}
	return []string{j.takeOut([]Other{changed})}
}

// commitAsItStands ends a merge or a cherry-pick that -X could not settle, as over a deleted file.
// To stop there would leave the branch without the run's later commits.
const commitAsItStands = "git diff -z --name-only --no-relative --diff-filter=U | " +
	"git -C ./$(git rev-parse --show-cdup) update-index -z --remove --stdin && " +
	"git commit --allow-empty --no-edit --cleanup=strip"

// splitHint makes a faithful copy again, and puts what differs into a commit of the run's own.
func (j *Judgement) splitHint(changed Other) string {
	copied := changed.ID.Short()
	original := changed.Original.Short()
	difference := j.history.Differences[changed.ID]
	remake := "git cherry-pick --keep-redundant-commits -X theirs " + original
	if isMerge(changed.Commit) {
		remake = "git merge --no-ff --no-edit -X theirs " + copied + "^@"
	}
	if isMerge(changed.Commit) || difference.UpstreamConflicts || difference.OwnConflicts {
		remake = "{ " + remake + " || { " + commitAsItStands + "; }; }"
	}
	steps := []string{"git reset --keep " + copied + "^", remake}
	if difference.SameParents {
		steps = []string{"git reset --keep " + original}
	}
	steps = append(steps,
		"git read-tree -m -u HEAD "+copied,
		"git commit --allow-empty -m 'Follow up on "+original+"'")
	return "commit your change as your own: " + j.replaceCopy(steps, changed)
}

// replaceCopy completes the steps that make a copy anew from its original. The
// sandbox may never have had that, and the later commits must be put back.
func (j *Judgement) replaceCopy(steps []string, replaced Other) string {
	steps = slices.Insert(steps, 0, "git fetch origin "+replaced.Original.String())
	if tip := j.Judged[len(j.Judged)-1]; tip.ID != replaced.ID {
		steps = append(steps,
			"git reset --keep "+tip.ID.Short(),
			"git rebase --rebase-merges --onto ORIG_HEAD "+replaced.ID.Short())
	}
	return "`" + KeepMerges(j.amendedMergesAbove(replaced.ID), strings.Join(steps, " && ")) + "`" + thenForce
}

// replayOnto picks onto the branch upstream each of the run's commits and amendments that it lacks.
func (j *Judgement) replayOnto(branch Branch) string {
	upstream := map[printAndPatch]bool{}
	for _, c := range j.history.Upstream {
		upstream[printAndPatch{c.forms[0].fingerprint, c.Patch}] = true
	}
	onBranch := idsOf(slices.Concat(j.history.Upstream, j.history.Outside))
	theirs := j.otherIDs()
	originals := j.originalsLeftOut()
	var picks []string
	var amendments []amendment
	pickAmendment := func(a amendment) {
		amendments = append(amendments, a)
		picks = append(picks, "$(git replace -l "+a.id.String()+")") // which is nothing if it has none
	}
	for _, c := range j.Judged {
		original := originals[c.ID]
		switch {
		case j.rule.InStartState(c.ID):
		case isMerge(c):
			if j.isAmendedMerge(c) && !onBranch[c.ID] {
				pickAmendment(mergeAmendment(c))
			}
		case upstream[printAndPatch{c.forms[0].fingerprint, c.Patch}]:
		case j.isAmendedCopy(c, original):
			pickAmendment(copyAmendment([]Other{{Commit: c, Original: original}}))
		case !theirs[c.ID] && original.IsZero():
			picks = append(picks, c.ID.Short())
		}
	}
	const cherryPick = "git cherry-pick --keep-redundant-commits"
	command := "git fetch origin " + branch.Quoted() + " && git reset --keep FETCH_HEAD"
	then := ", then push again"
	switch {
	case len(amendments) > 0:
		command += " && echo " + strings.Join(picks, " ") + " | xargs -r " + cherryPick
		then += ifItStops
	case len(picks) > 0:
		command += " && " + cherryPick + " " + strings.Join(picks, " ")
	}
	return "put your later commits on the branch as it is: `" + keeping(amendments, command) + "`" + then
}

// originalsLeftOut returns the original of each copy that a replay does not pick.
func (j *Judgement) originalsLeftOut() map[oid.ID]oid.ID {
	originals := map[oid.ID]oid.ID{}
	for id, original := range j.carries {
		if j.wasOnBranch(original.ID) {
			originals[id] = original.ID
		}
	}
	for _, other := range j.Others {
		originals[other.ID] = other.Original
	}
	return originals
}

// wasOnBranch reports whether the original is a start commit or a kept one.
func (j *Judgement) wasOnBranch(original oid.ID) bool {
	granted := slices.ContainsFunc(j.rule.Start.Carry, func(o Original) bool { return o.ID == original })
	return j.rule.InStartState(original) && !granted
}

// mergeThatBrought returns the merge on the tip's first-parent line through
// which the others' commits came in, or nil if they lie on that line.
func (j *Judgement) mergeThatBrought() *Commit {
	unwanted := j.unwanted()
	commits := map[oid.ID]*Commit{}
	brings := Set{} // the commits that have an unwanted ancestor
	reaches := func(id oid.ID) bool { return unwanted[id] || brings[id] }
	var c *Commit
	for _, c = range j.history.Commits {
		commits[c.ID] = c
		brings[c.ID] = slices.ContainsFunc(c.Parents, reaches)
	}
	for c != nil && brings[c.ID] && reaches(c.Parents[0]) {
		c = commits[c.Parents[0]]
	}
	if c == nil || !brings[c.ID] || unwanted[c.ID] {
		return nil
	}
	return c
}

// unwanted returns the commits to take out. Where a copy meets its original, the
// rebase was meant, so that is the original and the start state's commits after it.
func (j *Judgement) unwanted() Set {
	unwanted := Set{}
	cameBack := Set{}
	for _, other := range j.Others {
		if other.Whose == SecondCopy && j.history.Present[other.Original] {
			cameBack[other.Original] = true
		} else {
			unwanted[other.ID] = true
		}
	}
	onBranch := slices.Concat(j.rule.Start.Commits, j.rule.Start.Kept)
	if first := slices.IndexFunc(onBranch, func(o Original) bool { return cameBack[o.ID] }); first >= 0 {
		for _, original := range onBranch[first:] {
			unwanted[original.ID] = true
		}
	}
	return unwanted
}
