package policy

import (
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

var branchVectors = map[string]bool{
	"w": true, "fix/retry-2": true, "PACK": true, "caf\u00e9": true, "a@b": true, "a$(b)": true, "heads": true,
	"": false, "HEAD": false, "@": false, "refs/heads/main": false, "heads/main": false, "tags/v1": false,
	"-f": false, "+w": false, "a b": false, "a\u00a0b": false, "a\u202eb": false, "a\xffb": false, "a\\b": false, "a:b": false,
	"a..b": false, "a@{1}": false, "a//b": false, "/a": false, "a/": false, "a.": false, "a/.b": false, "a.lock/b": false,
	strings.Repeat("a", 40): false, strings.Repeat("x", 244): true, strings.Repeat("x", 245): false,
}

func TestSafeBranchNames(t *testing.T) {
	t.Parallel()
	for name, safe := range branchVectors {
		_, err := ParseBranch(name)
		assert.Equal(t, safe, err == nil, "%q: %v", name, err)
	}
}

func TestNewBranchHoldsNoShellMetacharacter(t *testing.T) {
	t.Parallel()
	for name, safe := range branchVectors {
		_, err := ParseNewBranch(name)
		assert.Equal(t, safe && name != "a$(b)", err == nil, "%q: %v", name, err)
	}
	var allowed []rune
	for r := rune(0); r < 128; r++ {
		_, err := ParseNewBranch("a" + string(r) + "b")
		if err == nil && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			allowed = append(allowed, r)
		}
	}
	assert.Equal(t, "%+,-./=@]_", string(allowed))
}

func TestRefHintHasACommandOnlyIfThatIsShortAndWhole(t *testing.T) {
	t.Parallel()
	tip := oid.ID{0xab}
	assert.Contains(t, PushInsteadHint(tip, "a$(b)"), "`git push --no-follow-tags origin ab0000000000:'refs/heads/a$(b)'`")
	assert.Contains(t, PushAloneHint([]Update{{Ref: "refs/heads/a", New: tip}, {Ref: "refs/heads/b"}}),
		"`git push --no-follow-tags origin ab0000000000:refs/heads/a :refs/heads/b`")
	assert.Contains(t, PushInsteadHint(tip, Branch(strings.Repeat("x", 63))), "`")
	assert.NotContains(t, PushInsteadHint(tip, Branch(strings.Repeat("x", 64))), "`")
	assert.NotContains(t, PushInsteadHint(tip, "a`b`"), "`")
}

// git takes every name that the door does, as that very branch.
func FuzzBranch(f *testing.F) {
	for name := range branchVectors {
		f.Add(name)
	}
	git := gitOracle(f)
	f.Fuzz(func(t *testing.T, name string) {
		if branch, err := ParseBranch(name); err == nil {
			normalized, ok := git("", "check-ref-format", "--normalize", string(branch.Ref()))
			require.True(t, ok)
			require.Equal(t, string(branch.Ref()), normalized)
		}
	})
}

func TestRefRule(t *testing.T) {
	t.Parallel()
	rule := RefRule{Guarded: Guarded{"trunk", []string{"release/*", "*-stable"}}, Branch: "w"}
	for ref, want := range map[Ref]Code{
		"refs/heads/w": "", "refs/heads/trunk": DefaultBranch, "refs/heads/TRUNK": DefaultBranch, "refs/heads/release/1/2": DefaultBranch,
		"refs/heads/v1-stable": DefaultBranch, "refs/heads/release": RefNotAllowed, "refs/tags/w": RefNotAllowed, "w": RefNotAllowed, "HEAD": RefNotAllowed,
	} {
		var got Code
		if refusal := rule.Check(Update{Ref: ref, New: oid.ID{1}}); refusal != nil {
			got = refusal.Code
		}
		assert.Equal(t, want, got, ref)
	}
	deletion := Update{Ref: "refs/heads/w", Old: oid.ID{1}}
	assert.Equal(t, RefNotAllowed, rule.Check(deletion).Code)
	rule.MayDelete = true
	assert.Nil(t, rule.Check(deletion))
	assert.Equal(t, ReadOnly, RefRule{}.Check(deletion).Code)
}

func TestRepositoryNamesAndPatterns(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{"", "acme", "acme/", "acme/..", "../api", "acme/api/x", "acme/a?b", "acme/*"} {
		_, err := ParseRepoName(bad)
		assert.Error(t, err, bad)
	}
	patterns := []RepoPattern{"Acme/lib-*", "tools/cli"}
	for name, want := range map[RepoName]bool{"acme/LIB-x": true, "tools/cli": true, "acme/library": false, "tools/cli2": false, "xacme/lib-x": false} {
		assert.Equal(t, want, MatchRepo(patterns, name), name)
	}
}
