package sandboxclient

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
)

// Actions returns the run's writes through GitHub's API that needed an approval, oldest first.
func (c *Client) Actions(ctx context.Context, id api.RunID) (api.ActionList, error) {
	return call[api.ActionList](ctx, c, http.MethodGet, runPath(id)+"/actions", nil, nil)
}

// AllActions returns every action that matches, of any run. By default those are the ones that wait for a person.
func (c *Client) AllActions(ctx context.Context, filter api.ActionFilter) ([]api.Action, error) {
	actions := []api.Action{}
	for {
		page, err := call[api.ActionList](ctx, c, http.MethodGet, "/v1/actions?"+filter.Query().Encode(), nil, nil)
		actions = append(actions, page.Actions...)
		if err != nil || page.NextCursor == "" {
			return actions, err
		}
		filter.Cursor = page.NextCursor
	}
}

// Reject records that a parked write is not to be made.
func (c *Client) Reject(ctx context.Context, id api.RunID, rejection api.Rejection) (api.Action, error) {
	return send[api.Action](ctx, c, http.MethodPost, runPath(id)+"/rejections", nil, rejection)
}
