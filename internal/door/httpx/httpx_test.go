package httpx_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

type options struct {
	DryRun bool `json:"dry_run"`
}

func read(body string) (options, error) {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	return httpx.ReadJSON[options](httptest.NewRecorder(), request)
}

func TestABodyIsOneValueOrNone(t *testing.T) {
	for body, want := range map[string]options{"": {}, "{\"dry_run\": true}\r\n": {DryRun: true}} {
		got, err := read(body)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for body, fault := range map[string]string{
		`{"dryrun": true}`:   `unknown field "dryrun"`,
		`{"dry_run": "yes"}`: `"body.dry_run" cannot be a JSON string`,
		`{"dry_run": true`:   "not the JSON that this call takes",
		`{} {}`:              "more than one JSON value",

		strings.Repeat(" ", httpx.MaxBody+1): "the body is over",
	} {
		_, err := read(body)
		require.ErrorContains(t, err, fault)
	}
}

func TestAWebURLHasAHostAndNoPassword(t *testing.T) {
	require.Equal(t, "example.com:8443", httpx.WebURL("https://example.com:8443/a").Host)
	for _, text := range []string{"", "example.com", "https://:443", "https://me:pw@example.com", "javascript://a/", "http://%"} {
		require.Nil(t, httpx.WebURL(text), text)
	}
}

// dripper answers with one byte after each of its pauses.
type dripper struct {
	pauses []time.Duration
	ctx    context.Context
}

func (d *dripper) RoundTrip(r *http.Request) (*http.Response, error) {
	d.ctx = r.Context()
	return &http.Response{Body: io.NopCloser(d)}, nil
}

func (d *dripper) Read([]byte) (int, error) {
	if len(d.pauses) == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(d.pauses[0]):
		d.pauses = d.pauses[1:]
		return 1, nil
	case <-d.ctx.Done():
		return 0, context.Cause(d.ctx)
	}
}

func TestACallIsCutForStallingAndNotForBeingLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := func(pauses ...time.Duration) error {
			transport := httpx.StallTransport{Base: &dripper{pauses: pauses}, Limit: time.Minute}
			response, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
			require.NoError(t, err)
			defer response.Body.Close()
			time.Sleep(time.Second)
			_, err = io.ReadAll(response.Body)
			return err
		}
		require.NoError(t, call(50*time.Second, 50*time.Second, 50*time.Second))
		require.ErrorIs(t, call(time.Second, 61*time.Second), httpx.ErrStalled)
	})
}
