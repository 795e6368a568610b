package config_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

func githubBlock(keys string) string {
	return "github: {app_id: 1, private_key_file: app.pem, " + keys + "}\n"
}

func TestAddressesFollowTheGitURL(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]struct{ apiURL, noreplyDomain string }{
		"git_url: 'https://GitHub.com/'": {"https://api.github.com", "users.noreply.github.com"},
		"git_url: 'https://Git.Example.com:8443'": {
			"https://git.example.com:8443/api/v3", "users.noreply.git.example.com"},
		"git_url: 'https://git.example.com', api_url: 'https://git.example.com/api/v3/'": {
			"https://git.example.com/api/v3", "users.noreply.git.example.com"},
		"git_url: 'https://git.example.com', noreply_domain: mail.example.com": {
			"https://git.example.com/api/v3", "mail.example.com"},
		"git_url: 'https://octo.ghe.com', noreply_domain: users.noreply.octo.ghe.com": {
			"https://api.octo.ghe.com", "users.noreply.octo.ghe.com"},
	} {
		github := load(t, t.TempDir(), githubBlock(keys)).GitHub
		assert.Equal(t, want.apiURL, github.APIURL, keys)
		assert.Equal(t, want.noreplyDomain, github.NoreplyDomain, keys)
	}
}

func TestANoreplyDomainIsNeverGuessed(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{
		"git_url: 'https://octo.ghe.com'",
		"git_url: 'https://octo.ghe.com', api_url: 'https://octo.ghe.com/api/v3'",
		"git_url: 'http://127.0.0.1:1'",
		"git_url: 'http://[::1]:1'",
		"git_url: 'http://localhost:1'",
		"git_url: 'https://relay.example.com/github'",
		"git_url: 'https://relay.example.com', api_url: 'https://api-relay.example.com'",
	} {
		_, err := config.Load(write(t, t.TempDir(), githubBlock(keys)))
		require.ErrorContains(t, err, "set noreply_domain", keys)
		load(t, t.TempDir(), githubBlock(keys+", noreply_domain: users.noreply.github.com"))
	}
}

func TestOnlyTheDoorsOwnGitHubIsCapturedUnlessAsked(t *testing.T) {
	t.Parallel()
	spellings := func(site, address string) []string {
		return []string{
			"https://" + site + "/", "https://git@" + site + "/", address + ":", address + ":/",
			"ssh://" + address + "/", "ssh://" + address + ":22/", "git+ssh://" + address + "/",
		}
	}
	dotCom := append(spellings("github.com", "git@github.com"),
		"https://github.com:443/", "https://www.github.com/", "http://github.com/", "git://github.com/",
		"ssh://github.com/", "ssh://git@ssh.github.com:443/", "git@ssh.github.com:",
		"ssh://git@github.com:", "git+ssh://git@github.com:", "git+ssh://git@github.com:22/")
	server := spellings("git.example.com:8443", "git@git.example.com")
	for keys, want := range map[string][]string{
		"capture_github_com: false":               dotCom,
		"capture_github_com: true":                dotCom,
		"git_url: 'https://git.example.com:8443'": server,
		"git_url: 'https://git.example.com:8443', noreply_domain: users.noreply.github.com": server,
		"git_url: 'https://git.example.com:8443', capture_github_com: true": slices.Concat(
			server, dotCom),
		"git_url: 'https://octo.ghe.com', noreply_domain: users.noreply.github.com": slices.Concat(
			spellings("octo.ghe.com", "git@octo.ghe.com"), spellings("octo.ghe.com", "octo@octo.ghe.com")[2:]),
	} {
		assert.Equal(t, want, load(t, t.TempDir(), githubBlock(keys)).GitHub.URLPrefixes(), keys)
	}
}
