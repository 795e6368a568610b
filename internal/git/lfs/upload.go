package lfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// upload never answers 422. git-lfs would take that for a wrong Content-Type, and let the push
// go on without the object.
func (s *Service) upload(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	err := s.forward(w, r, scope)
	if problem, ok := errors.AsType[*api.Error](err); ok && problem.Status == http.StatusUnprocessableEntity {
		return api.Errorf(http.StatusBadRequest, problem.Code, "%s", problem.Message)
	}
	return err
}

// forward stores an upload's verdict, and then sends the object on to upstream's storage.
func (s *Service) forward(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	ctx := r.Context()
	p, err := pointerFromPath(r)
	if err != nil {
		return err
	}
	if err := s.checkUpload(r, scope, p); err != nil {
		return s.refuseUpload(ctx, scope, p, err)
	}
	o, err := s.answerFor(ctx, scope.Target, upload, p)
	_, needed := o.Actions[upload]
	if err != nil || !needed {
		_, _ = io.CopyN(io.Discard, r.Body, p.Size)
		return err
	}
	content := newCheckedContent(r.Body, p)
	scanned, err := s.startScan(ctx, scope, content, p)
	if err != nil {
		return err
	}
	if scanned.Refusal() != nil {
		content.discard()
		return s.refuseSecret(ctx, scope, p, scanned)
	}
	seq, err := s.storeVerdict(ctx, scope.Run, p, scanned.Found())
	if err != nil {
		return err
	}

	key := transferKey{scope.Target.Repo, upload, p}
	err = s.put(ctx, s.uploadAddress(key, o), scanned, p.Size)
	if content.mismatch.Load() {
		err = errWrongContent
	}
	if refusal := scanned.Refusal(); refusal != nil {
		s.storeOutcome(ctx, seq, api.NotForwarded, refusal)
		content.discard()
		return s.refuseSecret(ctx, scope, p, scanned)
	}
	auditErr := s.auditLateFindings(ctx, scope.Run, p, scanned.Found())
	if err == nil {
		// git-lfs sends its next object meanwhile, and the two records share one write to disk.
		s.outcomes.Go(func() { s.storeOutcome(ctx, seq, api.Applied, nil) })
	} else {
		s.storeOutcome(ctx, seq, failedOutcome(scanned, err), err)
	}
	if auditErr != nil {
		return auditErr
	}

	if next, redirected := errors.AsType[redirect](err); redirected {
		// The door keeps no copy of the object, so it has git-lfs send it again.
		s.redirects.Add(key, next)
		content.discard()
		http.Redirect(w, r, s.objectURL(r, p), http.StatusTemporaryRedirect)
		return nil
	}
	s.redirects.Remove(key)
	s.answers.Remove(key)
	if err != nil {
		return err
	}
	s.Metrics.LFSTransfers.Inc(api.Write)
	return s.verify(ctx, o)
}

func (s *Service) checkUpload(r *http.Request, scope repos.Scope, p pointer) error {
	if err := checkWriteAccess(scope); err != nil {
		return err
	}
	if tooLarge := s.checkSize(r.Context(), p); tooLarge != nil {
		return tooLarge
	}
	if r.ContentLength >= 0 && r.ContentLength != p.Size {
		return errWrongContent
	}
	if p.Size == 0 && p.OID != emptyOID {
		return errWrongContent
	}
	return nil
}

func (s *Service) checkSize(ctx context.Context, p pointer) *api.Error {
	limit := s.Config.For(ctx).Limits.MaxLFSObjectBytes
	if p.Size > limit {
		return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
			"the object has %d bytes, past the door's limits.max_lfs_object_bytes of %d", p.Size, limit)
	}
	return nil
}

// uploadAddress returns where storage last redirected this upload, or else the address that upstream gave.
func (s *Service) uploadAddress(key transferKey, answered object) redirect {
	last, ok := s.redirects.Get(key)
	if ok && time.Since(last.received) < addressTTL {
		return last
	}
	return redirect{to: answered.Actions[upload]}
}

var errTooLargeForUpstream = api.Errorf(http.StatusRequestEntityTooLarge, api.UpstreamRefusal,
	"the object is too large for upstream's LFS storage; split it, or leave it out of the push")

