package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// advisoryLocks holds all of a door's PostgreSQL advisory locks on one connection.
// It polls for a lock, because waiting in the server would block that connection
// for every other lock. The server frees the locks when the connection ends or
// falls silent.
type advisoryLocks struct {
	config  *pgx.ConnConfig
	schema  string // part of each key, since two stores may share a database
	timeout time.Duration

	ctx    context.Context // ends at close
	cancel context.CancelFunc

	inUse   chan struct{} // a mutex that can be selected on; it guards current and its conn
	current *lockConn
}

// lockConn is a connection on which locks are taken.
type lockConn struct {
	conn     *pgx.Conn
	alive    context.Context // ends when its locks can no longer be trusted
	markLost context.CancelFunc
}

// A branch has two advisory locks: the lock itself ($2) and a gate ($1). A door
// takes the gate first, keeps it while it polls, and frees it once it has the lock.
// Without the gate, a busy door would take the lock again before another door's
// next poll, and could do so for ever.
const (
	tryGateAndLock = `SELECT CASE WHEN NOT pg_try_advisory_lock($1) THEN 0
		WHEN NOT pg_try_advisory_lock($2) THEN 1 WHEN pg_advisory_unlock($1) THEN 2 END`
	tryLockFromGate = `SELECT CASE WHEN NOT pg_try_advisory_lock($2) THEN 1 WHEN pg_advisory_unlock($1) THEN 2 END`
)

// pollResult is what those queries return.
type pollResult int

const (
	holdsNothing pollResult = iota
	holdsGate
	holdsLock
)

// The pause between two polls doubles from the first of these to the second.
const (
	minPollPause = 2 * time.Millisecond
	maxPollPause = 50 * time.Millisecond
)

func newAdvisoryLocks(config *pgx.ConnConfig, schema string, timeout time.Duration) *advisoryLocks {
	a := &advisoryLocks{config: config, schema: schema, timeout: timeout, inUse: make(chan struct{}, 1)}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	return a
}

// lock takes a branch's lock. The caller makes sure that nobody else on this door
// holds it or is taking it, since one connection can take an advisory lock twice.
func (a *advisoryLocks) lock(ctx context.Context, branch branchKey, onLost func()) (unlock func(), err error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "gitdoor\x00%s\x00%d\x00%s", a.schema, branch.repo, branch.branch))
	gateKey := int64(binary.BigEndian.Uint64(sum[:]))
	lockKey := int64(binary.BigEndian.Uint64(sum[8:]))

	var gateConn *lockConn // the connection that holds the gate, if one does
	defer func() {
		if err != nil && gateConn != nil {
			a.unlock(gateConn, gateKey)
		}
	}()
	for pause := minPollPause; ; pause = min(2*pause, maxPollPause) {
		c, result, err := a.poll(ctx, gateConn, gateKey, lockKey)
		if err != nil {
			return nil, err
		}
		if result == holdsLock {
			stopWatching := context.AfterFunc(c.alive, onLost)
			return func() {
				stopWatching()
				a.unlock(c, lockKey)
			}, nil
		}
		if result == holdsGate {
			gateConn = c
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// poll tries once for the lock, and returns the connection that it used.
func (a *advisoryLocks) poll(
	ctx context.Context, gateConn *lockConn, gateKey, lockKey int64,
) (*lockConn, pollResult, error) {
	select {
	case a.inUse <- struct{}{}:
		defer func() { <-a.inUse }()
	case <-time.After(a.timeout):
		return nil, holdsNothing, sqldb.Failed(fmt.Errorf("no answer about a lock after %v", a.timeout))
	case <-ctx.Done():
		return nil, holdsNothing, ctx.Err()
	}
	if a.current == nil || a.current.alive.Err() != nil {
		if err := a.connect(); err != nil {
			return nil, holdsNothing, err
		}
	}
	query := tryGateAndLock
	if gateConn == a.current { // A gate on an earlier connection was lost with it.
		query = tryLockFromGate
	}
	var result pollResult
	err := a.query(a.current, &result, query, gateKey, lockKey)
	return a.current, result, err
}

func (a *advisoryLocks) connect() error {
	ctx, cancel := context.WithTimeout(a.ctx, a.timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, a.config)
	if err != nil {
		return sqldb.Failed(err)
	}
	a.current = &lockConn{conn: conn}
	a.current.alive, a.current.markLost = context.WithCancel(a.ctx)
	go a.keepAlive(a.current)
	return nil
}

// keepAlive keeps the server from dropping the connection as idle, and lets the
// door find out soon if it was dropped anyway.
func (a *advisoryLocks) keepAlive(c *lockConn) {
	for {
		select {
		case <-time.After(a.timeout / 10):
			a.execIfAlive(c, `SELECT true`)
		case <-c.alive.Done():
			return
		}
	}
}

func (a *advisoryLocks) unlock(c *lockConn, key int64) {
	a.execIfAlive(c, `SELECT pg_advisory_unlock($1)`, key)
}

// execIfAlive returns no error, because a failed query has already freed every lock.
func (a *advisoryLocks) execIfAlive(c *lockConn, query string, args ...any) {
	select {
	case a.inUse <- struct{}{}:
		defer func() { <-a.inUse }()
	case <-c.alive.Done():
		return
	}
	if c.alive.Err() == nil {
		_ = a.query(c, new(bool), query, args...)
	}
}

// query never uses a caller's context: cancelling a query closes the connection,
// which would free everyone's locks. After a failure it is not known which locks
// are held, so it closes the connection and reports them all as lost.
func (a *advisoryLocks) query(c *lockConn, dest any, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(a.ctx, a.timeout)
	defer cancel()
	err := c.conn.QueryRow(ctx, query, args...).Scan(dest)
	if err != nil {
		c.markLost()
		_ = c.conn.Close(ctx)
	}
	return sqldb.Failed(err)
}

func (a *advisoryLocks) close() {
	a.cancel()
	a.inUse <- struct{}{}
	defer func() { <-a.inUse }()
	if a.current != nil {
		_ = a.current.conn.Close(a.ctx)
	}
}
