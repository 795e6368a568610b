package packfile_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

const blob = plumbing.BlobObject

// resolve also checks that a refusal, or Close, leaves the quarantine empty.
func resolve(t testing.TB, pack []byte, o packfile.Options) (*packfile.Pack, error) {
	t.Helper()
	o.Dir = t.TempDir()
	p, err := packfile.Resolve(t.Context(), bytes.NewReader(pack), o)
	t.Cleanup(func() {
		if err == nil {
			require.NoError(t, p.Close())
		}
		left, err := os.ReadDir(o.Dir)
		require.NoError(t, err)
		require.Empty(t, left)
	})
	return p, err
}

func mustResolve(t testing.TB, pack []byte, bases *packfile.Store) *packfile.Pack {
	t.Helper()
	p, err := resolve(t, pack, packfile.Options{Bases: bases})
	require.NoError(t, err)
	return p
}

func openStore(t testing.TB, dir string) *packfile.Store {
	t.Helper()
	s, err := packfile.OpenStore(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

type objectReader interface {
	Read(oid.ID) (plumbing.ObjectType, []byte, error)
}

// requireObjects checks that each object reads back as content that has its id.
func requireObjects(t testing.TB, from objectReader, objects []packfile.Object) {
	t.Helper()
	for _, want := range objects {
		kind, data, err := from.Read(want.ID)
		require.NoError(t, err)
		require.Equal(t, want, packfile.Object{ID: oid.Sum(kind, data), Type: kind, Size: int64(len(data))})
	}
}

// repo is a bare repository, worked by real git.
type repo struct {
	t   testing.TB
	dir string
}

func newRepo(t testing.TB, packs ...[]byte) repo {
	r := repo{t, t.TempDir()}
	r.git(nil, "init", "--bare", "--template=")
	for _, pack := range packs {
		r.git(pack, "index-pack", "--stdin", "--fix-thin")
	}
	return r
}

func (r repo) packDir() string { return filepath.Join(r.dir, "objects", "pack") }

func (r repo) store() *packfile.Store { return openStore(r.t, r.packDir()) }

func (r repo) try(stdin []byte, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := gitcmd.Command{
		Dir: r.dir, Args: args, Stdin: bytes.NewReader(stdin), Stdout: &out,
		Config: []gitcmd.Setting{{Key: "core.fsync", Value: "none"}, {Key: "fastimport.unpackLimit", Value: "0"}},
	}.Run(r.t.Context())
	return out.Bytes(), err
}

func (r repo) git(stdin []byte, args ...string) []byte {
	r.t.Helper()
	out, err := r.try(stdin, args...)
	require.NoError(r.t, err)
	return out
}

// pack packs revisions as a push does.
func (r repo) pack(revisions string, flags ...string) []byte {
	return r.git([]byte(revisions+"\n"), append([]string{"pack-objects", "--revs", "--stdout", "-q"}, flags...)...)
}

func (r repo) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.packDir(), pattern))
	require.NoError(r.t, err)
	return paths
}

// index has git take a pack, and returns its objects in order, followed by the bases that git added.
func (r repo) index(pack []byte) ([]packfile.Object, error) {
	out, err := r.try(pack, "index-pack", "--stdin", "--fix-thin")
	if err != nil {
		return nil, err
	}
	index, err := os.ReadFile(filepath.Join(r.packDir(), "pack-"+strings.Fields(string(out))[1]+".idx"))
	require.NoError(r.t, err)
	lines := slices.Collect(strings.Lines(string(r.git(index, "show-index"))))
	offset := func(line string) int { n, _ := strconv.Atoi(strings.Fields(line)[0]); return n }
	slices.SortFunc(lines, func(a, b string) int { return offset(a) - offset(b) })
	var ids []byte
	for _, line := range lines {
		ids = fmt.Appendln(ids, strings.Fields(line)[1])
	}
	return r.describe(ids), nil
}

func (r repo) describe(ids []byte, flags ...string) (objects []packfile.Object) {
	for line := range strings.Lines(string(r.git(ids, append([]string{"cat-file", "--batch-check"}, flags...)...))) {
		var o packfile.Object
		var id, kind string
		_, err := fmt.Sscan(line, &id, &kind, &o.Size)
		require.NoError(r.t, err, line)
		o.ID, err = oid.Parse(id)
		require.NoError(r.t, err)
		o.Type, err = plumbing.ParseObjectType(kind)
		require.NoError(r.t, err)
		objects = append(objects, o)
	}
	return objects
}

func (r repo) objects() []packfile.Object { return r.describe(nil, "--batch-all-objects") }

// verify has git check every pack against its index.
func (r repo) verify() {
	r.t.Helper()
	r.git(nil, append([]string{"verify-pack"}, r.files("*.idx")...)...)
}
