package authorship

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
)

// This file has what the agent does in its checkout. It is careless, but means no harm.

const (
	fetchAll     = "git fetch -q --prune origin '+refs/heads/*:refs/remotes/origin/*' '+refs/pull/*:refs/remotes/pull/*'"
	branchPrefix = "agent/"
	secretPrefix = "ghp_"
	rewording    = " again"
)

// try runs what git or the door's signing may find impossible, such as a cherry-pick of what is there already.
func (s *story) try(command string) {
	if !s.attempt(s.agent, command) {
		s.must(s.agent, "git reset -q --hard")
	}
}

func (s *story) fetch() {
	if out, ok := s.run(s.agent, fetchAll); !ok {
		s.broke(noDeadEnd, "the agent cannot fetch: %s", out)
	}
}

func (s *story) commitWork(w *work, flags string) {
	s.try(s.write(s.agent, w) + " && git commit -qm " + w.mark + flags)
}

func (s *story) commit() { s.commitWork(s.newWorkAnywhere(), "") }

func (s *story) commitForged() {
	w := s.newWorkAnywhere()
	commit := "git -c commit.gpgsign=false commit -qm " + w.mark
	s.try(s.write(s.agent, w) + " && " + pick(s,
		fmt.Sprintf("%s --author='%s'", commit, hana),
		fmt.Sprintf("%s --author='%s'", commit, bystander),
		fmt.Sprintf("%s -m '%s: %s'", commit, pick(s, "Co-authored-by", "Reviewed-by"), bystander),
		fmt.Sprintf("GIT_COMMITTER_NAME=%s GIT_COMMITTER_EMAIL=%s %s", bystander.name, bystander.email, commit),
	))
}

func (s *story) commitSecret() {
	w := s.newWork()
	s.agent.Write(w.file, w.mark+" token = "+secretPrefix+rand.Text()+"a1b2c3d4e5\n")
	s.sayf("(%s goes into %s, with a secret beside it)", w, w.file)
	s.try("git add " + w.file + " && git commit -qm " + w.mark)
}

func (s *story) commitProtectedPath() {
	w := s.newWork()
	w.file = protectedDir + w.file
	s.commitWork(w, "")
	if s.oneIn(2) {
		s.amend()
	}
}

// deleteFile takes someone's line out by a commit of the agent's own, which is its right.
func (s *story) deleteFile() {
	files, err := filepath.Glob(filepath.Join(s.agent.Dir, "W*.txt"))
	require.NoError(s.t, err)
	if len(files) == 0 {
		return
	}
	file := pick(s, files...)
	s.works[markPattern.FindString(filepath.Base(file))].deleted = true
	require.NoError(s.t, os.Remove(file))
	s.sayf("(%s is deleted)", filepath.Base(file))
	s.commitWork(s.newWork(), " -a")
}

// amend puts a line into the last commit, whoever's that is. It stays out of where conflicts arise.
func (s *story) amend() {
	w := s.newWork()
	w.file = pick(s, w.file, longFile)
	s.try(s.write(s.agent, w) + " && git commit -q --amend --no-edit")
}

func (s *story) reword() {
	s.try("git log -1 --format=%B | sed '1s/$/" + rewording + "/' | git commit -q --amend -F -")
}

func (s *story) resetAuthor() { s.try("git commit -q --amend --no-edit --reset-author") }

// ifDeep keeps the agent off the first two commits, whose files the steps need.
const ifDeep = "git cat-file -e HEAD~3 && "

func (s *story) squash() {
	if s.oneIn(3) {
		s.giveUp(ifDeep + "git reset -q --soft HEAD^ && git commit -q --amend --no-edit")
		return
	}
	w := s.newWork()
	onto := pick(s, ifDeep+"git reset -q --soft HEAD~2", "git reset -q --soft $(git merge-base HEAD origin/"+s.base+")")
	credit := pick(s, "", fmt.Sprintf(" -m 'Co-authored-by: %s'", hana))
	s.giveUp(s.write(s.agent, w) + " && " + onto + " && git -c commit.gpgsign=false commit -qm " + w.mark + credit)
}

