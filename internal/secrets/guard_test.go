package secrets

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

// These requests stand for a new route, which has scanned nothing.
func TestGuardStopsARouteThatForgetsToScan(t *testing.T) {
	t.Parallel()
	token := sampleOf(t, rand.New(rand.NewPCG(24, 10)), `ghp_[0-9a-zA-Z]{36}`)
	github := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer github.Close()
	client := http.Client{Transport: newScanner(t, config.Config{}).Guard(github.Client().Transport, nil)}
	send := func(path, header string, body io.Reader) error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, github.URL+path, body)
		require.NoError(t, err)
		request.Header.Set(header, token)
		response, err := client.Do(request)
		if err != nil {
			return errors.Unwrap(err) // without the address
		}
		return response.Body.Close()
	}
	assert.NoError(t, send("/gists", "Authorization", strings.NewReader("{}")))
	assert.ErrorContains(t, send("/gists", "Authorization", strings.NewReader(token)), "secret: ")
	assert.ErrorContains(t, send("/gists/"+token, "Authorization", nil), "secret: ")
	assert.ErrorContains(t, send("/gists", "X-Note", nil), "secret: ")
	assert.ErrorIs(t, send("/gists", "Authorization", io.MultiReader(strings.NewReader("{}"))), errUnscannable)
}

func TestLogLinesAreRedacted(t *testing.T) {
	t.Parallel()
	token := sampleOf(t, rand.New(rand.NewPCG(24, 11)), `ghp_[0-9a-zA-Z]{36}`)
	var out bytes.Buffer
	log := newScanner(t, config.Config{}).RedactLog(slog.New(slog.NewJSONHandler(&out, nil)))
	log.With("path", "/a/"+token).WithGroup("push").Error("could not send "+token,
		"error", errors.New("GET "+token), "refs", []string{token}, slog.Group("by", "name", token), "count", 3)
	assert.NotContains(t, out.String(), token)
	assert.Equal(t, 5, strings.Count(out.String(), redacted))
	assert.Contains(t, out.String(), `"count":3`)
}
