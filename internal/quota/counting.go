package quota

import (
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// CountedCode is on each summary of refusals, so that a filter finds them.
const CountedCode policy.Code = "refusals-counted"

// IsCounting reports whether a run has had refusals lately that were only counted.
// An empty id stands for every run.
func (l *Log) IsCounting(run api.RunID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if run == "" {
		return len(l.tallies) > 0
	}
	return l.tallies[run] != nil
}

// CutCode finds the records for which MayBeCut holds.
const CutCode policy.Code = "record-cut"

// MayBeCut reports whether a record is of a refusal that may have had more refs, commits or findings than it lists.
func MayBeCut(r *api.Record) bool {
	isFull := len(r.Refs) >= maxRefs || max(len(r.Commits), len(r.Findings)) >= maxCommits
	return r.Verdict == policy.Refused && isFull
}

// KeepFindings returns a copy of up to n findings. Each address gets one before any gets a second,
// so that many commits under one name cannot push another name out of the record.
func KeepFindings(findings []policy.Finding, n int) []policy.Finding {
	if len(findings) <= n {
		return slices.Clone(findings)
	}
	var firsts, repeats []policy.Finding
	seen := map[string]bool{}
	for _, finding := range findings {
		if seen[finding.Email] {
			repeats = append(repeats, finding)
		} else {
			firsts = append(firsts, finding)
		}
		seen[finding.Email] = true
	}
	return first(append(firsts, repeats...), n)
}
