package config_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

const minimal = "github: {app_id: 1, private_key_file: app.pem}\n"

func write(t *testing.T, dir, text string) string {
	t.Helper()
	path := filepath.Join(dir, "door.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, dir, text string) *config.Config {
	t.Helper()
	c, err := config.Load(write(t, dir, text))
	require.NoError(t, err)
	c.Settings = nil // they keep the file's spelling, and the tests of the audit log read them
	return c
}

func sample(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	return string(text)
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	want := &config.Config{
		Listen: "127.0.0.1:8417", AdminListen: "127.0.0.1:8418", PublicURL: "http://127.0.0.1:8417",
		DataDir: filepath.Join(dir, "data"), CacheDir: filepath.Join(dir, "data", "cache"),
		GitHub: config.GitHub{
			AppID: 1, PrivateKeyFile: filepath.Join(dir, "app.pem"),
			APIURL: "https://api.github.com", GitURL: "https://github.com", NoreplyDomain: "users.noreply.github.com",
		},
		Policy: config.Policy{
			Modes:             policy.Modes{Author: policy.RejectMode, Committer: policy.RejectMode, Trailer: policy.RejectMode},
			ProtectedBranches: []string{"main", "master"}, Ship: policy.ShipApproval, API: config.APIRead,
			Secrets: policy.RejectSecrets, RequesterNeeds: config.NeedsPermission,
			ProtectedPaths: []policy.PathPattern{".github/workflows/", ".github/actions/", "CODEOWNERS"},
			Carried:        config.Conflicts, OutsideCommits: config.KeepOutside,
			TrailerKeys: policy.DefaultTrailerKeys(),
		},
		Limits: config.DefaultLimits(),
	}
	assert.Equal(t, want, load(t, dir, minimal))
	assert.Equal(t, want, load(t, dir, minimal+"database_url: \"\"\nlimits: {}\npolicy:\n  protected_branches:\n"))
}

func TestEverySetting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := load(t, dir, sample(t))
	in := func(name string) string { return filepath.Join(dir, name) }
	allow := func(surface policy.Surface, text string) policy.Allow {
		entry, err := policy.ParseAllow(surface, text)
		require.NoError(t, err)
		return entry
	}
	limits := config.DefaultLimits()
	limits.MaxPackBytes, limits.MaxObjectBytes, limits.MaxCommits, limits.StallTimeout = 512<<20, 1_000_000, 10_000, 90*time.Second
	c.Repos = nil
	assert.Equal(t, &config.Config{
		Listen: "0.0.0.0:8417", AdminListen: "127.0.0.1:9418", PublicURL: "https://door.example.com",
		DataDir: in("state"), CacheDir: in("scratch/cache"), DatabaseURL: "postgres://door:database-password@db/door",
		Prewarm:  []policy.RepoPattern{"acme/api"},
		TLS:      config.TLS{CertFile: in("door.crt"), KeyFile: in("door.key")},
		AdminTLS: config.TLS{CertFile: in("admin.crt"), KeyFile: in("admin.key")},
		GitHub: config.GitHub{
			AppID: 1234, PrivateKeyFile: in("app.pem"), APIURL: "http://127.0.0.1:1/api/v3", GitURL: "http://127.0.0.1:1",
			NoreplyDomain: "users.noreply.ghe.example.com", Workflows: true,
		},
		APIKeys: []config.APIKey{
			{Name: "bot", Token: "bot-key-secret", Scopes: []config.Scope{config.RunsWrite}},
			{Name: "security", Token: "00123456", Scopes: []config.Scope{config.AuditRead, config.IdentityWrite}},
		},
		Policy: config.Policy{
			Modes:             policy.Modes{Author: policy.RecordMode, Committer: policy.RejectMode, Trailer: policy.RejectMode},
			ProtectedBranches: []string{"main", "release/*"}, ReadRepos: []policy.RepoPattern{"acme/lib-*"},
			PublicReads: true, Carried: config.SamePatch, OutsideCommits: config.RewriteOutside, Ship: policy.ShipTrusted,
			API:     config.APIRead,
			Secrets: policy.RejectSecrets, RequesterNeeds: config.NeedsPermission,
			ProtectedPaths: []policy.PathPattern{".github/workflows/", ".github/actions/", "CODEOWNERS"},
			TrailerKeys:    policy.DefaultTrailerKeys(),
		},
		Bindings: []config.Binding{
			{Principal: "slack:UIVY", Login: "ivy-dev", Aliases: []policy.Principal{"email:ivy@example.com"}},
			{Principal: "slack:URAJ", Login: "raj", ID: 77},
		},
		Callers: policy.Callers{
			"slack":  {Allow: []policy.Allow{allow("slack", "user:UIVY"), allow("slack", "role:ingénierie")}, Context: policy.QuoteAllowed},
			"github": {Allow: []policy.Allow{allow("github", "permission:triage")}, Context: policy.QuoteNote},
			"teams":  {Context: policy.QuoteNote},
		},
		Limits: limits,
	}, c)
}

