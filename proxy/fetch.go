package proxy

import (
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// serveFetch is git-upload-pack. The door answers itself what upstream has just
// listed for this run, and passes anything else through.
func (p *Proxy) serveFetch(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	ctx := r.Context()
	memory := p.shares.Memory(ctx)
	defer memory.Release()
	raw, err := readFetchRequest(r, p.Config.For(ctx).Limits.MaxFetchRequestBytes, memory)
	if quota.IsExceeded(err) {
		memory.Release()
		drain(r)
	}
	if err != nil {
		return err
	}
	request, err := gitwire.ParseFetch(raw, isV2(r))
	if err != nil {
		return explain.BadRequest(err)
	}
	if err := p.Fetches.NoteWants(ctx, scope, request); err != nil {
		return err
	}
	w.Header().Set("Content-Type", gitwire.UploadPack.ContentType("result"))
	flush := http.NewResponseController(w).Flush

	if own := p.Fetches.Open(ctx, scope, request); own != nil {
		defer own.Close()
		memory.Release()
		abortOnError(own.Send(ctx, w, flush))
		return nil
	}

	if request.LsRefs {
		return p.relayRefs(w, r, scope, raw, request.ListsTags)
	}
	answer, err := p.Upstream.Upload(ctx, scope.Target, raw, request.V2)
	if err != nil {
		return p.Repos.ExplainRead(ctx, scope, err)
	}
	defer answer.Close()
	if len(request.Wants) > 0 {
		p.Metrics.Fetches.Inc(metrics.Passed)
	}
	unbuffered := writerFunc(func(data []byte) (int, error) {
		if _, err := w.Write(data); err != nil {
			return 0, err
		}
		return len(data), flush()
	})
	_, err = io.Copy(unbuffered, answer)
	abortOnError(err)
	return nil
}

// relayRefs passes protocol v2's request for refs on to upstream.
func (p *Proxy) relayRefs(w http.ResponseWriter, r *http.Request, scope repos.Scope, raw []byte, listsTags bool) error {
	ctx := r.Context()
	answer, err := p.Upstream.LsRefs(ctx, scope.Target, raw)
	if err != nil {
		return p.Repos.ExplainRead(ctx, scope, err)
	}
	defer answer.Close()
	out := newStream(w)
	err = p.Fetches.RelayListing(ctx, scope, listsTags, gitwire.NewReader(answer).LastSection, out)
	_, _ = out.WriteString(gitwire.Flush)
	return out.end(err)
}

// writeFetchError reports upstream's or the door's trouble as an ERR line in a 200,
// since git drops the text of any other answer to a POST. A request that is itself
// at fault keeps its status.
func writeFetchError(w http.ResponseWriter, problem *api.Error) {
	if problem.Code != policy.Unavailable && problem.Code != api.Invalid {
		writeTextError(w, problem)
		return
	}
	w.Header().Set("Content-Type", gitwire.UploadPack.ContentType("result"))
	_, _ = w.Write(gitwire.Appendf(nil, "ERR gitdoor: %.4000s", problem.Error()))
}

// readFetchRequest pays for each piece of the request before it reads it.
func readFetchRequest(r *http.Request, maxBytes int64, memory *quota.Hold) ([]byte, error) {
	const maxPiece = 256 << 10
	body, err := requestBody(r)
	if err != nil {
		return nil, explain.BadRequest(err)
	}
	var pieces [][]byte
	var total int64
	for size := int64(2 << 10); ; size = min(2*size, maxPiece) {
		if err := memory.Add(size); err != nil {
			return nil, err
		}
		piece, err := readPiece(body, size)
		pieces = append(pieces, piece)
		total += int64(len(piece))
		switch {
		case total > maxBytes:
			return nil, &packfile.LimitError{Limit: "max_fetch_request_bytes", Max: maxBytes}
		case errors.Is(err, io.EOF):
			return slices.Concat(pieces...), nil
		case err != nil:
			return nil, explain.BadRequest(err)
		}
	}
}

// readPiece differs from io.ReadFull in that it tells the end of a body from a body that is cut short.
func readPiece(body io.Reader, size int64) ([]byte, error) {
	piece := make([]byte, 0, size)
	for len(piece) < cap(piece) {
		n, err := body.Read(piece[len(piece):cap(piece)])
		piece = piece[:len(piece)+n]
		if err != nil {
			return piece, err
		}
	}
	return piece, nil
}

// abortOnError cuts the connection, so that no client takes a part of an answer for the whole.
func abortOnError(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
