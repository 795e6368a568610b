package authorship

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file runs commands, and keeps the transcript that a failure prints.

// gitOptions keep git quick and its advice out of the transcript.
var gitOptions = []string{
	"GIT_CONFIG_PARAMETERS='maintenance.auto=false' 'gc.auto=0' 'core.fsync=none' " +
		"'advice.detachedHead=false' 'advice.skippedCherryPicks=false' 'merge.stat=false'",
}

func (s *story) sayf(format string, args ...any) { fmt.Fprintf(&s.transcript, format+"\n", args...) }

// run runs a command line, and reports whether it succeeded.
func (s *story) run(c *doortest.Checkout, command string) (out string, ok bool) {
	who := "people"
	if c.Dir != s.people.Dir {
		who = "agent"
	}
	s.sayf("%s$ %s", who, command)
	out, err := c.Run("sh", "-c", command)
	for line := range strings.Lines(out) {
		line = line[strings.LastIndexByte(line, '\r')+1:] // progress that a terminal would overwrite
		isChatter := strings.HasPrefix(line, "hint:") || strings.HasPrefix(line, "Auto-merging")
		if !isChatter && strings.TrimSpace(line) != "" {
			s.sayf("    %s", strings.TrimSpace(line))
		}
	}
	if err != nil {
		s.sayf("    (%v)", err)
	}
	return out, err == nil
}

// must runs a command line that nothing should hinder.
func (s *story) must(c *doortest.Checkout, command string) string {
	out, ok := s.run(c, command)
	if !ok {
		s.t.Fatalf("%s\n%s", command, out)
	}
	return strings.TrimSpace(out)
}

// broke ends the seed.
func (s *story) broke(broken promise, format string, args ...any) {
	s.broken = broken
	what := fmt.Sprintf("BROKEN: %s: %s", broken, fmt.Sprintf(format, args...))
	s.sayf("\n%s", what)
	s.t.Fatal(what)
}

func (s *story) printTranscript() {
	if !s.t.Failed() && !testing.Verbose() {
		return
	}
	if s.upstream != nil {
		s.sayf("\nupstream at the end:\n%s", s.readUpstream())
	}
	if s.agent != nil {
		s.sayf("the sandbox at the end:\n%s", s.readSandbox())
	}
	fmt.Fprint(s.t.Output(), s.transcript.String())
}
