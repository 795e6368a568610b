// Package authlog counts and logs who is turned away, and which keys are in use. Start at [New].
//
// Anyone who reaches a listener can fail to authenticate, so failures never go into the
// audit chain, and their lines in the door's log have a bound.
package authlog

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
)

// Listener is a listener's key in the config.
type Listener string

// The listeners that take credentials.
const (
	Git   Listener = "listen"
	Admin Listener = "admin_listen"
)

// Failure is one way of being turned away.
type Failure struct {
	listener Listener
	reason   string
}

// The failures of a run's token. A request with no credential is none: git and browsers ask that way first.
var (
	UnknownToken = Failure{Git, "unknown"}
	RevokedToken = Failure{Git, "revoked"}
	ExpiredToken = Failure{Git, "expired"}
)

// HasCredential reports whether a request tried to authenticate, in whatever form.
func HasCredential(r *http.Request) bool { return r.Header.Get("Authorization") != "" }

// Cause is why an API key, an ID token or a job's token is turned away.
type Cause string

// The causes.
const (
	Unknown        Cause = "unknown"
	Forbidden      Cause = "forbidden"
	Expired        Cause = "expired"
	WrongIssuer    Cause = "issuer"
	WrongAudience  Cause = "audience"
	WrongAlgorithm Cause = "algorithm"
	WrongSignature Cause = "signature"
	WrongClaims    Cause = "claims"
	Replayed       Cause = "replayed"
	IssuerDown     Cause = "issuer-down"
)

// On returns the failure that the cause is on a listener.
func (c Cause) On(listener Listener) Failure { return Failure{listener, string(c)} }

func allFailures() []Failure {
	all := []Failure{RevokedToken, Replayed.On(Git)}
	for _, cause := range []Cause{
		Unknown, Forbidden, Expired, WrongIssuer, WrongAudience, WrongAlgorithm, WrongSignature, WrongClaims, IssuerDown,
	} {
		all = append(all, cause.On(Git), cause.On(Admin))
	}
	return all
}

// Log is safe for concurrent use.
type Log struct {
	counter *prometheus.CounterVec
	// Each failure has its own bound, so that a flood of guesses cannot hide a revoked token.
	failures map[Failure]*throttle
	uses     *throttle
}

// New returns a Log that writes to a logger from audit.LogCallers.
func New(log *slog.Logger, registry prometheus.Registerer) *Log {
	const (
		failingCallersPerMinute = 10
		keyCallersPerHour       = 1000
	)
	l := &Log{
		counter: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "gitdoor_auth_failures_total",
			Help: "Requests whose key or token was turned away.",
		}, []string{"listener", "reason"}),
		failures: map[Failure]*throttle{},
		uses:     newThrottle(log, slog.LevelInfo, "a key was used", time.Hour, keyCallersPerHour),
	}
	for _, f := range allFailures() {
		l.counter.WithLabelValues(string(f.listener), f.reason)
		labelled := log.With("listener", f.listener, "reason", f.reason)
		l.failures[f] = newThrottle(labelled, slog.LevelWarn, "authentication failed", time.Minute, failingCallersPerMinute)
	}
	return l
}

// Failed notes that the request of ctx was turned away. The run is that of its token, if it has one.
func (l *Log) Failed(ctx context.Context, f Failure, run api.RunID) {
	l.counter.WithLabelValues(string(f.listener), f.reason).Inc()
	l.failures[f].note(ctx, run)
}

// KeyUsed notes a request with a known API key. One that only reads leaves no other trace.
func (l *Log) KeyUsed(ctx context.Context) { l.uses.note(ctx, "") }

// Close logs what has only been counted so far.
func (l *Log) Close() {
	for _, t := range l.failures {
		t.endPeriod()
	}
	l.uses.endPeriod()
}
