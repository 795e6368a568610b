package config

import (
	"cmp"
	"fmt"

	"github.com/gitdoor/gitdoor/policy"
)

// TemplateValues fills in a first file. What is left empty takes its default,
// and an empty key is read from the environment.
type TemplateValues struct {
	AppID          int64
	PrivateKeyFile string
	GitURL         string
	APIURL         string
	NoreplyDomain  string
	Listen         string
	AdminListen    string
	BotKey         string
	AdminKey       string
	AuditKey       string
	IncidentKey    string
	Login          string // if set, it is bound to Me, and gh may write
}

// Me is the person who ran gitdoor init.
const Me policy.Principal = "cli:me"

// Go's %q writes only escapes that YAML's double quotes share.
const template = `# gitdoor's settings. docs/configuration.md lists every key.
# ${NAME} in a value reads the environment. Relative paths start at this folder.

listen: %q # for sandboxes: git, LFS and their own run
admin_listen: %q # for the bot and for you; keep sandboxes away from it
# public_url: https://gitdoor.example.com # how sandboxes reach listen, if not by that address
data_dir: ./data # runs, bindings and the audit log: back it up

github:
  app_id: %d
  private_key_file: %q
  git_url: %q
%s
# Give each key to its holder alone. The bot must never hold identity:write.
api_keys:
  - {name: bot, token: %q, grants: ["runs:write"]}
  - {name: identity-admin, token: %q, grants: ["identity:write"]}
  - {name: security, token: %q, grants: ["audit:read"]}
  - {name: on-call, token: %q, grants: ["incident:write"]} # can stop everything, and start nothing

# What a push with someone else's name in it meets: reject, record or observe.
policy:
  author: reject
  committer: reject
  trailer: reject
  coauthors: ["Claude* <noreply@anthropic.com>"] # tools that may name themselves in Co-authored-by
  requester_needs: permission # who asks, steers or approves needs that right on GitHub
  protected_branches: [main, master]
  api: %s # what gh may do in a sandbox: off, read or write. See docs/gh.md
  secrets: reject # or observe, or off
  # These decide what runs in CI and who reviews. A run needs allow_paths to change them.
  protected_paths: [.github/workflows/, .github/actions/, CODEOWNERS]

# For commits that GitHub shows as Verified: a machine user, and its Ed25519 signing key.
# signing: {login: acme-agent, key_file: agent.key}

# Whose GitHub account a person is. requester_needs asks for one, except of a github:ID.
%s

# To narrow who may ask, steer or approve, beyond requester_needs.
# callers:
#   slack: {allow: ["role:engineering"]}
`

// Template returns the short, commented file that gitdoor init writes.
func Template(v TemplateValues) []byte {
	// These are left out unless given, so that they follow a later edit of git_url.
	var derived string
	if v.APIURL != "" {
		derived += fmt.Sprintf("  api_url: %q\n", v.APIURL)
	}
	if v.NoreplyDomain != "" {
		derived += fmt.Sprintf("  noreply_domain: %q\n", v.NoreplyDomain)
	}
	mode := APIRead
	bindings := "# bindings:\n#   slack:U123: {login: octocat}"
	if v.Login != "" {
		mode = APIWrite
		bindings = fmt.Sprintf("bindings:\n  %s: {login: %q} # gitdoor agent's requester", Me, v.Login)
	}
	return fmt.Appendf(nil, template,
		cmp.Or(v.Listen, DefaultListen), cmp.Or(v.AdminListen, DefaultAdminListen),
		v.AppID, cmp.Or(v.PrivateKeyFile, "app.pem"), cmp.Or(v.GitURL, DefaultGitURL), derived,
		cmp.Or(v.BotKey, "${BOT_KEY}"), cmp.Or(v.AdminKey, "${ADMIN_KEY}"), cmp.Or(v.AuditKey, "${AUDIT_KEY}"),
		cmp.Or(v.IncidentKey, "${INCIDENT_KEY}"), mode, bindings)
}
