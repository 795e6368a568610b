package proxy

import (
	"io"
	"net/http"

	"github.com/gitdoor/gitdoor/internal/explain"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/packfile"
)

// serveFetch is git-upload-pack. The door answers itself what upstream has just
// listed for this run, and passes anything else through.
func (p *Proxy) serveFetch(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	ctx := r.Context()
	raw, err := readFetchRequest(r, p.Config.For(ctx).Limits.MaxFetchRequestBytes)
	if err != nil {
		return err
	}
	request, err := gitwire.ParseFetch(raw, isV2(r))
	if err != nil {
		return explain.BadRequest(err)
	}
	w.Header().Set("Content-Type", gitwire.UploadPack.ContentType("result"))
	flush := http.NewResponseController(w).Flush

	if own := p.Fetches.Open(ctx, scope, request); own != nil {
		defer own.Close()
		abortOnError(own.Send(ctx, w, flush))
		return nil
	}

	answer, err := p.Upstream.Upload(ctx, scope.Target, raw, request.V2)
	if err != nil {
		return notPublic(scope, err)
	}
	defer answer.Close()
	if request.LsRefs {
		out := newStream(w)
		err := p.Fetches.RelayListing(ctx, scope, request.ListsTags, gitwire.NewReader(answer).LastSection, out)
		_, _ = out.WriteString(gitwire.Flush)
		return out.end(err)
	}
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

func readFetchRequest(r *http.Request, maxBytes int64) ([]byte, error) {
	body, err := requestBody(r)
	if err != nil {
		return nil, explain.BadRequest(err)
	}
	raw, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if int64(len(raw)) > maxBytes {
		return nil, &packfile.LimitError{Limit: "max_fetch_request_bytes", Max: maxBytes}
	}
	if err != nil {
		return nil, explain.BadRequest(err)
	}
	return raw, nil
}

// abortOnError cuts the connection, so that no client takes a part of an answer for the whole.
func abortOnError(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
