package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
)

// JobIDToken asks GitHub Actions for this job's ID token, with the door as its audience.
func JobIDToken(ctx context.Context, doorURL string) (string, error) {
	address, err := url.Parse(os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"))
	if err != nil || address.Host == "" {
		return "", errors.New("--door is for a job of GitHub Actions that has the permission id-token: write")
	}
	query := address.Query()
	query.Set("audience", doorURL)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("ask for the job's ID token: %w", err)
	}
	defer response.Body.Close()
	var answer struct{ Value string }
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Value == "" {
		return "", fmt.Errorf("GitHub Actions answered %s, with no ID token", response.Status)
	}
	return answer.Value, nil
}
