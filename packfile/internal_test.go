package packfile

import (
	"bufio"
	"bytes"
	"context"
	"hash"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

// These tests reach inside for what no pack of a practical size can show.

// The published collisions lack an object's header, so this one takes the header back out.
func TestCollisionIsRefused(t *testing.T) {
	t.Parallel()
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/pjbgf/sha1cd").Output()
	require.NoError(t, err)
	collision, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "test/testdata/files/sha-mbles-1.bin"))
	require.NoError(t, err)
	d := newDecoder(t.Context(), "")
	defer d.release()
	_, err = d.name(plumbing.BlobObject, 0, func(w io.Writer) error {
		w.(hash.Hash).Reset()
		_, err := w.Write(collision)
		return err
	})
	assert.ErrorContains(t, err, "SHA-1 collision")
}

func TestIndexOfAPackOverTwoGiB(t *testing.T) {
	t.Parallel()
	var rows []indexRow
	for i, offset := range []int64{12, 1<<31 - 1, 1 << 31, 1 << 40} {
		rows = append(rows, indexRow{id: &oid.ID{byte(255 - 85*i)}, offset: offset})
	}
	var file bytes.Buffer
	require.NoError(t, writeIndex(&file, bufio.NewWriter(nil), rows, [checksumLen]byte{}))
	ours, err := parseIndex(file.Bytes())
	require.NoError(t, err)
	theirs := idxfile.NewMemoryIndex()
	require.NoError(t, idxfile.NewDecoder(bytes.NewReader(file.Bytes())).Decode(theirs))
	for _, row := range rows {
		offset, _ := ours.find(*row.id)
		assert.Equal(t, row.offset, offset)
		offset, err = theirs.FindOffset(plumbing.Hash(*row.id))
		require.NoError(t, err)
		assert.Equal(t, row.offset, offset)
	}
}

func TestTablesWaitOnlyForTheirOwnClass(t *testing.T) {
	var first, second room
	require.NoError(t, first.reserve(t.Context(), 4_000_000))

	impatient, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, assert.AnError)
	defer cancel()
	assert.ErrorIs(t, second.reserve(impatient, mediumTable+1), assert.AnError)

	for _, objects := range []int64{smallTable, mediumTable} {
		require.NoError(t, second.reserve(t.Context(), objects))
		second.release()
	}
	first.release()
	require.NoError(t, second.reserve(t.Context(), 4_000_000))
	second.release()
}

// TestMain checks that the tests, with all their failures, gave back what they took from the process.
func TestMain(m *testing.M) {
	code := m.Run()
	if borrowed.Load() != 0 || !mediumTables.TryAcquire(mediumRoom) || !largeTables.TryAcquire(largeRoom) {
		log.Fatalf("a budget leaked; %d bytes of buffers are still borrowed", borrowed.Load())
	}
	os.Exit(code)
}

func TestClosedPacksLeaveTheCache(t *testing.T) {
	cached := func(pack uint64) (n int) {
		cache.mu.Lock()
		defer cache.mu.Unlock()
		for _, at := range cache.objects.Keys() {
			if at.pack == pack {
				n++
			}
		}
		assert.Len(t, cache.offsets[pack], n)
		return n
	}
	var raw bytes.Buffer
	require.NoError(t, Write(&raw, []Entry{{Type: plumbing.CommitObject, Content: []byte("x")}}))
	p, err := Resolve(t.Context(), &raw, Options{Dir: t.TempDir()})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, p.Install(dir))
	store, err := OpenStore(dir)
	require.NoError(t, err)
	_, _, err = store.Read(oid.Sum(plumbing.CommitObject, []byte("x")))
	require.NoError(t, err)

	for serial, closer := range map[uint64]io.Closer{p.serial: p, store.view.packs[0].serial: store} {
		assert.Equal(t, 1, cached(serial))
		require.NoError(t, closer.Close())
		assert.Zero(t, cached(serial))
	}
}
