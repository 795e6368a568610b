package fakegithub_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

const (
	ivy      = "Ivy <ivy@example.com>"
	maya     = "maya <77+maya@users.noreply.github.com>"
	byGitHub = "|GitHub <noreply@github.com>|"
)

// newPullWorld has pull request 1, of two commits on fix, and a main that has moved on.
func newPullWorld(t *testing.T) *world {
	w := newWorld(t, fakegithub.Options{})
	w.AddUser("maya", 77)
	w.AddUser(fakegithub.DefaultPerson, 88)
	w.git("checkout", "-b", "fix")
	w.commit("a", "a")
	w.git("commit", "--amend", "-m", "Add a\n\nCo-authored-by: Raj <raj@example.com>")
	w.commit("b", "b")
	w.git("checkout", "main")
	w.commit("c", "c")
	w.git("push", w.repo.Dir, "main", "fix")
	_, err := w.repo.OpenPull("fix", "main", "Fix it", "")
	require.NoError(t, err)
	return w
}

// show returns a commit's author, committer and message.
func (w *world) show(rev string) string {
	return w.git("-C", w.repo.Dir, "log", "-1", "--format=%an <%ae>|%cn <%ce>|%B", rev)
}

// activity returns a branch's moves as "TYPE LOGIN", newest first, and checks that they form a chain.
func (w *world) activity(branch string) (moves []string) {
	reply := w.send("GET", w.APIURL+"/repos/acme/api/activity?ref="+branch, "Bearer "+w.PersonalToken("ivy-dev"), nil)
	var entries []struct {
		Before, After string
		Type          string `json:"activity_type"`
		Actor         struct{ Login string }
	}
	require.NoError(w, json.Unmarshal([]byte(reply.body), &entries), reply.body)
	for i, entry := range entries {
		if i > 0 {
			assert.Equal(w, entries[i-1].Before, entry.After)
		}
		moves = append(moves, entry.Type+" "+entry.Actor.Login)
	}
	return moves
}

func TestMergePull(t *testing.T) {
	t.Parallel()
	for method, want := range map[fakegithub.Method]struct{ tip, commits string }{
		fakegithub.Merge:  {maya + byGitHub + "Merge pull request #1 from acme/fix\n\nFix it", "5"},
		fakegithub.Rebase: {ivy + byGitHub + "Change a file", "4"},
		fakegithub.Squash: {"a-person <88+a-person@users.noreply.github.com>" + byGitHub +
			"Fix it (#1)\n\n* Add a\n\n* Change a file\n\n---------\n\n" +
			"Co-authored-by: " + ivy + "\nCo-authored-by: Raj <raj@example.com>", "3"},
	} {
		t.Run(string(method), func(t *testing.T) {
			w := newPullWorld(t)
			head := w.upstream("fix")
			tip, err := w.repo.MergePull(1, method, "maya")
			require.NoError(t, err)
			assert.Equal(t, w.upstream("main"), tip.String())
			assert.Equal(t, want.tip, w.show("main"))
			assert.Equal(t, want.commits, w.git("-C", w.repo.Dir, "rev-list", "--count", "main"))
			assert.Equal(t, "README\na\nb\nc", w.git("-C", w.repo.Dir, "ls-tree", "--name-only", "main"))
			assert.Equal(t, []string{"pr_merge maya", "branch_creation a-person"}, w.activity("main"))
			assert.Equal(t, tip, w.repo.Pulls()[0].MergeCommit)

			require.NoError(t, w.repo.DeleteBranch("fix", "maya"))
			assert.Equal(t, head+"\trefs/pull/1/head", w.git("ls-remote", w.url, "refs/pull/*", "fix"))
			_, err = w.repo.MergePull(1, method, "maya")
			assert.ErrorContains(t, err, "closed")
		})
	}
}

func TestConflictMovesNothing(t *testing.T) {
	w := newPullWorld(t)
	main := w.commit("a", "another a")
	w.git("push", w.repo.Dir, "main")
	for _, method := range []fakegithub.Method{fakegithub.Merge, fakegithub.Squash, fakegithub.Rebase} {
		_, err := w.repo.MergePull(1, method, "maya")
		assert.ErrorContains(t, err, "CONFLICT")
	}
	assert.Equal(t, main, w.upstream("main"))
	assert.False(t, w.repo.Pulls()[0].Closed)
}