func TestOverridesApplyKeyByKey(t *testing.T) {
	t.Parallel()
	c := load(t, t.TempDir(), sample(t))
	assert.Equal(t, []policy.RepoName{"Acme/Legacy", "other/new"}, c.OverriddenRepos())
	want := c.Policy
	assert.Equal(t, want, c.PolicyFor("acme-labs/legacy"))

	want.Author, want.Committer, want.PublicReads = policy.RejectMode, policy.RecordMode, false
	assert.Equal(t, want, c.PolicyFor("ACME/api"))

	want.Committer, want.Trailer, want.ProtectedBranches = policy.RejectMode, policy.RecordMode, []string{}
	assert.Equal(t, want, c.PolicyFor("acme/LEGACY"))
	assert.Equal(t, want, c.PolicyFor("acme/renamed", "acme/legacy"), "an override follows a rename")

	want.Trailer = policy.RejectMode
	assert.Equal(t, want, c.PolicyFor("other/new", "acme/legacy"), "the current name wins")
}

func TestPublicURLFollowsTheListener(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"listen: '[::1]:80'":                                  "http://[::1]:80",
		"tls: {cert_file: a, key_file: b}":                    "https://127.0.0.1:8417",
		"listen: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0":      "",
		"listen: ':8417'\npublic_url: HTTP://Door:8417/git//": "http://door:8417/git",
	} {
		assert.Equal(t, want, load(t, t.TempDir(), minimal+text).PublicURL, text)
	}
}

func TestAFileReadsAlikeHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	dir, text := t.TempDir(), sample(t)
	read := func(text string) (*config.Config, config.Policy) {
		c := load(t, dir, text)
		p := c.PolicyFor("acme/legacy")
		c.Repos = nil
		return c, p
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	want, wantPolicy := read(text)
	for name, variant := range map[string]string{
		"CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16": utf16, "markers": "---\n" + text + "---\n",
		"letter case": strings.NewReplacer("record", "Record", "policy", "Policy", "slack", "Slack", "Acme/Legacy", "aCME/legacy.git").Replace(text),
	} {
		got, gotPolicy := read(variant)
		assert.Equal(t, want, got, name)
		assert.Equal(t, wantPolicy, gotPolicy, name)
	}
}

func TestVariablesAreValuesOnly(t *testing.T) {
	t.Setenv("DOOR_APP", "42\r\n")
	t.Setenv("DOOR_DIR", "x\npolicy: {author: record} ${DOOR_APP}")
	dir := t.TempDir()
	c := load(t, dir, "data_dir: a/${DOOR_DIR}/$b\ngithub:\n  app_id: ${DOOR_APP}\n  private_key_file: k")
	assert.EqualValues(t, 42, c.GitHub.AppID)
	assert.Equal(t, filepath.Join(dir, "a/x\npolicy: {author: record} ${DOOR_APP}/$b"), c.DataDir)
	assert.Equal(t, policy.RejectMode, c.Policy.Author)
}

func TestLoadStorageNeedsNoOtherSetting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const rest = "\napi_keys: [{token: '${DOOR_UNSET}'}]\ngithub: {app_id: '${DOOR_UNSET}'}"
	storage, err := config.LoadStorage(write(t, dir, "database_url: postgres://db/door"+rest))
	require.NoError(t, err)
	assert.Equal(t, &config.Storage{DataDir: filepath.Join(dir, "data"), DatabaseURL: "postgres://db/door"}, storage)

	_, err = config.LoadStorage(write(t, dir, "databse_url: postgres://db/door"+rest))
	assert.ErrorContains(t, err, `door.yaml:1: top level: unknown key "databse_url"`)
}

func TestSecretsNeverPrint(t *testing.T) {
	t.Parallel()
	c := load(t, t.TempDir(), sample(t))
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb, c)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", c, "url", c.DatabaseURL)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", c, "url", c.DatabaseURL)
	require.NoError(t, json.NewEncoder(&out).Encode(c))
	assert.Contains(t, out.String(), "[redacted]")
	assert.NotRegexp(t, "database-password|bot-key-secret", out.String())
	assert.Equal(t, "bot-key-secret", c.APIKeys[0].Token.Reveal())
}

