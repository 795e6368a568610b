package config

import (
	"cmp"
	"reflect"
)

// Reloaded returns the config that a running door has after it has read its file
// again. It also returns the keys that the file changes, and that only a restart can.
func (c *Config) Reloaded(file Config) (next *Config, needRestart []string) {
	file.PublicURL = cmp.Or(file.PublicURL, c.PublicURL)
	changed := &needRestart
	keep(changed, "listen", &file.Listen, c.Listen)
	keep(changed, "admin_listen", &file.AdminListen, c.AdminListen)
	keep(changed, "health_listen", &file.HealthListen, c.HealthListen)
	keep(changed, "public_url", &file.PublicURL, c.PublicURL)
	keep(changed, "data_dir", &file.DataDir, c.DataDir)
	keep(changed, "cache_dir", &file.CacheDir, c.CacheDir)
	keep(changed, "database_url", &file.DatabaseURL, c.DatabaseURL)
	keep(changed, "prewarm", &file.Prewarm, c.Prewarm)
	keep(changed, "github", &file.GitHub, c.GitHub)
	keep(changed, "signing", &file.Signing, c.Signing)
	if file.TLS.Enabled() != c.TLS.Enabled() {
		keep(changed, "tls", &file.TLS, c.TLS)
	}
	if file.AdminTLS.Enabled() != c.AdminTLS.Enabled() {
		keep(changed, "admin_tls", &file.AdminTLS, c.AdminTLS)
	}
	limits := &file.Limits
	keep(changed, "limits.stall_timeout", &limits.StallTimeout, c.Limits.StallTimeout)
	keep(changed, "limits.max_cache_bytes", &limits.MaxCacheBytes, c.Limits.MaxCacheBytes)
	keep(changed, "limits.max_fetch_request_bytes", &limits.MaxFetchRequestBytes, c.Limits.MaxFetchRequestBytes)
	file.Settings = file.Settings.keeping(c.Settings, needRestart)
	return &file, needRestart
}

// keep puts the running value back, and lists its key if the file had another.
func keep[T any](changed *[]string, key string, inFile *T, running T) {
	if !reflect.DeepEqual(*inFile, running) {
		*changed = append(*changed, key)
	}
	*inFile = running
}
