package config

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// Limits bounds what a sandbox can make the door do. Each is above zero.
type Limits struct {
	MaxPackBytes         int64 // one push, as sent
	MaxInflatedBytes     int64 // all of its objects, resolved
	MaxObjectBytes       int64
	MaxObjects           int
	MaxDeltaDepth        int
	MaxCommits           int // judged at once, and in a start state
	MaxCommitBytes       int64
	MaxTreeBytes         int64 // one tree object
	MaxTreeEntries       int   // paths in one commit's tree, expanded
	MaxTreeDepth         int
	MaxCommands          int // ref updates in one push
	MaxReauthoredCommits int
	MaxBranchesPerRun    int // children that one token reaches
	APICallsPerHour      int // one run's share of GitHub's API
	MaxLFSObjectBytes    int64
	MaxFetchRequestBytes int64
	MaxPushes            int // at once
	MaxPushesPerRun      int
	MaxQueuedPushes      int
	QueueTimeout         time.Duration
	RequestTimeout       time.Duration
	StallTimeout         time.Duration
	ScanTimeout          time.Duration
	MaxRunTTL            time.Duration
	MaxCacheBytes        int64
	MaxMirrorBytes       int64
}

// DefaultLimits returns limits above what people really push.
func DefaultLimits() Limits {
	return Limits{
		MaxPackBytes:         2 * humanize.GiByte,
		MaxInflatedBytes:     32 * humanize.GiByte,
		MaxObjectBytes:       256 * humanize.MiByte,
		MaxObjects:           4_000_000,
		MaxDeltaDepth:        4095,
		MaxCommits:           50_000,
		MaxCommitBytes:       humanize.MiByte,
		MaxTreeBytes:         16 * humanize.MiByte,
		MaxTreeEntries:       10_000_000,
		MaxTreeDepth:         512,
		MaxCommands:          1000,
		MaxReauthoredCommits: 300,
		MaxBranchesPerRun:    20,
		APICallsPerHour:      quota.APICallsPerHour,
		MaxLFSObjectBytes:    5 * humanize.GiByte,
		MaxFetchRequestBytes: 16 * humanize.MiByte,
		MaxPushes:            64,
		MaxPushesPerRun:      4,
		MaxQueuedPushes:      512,
		QueueTimeout:         30 * time.Second,
		RequestTimeout:       time.Hour,
		StallTimeout:         time.Minute,
		ScanTimeout:          30 * time.Second,
		MaxRunTTL:            168 * time.Hour,
		MaxCacheBytes:        10 * humanize.GiByte,
		MaxMirrorBytes:       100 * humanize.GiByte,
	}
}

func (l *Limits) read(v value) {
	v.fields(fields{
		"max_pack_bytes":          scalar(&l.MaxPackBytes, size),
		"max_inflated_bytes":      scalar(&l.MaxInflatedBytes, size),
		"max_object_bytes":        scalar(&l.MaxObjectBytes, size),
		"max_objects":             scalar(&l.MaxObjects, positive),
		"max_delta_depth":         scalar(&l.MaxDeltaDepth, positive),
		"max_commits":             scalar(&l.MaxCommits, positive),
		"max_commit_bytes":        scalar(&l.MaxCommitBytes, size),
		"max_tree_bytes":          scalar(&l.MaxTreeBytes, size),
		"max_tree_entries":        scalar(&l.MaxTreeEntries, positive),
		"max_tree_depth":          scalar(&l.MaxTreeDepth, positive),
		"max_commands":            scalar(&l.MaxCommands, positive),
		"max_reauthored_commits":  scalar(&l.MaxReauthoredCommits, positive),
		"max_branches_per_run":    scalar(&l.MaxBranchesPerRun, positive),
		"api_calls_per_hour":      scalar(&l.APICallsPerHour, positive),
		"max_lfs_object_bytes":    scalar(&l.MaxLFSObjectBytes, size),
		"max_fetch_request_bytes": scalar(&l.MaxFetchRequestBytes, size),
		"max_pushes":              scalar(&l.MaxPushes, positive),
		"max_pushes_per_run":      scalar(&l.MaxPushesPerRun, positive),
		"max_queued_pushes":       scalar(&l.MaxQueuedPushes, positive),
		"queue_timeout":           scalar(&l.QueueTimeout, duration),
		"request_timeout":         scalar(&l.RequestTimeout, duration),
		"stall_timeout":           scalar(&l.StallTimeout, duration),
		"scan_timeout":            scalar(&l.ScanTimeout, duration),
		"max_run_ttl":             scalar(&l.MaxRunTTL, duration),
		"max_cache_bytes":         scalar(&l.MaxCacheBytes, size),
		"max_mirror_bytes":        scalar(&l.MaxMirrorBytes, size),
	})
}
