// Package store keeps what the door must not lose: runs, bindings and the audit
// chain, in an embedded SQLite file or, for several doors, in PostgreSQL.
//
// Start at [Open] and [Store.Update]. Every change is one durable transaction
// with its audit record, and changes happen one after another across all doors.
// [Store.Lock] orders the longer work on a branch. migrate.go lists the formats.
//
// The audit log's own code is beneath internal/audit. A [Tx] has its writer, and a [Store] its reader.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/gofrs/flock"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// ErrNotFound is returned by a read of something that is not stored.
var ErrNotFound = sqldb.ErrNotFound

// Options says where a store is.
type Options struct {
	DataDir     string // holds the SQLite file, unless DatabaseURL is set
	DatabaseURL string
	Log         *slog.Logger    // gets each audit record once it is durable
	OnAppend    func(err error) // is told of each audit write, and of each Update that the database failed
	Timeout     time.Duration   // how long to wait for a database that does not answer; 5 s if zero
	// Redact takes the secrets out of one text of a record. Only a command that records no run's text leaves it nil.
	Redact func(string) string
}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	search.Reader
	opts    Options
	writers *sql.DB // for what is no Update

	batchOpen chan struct{} // full while a batch is open
	handOver  chan *batch   // passes the open batch to a waiting Update

	branchQueues branchQueues
	advisory     *advisoryLocks         // nil on SQLite
	dataDirLock  *flock.Flock           // held from Claim to Close; nil on PostgreSQL
	claimedFiles map[string]fs.FileInfo // the SQLite files as Claim found them, by path

	shares *quota.Log
}

// Open opens the store, and creates it or brings its format up to date.
func Open(ctx context.Context, opts Options) (*Store, error) {
	return open(ctx, opts, (*Store).migrate)
}

// OpenExisting opens a store as it is, whether or not a door is running on it.
func OpenExisting(ctx context.Context, opts Options) (*Store, error) {
	return open(ctx, opts, (*Store).requireCurrentFormat)
}

func open(ctx context.Context, opts Options, prepare func(*Store, context.Context) error) (*Store, error) {
	opts.Timeout = cmp.Or(opts.Timeout, 5*time.Second)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.OnAppend == nil {
		opts.OnAppend = func(error) {}
	}
	if opts.Redact == nil {
		opts.Redact = func(text string) string { return text }
	}
	s := &Store{opts: opts, batchOpen: make(chan struct{}, 1), handOver: make(chan *batch)}
	s.branchQueues.byBranch = map[branchKey]*branchQueue{}
	s.shares = quota.NewLog(opts.Redact, func(summary api.Record) error {
		_, err := s.Append(context.WithoutCancel(ctx), summary)
		return err
	})
	connect := s.connectSQLite
	if s.onPostgres() {
		connect = s.connectPostgres
	}
	if err := connect(ctx); err != nil {
		return nil, s.failOpen(err)
	}
	if err := prepare(s, ctx); err != nil {
		return nil, s.failOpen(err)
	}
	return s, nil
}

// failOpen closes a half-open store, and says in the error which store it was.
func (s *Store) failOpen(err error) error {
	_ = s.Close()
	if s.onPostgres() {
		return fmt.Errorf("open the PostgreSQL store: %w", err)
	}
	return fmt.Errorf("open %s: %w", s.path(), err)
}

func (s *Store) onPostgres() bool { return s.opts.DatabaseURL != "" }

// DataDir returns the directory that holds a SQLite store.
func (s *Store) DataDir() string { return s.opts.DataDir }

// Close releases the store's connections, locks and claim.
func (s *Store) Close() error {
	s.shares.Close()
	if s.advisory != nil {
		s.advisory.close()
	}
	var err error
	if s.DB != nil {
		err = s.DB.Close()
	}
	if s.dataDirLock != nil {
		err = errors.Join(err, s.dataDirLock.Close())
	}
	return err
}

// HasLiveRun reports whether any run on the repository is live.
func (s *Store) HasLiveRun(ctx context.Context, repo policy.RepoID) (bool, error) {
	live, err := sqldb.List(s.read(ctx), sqldb.Plain[int64],
		`SELECT serial FROM runs WHERE repo_id = $1 AND ended = 0 AND expires_at > $2 LIMIT 1`,
		repo, time.Now().UnixMicro())
	return len(live) > 0, err
}

// Ping fails while the database cannot be written. It commits a change, since a
// full disk and a read-only replica both answer reads.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.transact(ctx, func(tx *Tx) error { return tx.Exec(`UPDATE audit_head SET pings = pings + 1`) })
	return err
}

// session holds the reads that a Store and a Tx share.
type session struct{ sqldb.Session }

func (s *Store) read(ctx context.Context) session { return session{s.DB.Read(ctx)} }
