// Package lfs carries Git LFS through the door. Start at [Service.Routes].
//
// A sandbox is given only the door's own addresses. The addresses and
// credentials that upstream hands out stay here, and are the only ones that the
// door follows: a sandbox names an object, never a place.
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
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

const mediaType = "application/vnd.git-lfs+json"

// Service serves LFS for every repository.
type Service struct {
	config   *config.Source
	store    *store.Store
	upstream *upstream.Client
	metrics  *metrics.Metrics
	grants   *lru.Cache[grantKey, grant]
}

// New returns the service. The config has PublicURL filled in.
func New(cfg *config.Source, store *store.Store, upstream *upstream.Client, metrics *metrics.Metrics) *Service {
	grants, _ := lru.New[grantKey, grant](8192) // fails only for a size of 0
	return &Service{cfg, store, upstream, metrics, grants}
}

// Route serves one request, unless it returns an error.
type Route func(http.ResponseWriter, *http.Request, repos.Scope) error

// Routes returns the routes by method and path below a repository's URL.
func (s *Service) Routes() map[string]Route {
	return map[string]Route{
		"POST info/lfs/objects/batch":       s.batch,
		"GET info/lfs/objects/{oid}/{size}": s.download,
		"PUT info/lfs/objects/{oid}/{size}": s.upload,
		"POST info/lfs/verify":              s.verify,
		"POST info/lfs/locks/verify":        noLocks,
	}
}

// noLocks lets a push go on. The App holds no locks, and takes none.
func noLocks(w http.ResponseWriter, _ *http.Request, _ repos.Scope) error {
	w.Header().Set("Content-Type", mediaType)
	httpx.WriteJSON(w, http.StatusOK, map[string][]struct{}{"ours": {}, "theirs": {}})
	return nil
}

// Fail sends an error in the form that git-lfs shows.
func Fail(w http.ResponseWriter, problem *api.Error) {
	w.Header().Set("Content-Type", mediaType)
	httpx.WriteJSON(w, problem.Status, map[string]string{"message": "gitdoor: " + problem.Error()})
}

type operation string

const (
	download operation = "download"
	upload   operation = "upload"
	verify   operation = "verify" // an action only
)

// pointer names an object.
type pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (p pointer) check() error {
	if !sha256Hex.MatchString(p.OID) || p.Size < 0 {
		return api.Invalidf("%.80q with size %d is no LFS object", p.OID, p.Size)
	}
	return nil
}

type batchBody struct {
	Operation operation `json:"operation,omitempty"`
	Objects   []object  `json:"objects"`
}

type object struct {
	pointer
	Actions map[operation]action `json:"actions,omitempty"`
	Error   *objectError         `json:"error,omitempty"`
}

type action struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

type objectError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// grant is upstream's answer for one object, kept from a batch until its transfer.
type grant struct {
	object
	at time.Time
}

type grantKey struct {
	repo      policy.Repo
	operation operation
	pointer
}

func decode[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, httpx.MaxBody)).Decode(&value); err != nil {
		return value, api.Errorf(http.StatusBadRequest, api.BadRequest, "the body is not an LFS request: %v", err)
	}
	return value, nil
}

func checkWrite(c repos.Scope) error {
	if !c.MayWrite() {
		return api.Errorf(http.StatusForbidden, policy.ReadOnly, "this run may only read %s", c.Target.Name)
	}
	return nil
}

func (s *Service) checkSize(ctx context.Context, p pointer) *api.Error {
	if limit := s.config.For(ctx).Limits.MaxLFSObjectBytes; p.Size > limit {
		return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
			"the object has %d bytes, past the door's limits.max_lfs_object_bytes of %d", p.Size, limit)
	}
	return nil
}

