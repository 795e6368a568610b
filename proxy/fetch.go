package proxy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fetchcache"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

func isV2(r *http.Request) bool {
	return slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2")
}

// advertiseFetch needs upstream only in protocol v0, whose advertisement lists the refs.
func (p *Proxy) advertiseFetch(w http.ResponseWriter, r *http.Request, a access) error {
	if isV2(r) && !a.Public {
		_, _ = w.Write(gitwire.FetchCapabilities())
		return nil
	} else if isV2(r) {
		// Only here does git show the text that says why a repository cannot be read.
		err := p.Upstream.List(r.Context(), a.Target, []policy.Ref{"HEAD"}, func(gitwire.Listed) {})
		if err == nil {
			_, _ = w.Write(gitwire.FetchCapabilities())
		}
		return notPublic(a, err)
	}
	answer, err := p.Upstream.Advertise(r.Context(), a.Target)
	if err != nil {
		return notPublic(a, err)
	}
	defer answer.Close()
	out := newStream(w)
	_, _ = out.Write(gitwire.UploadPack.Banner())
	return p.relayListing(r.Context(), out, a, true, func(visit func(gitwire.Packet) error) error {
		return gitwire.ReadAdvertisement(answer, visit)
	})
}

// notPublic keeps upstream's 401 from a sandbox, which would take it for the door's.
func notPublic(a access, err error) error {
	if failure, ok := errors.AsType[*upstream.StatusError](err); ok && a.Public && failure.Status/100 == 4 && failure.Status != http.StatusTooManyRequests {
		return api.Errorf(http.StatusForbidden, api.Forbidden, "%s is not public, and not among this run's read_repos", a.Name)
	}
	return err
}

// fetch answers from the cache or the mirror what upstream has just listed for
// this run, and passes anything else through.
func (p *Proxy) fetch(w http.ResponseWriter, r *http.Request, a access) error {
	ctx, limit := r.Context(), p.Config.Limits.MaxFetchRequestBytes
	body, err := requestBody(r)
	if err != nil {
		return badRequest(err)
	}
	raw, err := io.ReadAll(io.LimitReader(body, limit+1))
	if int64(len(raw)) > limit {
		return &packfile.LimitError{Limit: "max_fetch_request_bytes", Max: limit}
	} else if err != nil {
		return badRequest(err)
	}
	request, err := gitwire.ParseFetch(raw, isV2(r))
	if err != nil {
		return badRequest(err)
	}
	w.Header().Set("Content-Type", gitwire.UploadPack.ContentType("result"))
	if request.Plain && !a.Public && p.serveLocally(w, r, a, request) {
		return nil
	}

	answer, err := p.Upstream.Upload(ctx, a.Target, raw, request.V2)
	if err != nil {
		return notPublic(a, err)
	}
	defer answer.Close()
	if request.LsRefs {
		return p.relayListing(ctx, newStream(w), a, request.ListsTags, gitwire.NewReader(answer).LastSection)
	}
	if len(request.Wants) > 0 {
		p.Metrics.Fetches.Inc(metrics.Passed)
	}
	_, err = io.Copy(writerFunc(func(data []byte) (int, error) {
		n, err := w.Write(data)
		return n, errors.Join(err, http.NewResponseController(w).Flush())
	}), answer)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// answerKey is all that an answer depends on. Objects never change under their ids.
type answerKey struct {
	repo    policy.RepoID
	request [sha256.Size]byte
	tags    mirror.TagSet
}

// serveLocally reports false if it has sent nothing, and upstream must answer.
func (p *Proxy) serveLocally(w http.ResponseWriter, r *http.Request, a access, request *gitwire.Fetch) bool {
	ctx := r.Context()
	listed := p.listingFor(ctx, a)
	if listed == nil || !listed.covers(request.Wants) {
		return false
	}
	key := answerKey{repo: a.ID}
	// A client that did not list the tags cannot follow them.
	if request.IncludeTag = request.IncludeTag && listed.hasTags; request.IncludeTag {
		key.tags = listed.tags
	}
	key.request = sha256.Sum256(request.Encode())
	answer, err := p.answers.Open(key, func(ctx context.Context, out io.Writer) error {
		return p.compute(ctx, a.Repo, request, key.tags, out)
	})
	if err == nil {
		defer answer.Close()
		err = answer.Ready(ctx)
	}
	if err != nil {
		if !errors.Is(err, errMirrorBehind) && !errors.Is(err, fetchcache.ErrFull) && ctx.Err() == nil {
			p.log.Warn("passing a fetch through", "repo", a.Name, "error", err)
		}
		return false
	}
	if answer.Shared {
		p.Metrics.Fetches.Inc(metrics.Cached)
	} else {
		p.Metrics.Fetches.Inc(metrics.Computed)
	}
	if answer.Send(ctx, w, http.NewResponseController(w).Flush) != nil {
		panic(http.ErrAbortHandler)
	}
	return true
}

var errMirrorBehind = errors.New("the mirror is cold, behind or busy")

func (p *Proxy) compute(ctx context.Context, repo policy.Repo, request *gitwire.Fetch, tags mirror.TagSet, out io.Writer) (err error) {
	m, err := p.Mirrors.Acquire(ctx, repo)
	if err != nil {
		return err
	}
	defer func() { m.Release(err) }()
	if m.Cold() {
		m.Fill()
		return errMirrorBehind
	}
	wants := slices.Collect(maps.Keys(request.Wants))
	current := func() bool {
		if !m.Has(wants...) || !request.IncludeTag {
			return m.Has(wants...)
		}
		have, err := m.Tags(ctx)
		return err == nil && have == tags
	}
	const patience = 10 * time.Second // the client hears nothing meanwhile
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := m.FetchUntil(waiting, current); err != nil || !current() || p.uploads.Acquire(waiting, 1) != nil {
		return errors.Join(errMirrorBehind, err)
	}
	defer p.uploads.Release(1)
	if err = m.UploadPack(ctx, bytes.NewReader(request.Encode()), request.V2, out); err != nil && ctx.Err() == nil {
		m.ScheduleFsck()
	}
	return err
}
