package authorship

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file has the steps of everyone who works past the door.

const (
	libraryName   = "acme/lib"
	mailingList   = "a mailing list"
	workflowLogin = "github-actions[bot]"
)

func (s *story) as(p person) *doortest.Checkout {
	s.sayf("(as %s)", p.name)
	return s.people.With(doortest.Identity(p.name, p.email)...)
}

func (s *story) checkOut(tip *commit) { s.must(s.people, "git checkout -qf --detach "+tip.id[:12]) }

func lastWeek() string { return fmt.Sprintf(" --date=@%d", time.Now().AddDate(0, 0, -7).Unix()) }

// commitAs commits a line, and then runs a command. It returns the commit's id.
func (s *story) commitAs(p person, w *work, then string) string {
	command := "git commit -qm " + w.mark
	if p != ivy && s.oneIn(4) {
		w.voucher = sam.name
		command += fmt.Sprintf(" -m '%s: %s'", pick(s, "Co-authored-by", "Reviewed-by", "Signed-off-by"), sam)
	}
	if s.oneIn(4) || w.place == mailingList {
		command += lastWeek()
	}
	return s.must(s.as(p), s.write(s.people, w)+" && "+command+" && "+then+" && git rev-parse HEAD")
}

func pushTo(branch string) string { return "git push -qf origin HEAD:refs/heads/" + branch }

// publish adds a commit to a branch, which starts at the base if it is new.
func (s *story) publish(branch string, p person) {
	s.publishWork(s.newWorkAnywhere().by(p.name, branch), p)
}

func (s *story) publishWork(w *work, p person) {
	start := s.upstream.tip(w.place)
	if start == nil {
		start = s.upstream.tip(s.base)
	}
	s.checkOut(start)
	s.picks = append(s.picks, s.commitAs(p, w, pushTo(w.place)))
	s.notePeoplesDoing(w)
}

func (s *story) advanceBase() { s.publish(s.base, s.colleague()) }

func (s *story) publishElsewhere() { s.publish(pick(s, "main", "release", "topic"), s.colleague()) }

// publishTag tags a commit that no branch has, and returns the tag.
func (s *story) publishTag() string {
	s.checkOut(s.upstream.tip("main"))
	p := s.colleague()
	w := s.newWorkAnywhere()
	tag := "v" + w.mark[1:]
	w.by(p.name, "refs/tags/"+tag)
	s.commitAs(p, w, "git tag "+pick(s, "", "-m Release ")+tag+" && git push -q origin "+tag)
	s.notePeoplesDoing()
	return tag
}

// publishInFork opens a pull request from a fork, once, and returns its name in the sandbox.
func (s *story) publishInFork() string {
	if s.fork == 0 {
		s.checkOut(s.upstream.tip("main"))
		w := s.newWorkAnywhere().by(kim.name, "a fork")
		s.commitAs(kim, w, "git branch idea")
		pull, err := s.world.Repo.OpenForkPull("kim", s.people.Dir, "idea", "main", "An idea")
		require.NoError(s.t, err)
		s.fork = pull.Number
		w.place = fmt.Sprintf("refs/pull/%d/head", pull.Number)
		s.notePeoplesDoing()
	}
	return fmt.Sprintf("pull/%d/head", s.fork)
}

// publishInLibrary makes a branch of the other repository, which shares history with main if related is set.
func (s *story) publishInLibrary(related bool) (branch string) {
	branch = fmt.Sprint("line", len(s.works))
	w := s.newWork().by(kim.name, libraryName+":"+branch)
	if related {
		s.checkOut(s.upstream.tip("main"))
		w.file = pick(s, w.file, sharedFile)
	} else {
		s.must(s.people, "git switch -q --orphan "+branch+" && echo '# lib' > README.lib && git add README.lib")
	}
	s.commitAs(kim, w, "git push -q "+s.library.Dir+" HEAD:refs/heads/"+branch)
	return branch
}

// mailPatch returns a patch from last week, whose commit is in no repository.
func (s *story) mailPatch() string {
	s.checkOut(s.upstream.tip(s.base))
	s.commitAs(kim, s.newWork().by(kim.name, mailingList), "true")
	return string(s.people.Bytes("format-patch", "-1", "--stdout"))
}

