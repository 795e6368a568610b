package conventions_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

func TestAnAccountIsItsIDOnItsServer(t *testing.T) {
	const ivy = "4242+ivy-dev@users.noreply.github.com"
	assert.True(t, conventions.SameAccount(ivy, "4242+renamed@users.noreply.github.com"))
	for _, other := range []string{"4243+ivy-dev@users.noreply.github.com", "4242+ivy-dev@users.noreply.ghe.example", ""} {
		assert.False(t, conventions.SameAccount(ivy, other), other)
	}
	for _, address := range []string{"4242+ivy@example.com", "ivy@users.noreply.github.com", "+ivy@users.noreply.github.com"} {
		assert.False(t, conventions.SameAccount(address, address), address)
	}
}

func TestSpellings(t *testing.T) {
	for ref, want := range map[string]bool{
		"refs/pull/77/head": true, "refs/pull/077/head": false, "refs/pull//head": false, "refs/pull/7/merge": false,
		"refs/pull/7x7/head": false, "refs/pull/12345678901/head": false, "77/head": false,
	} {
		assert.Equal(t, want, conventions.IsPullHead(ref), ref)
	}
	for login, want := range map[string]bool{
		"ivy-dev": true, "old--name-": true, "ivy_acme": true, strings.Repeat("a", 39): true,
		strings.Repeat("a", 40): false, "": false, "-a": false, "a b": false, "a/b": false, "é": false, "ci[bot]": false,
	} {
		assert.Equal(t, want, conventions.IsLogin(login), login)
	}
}
