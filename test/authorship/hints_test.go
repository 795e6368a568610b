package authorship

import (
	"regexp"
	"slices"
	"strings"
)

// This file reads hints, and obeys them to the letter.

const maxCommandLength = 120

var (
	hintLine    = regexp.MustCompile(`(?m)gitdoor: hint: (.*)$`)
	refusalCode = regexp.MustCompile(`\[remote rejected\].* \(([a-z-]+):`)
	commandPart = regexp.MustCompile("`([^`]+)`")
	grantPart   = regexp.MustCompile(`POST (/v1/runs/[^/ ]+/grants) with (\{[^}]*\})`)
	rewritePart = regexp.MustCompile(`POST /v1/runs/([^/ ]+)/rewrite`)
)

type hint string

func (h hint) command() string {
	if match := commandPart.FindStringSubmatch(string(h)); match != nil {
		return match[1]
	}
	return ""
}

func (h hint) isForBot() bool {
	return grantPart.MatchString(string(h)) || rewritePart.MatchString(string(h))
}

func (h hint) claimsCommit() bool { return strings.Contains(h.command(), "--mine") }

func (s *story) noteRefusal(out string) {
	if match := refusalCode.FindStringSubmatch(out); match != nil {
		s.events = append(s.events, "pushes refused as "+match[1])
	}
}

// hintsIn returns the hints that git or gitdoor-sandbox has printed.
func (s *story) hintsIn(out string) []hint {
	var hints []hint
	for _, match := range hintLine.FindAllStringSubmatch(out, -1) {
		hints = append(hints, hint(strings.TrimSpace(match[1])))
	}
	s.requireGoodForm(hints)
	return hints
}

func (s *story) requireGoodForm(hints []hint) {
	for i, h := range hints {
		command := h.command()
		switch {
		case len(commandPart.FindAllString(string(h), -1)) > 1:
			s.broke(hintsAreShort, "more than one command in: %s", h)
		case len(command) > maxCommandLength:
			s.broke(hintsAreShort, "%d characters in: %s", len(command), command)
		case strings.Contains(command, "git reset"), strings.Contains(command, "git config"):
			s.broke(hintsAreShort, "not safe: %s", command)
		case i == 0 && h.claimsCommit():
			s.broke(hintsAreShort, "a first hint claims a commit: %s", command)
		}
	}
}

// waysOut returns the hints that can be obeyed without thought.
func waysOut(hints []hint) []hint {
	return slices.DeleteFunc(slices.Clone(hints), func(h hint) bool {
		isOnlyWords := h.command() == "" && !h.isForBot()
		allowsSecret := strings.Contains(string(h), "allow_secrets") // these secrets are real ones
		return isOnlyWords || h.claimsCommit() || allowsSecret
	})
}

// follow takes the first way out, or sometimes the bot's. Where a command declines with hints
// of its own, it follows those. It reports whether it was told to force the next push.
func (s *story) follow(hints []hint, before *view) (force bool) {
	const maxDeclines = 3
	for range maxDeclines {
		ways := waysOut(hints)
		if len(ways) == 0 {
			s.broke(noDeadEnd, "no hint names a command or a call: %q", hints)
		}
		way := ways[0]
		if i := slices.IndexFunc(ways, hint.isForBot); i >= 0 && s.oneIn(3) {
			way = ways[i]
		}
		out, ok := s.take(way, before)
		force = force || strings.Contains(string(way), "--force-with-lease")
		hints = s.hintsIn(out)
		if ok || len(hints) == 0 {
			return force || strings.Contains(out, "--force-with-lease")
		}
		s.events = append(s.events, "hints whose command declined")
	}
	s.broke(noDeadEnd, "each hint's command declines")
	return false
}

// take obeys one hint, from whatever branch is checked out.
func (s *story) take(way hint, before *view) (out string, ok bool) {
	if way.isForBot() {
		s.obeyAsBot(way)
		return "", true
	}
	words := strings.Fields(way.command())
	s.events = append(s.events, "hints taken: "+strings.Join(words[:min(2, len(words))], " "))
	out, ok = s.run(s.agent, way.command())
	if !ok && stoppedAt(s.agent) != "" {
		ok = s.finish(s.agent, "")
	}
	s.requireSandboxKept(before)
	return out, ok
}
