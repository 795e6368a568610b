package admin_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// Each key is narrowed so that one run is outside, with a parked write, a child, a freeze and records.
// Whatever route it calls with whatever body, it must neither hear of that run nor change anything outside.
func TestNoNarrowedKeyLeavesItsBounds(t *testing.T) {
	t.Parallel()
	for bounds, outside := range map[string]api.CreateRun{
		"repos: [acme/api]":    {Repo: "acme/vault", Requester: stage.Ivy},
		"repos: [acme/a*]":     {Repo: "acme/vault", Requester: stage.Ivy},
		"surfaces: [slack]":    {Repo: "acme/api", Requester: "teams:HIDDEN"},
		"classes: [untrusted]": {Repo: "acme/api", Requester: "autonomous:HIDDEN", Class: policy.Autonomous},
	} {
		t.Run(bounds, func(t *testing.T) {
			t.Parallel()
			tryEveryRoute(t, bounds, outside)
		})
	}
}

func tryEveryRoute(t *testing.T, bounds string, outside api.CreateRun) {
	w := doortest.NewWithOptions(t, fakegithub.Options{Permissions: fakegithub.AllPermissions()})
	vault, _ := w.AddRepo("acme/vault")
	vault.AddSamples()
	w.Repo.AddSamples()
	w.Start("policy: {api: write, requester_needs: nothing}")
	const key = "a-narrowed-key-that-is-long-enough"
	w.AddKeys("{name: narrow, token: " + key + ", " + bounds + ", grants: [runs:write, identity:write, incident:write, audit:read]}")
	create := func(request api.CreateRun, branch policy.Branch) api.Lease {
		request.Branch = branch
		lease, err := w.Bot.CreateRun(t.Context(), request)
		require.NoError(t, err)
		w.HTTP(http.MethodPost, fmt.Sprint(w.URL, "/api/v3/repos/", lease.Repo, "/issues/101/comments"), lease.Token,
			[]byte(`{"body": "`+branch+`"}`))
		return lease
	}
	hidden := create(outside, "HIDDEN")
	child := create(api.CreateRun{Repo: outside.Repo, Parent: hidden.ID}, "HIDDEN-too")
	own := create(api.CreateRun{Repo: "acme/api", Requester: stage.Ivy}, "own")
	parked, err := w.Bot.AllActions(t.Context(), api.ActionFilter{Run: hidden.ID})
	require.NoError(t, err)
	action := append(parked, api.Action{})[0].ID
	before := w.Records(api.AuditFilter{Run: hidden.ID})

	bodies := []any{
		nil, api.Renew{}, api.EndRuns{Repo: outside.Repo, Requester: outside.Requester, Reason: "x"},
		api.EndRuns{Token: hidden.Token, Reason: "x"}, api.EndRuns{Key: "bot", Reason: "x"}, api.EndRuns{All: true, Reason: "x"},
		api.CreateRun{Repo: outside.Repo, Branch: "new", Requester: outside.Requester, Class: outside.Class},
		api.CreateRun{Repo: "acme/api", Branch: "new", Parent: hidden.ID},
		api.CreateRun{Repo: "acme/api", Branch: "new", Parent: hidden.ID, ShareToken: true},
		api.CreateRun{Repo: outside.Repo, Branch: "new", Parent: own.ID, Requester: outside.Requester},
		api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Action: action},
		api.Rejection{Approver: stage.Ivy, Action: action, Reason: "x"}, api.Acknowledge{Reason: "x"},
		api.Grants{AllowPaths: []policy.PathPattern{"x"}}, api.Event{Sender: stage.Ivy, Text: "x"},
		api.CreateFreeze{Repo: outside.Repo, Reason: "x"}, api.CreateFreeze{Reason: "x"},
	}
	if outside.Repo != own.Repo {
		bodies = append(bodies, api.Grants{ReadRepos: []policy.RepoPattern{"acme/*"}},
			api.Grants{Sources: []policy.Source{"acme/vault:main"}},
			api.CreateRun{Repo: "acme/api", Branch: "new", Requester: stage.Ivy, ReadRepos: []policy.RepoPattern{"acme/vault"}})
	}
	var calls [][2]string
	for _, route := range admin.Routes() {
		for _, id := range []api.RunID{hidden.ID, child.ID, own.ID} {
			line := strings.NewReplacer("{id}", string(id), "{principal}", string(outside.Requester), "{$}", "").Replace(route.Pattern)
			for _, query := range []string{"?state=all", "?after=0", "?run=" + string(hidden.ID), "?branch=HIDDEn", "?parent=" + string(hidden.ID)} {
				if strings.HasPrefix(line, "GET") && len(route.Grants) > 0 {
					calls = append(calls, [2]string{line + query}, [2]string{line})
				}
			}
			for _, body := range bodies {
				text, _ := json.Marshal(body)
				if !strings.HasPrefix(line, "GET") {
					calls = append(calls, [2]string{line, string(text)})
				}
			}
		}
	}
	slices.SortFunc(calls, func(a, b [2]string) int { return strings.Compare(a[0]+a[1], b[0]+b[1]) })
	calls = slices.Compact(calls)
	rand.New(rand.NewPCG(31, 0)).Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	succeeded := 0
	for _, call := range calls {
		method, path, _ := strings.Cut(call[0], " ")
		status, answer := w.HTTP(method, w.AdminURL+path, key, []byte(call[1]), "Authorization", "Bearer "+key)
		if status/100 == 2 {
			succeeded++
			require.NotRegexp(t, "HIDDEN|vault|acme/\\*|"+string(hidden.ID), answer, call)
		}
	}
	assert.Greater(t, succeeded, 10)
	assert.Equal(t, before, w.Records(api.AuditFilter{Run: hidden.ID}))
	assert.Empty(t, w.GitHub.TakeWrites())
	status, _ := w.HTTP(http.MethodGet, w.URL+"/"+string(hidden.Repo)+".git/info/refs?service=git-upload-pack", hidden.Token, nil)
	assert.Equal(t, http.StatusOK, status, "the run outside goes on")
}

