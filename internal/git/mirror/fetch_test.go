package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

func TestRefreshFollowsBranchesAndTags(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	m := newMirror(t, o)
	require.NoError(t, m.Refresh(t.Context()), "an empty repository")
	assert.True(t, m.Cold())

	first := o.commitOn("main", "1")
	o.commitOn("topic", "topic", first)
	require.NoError(t, m.Refresh(t.Context()))
	tags, err := m.Tags(t.Context())
	require.NoError(t, err)
	assert.Zero(t, tags)

	second := o.commitOn("main", "2", first)
	o.git("", "update-ref", "-d", "refs/heads/topic")
	o.git("", "tag", "light", "main")
	o.git("", "tag", "-m", "Release", "v1", "main")
	require.NoError(t, m.Refresh(t.Context()))
	assert.True(t, m.Has(first, second))
	refs, err := m.git("for-each-ref").Output(t.Context())
	require.NoError(t, err)
	assert.Equal(t, o.git("", "for-each-ref"), refs+"\n")

	var want TagSet
	want.Add(o.id("", "rev-parse", "v1"))
	tags, err = m.Tags(t.Context())
	require.NoError(t, err)
	assert.Equal(t, want, tags)
}

func TestRefreshDoesNotSettleForAFetchThatBeganEarlier(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	first := o.commitOn("main", "1")
	arrived, release := make(chan struct{}, 2), make(chan struct{})
	o.alter = func(_ context.Context, response []byte) (io.ReadCloser, error) {
		arrived <- struct{}{}
		<-release
		return io.NopCloser(bytes.NewReader(response)), nil
	}
	m := newMirror(t, o)
	var early sync.WaitGroup
	defer early.Wait()
	early.Go(func() { assert.NoError(t, m.Refresh(t.Context())) })
	<-arrived

	second := o.commitOn("main", "2", first)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for range 5 { // each queues a refresh, and leaves without waiting for it
		require.ErrorIs(t, m.Refresh(gone), context.Canceled)
	}
	close(release)
	early.Wait()
	m.set.work.Wait()
	assert.True(t, m.Has(second))
	assert.EqualValues(t, 2, o.fetches.Load(), "the five should share one fetch")
}

func TestRefreshOutlastsARepackThatHidesAnAcceptedPushFromGit(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	base := o.commitOn("main", "1")
	m := fill(t, openSet(t, t.TempDir(), o), widgets)
	fetched := glob(t, m.packDir(), "*")
	pushed := o.commitOn("pushed", "2", base)
	q, err := m.Receive(t.Context(), o.pack(pushed, base))
	require.NoError(t, err)
	q.Accept(pushed)
	m.set.work.Wait()

	// This is all that git sees of a repack that ends just after git has listed the packs.
	for _, file := range glob(t, m.packDir(), "*") {
		if !slices.Contains(fetched, file) {
			require.NoError(t, os.Remove(file))
		}
	}
	require.True(t, m.Has(pushed))
	later := o.commitOn("main", "3", base)
	require.NoError(t, m.Refresh(t.Context()))
	assert.True(t, m.Has(pushed, later))
}

func TestEnsure(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	tip := o.commitOn("main", "1")
	dropped := o.commit("dropped", tip)
	m := newMirror(t, o)

	require.NoError(t, m.Ensure(t.Context(), tip, dropped, oid.ID{}))
	assert.True(t, m.Has(tip, dropped), "a commit that no branch reaches is fetched by its id")

	fetches := o.fetches.Load()
	require.NoError(t, m.Ensure(t.Context(), tip, dropped))
	assert.Equal(t, fetches, o.fetches.Load())

	assert.ErrorIs(t, m.Ensure(t.Context(), oid.ID{1}), ErrGone)
}

func TestUpstreamsFailureIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	refusal := &upstream.StatusError{Status: http.StatusServiceUnavailable}
	sends := func(part func(whole []byte) []byte) func(context.Context, []byte) (io.ReadCloser, error) {
		return func(_ context.Context, whole []byte) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(part(whole))), nil
		}
	}
	for name, c := range map[string]struct {
		alter func(context.Context, []byte) (io.ReadCloser, error)
		want  error
	}{
		"a 503":       {func(context.Context, []byte) (io.ReadCloser, error) { return nil, refusal }, refusal},
		"no bytes":    {sends(func([]byte) []byte { return nil }), io.ErrUnexpectedEOF},
		"half a pack": {sends(func(b []byte) []byte { return b[:len(b)/2] }), io.ErrUnexpectedEOF},
		"a bad pack":  {sends(func(b []byte) []byte { return bytes.Replace(b, []byte("PACK"), []byte("JUNK"), 1) }), ErrFetch},
		"a web page":  {sends(func([]byte) []byte { return []byte("<html>") }), gitwire.ErrProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t)
			tip := o.commitOn("main", "1")
			o.alter = c.alter
			m := newMirror(t, o)
			err := m.Refresh(t.Context())
			require.ErrorIs(t, err, c.want)
			assert.False(t, isDamage(err))

			o.alter = nil
			require.NoError(t, m.Refresh(t.Context()))
			assert.True(t, m.Has(tip))
		})
	}
}

