package runs

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

const maxAllowSecrets = 1000

func addAllowedSecrets(run *api.Run, ids []policy.SecretID) error {
	for _, text := range ids {
		id, err := policy.ParseSecretID(string(text))
		if err != nil {
			return api.Invalidf("allow_secrets: %v", err)
		}
		run.AllowSecrets = lists.AppendNew(run.AllowSecrets, id)
		if len(run.AllowSecrets) > maxAllowSecrets {
			return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
				"a run can have %d allow_secrets at most; the door's operator can exempt a directory", maxAllowSecrets)
		}
	}
	return nil
}

// checkBranchNames comes before the names are stored, quoted in an error, or sent upstream.
func (c *creation) checkBranchNames(ctx context.Context) error {
	request := c.request
	return c.service.Secrets.CheckRefNames(ctx, string(request.Branch), string(request.BranchPrefix), string(request.Base))
}
