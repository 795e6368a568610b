package quota

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Log is the runs' shares of the audit log, which only an operator can prune. A write or a fix
// must be recorded, so past its share it is refused. A refusal has changed nothing,
// so past its share it is only counted. It is safe for concurrent use.
type Log struct {
	writes, fixes, refusals *Rate
	redact                  func(string) string
	store                   func(api.Record) error

	mu      sync.Mutex
	tallies map[api.RunID]*tally
}

// tally is the refusals of one run that were counted since its last summary.
type tally struct {
	summary  api.Record
	counts   map[policy.Code]int
	interval time.Duration
	timer    *time.Timer
}

// The time between a run's summaries doubles for as long as it goes on.
const (
	firstSummary       = 5 * time.Second
	maxSummaryInterval = time.Hour
)

// NewLog returns the shares of a log to which store appends.
func NewLog(redact func(string) string, store func(api.Record) error) *Log {
	return &Log{
		writes:   newLogBytes("pushes and uploads", writeBytes),
		fixes:    newLogBytes("fixes", fixBytes),
		refusals: newLogBytes("refusals", refusalBytes),
		redact:   redact,
		store:    store,
		tallies:  map[api.RunID]*tally{},
	}
}

// Spend pays for the record of something that is about to go upstream, or to be given to a sandbox.
func (l *Log) Spend(payer Payer, record api.Record) error {
	if record.Kind == api.KindFix {
		const bytesPerCommit = 512
		return l.fixes.Spend(payer, float64(rowBytes+len(record.Commits)*bytesPerCommit))
	}
	return l.writes.Spend(payer, sizeOf(record))
}

// rowBytes is about what a record takes in the database beside its own text.
const rowBytes = 512

func sizeOf(record api.Record) float64 {
	const indexBytesPerCommit = 64
	body, _ := json.Marshal(record) // one that cannot be encoded is not stored either
	return float64(rowBytes + len(body) + indexBytesPerCommit*len(record.Commits))
}

// ChargeRefusal cuts the record of a refusal down to size, and reports whether it is to
// be stored. If not, it has been counted, and the count will be stored.
func (l *Log) ChargeRefusal(payer Payer, record *api.Record) bool {
	l.shorten(record)
	size := sizeOf(*record)
	if record.Code == policy.RunEnded { // the token is known for ever, and its tries tell nothing new
		size = max(size, refusalBytes/4)
		payer = Payer(record.Run) // at that price, an ended child would use up the share of the live ones
	}
	if l.refusals.Spend(payer, size) == nil {
		return true
	}
	l.count(record)
	return false
}

// What the record of a refusal keeps.
const (
	maxRefs      = 20
	maxCommits   = 100
	maxNameBytes = 256
	maxTextBytes = 2048
)

// shorten changes none of the slices that the record came with.
func (l *Log) shorten(record *api.Record) {
	record.Reason = l.cut(record.Reason, maxTextBytes)
	if more := len(record.Refs) - maxRefs; more > 0 {
		record.Reason += fmt.Sprintf(" (%d more refs are not listed)", more)
	}
	if more := len(record.Commits) - maxCommits; more > 0 {
		record.Reason += fmt.Sprintf(" (the last %d commits are listed)", maxCommits)
		record.Commits = record.Commits[more:]
	}
	record.Refs = first(record.Refs, maxRefs)
	for i, update := range record.Refs {
		record.Refs[i].Ref = policy.Ref(l.cut(string(update.Ref), maxNameBytes))
	}
	record.Carried = first(record.Carried, maxCommits)
	record.Findings = KeepFindings(record.Findings, maxCommits)
	for i, finding := range record.Findings {
		record.Findings[i].Pair = l.cutPair(finding.Pair)
	}
	record.OtherAuthors = first(record.OtherAuthors, maxCommits)
	for i, authored := range record.OtherAuthors {
		record.OtherAuthors[i].Pair = l.cutPair(authored.Pair)
	}
}

func (l *Log) cutPair(p policy.Pair) policy.Pair {
	return policy.Pair{Name: l.cut(p.Name, maxNameBytes), Email: l.cut(p.Email, maxNameBytes)}
}

func first[T any](items []T, n int) []T { return slices.Clone(items[:min(len(items), n)]) }

// cut redacts first, since half of a secret would no longer be found.
func (l *Log) cut(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	text = l.redact(text)
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "") + "..."
}

func (l *Log) count(refusal *api.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallies[refusal.Run]
	if t == nil {
		t = &tally{counts: map[policy.Code]int{}, interval: firstSummary}
		t.summary = api.Record{
			Kind:      api.KindRun,
			Action:    "refusals-counted",
			Code:      CountedCode,
			Run:       refusal.Run,
			Requester: refusal.Requester,
			Repo:      refusal.Repo,
			RepoID:    refusal.RepoID,
			Branch:    refusal.Branch,
		}
		t.timer = time.AfterFunc(t.interval, func() { l.onTimer(t) })
		l.tallies[refusal.Run] = t
	}
	t.counts[refusal.Code]++
}

func (l *Log) onTimer(t *tally) {
	l.mu.Lock()
	if len(t.counts) == 0 {
		delete(l.tallies, t.summary.Run)
		l.mu.Unlock()
		return
	}
	t.interval = min(2*t.interval, maxSummaryInterval)
	t.timer.Reset(t.interval)
	l.mu.Unlock()
	l.summarize(t)
}

// summarize stores the counts. If it cannot, they are kept for the next summary.
func (l *Log) summarize(t *tally) {
	l.mu.Lock()
	counts := t.counts
	t.counts = map[policy.Code]int{}
	l.mu.Unlock()
	if len(counts) == 0 {
		return
	}
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[code], code))
	}
	record := t.summary
	record.Reason = "refused past the run's share of the log: " + strings.Join(parts, ", ")
	if l.store(record) == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for code, count := range counts {
		t.counts[code] += count
	}
}

// Close stores what has been counted.
func (l *Log) Close() {
	l.mu.Lock()
	tallies := slices.Collect(maps.Values(l.tallies))
	l.mu.Unlock()
	for _, t := range tallies {
		t.timer.Stop()
		l.summarize(t)
	}
}
