package policy_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

func TestShReadsAQuotedTextAsOneWord(t *testing.T) {
	texts := []string{"", "fix/a-1.2", "a b", "it's", "'", "a$HOME", "a`pwd`b", "a\nb", "*", "~", `a\`, "é"}
	for _, text := range texts {
		out, err := exec.Command("sh", "-c", "set -- "+policy.ShellQuote(text)+`; printf '%s:%s' $# "$1"`).Output()
		require.NoError(t, err, text)
		assert.Equal(t, "1:"+text, string(out))
	}
	assert.Equal(t, "fix/a-1.2", policy.ShellQuote("fix/a-1.2"))
}
