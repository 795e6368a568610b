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
