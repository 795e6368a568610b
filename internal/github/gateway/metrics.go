package gateway

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	m := metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gitdoor_api_requests_total",
			Help: "Sandboxes' calls to GitHub's API, by how they ended.",
		}, []string{"access", "result"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "gitdoor_api_request_seconds",
			Help:    "Time to answer a sandbox's call to GitHub's API.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 13),
		}, []string{"access"}),
	}
	for _, access := range []api.Access{api.Read, api.Write} {
		m.seconds.WithLabelValues(string(access))
		for _, result := range []string{"ok", "denied", "parked", "limited", "refused", "failed"} {
			m.requests.WithLabelValues(string(access), result)
		}
	}
	return m
}

func (m metrics) count(isWrite bool, err error, took time.Duration) {
	access := api.Read
	if isWrite {
		access = api.Write
	}
	m.requests.WithLabelValues(string(access), resultOf(err)).Inc()
	m.seconds.WithLabelValues(string(access)).Observe(took.Seconds())
}

func resultOf(err error) string {
	if err == nil {
		return "ok"
	}
	if quota.IsExceeded(err) || explain.RetryAfter(err) > 0 {
		return "limited"
	}
	switch api.CodeOf(asAPIError(err)) {
	case api.APIDenied, api.Forbidden:
		return "denied"
	case api.ApprovalRequired:
		return "parked"
	case policy.LimitExceeded:
		return "limited"
	case policy.Unavailable:
		return "failed"
	default:
		return "refused"
	}
}
