package lfs

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	// maxBatchSize is git-lfs's default number of objects in a batch, and the most that GitHub takes.
	maxBatchSize = 100
	// addressTTL is how long the door uses an address of storage, which upstream lets expire.
	addressTTL = 5 * time.Minute
)

type operation string

const (
	download operation = "download"
	upload   operation = "upload"
	verify   operation = "verify" // an action only
)

type batchBody struct {
	Operation operation `json:"operation,omitempty"`
	Objects   []object  `json:"objects"`
}

type object struct {
	pointer
	Actions map[operation]action `json:"actions,omitempty"`
	Error   *objectError         `json:"error,omitempty"`
}

// action is an address to call, and the headers to send there.
type action struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

type objectError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// batchAnswer is upstream's answer for one object.
type batchAnswer struct {
	object   object
	received time.Time
}

type transferKey struct {
	repo      policy.Repo
	operation operation
	pointer   pointer
}

func (s *Service) batch(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	ctx := r.Context()
	request, err := readJSON[batchBody](w, r)
	if err != nil {
		return err
	}
	if request.Operation != download && request.Operation != upload {
		return api.Invalidf("the operation is download or upload, not %.40q", request.Operation)
	}
	if request.Operation == upload && !scope.MayWrite() {
		return s.refuseUpload(ctx, scope, pointer{}, checkWriteAccess(scope))
	}

	response := batchBody{Objects: []object{}}
	var allowed []pointer
	for _, o := range request.Objects {
		if err := o.validate(); err != nil {
			return err
		}
		if refusal := s.takeRefusal(scope, request.Operation, o.pointer); refusal != nil {
			response.Objects = append(response.Objects, refusedObject(o.pointer, refusal))
			continue
		}
		tooLarge := s.checkSize(ctx, o.pointer)
		if request.Operation == download || tooLarge == nil {
			allowed = append(allowed, o.pointer)
			continue
		}
		if len(response.Objects) == 0 { // a batch gets one audit record, however many objects are too large
			_ = s.refuseUpload(ctx, scope, o.pointer, tooLarge)
		}
		response.Objects = append(response.Objects, refusedObject(o.pointer, tooLarge))
	}

	answered, err := s.batchUpstream(ctx, scope.Target, request.Operation, allowed)
	if err != nil {
		return err
	}
	for _, o := range answered {
		response.Objects = append(response.Objects, s.withDoorAddresses(r, o, request.Operation))
	}
	writeJSON(w, http.StatusOK, response)
	return nil
}

func refusedObject(p pointer, refusal *api.Error) object {
	return object{pointer: p, Error: &objectError{Code: refusal.Status, Message: "gitdoor: " + refusal.Error()}}
}

// withDoorAddresses returns upstream's answer for an object as a sandbox may see it.
func (s *Service) withDoorAddresses(r *http.Request, o object, op operation) object {
	actions := map[operation]action{}
	if _, ok := o.Actions[op]; ok {
		actions[op] = action{Href: s.objectURL(r, o.pointer)}
	}
	return object{pointer: o.pointer, Actions: actions, Error: o.Error}
}

// batchUpstream asks upstream how to transfer the objects, and keeps its answers.
// A 413 means that a batch had too many objects, so it goes on with smaller ones.
func (s *Service) batchUpstream(
	ctx context.Context, target upstream.Target, op operation, pointers []pointer,
) (objects []object, err error) {
	access := githubapp.Read
	if op == upload {
		access = githubapp.Write
	}
	size := maxBatchSize
	for len(pointers) > 0 {
		size = min(size, len(pointers))
		request := batchBody{Operation: op}
		for _, p := range pointers[:size] {
			request.Objects = append(request.Objects, object{pointer: p})
		}
		var response batchBody
		err := s.callAPI(ctx, target, access, "objects/batch", request, &response)
		if statusOf(err) == http.StatusRequestEntityTooLarge && size > 1 {
			size /= 2
			continue
		}
		if err != nil {
			return nil, markFinal(err)
		}
		objects = append(objects, response.Objects...)
		pointers = pointers[size:]
	}
	for _, o := range objects {
		s.answers.Add(transferKey{target.Repo, op, o.pointer}, batchAnswer{object: o, received: time.Now()})
	}
	return objects, nil
}

// answerFor returns upstream's answer for one object. Another door may have served
// the batch, and addresses expire, so it asks again where it has no fresh one.
func (s *Service) answerFor(ctx context.Context, target upstream.Target, op operation, p pointer) (object, error) {
	key := transferKey{target.Repo, op, p}
	cached, ok := s.answers.Get(key)
	o := cached.object
	if !ok || time.Since(cached.received) > addressTTL {
		objects, err := s.batchUpstream(ctx, target, op, []pointer{p})
		if err != nil {
			return object{}, err
		}
		if len(objects) != 1 || objects[0].OID != p.OID {
			return object{}, fmt.Errorf("%w: its LFS batch leaves out the object", githubapp.ErrBadAnswer)
		}
		o = objects[0]
	}
	if o.Error != nil {
		s.answers.Remove(key)
		return object{}, api.Errorf(http.StatusNotFound, api.UpstreamRefusal, "%s", policy.Escape(o.Error.Message))
	}
	return o, nil
}