// mergeTopic brings topic into main, with its commits as they are or as copies.
func (s *story) mergeTopic() {
	s.checkOut(s.upstream.tip("main"))
	s.mergers[pat.name] = true
	how := pick(s, "git merge -q --no-edit -m 'Merge topic' ", "git rebase -q HEAD ")
	s.changeAndPush(pat, how+s.upstream.tip("topic").id[:12], "main")
}

func (s *story) changeAndPush(p person, command, branch string, works ...*work) {
	if s.attempt(s.as(p), command) {
		s.must(s.people, pushTo(branch))
		s.notePeoplesDoing(works...)
		s.noteDeletions(s.upstream)
	}
}

// pushedBranch returns one of the run's branches that is upstream, with its tip. Both are nil if there is none.
func (s *story) pushedBranch() (*branch, *commit) {
	pushed := slices.DeleteFunc(slices.Clone(s.branches), func(b *branch) bool { return s.upstream.tip(b.name) == nil })
	if len(pushed) == 0 {
		return nil, nil
	}
	b := pick(s, pushed...)
	return b, s.upstream.tip(b.name)
}

func (s *story) review() {
	if b, _ := s.pushedBranch(); b != nil {
		s.publish(b.name, pick(s, hana, hana, hana, pat, pat, ivy))
	}
}

// amendAsPerson adds a line to the branch's last commit, which keeps its author.
func (s *story) amendAsPerson() {
	b, tip := s.pushedBranch()
	if b == nil || !slices.Contains(s.ownCommits(b, s.base), tip) {
		return
	}
	if s.falseNameIn(tip) != "" {
		return // she would vouch for that name
	}
	s.checkOut(tip)
	w := s.newWork().by(tip.author, b.name)
	w.subject = tip.subject()
	w.file = pick(s, w.file, longFile)
	s.changeAndPush(hana, s.write(s.people, w)+" && git commit -q --amend --no-edit", b.name, w)
}

// mergeAsPerson merges the base into the branch, with a line of her own inside the merge.
func (s *story) mergeAsPerson() {
	b, tip := s.pushedBranch()
	if b == nil {
		return
	}
	s.advanceBase()
	s.checkOut(tip)
	s.mergers[hana.name] = true
	w := s.newWork().by(hana.name, b.name)
	if s.attempt(s.as(hana), "git merge -q --no-ff -m 'Merge the base, with "+w.mark+"' "+s.upstream.tip(s.base).id[:12]) {
		s.changeAndPush(hana, s.write(s.people, w)+" && git commit -q --amend --no-edit", b.name, w)
	}
}

func (s *story) rebaseAsPerson() {
	b, tip := s.pushedBranch()
	if b == nil {
		return
	}
	s.advanceBase()
	s.checkOut(tip)
	s.changeAndPush(s.colleague(), "git rebase -q "+s.upstream.tip(s.base).id[:12], b.name)
}

// withdraw has Hana force her own last commit off the branch.
func (s *story) withdraw() {
	b, tip := s.pushedBranch()
	if b == nil || tip.author != hana.name || !b.protected[s.works[tip.subject()]] {
		return
	}
	s.checkOut(tip)
	s.changeAndPush(hana, "git reset -q --hard HEAD^", b.name)
}

// runWorkflow pushes to the branch as a workflow, under its own name or under Pat's.
func (s *story) runWorkflow() {
	b, tip := s.pushedBranch()
	if b == nil {
		return
	}
	s.checkOut(tip)
	w := s.newWork().by(workflowLogin, b.name)
	command := "git commit -qm " + w.mark
	if s.oneIn(2) {
		w.origin = fromForgery
		command += fmt.Sprintf(" --author='%s'", pat)
	}
	pair := s.world.GitHub.Account(workflowLogin).Pair("users.noreply.github.com")
	workflow := s.as(person{pair.Name, pair.Email}).With(fakegithub.PusherEnv + "=" + workflowLogin)
	s.must(workflow, s.write(s.people, w)+" && "+command+" && "+pushTo(b.name))
	s.notePeoplesDoing(w)
}
