package auditpage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// A verdict says what the door allowed. A reviewer wants to know what happened,
// so a record's label and its colour follow the outcome first.

var verdictMeanings = map[policy.Verdict]string{
	policy.Accepted: "nothing was wrong",
	policy.Observed: "let through, and left as it is",
	policy.Recorded: "let through, to be rewritten",
	policy.Refused:  "stopped at the door",
}

var unscannedMeanings = map[policy.SkipReason]string{
	policy.TooLarge: "it is too large",
	policy.Binary:   "only the plain text in this binary file was read",
	policy.InLFS:    "only its LFS pointer was read",
}

var outcomeBadges = map[api.Outcome]string{
	api.UpstreamRefused: "upstream refused",
	api.NotForwarded:    "not forwarded",
	api.Unknown:         "outcome unknown",
}

var kindLabels = map[api.Kind]string{
	api.KindPush:        "Push",
	api.KindRewrite:     "Rewrite",
	api.KindFix:         "Commits mended in the sandbox",
	api.KindRun:         "Run",
	api.KindBinding:     "Binding",
	api.KindEvent:       "Steer",
	api.KindApproval:    "Approval",
	api.KindPullRequest: "Pull request",
	api.KindSign:        "Signature",
	api.KindLFS:         "LFS",
	api.KindClock:       "Clock",
	api.KindConfig:      "Config",
	api.KindExport:      "Audit log exported",
	api.KindAPI:         "GitHub API call",
	api.KindRead:        "Read",
	api.KindFreeze:      "Freeze",
}

// actionLabels has the actions that do not read well after their kind's label.
var actionLabels = map[string]string{
	"run kept":                "Commits pushed past the door were kept",
	"run granted":             "Run granted more",
	"run escaped":             "Foreign identity merged past any rewrite",
	"run acknowledged":        "Escaped commits acknowledged",
	"run retargeted":          "Base branch changed",
	"run turned-to-reject":    "Run set to reject all foreign identities",
	"event steered":           "Run steered",
	"approval approved":       "Approved",
	"pull-request submitting": "Pull request call began",
	"read ":                   "Repository read",
	"freeze frozen":           "Freeze put in force",
	"prune pruned":            "Old records moved to an archive",
	"run refusals-counted":    "More refusals, counted and not listed",
	"sign ":                   "Commit signed by the door",
	"clock stepped-back":      "The clock went back",
	"lfs scanned":             "A secret was let through in an LFS upload",
	"lfs upload":              "LFS upload",
	"restore restored":        "The store was restored from a backup",
	"restore resumed":         "A reader went on after the restore",
}

// Label says in a few words what happened, such as "Run created".
func (e entry) Label() string {
	switch {
	case e.Kind == api.KindRewrite:
		return e.rewriteLabel()
	case e.isWithheld():
		return "Strangers' text left out of a read"
	case e.isParked():
		return "GitHub API write parked, to wait for an approval"
	case e.isRead() && e.Verdict == policy.Refused:
		return "Read refused: the request held a secret"
	case e.isRead():
		return "Read let through with a secret in the request"
	case e.Verdict == policy.Refused:
		return e.kindLabel() + " refused"
	case strings.HasSuffix(e.OutcomeReason, api.SecretReachedGitHub):
		return "A secret reached GitHub, which refused the push"
	case e.Outcome == api.UpstreamRefused:
		return e.kindLabel() + " refused by GitHub"
	case e.Outcome == api.NotForwarded:
		return e.kindLabel() + " never reached GitHub"
	case e.Outcome == api.Unknown:
		return e.kindLabel() + " sent, with no answer from GitHub"
	case e.Kind == api.KindAPI:
		return "Written through GitHub's API"
	case e.Kind == api.KindPush:
		return e.pushLabel()
	case e.Kind == api.KindPullRequest && e.Action != "submitting":
		return e.pullRequestLabel()
	}
	plain := strings.TrimSpace(e.kindLabel() + " " + strings.ReplaceAll(e.Action, "-", " "))
	return cmp.Or(actionLabels[string(e.Kind)+" "+e.Action], plain)
}

func (e entry) isWithheld() bool { return e.Kind == api.KindAPI && e.Action == api.WithheldAction }

func (e entry) isParked() bool { return e.Kind == api.KindAPI && e.Code == api.ApprovalRequired }

func (e entry) isRead() bool { return e.Kind == api.KindAPI && e.Action == api.ReadAction }

func (e entry) kindLabel() string { return cmp.Or(kindLabels[e.Kind], string(e.Kind)) }

