package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/shell"
	"github.com/gitdoor/gitdoor/oid"
)

// The reasons for which a push is refused for what it holds.
const (
	SecretFound   Code = "secret"
	ProtectedPath Code = "protected-path"
)

// SecretMode says what a push does about a secret.
type SecretMode string

// The values of policy.secrets. The door's own tokens and keys are refused in each.
const (
	RejectSecrets  SecretMode = "reject"
	ObserveSecrets SecretMode = "observe" // forward it, and only audit it
	IgnoreSecrets  SecretMode = "off"
)

// SecretFinding says where a secret is. It never holds the value.
type SecretFinding struct {
	Rule   string `json:"rule"`
	Commit oid.ID `json:"commit,omitzero"` // zero in a text that was sent through the API
	Place  Place  `json:"place"`
	Path   string `json:"path,omitempty"` // escaped
	Line   int    `json:"line,omitempty"` // from 1
	// Observed is set if this finding alone would not refuse the push.
	Observed bool `json:"observed,omitempty"`
}

// Place is what holds a secret.
type Place string

// The places.
const (
	InFile     Place = "file"
	InFileName Place = "file-name"
	InMessage  Place = "message"
	InHeader   Place = "header" // of a commit, such as its author
	InText     Place = "text"   // sent through the API
)

func (f SecretFinding) String() string {
	commit := f.Commit.Short()
	switch f.Place {
	case InFile:
		return fmt.Sprintf("%s has a secret (%s) at %s:%d", commit, f.Rule, f.Path, f.Line)
	case InFileName:
		return fmt.Sprintf("%s has a secret (%s) in the name of %s", commit, f.Rule, f.Path)
	case InText:
		return fmt.Sprintf("the text has a secret (%s) on line %d", f.Rule, f.Line)
	}
	return fmt.Sprintf("%s has a secret (%s) on line %d of its %s", commit, f.Rule, f.Line, f.Place)
}

// ExplainSecrets describes findings, of which there is at least one, or only those
// that refuse if any does. A refusal has no hints yet.
func ExplainSecrets(findings []SecretFinding) (why *Refusal, refuses bool) {
	refusing := slices.DeleteFunc(slices.Clone(findings), func(f SecretFinding) bool { return f.Observed })
	refuses = len(refusing) > 0
	if refuses {
		findings = refusing
	}
	why = &Refusal{Code: SecretFound}
	for _, finding := range findings {
		why.Details = append(why.Details, finding.String())
	}
	if refuses {
		why.Reason = why.Details[0] + "; it did not reach GitHub, but the sandbox has it: rotate it if it is real"
		return why, true
	}
	why.Reason = why.Details[0] + "; it was let through to GitHub: rotate it if it is real"
	why.Hints = []string{"this is in the audit log; tell the person who asked, so that they can rotate the secret"}
	return why, false
}

// Redo is the commits that must be made again: one, and all that are above it.
type Redo struct {
	Onto oid.ID // that commit's first parent; zero for a root
	// OnlyTip is set if there is none above it.
	OnlyTip bool
	// Squashable is set if all are the run's own work in one line, so that one commit can stand for them.
	Squashable bool
	// Merges are the merges above that one. The caller may take out those that git would make the same again.
	Merges []*Commit
}

// hint says how to make the commits again from the index.
func (r Redo) hint(keepMessage bool) string {
	const newMessage = "--allow-empty -m 'Describe the change'"
	edit := func(from string) string {
		rebase := settingApart(mergeAmendments(r.Merges), "git rebase -i --rebase-merges "+from)
		return "do that in each of those commits: `" + rebase + "`, with `edit` for them"
	}
	switch {
	case r.OnlyTip && keepMessage:
		return "then replace the commit: `git commit --amend --allow-empty --no-edit`"
	case r.OnlyTip:
		return "then replace the commit and its message: `git commit --amend " + newMessage + "`"
	case r.Onto.IsZero():
		return edit("--root")
	case r.Squashable:
		return fmt.Sprintf("then replace the commits with one: `git reset --soft %s && git commit %s`",
			r.Onto.Short(), newMessage)
	}
	return edit(r.Onto.Short())
}

