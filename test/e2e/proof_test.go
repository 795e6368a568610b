package e2e

import (
	"fmt"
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

// These tests are about commits that the run did not make, and whose names it may not change.

const lastWeek = "--date=1.week.ago"

// authorsOfFiles returns, for each commit of the branch w, its author and the files that it changes.
func authorsOfFiles(w *doortest.World) string {
	return strings.Join(strings.Fields(w.Upstream("log", "--reverse", "--no-merges", "--format=%an:", "--name-only", "main..w")), " ")
}

// plainFix runs fix with no argument, and returns what it printed and whether it succeeded.
func plainFix(s *doortest.Sandbox, args ...string) (string, bool) {
	out, err := s.Checkout.Run("gitdoor-sandbox", append([]string{"fix"}, args...)...)
	return out, err == nil
}

func requireFixDeclines(s *doortest.Sandbox) string {
	s.T.Helper()
	before := s.Head()
	out, ok := plainFix(s)
	require.False(s.T, ok, out)
	require.Contains(s.T, out, "fix declines")
	require.Equal(s.T, before, s.Head())
	return out
}

func TestOldPatchIsNotTheRuns(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := w.Sandbox("w")
		s.Commit("Work")
		w.Maya.Commit("Mailed", lastWeek)
		s.Input(w.Maya.Git("format-patch", "-1", "--stdout")).Git("am", "-q")
		s.Commit("Later")
		out := s.Refused(policy.OthersCommit)
		assert.NotContains(t, out, "--mine")
		assert.Contains(t, requireFixDeclines(s), "--mine")
		s.Fix(out)
		s.Push()
		assert.Equal(t, "ivy-dev: Work.txt ivy-dev: Later.txt", authorsOfFiles(w))

		wrongClock := s.Commit("Mine", lastWeek, doortest.AsRaj)
		s.Refused(policy.OthersCommit)
		said, ok := plainFix(s, "--mine", "HEAD")
		require.True(t, ok, said)
		s.Push()
		record := w.Last(api.KindFix)
		assert.Equal(t, "claimed", record.Action)
		assert.Contains(t, record.Reason, wrongClock)
		assert.Equal(t, "ivy-dev", w.Upstream("log", "-1", "--format=%an", "w"))
	})
}

func TestFreshCommitOfAnyRefIsNotTheRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ publish, fetch, withdraw, pick string }{
		"a tag":            {"git tag -a -m v1 v1 && git push -q origin v1", "git fetch -q --tags", "true", "git cherry-pick v1"},
		"a deleted branch": {"git push -q origin HEAD:gone", "git fetch -q", "git push -q origin :gone", "git cherry-pick origin/gone"},
		"another date":     {"git push -q origin HEAD:topic", "git fetch -q", "true", "sleep 1 && git format-patch -1 --stdout origin/topic | git am -q --ignore-date"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t, doortest.RecordAll)
			s := w.Sandbox("w")
			s.Commit("Work")
			w.Maya.Commit("Hers")
			w.Maya.Shell(c.publish)
			s.Shell(c.fetch)
			w.Maya.Shell(c.withdraw)
			s.Shell(c.pick)
			out := s.Refused(policy.OthersCommit)
			if name == "another date" {
				s.Fix(out)
				assert.NotContains(t, s.Git("ls-files"), "Hers.txt")
				return
			}
			requireFixDeclines(s)
			said, ok := plainFix(s, "--mine", "HEAD")
			assert.False(t, ok, said)
			followGrant(w, s, out)
			assert.NotContains(t, s.Push(), "warning")
			assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt", authorsOfFiles(w))
		})
	}
}

func TestCommitUnderAnAliasIsTheRequesters(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.AnyoneMayAsk)
	const kim = policy.Principal("slack:UKIM")
	w.GitHub.Account("kim")
	_, err := w.Admin.PutBinding(t.Context(), kim, api.PutBinding{Login: "kim", Aliases: []policy.Principal{"email:kim@acme.example"}})
	require.NoError(t, err)
	const asKim = "--author=Kim Lee <kim@acme.example>"
	w.Maya.Git("checkout", "-q", "-b", "w")
	w.Maya.Commit("Start", asKim)
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: kim})
	s.Git("reset", "-q", "--hard", "origin/main")
	s.Commit("Old", asKim, lastWeek)
	s.Fix(s.Refused(policy.ForeignAuthor, "--force"))
	s.Push("--force")
	assert.Equal(t, "kim: Old.txt", authorsOfFiles(w))
}