func (e entry) pushLabel() string {
	switch {
	case len(e.Refs) > 0 && e.Refs[0].New.IsZero():
		return "Branch deleted"
	case len(e.Findings) > 0 && len(e.Content.Secrets) > 0:
		return "Let through with a secret and a foreign identity"
	case len(e.Content.Secrets) > 0:
		return "Let through with a secret"
	case len(e.Findings) > 0:
		return "Let through with a foreign identity"
	}
	return "Pushed"
}

func (e entry) rewriteLabel() string {
	switch {
	case e.Action == "dry-run":
		return "Nothing was rewritten: a dry run"
	case e.Verdict == policy.Refused:
		return "Nothing was rewritten: the door refused"
	case e.Outcome == api.UpstreamRefused:
		return "Nothing was rewritten: GitHub refused"
	case e.Outcome == api.NotForwarded:
		return "Nothing was rewritten: it never reached GitHub"
	case e.Outcome == api.Unknown:
		return "Rewrite sent, with no answer from GitHub"
	case len(e.Rewritten) == 0:
		return "Nothing needed a rewrite"
	}
	return count(len(e.Rewritten), "commit") + " rewritten"
}

func (e entry) pullRequestLabel() string {
	ready := slices.Contains(e.Edits, api.MarkedReady)
	switch {
	case e.Action == "opened" && ready:
		return "Pull request opened, ready for review"
	case ready:
		return "Pull request marked ready for review"
	case slices.Contains(e.Edits, api.MarkedDraft):
		return "Pull request turned back into a draft"
	}
	return strings.TrimSpace("Pull request " + e.Action)
}

// EditedTexts names the texts of a pull request that a call changed, such as "title and body".
func (e entry) EditedTexts() string {
	var texts []string
	for _, edit := range e.Edits {
		if edit == api.TitleChanged || edit == api.BodyChanged {
			texts = append(texts, string(edit))
		}
	}
	return strings.Join(texts, " and ")
}

// InDoubt reports whether the door allowed a write that is not known to have taken effect.
func (e entry) InDoubt() bool { return e.Verdict != policy.Refused && outcomeBadges[e.Outcome] != "" }

// TookEffect reports whether what the record describes was done, and not only planned or tried.
func (e entry) TookEffect() bool {
	return e.Verdict != policy.Refused && !e.InDoubt() && e.Action != "dry-run" && e.Action != "submitting"
}

// Badge is the word that stands beside the label, if any.
func (e entry) Badge() string {
	switch {
	case e.isParked():
		return "parked"
	case e.InDoubt():
		return outcomeBadges[e.Outcome]
	case e.Verdict == policy.Accepted && !e.TookEffect():
		return ""
	}
	return string(e.Verdict)
}

// Tone is the class that gives the record its colour.
func (e entry) Tone() string {
	switch {
	case e.Action == "escaped" || e.Action == "refusals-counted":
		return "refused"
	case e.InDoubt() || e.isParked():
		return "doubt"
	}
	return e.Badge()
}

// Removed reports whether the record's findings are identities that it took off their commits.
func (e entry) Removed() bool {
	return (e.Kind == api.KindRewrite || e.Kind == api.KindFix) && e.TookEffect()
}

// Why is the reason, without the code with which an API error's text starts.
func (e entry) Why() string { return strings.TrimPrefix(e.Reason, string(e.Code)+": ") }

// ReasonIsPlan reports whether the reason describes a rewrite that did not happen.
func (e entry) ReasonIsPlan() bool {
	return e.Kind == api.KindRewrite && e.Verdict != policy.Refused && !e.TookEffect()
}

// ReasonRepeatsFindings reports whether the reason only puts into words what a push was found to hold.
func (e entry) ReasonRepeatsFindings() bool {
	switch {
	case e.Kind != api.KindPush:
		return false
	case e.Code == policy.SecretFound:
		return len(e.Content.Secrets) > 0
	case e.Code == policy.ProtectedPath:
		return len(e.Content.Protected) > 0
	}
	return len(e.Findings) > 0 && strings.HasPrefix(string(e.Code), "foreign-")
}

// SenderPerson returns who steered or approved, with the name that the bot gave.
func (e entry) SenderPerson() policy.Person {
	sender := policy.Person{Principal: e.Sender, Name: e.SenderName}
	for _, steerer := range e.Steerers {
		if steerer.Principal == e.Sender {
			sender.Name = cmp.Or(sender.Name, steerer.Name)
		}
	}
	return sender
}

// MayHaveBotAuthor reports whether the bot is, or in an older record may be, the author of one of the commits.
func (e entry) MayHaveBotAuthor() bool {
	isBot := func(a api.Authored) bool { return a.Pair == e.Committer }
	return e.Author != e.Committer && (e.OtherAuthors == nil || slices.ContainsFunc(e.OtherAuthors, isBot))
}
