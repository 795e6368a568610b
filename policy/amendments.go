package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// A rebase makes a merge anew or leaves it out, and a hint may drop a copy. Either
// loses the commit's amendment: what it holds beyond what git would have put there.
// So the hint first has git see such a commit E as two, with `git replace`:
//
//	o───E───o      o───plain───E───o
//
// plain is the merge or the cherry-pick as git makes it. E is now an ordinary commit
// of the run's, which holds the amendment alone, and is rebased like any other.
// A commit that turns out to have no amendment stays as it is.

// amendmentFunctions are for the shell. None touches a branch, the index or the work tree.
const amendmentFunctions = `retree() { (echo tree $2 && git cat-file commit $1 | tail -n +2) | ` +
	`git hash-object -t commit -w --stdin; }; ` +
	`merged() { a=$1; shift; for b; do ` +
	`t=$(git merge-tree --write-tree --allow-unrelated-histories $a $b | head -n 1) && ` +
	`a=$(git commit-tree -m Merge -p $a -p $b $t) || return; done; echo $t; }; ` +
	`apart() { plain=$(retree $1 $2) && if [ $plain != $(git rev-parse $1) ]; then ` +
	`git replace -f $1 $(git commit-tree -m "Follow up on $1" -p $plain "$1^{tree}"); fi; }; `

// lastPlain is where the shell has the plain commit of the last amendment in a list.
const lastPlain = "$plain"

// ifItStops is for a hint that takes out the very commit that was amended.
const ifItStops = `; a conflict in "Follow up on ..." is your own change to it: keep what you still need, and continue`

// amendment is a commit that may have one.
type amendment struct {
	id        oid.ID
	originals []oid.ID // the sandbox may never have had them
	plainTree string   // for the shell
}

func mergeAmendment(merge *Commit) amendment {
	return amendment{id: merge.ID, plainTree: "$(merged " + shortIDs(merge.Parents) + ")"}
}

func mergeAmendments(merges []*Commit) []amendment {
	var amendments []amendment
	for _, merge := range merges {
		amendments = append(amendments, mergeAmendment(merge))
	}
	return amendments
}

// copyAmendment is all that a series of copies adds to its originals. Only the first may be a merge.
func copyAmendment(series []Other) amendment {
	a := amendment{id: series[len(series)-1].ID}
	a.plainTree = fmt.Sprintf(`$(git rev-parse "%s^{tree}")`, parentOf(series[0].Commit))
	for _, copied := range series {
		if isMerge(copied.Commit) {
			a.plainTree = mergeAmendment(copied.Commit).plainTree
			continue
		}
		// With the original's parents and the tree so far, a merge with the original is a cherry-pick of it.
		a.plainTree = fmt.Sprintf("$(merged $(retree %s %s) %[1]s)", copied.Original.Short(), a.plainTree)
		a.originals = append(a.originals, copied.Original)
	}
	return a
}

// parentOf names a commit's first parent in a way that `git replace` does not change.
func parentOf(c *Commit) string {
	if len(c.Parents) == 0 {
		return c.ID.Short() + "^"
	}
	return c.Parents[0].Short()
}

func shortIDs(ids []oid.ID) string {
	var words []string
	for _, id := range ids {
		words = append(words, id.Short())
	}
	return strings.Join(words, " ")
}

// settingApart returns the command, after the steps that set the amendments apart.
// It suits an interactive rebase, which needs them apart after its command has ended.
func settingApart(amendments []amendment, command string) string {
	if len(amendments) == 0 {
		return command
	}
	var steps []string
	for _, a := range amendments {
		for _, original := range a.originals {
			steps = append(steps, "git fetch -q origin "+original.String())
		}
		steps = append(steps, "apart "+a.id.Short()+" "+a.plainTree)
	}
	return "(" + amendmentFunctions + strings.Join(steps, " && ") + " && " + command + ")"
}

// keeping is settingApart, and removes the replacements once the command has succeeded.
func keeping(amendments []amendment, command string) string {
	if len(amendments) == 0 {
		return command
	}
	var ids []oid.ID
	for _, a := range amendments {
		ids = append(ids, a.id)
	}
	return settingApart(amendments, command+" && { git replace -d "+shortIDs(ids)+" >/dev/null 2>&1; true; }")
}

// KeepMerges returns a command that rebases, changed to keep the amendments of these merges.
func KeepMerges(merges []*Commit, command string) string {
	return keeping(mergeAmendments(merges), command)
}

// RebaseCommand returns the command that moves what is above a revision onto a branch
// of upstream's, and keeps the amendments of these merges. The revision is for the shell.
func RebaseCommand(onto Branch, revision string, merges []*Commit) string {
	rebase := fmt.Sprintf("git fetch origin %s && git rebase --onto FETCH_HEAD %s", onto.Quoted(), revision)
	return KeepMerges(merges, rebase)
}

// DropCommand returns the command that takes one commit out, and keeps the amendments
// of the merges above it. If the commit is a copy, it keeps what that adds to its original.
func DropCommand(c *Commit, original oid.ID, merges []*Commit) string {
	var own []amendment
	if !original.IsZero() {
		own = []amendment{copyAmendment([]Other{{Commit: c, Original: original}})}
	}
	return dropCommand(c, c, own, merges)
}

// dropCommand takes out a series of commits. own is empty, or else holds the series' amendment.
func dropCommand(first, last *Commit, own []amendment, merges []*Commit) string {
	end := last.ID.Short()
	if len(own) > 0 {
		end = lastPlain
	}
	// Later merges stay merges: flattened, they would copy what they brought.
	rebase := fmt.Sprintf("git rebase --rebase-merges --onto %s %s", parentOf(first), end)
	return keeping(slices.Concat(mergeAmendments(merges), own), rebase)
}

// isAmendedMerge reports whether the commit is a merge that the run may have amended.
func (j *Judgement) isAmendedMerge(c *Commit) bool {
	return j.history.AmendedMerges[c.ID] && j.history.Published[c.ID].Original.ID != c.ID
}

// isAmendedCopy reports whether the commit may hold more than the original, which is zero if it copies nothing.
func (j *Judgement) isAmendedCopy(c *Commit, original oid.ID) bool {
	if original.IsZero() {
		return false
	}
	_, differs := j.history.Differences[c.ID]
	_, inPull := j.history.Published[c.ID].Place.Pull() // the door reads no files of a fork
	started := j.rule.byID[original]
	return differs || inPull || j.history.AmendedMerges[c.ID] || started != nil && started.Patch != c.Patch
}

// amendedMergesAbove returns those that descend from one of the commits, which a rebase makes anew.
func (j *Judgement) amendedMergesAbove(ids ...oid.ID) []*Commit {
	return slices.DeleteFunc(descendants(j.history.Commits, ids), func(c *Commit) bool {
		return !j.history.AmendedMerges[c.ID]
	})
}

// descendants returns those of the commits that have one of ids as an ancestor. Parents come first in both.
func descendants(commits []*Commit, ids []oid.ID) []*Commit {
	reached := Set{}
	for _, id := range ids {
		reached[id] = true
	}
	var found []*Commit
	for _, c := range commits {
		if slices.ContainsFunc(c.Parents, func(parent oid.ID) bool { return reached[parent] }) {
			reached[c.ID] = true
			found = append(found, c)
		}
	}
	return found
}