var people = doortest.Claims{"aud": "gitdoor", "email": "sam@acme.example", "groups": []string{"all", "security"}}

func withPeople(t testing.TB) (*doortest.World, *doortest.Issuer) {
	w := doortest.New(t)
	issuer := doortest.NewIssuer(t)
	w.AddKeys(fmt.Sprintf("{name: people, oidc: {issuer: %q, audience: gitdoor, claims: {groups: security}}, "+
		"grants: [incident:write]}", issuer.URL),
		`{name: down, oidc: {issuer: "http://127.0.0.1:1", audience: gitdoor, claims: {sub: a}}, grants: [incident:write]}`,
		"{name: old, token: a-key-that-is-long-enough-and-old, expires: 2020-01-01, grants: [incident:write]}")
	return w, issuer
}

func TestAnIDTokenNamesItsHolderOrIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	w, issuer := withPeople(t)
	freeze := func(token string) error {
		client := sandboxclient.Client{URL: w.AdminURL, Key: token}
		_, err := client.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "A drill"})
		return err
	}
	good := strings.Split(issuer.Token(people), ".")
	other := strings.Split(issuer.Token(people), ".")
	withHeader := func(header string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + good[1] + "." + good[2]
	}
	for token, cause := range map[string]string{
		issuer.Token(people, doortest.Claims{"aud": "other"}):                          "another audience",
		issuer.Token(people, doortest.Claims{"iss": issuer.URL + "/"}):                 "issuer",
		issuer.Token(people, doortest.Claims{"groups": "security-team"}):               "claim groups",
		issuer.Token(people, doortest.Claims{"exp": time.Now().Unix() - 9}):            "expired",
		issuer.Token(people, doortest.Claims{"iss": "http://127.0.0.1:1", "sub": "a"}): "cannot get the keys",
		withHeader(`{"alg": "HS256"}`):                                                 "algorithm",
		withHeader(`{"alg": "none"}`):                                                  "algorithm",
		good[0] + "." + good[1] + "." + other[2]:                                       "signature",
		"a-key-that-is-long-enough-and-old":                                            "expired at 2020",
	} {
		assert.ErrorContains(t, freeze(token), cause)
	}
	require.NoError(t, freeze(issuer.Token(people)))
	record := w.Last(api.KindFreeze)
	assert.Equal(t, "people sam@acme.example", fmt.Sprint(record.Key, " ", record.Subject))
	assert.Len(t, w.Records(api.AuditFilter{Key: "sam@acme.example"}), 1)
}

