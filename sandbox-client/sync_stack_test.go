package sandboxclient_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// Without setup git signs nothing, so each pull request call rewrites its branch.
func TestSyncFollowsAStackThatTheDoorSigned(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.GitHub.AddUser("acme-agent", 7007)
	keyFile := filepath.Join(t.TempDir(), "agent.key")
	_, err := signing.WriteNewKey(keyFile)
	require.NoError(t, err)
	w.Start(fmt.Sprintf("signing: {login: acme-agent, key_file: %q}", keyFile))

	for name, c := range map[string]struct {
		pulls        []string // in the order of the calls
		fetch, ended bool
	}{
		"upwards":   {pulls: []string{"a", "b", "c"}},
		"fetched":   {pulls: []string{"a", "b", "c"}, fetch: true},
		"ended":     {pulls: []string{"a", "b", "c"}, ended: true},
		"downwards": {pulls: []string{"c", "b", "a"}},
		"twice":     {pulls: []string{"c", "b", "a", "b", "c"}},
	} {
		prefix := name + "/"
		s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: api.BranchPrefix(prefix), Requester: stage.Ivy})
		s.Git("clone", "-q", s.RemoteURL, ".")
		for _, branch := range []string{"a", "b", "c"} {
			s.Git("checkout", "-q", "-b", prefix+branch)
			s.Commit(name + branch)
		}
		s.Push("origin", prefix+"a", prefix+"b", prefix+"c")
		runOn := func(branch string) api.RunID {
			page, err := w.Bot.Runs(t.Context(), api.RunFilter{Branch: policy.Branch(prefix + branch)})
			require.NoError(t, err)
			return page.Runs[0].ID
		}
		for _, branch := range c.pulls {
			_, err := w.Bot.PullRequest(t.Context(), runOn(branch), api.PullRequestRequest{Title: branch})
			require.NoError(t, err, name)
		}
		if c.fetch {
			s.Git("fetch", "-q")
		}
		if c.ended {
			require.NoError(t, w.Bot.EndRun(t.Context(), runOn("b")))
		}
		do(s, "sync")
		assert.Equal(t, w.Tip(policy.Branch(prefix+"c")), s.Head(), name)
		assert.Equal(t, "3", s.Git("rev-list", "--count", "origin/main..HEAD"), name)

		s.Git("checkout", "-q", prefix+"a")
		s.Commit("Unpushed")
		do(s, "sync")
		assert.Equal(t, w.Tip(policy.Branch(prefix+"a")), s.Git("rev-parse", "HEAD^"), name)
	}
}
