package runs

import (
	"context"
)

// checkBranchNames comes before the names are stored, quoted in an error, or sent upstream.
func (c *creation) checkBranchNames(ctx context.Context) error {
	request := c.request
	return c.service.Secrets.CheckRefNames(ctx, string(request.Branch), string(request.BranchPrefix), string(request.Base))
}
