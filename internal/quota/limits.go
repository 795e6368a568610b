package quota

import (
	"math"
	"runtime"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// What some work counts as, in calls to upstream.
const (
	// RefreshCost is for a fetch into a mirror, which makes several calls and starts git.
	RefreshCost = 5
	// StalePushCost is for a push whose old id is not the branch's tip. git takes that id from
	// the door a moment earlier, so it is rare, and it sends the door looking for the commit.
	StalePushCost = 20
)

// APICallsPerHour is a run's share of GitHub's API, unless the config sets another. The allowance keeps it.
const APICallsPerHour = 1000

// MaxConnections is how many connections sandboxes may have open. It leaves half of
// the descriptors to upstream, the mirrors, the database and the admin listener.
func MaxConnections() int {
	const maxConnections = 4096
	var descriptors syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors) != nil {
		return maxConnections
	}
	return int(min(descriptors.Cur/2, maxConnections))
}

// NewDoor returns a door's shares. maxRequestBytes is the largest request that it keeps in memory.
func NewDoor(maxRequestBytes int64, mayGoOn MayGoOn) *Door {
	maxRequestBytes = max(maxRequestBytes, 16*humanize.MiByte)
	return &Door{
		requests: &Pool{What: "requests under way", Total: int64(MaxConnections() / 2), PerRun: 512, Fair: true},
		memory: &Pool{
			What:  "memory for requests",
			Total: 4 * maxRequestBytes, PerRun: 2 * maxRequestBytes, Fair: true,
		},
		upstream: &Rate{
			Reason: "this run has had the door call upstream too often",
			Burst:  300, PerSecond: 5, MaxWait: 30 * time.Second,
		},
		cpu: &Rate{
			Reason: "this run has had its share of the door's processor time",
			Burst:  120, PerSecond: 0.5, MaxWait: 5 * time.Second,
		},
		watcher: newWatcher(mayGoOn),
	}
}

// NewOpenAPICalls returns the share of gh's calls that are under way.
func NewOpenAPICalls() *Pool {
	return &Pool{What: "open calls to GitHub's API", Total: math.MaxInt64, PerRun: 16}
}

// NewAPIAnswers returns the share of the JSON that is held for gh. Decoded, it takes several times as much.
func NewAPIAnswers() *Pool {
	return &Pool{What: "memory for API answers", Total: 32 * humanize.MiByte, PerRun: 12 * humanize.MiByte, Fair: true}
}

// NewPackers returns a share of the git processes that answer fetches.
func NewPackers() *Pool {
	processors := int64(runtime.GOMAXPROCS(0))
	return &Pool{What: "git processes", Total: 2 * processors, PerRun: max(1, processors/2)}
}

// NewPreparers returns the share of the git processes that prepare packs for clones. No request waits for one.
func NewPreparers() *Pool { return &Pool{What: "git processes", Total: 1} }

// NewDownloads returns the share of the clones that go from upstream into the cache, while a mirror is cold.
func NewDownloads() *Pool { return &Pool{What: "downloads into the cache", Total: 8, PerRun: 1} }

// NewLargeScans returns the share of the large files that are being scanned for secrets.
// The scanner's memory bounds their total.
func NewLargeScans() *Pool {
	return &Pool{What: "scans of large files", Total: math.MaxInt64, PerRun: 1}
}

// NewMirrorFetches returns a share of the git processes that fetch into mirrors.
func NewMirrorFetches() *Pool { return &Pool{What: "fetches into mirrors", Total: 8, PerRepo: 2} }

// NewListings returns the share of the memory for remembered lists of refs.
func NewListings() *Pool {
	return &Pool{What: "memory for refs", Total: 48 * humanize.MiByte, Fair: true}
}

// newLogBytes returns a share of the audit log that lasts an hour.
func newLogBytes(what string, bytes float64) *Rate {
	return &Rate{
		Reason: "this run has had its share of the audit log for " + what,
		Burst:  bytes, PerSecond: bytes / time.Hour.Seconds(),
	}
}

// The shares of the audit log, in bytes an hour.
const (
	refusalBytes = 256 * humanize.KiByte
	fixBytes     = 256 * humanize.KiByte
	writeBytes   = 32 * humanize.MiByte
)
