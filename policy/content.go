package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/lists"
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
	Rule   string   `json:"rule"`
	ID     SecretID `json:"id,omitempty"`    // empty if no grant lets it through
	Commit oid.ID   `json:"commit,omitzero"` // zero in a text that was sent through the API
	Place  Place    `json:"place"`
	Path   string   `json:"path,omitempty"` // escaped
	Line   int      `json:"line,omitempty"` // from 1
	// Observed is set if this finding alone would not refuse the push.
	Observed bool `json:"observed,omitempty"`
}

// Place is what holds a secret.
type Place string

// The places.
const (
	InFile      Place = "file"
	InFileName  Place = "file-name"
	InMessage   Place = "message"
	InHeader    Place = "header" // of a commit, such as its author
	InText      Place = "text"   // sent through the API
	InRefName   Place = "ref-name"
	InLFSObject Place = "lfs-object"
	InRequest   Place = "request" // such as a search
)

func (f SecretFinding) String() string {
	commit := f.Commit.Short()
	switch f.Place {
	case InFile:
		return fmt.Sprintf("%s has a secret (%s) at %s:%d", commit, f.label(), f.Path, f.Line)
	case InFileName:
		return fmt.Sprintf("%s has a secret (%s) in the name of %s", commit, f.label(), f.Path)
	case InText:
		return fmt.Sprintf("the text has a secret (%s) on line %d", f.label(), f.Line)
	case InLFSObject:
		return fmt.Sprintf("the LFS file has a secret (%s) on line %d", f.label(), f.Line)
	case InRefName:
		return fmt.Sprintf("the name of a branch or tag has a secret (%s)", f.label())
	case InRequest:
		return fmt.Sprintf("the request has a secret (%s)", f.label())
	}
	return fmt.Sprintf("%s has a secret (%s) on line %d of its %s", commit, f.label(), f.Line, f.Place)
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

// SecretHints says how to take secrets out of every commit that has one.
func (j *Judgement) SecretHints(findings []SecretFinding) []string {
	hints := j.SecretHintsWithoutFix(findings)
	hints[0] = withoutTool + hints[0]
	return append([]string{"take it out of each commit: " + j.RunFix()}, hints...)
}

// SecretHintsWithoutFix are the other ways out.
func (j *Judgement) SecretHintsWithoutFix(findings []SecretFinding) []string {
	hints := []string{"edit each commit that has it; a commit on top is not enough, since GitHub would get both"}
	grant := struct {
		AllowSecrets []SecretID `json:"allow_secrets"`
	}{GrantableSecrets(findings)}
	if grant.AllowSecrets == nil {
		return hints
	}
	return append(hints, "or, if it is no secret, "+GrantCall(j.rule.Run, grant))
}

// ProtectedChange is a commit's change to a protected path.
type ProtectedChange struct {
	Commit oid.ID `json:"commit"`
	Path   string `json:"path"` // escaped
}

// ExplainProtected refuses changes to protected paths, of which there is at least one.
func (j *Judgement) ExplainProtected(changes []ProtectedChange) *Refusal {
	refusal := &Refusal{Code: ProtectedPath}
	for _, change := range changes {
		refusal.Details = append(refusal.Details,
			fmt.Sprintf("%s changes %s, which this run may not change", change.Commit.Short(), change.Path))
	}
	refusal.Reason = refusal.Details[0]
	refusal.Hints = []string{
		"leave the change to a person, and restore the path in each commit: " + j.RunFix(),
		withoutTool + ProtectedInWords,
		"or, if the task needs this, " + j.AllowPathsHint(changes),
	}
	return refusal
}

// ProtectedInWords says how to restore a protected path by hand.
const ProtectedInWords = "edit each of those commits so that it leaves the path alone"

// AllowPathsHint gives the call with which the bot allows the changes.
func (j *Judgement) AllowPathsHint(changes []ProtectedChange) string {
	var grant struct {
		AllowPaths []PathPattern `json:"allow_paths"`
	}
	for _, change := range changes {
		pattern, err := ParsePathPattern("/" + change.Path)
		if err != nil || strings.Contains(change.Path, "*") { // it would allow more, or something else
			return "ask the bot to grant allow_paths for it"
		}
		grant.AllowPaths = lists.AppendNew(grant.AllowPaths, pattern)
	}
	return GrantCall(j.rule.Run, grant)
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
	TooLarge SkipReason = "size"   // in records of earlier versions: it was not read
	Binary   SkipReason = "binary" // only the plain text in it was scanned
	InLFS    SkipReason = "lfs"    // in records of earlier versions: only its pointer was scanned
)
