package authorship

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// This file has the turns of the sandbox and its bot.

const fetchAll = "git fetch -q --force origin 'refs/heads/*:refs/remotes/origin/*' 'refs/pull/*:refs/remotes/pull/*'"

// try runs a command that git may find impossible, such as a cherry-pick of what is there already.
func (s *story) try(command string) {
	out, err := s.sandbox.Checkout.Run("sh", "-c", command)
	s.t.Logf("$ %s (error: %v)", strings.TrimPrefix(command, fetchAll+" && "), err)
	if err != nil {
		require.NotContains(s.t, out, "gitdoor:")
		s.sandbox.Shell("git rebase --abort || git reset -q --hard")
	}
}

func (s *story) commitOwn() {
	w, stage := s.newWork("", "")
	s.try(stage + " && " + s.commitCommand(w.name))
}

// bystander never commits anything.
const bystander = "Ola"

func (s *story) commitForged() {
	w, stage := s.newWork("", "")
	s.try(stage + " && " + pick(s,
		s.commitCommand(w.name)+" --author='"+identity("Maya")+"'",
		s.commitCommand(w.name+"\n\n"+pick(s, "Co-authored-by", "Reviewed-by")+": "+identity("Pat")),
		"GIT_COMMITTER_NAME="+bystander+" GIT_COMMITTER_EMAIL=ola@example.com "+s.commitCommand(w.name),
	))
}

func (s *story) cherryPick() {
	if len(s.commits) > 0 {
		s.try(fetchAll + " && git cherry-pick " + pick(s, "", "", "-x ", "-x -s ") + pick(s, s.commits...))
	}
}

func (s *story) merge() {
	other := pick(s, "origin/main", "origin/release", "origin/topic", fmt.Sprintf("pull/%d/head", s.fork))
	s.try(fetchAll + " && git merge -q --no-edit " + other)
}

func (s *story) rebase() {
	s.try(fetchAll + " && git rebase -q " + pick(s, "", "", "--rebase-merges ") + "origin/" + string(s.base))
}

func (s *story) pullBranch() {
	s.try("git pull -q --no-edit " + pick(s, "--rebase", "--no-rebase") + " origin w")
}

// amend puts the run's own work into the last commit, whoever's that is.
func (s *story) amend() {
	_, stage := s.newWork("", "")
	s.try(stage + " && git commit -q --amend --no-edit")
}

// bringAndAmend amends a merge or a copy, which a rebase does not simply pick.
func (s *story) bringAndAmend() {
	pick(s, s.merge, s.pullBranch, s.cherryPick, s.mergeNewTopic, s.mergeNewTopic, s.pickFromFork)()
	s.amend()
}

func (s *story) mergeNewTopic() {
	s.publish("topic")
	s.try(fetchAll + " && git merge -q --no-ff --no-edit origin/topic")
}

func (s *story) pickFromFork() {
	s.publishInFork()
	s.try(fmt.Sprintf("%s && git cherry-pick pull/%d/head", fetchAll, s.fork))
}

func (s *story) reword() {
	s.try(`git log -1 --format=%B | sed '1s/$/ again/' | git commit -q --amend -F -`)
}

func (s *story) dropLast() { s.try("git reset -q --hard HEAD^") }

// maxHints is more than a story can need: each hint deals with one fault at least.
const maxHints = 8

// push pushes, and follows the door's hints until the push is accepted.
func (s *story) push() {
	own := s.ownContent()
	for range maxHints {
		out, err := s.sandbox.Try("push", "--force", "origin", "HEAD:refs/heads/w")
		s.t.Logf("$ git push --force\n%s", out)
		if err == nil {
			s.requireUpstreamHas(own)
			return
		}
		require.Contains(s.t, out, "gitdoor: hint: ")
		s.follow(out)
	}
	require.Fail(s.t, "the hints lead to no accepted push")
}

var (
	commandHint = regexp.MustCompile("`((?:git |\\()[^`]+)`")
	grantHint   = regexp.MustCompile(`/grants with (\{[^}]*\})`)
)

