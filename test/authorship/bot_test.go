package authorship

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

// This file has the bot's calls.

// startRun starts a run on the first branch, or on the prefix, with a fresh sandbox.
func (s *story) startRun() {
	s.current = s.branches[0]
	request := api.CreateRun{
		Repo:      "acme/api",
		Branch:    policy.Branch(s.current.name),
		Base:      policy.Branch(s.base),
		Requester: stage.Ivy,
		ReadRepos: []policy.RepoPattern{libraryName},
	}
	if s.prefix {
		request.Branch = ""
		request.BranchPrefix = branchPrefix
	}
	s.sandbox = s.world.EmptySandbox(request)
	s.sayf("\n== the bot starts %s", s.sandbox.ID)
	s.sources[s.base] = true
	s.noteSources()
	// What the requester authored before the run is hers to have dropped.
	for w := range s.current.protected {
		if s.isRun(w.author) {
			delete(s.current.protected, w)
		}
	}

	start := s.current.name
	if s.upstream.tip(start) == nil {
		start = s.base
	}
	agent := s.sandbox.With(gitOptions...).With("PATH=" + os.Getenv("PATH") + ":" + s.toolDir)
	s.must(agent, "git clone -q "+s.sandbox.RemoteURL+" .")
	s.must(agent, "git switch -q --no-track -c "+s.current.local+" origin/"+start+" && git branch -qD main")
	s.agent = agent
	if s.setup {
		s.must(s.agent.With("PATH="+s.toolDir), "gitdoor-sandbox setup") // which then finds no gh to start a relay for
	}
}

// nextRun ships, and hands the branch to a new run.
func (s *story) nextRun() {
	if s.prefix {
		return
	}
	s.ship()
	s.sandbox.End()
	s.startRun()
}

func (s *story) obeyAsBot(way hint) {
	if match := grantPart.FindStringSubmatch(string(way)); match != nil {
		s.grant(match[1], match[2])
		return
	}
	s.rewrite(api.RunID(rewritePart.FindStringSubmatch(string(way))[1]))
}

func (s *story) grant(path, body string) {
	s.sayf("bot: POST %s %s", path, body)
	status, answer := s.world.HTTP(http.MethodPost, s.world.AdminURL+path, s.world.BotKey, []byte(body),
		"Content-Type", "application/json")
	if status != http.StatusOK {
		s.broke(noDeadEnd, "the grant that a hint names is answered %d: %s", status, answer)
	}
	var grants map[string][]string
	require.NoError(s.t, json.Unmarshal([]byte(body), &grants))
	for field := range grants {
		s.events = append(s.events, "grants of "+field)
	}
	s.pathsAllowed = s.pathsAllowed || len(grants["allow_paths"]) > 0
	for _, source := range grants["sources"] {
		s.sources[source] = true
	}
	s.noteSources()
	for _, id := range grants["carry"] {
		for _, w := range s.grantedCommit(id).adds {
			w.mayBring = true
		}
	}
	for _, id := range grants["drop"] {
		s.noteDrop(s.grantedCommit(id))
	}
}

func (s *story) grantedCommit(id string) *commit {
	if s.seen[id] == nil {
		s.readLibrary()
	}
	if s.seen[id] == nil {
		s.broke(noDeadEnd, "a hint names the commit %s, which was never on a branch", id)
	}
	return s.seen[id]
}

func (s *story) rewrite(run api.RunID) {
	_, err := s.world.Bot.Rewrite(s.t.Context(), run, api.RewriteRequest{})
	s.sayf("bot: rewrite %s (error: %v)", run, err)
	s.judgeUpstream(s.branches...)
}

func (s *story) pushAndShip() {
	s.sayf("\n== the agent pushes, and the bot ships")
	s.push()
	s.ship()
}

// ship asks for the pull request of each branch that is upstream, from the bottom of the stack.
func (s *story) ship() {
	for _, b := range s.branches {
		if s.upstream.tip(b.name) != nil {
			s.shipBranch(b)
		}
	}
}

func (s *story) runOf(b *branch) api.Run {
	page, err := s.world.Bot.Runs(s.t.Context(), api.RunFilter{Repo: "acme/api", Branch: policy.Branch(b.name)})
	require.NoError(s.t, err)
	require.NotEmpty(s.t, page.Runs, "%s has no run", b.name)
	return page.Runs[0]
}

func (s *story) shipBranch(b *branch) {
	const maxRounds = 6
	for range maxRounds {
		before := s.upstream
		pull, err := s.world.Bot.PullRequest(s.t.Context(), s.runOf(b).ID, api.PullRequestRequest{Title: "Work"})
		s.sayf("bot: the pull request of %s (error: %v)", b.name, err)
		s.judgeUpstream(b)
		s.requireAgentsLines(before, b.name, s.upstream.tip(b.name), "the rewritten "+b.name)
		if err == nil {
			b.pull = pull.Number
			s.events = append(s.events, "pull requests")
			s.judgePullRequest(b, string(s.runOf(b).Base))
			if len(pull.Rewrite.Rewritten) > 0 && !s.oneIn(4) {
				s.sync(b)
			}
			return
		}
		problem, ok := errors.AsType[*api.Error](err)
		require.True(s.t, ok, err)
		s.events = append(s.events, "pull requests refused as "+string(problem.Code))
		switch problem.Code {
		case "nothing-new":
			return
		case "unrewritten-run":
			s.rewrite(problem.Run)
		default:
			s.mendForPullRequest(b, problem.Message)
		}
	}
	s.broke(noDeadEnd, "the hints lead to no pull request for %s", b.name)
}

// mendForPullRequest has the agent take the branch as it is upstream, obey the refusal, and push.
func (s *story) mendForPullRequest(b *branch, refusal string) {
	s.current = b
	s.fetch()
	s.must(s.agent, "git switch -q --no-track -C "+b.local+" origin/"+b.name)
	var hints []hint
	for part := range strings.SplitSeq(strings.ReplaceAll(refusal, "; or ", "\nor "), "\n") {
		hints = append(hints, hint(part))
	}
	before := s.noteAgentsDoing()
	s.follow(hints, before)
	s.pushSince(before, withLease, b)
}

// sync follows a rewrite. It may decline, but must lose nothing.
func (s *story) sync(b *branch) {
	s.current = b
	before := s.noteAgentsDoing()
	s.events = append(s.events, "syncs")
	s.run(s.agent, "git switch -q "+b.local+" && gitdoor-sandbox sync")
	s.requireSandboxKept(before)
}
