package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

func TestPathPatterns(t *testing.T) {
	t.Parallel()
	for text, c := range map[string]struct{ in, out []string }{
		".github/workflows/": {[]string{".github/workflows/ci.yml", ".GitHub/Workflows/a/b", ".github/workflows"}, []string{"a/.github/workflows/ci.yml", ".github/workflows2/a", ".github"}},
		"CODEOWNERS":         {[]string{"CODEOWNERS", "docs/CODEOWNERS"}, []string{"CODEOWNERS.md", "MY_CODEOWNERS"}},
		"/Makefile":          {[]string{"Makefile"}, []string{"lib/Makefile"}},
		"*.pem":              {[]string{"a.pem", "x/y/.pem"}, []string{"a.pem.txt"}},
		"deploy/*.yaml":      {[]string{"deploy/a.yaml"}, []string{"deploy/x/a.yaml"}},
		"a/**/b/c":           {[]string{"a/b/c", "a/b/b/c", "a/x/b/y/b/c/d"}, []string{"a/b", "a/b/x/c", "x/a/b/c"}},
		"testdata/**":        {[]string{"testdata/a/b"}, []string{"x/testdata/a"}},
		"**":                 {[]string{"a", "a/b"}, nil},
	} {
		pattern, err := policy.ParsePathPattern(text)
		require.NoError(t, err)
		set := policy.NewPathSet([]policy.PathPattern{pattern})
		for _, path := range c.in {
			assert.True(t, set.Has(path), "%s has %s", text, path)
		}
		for _, path := range c.out {
			assert.False(t, set.Has(path), "%s lacks %s", text, path)
		}
	}
	for _, text := range []string{"", "/", "./a", "a//b", "../a", `a\b`, "!a", "a[0-9]", "a**", " a", "a\r", "*.{yml,yaml}"} {
		_, err := policy.ParsePathPattern(text)
		assert.ErrorContains(t, err, "is no path pattern", "%q", text)
	}
}
