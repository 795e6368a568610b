package store_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// wire stands between one door and PostgreSQL.
type wire struct {
	state atomic.Int32
	conns atomic.Int32 // how many were ever made
}

const (
	up      = iota
	cut     // connections close when next used
	stalled // connections swallow everything, and neither end hears the other close
)

// behindWire returns options that reach the same store through a wire.
func behindWire(t *testing.T, opts store.Options) (store.Options, *wire) {
	address := must(url.Parse(opts.DatabaseURL))(t)
	server := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "5432"))
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	w := &wire{}
	go func() {
		for {
			door, err := listener.Accept()
			if err != nil {
				return
			}
			w.conns.Add(1)
			db, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
			if err != nil {
				_ = door.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { _, _ = door.Close(), db.Close() })
			go w.carry(door, db)
			go w.carry(db, door)
		}
	}()
	address.Host = listener.Addr().String()
	opts.DatabaseURL = address.String()
	return opts, w
}

func (w *wire) carry(from, to net.Conn) {
	for buf := make([]byte, 1<<15); ; {
		n, err := from.Read(buf)
		state := w.state.Load()
		if state == stalled {
			return
		}
		if err != nil || state == cut {
			_, _ = from.Close(), to.Close()
			return
		}
		_, _ = to.Write(buf[:n])
	}
}

func TestCallsFailAndRecoverWithTheDatabase(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]int32{"cut": cut, "stalled": stalled} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := databases["postgres"](t)
			other := storetest.Open(t, direct)
			opts, w := behindWire(t, direct)
			opts.Timeout = time.Second
			s, ctx := storetest.Open(t, opts), t.Context()
			held, _ := lock(t, s, "fix")

			var group sync.WaitGroup
			calls := map[string]func() error{
				"ping":   func() error { return s.Ping(ctx) },
				"append": func() error { return errOf(s.Append(ctx, push(1))) },
				"read":   func() error { return errOf(s.Head(ctx)) },
				"lock": func() error {
					_, unlock, err := s.Lock(ctx, 7, "other")
					if err == nil {
						unlock()
					}
					return err
				},
			}
			// The fault strikes while this door holds a branch and the chain's head.
			require.Error(t, s.Update(ctx, func(tx *store.Tx) error {
				err := errOf(tx.Append(push(0)))
				w.state.Store(fault)
				for name, call := range calls {
					group.Go(func() { assert.Error(t, call(), name) })
				}
				return err
			}))
			lock(t, other, "fix")
			if fault == cut { // the server frees the lock at once, so the holder can only find out afterwards
				require.Eventually(t, func() bool { return held.Err() != nil }, time.Minute, time.Millisecond)
			}
			assert.ErrorIs(t, context.Cause(held), store.ErrLockLost, "a stalled holder must know before another takes over")
			assert.EqualValues(t, 1, must(other.Append(ctx, push(2)))(t))
			group.Wait()

			w.state.Store(up)
			for name, call := range calls {
				assert.Eventually(t, func() bool { return call() == nil }, time.Minute, 10*time.Millisecond, name)
			}
			verified(t, other)
		})
	}
}

func TestManyPushesShareFewConnections(t *testing.T) {
	t.Parallel()
	opts, w := behindWire(t, databases["postgres"](t))
	opts.Timeout = time.Minute
	s := storetest.Open(t, opts)
	var holding, done sync.WaitGroup
	holding.Add(200)
	for n := range 200 {
		done.Go(func() {
			held, unlock, err := s.Lock(t.Context(), 7, policy.Branch(fmt.Sprint(n)))
			holding.Done()
			if assert.NoError(t, err) {
				defer unlock()
				holding.Wait()
				assert.NoError(t, errOf(s.PendingOn(held, 7, "other")))
				assert.NoError(t, errOf(s.Append(held, push(n))))
			}
		})
	}
	done.Wait()
	assert.LessOrEqual(t, w.conns.Load(), int32(11))
	assert.EqualValues(t, 200, verified(t, s).Seq)
}

func TestPingFailsOnAReadOnlyServer(t *testing.T) {
	t.Parallel()
	opts := databases["postgres"](t)
	storetest.Open(t, opts)
	opts.DatabaseURL += "&default_transaction_read_only=on"
	s := openExisting(t, opts)
	verified(t, s)
	assert.ErrorContains(t, s.Ping(t.Context()), "read-only")
}
