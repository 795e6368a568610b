package mirror

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

var widgets = policy.Repo{ID: 1, Name: "acme/widgets"}

// origin is an Upstream made of a bare repository and git upload-pack. It serves that repository under every name.
type origin struct {
	t       *testing.T
	dir     string
	fetches atomic.Int64 // requests for a pack
	// alter, if set, replaces the response to each request for a pack.
	alter func(ctx context.Context, response []byte) (io.ReadCloser, error)
}

func newOrigin(t *testing.T) *origin {
	o := &origin{t: t, dir: t.TempDir()}
	require.NoError(t, initBare(o.dir))
	return o
}

func (o *origin) Upload(ctx context.Context, _ upstream.Target, request []byte, _ bool) (io.ReadCloser, error) {
	var response bytes.Buffer
	// As over HTTP, a failure shows only in the response, as an ERR packet.
	_ = gitcmd.Command{
		Dir: o.dir, Args: []string{"upload-pack", "--stateless-rpc", "."}, Env: []string{"GIT_PROTOCOL=version=2"},
		Stdin: bytes.NewReader(request), Stdout: &response,
	}.Run(ctx)
	if !bytes.Contains(request, []byte("command=fetch")) {
		return io.NopCloser(&response), nil
	}
	o.fetches.Add(1)
	if o.alter != nil {
		return o.alter(ctx, response.Bytes())
	}
	return io.NopCloser(&response), nil
}

func (o *origin) git(stdin string, args ...string) string {
	o.t.Helper()
	var out strings.Builder
	cmd := gitcmd.Command{Dir: o.dir, Args: args, Stdin: strings.NewReader(stdin), Stdout: &out}
	cmd.Config = []gitcmd.Setting{
		{Key: "user.name", Value: "A"}, {Key: "user.email", Value: "a@example.com"}, {Key: "core.fsync", Value: "none"},
	}
	require.NoError(o.t, cmd.Run(o.t.Context()))
	return out.String()
}

func (o *origin) id(stdin string, args ...string) oid.ID {
	o.t.Helper()
	id, err := oid.Parse(strings.TrimSpace(o.git(stdin, args...)))
	require.NoError(o.t, err)
	return id
}

// commit makes a commit of one file, which no ref names.
func (o *origin) commit(content string, parents ...oid.ID) oid.ID {
	blob := o.id(content, "hash-object", "-w", "--stdin")
	tree := o.id(fmt.Sprintf("100644 blob %s\tfile\n", blob), "mktree")
	args := []string{"commit-tree", "-m", "Work", tree.String()}
	for _, parent := range parents {
		args = append(args, "-p", parent.String())
	}
	return o.id("", args...)
}

// commitOn makes a commit and points a branch at it.
func (o *origin) commitOn(branch, content string, parents ...oid.ID) oid.ID {
	id := o.commit(content, parents...)
	o.git("", "update-ref", "refs/heads/"+branch, id.String())
	return id
}

// pack returns what git would push for tip, to a remote that has base.
func (o *origin) pack(tip, base oid.ID) io.Reader {
	revisions := fmt.Sprintf("%s\n^%s\n", tip, base)
	return strings.NewReader(o.git(revisions, "pack-objects", "-q", "--revs", "--thin", "--stdout"))
}

func openSet(t *testing.T, dir string, host Upstream) *Set {
	s, err := Open(Options{
		Dir: dir, Config: config.NewSource(&config.Config{Limits: config.DefaultLimits()}),
		Upstream: host, Metrics: metrics.New(),
		Log: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// newMirror returns a cold mirror, which is held until the test ends.
func newMirror(t *testing.T, host Upstream) *Mirror {
	m, err := openSet(t, t.TempDir(), host).Acquire(t.Context(), widgets)
	require.NoError(t, err)
	t.Cleanup(func() { m.Release(nil) })
	return m
}

// fill refreshes a repository's mirror, waits for the repack that follows, and returns the mirror, released.
func fill(t *testing.T, s *Set, repo policy.Repo) *Mirror {
	m, err := s.Acquire(t.Context(), repo)
	require.NoError(t, err)
	require.NoError(t, m.Refresh(t.Context()))
	m.Release(nil)
	s.work.Wait()
	return m
}

func glob(t *testing.T, parts ...string) []string {
	paths, err := filepath.Glob(filepath.Join(parts...))
	require.NoError(t, err)
	return paths
}
