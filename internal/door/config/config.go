// Package config reads the door's YAML file.
//
// Start at [Load]. A Config that it returns is whole: defaults are filled in,
// paths are absolute and every value is checked. Whatever is wrong with a file
// is reported at once, each fault with its line and none with a secret.
package config

import (
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// Config is everything that a door is told.
type Config struct {
	Listen      string
	AdminListen string
	PublicURL   string // empty if it depends on a port that the system has yet to choose
	DataDir     string
	CacheDir    string
	DatabaseURL Secret // empty for SQLite
	Prewarm     []policy.RepoPattern
	TLS         TLS
	AdminTLS    TLS
	GitHub      GitHub
	Signing     Signing
	APIKeys     []APIKey
	Actions     []JobRule
	Webhooks    []Webhook
	Policy      Policy // before overrides: see [Config.PolicyFor]
	Repos       []Override
	Bindings    []Binding
	Callers     policy.Callers
	Limits      Limits

	HealthListen  string // empty for no third listener
	ShutdownDelay time.Duration

	Settings Settings // for the audit log
}

// Storage says where the database is.
type Storage struct {
	DataDir     string
	DatabaseURL Secret
}

// TLS is a listener's certificate. The zero value serves plain HTTP.
type TLS struct {
	CertFile string
	KeyFile  string
}

// Enabled reports whether the listener serves HTTPS.
func (t TLS) Enabled() bool { return t.CertFile != "" }

// Binding is an entry under bindings. Its ID is zero if the file gives a login alone.
type Binding = policy.Binding

// Secret is text that fmt, slog and JSON all print as "[redacted]".
type Secret string

const redacted = "[redacted]"

// Reveal returns the text itself.
func (s Secret) Reveal() string { return string(s) }

// Format redacts under every verb, which a String method would not.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue redacts in logs.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText redacts in JSON and YAML.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