func BenchmarkACallWith(b *testing.B) {
	w, issuer := withPeople(b)
	for name, key := range map[string]string{"a key": w.IncidentKey, "an ID token": issuer.Token(people)} {
		b.Run(name, func(b *testing.B) {
			client := sandboxclient.Client{URL: w.AdminURL, Key: key}
			for b.Loop() {
				_, err := client.Freezes(b.Context())
				require.NoError(b, err)
			}
		})
	}
}

func TestAJobGetsOneRunForWhoeverSetItOff(t *testing.T) {
	t.Parallel()
	issuer := doortest.NewIssuer(t)
	w := doortest.New(t, fmt.Sprintf("actions: [{issuer: %q, claims: {repository_owner_id: 77}, class: trusted}]", issuer.URL))
	w.Repo.SetRole("raj", "write")
	start := func(token string) (*sandboxclient.Job, error) {
		return sandboxclient.StartJob(t.Context(), nil, w.URL, token, api.CreateJobRun{})
	}
	for cause, claims := range map[string]doortest.Claims{
		"the audience " + w.URL:  {"aud": "https://github.com/acme"},
		"repository_owner_id":    {"repository_owner_id": "770"},
		"not the default branch": {"ref": "refs/heads/agent/1"},
		"rerun":                  {"run_attempt": "2"},
		"no person asked":        {"event_name": "schedule"},
		"is for repository 1,":   {"repository_id": "1"},
		"may not write":          {"actor_id": fmt.Sprint(w.GitHub.Account("mallory").ID)},
	} {
		_, err := start(issuer.Token(w.JobClaims(), claims))
		assert.ErrorContains(t, err, cause)
	}
	token := issuer.Token(w.JobClaims())
	job, err := start(token)
	require.NoError(t, err)
	assert.Equal(t, "raj", job.Author.Name)
	assert.EqualValues(t, "acme/api/actions/runs/31", w.Last(api.KindRun).Subject)
	_, err = start(token)
	assert.ErrorContains(t, err, "used already")
	status, _ := w.HTTP(http.MethodPost, w.URL+api.JobRunsPath, "", []byte(`{"allow_paths": ["x"]}`),
		"Authorization", "Bearer "+issuer.Token(w.JobClaims()))
	assert.Equal(t, http.StatusBadRequest, status)

	other := w.Sandbox("other")
	_, err = job.OpenDraft(t.Context(), other.ID, api.JobDraft{Title: "x"})
	assert.ErrorContains(t, err, "there is no run")
	status, _ = w.HTTP(http.MethodDelete, w.URL+api.JobRunsPath+"/"+string(job.ID), "", nil, "Authorization", "Bearer "+job.Token)
	assert.Equal(t, http.StatusUnauthorized, status, "the sandbox's token is not the job's")
	_, err = job.Renew(t.Context(), api.RenewJobRun{})
	require.NoError(t, err)
	require.NoError(t, job.End(t.Context()))

	job, err = start(issuer.Token(w.JobClaims()))
	require.NoError(t, err)
	w.Start(fmt.Sprintf("actions: [{issuer: %q, claims: {repository_owner_id: 78}}]", issuer.URL))
	_, err = job.Renew(t.Context(), api.RenewJobRun{})
	assert.ErrorContains(t, err, "no longer admits")
}