// withLibrary returns a run that may read acme/lib, and a checkout of that.
func withLibrary(w *doortest.World) (*doortest.Sandbox, *doortest.Checkout, string) {
	_, lib := w.AddRepo("acme/lib")
	lib = lib.With(doortest.Identity("Kim", "kim@example.com")...)
	lib.Commit("Old", lastWeek)
	lib.Commit("New")
	lib.Git("push", "-q", "origin", "main")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, ReadRepos: []policy.RepoPattern{"acme/lib"}})
	s.Commit("Work")
	return s, lib, strings.Replace(s.RemoteURL, "acme/api", "acme/lib", 1)
}

func TestAnotherRepositoryPassesOnceItIsASource(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s, lib, url := withLibrary(w)
		s.Git("subtree", "add", "-q", "--prefix=lib", url, "main")
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, `{"sources":["acme/lib:main"]}`)
		requireFixDeclines(s)
		added := s.Head()
		s.Fix(out)
		assert.Equal(t, "README.md\nWork.txt", s.Git("ls-files"))

		s.Git("reset", "-q", "--hard", added)
		followGrant(w, s, out)
		assert.NotContains(t, s.Push(), "warning")
		requireNothingToRewrite(w, s)
		w.Upstream("merge-base", "--is-ancestor", lib.Head(), "w")

		// The grant is of the tip as it was. And what it brings is new here, so it is looked through.
		lib.CommitFile("key", makeUpToken(1).text, "Later")
		lib.CommitFile("key", "gone\n", "Remove")
		lib.Git("push", "-q", "origin", "main")
		s.Git("subtree", "pull", "-q", "--prefix=lib", url, "main")
		followGrant(w, s, s.Refused(policy.OthersCommit))
		s.FixDeclines(s.Refused(policy.SecretFound))
	})
}

func TestCopyFromAnotherRepositoryNeedsASourceOrCarry(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record, protected_paths: [Owners.txt]}")
	s, lib, url := withLibrary(w)
	s.Git("fetch", "-q", url, "main")
	s.Git("cherry-pick", "FETCH_HEAD")
	out := s.Refused(policy.OthersCommit)
	assert.Contains(t, out, "which is on acme/lib:main")
	requireFixDeclines(s)
	followGrant(w, s, out)
	assert.NotContains(t, s.Push(), "warning")
	amend(s, "Mine.txt")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push("--force")

	lib.Commit("Owners")
	lib.Commit("Unpicked")
	lib.Git("push", "-q", "origin", "main")
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"acme/lib:main"}})
	require.NoError(t, err)
	s.Git("fetch", "-q", url, "main")
	s.Git("cherry-pick", "FETCH_HEAD~3")
	s.Push()
	s.Git("cherry-pick", lib.Git("rev-parse", "HEAD^"))
	followGrant(w, s, s.Refused(policy.ProtectedPath))
	s.Push()
	requireNothingToRewrite(w, s)
	assert.Equal(t, "ivy-dev: Work.txt Kim: New.txt ivy-dev: Mine.txt Kim: Old.txt Kim: Owners.txt", authorsOfFiles(w))

	w.AddRepo("acme/private")
	_, err = w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"acme/private:main"}})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid).Message, "may not read")
}

func TestCopilotsCommitIsKept(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	const login = "copilot-swe-agent[bot]"
	address := fmt.Sprintf("%d+Copilot@users.noreply.github.com", w.GitHub.Account(login).ID)
	copilot := w.NewCheckout(append(doortest.Identity(login, address), fakegithub.PusherEnv+"="+login))
	copilot.Git("clone", "-q", "-b", "w", w.Repo.Dir, ".")
	copilot.Commit("Suggested")
	copilot.Git("push", "-q")
	requireNothingToRewrite(w, s)
	s.Commit("Unaware")
	s.Refused(policy.OthersCommit, "--force")
}

func TestNobodyVouchesForAPushWithNoPusher(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.End()
	review(w)
	w.Repo.HideActors(true)
	for range 2 {
		s.End()
		s = w.Sandbox("w")
		assert.Contains(t, refusedPullRequest(w, s.ID), "was not kept")
	}
	s.Refused(policy.OthersCommit, "--force", "origin", "HEAD^:w")
	followGrant(w, s, refusedPullRequest(w, s.ID))
	submit(w, s)
	s.Refused(policy.OthersCommit, "--force", "origin", "HEAD^:w")
}

func TestFaithfulCopyPassesThoughAnotherRunHasPushedIt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	first, second := w.Sandbox("first"), w.Sandbox("w")
	w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "main")
	first.Commit("Work")
	first.Shell("git fetch -q && git cherry-pick origin/main")
	first.Push()
	second.Git("pull", "-q", "origin", "first")
	second.Push()
	assert.Equal(t, "ivy-dev: Work.txt Maya: Hers.txt", authorsOfFiles(w))
}