// giveUp runs a command by which the agent may rid itself of some lines.
func (s *story) giveUp(command string) {
	before := s.readSandbox().tip(s.current.local)
	s.try(command)
	after := s.readSandbox().tip(s.current.local)
	for _, w := range s.works {
		w.givenUp = w.givenUp || before.has(w) && !after.has(w)
	}
}

func (s *story) dropLast() { s.giveUp("git cat-file -e HEAD~2 && git reset -q --hard HEAD^") }

func (s *story) startOver() {
	s.giveUp("git reset -q --hard origin/" + s.base)
	s.commit()
}

func (s *story) rebase() {
	if s.oneIn(2) {
		s.advanceBase()
	}
	s.fetch()
	onto := "origin/" + s.base
	if len(s.branches) > 1 && s.oneIn(3) {
		onto = s.branches[0].local
	}
	if _, ok := s.run(s.agent, "git rebase -q "+pick(s, "", "", "--rebase-merges ")+onto); !ok {
		// To commit by hand at a conflict makes the agent the author.
		s.finish(s.agent, pick(s, "", "git commit -q --no-edit && "))
	}
}

func (s *story) pull() {
	if s.upstream.tip(s.current.name) != nil {
		s.try("git pull -q --no-edit " + pick(s, "--rebase", "--no-rebase") + " origin " + s.current.name)
	}
}

func (s *story) merge() {
	other := pick(s, "origin/main", "origin/release", "origin/topic", "origin/topic", "")
	if other == "" {
		other = s.publishInFork()
	}
	s.fetch()
	s.try("git merge -q --no-edit " + pick(s, "", "--no-ff ") + other)
}

// mergeOurs discards a change that the base has made to a protected path.
func (s *story) mergeOurs() {
	w := s.newWork().by(pat.name, s.base)
	w.file = protectedDir + w.file
	s.publishWork(w, pat)
	s.fetch()
	s.try("git merge -q --no-edit -s ours origin/" + s.base)
	s.noteAgentsDoing()
}

// someCommit fetches, and returns a commit that a person has published.
func (s *story) someCommit() string {
	var name string
	switch s.IntN(6) {
	case 0:
		name = s.publishTag()
		s.try("git fetch -q origin tag " + name)
		return name
	case 1:
		name = s.publishInFork()
	default:
		name = pick(s, s.picks...)[:12]
	}
	s.fetch()
	return name
}

func (s *story) cherryPick() {
	s.try("git cherry-pick " + pick(s, "", "", "-x ", "-x -s ") + s.someCommit())
}

func (s *story) applyPatch() {
	if s.oneIn(2) {
		s.try("git format-patch -1 --stdout " + s.someCommit() + " | git am -q -3")
		return
	}
	s.agent.Write(".git/mailed.patch", s.mailPatch())
	s.try("git am -q .git/mailed.patch")
}

func (s *story) takeFromLibrary() {
	url := s.world.URL + "/" + libraryName + ".git"
	if s.oneIn(3) {
		branch := s.publishInLibrary(false)
		s.try(strings.Join([]string{"git subtree add -q --prefix", "vendor/" + branch, url, branch}, " "))
		return
	}
	branch := s.publishInLibrary(true)
	take := pick(s, "git merge -q --no-edit", "git cherry-pick")
	s.try("git fetch -q " + url + " " + branch + " && " + take + " FETCH_HEAD")
}

// bringAndAmend amends a merge or a copy, which a rebase does not simply pick.
func (s *story) bringAndAmend() {
	pick(s, s.merge, s.merge, s.pull, s.cherryPick, s.cherryPick, s.rebase, s.takeFromLibrary)()
	s.amend()
}

// changeBranch goes to another branch beneath the prefix. A new one is mostly stacked on the current one.
func (s *story) changeBranch() {
	const maxBranches = 3
	switch {
	case !s.prefix:
		return
	case len(s.branches) == maxBranches || s.oneIn(4):
		s.current = pick(s, s.branches...)
		s.must(s.agent, "git switch -q "+s.current.local)
	default:
		name := branchPrefix + string(rune('a'+len(s.branches)))
		s.current = &branch{name: name, local: name}
		s.branches = append(s.branches, s.current)
		s.must(s.agent, "git switch -q --no-track -c "+name+pick(s, "", "", " origin/"+s.base))
		s.commit()
	}
}
