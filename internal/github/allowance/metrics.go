package allowance

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var resources = []Resource{REST, GraphQL, Search, App}

// result is how a call ended, as far as the allowance goes.
type result int

const (
	counted   result = iota
	unchanged        // and so free
	limited          // GitHub turned it away
	refused          // the door did not send it
)

var resultNames = []string{counted: "counted", unchanged: "unchanged", limited: "limited", refused: "refused"}

type metrics struct {
	calls     *prometheus.CounterVec
	waited    *prometheus.CounterVec
	limit     prometheus.Gauge
	remaining prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	m := metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gitdoor_github_calls_total",
			Help: "Calls to GitHub's API, or in GraphQL their points, by who made them and what they cost.",
		}, []string{"spender", "resource", "result"}),
		waited: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gitdoor_github_wait_seconds_total",
			Help: "Time that calls to GitHub's API have waited for their share or their turn.",
		}, []string{"spender"}),
		limit: factory.NewGauge(prometheus.GaugeOpts{
			Name: "gitdoor_github_rate_limit",
			Help: "REST calls allowed in an hour, as GitHub last said; 0 before it has.",
		}),
		remaining: factory.NewGauge(prometheus.GaugeOpts{
			Name: "gitdoor_github_rate_limit_remaining",
			Help: "REST calls left in the hour, as GitHub last said.",
		}),
	}
	for _, spender := range []Spender{Git, Bot, GH} {
		m.waited.WithLabelValues(string(spender))
		for _, resource := range resources {
			for _, name := range resultNames {
				m.calls.WithLabelValues(string(spender), string(resource), name)
			}
		}
	}
	return m
}

func (m metrics) count(c call, r result) {
	m.calls.WithLabelValues(string(c.spender), string(c.resource), resultNames[r]).Add(float64(c.cost))
}

func (m metrics) timeWait(c call) (end func()) {
	start := time.Now()
	return func() { m.waited.WithLabelValues(string(c.spender)).Add(time.Since(start).Seconds()) }
}

func (m metrics) noteHour(resource Resource, heard report) {
	if resource == REST && heard.limit > 0 {
		m.limit.Set(float64(heard.limit))
		m.remaining.Set(float64(heard.remaining))
	}
}
