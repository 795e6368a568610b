package store

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

func (s *Store) connectPostgres(ctx context.Context) error {
	config, err := pgx.ParseConfig(s.opts.DatabaseURL)
	// The parser's message quotes the URL, and cannot find the password in a broken
	// one. A bare "/" or "@" in a password moves its rest to where errors show it.
	if err != nil || strings.Contains(config.Host+config.Database, "@") {
		return errors.New("database_url cannot be used: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode the password, and check its parameters and the files that they name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = s.opts.Timeout
	}
	settings := map[string]string{
		"application_name":   "gitdoor",
		"client_encoding":    "UTF8",
		"synchronous_commit": "on",
		// Under a stricter level, a door that waited for the head would fail.
		"default_transaction_isolation": "read committed",
		// Statements are planned once, perhaps while their tables are still empty.
		"enable_seqscan": "off",
		"jit":            "off",
		// The server must notice a door that froze or vanished with locks in hand.
		"idle_in_transaction_session_timeout": s.abandonedAfter(),
		"tcp_keepalives_idle":                 "5",
		"tcp_keepalives_interval":             "5",
		"tcp_keepalives_count":                "3",
	}
	maps.Copy(settings, config.RuntimeParams)
	config.RuntimeParams = settings
	s.dialect = postgresDialect
	s.readers = newPool(stdlib.OpenDB(*config), readerConns)
	s.writers = newPool(stdlib.OpenDB(*config), writerConns)

	schema, err := one(s.read(ctx), plainColumn[string], `SELECT COALESCE(current_schema(), '')`)
	if err != nil {
		return err
	}
	config = config.Copy()
	config.RuntimeParams["idle_session_timeout"] = s.abandonedAfter()
	s.advisory = newAdvisoryLocks(config, schema, s.opts.Timeout)
	return nil
}

// abandonedAfter is how long the server bears a silent door. It is well past the
// time in which a door gives up on a silent server, so no two hold one lock.
func (s *Store) abandonedAfter() string {
	return strconv.FormatInt(3*s.opts.Timeout.Milliseconds(), 10)
}
