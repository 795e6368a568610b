package policy

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file says whose text on GitHub a model may read, and what it reads in place of the rest.

// TextAuthor is the account that wrote something on GitHub. Its zero value is nobody whom GitHub names.
type TextAuthor struct {
	Account
	IsBot bool // then Login ends in "[bot]"
}

// Principal returns the author as a caller, or "".
func (a TextAuthor) Principal() Principal {
	if a.ID == 0 {
		return ""
	}
	return a.ID.Principal()
}

// ListsGitHub reports whether callers.github.allow is set, and so decides whose text passes.
func (c Callers) ListsGitHub() bool {
	rule, listed := c[GitHubSurface]
	return listed && !rule.Unlisted
}

// FiltersText reports whether any text of a repository could be withheld.
func (c Callers) FiltersText(isPublic bool) bool {
	return c[GitHubSurface].Context != QuoteAll && (isPublic || c.ListsGitHub())
}

// PassesText reports whether an author's text passes where FiltersText holds. role is theirs in the repository.
func (c Callers) PassesText(author TextAuthor, role string) bool {
	if c.ListsGitHub() {
		return c.Admits(Caller{Principal: author.Principal(), Permission: role})
	}
	return author.IsBot || TriageLevel.HeldBy(role)
}

// LeftOut returns what stands for a text that does not pass.
func (c Callers) LeftOut(author TextAuthor) string {
	if c[GitHubSurface].Context == QuoteAllowed {
		return ""
	}
	return noteOf("text", cmp.Or(PlainWords(author.Login), "someone"))
}

const noteEnd = " was left out: not an allowed caller]"

func noteOf(what, name string) string { return "[" + what + " from " + name + noteEnd }

// HoldsNote reports whether a text has the door's note in it. Written back, that would replace someone's words.
func HoldsNote(text string) bool { return strings.Contains(text, noteEnd) }

// IsTag reports whether a character is of Unicode's tag block, which draws nothing and which a model reads as ASCII.
func IsTag(r rune) bool { return 0xE0000 <= r && r <= 0xE007F }

// flagEnds follow a black flag in those of England, Scotland and Wales, the only emoji that have tags.
var flagEnds = []string{asTags("gbeng"), asTags("gbsct"), asTags("gbwls")}

// FlagEndBytes is the length of each.
const FlagEndBytes = 6 * utf8.UTFMax

func asTags(code string) string {
	return strings.Map(func(r rune) rune { return r + 0xE0000 }, code+"\x7f")
}

// StartsWithFlagEnd reports whether a text starts with the tags of one of those flags, which can say nothing else.
func StartsWithFlagEnd(text string) bool {
	return slices.Contains(flagEnds, text[:min(len(text), FlagEndBytes)])
}

func dropTags(text string) string {
	if !strings.ContainsFunc(text, IsTag) {
		return text
	}
	var kept strings.Builder
	keepUntil := 0
	for at, r := range text {
		if StartsWithFlagEnd(text[at:]) {
			keepUntil = at + FlagEndBytes
		}
		if !IsTag(r) || at < keepUntil {
			kept.WriteRune(r)
		}
	}
	return kept.String()
}
