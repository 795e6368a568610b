package lfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nothing is dialled here: follow only works out the next address.
func TestFollow(t *testing.T) {
	t.Parallel()
	header := map[string]string{"Authorization": "secret", "X-Token": "secret"}
	start := redirect{to: action{Href: "https://storage.example/a/b?signature=1", Header: header}}
	for location, want := range map[string]action{
		"c?signature=2":                  {"https://storage.example/a/c?signature=2", header},
		"https://storage.example/c":      {"https://storage.example/c", header},
		"https://storage.example:8443/c": {Href: "https://storage.example:8443/c"},
		"https://eu.storage.example/c":   {Href: "https://eu.storage.example/c"},
		"//other.example/c":              {Href: "https://other.example/c"},
	} {
		next, err := start.follow(location)
		require.NoError(t, err, location)
		assert.Equal(t, want, next.to, location)
	}
	for location, want := range map[string]error{
		"http://storage.example/c": errInsecureRedirect,
		"HTTP://other.example/c":   errInsecureRedirect,
		"":                         errBadAddress,
		"%zz":                      errBadAddress,
	} {
		_, err := start.follow(location)
		assert.Equal(t, want, err, location)
	}

	away, err := start.follow("//other.example/c")
	require.NoError(t, err)
	back, err := away.follow("//storage.example/c")
	require.NoError(t, err)
	assert.Empty(t, back.to.Header, "another host chose this address")
}
