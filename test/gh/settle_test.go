package gh_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAPendingWriteDoesNotKeepALostPushUnknown(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	s := w.SandboxFor(w.request(policy.Trusted))
	arrived, release := make(chan struct{}), make(chan struct{})
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.Push {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/comments") {
			close(arrived)
			<-release
		}
		next.ServeHTTP(rw, r)
	})
	var comment sync.WaitGroup
	comment.Go(func() { caller{w, s.Lease}.rest("POST repos/acme/api/issues/1/comments", `{"body":"Working."}`) })
	defer comment.Wait()
	defer close(release)
	<-arrived

	s.Commit("Work")
	_, err := s.Try("push", "origin", string(s.Branch))
	require.Error(t, err)
	require.Equal(t, api.Unknown, w.Last(api.KindPush).Outcome)
	isSettled := func() bool { return w.Last(api.KindPush).Outcome == api.NotForwarded }
	require.Eventually(t, isSettled, 25*time.Second, 200*time.Millisecond)
	require.Equal(t, api.Unknown, w.Last(api.KindAPI).Outcome)
}
