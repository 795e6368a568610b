package config

import (
	"cmp"
	"net"
	"path/filepath"

	"github.com/gitdoor/gitdoor/policy"
)

// The defaults that are addresses.
const (
	DefaultListen        = "127.0.0.1:8417"
	DefaultAdminListen   = "127.0.0.1:8418"
	DefaultAPIURL        = "https://api.github.com"
	DefaultGitURL        = "https://github.com"
	DefaultNoreplyDomain = "users.noreply.github.com"
)

// Load reads and checks a file. It opens none of the files that it names.
func Load(path string) (*Config, error) {
	top, err := open(path)
	if err != nil {
		return nil, err
	}
	c := defaults(top.doc)
	given := top.fields(c.fields(top.doc), "github")
	if err := top.doc.err(); err != nil {
		return nil, err
	}
	c.resolveActions(given["actions"])
	c.resolveCacheDir(cmp.Or(given["cache_dir"], given["data_dir"], top))
	c.resolveListeners(cmp.Or(given["listen"], given["admin_listen"], top))
	if err := top.doc.err(); err != nil {
		return nil, err
	}
	c.Settings = Settings{}
	c.Settings.add(top)
	return c, nil
}

// LoadStorage reads only where the database is, so it needs no other variable.
// Unknown top-level keys are still errors: a misspelled database_url would
// otherwise point a command at the wrong database.
func LoadStorage(path string) (*Storage, error) {
	top, err := open(path)
	if err != nil {
		return nil, err
	}
	c := defaults(top.doc)
	known := c.fields(top.doc)
	for key := range known {
		if key != "data_dir" && key != "database_url" {
			known[key] = func(value) {}
		}
	}
	top.fields(known)
	if err := top.doc.err(); err != nil {
		return nil, err
	}
	return &Storage{c.DataDir, c.DatabaseURL}, nil
}

func defaults(d *document) *Config {
	return &Config{
		Listen:      DefaultListen,
		AdminListen: DefaultAdminListen,
		DataDir:     filepath.Join(d.dir, "data"),
		Policy:      DefaultPolicy(),
		Limits:      DefaultLimits(),
	}
}

func (c *Config) fields(d *document) fields {
	return fields{
		"listen":         scalar(&c.Listen, listenAddress),
		"admin_listen":   scalar(&c.AdminListen, listenAddress),
		"health_listen":  scalar(&c.HealthListen, listenAddress),
		"shutdown_delay": scalar(&c.ShutdownDelay, duration),
		"public_url":     scalar(&c.PublicURL, webURL),
		"data_dir":       scalar(&c.DataDir, d.filePath),
		"cache_dir":      scalar(&c.CacheDir, d.filePath),
		"database_url":   scalar(&c.DatabaseURL, postgresURL),
		"prewarm":        list(&c.Prewarm, policy.ParseRepoPattern),
		"tls":            c.TLS.read,
		"admin_tls":      c.AdminTLS.read,
		"github":         c.GitHub.read,
		"signing":        c.Signing.read,
		"api_keys":       c.readAPIKeys,
		"actions":        c.readActions,
		"webhooks":       c.readWebhooks,
		"policy":         func(v value) { readPolicy(v).apply(&c.Policy) },
		"repos":          c.readRepos,
		"bindings":       c.readBindings,
		"callers":        c.readCallers,
		"limits":         c.Limits.read,
	}
}

func (t *TLS) read(v value) {
	given := v.fields(fields{
		"cert_file": scalar(&t.CertFile, v.doc.filePath),
		"key_file":  scalar(&t.KeyFile, v.doc.filePath),
	})
	if len(given) == 1 {
		v.failf("give both cert_file and key_file")
	}
}

// resolveCacheDir fills in the default, and reports any fault at the given value.
func (c *Config) resolveCacheDir(at value) {
	c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.DataDir, "cache"))
	if rel, err := filepath.Rel(realPath(c.CacheDir), realPath(c.DataDir)); err == nil && filepath.IsLocal(rel) {
		at.failf("cache_dir is disposable, so it may not be or contain data_dir")
	}
}

// realPath follows the symbolic links in as much of a path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// resolveListeners checks the two addresses, and derives PublicURL from Listen where it can.
func (c *Config) resolveListeners(at value) {
	host, port, _ := net.SplitHostPort(c.Listen)
	switch {
	case c.Listen == c.AdminListen && port != "0":
		at.failf("listen and admin_listen must differ: sandboxes may reach only the first")
	case c.PublicURL != "": // the file gives it
	case host == "" || net.ParseIP(host).IsUnspecified():
		at.failf("this is every address of the machine, so set public_url to the one that sandboxes use")
	case port == "0": // the system has yet to choose the port
	case c.TLS.Enabled():
		c.PublicURL = "https://" + c.Listen
	default:
		c.PublicURL = "http://" + c.Listen
	}
}