func (s *Service) batch(w http.ResponseWriter, r *http.Request, c repos.Scope) error {
	ctx := r.Context()
	request, err := decode[batchBody](w, r)
	switch {
	case err != nil:
		return err
	case request.Operation != download && request.Operation != upload:
		return api.Invalidf("the operation is download or upload, not %.40q", request.Operation)
	case request.Operation == upload && !c.MayWrite():
		return s.refuse(ctx, c, pointer{}, checkWrite(c))
	}
	answer := batchBody{Objects: []object{}}
	var wanted []pointer
	for _, o := range request.Objects {
		if err := o.check(); err != nil {
			return err
		}
		if tooLarge := s.checkSize(ctx, o.pointer); tooLarge != nil && request.Operation == upload {
			if len(answer.Objects) == 0 { // one record a batch
				_ = s.refuse(ctx, c, o.pointer, tooLarge)
			}
			answer.Objects = append(answer.Objects, object{pointer: o.pointer, Error: &objectError{tooLarge.Status, "gitdoor: " + tooLarge.Error()}})
		} else {
			wanted = append(wanted, o.pointer)
		}
	}
	granted, err := s.ask(ctx, c.Target, request.Operation, wanted...)
	if err != nil {
		return err
	}
	base := fmt.Sprintf("%s/%s/%s/info/lfs/", s.config.For(ctx).PublicURL, r.PathValue("owner"), r.PathValue("repo"))
	for _, o := range granted {
		shown := object{pointer: o.pointer, Error: o.Error, Actions: map[operation]action{}}
		if _, ok := o.Actions[request.Operation]; ok {
			shown.Actions[request.Operation] = action{Href: fmt.Sprintf("%sobjects/%s/%d", base, o.OID, o.Size)}
		}
		if _, ok := o.Actions[verify]; ok {
			shown.Actions[verify] = action{Href: base + "verify"}
		}
		answer.Objects = append(answer.Objects, shown)
	}
	w.Header().Set("Content-Type", mediaType)
	httpx.WriteJSON(w, http.StatusOK, answer)
	return nil
}

// ask makes a batch call upstream, and keeps what it grants.
func (s *Service) ask(ctx context.Context, target upstream.Target, op operation, pointers ...pointer) ([]object, error) {
	if len(pointers) == 0 {
		return nil, nil
	}
	request := batchBody{Operation: op}
	for _, p := range pointers {
		request.Objects = append(request.Objects, object{pointer: p})
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	call := upstream.Call{
		Access: githubapp.Read, Path: "/info/lfs/objects/batch", Header: http.Header{"Accept": {mediaType}, "Content-Type": {mediaType}},
		Body: func() io.Reader { return bytes.NewReader(body) }, Length: int64(len(body)),
	}
	if op == upload {
		call.Access = githubapp.Write
	}
	response, err := s.upstream.Do(ctx, target, call)
	if failure, ok := errors.AsType[*upstream.StatusError](err); ok && failure.Status/100 == 4 && failure.Status != http.StatusTooManyRequests {
		return nil, api.Errorf(http.StatusForbidden, api.UpstreamRefusal, "%v", failure)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer batchBody
	if err := json.NewDecoder(io.LimitReader(response.Body, 64<<20)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("read upstream's LFS batch: %w", err)
	}
	for _, o := range answer.Objects {
		s.grants.Add(grantKey{target.Repo, op, o.pointer}, grant{o, time.Now()})
	}
	return answer.Objects, nil
}

// granted returns upstream's answer for one object. Another door may have served
// the batch, and addresses expire, so it asks again where it has no fresh one.
func (s *Service) granted(ctx context.Context, target upstream.Target, op operation, p pointer) (object, error) {
	const lasts = 5 * time.Minute
	g, ok := s.grants.Get(grantKey{target.Repo, op, p})
	if !ok || time.Since(g.at) > lasts {
		objects, err := s.ask(ctx, target, op, p)
		if err != nil {
			return object{}, err
		} else if len(objects) != 1 || objects[0].OID != p.OID {
			return object{}, errors.New("upstream's LFS batch does not answer for the object")
		}
		g.object = objects[0]
	}
	if g.Error != nil {
		s.grants.Remove(grantKey{target.Repo, op, p})
		return object{}, api.Errorf(http.StatusNotFound, api.UpstreamRefusal, "%s", policy.Escape(g.Error.Message))
	}
	return g.object, nil
}
