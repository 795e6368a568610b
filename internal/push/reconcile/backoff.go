package reconcile

import (
	"time"

	"github.com/gitdoor/gitdoor/api"
)

// job is what one attempt settles: all of a branch's pushes, or one other write.
type job struct {
	branchKey
	write api.Seq // 0 for pushes
}

func jobOf(record api.Record) job {
	j := job{branchKey: branchKey{record.RepoID, record.Branch}}
	if len(record.Refs) == 0 {
		j.write = record.Seq
	}
	return j
}

// backoff is the pause after a job has failed. Each job has its own, so a
// repository that the App has lost does not slow the settling of the others.
type backoff struct {
	pause time.Duration
	until time.Time
}

// next returns the backoff after one more failure.
func (b backoff) next() backoff {
	pause := min(2*max(b.pause, settleEvery), time.Minute)
	return backoff{pause: pause, until: time.Now().Add(pause)}
}
