package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/oid"
)

// Branch is a branch's short name, such as "main".
type Branch string

// Ref is a ref's full name, such as "refs/heads/main".
type Ref string

const headsPrefix = "refs/heads/"

// Ref returns the branch's full name.
func (b Branch) Ref() Ref { return Ref(headsPrefix + b) }

// Branch returns the branch that the ref names, if it names one.
func (r Ref) Branch() (Branch, bool) {
	name, ok := strings.CutPrefix(string(r), headsPrefix)
	return Branch(name), ok
}

// Quoted returns the branch as one word of a shell command.
func (b Branch) Quoted() string { return ShellQuote(string(b)) }

// ParseBranch accepts a name that git and GitHub both take, and that no command
// could read as an option, an object id or another ref.
func ParseBranch(name string) (Branch, error) {
	if problem := branchNameProblem(name); problem != "" {
		return "", fmt.Errorf("%.80q is not a safe branch name: %s", name, problem)
	}
	return Branch(name), nil
}

// shellMetacharacters are those that git allows in a branch's name.
const shellMetacharacters = "!\"#$&'();<>`{|}"

// ParseNewBranch is ParseBranch for a branch that is yet to be made. Its name holds
// no shell metacharacter either, since a workflow may put it into a command unquoted.
func ParseNewBranch(name string) (Branch, error) {
	branch, err := ParseBranch(name)
	if err != nil {
		return "", err
	}
	if i := strings.IndexAny(name, shellMetacharacters); i >= 0 {
		return "", fmt.Errorf("%.80q is not a safe name for a new branch: a shell gives %q a meaning", name, name[i])
	}
	return branch, nil
}

// branchNameProblem says why a name is unsafe, or returns "".
func branchNameProblem(name string) string {
	parts := strings.Split(name, "/")
	badPart := func(part string) bool { return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") }
	_, err := oid.Parse(name)
	isObjectID := err == nil
	switch {
	case name == "":
		return "it is empty"
	case len(headsPrefix+name) > 255:
		return "its full name is over 255 bytes"
	case !utf8.ValidString(name) || Escape(name) != name || strings.ContainsAny(name, " ~^:?*["):
		return `it holds a blank, a character that does not print, or one of ~^:?*[\`
	case strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, "."):
		return `it holds ".." or "@{", or ends with a dot`
	case slices.ContainsFunc(parts, badPart):
		return `a part of it is empty, starts with a dot or ends with ".lock"`
	case name[0] == '-' || name[0] == '+':
		return "git would read it as an option or a forced push"
	case isObjectID:
		return "git would read it as an object id"
	case name == "@" || slices.Contains([]string{"HEAD", "FETCH_HEAD", "ORIG_HEAD", "MERGE_HEAD"}, name),
		len(parts) > 1 && slices.Contains([]string{"refs", "heads", "tags", "remotes"}, parts[0]):
		return "git would take it for another ref; give the short name, without refs/heads/"
	}
	return ""
}

// Update is one command of a push: move Ref from Old to New.
type Update struct {
	Ref Ref    `json:"ref"`
	Old oid.ID `json:"old"`
	New oid.ID `json:"new"`
}

// Guarded is the set of branches that no run may write.
type Guarded struct {
	Default   Branch
	Protected []string // patterns in which "*" stands for any characters
}

// Has reports whether the branch is guarded. Letter case is ignored, since
// "Main" and "main" are one file on many disks.
func (g Guarded) Has(branch Branch) bool {
	lower := strings.ToLower(string(branch))
	return strings.EqualFold(string(g.Default), lower) ||
		slices.ContainsFunc(g.Protected, func(p string) bool { return glob(strings.ToLower(p), lower) })
}

// RefRule says which refs a run may move. The zero value is that of a run that only reads.
type RefRule struct {
	Guarded   Guarded
	Branch    Branch // empty for a run that has no branch of its own
	MayDelete bool   // the run created the branch
	// Writable names all that the run's token may push, for a refusal to list. It may be empty if that is only Branch.
	Writable []string
}

// Check returns nil if the run may make the update. Its hints hold no command,
// since what is safe to run depends on the push's other refs.
func (r RefRule) Check(u Update) *Refusal {
	branch, isBranch := u.Ref.Branch()
	ref := Escape(string(u.Ref))
	name := Escape(string(branch))
	writable := strings.Join(r.Writable, ", ")
	if writable == "" && r.Branch != "" {
		writable = string(r.Branch.Ref())
	}
	useOwn := []string{"push work only to a branch of this run"}
	if u.New.IsZero() {
		useOwn = []string{"leave it, or ask a person to delete it"}
	}
	switch {
	case writable == "":
		return &Refusal{Code: ReadOnly, Reason: "this run may only read this repository",
			Hints: []string{"ask the bot for a run with write access to it"}}
	case strings.HasPrefix(ref, "refs/tags/"):
		return &Refusal{Code: RefNotAllowed, Reason: ref + " is a tag, and a run pushes only branches",
			Hints: []string{"leave the tag to a person"}}
	case isBranch && r.Guarded.Has(branch):
		reason := name + " is a protected branch"
		if branch == r.Guarded.Default {
			reason = name + " is the default branch"
		}
		if branch == r.Branch {
			useOwn = []string{"ask the bot for a new run on another branch"}
		}
		return &Refusal{Code: DefaultBranch, Reason: reason + "; changes reach it by pull request", Hints: useOwn}
	case r.Branch == "" || u.Ref != r.Branch.Ref():
		return &Refusal{Code: RefNotAllowed, Hints: useOwn,
			Reason: fmt.Sprintf("this run may push only %s, not %s", writable, ref)}
	case u.New.IsZero() && !r.MayDelete:
		return &Refusal{Code: RefNotAllowed, Hints: useOwn,
			Reason: "this run did not create " + name + ", so it may not delete it"}
	}
	return nil
}
