package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// callingAPI sends what `gh api` would, so that the demo needs no gh.
func (d *demo) callingAPI(ctx context.Context, run api.Lease) error {
	d.heading("gh works in the sandbox too, with the run's token. It reads the pull request, and cannot merge it.")
	steps := []struct{ method, path, want string }{
		{http.MethodGet, "repos/" + string(lenient) + "/pulls/1", "Bump the timeout"},
		{http.MethodPut, "repos/" + string(lenient) + "/pulls/1/merge", string(api.APIDenied)},
	}
	for _, step := range steps {
		answer, err := d.callAPI(ctx, run, step.method, step.path)
		if err != nil {
			return err
		}
		d.say("   sandbox> %s", d.bold(step.method+" /api/v3/"+step.path))
		d.quote(answer)
		if !strings.Contains(answer, step.want) {
			return fmt.Errorf("the answer to %s %s lacks %q", step.method, step.path, step.want)
		}
	}
	return nil
}

// callAPI returns the status, and the title or the message that came with it.
func (d *demo) callAPI(ctx context.Context, run api.Lease, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, d.door.URL+"/api/v3/"+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "token "+run.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct{ Title, Message string }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return fmt.Sprintf("%d %s%s", response.StatusCode, answer.Title, answer.Message), err
}
