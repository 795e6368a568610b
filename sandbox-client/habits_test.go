package sandboxclient_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const traces = `grep -rl --exclude=*.sample gitdoor .git/config .git/hooks*; ls .git | grep gitdoor; grep 'w\*' .git/config; true`

func runOnW(w *doortest.World) *doortest.Sandbox {
	return forSetup(w, api.CreateRun{Repo: "acme/api", Branch: "w"})
}

func TestStatusJudgesTheRemoteThatCheckNames(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell("gitdoor-sandbox setup && git clone -q -o upstream https://github.com/acme/api . && git switch -qc w && " +
		"git remote add origin /none && git commit -q --allow-empty -m Work")
	for _, fork := range []string{"https://github.com/ivy-dev/api", "git@github-home:ivy-dev/api.git"} {
		s.Git("remote", "set-url", "origin", fork)
		said := do(s, "status")
		assert.Contains(t, said, throughTheDoor)
		assert.Contains(t, said, "the remote upstream, by name")
		assert.NotContains(t, said, "run `")
	}
	assert.Contains(t, do(s, "check"), "git push upstream ")
}

func TestHookSaysWhatItChangedAndKeepsATestNote(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell("gitdoor-sandbox setup && git clone -q https://github.com/acme/api .")
	assert.Equal(t, "gitdoor: added "+s.Committer.Name+" as a co-author\n", s.Shell("git commit -q --allow-empty -m One"))
	assert.Empty(t, s.Shell("git commit -q --allow-empty --amend --no-edit"))
	said := s.Shell("git commit -q --allow-empty -m Two -m 'Tested-by: running go test\nReviewed-by: Maya\n" +
		"Tested-by: Sam\n  <sam@example.com>'")
	assert.Contains(t, said, `changed "Tested-by: running go test" to "Tested:"`)
	assert.Contains(t, said, `removed the line "Reviewed-by: Maya";`)
	assert.Equal(t, "Two\n\nTested: running go test\n"+botLine(s), s.Git("log", "-1", "--format=%B"))
	s.Git("push", "origin", "HEAD:w")
}

func TestUndoFollowsACheckoutThatMoved(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell(`gitdoor-sandbox setup && git clone -q --depth=1 https://github.com/acme/api first && cd first &&
		gitdoor-sandbox setup && cd .. && cp -r first copy && cp -r first idle && mv first moved &&
		(cd idle && gitdoor-sandbox setup) && mv idle lost && 
		git -C moved commit -q --allow-empty -m Work && git -C copy commit -q --allow-empty -m Work &&
		(cd copy && gitdoor-sandbox setup)`)
	said := do(s, "setup", "--undo")
	assert.Contains(t, said, `idle/.git" is gone`)
	s.Shell("cd lost && gitdoor-sandbox setup --undo")
	for _, dir := range []string{"moved", "copy", "lost"} {
		assert.Empty(t, s.Shell("cd "+dir+"; "+traces), dir)
	}
}

func TestUndoLeavesACheckoutToTheOtherSetupsThatStand(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell("gitdoor-sandbox setup && git clone -q https://github.com/acme/api . && gitdoor-sandbox setup")
	const files = "cat .git/config .git/hooks/*"
	in := func(home, flag string) {
		s.Shell("GITDOOR_HOME=~/" + home + "/gitdoor GIT_CONFIG_GLOBAL=~/" + home + ".config gitdoor-sandbox setup " + flag)
	}
	before := s.Shell(files)
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		in("a", "")
		in("b", "")
		in(order[0], "--undo")
		assert.Contains(t, s.Shell("git config hook.gitdoor.command"), "/"+order[1]+"/gitdoor")
		in(order[1], "--undo")
		assert.Equal(t, before, s.Shell(files))
	}
	do(s, "setup", "--undo")
	assert.Empty(t, s.Shell(traces))
}

func TestSetupGetsAlongWithARemoteInAConditionalInclude(t *testing.T) {
	t.Parallel()
	s := runOnW(doortest.New(t))
	s.Shell(`git config --global 'includeIf.gitdir:~/work/.path' work.config && git init -q unrelated &&
		git config --file ~/work.config include.path deeper.config && gitdoor-sandbox setup &&
		git config --file ~/deeper.config remote.backup.url /srv/backup.git`)
	inUnrelated := s.With()
	inUnrelated.Dir += "/unrelated"
	runAsTold(inUnrelated, exits(1, inUnrelated, "status"), "cannot read its config", "git status")
	assert.Contains(t, exits(1, inUnrelated, "status"), "git remote add origin")
	s.Shell("gitdoor-sandbox setup && git -C unrelated status && git clone -q https://github.com/acme/api && cd api && " +
		"git commit -q --allow-empty -m Work && git push -q origin HEAD:w")
	assert.Equal(t, ivy+"\n", s.Shell("git -C api log -1 --format='%an <%ae>'"))
}
