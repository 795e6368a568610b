package authorship

import (
	"strings"
)

// This file has the agent's pushes.

const withLease = " --force-with-lease"

func (s *story) push() {
	flag := pick(s, "", "", withLease, " --force")
	if flag == withLease {
		s.fetch()
	}
	if s.pushBranches(flag, s.current) {
		return
	}
	if s.oneIn(2) {
		s.pull()
		if s.pushBranches("", s.current) {
			return
		}
	}
	s.forcePush(s.current)
}

func (s *story) forcePush(branches ...*branch) {
	s.fetch()
	if !s.pushBranches(withLease, branches...) {
		s.broke(noDeadEnd, "git turns down a forced push")
	}
}

// pushFromElsewhere pushes a branch while another, with work of its own, is checked out.
func (s *story) pushFromElsewhere() {
	s.must(s.agent, "git switch -q --no-track -C side"+pick(s, "", " origin/"+s.base))
	s.commit()
	s.forcePush(pick(s, s.branches...))
	s.must(s.agent, "git switch -q "+s.current.local+" && git branch -qD side")
}

func (s *story) pushWithUncommittedWork() {
	const notes = "start\nnot committed\n"
	s.agent.Write(notesFile, notes)
	s.sayf("(%s is changed)", notesFile)
	s.forcePush(s.current)
	if readFile(s.agent, notesFile) != notes {
		s.broke(hintsLoseNothing, "the uncommitted change to %s is gone", notesFile)
	}
	s.must(s.agent, "git checkout -q HEAD "+notesFile)
}

func (s *story) pushAll() { s.forcePush(s.branches...) }

// pushBranches pushes, and obeys the door until the push is accepted. It reports false if
// git itself turns the first attempt down, because the branch has moved.
func (s *story) pushBranches(flag string, branches ...*branch) bool {
	return s.pushSince(s.noteAgentsDoing(), flag, branches...)
}

// pushSince is pushBranches for a sandbox that was as before when the door first had a say.
func (s *story) pushSince(before *view, flag string, branches ...*branch) bool {
	var refspecs string
	for _, b := range branches {
		refspecs += " " + b.local
		if b.local != b.name {
			refspecs += ":" + b.name
		}
	}
	out, ok := s.run(s.agent, "git push"+flag+" origin"+refspecs)
	if !ok && strings.Contains(out, "! [rejected]") {
		return false
	}
	if !ok {
		s.sayf("the sandbox has:\n%s", describe(s.unmerged(before)))
	}
	// Each hint deals with one fault at least, and few stories have more than three on a branch.
	for rounds := 3 + 3*len(branches); !ok; rounds-- {
		s.noteRefusal(out)
		hints := s.hintsIn(out)
		switch {
		case len(hints) == 0:
			s.broke(noDeadEnd, "the push fails, with no hint")
		case rounds == 0:
			s.broke(noDeadEnd, "the hints lead to no accepted push")
		}
		if s.follow(hints, before) && flag == "" {
			flag = withLease
			s.fetch()
		}
		out, ok = s.run(s.agent, "git push"+flag+" origin"+refspecs)
	}
	s.events = append(s.events, "pushes accepted")
	s.judgeUpstream(branches...)
	for _, b := range branches {
		s.requireAgentsLines(before, b.local, s.upstream.tip(b.name), "upstream's "+b.name)
	}
	return true
}

// unmerged returns the sandbox's commits that the base lacks.
func (s *story) unmerged(sandbox *view) []*commit {
	onBase := ancestors(s.upstream.tip(s.base))
	var commits []*commit
	for _, c := range sandbox.commits {
		if !onBase[s.upstream.byID[c.id]] {
			commits = append(commits, c)
		}
	}
	return commits
}

func (s *story) pushTag() {
	s.must(s.agent, "git -c tag.gpgsign=false tag -f wip")
	s.pushInVain("git push origin wip")
	s.must(s.agent, "git tag -d wip")
}

// deleteBranch may succeed only if nobody loses by it. A branch beneath a prefix has one life, and is spared.
func (s *story) deleteBranch() {
	if !s.prefix && s.upstream.tip(s.current.name) != nil {
		s.pushInVain("git push origin --delete " + s.current.name)
	}
}

// pushInVain makes a push that need never get through. A hint's command is run all the same, and must do no harm.
func (s *story) pushInVain(command string) {
	before := s.noteAgentsDoing()
	out, _ := s.run(s.agent, command)
	s.noteRefusal(out)
	if ways := waysOut(s.hintsIn(out)); len(ways) > 0 {
		s.take(ways[0], before)
	}
	s.judgeUpstream(s.current)
}
