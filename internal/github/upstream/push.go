package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Push is some ref updates, of which upstream makes all or none. Each old id is a
// lease: upstream applies the push only if the ref still stands there.
type Push struct {
	Updates []policy.Update
	Pack    *packfile.Pack // nil if it only deletes
	Quiet   bool
	Text    io.Writer // takes what upstream says to the user
}

// Result is what became of one update.
type Result struct {
	Outcome api.Outcome
	Reason  string // escaped; empty if it was applied
	// Err is set if upstream gave no judgement of the push, so that a retry could help.
	Err error
}

// GitHub marks these two refusals by nothing but their words.
const (
	workflowRefusal = "refusing to allow a GitHub App to create or update workflow"
	workflowTimeout = "Unable to determine if workflow can be created or updated due to timeout"
)

// ChangesWorkflow reports whether upstream refused the push because the App may not change workflow files.
func (r Result) ChangesWorkflow() bool { return strings.HasPrefix(r.Reason, workflowRefusal) }

func failed(outcome api.Outcome, err error) Result {
	return Result{outcome, policy.Escape(err.Error()), err}
}

// Push sends the updates, and calls onResults as soon as the result of each is known. It
// returns later, when upstream's hooks have finished writing to push.Text. The
// outcome is Unknown unless upstream reported one or provably never got the push.
func (c *Client) Push(ctx context.Context, repo policy.Repo, push Push, onResults func([]Result)) {
	commands := gitwire.EncodeAtomicPush(push.Updates, push.Quiet)
	d := &delivery{client: c, call: rpcCall(gitwire.ReceivePack, githubapp.Write, commands)}
	if push.Pack != nil {
		d.call.Body = func() io.Reader { return io.MultiReader(bytes.NewReader(commands), push.Pack.Raw()) }
		d.call.Length += push.Pack.Size()
	}
	if err := d.deliver(ctx, repo); err != nil {
		onResults(push.sameForAll(d.undelivered(err)))
		return
	}
	defer d.response.Close()
	c.app.NameWorked(repo.ID)
	response := gitwire.NewPushResponse(d.response, push.Text)
	var refs []policy.Ref
	for _, update := range push.Updates {
		refs = append(refs, update.Ref)
	}
	statuses, err := response.Reports(refs)
	if err != nil {
		onResults(push.sameForAll(failed(api.Unknown, fmt.Errorf("read upstream's answer: %w", err))))
		return
	}
	var results []Result
	for _, status := range statuses {
		results = append(results, reported(status))
	}
	onResults(results)
	response.Finish()
}

func (p Push) sameForAll(result Result) []Result {
	return slices.Repeat([]Result{result}, len(p.Updates))
}

// reported is the result of a push that upstream reported on.
func reported(status gitwire.Status) Result {
	if status.Failure == "" {
		return Result{Outcome: api.Applied}
	}
	result := Result{Outcome: api.UpstreamRefused, Reason: policy.Escape(status.Failure)}
	if strings.HasPrefix(result.Reason, workflowTimeout) {
		result.Err = &StatusError{Status: http.StatusOK, Text: result.Reason}
	}
	return result
}

// maxSends is how often one push is sent. A pack can be large, so between the two
// sends it is empty pushes that find out when a token has begun to work.
const maxSends = 2

// delivery is the tries to get a 200 for one push.
type delivery struct {
	client *Client
	call   Call

	sends    int
	written  atomic.Bool   // a send got as far as the network
	sendErr  error         // of the last send
	response io.ReadCloser // of the send that succeeded
}

func (d *delivery) deliver(ctx context.Context, repo policy.Repo) error {
	if err := d.client.checkPause(repo, d.call); err != nil {
		return err
	}
	trace := &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { d.written.Store(true) }}
	try := func(token githubapp.Token, name policy.RepoName) (status int, err error) {
		current := policy.Repo{ID: repo.ID, Name: name}
		if d.sends > 0 {
			if err := d.client.probe(ctx, current, token); err != nil {
				return statusOf(err), err
			}
		}
		d.sends++
		d.response, d.sendErr = body(d.client.send(httptrace.WithClientTrace(ctx, trace), current, d.call, token.Basic()))
		if d.sends == maxSends {
			return 0, d.sendErr // with no status, there is no further try
		}
		return statusOf(d.sendErr), d.sendErr
	}
	return d.client.app.WithToken(ctx, repo, githubapp.Write, try)
}

// undelivered is the result of a push that got no 200. The last send decides the
// outcome. err, which may come from what was tried after it, decides whether a retry could help.
func (d *delivery) undelivered(err error) Result {
	if !d.written.Load() {
		return failed(api.NotForwarded, err)
	}
	if status := statusOf(d.sendErr); status == 0 || status >= http.StatusInternalServerError {
		return failed(api.Unknown, err)
	}
	refused := Result{Outcome: api.UpstreamRefused, Reason: d.sendErr.Error()}
	_, appRefused := githubapp.AsRefusal(err)
	switch {
	case errors.Is(err, githubapp.ErrNotFound):
		refused.Reason = "the App can no longer see the repository; " + refused.Reason
	case appRefused:
		refused.Reason = policy.Escape(err.Error())
	case isFinal(statusOf(err)):
		refused.Reason = err.Error()
	default:
		refused.Err = err
	}
	return refused
}

// isFinal reports whether a request that got this status would get it again.
func isFinal(status int) bool {
	switch status {
	case 0, http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	}
	return status < http.StatusInternalServerError
}

// probe sends a push with no command, as git itself does before a large one. It
// succeeds only if the token may write to the repository with that name.
func (c *Client) probe(ctx context.Context, repo policy.Repo, token githubapp.Token) error {
	call := rpcCall(gitwire.ReceivePack, githubapp.Write, []byte(gitwire.Flush))
	response, err := body(c.send(ctx, repo, call, token.Basic()))
	if err != nil {
		return err
	}
	defer response.Close()
	_, err = io.Copy(io.Discard, response) // frees the connection for another call
	return err
}
