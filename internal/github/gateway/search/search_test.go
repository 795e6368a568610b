package search

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
)

func TestASearchCoversOneRepository(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`flaky "@raj"`:        `repo:acme/api flaky "@raj"`,
		"a OR (b c)":          "repo:acme/api ( a OR (b c) )",
		"repo:acme/web crash": "repo:acme/web repo:acme/web crash",
	} {
		confined, repo, err := Confine(text, "acme/api")
		assert.NoError(t, err)
		assert.Equal(t, want, confined)
		assert.Contains(t, confined, "repo:"+string(repo)+" ")
	}
	for _, text := range []string{
		"org:acme", "User:raj", "@acme", "-repo:acme/api", "repo:acme/api repo:acme/web", "repo:acme",
		"a ) OR ( b", `a OR "b`, `a OR ")"`, `a OR \"b\"`,
	} {
		_, _, err := Confine(text, "acme/api")
		assert.Equal(t, api.APIDenied, api.CodeOf(err), text)
	}
}