func (s *Service) put(ctx context.Context, address redirect, content *secrets.Upload, size int64) error {
	const contentType = "application/octet-stream"
	request := storageRequest{method: http.MethodPut, contentType: contentType, upload: content, length: size}
	response, err := s.sendOnce(ctx, address, request)
	switch {
	case err == nil:
		response.Body.Close()
		return nil
	case statusOf(err) == http.StatusRequestEntityTooLarge:
		return errTooLargeForUpstream
	}
	return err
}

// failedOutcome says what became of an upload that put ended with this error.
func failedOutcome(content *secrets.Upload, err error) api.Outcome {
	_, redirected := errors.AsType[redirect](err)
	status := statusOf(err)
	switch {
	case redirected, api.CodeOf(err) == api.UpstreamRefusal, status != 0 && status < http.StatusInternalServerError:
		return api.UpstreamRefused
	case !content.Complete():
		return api.NotForwarded
	}
	return api.Unknown
}

func uploadRecord(run *store.Run, p pointer, verdict policy.Verdict) api.Record {
	record := run.Record(api.KindLFS)
	record.Action = string(upload)
	record.LFSObject = p.OID
	record.Bytes = p.Size
	record.Verdict = verdict
	return record
}

// refuseUpload audits a refused upload, and returns the refusal.
func (s *Service) refuseUpload(ctx context.Context, scope repos.Scope, p pointer, refusal error) error {
	return errors.Join(refusal, s.Store.AppendRefusal(ctx, scope.Run, refusalRecord(scope.Run, p, refusal)))
}

func refusalRecord(run *store.Run, p pointer, refusal error) api.Record {
	record := uploadRecord(run, p, policy.Refused)
	record.Outcome = api.NotForwarded
	record.Code = api.CodeOf(refusal)
	record.Reason = refusal.Error()
	return record
}

// storeVerdict stores the record that must be durable before any byte goes upstream.
func (s *Service) storeVerdict(
	ctx context.Context, run *store.Run, p pointer, found api.Content,
) (seq api.Seq, err error) {
	record := uploadRecord(run, p, found.Verdict())
	record.Content = found
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		seq, err = tx.AppendPending(run, record)
		return err
	})
	return seq, err
}

// storeOutcome completes an upload's record. One that it leaves pending is settled later.
func (s *Service) storeOutcome(ctx context.Context, seq api.Seq, outcome api.Outcome, failure error) {
	if outcome == api.Unknown {
		return
	}
	reason := ""
	if failure != nil {
		reason = policy.Escape(failure.Error())
	}
	_ = s.Store.Settle(ctx, seq, outcome, reason)
}

// verify confirms an upload, if upstream asks for that. The door does it in git-lfs's place, which saves a request.
func (s *Service) verify(ctx context.Context, o object) error {
	address, needed := o.Actions[verify]
	if !needed {
		return nil
	}
	body, err := json.Marshal(o.pointer)
	if err != nil {
		return err
	}
	response, err := s.sendAndFollow(ctx, http.MethodPost, address, body)
	status := statusOf(err)
	if status == http.StatusNotFound || status == http.StatusUnprocessableEntity {
		return api.Errorf(status, api.UpstreamRefusal, "upstream does not hold the object with that size; upload it again")
	}
	if err != nil {
		return fmt.Errorf("verify an LFS object: %w", err)
	}
	return response.Body.Close()
}

// Settle says what became of an upload whose outcome was lost. It answers
// Unknown while a door could still be sending it.
func (s *Service) Settle(ctx context.Context, record api.Record) (api.Outcome, error) {
	target := upstream.Target{Repo: policy.Repo{ID: record.RepoID, Name: record.Repo}}
	objects, err := s.batchUpstream(ctx, target, download, []pointer{{OID: record.LFSObject, Size: record.Bytes}})
	switch {
	case err != nil:
		return api.Unknown, err
	case len(objects) == 1 && objects[0].Error == nil:
		return api.Applied, nil
	case time.Since(record.Time) > s.Config.For(ctx).Limits.RequestTimeout:
		return api.NotForwarded, nil
	}
	return api.Unknown, nil
}
