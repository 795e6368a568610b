package proxy

import (
	"io"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/explain"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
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