func TestTemplateLoads(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	values := config.TemplateValues{AppID: 7, PrivateKeyFile: `k: "é" #\n.pem`, BotKey: `*bot"key`, AdminKey: "admin-key", AuditKey: "12345678", IncidentKey: "incident-key"}
	text := string(config.Template(values))
	c := load(t, dir, text)
	assert.Equal(t, filepath.Join(dir, values.PrivateKeyFile), c.GitHub.PrivateKeyFile)
	// The smallest config is as safe as this one.
	defaults := config.DefaultPolicy()
	defaults.RequesterNeedsGiven = true
	defaults.CoAuthors = []policy.CoAuthorPattern{"Claude* <noreply@anthropic.com>"}
	assert.Equal(t, defaults, c.Policy)
	assert.Equal(t, []config.APIKey{
		{Name: "bot", Token: `*bot"key`, Scopes: []config.Scope{config.RunsWrite}},
		{Name: "identity-admin", Token: "admin-key", Scopes: []config.Scope{config.IdentityWrite}},
		{Name: "security", Token: "12345678", Scopes: []config.Scope{config.AuditRead}},
		{Name: "on-call", Token: "incident-key", Scopes: []config.Scope{config.IncidentWrite}},
	}, c.APIKeys)

	c = load(t, dir, regexp.MustCompile(`(?m)^# ( *[a-z_]+:)`).ReplaceAllString(text, "$1"))
	assert.Len(t, c.Bindings, 1, "the commented examples load too")
	assert.Len(t, c.Callers, 1)
}

// The manual's table is the one place outside the code that gives the defaults.
func TestTheManualGivesEveryLimitWithItsDefault(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/limits.md")
	require.NoError(t, err)
	rows := regexp.MustCompile("(?m)^\\| `(max_\\w+|\\w+_timeout|api_\\w+)` \\| `(\\w+)` \\|").FindAllStringSubmatch(string(manual), -1)
	require.Len(t, rows, reflect.TypeFor[config.Limits]().NumField())

	defaults, changed := minimal+"limits:\n", minimal+"limits:\n"
	for _, row := range rows {
		defaults += fmt.Sprintf("  %s: %s\n", row[1], row[2])
		changed += fmt.Sprintf("  %s: 1%s\n", row[1], row[2])
	}
	assert.Equal(t, config.DefaultLimits(), load(t, t.TempDir(), defaults).Limits)
	before, after := reflect.ValueOf(config.DefaultLimits()), reflect.ValueOf(load(t, t.TempDir(), changed).Limits)
	for i := range before.NumField() {
		assert.Greater(t, after.Field(i).Int(), before.Field(i).Int(), before.Type().Field(i).Name)
	}
}

func TestPatternThatCannotMeanWhatItSeemsIsAnError(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"protected_branches", "branches", "sources"} {
		for _, pattern := range []string{"!agent/*", "{main,dev}", "main,dev", "main|dev", "main$", "^main", "v[0-9]", "refs/heads/main"} {
			_, err := config.Load(write(t, t.TempDir(), minimal+"policy: {"+key+": ['"+pattern+"']}"))
			assert.ErrorContains(t, err, "policy."+key, pattern)
		}
	}
	for _, line := range []string{"trailer_keys: [Signed off]", "coauthors: [Claude]", "coauthors: ['Claude <*@anthropic.com>']"} {
		_, err := config.Load(write(t, t.TempDir(), minimal+"policy: {"+line+"}"))
		assert.Error(t, err, line)
	}
	assert.Equal(t, []policy.TrailerKey{}, load(t, t.TempDir(), minimal+"policy: {trailer_keys: []}").Policy.TrailerKeys)
}

func TestTheGuidesConfigsLoad(t *testing.T) {
	for _, name := range []string{"BOT_KEY", "ADMIN_KEY", "INCIDENT_KEY", "SUPPORT_KEY"} {
		t.Setenv(name, "the-"+name)
	}
	t.Setenv("DATABASE_URL", "postgres://127.0.0.1/gitdoor")
	t.Setenv("WEBHOOK_SECRET", "whsec_"+strings.Repeat("A", 44))
	for _, page := range []string{"operations", "actions", "access"} {
		text, err := os.ReadFile("../../../docs/" + page + ".md")
		require.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			if !strings.Contains(block[1], "github:") {
				block[1] = minimal + block[1]
			}
			load(t, t.TempDir(), block[1])
		}
	}
}
