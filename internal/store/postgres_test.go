package store_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// findPgBouncer skips the test if there is none, except in CI.
func findPgBouncer(t *testing.T) string {
	path, err := exec.LookPath("pgbouncer")
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian puts it outside a user's PATH.
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("pgbouncer is not installed")
	}
	require.NoError(t, err)
	return path
}

// behindPgBouncer returns options that reach the same store through a PgBouncer
// on loopback, which is in session mode and ignores no startup parameter.
func behindPgBouncer(t *testing.T, opts store.Options) store.Options {
	program := findPgBouncer(t)
	server := must(pgx.ParseConfig(opts.DatabaseURL))(t)
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(t, listener.Close())

	login := "user=" + server.User
	if server.Password != "" {
		login += " password='" + strings.ReplaceAll(server.Password, "'", "''") + "'"
	}
	config := fmt.Sprintf(`[databases]
%s = host=%s port=%d %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = session
`, server.Database, server.Host, server.Port, login, address.Port)
	if os.Geteuid() == 0 {
		config += "user = nobody\n" // It refuses to run as root.
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))

	var log strings.Builder
	pgbouncer := exec.CommandContext(t.Context(), program, path)
	pgbouncer.Stderr = &log
	require.NoError(t, pgbouncer.Start())
	t.Cleanup(func() {
		_ = pgbouncer.Wait() // The end of the test's context has killed it.
		if t.Failed() {
			t.Log("PgBouncer's log:\n" + log.String())
		}
	})
	require.Eventually(t, func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.String())
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)

	pooled := must(url.Parse(opts.DatabaseURL))(t)
	pooled.Host = address.String()
	query := pooled.Query()
	query.Set("sslmode", "disable")
	pooled.RawQuery = query.Encode()
	opts.DatabaseURL = pooled.String()
	return opts
}

// routes are the ways in which a door may reach PostgreSQL.
var routes = map[string]func(*testing.T, store.Options) store.Options{
	"direct":    func(_ *testing.T, opts store.Options) store.Options { return opts },
	"pgbouncer": behindPgBouncer,
}

// onEachRoute gives a test two sets of options for one empty store.
func onEachRoute(t *testing.T, test func(t *testing.T, direct, routed store.Options)) {
	t.Parallel()
	for name, route := range routes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := databases["postgres"](t)
			direct.Timeout = time.Minute
			test(t, direct, route(t, direct))
		})
	}
}

func TestSettingsAreInForce(t *testing.T) {
	onEachRoute(t, func(t *testing.T, direct, routed store.Options) {
		// The URL's parameters are passed on, and win over the door's own.
		routed.DatabaseURL += "&lock_timeout=77s&jit=on"
		s := storetest.Open(t, routed)

		// A trigger runs in the writer's session, so it sees that session's settings.
		db := rawDB(t, direct)
		execute(t, db, `CREATE TABLE seen (name text, setting text, source text);
			CREATE FUNCTION note_settings() RETURNS trigger LANGUAGE plpgsql AS
			$$ BEGIN INSERT INTO seen SELECT name, setting, source FROM pg_settings; RETURN NULL; END $$;
			CREATE TRIGGER note_settings AFTER INSERT ON audit EXECUTE FUNCTION note_settings()`)
		must(s.Append(t.Context(), push(1)))(t)

		for name, want := range map[string]string{
			"application_name":                    "gitdoor",
			"synchronous_commit":                  "on",
			"default_transaction_isolation":       "read committed",
			"enable_seqscan":                      "off",
			"idle_in_transaction_session_timeout": "180000",
			"tcp_keepalives_idle":                 "5",
			"lock_timeout":                        "77000",
			"jit":                                 "on",
		} {
			var setting, source string
			row := db.QueryRowContext(t.Context(), `SELECT setting, source FROM seen WHERE name = $1`, name)
			require.NoError(t, row.Scan(&setting, &source), name)
			assert.Equal(t, want, setting, name)
			assert.Contains(t, []string{"client", "session"}, source, "%s is only the server's default", name)
		}
		assert.EqualValues(t, 1, verified(t, openExisting(t, direct)).Seq)
	})
}

func TestLocksOfADoorThatIsGoneAreFreed(t *testing.T) {
	onEachRoute(t, func(t *testing.T, direct, routed store.Options) {
		other := storetest.Open(t, direct)

		closing := storetest.Open(t, routed)
		lock(t, closing, "closed")
		_, _, err := other.LockWithin(t.Context(), 50*time.Millisecond, 7, "closed")
		require.ErrorIs(t, err, store.ErrBusy)
		require.NoError(t, closing.Close())
		lock(t, other, "closed")

		// Nobody hears this door go, so only idle_session_timeout can free its lock.
		opts, w := behindWire(t, routed)
		opts.Timeout = time.Second
		held, _ := lock(t, storetest.Open(t, opts), "frozen")
		w.state.Store(stalled)
		_, unlock, err := other.LockWithin(t.Context(), time.Minute, 7, "frozen")
		require.NoError(t, err)
		unlock()
		assert.ErrorIs(t, context.Cause(held), store.ErrLockLost)
	})
}

func TestMistypedParameterIsNamed(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _, routed store.Options) {
		routed.DatabaseURL += "&serch_path=audit"
		assert.ErrorContains(t, errOf(store.Open(t.Context(), routed)), "serch_path")
	})
}

// newDatabase runs a CREATE DATABASE statement with a new name in place of NAME.
func newDatabase(t *testing.T, statement string) store.Options {
	server := databases["postgres"](t)
	db := rawDB(t, server)
	name := "test_" + strings.ToLower(rand.Text())
	execute(t, db, strings.Replace(statement, "NAME", name, 1))
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), `DROP DATABASE `+name+` WITH (FORCE)`)
		assert.NoError(t, err)
	})
	address := must(url.Parse(os.Getenv(storetest.EnvPostgres)))(t)
	address.Path = name
	return store.Options{DatabaseURL: address.String(), Timeout: time.Minute}
}

func TestDatabaseMustBeUTF8(t *testing.T) {
	t.Parallel()
	var refusal error
	for _, encoding := range []string{"LATIN1", "SQL_ASCII"} {
		opts := newDatabase(t, `CREATE DATABASE NAME ENCODING '`+encoding+`' LOCALE 'C' TEMPLATE template0`)
		refusal = errOf(store.Open(t.Context(), opts))
		require.ErrorContains(t, refusal, "encoding is "+encoding)
		assert.ErrorContains(t, errOf(store.OpenExisting(t.Context(), opts)), "encoding is "+encoding)

		var tables int
		row := rawDB(t, opts).QueryRowContext(t.Context(), `SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'`)
		require.NoError(t, row.Scan(&tables))
		assert.Zero(t, tables)
	}

	wayOut := regexp.MustCompile("`(CREATE DATABASE .*?)`").FindStringSubmatch(refusal.Error())
	require.NotNil(t, wayOut, refusal)
	s := storetest.Open(t, newDatabase(t, wayOut[1]))
	record := push(1)
	record.Findings[0].Name = "李雷"
	must(s.Append(t.Context(), record))(t)
	verified(t, s)
}
