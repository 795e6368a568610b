package auditpage

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

func joined(pieces []piece) (text string) {
	for _, p := range pieces {
		text += p.Plain + p.Escape
	}
	return text
}

func TestTextIsEscapedOnce(t *testing.T) {
	t.Parallel()
	alphabet := []string{
		"a", "n", "u202e", `\`, `"`, "<", "é", "א", "\n", "\x00", "\x1b", "\xff", "\u202e", "\u2066", "\u200b",
		"\U000e0041",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text string
		for range random.IntN(12) {
			text += alphabet[random.IntN(len(alphabet))]
		}
		escaped := policy.Escape(text)
		require.Equal(t, escaped, joined(raw(text)))
		require.Equal(t, raw(text), stored(escaped))
		unescaped := strings.ReplaceAll(joined(stored(text)), `\`, "")
		require.Equal(t, unescaped, policy.Escape(unescaped), "%q still holds something that does not print", text)
	}
}

func TestLookAlikeIsSpelledOut(t *testing.T) {
	t.Parallel()
	assert.Equal(t, `\u0456vy <ivy@example.com>`,
		joined(asciiSpelling(policy.Pair{Name: "\u0456vy", Email: "ivy@example.com"})))
	assert.Empty(t, asciiSpelling(policy.Pair{Name: `ivy\u202e`, Email: "ivy@example.com"}))
}
