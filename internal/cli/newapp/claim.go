package newapp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"
)

// App is an App that GitHub has made, and whose key is on disk.
type App struct {
	ID      int64
	Owner   string
	KeyFile string
}

const manualWay = "If GitHub lists the App under Settings > Developer settings, generate a key on its page, " +
	"and run gitdoor init --app-id ID --private-key-file FILE"

// Claim exchanges the code for the App's key, and saves that in dir. GitHub gives the key only
// once, so room for it is made first, and the call cannot be cancelled.
func Claim(apiURL, code, dir string) (App, error) {
	file, err := os.CreateTemp(dir, "app-*.pem")
	if err != nil {
		return App{}, err
	}
	defer file.Close()
	const room = 8 << 10
	if _, err := file.WriteString(strings.Repeat("\n", room)); err != nil {
		return App{}, errors.Join(err, os.Remove(file.Name()))
	}
	made, err := convert(apiURL, code)
	if err != nil {
		return App{}, errors.Join(fmt.Errorf("get the App's key: %w. %s", err, manualWay), os.Remove(file.Name()))
	}
	length, err := file.WriteAt([]byte(made.GetPEM()), 0)
	if err := errors.Join(err, file.Truncate(int64(length)), file.Sync()); err != nil {
		return App{}, fmt.Errorf("save the App's key: %w. %s", err, manualWay)
	}
	return App{ID: made.GetID(), Owner: made.GetOwner().GetLogin(), KeyFile: file.Name()}, nil
}

// convert keeps the call's URL out of its errors, since the code in it is as good as the key.
func convert(apiURL, code string) (made *github.AppConfig, err error) {
	client := github.NewClient(&http.Client{Timeout: 30 * time.Second})
	client.BaseURL, err = url.Parse(apiURL + "/")
	if err != nil {
		return nil, err
	}
	made, response, err := client.Apps.CompleteAppManifest(context.Background(), code)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	}
	switch {
	case response == nil:
		return nil, err
	case response.StatusCode == http.StatusNotFound:
		return nil, errors.New("GitHub does not know this code, which works once and for an hour")
	case err != nil, made.GetPEM() == "":
		return nil, fmt.Errorf("GitHub answered %d, with no key", response.StatusCode)
	}
	return made, nil
}
