package mirror

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

func TestOnlyAnAcceptedPackEntersTheMirror(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	base := o.commitOn("main", "base")
	s := openSet(t, t.TempDir(), o)
	fill(t, s, widgets)
	for _, accept := range []bool{false, true} {
		tip := o.commit(fmt.Sprint(accept), base)
		require.NoError(t, s.With(t.Context(), widgets, func(m *Mirror) error {
			q, err := m.Receive(t.Context(), o.pack(tip, base))
			require.NoError(t, err)
			defer q.Close()
			assert.True(t, q.Graph.Has(tip))
			assert.False(t, m.Has(tip))
			if accept {
				q.Accept(tip)
			}
			return nil
		}))
		require.NoError(t, s.With(t.Context(), widgets, func(m *Mirror) error {
			assert.Equal(t, accept, m.Has(tip))
			return nil
		}))
		assert.Empty(t, glob(t, s.quarantineDir(), "*"))
	}
}

func TestThinPackFetchesTheBaseThatTheMirrorLacks(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	text := strings.Repeat("a line that both versions share\n", 100)
	base := o.commitOn("main", text)
	tip := o.commit(text+"one more\n", base)
	m := newMirror(t, o)
	q, err := m.Receive(t.Context(), o.pack(tip, base))
	require.NoError(t, err)
	defer q.Close()
	assert.True(t, m.Has(base))
}

func TestRepackKeepsObjectsThatNoRefReaches(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	base := o.commitOn("main", "base")
	m := newMirror(t, o)
	fill(t, m.set, widgets)
	require.True(t, m.hasBitmap())

	var pushed []oid.ID
	for i := range repackAt - 1 {
		entry := packfile.Entry{Type: plumbing.BlobObject, Content: fmt.Append(nil, "blob ", i)}
		pushed = append(pushed, oid.Sum(entry.Type, entry.Content))
		var pack strings.Builder
		require.NoError(t, packfile.Write(&pack, []packfile.Entry{entry}))
		q, err := m.Receive(t.Context(), strings.NewReader(pack.String()))
		require.NoError(t, err)
		q.Accept(oid.ID{})
		m.set.work.Wait()
	}
	assert.LessOrEqual(t, m.store.Packs(), 2)
	assert.True(t, m.hasBitmap())
	assert.True(t, m.Has(append(pushed, base)...))
}

func TestDamagedMirrorIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(m *Mirror) error{
		"deleted": func(m *Mirror) error { return os.RemoveAll(m.dir) },
		"a stale lock": func(m *Mirror) error {
			return os.WriteFile(filepath.Join(m.dir, "refs/heads/main.lock"), nil, 0o600)
		},
		"a changed byte": func(m *Mirror) error {
			path := glob(t, m.packDir(), "*.pack")[0]
			pack, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			pack[len(pack)/2]++
			if err := os.Chmod(path, 0o600); err != nil {
				return err
			}
			return os.WriteFile(path, pack, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t)
			first := o.commitOn("main", "1")
			s := openSet(t, t.TempDir(), o)
			damaged := fill(t, s, widgets)
			require.NoError(t, damage(damaged))

			second := o.commitOn("main", "2", first)
			require.NoError(t, s.With(t.Context(), widgets, func(m *Mirror) error {
				if err := m.Ensure(t.Context(), second); err != nil {
					return err
				}
				return m.UploadPack(t.Context(), strings.NewReader("0000"), true, io.Discard)
			}))
			s.work.Wait()
			assert.NoDirExists(t, damaged.dir)
			assert.True(t, s.mirrors[widgets.ID].Has(first, second))
		})
	}
}

func TestWithRetriesOnceAndOnlyAfterDamage(t *testing.T) {
	t.Parallel()
	s := openSet(t, t.TempDir(), newOrigin(t))
	for failure, want := range map[error]int{
		nil: 1, ErrGone: 1, packfile.ErrMalformed: 1, packfile.ErrCorrupt: 2, packfile.ErrNotFound: 2,
	} {
		used := map[*Mirror]bool{}
		err := s.With(t.Context(), widgets, func(m *Mirror) error {
			used[m] = true
			return failure
		})
		assert.ErrorIs(t, err, failure)
		assert.Len(t, used, want, failure)
	}
}

func TestOpenAdoptsMirrorsAndClearsWhatAKilledDoorLeft(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	tip := o.commitOn("tmp_work.keep", "1") // a branch with the name of a leftover
	dir := t.TempDir()
	killed := openSet(t, dir, o)
	m := fill(t, killed, widgets)
	killed.Close()

	foreign := filepath.Join(dir, "mirrors", "notes.txt")
	leftovers := []string{
		filepath.Join(m.dir, "refs/heads/main.lock"),
		filepath.Join(m.dir, "packed-refs.new"),
		filepath.Join(m.packDir(), "tmp_pack_1"),
		filepath.Join(m.packDir(), ".tmp-1-pack.idx"),
		filepath.Join(m.packDir(), "pack-1.keep"),
		filepath.Join(dir, "quarantine", "1", "pack-1"),
		filepath.Join(dir, "mirrors", "2-discarded.git", "config"),
	}
	for _, path := range append(leftovers, foreign) {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}

	s := openSet(t, dir, o)
	require.Len(t, s.mirrors, 1)
	assert.True(t, s.mirrors[widgets.ID].Has(tip))
	for _, path := range leftovers {
		assert.NoFileExists(t, path)
	}
	assert.FileExists(t, foreign)
	assert.FileExists(t, filepath.Join(m.dir, "refs/heads/tmp_work.keep"))
}

func TestDiskLimit(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	content := make([]byte, 100_000)
	_, _ = rand.Read(content) // so that it does not compress
	o.commitOn("main", string(content))
	repo := func(id policy.RepoID) policy.Repo { return policy.Repo{ID: id, Name: widgets.Name} }

	t.Run("evicts the idle mirror that was used longest ago", func(t *testing.T) {
		s := openSet(t, t.TempDir(), o)
		s.limits().MaxMirrorBytes = 350_000
		inUse, err := s.Acquire(t.Context(), repo(1))
		require.NoError(t, err)
		defer inUse.Release(nil)
		var mirrors []*Mirror
		for id := range policy.RepoID(4) {
			mirrors = append(mirrors, fill(t, s, repo(id+1)))
		}
		for i, m := range mirrors {
			assert.Equal(t, i != 1, m.onDisk(), "mirror %d", i+1)
		}
	})
	t.Run("refuses a repository that is too large, and does not fetch it again at once", func(t *testing.T) {
		s := openSet(t, t.TempDir(), o)
		s.limits().MaxMirrorBytes = 50_000
		before := o.fetches.Load()
		for range 2 {
			err := s.With(t.Context(), widgets, func(m *Mirror) error { return m.Refresh(t.Context()) })
			assert.ErrorContains(t, err, "max_mirror_bytes")
		}
		assert.Equal(t, before+1, o.fetches.Load())
	})
}
