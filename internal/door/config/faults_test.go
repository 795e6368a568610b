package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

func TestFaultsGiveTheLineAndNoSecret(t *testing.T) {
	t.Setenv("DOOR_EMPTY", "")
	t.Setenv("DOOR_SECRET", "hunter2 hunter2")
	const key = "\n- {name: a, token: hunter2-a, grants: []}"
	const app = "github:\n  app_id: 1\n  private_key_file: k\n"
	for text, want := range map[string]string{
		"# nothing":                                                        ":1: the file holds no settings",
		"[a]":                                                              ":1: top level: expected keys with values",
		"data_dir: x":                                                      ":1: top level: github is missing",
		"github:\n  app_id: 1":                                             ":2: github: private_key_file is missing",
		"github:\n  app_id: ${DOOR_SECRET}":                                ":2: github.app_id: expected a whole number",
		app + "  api_url: http://127.0.0.1:1":                              ":4: github.api_url: only one of api_url and git_url",
		app + "  git_url: http://github.com":                               ":4: github.git_url: only one of api_url and git_url",
		app + "  git_url: http://u:hunter2@a":                              ":4: github.git_url: expected an http:// or https:// URL",
		app + "  noreply_domain: a>b":                                      ":4: github.noreply_domain: expected a domain",
		app + "\tworkflows: true":                                          "indent with spaces",
		minimal + "---\nlisten: a:1":                                       ":2: a second YAML document",
		minimal + "lisen: a:1":                                             `:2: top level: unknown key "lisen"; the keys here are actions,`,
		minimal + "listen: a:1\nListen: a:2":                               ":3: top level: the key listen is repeated; it is also on line 2",
		minimal + "listen: 8417":                                           ":2: listen: expected host:port",
		minimal + "listen: a:65536":                                        ":2: listen: expected host:port",
		minimal + "listen: [a]":                                            ":2: listen: expected a single value",
		minimal + "listen: 0.0.0.0:1":                                      ":2: listen: this is every address of the machine, so set public_url",
		minimal + "listen: '[::]:0'":                                       "so set public_url",
		minimal + "admin_listen: 127.0.0.1:8417":                           ":2: admin_listen: listen and admin_listen must differ",
		minimal + "public_url: door.example.com":                           ":2: public_url: expected an http://",
		minimal + "cache_dir: data/":                                       ":2: cache_dir: cache_dir is disposable",
		minimal + "cache_dir: ..":                                          ":2: cache_dir: cache_dir is disposable",
		minimal + "data_dir: ~/door":                                       ":2: data_dir: expected a path; for the home folder write ${HOME}",
		minimal + "data_dir: ${DOOR_UNSET}":                                ":2: data_dir: the environment variable DOOR_UNSET is unset or empty",
		minimal + "data_dir: a${DOOR_EMPTY}":                               ":2: data_dir: the environment variable DOOR_EMPTY is unset or empty",
		minimal + "data_dir: ${A:-hunter2}":                                `:2: data_dir: "${" must start a variable`,
		minimal + "database_url: mysql://hunter2":                          ":2: database_url: expected a postgres:// URL",
		minimal + "database_url: *hunter2":                                 "names no anchor; put it in quotes",
		minimal + "tls: {cert_file: a}":                                    ":2: tls: give both cert_file and key_file",
		minimal + "prewarm: acme/api":                                      ":2: prewarm: expected a list",
		minimal + "prewarm: [api]":                                         `:2: prewarm[0]: "api" is not a repository`,
		minimal + "prewarm: ['${DOOR_SECRET}']":                            ":2: prewarm[0]: the value made from ${DOOR_SECRET} is not valid here",
		minimal + "prewarm: [${DOOR_SECRET}]":                              `write "${NAME}" in quotes`,
		minimal + "prewarm: [caf\xe9/x]":                                   "save the file as UTF-8",
		minimal + "api_keys: [hunter2]":                                    ":2: api_keys[0]: expected keys with values",
		minimal + "api_keys: [{token:hunter2}]":                            ":2: api_keys[0]: an unknown key with no value",
		minimal + "api_keys: [{name: a, token: '', grants: [runs:write]}]": ":2: api_keys[0]: token is missing or empty",
		minimal + "api_keys: [{token: hunter2 x}]":                         ":2: api_keys[0].token: expected a token of ASCII",
		minimal + "api_keys: [{grants: [admin]}]":                          ":2: api_keys[0].grants[0]: expected runs:write, identity:write, incident:write or audit:read",

		minimal + "api_keys:" + key + strings.Replace(key, "-a", "-b", 1):   ":4: api_keys[1]: the key on line 3 has the same name",
		minimal + "api_keys:" + key + strings.Replace(key, " a", " b", 1):   ":4: api_keys[1]: the key on line 3 has the same token",
		minimal + "policy: {author: warn}":                                  ":2: policy.author: expected reject, record or observe",
		minimal + "policy: {public_reads: 1}":                               ":2: policy.public_reads: expected false or true",
		minimal + "policy: {protected_branches: [refs/heads/main]}":         "[0]: expected a branch's short name",
		minimal + "repos:\n  acme/api: {trailer: record}":                   `:3: repos.acme/api: unknown key "trailer"`,
		minimal + "repos:\n  acme/lib-*: {}":                                `:3: repos: "acme/lib-*" cannot be overridden`,
		minimal + "repos:\n  acme/api: {}\n  Acme/API.git: {}":              ":4: repos: the key Acme/API is repeated",
		minimal + "bindings:\n  UIVY: {login: ivy}":                         `:3: bindings: "UIVY" is not a principal`,
		minimal + "bindings:\n  slack:UIVY:":                                ":3: bindings.slack:UIVY: login is missing",
		minimal + "bindings:\n  schedule:x: {login: ivy}":                   ":3: bindings.schedule:x: schedule:x is no person",
		minimal + "bindings:\n  a:A: {login: ivy}\n  b:B: {login: IVY}":     ":4: bindings.b:B: the login ivy is claimed by both a:A and b:B",
		minimal + "callers:\n  slack: {allow: [UIVY]}":                      `:3: callers.slack.allow[0]: "UIVY" is not an entry`,
		minimal + "callers:\n  slack:UIVY: {}":                              `:3: callers: "slack:UIVY" is not a surface`,
		minimal + "callers:\n  email:\n    allow:\n    - *@example.com\n\n": ":5: not valid YAML",
		minimal + "limits: {max_commits: 0}":                                ":2: limits.max_commits: expected a whole number above 0",
		minimal + "limits: {max_commits: 1.5}":                              "expected a whole number",
		minimal + "limits: {max_pack_bytes: -1}":                            "expected a size above 0",
		minimal + "limits: {max_pack_bytes: '1,5GiB'}":                      "expected a size",
		minimal + "limits: {max_pack_bytes: 1.000MB}":                       "expected a size",
		minimal + "limits: {max_pack_bytes: 9EiB}":                          "expected a size",
		minimal + "limits: {stall_timeout: 60}":                             "expected a time above 0 with its unit",
	} {
		path := write(t, t.TempDir(), text)
		_, err := config.Load(path)
		if assert.ErrorContains(t, err, want, text) {
			assert.True(t, strings.HasPrefix(err.Error(), path+":"), err)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	path := write(t, t.TempDir(), minimal+"listen: 1\npolicy: {ship: never}")
	_, err := config.Load(path)
	assert.EqualError(t, err, path+":2: listen: expected host:port, as in 127.0.0.1:8417\n"+
		path+":3: policy.ship: expected approval or trusted")
}

func TestALinkCannotPutTheDataInTheCache(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "link")))
	_, err := config.Load(write(t, dir, minimal+"cache_dir: link/data"))
	assert.ErrorContains(t, err, "cache_dir is disposable")
}
