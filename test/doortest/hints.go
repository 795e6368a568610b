package doortest

import (
	"regexp"

	"github.com/stretchr/testify/require"
)

var fixCommand = regexp.MustCompile("`(gitdoor-sandbox fix [^`]+)`")

// Fix runs the first fix command that a refusal names, which must succeed, and returns what it printed.
func (s *Sandbox) Fix(refusal string) string {
	s.T.Helper()
	return s.Shell(s.fixCommandIn(refusal))
}

// FixDeclines runs that command, which must fail and leave the branches as they are, and returns what it printed.
func (s *Sandbox) FixDeclines(refusal string) string {
	s.T.Helper()
	const state = "git for-each-ref refs/heads && git status --porcelain"
	before := s.Shell(state)
	out, err := s.Checkout.Run("sh", "-c", s.fixCommandIn(refusal))
	require.Error(s.T, err, out)
	require.Contains(s.T, out, "fix declines")
	require.Equal(s.T, before, s.Shell(state))
	return out
}

func (s *Sandbox) fixCommandIn(refusal string) string {
	s.T.Helper()
	command := fixCommand.FindStringSubmatch(refusal)
	require.NotNil(s.T, command, "no fix in\n%s", refusal)
	return command[1]
}
