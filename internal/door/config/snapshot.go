package config

import (
	"context"
	"net/http"
	"sync/atomic"
)

// Source holds the door's config. Services keep the Source and never a Config,
// so that one request reads one snapshot from its start to its end.
type Source struct {
	current atomic.Pointer[Config]
}

// NewSource returns a source of this config, which must not be changed afterwards.
func NewSource(c *Config) *Source {
	source := &Source{}
	source.current.Store(c)
	return source
}

// Set gives later requests this config, which must not be changed afterwards.
func (s *Source) Set(c *Config) { s.current.Store(c) }

type snapshotKey struct{}

// For returns the snapshot of the request that ctx belongs to. Outside a request
// it returns the current config.
func (s *Source) For(ctx context.Context) *Config {
	if snapshot, ok := ctx.Value(snapshotKey{}).(*Config); ok {
		return snapshot
	}
	return s.current.Load()
}

// Handler takes a snapshot for each request, and passes the request on.
func (s *Source) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := context.WithValue(r.Context(), snapshotKey{}, s.current.Load())
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
