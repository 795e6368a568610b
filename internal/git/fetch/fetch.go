// Package fetch answers clones and fetches from the door's mirror and its cache
// of answers. Start at [Service.Open].
//
// Refs always come from upstream itself, so no fetch is stale. The mirror holds less
// than upstream (no pull requests) and more (what upstream has purged). So it answers
// only a request that stays within what those refs reach, where the two must agree.
package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/fetchcache"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a Service works with.
type Options struct {
	CacheDir      string
	MaxCacheBytes int64
	Store         *store.Store
	Upstream      *upstream.Client
	Mirrors       *mirror.Set
	Metrics       *metrics.Metrics
	Log           *slog.Logger
}

// Service is all of a door's fetches. It is safe for concurrent use.
type Service struct {
	Options
	listings *listings
	answers  *fetchcache.Cache[answerKey]
	// Clones take long, so fetches have git processes of their own.
	clonePackers, fetchPackers *quota.Pool
	preparers, downloads       *quota.Pool

	ctx    context.Context // of background work
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu           sync.Mutex
	preparations map[policy.RepoID]preparation
	fullClones   map[policy.RepoID][]answerKey // the latest last
}

// New returns the service, with an empty cache.
func New(options Options) (*Service, error) {
	dir := filepath.Join(options.CacheDir, "answers")
	answers, err := fetchcache.New[answerKey](dir, options.MaxCacheBytes, options.Metrics.CacheBytes)
	if err != nil {
		return nil, err
	}
	s := &Service{
		Options:      options,
		listings:     newListings(),
		answers:      answers,
		clonePackers: quota.NewPackers(),
		fetchPackers: quota.NewPackers(),
		preparers:    quota.NewPreparers(),
		downloads:    quota.NewDownloads(),
		preparations: map[policy.RepoID]preparation{},
		fullClones:   map[policy.RepoID][]answerKey{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Close ends the work that requests left behind.
func (s *Service) Close() {
	s.cancel()
	s.work.Wait()
	s.answers.Wait()
}

// answerKey is all that an answer depends on. Objects never change under their ids.
type answerKey struct {
	repo    policy.RepoID
	request [sha256.Size]byte
	tags    mirror.TagSet
}

// Open returns the door's own answer to a request for objects, which the caller
// must close. It returns nil if upstream must answer instead.
func (s *Service) Open(ctx context.Context, scope repos.Scope, request *gitwire.Fetch) *fetchcache.Answer {
	if !request.Plain || scope.Target.Public {
		return nil
	}
	listed, err := s.listingFor(ctx, scope, request)
	if err != nil {
		return nil
	}
	if !listed.covers(request.Wants) {
		return nil
	}
	answer, err := s.openAnswer(ctx, scope.Target.Repo, request, listed)
	if err != nil {
		isUpstreams := errors.Is(err, errMirrorBehind) || errors.Is(err, errUnproven)
		expected := isUpstreams || errors.Is(err, fetchcache.ErrFull) || ctx.Err() != nil
		if !expected {
			s.Log.Warn("passing a fetch through", "repo", scope.Target.Name, "error", err)
		}
		return nil
	}
	if answer.Shared {
		s.Metrics.Fetches.Inc(metrics.Cached)
	}
	return answer
}

func (s *Service) openAnswer(
	ctx context.Context, repo policy.Repo, request *gitwire.Fetch, listed *listing,
) (*fetchcache.Answer, error) {
	key := answerKey{repo: repo.ID}
	// A client that did not list the tags cannot follow them.
	request.IncludeTag = request.IncludeTag && listed.hasTags
	if request.IncludeTag {
		key.tags = listed.tags
	}
	asked := sha256.New()
	asked.Write(request.Encode())
	if len(request.Haves) > 0 { // Which of them are acknowledged depends on the listed tips.
		for _, tip := range listed.tips {
			asked.Write(tip[:])
		}
	}
	asked.Sum(key.request[:0])
	if request.IsFullClone() {
		s.noteFullClone(key)
	}
	answer, err := s.answers.Open(key, func(computing context.Context, out io.Writer) error {
		return s.compute(quota.OnBehalfOf(computing, ctx), repo, request, listed, out)
	})
	if err != nil {
		return nil, err
	}
	if err := answer.Ready(ctx); err != nil {
		answer.Close()
		return nil, err
	}
	return answer, nil
}

// noteFullClone keeps only a repository's latest whole copies in the cache. Each push makes them
// useless, and they would crowd out every other answer. A few are kept, since clones differ in their flags.
func (s *Service) noteFullClone(key answerKey) {
	const maxCopies = 3
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := slices.DeleteFunc(s.fullClones[key.repo], func(other answerKey) bool { return other == key })
	if len(keys) == maxCopies {
		s.answers.Forget(keys[0])
		keys = keys[1:]
	}
	s.fullClones[key.repo] = append(keys, key)
}

// maxMirrorWait is how long a clone waits for the mirror. The client hears nothing meanwhile.
const maxMirrorWait = 10 * time.Second

var errMirrorBehind = errors.New("the mirror is cold, behind or busy")

// awaitPacker waits until the run may start a git process. A fetch waits only a
// moment, since upstream would answer it about as fast.
func (s *Service) awaitPacker(ctx context.Context, request *gitwire.Fetch) (done func(), err error) {
	const maxFetchWait = time.Second
	packers := s.clonePackers
	if len(request.Haves) > 0 {
		packers = s.fetchPackers
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxFetchWait)
		defer cancel()
	}
	packer := packers.For(quota.OwnerOf(ctx))
	if err := packer.Wait(ctx); err != nil {
		return nil, err
	}
	stopCharging, err := quota.UseCPU(ctx)
	if err != nil {
		packer.Release()
		return nil, err
	}
	return func() {
		stopCharging()
		packer.Release()
	}, nil
}

// compute writes the answer to a request: from the mirror, or while that is cold from upstream.
func (s *Service) compute(
	ctx context.Context, repo policy.Repo, request *gitwire.Fetch, listed *listing, out io.Writer,
) (err error) {
	m, err := s.Mirrors.Acquire(ctx, repo)
	if err != nil {
		return err
	}
	defer func() { m.Release(err) }()
	if !m.Cold() {
		return s.uploadPack(ctx, m, request, listed, out)
	}
	m.Fill()
	if len(request.Haves) > 0 || !request.V2 {
		return errMirrorBehind
	}
	if len(request.Unshallows()) > 0 {
		return errUnproven // upstream's answer may change, so it must not be cached
	}
	download := s.downloads.For(quota.OwnerOf(ctx))
	if download.Add(1) != nil {
		return errMirrorBehind
	}
	defer download.Release()
	s.Metrics.Fetches.Inc(metrics.Passed)
	return s.download(ctx, repo, request, out)
}

// uploadPack runs git upload-pack on the mirror, once that has what was asked for.
func (s *Service) uploadPack(
	ctx context.Context, m *mirror.Mirror, request *gitwire.Fetch, listed *listing, out io.Writer,
) error {
	wants := slices.Collect(maps.Keys(request.Wants))
	upToDate := func(ctx context.Context) bool {
		if !m.Has(wants...) {
			return false
		}
		if !request.IncludeTag {
			return true
		}
		mirrored, err := m.Tags(ctx)
		return err == nil && mirrored == listed.tags
	}
	if len(request.Haves) > 0 && !upToDate(ctx) {
		// Upstream answers a fetch sooner than the mirror could catch up with all its refs.
		m.CatchUp(ctx, upToDate)
		return errMirrorBehind
	}
	waiting, cancel := context.WithTimeout(ctx, maxMirrorWait)
	defer cancel()
	if err := m.FetchUntil(waiting, func() bool { return upToDate(ctx) }); err != nil {
		return errors.Join(errMirrorBehind, err)
	}
	if !upToDate(ctx) {
		return errMirrorBehind
	}
	done, err := s.awaitPacker(waiting, request)
	if err != nil {
		return errMirrorBehind
	}
	defer done()
	if err := proveAnswer(waiting, m.Graph, request, listed.tips); err != nil {
		return err
	}
	s.Metrics.Fetches.Inc(metrics.Computed)
	err = m.UploadPack(ctx, bytes.NewReader(request.Encode()), request.V2, out)
	if err != nil && ctx.Err() == nil {
		m.ScheduleFsck()
	}
	return err
}
