// Package metrics defines everything at /metrics. Labels come from closed sets,
// and every series exists from the start: no person, ref or run is ever a label.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Stage is a timed part of a push.
type Stage string

// The stages, in order.
const (
	Advertise Stage = "advertise"
	Queue     Stage = "queue"
	Resolve   Stage = "resolve"
	Judge     Stage = "judge"
	Store     Stage = "store"
	Forward   Stage = "forward"
)

// Result is how an operation ended. Each counter lists the ones it takes.
type Result string

// The results.
const (
	OK        Result = "ok"
	Failed    Result = "failed"
	Refused   Result = "refused"
	Clean     Result = "clean"
	Rewritten Result = "rewritten"
	DryRun    Result = "dry-run"
	Opened    Result = "opened"
	Edited    Result = "edited"
	Cached    Result = "cached"
	Computed  Result = "computed"
	Prepared  Result = "prepared"
	Passed    Result = "passed-through"
	Corrupt   Result = "corrupt"
	Evicted   Result = "evicted"
)

// ResultOf returns success if err is nil, Refused for a decided "no", and else Failed.
func ResultOf(success Result, err error) Result {
	switch {
	case err == nil:
		return success
	case api.CodeOf(err) == policy.Unavailable:
		return Failed
	}
	return Refused
}

// Operation is what a sandbox asked git to do.
type Operation string

// The operations. A clone is a fetch.
const (
	PushOperation  Operation = "push"
	FetchOperation Operation = "fetch"
)

// Counter counts by one label.
type Counter[L ~string] struct{ vec *prometheus.CounterVec }

// Inc counts one.
func (c Counter[L]) Inc(label L) { c.vec.WithLabelValues(string(label)).Inc() }

// Metrics is one door's metrics.
type Metrics struct {
	Registry *prometheus.Registry

	Outcomes       Counter[api.Outcome]
	Runs           Counter[Result]
	Rewrites       Counter[Result]
	PullRequests   Counter[Result]
	Fetches        Counter[Result]
	Unavailable    Counter[Operation]
	AuditWrites    Counter[Result]
	MirrorDiscards Counter[Result]
	LFSTransfers   Counter[api.Access]

	PackBytes     prometheus.Observer
	MirrorRefresh prometheus.Observer
	MirrorRepack  prometheus.Observer

	PushesInFlight       prometheus.Gauge
	Mirrors              prometheus.Gauge
	MirrorBytes          prometheus.Gauge
	CacheBytes           prometheus.Gauge
	UnknownOutcomes      prometheus.Gauge
	Unrewritten          prometheus.Gauge
	UnrewrittenOldestAge prometheus.Gauge
	Escaped              prometheus.Gauge
	CertificateExpiry    *prometheus.GaugeVec // by listener

	pushes  *prometheus.CounterVec
	foreign *prometheus.CounterVec
	stages  *prometheus.HistogramVec
}

// New returns metrics in a registry of their own.
func New() *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(collectors.NewGoCollector())
	m.Registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("gitdoor_", m.Registry))
	m.addCounters(factory)
	m.addHistograms(factory)
	m.addGauges(factory)
	return m
}

func (m *Metrics) addCounters(f promauto.Factory) {
	m.Outcomes = counter(f, "upstream_writes_total",
		"Pushes and rewrites that had a stored verdict, by what upstream did.",
		"outcome", api.Applied, api.UpstreamRefused, api.NotForwarded, api.Unknown)
	m.Runs = counter(f, "run_creations_total", "Requests to create a run.",
		"result", OK, Refused, Failed)
	m.Rewrites = counter(f, "rewrites_total", "Rewrites, those of pull requests included.",
		"result", Clean, Rewritten, DryRun, Refused, Failed)
	m.PullRequests = counter(f, "pull_requests_total", "Requests to open or edit a pull request.",
		"result", Opened, Edited, Refused, Failed)
	m.Unavailable = counter(f, "unavailable_total", "Pushes and fetches that were told to try again.",
		"operation", PushOperation, FetchOperation)
	m.Fetches = counter(f, "fetches_total", "Requests for objects, by where the answer came from.",
		"result", Cached, Computed, Prepared, Passed)
	m.AuditWrites = counter(f, "audit_writes_total", "Writes to the audit log.",
		"result", OK, Failed)
	m.MirrorDiscards = counter(f, "mirror_discards_total", "Mirrors thrown away.",
		"reason", Corrupt, Evicted)
	m.LFSTransfers = counter(f, "lfs_transfers_total", "LFS objects read or written through the door.",
		"access", api.Read, api.Write)

	m.pushes = f.NewCounterVec(
		prometheus.CounterOpts{Name: "pushes_total", Help: "Pushes, by verdict."},
		[]string{"verdict", "code"})
	m.foreign = f.NewCounterVec(
		prometheus.CounterOpts{
			Name: "foreign_identities_total",
			Help: "Foreign identities found in commits, by what the door did.",
		},
		[]string{"field", "action"})
	m.pushes.WithLabelValues(string(policy.Accepted), "")
	m.pushes.WithLabelValues(string(policy.Observed), string(policy.SecretFound))
	for _, code := range policy.PushCodes() {
		m.pushes.WithLabelValues(string(policy.Refused), string(code))
	}
	for _, field := range policy.Fields() {
		m.pushes.WithLabelValues(string(policy.Recorded), string(field.Code()))
		m.pushes.WithLabelValues(string(policy.Observed), string(field.Code()))
		for _, action := range []Action{RejectedIdentity, RecordedIdentity, ObservedIdentity, RewrittenIdentity} {
			m.foreign.WithLabelValues(string(field), string(action))
		}
	}
}

