package githubapp

import (
	"context"
	"fmt"
	"net/url"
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
