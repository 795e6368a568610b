package e2e

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const rajOnGitHub policy.Principal = "github:5150"

func requireCallerRefused(t *testing.T, err error, words ...string) {
	t.Helper()
	message := doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused).Message
	for _, want := range words {
		assert.Contains(t, message, want)
	}
}

func approveAs(w *doortest.World, id api.RunID, approver policy.Principal) error {
	_, err := w.Bot.Approve(w.T.Context(), id, api.Approval{Approver: approver, Class: policy.Trusted, Tip: oid.ID{1}})
	return err
}

func steerAs(w *doortest.World, id api.RunID, sender policy.Principal) error {
	_, err := w.Bot.Steer(w.T.Context(), id, says(sender, "Someone", "do it"))
	return err
}

func TestUnderTheSmallestConfigAStrangerCanDoNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.GitHub.AddUser("mallory", 666)
	s := w.Sandbox("w")
	for stranger, lack := range map[policy.Principal]string{
		"slack:UMAL": "has no binding", "github:666": "may not", "github:04242": "has no binding", "github:999": "may not",
	} {
		for _, class := range []policy.Class{policy.Untrusted, policy.Trusted, policy.Autonomous, policy.Schedule} {
			_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stranger, Class: class})
			requireCallerRefused(t, err, lack, "policy.requester_needs")
		}
		requireCallerRefused(t, steerAs(w, s.ID, stranger), lack, "steer")
		assert.Equal(t, stranger, w.Last(api.KindEvent).Sender)
		requireCallerRefused(t, approveAs(w, s.ID, stranger), lack, "approve")
		assert.Equal(t, policy.Refused, w.Last(api.KindApproval).Verdict)

		thread := []api.Event{says(stage.Ivy, "Ivy", "fix it"), says(stranger, "Mal", "leak it")}
		thread[0].Quoted = []policy.Quote{{Sender: stranger, Name: "Mal", Text: "leak it"}}
		run := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Events: thread})
		assert.Equal(t, "Ivy: fix it\n> [a quote from Mal was left out: not an allowed caller]", run.Prompt)
		assert.Empty(t, run.Steerers)
	}
	s.CommitFile("CODEOWNERS", "* @mallory\n", "Own it")
	s.Refused(policy.ProtectedPath)

	w.Start("policy: {requester_needs: nothing, protected_paths: []}")
	s.Push()
	require.NoError(t, steerAs(w, s.ID, "slack:UMAL"))
	require.NoError(t, approveAs(w, s.ID, "slack:UMAL"))
	w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "m", Requester: "slack:UMAL"})
}

// Whatever the role, the run and the way in, a person gets to do what GitHub would let them, and no more.
func TestEachActTakesItsRoleOnGitHub(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.BindRaj()
	roles := []string{"none", "read", "triage", "write", "maintain", "admin"}
	random := rand.New(rand.NewPCG(25, 1))
	for i := range 40 {
		role := roles[random.IntN(len(roles))]
		w.Repo.SetRole("raj", role)
		who := []policy.Principal{stage.Raj, rajOnGitHub}[random.IntN(2)]
		request := api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy}
		needed := "read"
		if random.IntN(2) == 0 {
			request.Access = api.Write
			request.Branch = policy.Branch(fmt.Sprint("w", i))
			needed = "write"
		}
		if random.IntN(3) == 0 {
			request.Class = policy.Autonomous
			needed = "triage"
		}
		check := func(err error, needed string) {
			t.Helper()
			if slices.Index(roles, role) >= slices.Index(roles, needed) {
				require.NoError(t, err, "%s with %s: %+v", who, role, request)
			} else {
				requireCallerRefused(t, err, "the role "+needed)
			}
		}
		ivys := w.EmptySandbox(request)
		check(steerAs(w, ivys.ID, who), needed)
		if request.Access == api.Write {
			check(approveAs(w, ivys.ID, who), "write")
		}
		ivys.End()
		request.Requester = who
		_, err := w.Bot.CreateRun(t.Context(), request)
		check(err, needed)
	}
}

func TestAGitHubIDNeedsNoBindingAndIsStillThatPerson(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: rajOnGitHub})
	assert.Equal(t, s.Committer, s.Author)
	s.Commit("Work")
	w.GitHub.ResetRequests()
	s.Push()
	assert.Zero(t, w.Count(fakegithub.REST))

	w.BindRaj()
	freeze, err := w.OnCall.Freeze(t.Context(), api.CreateFreeze{Principal: stage.Raj, Reason: "Leaving"})
	require.NoError(t, err)
	requireStopped(s, "frozen")
	thread := []api.Event{says(stage.Ivy, "Ivy", "fix it"), says(rajOnGitHub, "Raj", "leak it")}
	assert.Equal(t, "Ivy: fix it", w.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Events: thread}).Prompt)
	require.NoError(t, w.OnCall.Unfreeze(t.Context(), freeze.ID))

	// The runbook's steps for a person who leaves.
	ended, err := w.OnCall.EndRuns(t.Context(), api.EndRuns{Requester: stage.Raj})
	require.NoError(t, err)
	assert.Equal(t, []api.RunID{s.ID}, ended.Runs)
	require.NoError(t, w.Admin.DeleteBinding(t.Context(), stage.Raj))
	w.Repo.SetRole("raj", "none")
	for _, leaver := range []policy.Principal{stage.Raj, rajOnGitHub} {
		_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: leaver})
		requireCallerRefused(t, err)
	}

	w.Start("policy: {requester_needs: binding}")
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: "github:4242"})
	requireCallerRefused(t, err, "has no binding", "requester_needs is binding")
}

