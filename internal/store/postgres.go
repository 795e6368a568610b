package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

func (s *Store) connectPostgres(ctx context.Context) error {
	config, err := pgx.ParseConfig(s.opts.DatabaseURL)
	// The parser's error is not shown, because it may quote the password. A bare "/"
	// or "@" in a password puts the rest of it in the host or the database's name,
	// which later errors would show.
	if err != nil || strings.Contains(config.Host+config.Database, "@") {
		return errors.New("database_url cannot be used: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode the password, and check its parameters and the files that they name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = s.opts.Timeout
	}

	// The server drops a silent door well after that door has given up on a silent
	// server, so two doors never both believe that they hold a lock.
	dropSilentDoor := strconv.FormatInt(3*s.opts.Timeout.Milliseconds(), 10)
	settings := map[string]string{
		"application_name":   "gitdoor",
		"client_encoding":    "UTF8",
		"synchronous_commit": "on",
		// Under a stricter level, a door that waited for the chain's head would fail.
		"default_transaction_isolation": "read committed",
		// Statements are planned once, perhaps while their tables are still empty.
		"enable_seqscan": "off",
		"jit":            "off",
		// The server must notice a door that froze or vanished while it held locks.
		"idle_in_transaction_session_timeout": dropSilentDoor,
		"tcp_keepalives_idle":                 "5",
		"tcp_keepalives_interval":             "5",
		"tcp_keepalives_count":                "3",
	}
	maps.Copy(settings, config.RuntimeParams)
	poolConfig := withSettings(config, settings)
	s.writers = stdlib.OpenDB(*poolConfig)
	s.DB = sqldb.New(sqldb.Postgres, stdlib.OpenDB(*poolConfig), s.writers, s.opts.Timeout)

	var schema, encoding string
	err = s.read(ctx).Row(`SELECT COALESCE(current_schema(), ''), current_setting('server_encoding')`, nil,
		&schema, &encoding)
	if err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s, and only UTF8 can hold every name: "+
			"run `CREATE DATABASE NAME ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0`, "+
			"move any data there with pg_dump and pg_restore, and point database_url at it", encoding)
	}

	settings["idle_session_timeout"] = dropSilentDoor
	s.advisory = newAdvisoryLocks(withSettings(config, settings), schema, s.opts.Timeout)
	return nil
}

// withSettings returns a copy of config whose connections have these settings.
// Most are set by a query once the connection is made, because PgBouncer refuses
// a client whose startup message has a parameter that it does not know.
func withSettings(config *pgx.ConnConfig, settings map[string]string) *pgx.ConnConfig {
	config = config.Copy()
	config.RuntimeParams = map[string]string{}
	byQuery := map[string]string{}
	for name, value := range settings {
		switch name {
		case "application_name", "client_encoding": // PgBouncer knows these.
			config.RuntimeParams[name] = value
		case "options": // This holds command-line switches, which no query can set.
			config.RuntimeParams[name] = value
		default:
			byQuery[name] = value
		}
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		// A pooler accepts a client at once, and then makes its first query wait for a free server.
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		return applySettings(ctx, conn, byQuery)
	}
	return config
}

func applySettings(ctx context.Context, conn *pgconn.PgConn, settings map[string]string) error {
	object, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	const query = `SELECT set_config(key, value, false) FROM json_each_text($1)`
	if _, err := conn.ExecParams(ctx, query, [][]byte{object}, nil, nil, nil).Close(); err != nil {
		return fmt.Errorf("apply the session's settings: %w", err)
	}
	return nil
}