func (m *Metrics) addHistograms(f promauto.Factory) {
	histogram := func(name, help string, buckets []float64) prometheus.Observer {
		return f.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	bytes := prometheus.ExponentialBuckets(256, 4, 13)
	seconds := prometheus.ExponentialBuckets(0.0005, 3, 13)
	m.PackBytes = histogram("pack_bytes", "Sizes of the packs that were resolved.", bytes)
	m.MirrorRefresh = histogram("mirror_refresh_seconds", "Time to fetch from upstream into a mirror.", seconds)
	m.MirrorRepack = histogram("mirror_repack_seconds", "Time to repack a mirror.", seconds)
	m.stages = f.NewHistogramVec(
		prometheus.HistogramOpts{Name: "push_stage_seconds", Help: "Time in each stage of a push.", Buckets: seconds},
		[]string{"stage"})
	for _, stage := range []Stage{Advertise, Queue, Resolve, Judge, Store, Forward} {
		m.stages.WithLabelValues(string(stage))
	}
}

func (m *Metrics) addGauges(f promauto.Factory) {
	gauge := func(name, help string) prometheus.Gauge {
		return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m.PushesInFlight = gauge("pushes_in_flight", "Pushes being served or queued.")
	m.Mirrors = gauge("mirrors", "Mirrors on disk.")
	m.MirrorBytes = gauge("mirror_bytes", "Disk that the mirrors' packs take.")
	m.CacheBytes = gauge("cache_bytes", "Disk that cached fetch answers take.")
	m.UnknownOutcomes = gauge("unknown_outcomes", "Writes upstream whose outcome the door could not settle yet.")
	m.Unrewritten = gauge("unrewritten_runs", "Runs whose branch holds recorded identities.")
	m.UnrewrittenOldestAge = gauge("unrewritten_oldest_age_seconds", "How long the oldest of those has held them.")
	m.Escaped = gauge("escaped_commits", "Recorded commits that a person merged elsewhere, and nobody has acknowledged.")
	m.CertificateExpiry = f.NewGaugeVec(prometheus.GaugeOpts{
		Name: "certificate_expiry_timestamp_seconds",
		Help: "When a listener's certificate expires, in Unix time.",
	}, []string{"listener"})
}

// CountFreezes has each scrape ask how many freezes are in force.
func (m *Metrics) CountFreezes(count func() float64) {
	options := prometheus.GaugeOpts{Name: "gitdoor_freezes", Help: "Freezes in force."}
	m.Registry.MustRegister(prometheus.NewGaugeFunc(options, count))
}

func counter[L ~string](f promauto.Factory, name, help, label string, values ...L) Counter[L] {
	vec := f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(string(value))
	}
	return Counter[L]{vec}
}

// Action is what the door did about a foreign identity.
type Action string

// The actions.
const (
	RejectedIdentity  Action = "rejected"
	RecordedIdentity  Action = "recorded"
	ObservedIdentity  Action = "observed"
	RewrittenIdentity Action = "rewritten"
)

// PushPastShare counts a push whose run has used up a share. That is no outage, so it is not in Unavailable.
func (m *Metrics) PushPastShare() {
	m.pushes.WithLabelValues(string(policy.Refused), string(policy.Unavailable)).Inc()
}

// Push counts a push and its findings.
func (m *Metrics) Push(record api.Record) {
	m.pushes.WithLabelValues(string(record.Verdict), string(record.Code)).Inc()
	if record.Code == policy.Unavailable {
		m.Unavailable.Inc(PushOperation)
	}
	action := RejectedIdentity
	if record.Verdict == policy.Recorded {
		action = RecordedIdentity
	}
	m.Foreign(action, record.Findings)
}

// Foreign counts findings.
func (m *Metrics) Foreign(action Action, findings []policy.Finding) {
	for _, f := range findings {
		done := action
		if f.Observed {
			done = ObservedIdentity
		}
		m.foreign.WithLabelValues(string(f.Field), string(done)).Inc()
	}
}

// Time starts a stage, and returns the function that ends it.
func (m *Metrics) Time(stage Stage) func() {
	start := time.Now()
	return func() { m.stages.WithLabelValues(string(stage)).Observe(time.Since(start).Seconds()) }
}
