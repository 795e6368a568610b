package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Push is one ref update. Its old id is the lease: upstream applies it only if
// the ref still stands there.
type Push struct {
	Update policy.Update
	Pack   *packfile.Pack // nil for a deletion
	Quiet  bool
	Text   io.Writer // takes what upstream says to the user
}

// Result is what became of a push.
type Result struct {
	Outcome api.Outcome
	Reason  string // escaped; empty if it was applied
	// Err is set if upstream gave no judgement of the push, so that a retry could help.
	Err error
}

func failed(outcome api.Outcome, err error) Result {
	return Result{outcome, policy.Escape(err.Error()), err}
}

// Push sends the update, and calls onResult as soon as the result is known. It
// returns later, when upstream's hooks have finished writing to push.Text. The
// outcome is Unknown unless upstream reported one or provably never got the push.
func (c *Client) Push(ctx context.Context, repo policy.Repo, push Push, onResult func(Result)) {
	commands := gitwire.EncodePush(push.Update, push.Quiet)
	call := rpcCall(gitwire.ReceivePack, githubapp.Write, commands)
	if push.Pack != nil {
		call.Body = func() io.Reader { return io.MultiReader(bytes.NewReader(commands), push.Pack.Raw()) }
		call.Length += push.Pack.Size()
	}
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(key string, value []string) {
		if key == "Accept" && value[0] == call.Header.Get("Accept") { // not a token's minting
			sent.Store(true)
		}
	}})
	response, err := body(c.Do(ctx, Target{Repo: repo}, call))
	if err != nil {
		onResult(unanswered(err, sent.Load()))
		return
	}
	defer response.Close()
	answer := gitwire.NewPushResponse(response, push.Text)
	switch status, err := answer.Report(push.Update.Ref); {
	case err != nil:
		onResult(failed(api.Unknown, fmt.Errorf("read upstream's answer: %w", err)))
		return
	case status.Failure != "":
		onResult(Result{Outcome: api.UpstreamRefused, Reason: policy.Escape(status.Failure)})
	default:
		onResult(Result{Outcome: api.Applied})
	}
	answer.Finish()
}

// unanswered is the result of a push that got no 200.
func unanswered(err error, sent bool) Result {
	switch failure, answered := errors.AsType[*StatusError](err); {
	case !sent:
		return failed(api.NotForwarded, err)
	case !answered || failure.Status >= http.StatusInternalServerError:
		return failed(api.Unknown, err)
	case failure.Status == http.StatusTooManyRequests || failure.Status == http.StatusUnauthorized:
		return failed(api.UpstreamRefused, err)
	default:
		return Result{Outcome: api.UpstreamRefused, Reason: failure.Error()}
	}
}
