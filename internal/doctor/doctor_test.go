package doctor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/doctor"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
)

type patient struct {
	*stage.Stage
	stage.Files
	t    *testing.T
	repo *fakegithub.Repo
	key  string
}

func (p patient) edit(from, to string) {
	text, err := os.ReadFile(p.Config)
	require.NoError(p.t, err)
	require.Contains(p.t, string(text), from)
	require.NoError(p.t, os.WriteFile(p.Config, []byte(strings.Replace(string(text), from, to, 1)), 0o600))
}

func (p patient) add(line string) { p.edit("api_keys:", line+"\napi_keys:") }

func TestEachFaultIsFoundWithItsMend(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		permissions map[string]string
		harm        func(patient)
		status      doctor.Status
		found       string
	}{
		"healthy":          {harm: func(p patient) { p.repo.AddRule("agent/x", "deletion") }},
		"bad config":       {nil, func(p patient) { p.add("polcy: {}") }, doctor.Failed, "polcy"},
		"no key file":      {nil, func(p patient) { p.edit("app.pem", "none.pem") }, doctor.Failed, "none.pem"},
		"not a key":        {nil, func(p patient) { p.edit("app.pem", "gitdoor.yaml") }, doctor.Failed, "key"},
		"open key file":    {nil, func(p patient) { require.NoError(p.t, os.Chmod(p.key, 0o644)) }, doctor.Warning, "every user"},
		"another App":      {nil, func(p patient) { p.edit("app_id: ", "app_id: 9") }, doctor.Failed, "401"},
		"read only":        {map[string]string{"contents": "read", "pull_requests": "write"}, func(patient) {}, doctor.Failed, "lacks contents:write"},
		"too much":         {map[string]string{"contents": "write", "pull_requests": "write", "secrets": "read"}, func(patient) {}, doctor.Warning, "secrets:read"},
		"no workflows":     {nil, func(p patient) { p.edit("app_id:", "workflows: true, app_id:") }, doctor.Failed, "lacks workflows:write"},
		"not installed":    {nil, func(p patient) { p.repo.SetInstalled(false) }, doctor.Failed, "installed"},
		"misspelt prewarm": {nil, func(p patient) { p.add("prewarm: [acme/apy]") }, doctor.Failed, "no such repository"},
		"suspended":        {nil, func(p patient) { p.GitHub.SetSuspended("acme", true) }, doctor.Failed, "suspended"},
		"no force push":    {nil, func(p patient) { p.repo.ForbidForcePush("agent/x") }, doctor.Warning, "the rewrite's force push"},
		"cache in a file":  {nil, func(p patient) { p.add("cache_dir: app.pem/cache") }, doctor.Failed, "not a directory"},
		"little room":      {nil, func(p patient) { p.edit("1MiB", "900TiB") }, doctor.Warning, "has only"},
		"no callers":       {nil, func(p patient) { p.edit("slack: {allow", "email: {allow") }, doctor.Warning, "slack is in use"},
		"a bot that binds": {nil, func(p patient) { p.edit("[runs:write]", "[runs:write, identity:write]") }, doctor.Warning, "the key bot"},
		"no bot":           {nil, func(p patient) { p.edit("[runs:write]", "[audit:read]") }, doctor.Failed, "no key has runs:write"},
		"short key":        {nil, func(p patient) { p.edit(p.BotKey, "password") }, doctor.Warning, "short enough"},
		"plain HTTP":       {nil, func(p patient) { p.edit("admin_listen: 127.0.0.1", "admin_listen: 0.0.0.0") }, doctor.Warning, "plain HTTP"},
		"no certificate":   {nil, func(p patient) { p.add("tls: {cert_file: a.crt, key_file: a.key}") }, doctor.Failed, "a.crt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := stage.New(t.TempDir(), fakegithub.Options{Permissions: c.permissions})
			require.NoError(t, err)
			defer s.Close()
			repo, err := s.GitHub.AddRepo("acme/api")
			require.NoError(t, err)
			files, err := s.Configure("door", "", "", "callers: {slack: {allow: [any]}}\nlimits: {max_pack_bytes: 1MiB}")
			require.NoError(t, err)
			c.harm(patient{s, files, t, repo, filepath.Join(filepath.Dir(files.Config), "app.pem")})

			faults := 0
			for _, result := range doctor.Examine(t.Context(), files.Config, doctor.Options{Branch: "agent/x"}) {
				// The test cannot choose how full this machine's disk is.
				if result.Status != doctor.OK && (result.Check != "data_dir" || result.Status == doctor.Failed) {
					faults++
					assert.Equal(t, c.status, result.Status, result)
					assert.Contains(t, result.Found, c.found)
					assert.NotEmpty(t, result.Mend)
				}
			}
			assert.Equal(t, c.status != "", faults > 0)
			assert.NoDirExists(t, files.DataDir)
		})
	}
}
