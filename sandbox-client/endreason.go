package sandboxclient

import (
	"context"
	"net/http"
	"net/url"

	"github.com/gitdoor/gitdoor/api"
)

// EndRunWithReason is EndRun with a reason for the audit log.
func (c *Client) EndRunWithReason(ctx context.Context, id api.RunID, reason string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, runPath(id)+"?reason="+url.QueryEscape(reason), nil, nil)
	return err
}
