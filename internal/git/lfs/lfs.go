// Package lfs carries Git LFS through the door. Start at [Service.Routes].
//
// A sandbox is given only the door's own addresses. The addresses and
// credentials that upstream hands out stay here, and are the only ones that the
// door follows: a sandbox names an object, never an address.
package lfs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	mediaType = "application/vnd.git-lfs+json"
	// userAgent is git-lfs's, because GitHub is reported to refuse LFS calls that have git's.
	userAgent = "git-lfs/3.6.0 (gitdoor)"
)

// Options are what the service uses. The config has PublicURL filled in.
type Options struct {
	Config   *config.Source
	Store    *store.Store
	Upstream *upstream.Client
	Repos    *repos.Directory
	Secrets  *secrets.Scanner
	Metrics  *metrics.Metrics
}

// Service serves LFS for every repository.
type Service struct {
	Options

	// answers holds upstream's answer for each object, from a batch until the transfer.
	answers *lru.Cache[transferKey, batchAnswer]
	// redirects holds where storage sent an upload, until the sandbox sends it again.
	redirects *lru.Cache[transferKey, redirect]
	// refused holds why an upload was refused for a secret, until git-lfs asks to try again.
	refused *lru.Cache[refusedKey, *api.Error]
	// outcomes are being stored for uploads that have been answered.
	outcomes sync.WaitGroup
}

// New returns the service.
func New(options Options) *Service {
	const cacheSize = 8192 // lru.New fails only for a size of 0
	s := &Service{Options: options}
	s.refused, _ = lru.New[refusedKey, *api.Error](cacheSize)
	s.answers, _ = lru.New[transferKey, batchAnswer](cacheSize)
	s.redirects, _ = lru.New[transferKey, redirect](cacheSize)
	return s
}

// Close waits until each upload that has been answered has its outcome stored.
func (s *Service) Close() { s.outcomes.Wait() }

// Route serves one request, unless it returns an error.
type Route func(http.ResponseWriter, *http.Request, repos.Scope) error

// Routes returns the routes by method and path below a repository's URL.
func (s *Service) Routes() map[string]Route {
	return map[string]Route{
		"POST info/lfs/objects/batch":       s.batch,
		"GET info/lfs/objects/{oid}/{size}": s.download,
		"PUT info/lfs/objects/{oid}/{size}": s.upload,
		"POST info/lfs/locks/verify":        s.verifyLocks,
	}
}

// objectURL returns the door's address of an object, in the repository that a request is for.
func (s *Service) objectURL(r *http.Request, p pointer) string {
	door := s.Config.For(r.Context()).PublicURL
	return fmt.Sprintf("%s/%s/%s/info/lfs/objects/%s/%d", door, r.PathValue("owner"), r.PathValue("repo"), p.OID, p.Size)
}

// Fail sends an error in the form that git-lfs shows.
func Fail(w http.ResponseWriter, problem *api.Error) {
	writeJSON(w, problem.Status, map[string]string{"message": "gitdoor: " + problem.Error()})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", mediaType)
	httpx.WriteJSON(w, status, body)
}

func readJSON[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	err = json.NewDecoder(http.MaxBytesReader(w, r.Body, httpx.MaxBody)).Decode(&value)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
			"an LFS request may have %d bytes; lower lfs.transfer.batchSize", httpx.MaxBody)
	}
	if err != nil {
		return value, api.BadRequestf("the body is not an LFS request: %v", err)
	}
	return value, nil
}

// pointer names an object.
type pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (p pointer) validate() error {
	if !sha256Hex.MatchString(p.OID) || p.Size < 0 {
		return api.Invalidf("%.80q with size %d is no LFS object", p.OID, p.Size)
	}
	return nil
}

func pointerFromPath(r *http.Request) (pointer, error) {
	size, err := strconv.ParseInt(r.PathValue("size"), 10, 64)
	if err != nil {
		return pointer{}, api.Invalidf("%.40q is not the size of an LFS object", r.PathValue("size"))
	}
	p := pointer{OID: r.PathValue("oid"), Size: size}
	return p, p.validate()
}

func checkWriteAccess(scope repos.Scope) error {
	if !scope.MayWrite() {
		return api.Errorf(http.StatusForbidden, policy.ReadOnly, "this run may only read %s", scope.Target.Name)
	}
	return nil
}

// Header returns the header of a call to upstream's LFS API.
func Header() http.Header {
	return http.Header{"Accept": {mediaType}, "Content-Type": {mediaType}, "User-Agent": {userAgent}}
}

// callAPI posts a request to upstream's LFS API as the App, and decodes the response.
func (s *Service) callAPI(
	ctx context.Context, target upstream.Target, access githubapp.Access, path string, request, response any,
) error {
	const maxResponseBytes = 64 << 20
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	httpResponse, err := s.Upstream.Do(ctx, target, upstream.Call{
		Access: access,
		Path:   "/info/lfs/" + path,
		Header: Header(),
		Body:   func() io.Reader { return bytes.NewReader(body) },
		Length: int64(len(body)),
	})
	if err != nil {
		return err
	}
	defer httpResponse.Body.Close()
	if err := json.NewDecoder(io.LimitReader(httpResponse.Body, maxResponseBytes)).Decode(response); err != nil {
		return fmt.Errorf("call LFS %s: %w: %w", path, githubapp.ErrBadAnswer, err)
	}
	return nil
}

// statusOf returns the status with which upstream or its storage failed a call, or 0.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*upstream.StatusError](err); ok {
		return failure.Status
	}
	return 0
}

// markFinal turns a refusal by upstream into an error that does not invite a retry.
func markFinal(err error) error {
	status := statusOf(err)
	if status/100 == 4 && status != http.StatusTooManyRequests {
		return api.Errorf(http.StatusForbidden, api.UpstreamRefusal, "%v", err)
	}
	return err
}
