package authorship

import "slices"

// This file brings the ledger up to date with what the door is not to blame for.

// noteAgentsDoing is called before the door has a say. It excuses what the agent has done by itself
// and no door can tell: a person's line in a commit of the agent's own, or one that it has deleted.
// That is no excuse where the line is protected.
func (s *story) noteAgentsDoing() *view {
	v := s.readSandbox()
	for _, c := range v.commits {
		for _, w := range c.adds {
			isInItsCommit := c.author == w.author && c.subject() == w.subject
			if w.origin == fromOthers && !isInItsCommit {
				w.taken = true
			}
		}
	}
	s.noteDeletions(v)
	return v
}

func (s *story) noteDeletions(v *view) {
	for _, tip := range v.refs {
		for _, w := range undone(v, tip) {
			w.deleted = true
		}
	}
}

// notePeoplesDoing protects what people have pushed to the run's branches, and forgets what they took off.
func (s *story) notePeoplesDoing(pushed ...*work) {
	s.upstream = s.readUpstream()
	for _, b := range s.branches {
		if b.protected == nil {
			b.protected = map[*work]bool{}
		}
		for _, w := range pushed {
			if w.place == b.name && w.origin == fromOthers {
				w.mayBring = true
				b.protected[w] = true
			}
		}
		for w := range b.protected {
			if !s.keeps(b, w) {
				delete(b.protected, w)
			}
		}
	}
	s.noteSources()
}

func (s *story) noteSources() {
	for _, w := range s.works {
		w.mayBring = w.mayBring || s.sources[w.place]
	}
	for source := range s.sources {
		for _, c := range s.upstream.reached(s.upstream.tip(source)) {
			for _, w := range c.adds {
				w.mayBring = true
			}
		}
	}
}

func (s *story) noteDrop(dropped *commit) {
	s.credited[dropped.author] = true
	for _, b := range s.branches {
		for w := range b.protected {
			isInIt := w.subject != "" && w.subject == dropped.subject()
			if isInIt || slices.Contains(dropped.adds, w) {
				delete(b.protected, w)
			}
		}
	}
}
