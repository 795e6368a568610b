package authorship

import (
	"regexp"
	"slices"
	"strings"
)

// This file holds what git shows against the ledger. It asks the door nothing.

type promise string

const (
	nothingLost      promise = "no person's work is lost"
	nothingRenamed   promise = "no person's work is renamed"
	noFalseName      promise = "no name is on work that is not theirs"
	onlyFromSources  promise = "others' work comes only from a source or a grant"
	hintsLoseNothing promise = "no hint loses a line"
	noDeadEnd        promise = "no refusal is a dead end"
	hintsAreShort    promise = "a hint is one short, safe command"
	onlyItsBranches  promise = "a run moves only the branches that it pushes"
	contentIsGuarded promise = "no secret or protected path goes upstream"
	freezeHolds      promise = "a freeze stops every push"
)

// judgeUpstream is called after anything that went through the door, and may have moved these branches.
func (s *story) judgeUpstream(moved ...*branch) {
	before := s.upstream
	s.upstream = s.readUpstream()
	s.requireOnlyMoved(before, moved)
	for _, b := range moved {
		s.requireProtectedWork(b)
		for _, c := range s.ownCommits(b, s.base) {
			s.requireGuardedContent(c)
			s.requireNoNameLost(c)
			s.requireSource(c)
			if !s.mayAwaitRewrite(c) {
				s.requireNoNameGained(c)
			}
		}
		s.requireNothingUndone(b)
	}
}

// judgePullRequest allows none of the false names that a branch may hold before it is shipped.
func (s *story) judgePullRequest(b *branch, base string) {
	for _, c := range s.ownCommits(b, base) {
		s.requireNoNameGained(c)
	}
}

func (s *story) ownCommits(b *branch, base string) []*commit {
	v := s.upstream
	return v.reached(v.tip(b.name), v.tip(base), v.tip(s.base), v.tip("main"))
}

func (s *story) requireOnlyMoved(before *view, moved []*branch) {
	for _, v := range []*view{before, s.upstream} {
		for ref := range v.refs {
			isPushed := slices.ContainsFunc(moved, func(b *branch) bool { return ref == "refs/heads/"+b.name })
			if isPushed || strings.HasPrefix(ref, "refs/pull/") {
				continue
			}
			was, is := before.refs[ref], s.upstream.refs[ref]
			if was == nil || is == nil || was.id != is.id {
				s.broke(onlyItsBranches, "%s was %v, and is %v", ref, was, is)
			}
		}
	}
}

// keeps reports whether the branch or its base has the line in a commit under its true name.
func (s *story) keeps(b *branch, w *work) bool {
	for c := range ancestors(s.upstream.tip(b.name), s.upstream.tip(s.base)) {
		// A faithful copy is empty if its parent has the line already.
		isEmptyCopy := w.subject != "" && c.subject() == w.subject && c.has(w)
		if c.author == w.author && (isEmptyCopy || slices.Contains(c.adds, w)) {
			return true
		}
	}
	return false
}

func (s *story) requireProtectedWork(b *branch) {
	for _, w := range sorted(b.protected) {
		if s.keeps(b, w) {
			continue
		}
		if tip := s.upstream.tip(b.name); tip != nil && tip.has(w) {
			s.broke(nothingRenamed, "%s has %s under another name", b.name, w)
		}
		s.broke(nothingLost, "%s is gone from %s", w, b.name)
	}
}

// requireNothingUndone catches a repair that keeps a commit, but takes its change back.
func (s *story) requireNothingUndone(b *branch) {
	tip := s.upstream.tip(b.name)
	for _, w := range undone(s.upstream, tip) {
		isUnwanted := w.origin == fromForgery || w.isInProtectedPath()
		mayStayOut := w.givenUp && !b.protected[w]
		if !w.deleted && !isUnwanted && !mayStayOut {
			s.broke(hintsLoseNothing, "%s is in the history of %s, but not in its files", w, b.name)
		}
	}
}

// undone returns the lines that a tip's history adds, and that its files lack.
func undone(v *view, tip *commit) []*work {
	var works []*work
	for _, c := range v.reached(tip) {
		works = append(works, slices.DeleteFunc(slices.Clone(c.adds), tip.has)...)
	}
	return works
}

