// Package fetch answers clones and fetches from the door's mirror and its cache
// of answers. Start at [Service.Open].
//
// Refs always come from upstream itself, so no fetch is stale. The mirror gives
// out only what those refs name, so it serves nothing that upstream would not.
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
	"time"

	"github.com/gitdoor/gitdoor/internal/fetchcache"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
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
	clonePackers, fetchPackers *share.Pool
}

// New returns the service, with an empty cache.
func New(options Options) (*Service, error) {
	dir := filepath.Join(options.CacheDir, "answers")
	answers, err := fetchcache.New[answerKey](dir, options.MaxCacheBytes, options.Metrics.CacheBytes)
	if err != nil {
		return nil, err
	}
	return &Service{
		Options:      options,
		listings:     newListings(),
		answers:      answers,
		clonePackers: share.NewPackers(),
		fetchPackers: share.NewPackers(),
	}, nil
}

// Close waits for the work that requests left behind.
func (s *Service) Close() { s.answers.Wait() }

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
	listed, err := s.listingFor(ctx, scope)
	if err != nil || !listed.covers(request.Wants) {
		return nil
	}
	answer, err := s.openAnswer(ctx, scope.Target.Repo, request, listed)
	if err != nil {
		expected := errors.Is(err, errMirrorBehind) || errors.Is(err, fetchcache.ErrFull) || ctx.Err() != nil
		if !expected {
			s.Log.Warn("passing a fetch through", "repo", scope.Target.Name, "error", err)
		}
		return nil
	}
	if answer.Shared {
		s.Metrics.Fetches.Inc(metrics.Cached)
	} else {
		s.Metrics.Fetches.Inc(metrics.Computed)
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
	key.request = sha256.Sum256(request.Encode())
	answer, err := s.answers.Open(key, func(computing context.Context, out io.Writer) error {
		return s.uploadPack(share.OnBehalfOf(computing, ctx), repo, request, key.tags, out)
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

var errMirrorBehind = errors.New("the mirror is cold, behind or busy")

// awaitPacker waits until the run may start a git process. A fetch waits only a
// moment, since upstream would answer it about as fast.
func (s *Service) awaitPacker(ctx context.Context, request *gitwire.Fetch) (done func(), err error) {
	const maxFetchWait = time.Second
	packers := s.clonePackers
	if request.HasHaves {
		packers = s.fetchPackers
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxFetchWait)
		defer cancel()
	}
	packer := packers.For(share.OwnerOf(ctx))
	if err := packer.Wait(ctx); err != nil {
		return nil, err
	}
	stopCharging, err := share.UseCPU(ctx)
	if err != nil {
		packer.Release()
		return nil, err
	}
	return func() {
		stopCharging()
		packer.Release()
	}, nil
}

// uploadPack runs git upload-pack on the mirror, once that has what was asked for.
func (s *Service) uploadPack(
	ctx context.Context, repo policy.Repo, request *gitwire.Fetch, tags mirror.TagSet, out io.Writer,
) (err error) {
	m, err := s.Mirrors.Acquire(ctx, repo)
	if err != nil {
		return err
	}
	defer func() { m.Release(err) }()
	if m.Cold() {
		m.Fill()
		return errMirrorBehind
	}
	wants := slices.Collect(maps.Keys(request.Wants))
	upToDate := func() bool {
		if !m.Has(wants...) {
			return false
		}
		if !request.IncludeTag {
			return true
		}
		mirrored, err := m.Tags(ctx)
		return err == nil && mirrored == tags
	}
	const timeout = 10 * time.Second // the client hears nothing meanwhile
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := m.FetchUntil(waiting, upToDate); err != nil {
		return errors.Join(errMirrorBehind, err)
	}
	if !upToDate() {
		return errMirrorBehind
	}
	done, err := s.awaitPacker(waiting, request)
	if err != nil {
		return errMirrorBehind
	}
	defer done()
	err = m.UploadPack(ctx, bytes.NewReader(request.Encode()), request.V2, out)
	if err != nil && ctx.Err() == nil {
		m.ScheduleFsck()
	}
	return err
}
