package quota

import (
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