// SecretHints says how to take secrets out of every commit that has one.
func SecretHints(findings []SecretFinding, redo Redo) []string {
	inCommit := func(f SecretFinding) bool { return f.Place == InMessage || f.Place == InHeader }
	return []string{
		"a commit on top that removes it is not enough, since GitHub would get the earlier commit too",
		"take it out of the file and `git add` that, or `git rm --cached` the file",
		redo.hint(!slices.ContainsFunc(findings, inCommit)),
		"if it is no real secret, put it together at run time, or ask the door's operator for policy.secret_exempt_paths",
	}
}

// ProtectedChange is a commit's change to a protected path.
type ProtectedChange struct {
	Commit oid.ID `json:"commit"`
	Path   string `json:"path"` // escaped
}

// ExplainProtected refuses changes to protected paths, of which there is at least one.
func ExplainProtected(changes []ProtectedChange, run string, redo Redo) *Refusal {
	const maxNamed = 20
	refusal := &Refusal{Code: ProtectedPath}
	var paths []string
	for _, change := range changes {
		refusal.Details = append(refusal.Details,
			fmt.Sprintf("%s changes %s, which this run may not change", change.Commit.Short(), change.Path))
		quoted := shell.Quote(":(top,literal)" + change.Path)
		if len(paths) < maxNamed && !slices.Contains(paths, quoted) {
			paths = append(paths, quoted)
		}
	}
	refusal.Reason = refusal.Details[0]
	refusal.Hints = []string{
		fmt.Sprintf("if the task needs this, ask the bot to grant allow_paths (POST /v1/runs/%s/grants), "+
			"then push again", run),
	}
	if !redo.Onto.IsZero() {
		unstage := fmt.Sprintf("or leave the change to a person, and take it out of the index: `git reset -q %s -- %s`",
			redo.Onto.Short(), strings.Join(paths, " "))
		refusal.Hints = append(refusal.Hints, unstage, redo.hint(true))
	}
	return refusal
}

// Unscanned is a file that the secret scan could not see into.
type Unscanned struct {
	Commit oid.ID     `json:"commit"`
	Path   string     `json:"path"` // escaped
	Reason SkipReason `json:"reason"`
}

// SkipReason says why a file is [Unscanned].
type SkipReason string

// The reasons.
const (
	TooLarge SkipReason = "size"   // it was not read
	Binary   SkipReason = "binary" // only the plain text in it was scanned
	InLFS    SkipReason = "lfs"    // only its pointer was scanned
)

// Own returns the judged commits that the run has made, parents first. It leaves out
// those that are someone else's as they are: GitHub has them, with all that they hold.
func (j *Judgement) Own() []*Commit {
	outside := idsOf(j.history.Outside)
	return slices.DeleteFunc(slices.Clone(j.Judged), func(c *Commit) bool {
		return j.rule.InStartState(c.ID) || outside[c.ID] || j.history.Published[c.ID].Original.ID == c.ID
	})
}

// RedoFrom describes a judged commit and those after it.
func (j *Judgement) RedoFrom(first oid.ID) Redo {
	commits := j.Judged[slices.IndexFunc(j.Judged, func(c *Commit) bool { return c.ID == first }):]
	redo := Redo{OnlyTip: len(commits) == 1, Squashable: true}
	if len(commits[0].Parents) > 0 {
		redo.Onto = commits[0].Parents[0]
	}
	below := redo.Onto
	for _, c := range commits {
		_, isPublished := j.history.Published[c.ID]
		if !slices.Equal(c.Parents, []oid.ID{below}) || isPublished || j.rule.MayCarry(c) {
			redo.Squashable = false
		}
		if isMerge(c) && c.ID != first {
			redo.Merges = append(redo.Merges, c)
		}
		below = c.ID
	}
	return redo
}
