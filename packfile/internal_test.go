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
	samples := filepath.Join(strings.TrimSpace(string(module)), "test/testdata/files")
	collision, err := os.ReadFile(filepath.Join(samples, "sha-mbles-1.bin"))
	require.NoError(t, err)
	d := newDecoder(t.Context(), DefaultBudget, "")
	defer d.release()
	_, err = d.hashObject(plumbing.BlobObject, 0, func(w io.Writer) error {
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

func TestTablesWaitOnlyForTheirOwnClassAndBudget(t *testing.T) {
	t.Parallel()
	reserve := func(budget *Budget, objects int64) func() {
		release, err := budget.reserveTable(t.Context(), objects)
		require.NoError(t, err)
		return release
	}
	budget := NewBudget()
	releaseLarge := reserve(budget, 4_000_000)

	impatient, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, assert.AnError)
	defer cancel()
	_, err := budget.reserveTable(impatient, mediumTable+1)
	assert.ErrorIs(t, err, assert.AnError)

	reserve(budget, smallTable)()
	reserve(budget, mediumTable)()
	reserve(NewBudget(), 4_000_000)()
	releaseLarge()
	reserve(budget, 4_000_000)()
}

// TestMain checks that the tests, with all their failures, gave back what they took from the budget.
func TestMain(m *testing.M) {
	code := m.Run()
	b := DefaultBudget
	tablesFree := b.mediumTables.TryAcquire(mediumTablesBudget) && b.largeTables.TryAcquire(largeTablesBudget)
	if b.borrowedBytes.Load() != 0 || !tablesFree {
		log.Fatalf("the budget leaked; %d bytes of buffers are still borrowed", b.borrowedBytes.Load())
	}
	os.Exit(code)
}

func TestPacksAndStoresUseTheirBudgetsCacheUntilClosed(t *testing.T) {
	t.Parallel()
	budget := NewBudget()
	var raw bytes.Buffer
	require.NoError(t, Write(&raw, []Entry{{Type: plumbing.CommitObject, Content: []byte("x")}}))
	p, err := Resolve(t.Context(), &raw, Options{Dir: t.TempDir(), Budget: budget})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, p.Install(dir))
	store, err := budget.OpenStore(dir)
	require.NoError(t, err)
	_, _, err = store.Read(oid.Sum(plumbing.CommitObject, []byte("x")))
	require.NoError(t, err)

	assert.Equal(t, 2, budget.cache.objects.Len())
	require.NoError(t, p.Close())
	assert.Equal(t, 1, budget.cache.objects.Len())
	require.NoError(t, store.Close())
	assert.Zero(t, budget.cache.objects.Len())
	assert.Zero(t, budget.cache.bytes)
}
