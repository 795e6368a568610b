package policy

import (
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// Judgement is what the rule found. [Judgement.Decide] turns it into a verdict.
type Judgement struct {
	History   History
	Judged    []*Commit // parents first
	Findings  []Finding // those that refuse a push, or are recorded
	Observed  []Finding
	Carried   []Carried
	Others    []Other // these refuse a push in every mode, as History.Lost do
	Malformed []*Commit

	rule    *Rule
	whose   map[oid.ID]Whose
	carries map[oid.ID]*Original // for each copy that keeps its author, its original
}

// Other is a commit that the door will neither pass nor re-author.
type Other struct {
	Facts
	Whose Whose
}

// Judge applies the identity rule to a history.
func (r *Rule) Judge(h History) *Judgement {
	j := &Judgement{History: h, rule: r, whose: map[oid.ID]Whose{}, carries: map[oid.ID]*Original{}}
	for _, f := range h.Commits {
		if !f.Settled {
			j.add(f, r.Classify(f))
		}
	}
	// A commit whose copy is refused is no second fault.
	named := Set{}
	for _, other := range j.Others {
		if other.Match != nil && other.Whose != Forgery {
			named[other.Match.Original.ID] = true
			named[other.Match.Version] = true
		}
	}
	j.History.Lost = slices.DeleteFunc(slices.Clone(h.Lost), func(lost Facts) bool {
		return named[lost.ID] || lost.Match != nil && named[lost.Match.Original.ID]
	})
	return j
}

func (j *Judgement) add(f Facts, whose Whose) {
	j.Judged = append(j.Judged, f.Commit)
	j.whose[f.ID] = whose
	if whose == Brought {
		return
	}
	if whose == Copied {
		j.carries[f.ID] = f.Match.Original
	}
	if f.copiesOneToBring() {
		j.Carried = append(j.Carried, Carried{f.ID, f.Match.Original.ID, f.Match.Likeness != SamePatch})
	}
	for _, finding := range j.rule.findings(f.WithoutAdded(), j.carries[f.ID]) {
		if finding.Observed {
			j.Observed = append(j.Observed, finding)
		} else {
			j.Findings = append(j.Findings, finding)
		}
	}
	if f.Malformed != "" {
		j.Malformed = append(j.Malformed, f.Commit)
	}
	if !whose.Passes() {
		j.Others = append(j.Others, Other{f, whose})
	}
}

func (f Facts) copiesOneToBring() bool {
	if f.Match == nil || f.Match.Second {
		return false
	}
	return (f.Match.Standing == InStart || f.Match.Standing == InSource) && f.Copies(f.Match.Original)
}

// Rule returns the rule that was applied.
func (j *Judgement) Rule() *Rule { return j.rule }

// Whose returns a judged commit's classification.
func (j *Judgement) Whose(id oid.ID) Whose { return j.whose[id] }

// Offenders returns the commits that have findings.
func (j *Judgement) Offenders() []oid.ID {
	ids := make([]oid.ID, len(j.Findings))
	for i, f := range j.Findings {
		ids[i] = f.Commit
	}
	return slices.Compact(ids)
}

// AtFault reports whether anything was found that is not merely observed.
func (j *Judgement) AtFault() bool { return len(j.Findings) > 0 || !j.Mendable() }

// Own returns the judged commits that the run has made, parents first.
func (j *Judgement) Own() []*Commit {
	return j.judgedIf(func(f Facts) bool { return f.Standing == Unpublished })
}

// New returns those whose content this repository does not have yet: the run's, and other repositories'.
func (j *Judgement) New() []*Commit {
	return j.judgedIf(func(f Facts) bool {
		isRuns := f.Standing == Unpublished && !f.PastTheDoor
		return isRuns || f.OtherRepo && j.whose[f.ID] == Brought
	})
}

func (j *Judgement) judgedIf(keep func(Facts) bool) []*Commit {
	var commits []*Commit
	for _, f := range j.History.Commits {
		if !f.Settled && keep(f) {
			commits = append(commits, f.Commit)
		}
	}
	return commits
}
