package sandboxclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Client calls a door's admin API. What the door refuses is an *[api.Error].
type Client struct {
	URL  string       // of the admin listener
	Key  string       // an API key's token
	HTTP *http.Client // nil is http.DefaultClient
	// KeyFile is read for each call, in place of Key. That suits a token that rotates, such as a pod's.
	KeyFile string
}

// CreateRun creates a run. The lease's Env is all that git needs in the sandbox.
func (c *Client) CreateRun(ctx context.Context, run api.CreateRun) (api.Lease, error) {
	header := http.Header{}
	if run.IdempotencyKey != "" {
		header.Set("Idempotency-Key", run.IdempotencyKey)
	}
	return send[api.Lease](ctx, c, http.MethodPost, "/v1/runs", header, run)
}

// Run returns one run.
func (c *Client) Run(ctx context.Context, id api.RunID) (api.Run, error) {
	return call[api.Run](ctx, c, http.MethodGet, runPath(id), nil, nil)
}

// Runs returns a page of runs, newest first.
func (c *Client) Runs(ctx context.Context, filter api.RunFilter) (api.RunPage, error) {
	return call[api.RunPage](ctx, c, http.MethodGet, "/v1/runs?"+filter.Query().Encode(), nil, nil)
}

// EndRun revokes a run's token. Its branch can still be rewritten.
func (c *Client) EndRun(ctx context.Context, id api.RunID) error {
	return c.EndRunWithReason(ctx, id, "")
}

// EndRunWithReason is EndRun with a reason for the audit log.
func (c *Client) EndRunWithReason(ctx context.Context, id api.RunID, reason string) error {
	_, err := send[struct{}](ctx, c, http.MethodDelete, runPath(id), nil, api.EndRun{Reason: reason})
	return err
}

// RenewRun extends a live run. The lease has a token only if a new one was asked for.
func (c *Client) RenewRun(ctx context.Context, id api.RunID, renew api.Renew) (api.Lease, error) {
	return send[api.Lease](ctx, c, http.MethodPost, runPath(id)+"/renew", nil, renew)
}

// Steer admits a message to a run, and returns the prompt to hand to its model.
func (c *Client) Steer(ctx context.Context, id api.RunID, event api.Event) (api.Steer, error) {
	return send[api.Steer](ctx, c, http.MethodPost, runPath(id)+"/events", nil, event)
}

// Approve records that a person lets one tip of the run's branch ship.
func (c *Client) Approve(ctx context.Context, id api.RunID, approval api.Approval) (api.Approval, error) {
	return send[api.Approval](ctx, c, http.MethodPost, runPath(id)+"/approvals", nil, approval)
}

// Grant lets a live run bring more of other people's history. Its token stays.
func (c *Client) Grant(ctx context.Context, id api.RunID, grants api.Grants) (api.Run, error) {
	return send[api.Run](ctx, c, http.MethodPost, runPath(id)+"/grants", nil, grants)
}

// Acknowledge records that someone has dealt with the run's escaped commits.
func (c *Client) Acknowledge(ctx context.Context, id api.RunID, request api.Acknowledge) (api.Run, error) {
	return send[api.Run](ctx, c, http.MethodPost, runPath(id)+"/acknowledge", nil, request)
}

// Rewrite makes every identity on the run's branch pass the rule.
func (c *Client) Rewrite(ctx context.Context, id api.RunID, request api.RewriteRequest) (api.Rewrite, error) {
	return send[api.Rewrite](ctx, c, http.MethodPost, runPath(id)+"/rewrite", nil, request)
}

// PullRequest rewrites the run's branch, and opens or edits its pull request.
func (c *Client) PullRequest(
	ctx context.Context, id api.RunID, request api.PullRequestRequest,
) (api.PullRequest, error) {
	return send[api.PullRequest](ctx, c, http.MethodPost, runPath(id)+"/pull-request", nil, request)
}

// Bindings returns every binding.
func (c *Client) Bindings(ctx context.Context) ([]api.Binding, error) {
	list, err := call[api.BindingList](ctx, c, http.MethodGet, "/v1/bindings", nil, nil)
	return list.Bindings, err
}

// PutBinding binds a principal to a GitHub login.
func (c *Client) PutBinding(
	ctx context.Context, principal policy.Principal, binding api.PutBinding,
) (api.Binding, error) {
	return send[api.Binding](ctx, c, http.MethodPut, bindingPath(principal), nil, binding)
}