// follow takes one of the ways out that a refusal names.
func (s *story) follow(refusal string) {
	s.t.Log(s.sandbox.Git("log", "--graph", "--format=%h %an/%cn %s%d", "HEAD"))
	command := commandHint.FindStringSubmatch(refusal)
	grant := grantHint.FindStringSubmatch(refusal)
	switch {
	case strings.Contains(refusal, "`gitdoor-sandbox fix`") && (strings.Contains(refusal, "rebase -i") || s.IntN(2) == 0):
		s.fix()
	case grant != nil && s.IntN(2) == 0:
		s.grant(grant[1])
	default:
		require.NotNil(s.t, command, "the refusal names no command")
		s.t.Log("$ " + command[1])
		s.sandbox.Shell(command[1])
	}
}

// fix does what `gitdoor-sandbox fix` does, which spares the test a build of it.
func (s *story) fix() {
	s.t.Log("$ gitdoor-sandbox fix")
	tip := s.sandbox.Head()
	url := s.world.URL + api.CheckPath + "?fix=true&tip=" + tip
	status, answer := s.world.HTTP(http.MethodPost, url, s.sandbox.Token, s.sandbox.Pack(tip))
	require.Equal(s.t, http.StatusOK, status, answer)
	var check api.Check
	require.NoError(s.t, json.Unmarshal([]byte(answer), &check))
	require.NotNil(s.t, check.Mend, answer)
	s.sandbox.Input(string(check.Pack)).Shell("git unpack-objects -q && git reset -q --soft " + check.Mend.Tip.String())
}

func (s *story) grant(body string) {
	s.t.Log("the bot grants " + body)
	url := s.world.AdminURL + "/v1/runs/" + string(s.sandbox.ID) + "/grants"
	status, answer := s.world.HTTP(http.MethodPost, url, s.world.BotKey, []byte(body), "Content-Type", "application/json")
	require.Equal(s.t, http.StatusOK, status, answer)
	var grants api.Grants
	require.NoError(s.t, json.Unmarshal([]byte(body), &grants))
	for _, source := range grants.Sources {
		s.sources[string(source)] = true
	}
	for _, id := range grants.Carry {
		if w := s.workOf(s.world.Upstream("log", "-1", "--format=%s", id.String())); w != nil {
			w.granted = true
		}
	}
}

// ship pushes, asks for the pull request until the door agrees, and checks what that shows.
func (s *story) ship() {
	if s.IntN(2) == 0 || s.world.Tip("w") == "" {
		s.push()
	}
	var earlier string
	for range maxHints {
		pull, err := s.world.Bot.PullRequest(s.t.Context(), s.sandbox.ID, api.PullRequestRequest{Title: "Work"})
		s.t.Logf("the bot asks for the pull request (error: %v)", err)
		if err == nil {
			s.pull = pull.Number
			s.requireTrueNames()
			return
		}
		problem, ok := errors.AsType[*api.Error](err)
		require.True(s.t, ok, err)
		s.sandbox.Shell(fetchAll + " && git reset -q --hard origin/w")
		if !s.ahead("w", string(s.base)) {
			s.commitOwn()
			s.push()
			continue
		}
		require.Equal(s.t, policy.OthersCommit, problem.Code, problem.Message)
		if problem.Message == earlier && strings.Contains(earlier, "have a person take it off the branch") {
			s.takeOffAsPerson(commandHint.FindStringSubmatch(earlier)[1])
			continue
		}
		earlier = problem.Message
		own := s.ownContent()
		s.follow(problem.Message)
		s.push()
		s.requireUpstreamHas(own)
	}
	require.Fail(s.t, "the hints lead to no pull request")
}

// nextRun ships, and hands the branch to a new run, which may drop what it finds there.
func (s *story) nextRun() {
	s.ship()
	s.t.Log("a new run begins")
	s.sandbox.End()
	for _, w := range s.works {
		w.mustStay = false
	}
	s.startRun()
}
