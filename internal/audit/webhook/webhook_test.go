package webhook_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

const secret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5"

type receiver struct {
	config string
	isDown atomic.Bool
	events chan api.Webhook
}

func newReceiver(t *testing.T) *receiver {
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	r := &receiver{events: make(chan api.Webhook, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.isDown.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var event api.Webhook
		body, _ := io.ReadAll(request.Body)
		assert.NoError(t, verifier.Verify(body, request.Header))
		assert.NoError(t, json.Unmarshal(body, &event))
		r.events <- event
	}))
	t.Cleanup(server.Close)
	r.config = fmt.Sprintf(`webhooks:
  - {name: chat, url: %q, secret: %q, events: [push, run.ended]}
  - {name: dead, url: "http://127.0.0.1:1/a-token", secret: %[2]q}`, server.URL, secret)
	return r
}

func (r *receiver) next(t *testing.T) string {
	select {
	case event := <-r.events:
		return fmt.Sprint(event.Type, " ", event.Data.Branch, " ", event.Data.Outcome)
	case <-time.After(time.Minute):
		require.FailNow(t, "no webhook came")
		return ""
	}
}

func TestRecordsComeInOrderAfterAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	r.isDown.Store(true)
	w := doortest.New(t, r.config)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	_, err := s.Try("push", "origin", "HEAD:main")
	require.Error(t, err)
	s.End()
	require.Eventually(t, func() bool { return w.Metric(`gitdoor_webhook_backlog{webhook="chat"}`) > 0 }, time.Minute, time.Second)

	r.isDown.Store(false)
	w.Start(r.config)
	for _, want := range []string{"push.accepted w applied", "push.refused w not-forwarded", "run.ended w "} {
		assert.Equal(t, want, r.next(t))
	}
	assert.NotContains(t, w.Log(), "a-token")
}

func TestTwoDoorsSendEachRecordOnce(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	config := fmt.Sprintf("%s\ndatabase_url: %q", r.config, storetest.PostgresURL(t))
	w := doortest.New(t, config)
	files, err := w.Configure("second", "", "", config)
	require.NoError(t, err)
	second, err := w.Serve(files, io.Discard)
	require.NoError(t, err)
	defer func() { assert.NoError(t, second.Stop()) }()
	for i := range 10 {
		w.Sandbox(policy.Branch(fmt.Sprint("w", i))).End()
	}
	for i := range 10 {
		assert.Equal(t, fmt.Sprint("run.ended w", i, " "), r.next(t))
	}
}