func TestNoFilterOrConflictShowsWhatIsOnAnotherSurface(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.AddKeys("{name: narrow, token: a-narrowed-key, grants: [audit:read], surfaces: [slack]}")
	for _, path := range []string{"/v1/audit?person=", "/v1/audit?requester=", "/v1/runs?requester="} {
		for who, want := range map[string]int{"slack:UIVY": http.StatusOK, "email:ivy@example.com": http.StatusForbidden} {
			status, _ := w.HTTP(http.MethodGet, w.AdminURL+path+who, "", nil, "Authorization", "Bearer a-narrowed-key")
			assert.Equal(t, want, status, path+who)
		}
	}
	w.AddKeys("{name: mail, token: a-key-for-mail, grants: [runs:write, identity:write], surfaces: [email]}")
	other := w.Sandbox("w")
	for path, body := range map[string]string{
		"/v1/bindings": `{"dry_run": true, "rows": [{"principal": "email:x@example.com", "login": "ivy-dev"}]}`,
		"/v1/runs":     `{"repo": "acme/api", "branch": "w", "requester": "email:x@example.com"}`,
	} {
		status, text := w.HTTP(http.MethodPost, w.AdminURL+path, "", []byte(body), "Authorization", "Bearer a-key-for-mail")
		assert.Contains(t, []int{http.StatusForbidden, http.StatusConflict}, status)
		assert.NotRegexp(t, "UIVY|"+string(other.ID), text)
	}
}

func TestARetryGivesOnlyWhatItsCallerMayHave(t *testing.T) {
	t.Parallel()
	issuer := doortest.NewIssuer(t)
	w := doortest.New(t)
	w.AddRepo("acme/vault")
	w.AddKeys(fmt.Sprintf("{name: pods, grants: [runs:write], repos: [acme/api], classes: [untrusted], "+
		"oidc: {issuer: %q, audience: door, claims: {sub: [a, b]}}}", issuer.URL))
	post := func(pod, path, body string) (int, string) {
		return w.HTTP(http.MethodPost, w.AdminURL+path, "", []byte(body), "Idempotency-Key", "1",
			"Authorization", "Bearer "+issuer.Token(doortest.Claims{"aud": "door", "sub": pod}))
	}
	const request = `{"repo": "acme/api", "branch": "w", "requester": "slack:UIVY"}`
	post("a", "/v1/runs", request)
	_, text := post("a", "/v1/runs", request)
	assert.Contains(t, text, "gdr_")
	_, text = post("b", "/v1/runs", request)
	assert.Contains(t, text, api.BranchBusy)

	run := w.Last(api.KindRun).Run
	status, text := post("a", "/v1/runs/"+string(run)+"/approvals",
		`{"approver": "slack:UIVY", "class": "trusted", "tip": "`+w.Tip("main")+`"}`)
	assert.Equal(t, http.StatusOK, status, text)
	_, err := w.Bot.Grant(t.Context(), run, api.Grants{ReadRepos: []policy.RepoPattern{"acme/vault"}})
	require.NoError(t, err)
	status, _ = post("a", "/v1/runs", request)
	assert.Equal(t, http.StatusForbidden, status)
}

func TestAConfigMayNotTrustAWholeIssuer(t *testing.T) {
	t.Parallel()
	w := doortest.NewWithoutDoor(t)
	for _, text := range []string{"actions: [{}]", "actions: [{claims: {event_name: push}}]", "actions: [{claims: {repository: 'acme/*'}}]"} {
		files, err := w.Configure("door", "", "", text)
		require.NoError(t, err)
		_, err = config.Load(files.Config)
		assert.Regexp(t, "every repository|no pattern", err, text)
	}
}
