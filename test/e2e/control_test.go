package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const rajByMail policy.Principal = "email:raj@example.com"

func requireStopped(s *doortest.Sandbox, words string) {
	s.T.Helper()
	for _, command := range [][]string{{"fetch"}, {"push", "origin", "HEAD"}} {
		out, err := s.Try(command...)
		require.Error(s.T, err, out)
		require.Contains(s.T, out, words)
	}
}

func TestFreezeStopsItsScopeAndNothingElse(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/*]}")
	w.AddRepo("acme/web")
	w.BindRaj(rajByMail)
	ivys := w.Sandbox("w")
	rajs := w.SandboxFor(api.CreateRun{Repo: "acme/web", Branch: "r", Requester: rajByMail})
	freeze := func(request api.CreateFreeze) (lift func()) {
		request.Reason = "A secret reason"
		freeze, err := w.OnCall.Freeze(t.Context(), request)
		require.NoError(t, err)
		return func() { require.NoError(t, w.OnCall.Unfreeze(t.Context(), freeze.ID)) }
	}

	lift := freeze(api.CreateFreeze{Principal: stage.Raj})
	_, err := w.Bot.RenewRun(t.Context(), rajs.ID, api.Renew{})
	require.NoError(t, err, "a run that is kept alive by renewals must outlast a freeze")
	requireStopped(rajs, "gitdoor: frozen: ")
	ivys.Push()
	_, err = w.Bot.Steer(t.Context(), ivys.ID, api.Event{Sender: rajByMail})
	doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
	lift()

	// It needs no GitHub, and outlasts a restart.
	remove := w.GitHub.Intercept(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(http.StatusBadGateway) })
	w.Start("policy: {read_repos: [acme/*]}")
	lift = freeze(api.CreateFreeze{Repo: "ACME/api"})
	remove()
	w.Start("policy: {read_repos: [acme/*]}")
	requireStopped(ivys, "gitdoor: frozen: ")
	awaitMetric(w, "gitdoor_freezes", 1)
	_, err = w.Bot.PullRequest(t.Context(), ivys.ID, api.PullRequestRequest{Title: "Work"})
	assert.NotContains(t, doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen).Message, "secret reason")
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "second", Requester: stage.Ivy})
	doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
	rajs.Push()
	out, err := rajs.Try("ls-remote", "https://github.com/acme/api")
	require.Error(t, err)
	assert.Contains(t, out, "frozen")
	lift()

	lift = freeze(api.CreateFreeze{})
	requireStopped(ivys, "gitdoor: frozen: ")
	requireStopped(rajs, "gitdoor: frozen: ")
	lift()
	ivys.Commit("After")
	ivys.Push()
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindFreeze}), 6)
}

func TestRepositoryThatRunsOnlyReadIsFrozenWhileGitHubIsDown(t *testing.T) {
	t.Parallel()
	const config = "policy: {read_repos: [acme/*]}"
	w := doortest.New(t, config)
	former, _ := w.AddRepo("acme/lib")
	w.EmptySandbox(api.CreateRun{Repo: "acme/lib", Access: api.Read, Requester: stage.Ivy}).End()
	former.Rename("acme/former")
	lib, _ := w.AddRepo("acme/lib")
	w.Start(config)
	s := w.Sandbox("w")
	libURL := w.URL + "/acme/lib.git"
	s.Git("ls-remote", libURL)

	mend := w.GitHub.Intercept(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(http.StatusBadGateway) })
	w.Start(config)
	freeze, err := w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/LIB", Reason: "Leak"})
	require.NoError(t, err)
	assert.Equal(t, lib.ID, freeze.RepoID, "the repository that has the name now")
	ended, err := w.OnCall.EndRuns(t.Context(), api.EndRuns{Repo: "acme/lib"})
	require.NoError(t, err)
	assert.Empty(t, ended.Runs)
	// It may be the new name of a repository in use, which a freeze of the name alone would not stop.
	_, err = w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/unheard-of", Reason: "Leak"})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable).Message, "no run has used")
	mend()

	out, err := s.Try("ls-remote", libURL)
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: frozen: ")
	s.Git("fetch")
}

func TestFreezeCutsATransferUnderWay(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	tip := s.Commit("Work")
	pack := s.Pack(tip, "^origin/main")
	body, sender := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.RemoteURL+"/git-receive-pack", body)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+s.Token)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if response, err := http.DefaultTransport.RoundTrip(request); err == nil {
			response.Body.Close()
		}
	}()
	command := doortest.Zero + " " + tip + " refs/heads/w\x00 report-status"
	fmt.Fprintf(sender, "%04x%s0000%s", len(command)+4, command, pack[:len(pack)/2])
	awaitMetric(w, "gitdoor_pushes_in_flight", 1)
	_, err = w.OnCall.Freeze(t.Context(), api.CreateFreeze{Reason: "Stop"})
	require.NoError(t, err)
	awaitMetric(w, "gitdoor_pushes_in_flight", 0)
	_, _ = sender.Write(pack[len(pack)/2:])
	sender.Close()
	<-ended
	assert.Empty(t, w.Tip("w"))
}

func TestRunsAreEndedByPersonRepositoryOrAll(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.AddRepo("acme/web")
	w.AddRepo("acme/docs")
	w.BindRaj(rajByMail)
	create := func(request api.CreateRun) api.RunID { return w.EmptySandbox(request).ID }
	rajs := create(api.CreateRun{Repo: "acme/api", Branch: "r", Requester: rajByMail})
	setOff := create(api.CreateRun{Repo: "acme/api", Branch: "a", Requester: stage.Raj, Class: policy.Autonomous})
	web := create(api.CreateRun{Repo: "acme/web", Branch: "w", Requester: stage.Ivy})
	child := create(api.CreateRun{Repo: "acme/docs", Branch: "d", Parent: web, ShareToken: true})
	last := create(ivys("w"))
	end := func(request api.EndRuns) []api.RunID {
		ended, err := w.OnCall.EndRuns(t.Context(), request)
		require.NoError(t, err)
		return ended.Runs
	}
	_, err := w.OnCall.EndRuns(t.Context(), api.EndRuns{})
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
	assert.Equal(t, []api.RunID{rajs, setOff}, end(api.EndRuns{Requester: stage.Raj}))
	assert.Equal(t, []api.RunID{web, child}, end(api.EndRuns{Repo: "acme/web"}))
	assert.Equal(t, []api.RunID{last}, end(api.EndRuns{All: true, Reason: "A drill"}))
	assert.Equal(t, "A drill", w.Last(api.KindRun).Reason)
}

func TestRemovingABindingEndsItsRuns(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.BindRaj(rajByMail)
	other := w.Sandbox("w")
	bySlack := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "s", Requester: stage.Raj})
	byMail := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "m", Requester: rajByMail})
	_, err := w.Admin.PutBinding(t.Context(), stage.Raj, api.PutBinding{Login: "raj"})
	require.NoError(t, err)
	requireStopped(byMail, "run-ended")
	bySlack.Push()
	require.NoError(t, w.Admin.DeleteBinding(t.Context(), stage.Raj))
	requireStopped(bySlack, "run-ended")
	other.Push()
}

func TestRunCanDoNoMoreThanItsRequester(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/*]}")
	tools, _ := w.AddRepo("acme/tools")
	secret, _ := w.AddRepo("acme/secret")
	w.Repo.SetRole("ivy-dev", "write")
	tools.SetRole("ivy-dev", "read")
	secret.SetRole("ivy-dev", "none")
	refused := func(request api.CreateRun, words string) {
		_, err := w.Bot.CreateRun(t.Context(), request)
		assert.Contains(t, doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused).Message, words)
		assert.Equal(t, policy.Refused, w.Last(api.KindRun).Verdict)
	}
	refused(api.CreateRun{Repo: "acme/api", Branch: "r", Requester: stage.Raj}, "has no binding")
	refused(api.CreateRun{Repo: "acme/tools", Branch: "w", Requester: stage.Ivy}, "ivy-dev may not write acme/tools")
	refused(api.CreateRun{Repo: "acme/secret", Access: api.Read, Requester: stage.Ivy}, "ivy-dev may not read acme/secret")
	w.EmptySandbox(api.CreateRun{Repo: "acme/secret", Branch: "nightly", Requester: "schedule:nightly"})

	s := w.Sandbox("w")
	refused(api.CreateRun{Repo: "acme/secret", Access: api.Read, Parent: s.ID, ShareToken: true}, "may not read")
	for range 2 {
		s.Git("ls-remote", "https://github.com/acme/tools")
		out, err := s.Try("ls-remote", "https://github.com/acme/secret")
		require.Error(t, err)
		assert.Contains(t, out, "ivy-dev may not read acme/secret")
	}
	var reads []string
	for _, record := range w.Records(api.AuditFilter{Run: s.ID, Kind: api.KindRead}) {
		reads = append(reads, string(record.Verdict)+" "+string(record.Repo))
	}
	assert.Equal(t, []string{"refused acme/secret", "accepted acme/tools", "accepted acme/api"}, reads)

	w.GitHub.ResetRequests()
	s.Commit("Work")
	s.Push()
	s.Git("fetch", "-q")
	assert.Zero(t, w.Count(fakegithub.REST))
}

func TestChildAndRenewalAskCallersAgain(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `callers: {slack: {allow: ["role:eng"]}}`)
	parent := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, RequesterRoles: []string{"eng"}})
	w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "one", Parent: parent.ID})
	_, err := w.Bot.RenewRun(t.Context(), parent.ID, api.Renew{})
	require.NoError(t, err)
	_, err = w.Bot.RenewRun(t.Context(), parent.ID, api.Renew{RequesterRoles: []string{}})
	doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused)

	w.Start(`callers: {slack: {allow: ["role:staff"]}}`)
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "two", Parent: parent.ID})
	doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused)
	_, err = w.Bot.RenewRun(t.Context(), parent.ID, api.Renew{})
	doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused)
}

func TestPullRequestTakesLabelsAndReviewersAndShowsOnItsRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	metadata := map[string]string{"thread": "https://chat.example.com/1"}
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, Metadata: metadata})
	assert.Equal(t, metadata, w.Last(api.KindRun).Created.Metadata)
	_, own := w.HTTP(http.MethodGet, w.URL+api.OwnRunPath, s.Token, nil)
	assert.NotContains(t, own, "chat.example.com")
	s.Commit("Work")
	s.Push()
	sent := make(chan string, 2)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		answer, mocked := map[string]string{"labels": "[]", "requested_reviewers": "{}"}[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]
		if !mocked {
			next.ServeHTTP(rw, r)
			return
		}
		var body json.RawMessage
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		sent <- string(body)
		_, _ = io.WriteString(rw, answer)
	})
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work", Reviewers: []string{"@maya"}})
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work", Labels: []string{"agent"}, Reviewers: []string{"maya", "acme/core"}})
	require.NoError(t, err)
	assert.JSONEq(t, `["agent"]`, <-sent)
	assert.JSONEq(t, `{"reviewers": ["maya"], "team_reviewers": ["core"]}`, <-sent)
	run, err := w.Bot.Run(t.Context(), s.ID)
	require.NoError(t, err)
	assert.Equal(t, pull.URL, run.PullRequest)
	assert.Equal(t, metadata, run.Metadata)
}

func TestFreezeStopsEachCallThatMovesARunOn(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {requester_needs: nothing}")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	const steerer, colleague = "slack:USAM", "slack:ULEE"
	_, err := w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: steerer})
	require.NoError(t, err)
	for _, who := range []policy.Principal{stage.Ivy, steerer} {
		freeze, err := w.OnCall.Freeze(t.Context(), api.CreateFreeze{Principal: who, Reason: "Incident"})
		require.NoError(t, err)
		requireStopped(s, "gitdoor: frozen: ")
		_, err = w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: colleague})
		doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
		_, err = w.Bot.Grant(t.Context(), s.ID, api.Grants{AllowPaths: []policy.PathPattern{"CODEOWNERS"}})
		doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
		_, err = w.Bot.Approve(t.Context(), s.ID, api.Approval{Approver: colleague, Class: policy.Trusted, Action: "any"})
		doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
		require.NoError(t, w.OnCall.Unfreeze(t.Context(), freeze.ID))
	}
	s.Git("fetch")
}

func TestRepositorysFreezeCoversPublicReads(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {public_reads: true}")
	w.AddRepo("acme/open")
	s := w.Sandbox("w")
	_, err := w.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/open", Reason: "Incident"})
	require.NoError(t, err)
	out, err := s.Try("ls-remote", w.URL+"/ACME/open")
	require.Error(t, err)
	assert.Contains(t, out, "gitdoor: frozen: ")
	s.Git("fetch")
}