// delayPack has upstream send its responses over HTTP, under a stall timeout as the door's client has.
// It calls prepare at the point where upload-pack waits for the pack's first byte.
func delayPack(o *origin, stallTimeout time.Duration, prepare func(http.ResponseWriter, *http.Request)) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response, _ := io.ReadAll(r.Body)
		const marker = "packfile\n"
		packStart := bytes.Index(response, []byte(marker)) + len(marker)
		_, _ = w.Write(response[:packStart])
		_ = http.NewResponseController(w).Flush()
		prepare(w, r)
		_, _ = w.Write(response[packStart:])
	}))
	o.t.Cleanup(server.Close)
	client := &http.Client{Transport: httpx.StallTransport{Base: server.Client().Transport, Limit: stallTimeout}}
	o.alter = func(ctx context.Context, response []byte) (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, bytes.NewReader(response))
		if err != nil {
			return nil, err
		}
		echoed, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		return echoed.Body, nil
	}
}

func TestFetchWaitsPastTheStallTimeoutWhileKeepalivesCome(t *testing.T) {
	t.Parallel()
	const stallTimeout = 2 * time.Second
	o := newOrigin(t)
	tip := o.commitOn("main", "1")
	delayPack(o, stallTimeout, func(w http.ResponseWriter, _ *http.Request) {
		for range 18 { // upload-pack sends 12 keepalives within the default timeout
			time.Sleep(stallTimeout / 12)
			_, _ = io.WriteString(w, "0005\x01")
			_ = http.NewResponseController(w).Flush()
		}
	})
	m := newMirror(t, o)
	require.NoError(t, m.Refresh(t.Context()))
	assert.True(t, m.Has(tip))
}

func TestFetchFromASilentUpstreamStalls(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.commitOn("main", "1")
	delayPack(o, 100*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	assert.ErrorIs(t, newMirror(t, o).Refresh(t.Context()), httpx.ErrStalled)
}

func TestFetchEndsAtTheRequestTimeout(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.commitOn("main", "1")
	delayPack(o, time.Hour, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	m := newMirror(t, o)
	m.set.limits().RequestTimeout = 300 * time.Millisecond
	assert.ErrorIs(t, m.Refresh(t.Context()), context.DeadlineExceeded)
}

func TestClassifyFetch(t *testing.T) {
	t.Parallel()
	var (
		hungUp     = errors.New("fatal: the remote end hung up unexpectedly")
		notOurs    = errors.New("fatal: remote error: upload-pack: not our ref 0100")
		notAllowed = errors.New("error: Server does not allow request for unadvertised object 0100")
		locked     = errors.New("error: cannot lock ref 'refs/heads/main': Unable to create 'main.lock': File exists.")
		badObject  = errors.New("fatal: bad object refs/heads/main")
		cut        = &url.Error{Op: "fetch from", URL: "upstream", Err: io.ErrUnexpectedEOF}
	)
	for name, c := range map[string]struct {
		git, upstream, want error
		suspectMirror       bool
	}{
		"success":                    {},
		"git had all that it needed": {upstream: cut},
		"a commit that is gone":      {git: notOurs, upstream: cut, want: ErrGone},
		"a commit that is withheld":  {git: notAllowed, want: ErrGone},
		"a broken connection":        {git: hungUp, upstream: cut, want: cut},
		"a stall":                    {git: hungUp, upstream: httpx.ErrStalled, want: httpx.ErrStalled},
		"a dead git's lock":          {git: locked, want: packfile.ErrCorrupt, suspectMirror: true},
		"any other failure of git":   {git: badObject, want: badObject, suspectMirror: true},
	} {
		suspectMirror, err := classifyFetch(c.git, c.upstream)
		assert.ErrorIs(t, err, c.want, name)
		assert.Equal(t, c.suspectMirror, suspectMirror, name)
	}
}