// DeleteBinding removes a principal's binding.
func (c *Client) DeleteBinding(ctx context.Context, principal policy.Principal) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, bindingPath(principal), nil, nil)
	return err
}

// Audit returns a page of audit records, newest first.
func (c *Client) Audit(ctx context.Context, filter api.AuditFilter) (api.AuditPage, error) {
	return call[api.AuditPage](ctx, c, http.MethodGet, "/v1/audit?"+filter.Query().Encode(), nil, nil)
}

// AllAudit yields every matching record, newest first, a page at a time. It ends after an error.
func (c *Client) AllAudit(ctx context.Context, filter api.AuditFilter) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		filter := filter // each iteration starts from the caller's cursor
		for {
			page, err := c.Audit(ctx, filter)
			if err != nil {
				yield(api.Record{}, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
			}
			if page.NextCursor == "" {
				return
			}
			filter.Cursor = page.NextCursor
		}
	}
}

// Record returns one audit record, with its outcome as now known.
func (c *Client) Record(ctx context.Context, seq api.Seq) (api.Record, error) {
	page, err := c.Audit(ctx, api.AuditFilter{Cursor: fmt.Sprint(seq + 1), Limit: 1})
	if err != nil {
		return api.Record{}, err
	}
	if len(page.Records) == 0 || page.Records[0].Seq != seq {
		return api.Record{}, api.Errorf(http.StatusNotFound, api.NotFound,
			"there is no record %d: it is pruned, past the log's end, or the outcome of another record", seq)
	}
	return page.Records[0], nil
}

// Ready returns nil if the door can take pushes. It needs no key.
func (c *Client) Ready(ctx context.Context) error {
	response, err := c.do(ctx, http.MethodGet, "/readyz", nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := readShortBody(response)
	if response.StatusCode == http.StatusOK && string(body) == "ok\n" {
		return nil
	}
	return c.responseError(response, body)
}

func bindingPath(principal policy.Principal) string {
	return "/v1/bindings/" + url.PathEscape(string(principal))
}

// runPath escapes dots too, or an id of ".." would be redirected to another path.
func runPath(id api.RunID) string {
	return "/v1/runs/" + strings.ReplaceAll(url.PathEscape(string(id)), ".", "%2E")
}

// send is call with a JSON body.
func send[Out, In any](
	ctx context.Context, c *Client, method, path string, header http.Header, in In,
) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	if header == nil {
		header = http.Header{}
	}
	header.Set("Content-Type", "application/json")
	return call[Out](ctx, c, method, path, header, bytes.NewReader(body))
}

// call makes a request and decodes its JSON response.
func call[Out any](
	ctx context.Context, c *Client, method, path string, header http.Header, body io.Reader,
) (out Out, err error) {
	response, err := c.do(ctx, method, path, header, body)
	if err != nil {
		return out, err
	}
	defer func() {
		_, _ = io.CopyN(io.Discard, response.Body, 4096) // frees the connection
		response.Body.Close()
	}()
	if response.StatusCode == http.StatusNoContent {
		return out, nil
	}
	if response.StatusCode/100 != 2 {
		return out, c.responseError(response, readShortBody(response))
	}
	if err := json.NewDecoder(response.Body).Decode(&out); err != nil {
		return out, fmt.Errorf("read the answer of %s: %w", c.URL, err)
	}
	return out, nil
}

func (c *Client) do(
	ctx context.Context, method, path string, header http.Header, body io.Reader,
) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	key, err := c.key()
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	return cmp.Or(c.HTTP, http.DefaultClient).Do(request)
}

func (c *Client) key() (string, error) {
	if c.KeyFile == "" {
		return c.Key, nil
	}
	text, err := os.ReadFile(c.KeyFile)
	return strings.TrimSpace(string(text)), err
}

// readShortBody returns as much of the first MiB as can be read.
func readShortBody(response *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return body
}

// responseError returns the door's *api.Error, or quotes a response that holds none.
func (c *Client) responseError(response *http.Response, body []byte) error {
	var failure api.ErrorBody
	if json.Unmarshal(body, &failure) != nil || failure.Error == nil {
		return fmt.Errorf("%s answered %s: %.200q", c.URL, response.Status, bytes.TrimSpace(body))
	}
	failure.Error.Status = response.StatusCode
	return failure.Error
}
