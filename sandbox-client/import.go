package sandboxclient

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
)

// ImportBindings stores many bindings, all or none. The error has a line for each row at fault.
func (c *Client) ImportBindings(ctx context.Context, request api.ImportBindings) (api.ImportedBindings, error) {
	return send[api.ImportedBindings](ctx, c, http.MethodPost, "/v1/bindings", nil, request)
}