func TestButtonsOnAPullRequestsBranch(t *testing.T) {
	w := newPullWorld(t)
	w.AddUser("raj", 99)
	_, err := w.repo.UpdateBranch(1, fakegithub.Merge, "maya")
	require.NoError(t, err)
	assert.Equal(t, maya+byGitHub+"Merge branch 'main' into fix", w.show("fix"))
	assert.Equal(t, w.upstream("main"), w.upstream("fix^2"))
	_, err = w.repo.UpdateBranch(1, fakegithub.Merge, "maya")
	require.ErrorContains(t, err, "no commits")

	_, err = w.repo.CommitSuggestion(1, "maya", fakegithub.Suggestion{Reviewer: "raj", Path: "a", Content: "better"})
	require.NoError(t, err)
	suggested := maya + byGitHub + "Update a\n\nCo-authored-by: raj <99+raj@users.noreply.github.com>"
	assert.Equal(t, suggested, w.show("fix"))
	assert.Equal(t, "better", w.git("-C", w.repo.Dir, "show", "fix:a"))

	w.commit("d", "d")
	w.git("push", w.repo.Dir, "main")
	tip, err := w.repo.UpdateBranch(1, fakegithub.Rebase, "raj")
	require.NoError(t, err)
	assert.Equal(t, suggested, w.show("fix"))
	assert.Equal(t, w.upstream("main"), w.upstream("fix~3"))
	assert.Equal(t, tip.String(), w.upstream("refs/pull/1/head"))

	require.NoError(t, w.repo.DeleteBranch("fix", "maya"))
	assert.True(t, w.repo.Pulls()[0].Closed)
	assert.Equal(t, tip.String(), w.upstream("refs/pull/1/head"))
	assert.Equal(t,
		[]string{"branch_deletion maya", "force_push raj", "push maya", "push maya", "branch_creation a-person"},
		w.activity("fix"))
}

func TestForkPullIsOnNoBranch(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.git("push", w.repo.Dir, "main")
	first := w.commit("a", "a")
	p, err := w.repo.OpenForkPull("stranger", w.work, "main", "main", "Take this")
	require.NoError(t, err)
	assert.Equal(t, first+"\trefs/pull/1/head", w.git("ls-remote", w.url, "refs/pull/*"))
	assert.Empty(t, w.git("-C", w.repo.Dir, "branch", "--contains", first))

	second := w.commit("b", "b")
	require.NoError(t, w.repo.UpdateForkPull(p.Number, w.work))
	_, err = w.repo.MergePull(p.Number, fakegithub.Merge, "maya")
	require.NoError(t, err)
	assert.Equal(t, second, w.upstream("main^2"))
	assert.Contains(t, w.show("main"), "from stranger/main")
}

func TestActivityNamesEveryPusher(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.git("push", w.repo.Dir, "main")
	w.commit("a", "a")
	w.git("push", w.url, "main")
	w.commit("b", "b")
	w.env = append(w.env, fakegithub.PusherEnv+"=github-actions[bot]")
	w.git("push", w.repo.Dir, "main")
	w.git("-C", w.repo.Dir, "update-ref", "refs/heads/main", "main~2")
	w.repo.RequirePullRequest("main")
	w.refused("push", w.url, "main")
	want := []string{"force_push a-person", "push github-actions[bot]", "push ivy-dev", "branch_creation a-person"}
	assert.Equal(t, want, w.activity("main"))

	w.git("push", w.repo.Dir, "main:other")
	release := w.repo.WithholdActivity()
	w.git("push", w.repo.Dir, "main", ":other")
	assert.Equal(t, want, w.activity("main"))
	assert.Len(t, w.activity("other"), 1)
	release()
	assert.Equal(t, "push github-actions[bot]", w.activity("main")[0])
	assert.Equal(t, "branch_deletion github-actions[bot]", w.activity("other")[0])
}

func TestActivityNeedsContents(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	for permission, want := range map[string]int{"contents": 200, "metadata": 403} {
		token := w.mint(fmt.Sprintf(`{"permissions": {%q: "read"}}`, permission))
		assert.Equal(t, want, w.send("GET", w.APIURL+"/repos/acme/api/activity", "Bearer "+token, nil).status)
	}
}