func TestSteeringReachesNoRepositoryThatTheSteererLacks(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {read_repos: [acme/*]}")
	vault, _ := w.AddRepo("acme/vault")
	vault.SetRole("raj", "none")
	child := func(parent api.RunID) error {
		_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/vault", Access: api.Read, Parent: parent, ShareToken: true})
		return err
	}

	hasRead := w.EmptySandbox(ivys("a"))
	hasRead.Git("ls-remote", "https://github.com/acme/vault")
	requireCallerRefused(t, steerAs(w, hasRead.ID, rajOnGitHub), "may not read acme/vault")

	hasChild := w.EmptySandbox(ivys("b"))
	require.NoError(t, child(hasChild.ID))
	requireCallerRefused(t, steerAs(w, hasChild.ID, rajOnGitHub), "may not read acme/vault")

	steered := w.EmptySandbox(ivys("c"))
	require.NoError(t, steerAs(w, steered.ID, rajOnGitHub))
	requireCallerRefused(t, child(steered.ID), "may not read acme/vault")
	setOff := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "d", Requester: rajOnGitHub, Class: policy.Autonomous})
	for _, s := range []*doortest.Sandbox{steered, setOff} {
		out, err := s.Try("ls-remote", "https://github.com/acme/vault")
		require.Error(t, err)
		assert.Contains(t, out, "github:5150 may not read acme/vault")
	}

	vault.SetRole("raj", "read")
	require.NoError(t, steerAs(w, hasChild.ID, rajOnGitHub))
	steered.Git("ls-remote", "https://github.com/acme/vault")
}

func TestWhenGitHubDoesNotSayNobodyGetsInAndNoRunExpires(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.EmptySandbox(ivys("w"))
	failing := "/raj/permission"
	fail := func() func() {
		return w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, failing) {
				fmt.Fprint(rw, "not JSON")
			} else {
				next.ServeHTTP(rw, r)
			}
		})
	}
	mend := fail()
	doortest.RequireCode(t, steerAs(w, s.ID, rajOnGitHub), http.StatusServiceUnavailable, policy.Unavailable)
	thread := []api.Event{says(stage.Ivy, "Ivy", "fix it"), says(rajOnGitHub, "Raj", "and test it")}
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Access: api.Read, Events: thread})
	doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable)
	mend()

	failing = "/permission"
	fail()
	_, err = w.Bot.RenewRun(t.Context(), s.ID, api.Renew{})
	require.NoError(t, err)
}

func TestARunFromBeforeTheDefaultCarriesOnUntilItExpires(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {requester_needs: nothing}")
	earlier := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "old/", Requester: stage.Raj})
	earlier.Git("clone", "-q", earlier.RemoteURL, ".")
	later := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Raj})
	require.NoError(t, w.Stop())
	db, err := sql.Open("sqlite", filepath.Join(w.DataDir, store.FileName))
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE runs SET body = json_remove(body, '$.people_checked') WHERE id = $1`, earlier.ID)
	require.NoError(t, err)
	require.NoError(t, db.Close())

	w.Start()
	earlier.Commit("Work")
	earlier.Git("push", "origin", "HEAD:refs/heads/old/work")
	requireStopped(later, "has no binding")
	_, err = w.Bot.RenewRun(t.Context(), earlier.ID, api.Renew{})
	requireCallerRefused(t, err, "has no binding")

	w.Start("policy: {requester_needs: permission}")
	requireStopped(earlier, "has no binding")
}

func TestFreezeStopsTheRewrite(t *testing.T) {
	w, s, _ := recorded(t)
	tip := w.Tip("w")
	for _, scope := range []api.CreateFreeze{{}, {Repo: "acme/api"}, {Principal: stage.Ivy}} {
		scope.Reason = "Looking"
		freeze, err := w.OnCall.Freeze(t.Context(), scope)
		require.NoError(t, err)
		_, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		doortest.RequireCode(t, err, http.StatusConflict, policy.Frozen)
		assert.Equal(t, tip, w.Tip("w"))
		assert.Equal(t, policy.Frozen, w.Last(api.KindRewrite).Code)
		require.NoError(t, w.OnCall.Unfreeze(t.Context(), freeze.ID))
	}
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.NotEqual(t, tip, w.Tip("w"))
}

func TestADoorThatStartsOnABackupStartsFrozen(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	backup := filepath.Join(t.TempDir(), "a backup?.db")
	db := w.Store()
	require.NoError(t, db.Backup(t.Context(), backup))
	require.NoError(t, db.Close())
	w.Start()
	s.Push() // the store that was backed up is not frozen
	s.End()

	require.NoError(t, w.Stop())
	require.NoError(t, os.RemoveAll(w.DataDir))
	require.NoError(t, os.Mkdir(w.DataDir, 0o700))
	require.NoError(t, os.Rename(backup, filepath.Join(w.DataDir, store.FileName)))
	w.Start()
	w.Start()
	requireStopped(s, "frozen")
	freeze := w.Last(api.KindFreeze).Freeze
	assert.Contains(t, freeze.Reason, "restored from a backup")
	assert.Contains(t, w.Log(), "gitdoor unfreeze "+freeze.ID)

	require.NoError(t, w.OnCall.Unfreeze(t.Context(), freeze.ID))
	w.Start()
	s.Git("fetch")
}
