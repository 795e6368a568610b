package store_test

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func openExisting(t *testing.T, opts store.Options) *store.Store {
	t.Helper()
	s := must(store.OpenExisting(t.Context(), opts))(t)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestDoorsMayStartAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		var group sync.WaitGroup
		for n := range 4 {
			group.Go(func() {
				if s, err := store.Open(t.Context(), opts); assert.NoError(t, err) {
					assert.NoError(t, errOf(s.Append(t.Context(), push(n))))
					assert.NoError(t, s.Close())
				}
			})
		}
		group.Wait()
		assert.EqualValues(t, 4, verified(t, openExisting(t, opts)).Seq)
	})
}

func TestOpenExistingCreatesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		for range 2 {
			assert.ErrorContains(t, errOf(store.OpenExisting(t.Context(), opts)), "there is no store")
		}
		if opts.DataDir != "" {
			assert.Empty(t, must(os.ReadDir(opts.DataDir))(t))
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		storetest.Open(t, opts)
		execute(t, rawDB(t, opts), `INSERT INTO gitdoor_format (version_id, is_applied) VALUES ($1, true)`,
			store.FormatVersion+1)
		assert.ErrorContains(t, errOf(store.Open(t.Context(), opts)), "a newer gitdoor wrote it")
		assert.ErrorContains(t, errOf(store.OpenExisting(t.Context(), opts)), "a newer gitdoor wrote it")
	})
}

func TestErrorsHideThePassword(t *testing.T) {
	t.Parallel()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	host := listener.Addr().String()
	for _, address := range []string{
		"postgres://door:hunter2@" + host + "/db",
		"postgres://door@" + host + "/db?password=hunter2",
		"postgres://door:hunter2@" + host + "/db?sslmode=sometimes",
		"postgres://door:%zzhunter2@" + host + "/db",
		"postgres://" + host + "/hunter2@" + host + "/db", // what a password with a bare slash reads as
		"postgres://door:x@" + host + "/hunter2@" + host + "/db",
		"door:hunter2@" + host,
	} {
		err := errOf(store.Open(t.Context(), store.Options{DatabaseURL: address}))
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSQLiteFilesArePrivateAndClaimed(t *testing.T) {
	t.Parallel()
	opts := store.Options{DataDir: filepath.Join(t.TempDir(), "odd ?#%20 name")}
	first, second := storetest.Open(t, opts), storetest.Open(t, opts)
	require.NoError(t, first.Ping(t.Context()))
	for _, suffix := range []string{"", "-wal", "-shm"} {
		assert.EqualValues(t, 0o600, must(os.Stat(filepath.Join(opts.DataDir, store.FileName+suffix)))(t).Mode())
	}
	require.NoError(t, first.Claim())
	assert.ErrorContains(t, second.Claim(), "another door is running")
	verified(t, openExisting(t, opts))
	require.NoError(t, first.Close())
	assert.NoError(t, second.Claim())
}

func TestBackupWhileWritingAndRestore(t *testing.T) {
	t.Parallel()
	s := shortChain(t, databases["sqlite"](t))
	before, restored := verified(t, s), databases["sqlite"](t)
	path := filepath.Join(restored.DataDir, store.FileName)
	update(t, s, func(tx *store.Tx) error {
		must(tx.Append(push(6)))(t)
		return s.Backup(t.Context(), path)
	})
	assert.Len(t, must(os.ReadDir(restored.DataDir))(t), 1)
	assert.EqualValues(t, 0o600, must(os.Stat(path))(t).Mode())
	assert.ErrorIs(t, s.Backup(t.Context(), path), os.ErrExist)

	assert.Equal(t, before, verified(t, openExisting(t, restored)))
	door := storetest.Open(t, restored)
	assert.Equal(t, api.Seq(6), must(door.Append(t.Context(), push(7)))(t))
	verified(t, door)
}
