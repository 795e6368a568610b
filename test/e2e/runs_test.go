package e2e

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func ivys(branch policy.Branch) api.CreateRun {
	return api.CreateRun{Repo: "acme/api", Branch: branch, Requester: stage.Ivy}
}

func TestRunsThatCannotBeMade(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_branches: [release/*]}")
	empty, err := w.GitHub.AddRepo("acme/empty")
	require.NoError(t, err)
	empty.SetRole("ivy-dev", "write")
	w.Maya.Git("push", "-q", "origin", "main:dev")
	with := func(edit func(*api.CreateRun)) api.CreateRun {
		request := ivys("w")
		edit(&request)
		return request
	}
	for _, c := range []struct {
		request api.CreateRun
		code    policy.Code
		words   string
	}{
		{ivys("main"), policy.DefaultBranch, "main is the default branch"},
		{ivys("release/1/2"), policy.DefaultBranch, "is a protected branch"},
		{ivys(""), api.Invalid, "it is empty"},
		{ivys("refs/heads/main"), api.Invalid, "another ref"},
		{ivys("--upload-pack=x"), api.Invalid, "an option"},
		{ivys("a\nb"), api.Invalid, "does not print"},
		{with(func(r *api.CreateRun) { r.Branch, r.Base = "dev", "dev" }), api.Invalid, "its own base"},
		{with(func(r *api.CreateRun) { r.Base = "nowhere" }), policy.BaseGone, "nowhere is not a branch"},
		{with(func(r *api.CreateRun) { r.Repo = "acme/empty" }), api.EmptyRepository, "is empty"},
		{with(func(r *api.CreateRun) { r.Repo = "acme/../x" }), api.Invalid, "write owner/name"},
		{with(func(r *api.CreateRun) { r.Requester = "" }), api.Invalid, "give a requester"},
		{with(func(r *api.CreateRun) { r.Requester = "slack: " }), api.Invalid, "not a principal"},
		{with(func(r *api.CreateRun) { r.TTLSeconds = 1 << 62 }), api.Invalid, "max_run_ttl"},
		{with(func(r *api.CreateRun) { r.Access = "admin" }), api.Invalid, "write or read"},
		{with(func(r *api.CreateRun) { r.ReadRepos = []policy.RepoPattern{"*"} }), api.Invalid, "not a repository pattern"},
		{with(func(r *api.CreateRun) { r.Parent = "run_none" }), api.Invalid, "is no run"},
	} {
		_, err := w.Bot.CreateRun(t.Context(), c.request)
		assert.Contains(t, doortest.RequireCode(t, err, http.StatusUnprocessableEntity, c.code).Message, c.words)
	}
	_, err = w.Bot.CreateRun(t.Context(), with(func(r *api.CreateRun) { r.Repo = "acme/unknown" }))
	doortest.RequireCode(t, err, http.StatusNotFound, api.RepoNotFound)
	assert.Empty(t, w.Records(api.AuditFilter{Kind: api.KindRun}))
}

func TestOneWriteRunPerBranch(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	var (
		creations sync.WaitGroup
		leases    [8]api.Lease
		errs      [8]error
	)
	for i := range leases {
		creations.Go(func() { leases[i], errs[i] = w.Bot.CreateRun(t.Context(), ivys("w")) })
	}
	creations.Wait()
	winner := slices.Index(errs[:], nil)
	require.GreaterOrEqual(t, winner, 0)
	for i, err := range errs {
		if i != winner {
			problem := doortest.RequireCode(t, err, http.StatusConflict, api.BranchBusy)
			assert.Equal(t, leases[winner].ID, problem.Run)
			assert.Contains(t, problem.Message, string(problem.Run))
		}
	}
	require.NoError(t, w.Bot.EndRun(t.Context(), leases[winner].ID))
	require.NoError(t, w.Bot.EndRun(t.Context(), leases[winner].ID))
	w.EmptySandbox(ivys("w"))
	page, err := w.Bot.Runs(t.Context(), api.RunFilter{Repo: "ACME/api"})
	require.NoError(t, err)
	require.Len(t, page.Runs, 2)
	assert.Equal(t, []api.State{api.Live, api.Ended}, []api.State{page.Runs[0].State, page.Runs[1].State})
}

func TestIdempotencyKeyGivesTheSameRunAndToken(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	request := ivys("w")
	request.IdempotencyKey = "message-1"
	var (
		creations sync.WaitGroup
		leases    [4]api.Lease
	)
	for i := range leases {
		creations.Go(func() {
			var err error
			leases[i], err = w.Bot.CreateRun(t.Context(), request)
			assert.NoError(t, err)
		})
	}
	creations.Wait()
	w.Start()
	again, err := w.Bot.CreateRun(t.Context(), request)
	require.NoError(t, err)
	require.NotEmpty(t, again.Token)
	for _, lease := range leases {
		assert.Equal(t, again, lease)
	}
	assert.Len(t, w.Records(api.AuditFilter{Kind: api.KindRun}), 1)

	_, err = w.Bot.RenewRun(t.Context(), again.ID, api.Renew{RotateToken: true})
	require.NoError(t, err)
	again, err = w.Bot.CreateRun(t.Context(), request)
	require.NoError(t, err)
	assert.Empty(t, again.Token, "a token that was replaced is not handed out again")

	request.Branch = "v"
	_, err = w.Bot.CreateRun(t.Context(), request)
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.KeyReused)
}

func TestTokenIsGoodForItsRunAlone(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.AddRepo("acme/secret")
	s := w.Sandbox("w")
	refs := func(repo, token string) int {
		status, _ := w.HTTP(http.MethodGet, w.URL+"/"+repo+".git/info/refs?service=git-upload-pack", token, nil)
		return status
	}
	assert.Equal(t, http.StatusOK, refs("acme/api", s.Token))
	assert.Equal(t, http.StatusForbidden, refs("acme/secret", s.Token))
	assert.Equal(t, http.StatusForbidden, refs("acme/absent", s.Token), "a sandbox cannot tell what exists")
	for _, token := range []string{"", w.BotKey, s.Token + "x"} {
		assert.Equal(t, http.StatusUnauthorized, refs("acme/api", token))
	}
	out, err := s.Try("push", w.URL+"/acme/secret.git", "w")
	require.Error(t, err)
	assert.Contains(t, out, "this run is for acme/api and may not use acme/secret")
	assert.Equal(t, policy.RefNotAllowed, w.Last(api.KindPush).Code)

	renewed, err := w.Bot.RenewRun(t.Context(), s.ID, api.Renew{TTLSeconds: 86400})
	require.NoError(t, err)
	assert.Empty(t, renewed.Token)
	assert.WithinDuration(t, s.ExpiresAt.Add(12*time.Hour), renewed.ExpiresAt, time.Minute)
	renewed, err = w.Bot.RenewRun(t.Context(), s.ID, api.Renew{RotateToken: true})
	require.NoError(t, err)
	assert.Equal(t, http.StatusUnauthorized, refs("acme/api", s.Token))
	assert.Equal(t, http.StatusOK, refs("acme/api", renewed.Token))

	assert.WithinDuration(t, s.ExpiresAt.Add(12*time.Hour), renewed.ExpiresAt, time.Minute, "a renewal never shortens")

	s = w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "brief", Requester: stage.Ivy, TTLSeconds: 1})
	require.Eventually(t, func() bool { return refs("acme/api", s.Token) == http.StatusForbidden }, time.Minute, 50*time.Millisecond)
	_, err = w.Bot.RenewRun(t.Context(), s.ID, api.Renew{})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, policy.RunEnded).Message, "has expired")
}

func TestReadRunOnlyReads(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	assert.NotContains(t, s.Lease.Env, "GIT_AUTHOR_NAME")
	s.With(doortest.Identity(s.Committer.Name, s.Committer.Email)...).Commit("Work")
	s.Refused(policy.ReadOnly, "origin", "HEAD:refs/heads/w")
	for _, token := range w.GitHub.Tokens() {
		assert.NotEqual(t, "write", w.GitHub.ScopeOf(token).Permissions["contents"])
	}
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	doortest.RequireCode(t, err, http.StatusConflict, policy.ReadOnly)
}

func TestPairsAreStampedAtCreation(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.AnyoneMayAsk)
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Raj})
	assert.Equal(t, s.Committer, s.Author)
	assert.Contains(t, s.Notice, "identity admin")
	_, err := w.Admin.PutBinding(t.Context(), stage.Raj, api.PutBinding{Login: "RAJ"})
	require.NoError(t, err)
	s.Commit("Work")
	s.Push()
	s.Commit("Mine", "--author=raj <5150+raj@users.noreply.github.com>")
	s.Refused(policy.ForeignAuthor)

	child := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "v", Parent: s.ID})
	assert.Equal(t, stage.Raj, child.Requester)
	assert.Equal(t, "5150+raj@users.noreply.github.com", child.Author.Email)
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "u", Parent: s.ID, Class: policy.Trusted})
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)
}

func TestBaseDefaultsToThePullRequests(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("push", "-q", "origin", "main:release")
	startBranch(w, "Hers")
	_, err := w.Repo.OpenPull("w", "release", "Hers", "")
	require.NoError(t, err)
	assert.Equal(t, policy.Branch("release"), w.EmptySandbox(ivys("w")).Base)
}

func TestRecordedCommitNeverBecomesTrusted(t *testing.T) {
	t.Parallel()
	for name, clear := range map[string]func(*doortest.World, *doortest.Sandbox){
		"by a rewrite": func(w *doortest.World, s *doortest.Sandbox) {
			_, err := w.Bot.Rewrite(w.T.Context(), s.ID, api.RewriteRequest{})
			require.NoError(w.T, err)
		},
		"by a person": func(w *doortest.World, _ *doortest.Sandbox) { w.Upstream("branch", "-f", "w", "main") },
		"by a merge":  func(w *doortest.World, _ *doortest.Sandbox) { w.Upstream("update-ref", "refs/heads/main", "w") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t, doortest.RecordAll)
			s := w.Sandbox("w")
			s.Commit("Work", doortest.AsRaj)
			s.Push()
			s.End()
			w.Upstream("branch", "copy", "w")
			onTop := api.CreateRun{Repo: "acme/api", Branch: "v", Base: "w", Requester: stage.Ivy}
			for _, request := range []api.CreateRun{ivys("w"), onTop} {
				_, err := w.Bot.CreateRun(t.Context(), request)
				assert.Equal(t, s.ID, doortest.RequireCode(t, err, http.StatusConflict, api.UnrewrittenRun).Run)
			}
			clear(w, s)
			w.EmptySandbox(onTop)
			w.EmptySandbox(ivys("w"))
			// On a person's copy of the branch the commit has escaped. It blocks no run, and is still not trusted.
			result, err := w.Bot.Rewrite(t.Context(), w.EmptySandbox(ivys("copy")).ID, api.RewriteRequest{})
			require.NoError(t, err)
			assert.Equal(t, name == "by a merge", len(result.Rewritten) == 0, result.Summary)
		})
	}
}

func TestWarmCreationAsksUpstreamEverythingAtOnce(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Sandbox("first").Push()
	// No answer comes until all four questions are there: the refs, the pull request, the login and the role.
	var arrived atomic.Int32
	all := make(chan struct{})
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if arrived.Add(1) == 4 {
			close(all)
		}
		select {
		case <-all:
		case <-time.After(time.Minute):
			t.Errorf("%s was asked on its own", r.URL.Path)
		}
		next.ServeHTTP(rw, r)
	})
	w.EmptySandbox(ivys("w"))
	assert.Equal(t, int32(4), arrived.Load())
}
