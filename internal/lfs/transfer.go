package lfs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

func pointerOf(r *http.Request) (pointer, error) {
	size, err := strconv.ParseInt(r.PathValue("size"), 10, 64)
	if err != nil {
		size = -1
	}
	p := pointer{r.PathValue("oid"), size}
	return p, p.check()
}

// follow calls an address that upstream gave. The address is a credential, so no error names it.
func (s *Service) follow(ctx context.Context, method string, a action, contentType string, body io.Reader, length int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.Href, body)
	if err != nil {
		return nil, errors.New("upstream gave no usable address for the object")
	}
	if request.ContentLength = length; contentType != "" {
		request.Header.Set("Content-Type", contentType)
		request.Header.Set("Accept", mediaType)
	}
	if length == 0 {
		request.Body = nil
	}
	request.Header.Set("Accept-Encoding", "identity")
	for name, value := range a.Header {
		request.Header.Set(name, value)
	}
	response, err := s.upstream.HTTP().Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = "LFS storage"
	}
	if err == nil && response.StatusCode/100 != 2 {
		response.Body.Close()
		return nil, &upstream.StatusError{Status: response.StatusCode}
	}
	return response, err
}

func (s *Service) download(w http.ResponseWriter, r *http.Request, c repos.Scope) error {
	p, err := pointerOf(r)
	if err != nil {
		return err
	}
	o, err := s.granted(r.Context(), c.Target, download, p)
	if err != nil {
		return err
	}
	response, err := s.follow(r.Context(), http.MethodGet, o.Actions[download], "", nil, 0)
	if err != nil {
		s.grants.Remove(grantKey{c.Target.Repo, download, p})
		return err
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(o.Size, 10))
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	s.metrics.LFSTransfers.Inc(api.Read)
	return nil
}

func uploadRecord(run *store.Run, p pointer) api.Record {
	record := run.Record(api.KindLFS)
	record.Action, record.LFSObject, record.Bytes = string(upload), p.OID, p.Size
	return record
}

// refuse audits a refused upload, and returns the refusal.
func (s *Service) refuse(ctx context.Context, c repos.Scope, p pointer, refusal error) error {
	record := uploadRecord(c.Run, p)
	record.Verdict, record.Outcome, record.Code, record.Reason = policy.Refused, api.NotForwarded, api.CodeOf(refusal), refusal.Error()
	_, err := s.store.Append(ctx, record)
	return errors.Join(refusal, err)
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request, c repos.Scope) error {
	ctx := r.Context()
	p, err := pointerOf(r)
	if err != nil {
		return err
	} else if err := checkWrite(c); err != nil {
		return s.refuse(ctx, c, p, err)
	} else if tooLarge := s.checkSize(ctx, p); tooLarge != nil {
		return s.refuse(ctx, c, p, tooLarge)
	} else if r.ContentLength >= 0 && r.ContentLength != p.Size || p.Size == 0 && p.OID != emptyOID {
		return s.refuse(ctx, c, p, errWrongContent)
	}
	o, err := s.granted(ctx, c.Target, upload, p)
	if _, needed := o.Actions[upload]; err != nil || !needed {
		_, _ = io.CopyN(io.Discard, r.Body, p.Size)
		return err
	}

	var seq api.Seq
	err = s.store.Update(ctx, func(tx *store.Tx) (err error) {
		record := uploadRecord(c.Run, p)
		record.Verdict = policy.Accepted
		seq, err = tx.AppendPending(c.Run, record)
		return err
	})
	if err != nil {
		return err
	}
	outcome, failure := s.send(ctx, o, r.Body)
	if failure != nil {
		s.grants.Remove(grantKey{c.Target.Repo, upload, p})
	} else {
		s.metrics.LFSTransfers.Inc(api.Write)
		w.WriteHeader(http.StatusOK)
	}
	if outcome != api.Unknown {
		// Should this fail, the record is settled later.
		_ = s.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error { return tx.SetOutcome(seq, outcome, reason(failure)) })
	}
	return failure
}

func reason(err error) string {
	if err == nil {
		return ""
	}
	return policy.Escape(err.Error())
}

func (s *Service) send(ctx context.Context, o object, body io.Reader) (api.Outcome, error) {
	content := &checkedContent{body: body, pointer: o.pointer, left: o.Size, sum: sha256.New()}
	response, err := s.follow(ctx, http.MethodPut, o.Actions[upload], "application/octet-stream", content, o.Size)
	failure, answered := errors.AsType[*upstream.StatusError](err)
	switch {
	case err == nil:
		return api.Applied, response.Body.Close()
	case content.wrong.Load():
		return api.NotForwarded, errWrongContent
	case answered && failure.Status < http.StatusInternalServerError:
		return api.UpstreamRefused, err
	case !content.whole.Load():
		return api.NotForwarded, err
	}
	return api.Unknown, err
}

// emptyOID names the one object that has no last byte to keep back.
var emptyOID = fmt.Sprintf("%x", sha256.Sum256(nil))

var errWrongContent = api.Invalidf("the content does not have the object's size and SHA-256")

// checkedContent keeps back the last bytes of an object that is not what its
// name says, so that upstream never stores what the audit log does not describe.
type checkedContent struct {
	body io.Reader
	pointer
	left         int64
	sum          hash.Hash
	wrong, whole atomic.Bool
}

func (c *checkedContent) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.body.Read(p[:min(int64(len(p)), c.left)])
	c.sum.Write(p[:n])
	if c.left -= int64(n); c.left == 0 && hex.EncodeToString(c.sum.Sum(nil)) != c.OID || c.left > 0 && errors.Is(err, io.EOF) {
		c.wrong.Store(true)
		return 0, errWrongContent
	}
	c.whole.Store(c.left == 0)
	return n, err
}

func (s *Service) verify(w http.ResponseWriter, r *http.Request, c repos.Scope) error {
	p, err := decode[pointer](w, r)
	if err = errors.Join(err, checkWrite(c)); err != nil {
		return err
	} else if err := p.check(); err != nil {
		return err
	}
	o, err := s.granted(r.Context(), c.Target, upload, p)
	defer s.grants.Remove(grantKey{c.Target.Repo, upload, p})
	if _, needed := o.Actions[verify]; err != nil || !needed {
		return err
	}
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	response, err := s.follow(r.Context(), http.MethodPost, o.Actions[verify], mediaType, bytes.NewReader(body), int64(len(body)))
	if failure, ok := errors.AsType[*upstream.StatusError](err); ok && (failure.Status == http.StatusNotFound || failure.Status == http.StatusUnprocessableEntity) {
		return api.Errorf(failure.Status, api.UpstreamRefusal, "upstream does not hold the object with that size; upload it again")
	} else if err != nil {
		return fmt.Errorf("verify an LFS object: %w", err)
	}
	return response.Body.Close()
}

// Settle says what became of an upload whose outcome was lost. It answers
// Unknown while a door could still be sending it.
func (s *Service) Settle(ctx context.Context, record api.Record) (api.Outcome, error) {
	target := upstream.Target{Repo: policy.Repo{ID: record.RepoID, Name: record.Repo}}
	objects, err := s.ask(ctx, target, download, pointer{record.LFSObject, record.Bytes})
	switch {
	case err != nil:
		return api.Unknown, err
	case len(objects) == 1 && objects[0].Error == nil:
		return api.Applied, nil
	case time.Since(record.Time) > s.config.For(ctx).Limits.RequestTimeout:
		return api.NotForwarded, nil
	}
	return api.Unknown, nil
}
