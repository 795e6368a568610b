package sandboxclient

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// Freeze stops new runs, and every sandbox and pull request call, in a scope.
func (c *Client) Freeze(ctx context.Context, request api.CreateFreeze) (api.Freeze, error) {
	return send[api.Freeze](ctx, c, http.MethodPost, "/v1/freezes", nil, request)
}

// Freezes returns the freezes in force, oldest first.
func (c *Client) Freezes(ctx context.Context) ([]api.Freeze, error) {
	list, err := call[api.FreezeList](ctx, c, http.MethodGet, "/v1/freezes", nil, nil)
	return list.Freezes, err
}

// Unfreeze lifts a freeze.
func (c *Client) Unfreeze(ctx context.Context, id api.FreezeID) error {
	path := "/v1/freezes/" + strings.ReplaceAll(url.PathEscape(string(id)), ".", "%2E") // as in runPath
	_, err := call[struct{}](ctx, c, http.MethodDelete, path, nil, nil)
	return err
}

// EndRuns ends every live run that matches, and the children that share their tokens.
func (c *Client) EndRuns(ctx context.Context, request api.EndRuns) (api.EndedRuns, error) {
	return send[api.EndedRuns](ctx, c, http.MethodPost, "/v1/runs/end", nil, request)
}
