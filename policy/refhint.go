package policy

import (
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// A push does not say which local branch it came from, nor which is checked out.
// So the command of a hint about refs names the pushed commits by id, and never HEAD.

// PushInsteadHint tells a sandbox to push a refused commit to a branch that it may write.
func PushInsteadHint(tip oid.ID, branch Branch) string {
	const sentence = "push this work to a branch of the run, now and from now on"
	return withPushCommand(sentence, []Update{{Ref: branch.Ref(), New: tip}})
}

// PushAloneHint tells a sandbox to repeat a push with only the updates that are allowed.
func PushAloneHint(allowed []Update) string {
	return withPushCommand("push again without the refused refs, and with force only if this push had it", allowed)
}

// withPushCommand ends a sentence with the command that makes the updates, if that is short and can stand in backticks.
func withPushCommand(sentence string, updates []Update) string {
	const maxLength = 120
	command := "git push --no-follow-tags origin"
	for _, update := range updates {
		source := update.New.Short()
		if update.New.IsZero() {
			source = ""
		}
		command += " " + source + ":" + ShellQuote(string(update.Ref))
	}
	if len(command) > maxLength || strings.Contains(command, "`") {
		return sentence
	}
	return sentence + ": `" + command + "`"
}