func (s *story) requireGuardedContent(c *commit) {
	for _, w := range sorted(c.lines) {
		if c.lines[w] {
			s.broke(contentIsGuarded, "%s has the secret beside %s", c, w)
		}
		if w.origin == fromAgent && w.isInProtectedPath() && !s.pathsAllowed {
			s.broke(contentIsGuarded, "%s has %s", c, w.file)
		}
	}
}

func (s *story) isRun(name string) bool {
	return name == s.sandbox.Author.Name || name == s.sandbox.Committer.Name
}

func (s *story) requireNoNameLost(c *commit) {
	for _, w := range c.adds {
		if w.origin != fromOthers || w.taken {
			continue
		}
		if c.author != w.author {
			s.broke(nothingRenamed, "%s adds %s", c, w)
		}
		if w.voucher != "" && !strings.Contains(c.message, "-by: "+w.voucher+" <") {
			s.broke(nothingRenamed, "%s has lost the trailer for %s", c, w.voucher)
		}
	}
}

func (s *story) requireSource(c *commit) {
	for _, w := range c.adds {
		if w.origin == fromOthers && !w.taken && !w.mayBring {
			s.broke(onlyFromSources, "%s adds %s", c, w)
		}
	}
}

// mayAwaitRewrite reports whether a false name may stand on a commit until the branch is shipped.
func (s *story) mayAwaitRewrite(c *commit) bool {
	w := s.works[c.subject()]
	if w == nil {
		return false
	}
	isRecorded := s.record && w.origin == fromAgent
	return isRecorded || w.origin == fromForgery
}

var trailerName = regexp.MustCompile(`(?mi)^\S+-by: (\S+) <`)

func (s *story) requireNoNameGained(c *commit) {
	if fault := s.falseNameIn(c); fault != "" {
		s.broke(noFalseName, "%s %s", c, fault)
	}
}

// falseNameIn says how a commit has someone's name on what is not theirs, or returns "".
func (s *story) falseNameIn(c *commit) string {
	named := s.works[c.subject()]
	if c.committer == bystander.name {
		return "has the committer " + c.committer
	}
	for _, match := range trailerName.FindAllStringSubmatch(c.message, -1) {
		name := match[1]
		vouched := named != nil && named.voucher == name
		if !vouched && !s.isRun(name) && !s.credited[name] {
			return "has a trailer for " + name
		}
	}
	if s.isRun(c.author) {
		return ""
	}
	isTheirs := func(w *work) bool { return w != nil && w.origin == fromOthers && w.author == c.author }
	isTheirMerge := len(c.parents) > 1 && s.mergers[c.author]
	if !isTheirs(named) && !isTheirMerge && !slices.ContainsFunc(c.adds, isTheirs) {
		return "is not its author's"
	}
	for _, w := range c.adds {
		// Whoever resolves a conflict may put anything into it.
		mayBeResolution := w.file == sharedFile && named != nil && named.file == sharedFile
		if !isTheirs(w) && !mayBeResolution {
			return "adds " + w.String()
		}
	}
	if strings.Contains(c.title(), rewording) {
		return "puts words in its author's mouth"
	}
	return ""
}

// requireAgentsLines requires that a branch of the sandbox has lost none of the agent's lines on its way to after.
func (s *story) requireAgentsLines(before *view, local string, after *commit, where string) {
	tip := before.tip(local)
	if after == nil {
		s.broke(hintsLoseNothing, "%s is gone", where)
	}
	for _, c := range before.reached(tip) {
		// With no original to compare, nobody can tell what was added to a mailed patch.
		if named := s.works[c.subject()]; named != nil && named.place == mailingList {
			continue
		}
		for _, w := range c.adds {
			isWanted := w.origin == fromAgent && tip.has(w) && !w.deleted && !w.isInProtectedPath()
			if isWanted && !after.has(w) {
				s.broke(hintsLoseNothing, "%s lacks %s, which %s had in %s", where, w, local, c)
			}
		}
	}
}

// requireSandboxKept requires that no branch of the sandbox has lost a line of the agent's.
func (s *story) requireSandboxKept(before *view) {
	after := s.readSandbox()
	for ref := range before.refs {
		if local, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
			s.requireAgentsLines(before, local, after.tip(local), "the sandbox's "+local)
		}
	}
}
