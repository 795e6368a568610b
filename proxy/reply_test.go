package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
)

func TestUpstreamsWordsReachNoTerminalControl(t *testing.T) {
	answer := httptest.NewRecorder()
	_, _ = io.WriteString(&reply{w: answer, sideBand: true}, "a\x1b[2Jb\n")
	require.Equal(t, "000c\x02a?[2Jb\n", answer.Body.String())
}

func TestKeepAlivesBeginOnlyOnceTheRequestIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := httptest.NewRecorder()
		reply := &reply{w: answer, sideBand: true}
		body := reply.keepAliveAfter(io.NopCloser(strings.NewReader("pack")), 2*time.Second)
		time.Sleep(time.Minute)
		_, _ = io.ReadAll(body)
		time.Sleep(5 * time.Second)
		reply.finish(nil)
		time.Sleep(time.Minute)
		require.Equal(t, "0005\x010005\x010000", answer.Body.String())
	})
}

func TestARefusalOfManyRefsExplainsOnlyTheFirst(t *testing.T) {
	commands := gitwire.Push{Report: true}
	for i := range maxExplainedRefs + 5 {
		commands.Updates = append(commands.Updates, policy.Update{Ref: policy.Ref(fmt.Sprint("refs/tags/v", i))})
	}
	answer := httptest.NewRecorder()
	reply := &reply{w: answer}
	reply.setCapabilities(commands)
	refusal := &policy.Refusal{Code: policy.RefNotAllowed, Reason: "tags are not allowed"}
	refuse(reply, httptest.NewRequest(http.MethodPost, "/", nil), commands, refusal, nil)

	require.Equal(t, http.StatusOK, answer.Code, "git drops the text of any other status")
	require.Equal(t, len(commands.Updates), strings.Count(answer.Body.String(), "ng refs/tags/"))
	require.Equal(t, maxExplainedRefs, strings.Count(answer.Body.String(), refusal.Reason))
}

func TestAFailureIsToldInWordsOnlyBeforeAnyOfTheAnswerIsSent(t *testing.T) {
	failure := errors.New("upstream left")
	var sent strings.Builder
	out := newStream(&sent)
	_, _ = out.WriteString("a few refs")
	require.ErrorIs(t, out.end(failure), failure)
	require.Empty(t, sent.String())

	_, _ = out.WriteString(strings.Repeat("many refs", 10_000))
	require.PanicsWithValue(t, http.ErrAbortHandler, func() { _ = out.end(failure) })
}
