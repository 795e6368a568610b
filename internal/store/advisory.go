package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// advisoryLocks holds all of a door's PostgreSQL advisory locks on one connection.
// So it never waits in the server, which would stop every other lock: it asks
// again. The server frees the locks when the connection ends or falls silent.
type advisoryLocks struct {
	config  *pgx.ConnConfig
	schema  string // locks are database-wide, and two stores may share a database
	timeout time.Duration

	life context.Context
	stop context.CancelFunc

	busy    chan struct{} // a mutex whose wait can end; it guards current and its conn
	current *lockConn
}

// lockConn is a connection and the life of the locks that were taken on it.
type lockConn struct {
	conn  *pgx.Conn
	alive context.Context
	lose  context.CancelFunc
}

// A lock has a gate, which its next holder keeps while it waits. Without one, a
// busy door would take the lock back before another door had asked again.
const (
	tryLock        = `SELECT CASE WHEN NOT pg_try_advisory_lock($2) THEN 1 WHEN pg_advisory_unlock($1) THEN 2 END`
	tryGateAndLock = `SELECT CASE WHEN NOT pg_try_advisory_lock($1) THEN 0 WHEN NOT pg_try_advisory_lock($2) THEN 1 WHEN pg_advisory_unlock($1) THEN 2 END`

	hasGate = 1
	hasLock = 2
)

// The bounds of the pause between two tries.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = 50 * time.Millisecond
)

func newAdvisoryLocks(config *pgx.ConnConfig, schema string, timeout time.Duration) *advisoryLocks {
	a := &advisoryLocks{config: config, schema: schema, timeout: timeout, busy: make(chan struct{}, 1)}
	a.life, a.stop = context.WithCancel(context.Background())
	return a
}

// lock takes a lock that nobody else on this door holds or is taking.
func (a *advisoryLocks) lock(ctx context.Context, name branchKey, onLost func()) (release func(), err error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "gitdoor\x00%s\x00%d\x00%s", a.schema, name.repo, name.branch))
	gate, key := int64(binary.BigEndian.Uint64(sum[:])), int64(binary.BigEndian.Uint64(sum[8:]))

	var gateOn *lockConn
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		c, got, err := a.try(ctx, gateOn, gate, key)
		if err == nil && got == hasLock {
			unwatch := context.AfterFunc(c.alive, onLost)
			return func() { unwatch(); a.unlock(c, key) }, nil
		}
		if got == hasGate {
			gateOn = c
		}
		if err == nil {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if gateOn != nil {
			a.unlock(gateOn, gate)
		}
		return nil, err
	}
}

// try asks once. gateOn is the connection on which the gate was taken, if it was.
func (a *advisoryLocks) try(ctx context.Context, gateOn *lockConn, gate, key int64) (c *lockConn, got int, err error) {
	select {
	case a.busy <- struct{}{}:
		defer func() { <-a.busy }()
	case <-time.After(a.timeout):
		return nil, 0, dbError(fmt.Errorf("no answer about a lock after %v", a.timeout))
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	if a.current == nil || a.current.alive.Err() != nil {
		if err := a.connect(); err != nil {
			return nil, 0, err
		}
	}
	query := tryGateAndLock
	if gateOn == a.current {
		query = tryLock
	}
	err = a.ask(a.current, &got, query, gate, key)
	return a.current, got, err
}

func (a *advisoryLocks) connect() error {
	ctx, cancel := context.WithTimeout(a.life, a.timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, a.config)
	if err != nil {
		return dbError(err)
	}
	a.current = &lockConn{conn: conn}
	a.current.alive, a.current.lose = context.WithCancel(a.life)
	go a.keepAlive(a.current)
	return nil
}

// keepAlive shows the server that the door lives, and the door that its locks hold.
func (a *advisoryLocks) keepAlive(c *lockConn) {
	for {
		select {
		case <-time.After(a.timeout / 10):
			a.tell(c, `SELECT true`)
		case <-c.alive.Done():
			return
		}
	}
}

func (a *advisoryLocks) unlock(c *lockConn, key int64) {
	a.tell(c, `SELECT pg_advisory_unlock($1)`, key)
}

// tell runs a query whose failure needs no answer: ask has then ended the locks.
func (a *advisoryLocks) tell(c *lockConn, query string, args ...any) {
	select {
	case a.busy <- struct{}{}:
		if c.alive.Err() == nil {
			_ = a.ask(c, new(bool), query, args...)
		}
		<-a.busy
	case <-c.alive.Done():
	}
}

// ask runs a query, never under a caller's context: giving one up closes the
// connection, and with it everyone's locks. After a failure nobody knows which
// locks are held, so all are given up.
func (a *advisoryLocks) ask(c *lockConn, answer any, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(a.life, a.timeout)
	defer cancel()
	err := c.conn.QueryRow(ctx, query, args...).Scan(answer)
	if err != nil {
		c.lose()
		_ = c.conn.Close(ctx)
	}
	return dbError(err)
}

func (a *advisoryLocks) close() {
	a.stop()
	a.busy <- struct{}{}
	defer func() { <-a.busy }()
	if a.current != nil {
		_ = a.current.conn.Close(a.life)
	}
}
