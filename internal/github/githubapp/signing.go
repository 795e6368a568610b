package githubapp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// SigningKeys returns the first 100 SSH keys that a user has registered for signing.
func (a *App) SigningKeys(ctx context.Context, login string) ([]string, error) {
	installations, err := a.cachedInstallations(ctx)
	if err != nil {
		return nil, err
	}
	path := "users/" + url.PathEscape(login) + "/ssh_signing_keys?per_page=100"
	var listed []struct{ Key string }
	err = errNoInstallation
	// A managed user is visible only to the installations in their enterprise.
	for _, installation := range installations {
		err = a.callMetadata(ctx, installation, get(ctx, path, &listed))
		if err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list the signing keys of %s: %w", login, err)
	}
	var keys []string
	for _, item := range listed {
		keys = append(keys, item.Key)
	}
	return keys, nil
}

// Verification is what GitHub makes of a commit's signature.
type Verification struct {
	Verified bool
	Reason   string // such as "valid", "unsigned" or "unknown_key"
}

// Verification asks GitHub whether a commit is Verified. One that it does not know is ErrNotFound.
func (a *App) Verification(ctx context.Context, repo policy.Repo, commit oid.ID) (Verification, error) {
	var answer struct {
		Commit struct{ Verification Verification }
	}
	_, err := a.getInRepo(ctx, repo, "/commits/"+commit.String(), &answer)
	if statusOf(err) == http.StatusUnprocessableEntity {
		err = ErrNotFound
	}
	if err != nil {
		return Verification{}, fmt.Errorf("read commit %s of %s: %w", commit, repo.Name, err)
	}
	return answer.Commit.Verification, nil
}
