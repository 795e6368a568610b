package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// profile is what one agent needs to start. The zero profile is that of any other command.
type profile struct {
	variables    []string // passed in, if they are set
	urlVariable  string   // names another host for the model, which the command may then reach
	hosts        []string // of the model, which --allow-host need not name
	keys         []string // those variables that make a login needless
	logins       []string // copied in, from beneath the user's home
	loginField   string   // the one to copy, where that file has other services' tokens too
	instructions string   // the file in its home that it reads as such
	whenConfined []string // more of its env
	// settings returns files for its home. Those of the user's stay out: they can hold tokens, and start programs.
	settings func(s *Session, clone string) map[string]string
}

var profiles = map[string]profile{
	"claude": {
		variables: []string{
			"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
		},
		urlVariable:  "ANTHROPIC_BASE_URL",
		hosts:        []string{"*.anthropic.com", "claude.ai", "claude.com", "*.claude.com"},
		keys:         []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		logins:       []string{".claude/.credentials.json"},
		loginField:   "claudeAiOauth",
		instructions: ".claude/CLAUDE.md",
		whenConfined: []string{"IS_SANDBOX=1", "DISABLE_AUTOUPDATER=1"},
		settings:     claudeSettings,
	},
	"codex": {
		variables:    []string{"CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"},
		urlVariable:  "OPENAI_BASE_URL",
		hosts:        []string{"*.openai.com", "chatgpt.com"},
		keys:         []string{"CODEX_API_KEY", "OPENAI_API_KEY"},
		logins:       []string{".codex/auth.json"},
		instructions: ".codex/AGENTS.md",
		settings:     codexSettings,
	},
	"gemini": {
		variables:   []string{"GEMINI_API_KEY", "GEMINI_MODEL", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT"},
		urlVariable: "GOOGLE_GEMINI_BASE_URL",
		hosts: []string{
			"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com",
			"www.googleapis.com", "accounts.google.com",
		},
		keys:         []string{"GEMINI_API_KEY"},
		logins:       []string{".gemini/oauth_creds.json", ".gemini/gemini-credentials.json"},
		instructions: ".gemini/GEMINI.md",
		whenConfined: []string{"GEMINI_CLI_TRUST_WORKSPACE=true"},
		settings:     geminiSettings,
	},
}

func claudeSettings(s *Session, clone string) map[string]string {
	const form = `{"hasCompletedOnboarding": true, "projects": {%q: {"hasTrustDialogAccepted": %t}}}`
	return map[string]string{".claude.json": fmt.Sprintf(form, clone, !s.Unconfined)}
}

func codexSettings(s *Session, clone string) map[string]string {
	// A login shell would lose PATH.
	text := "allow_login_shell = false\ncheck_for_update_on_startup = false\n"
	if address := s.getenv("OPENAI_BASE_URL"); address != "" {
		text += fmt.Sprintf("openai_base_url = %q\n", address)
	}
	if !s.Unconfined { // Its own sandbox would make .git read-only, and cut off the door.
		text += fmt.Sprintf("sandbox_mode = \"danger-full-access\"\n[projects.%q]\ntrust_level = \"trusted\"\n", clone)
	}
	files := map[string]string{".codex/config.toml": text}
	if key := s.getenv("OPENAI_API_KEY"); key != "" {
		files[".codex/auth.json"] = fmt.Sprintf(`{"OPENAI_API_KEY": %q}`, key)
	}
	return files
}

func geminiSettings(s *Session, _ string) map[string]string {
	login := "oauth-personal"
	if s.getenv("GEMINI_API_KEY") != "" {
		login = "gemini-api-key"
	}
	const form = `{"security": {"auth": {"selectedType": %q}},
	"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`
	return map[string]string{".gemini/settings.json": fmt.Sprintf(form, login)}
}

const instructions = `## Git

- You are in a fresh clone, on a branch that you may push.
- Name any other branch beneath $GITDOOR_BRANCH, if that ends with a slash.
- Commit your work and push it with ` + "`git push -u origin HEAD`" + `.
- A draft pull request is opened for each pushed branch.
- Your git identity is set. Do not pass --author, and write no trailer with another person's name.
- If a push is refused, follow the first ` + "`gitdoor: hint:`" + ` line. You need no GitHub token.
- gh works. To write the pull request yourself, give ` + "`gh pr create`" + ` the flag --draft.
`

// Credentials are the files of a workspace's home that must not be kept.
func Credentials() []string {
	files := []string{".config/gitdoor", ".config/gh"}
	for _, p := range profiles {
		files = append(files, p.logins...)
	}
	return files
}

// furnish writes the agent's files into its new home.
func (s *Session) furnish(c *Command, home string) error {
	if s.profile.settings == nil {
		return nil
	}
	files := s.profile.settings(s, c.Dir)
	files[s.profile.instructions] = instructions
	logins := s.profile.logins
	if slices.ContainsFunc(s.profile.keys, func(name string) bool { return s.getenv(name) != "" }) {
		logins = nil
	}
	for _, name := range logins {
		login, err := s.readLogin(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		files[name] = string(login)
		c.Given = append(c.Given, "a copy of ~/"+name)
	}
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) readLogin(name string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(s.home, name))
	if err != nil || s.profile.loginField == "" {
		return text, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, fmt.Errorf("read ~/%s: %w", name, err)
	}
	maps.DeleteFunc(fields, func(field string, _ json.RawMessage) bool { return field != s.profile.loginField })
	return json.Marshal(fields)
}
