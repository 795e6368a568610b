package authorship

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file has the turns of everyone who works past the door.

// commitAs has a colleague commit a change on top of start, and returns its entry in the ledger.
func (s *story) commitAs(author, place, start, then string) *work {
	w, stage := s.newWork(author, place)
	message := w.name
	if s.IntN(3) == 0 {
		w.vouchers = []string{"Sam"}
		message += "\n\n" + pick(s, "Co-authored-by", "Reviewed-by", "Signed-off-by") + ": " + identity("Sam")
	}
	s.t.Logf("%s commits %q to %s", author, message, place)
	colleague := s.world.Maya.With(doortest.Identity(author, strings.ToLower(author)+"@example.com")...)
	steps := []string{start, stage, s.commitCommand(message), then, "git rev-parse HEAD"}
	id := colleague.Shell(strings.Join(steps, " && "))
	s.commits = append(s.commits, strings.TrimSpace(id))
	return w
}

func checkOut(branch string) string {
	return "git fetch -q origin " + branch + " && git checkout -q --detach FETCH_HEAD"
}

func (s *story) publish(branch string) *work {
	return s.commitAs(pick(s, "Maya", "Pat"), branch, checkOut(branch), "git push -q origin HEAD:"+branch)
}

func (s *story) advanceBase() { s.publish(string(s.base)) }

func (s *story) publishElsewhere() { s.publish(pick(s, "main", "release", "topic", "topic")) }

func (s *story) publishInFork() {
	if s.fork != 0 {
		return
	}
	w := s.commitAs("Kim", "", checkOut("main"), "git branch idea")
	pull, err := s.world.Repo.OpenForkPull("kim", s.world.Maya.Dir, "idea", "main", "An idea")
	require.NoError(s.t, err)
	s.fork = pull.Number
	w.place = fmt.Sprintf("refs/pull/%d/head", pull.Number)
}

// mergeTopic brings the colleagues' topic into main, with its commits as they are or as copies.
func (s *story) mergeTopic() {
	how := pick(s, "git merge -q --no-edit origin/topic", "git rebase -q HEAD origin/topic")
	s.t.Log("Maya brings topic into main: " + how)
	s.world.Maya.Shell("git fetch -q && git checkout -q --detach origin/main && " + how +
		" && git push -q origin HEAD:main")
	s.mergers["Maya"] = true
	for _, w := range s.works {
		if w.place == "topic" {
			w.place = "main"
		}
	}
}

func (s *story) review() {
	if s.world.Tip("w") != "" {
		s.publish("w").mustStay = true
	}
}

// openPull has a person open the branch's pull request, and reports whether there is one.
func (s *story) openPull() bool {
	if s.pull == 0 && s.world.Tip("w") != "" && s.ahead("w", string(s.base)) {
		pull, err := s.world.Repo.OpenPull("w", s.base, "Work", "")
		require.NoError(s.t, err)
		s.pull = pull.Number
	}
	isOpen := func(p fakegithub.Pull) bool { return p.Number == s.pull && !p.Closed }
	return slices.ContainsFunc(s.world.Repo.Pulls(), isOpen)
}

func (s *story) ahead(branch, other string) bool {
	return s.world.Upstream("rev-list", "-1", other+".."+branch) != ""
}

func (s *story) updateBranch() {
	if !s.openPull() {
		return
	}
	s.advanceBase()
	method := pick(s, fakegithub.Merge, fakegithub.Rebase)
	_, err := s.world.Repo.UpdateBranch(s.pull, method, "lee")
	if err != nil {
		require.ErrorContains(s.t, err, "CONFLICT") // GitHub offers no button then
		return
	}
	s.t.Logf("lee updates the branch by %s", method)
	s.mergers["lee"] = true
}

func (s *story) suggest() {
	if !s.openPull() {
		return
	}
	w, _ := s.newWork("lee", "w")
	w.vouchers = []string{"noor"}
	w.mustStay = true
	s.t.Logf("lee commits noor's suggestion %s", w.name)
	suggestion := fakegithub.Suggestion{Reviewer: "noor", Path: w.name, Content: "\n"}
	_, err := s.world.Repo.CommitSuggestion(s.pull, "lee", suggestion)
	require.NoError(s.t, err)
}

const workflowLogin = "github-actions[bot]"

// runWorkflow pushes to the branch as a workflow, under its own name or under Maya's.
func (s *story) runWorkflow() {
	if s.world.Tip("w") == "" {
		return
	}
	w, stage := s.newWork(workflowLogin, "w")
	commit := s.commitCommand(w.name) + pick(s, "", " --author='"+identity("Maya")+"'")
	s.t.Log("a workflow pushes: " + commit)
	pair := s.world.GitHub.Account(workflowLogin).Pair("users.noreply.github.com")
	env := append(doortest.Identity(pair.Name, pair.Email), fakegithub.PusherEnv+"="+workflowLogin)
	workflow := s.world.Maya.With(env...)
	workflow.Shell(strings.Join([]string{checkOut("w"), stage, commit, "git push -q origin HEAD:w"}, " && "))
}

// rebaseAsPerson has Maya rebase the branch on her own machine.
func (s *story) rebaseAsPerson() {
	if s.world.Tip("w") == "" {
		return
	}
	s.advanceBase()
	s.t.Log("Maya rebases the branch")
	s.world.Maya.Shell("git fetch -q && git checkout -q --detach origin/w && git rebase -q origin/" + string(s.base) +
		" && git push -q --force origin HEAD:w")
}

// takeOffAsPerson has Maya drop a workflow's commit, where that changes someone else's.
func (s *story) takeOffAsPerson(command string) {
	s.t.Log("Maya runs " + command)
	s.world.Maya.Shell(checkOut("w") + " && " + command + " && git push -q --force origin HEAD:w")
}
