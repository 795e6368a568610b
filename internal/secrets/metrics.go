package secrets

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
)

type metrics struct {
	rejected, observed, unscanned, timeouts prometheus.Counter
	seconds                                 prometheus.Observer
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	found := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "gitdoor_secrets_total",
		Help: "Secrets found in pushes and in text for GitHub's API, by what the door did.",
	}, []string{"action"})
	return metrics{
		rejected: found.WithLabelValues("rejected"),
		observed: found.WithLabelValues("observed"),
		unscanned: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitdoor_unscanned_files_total",
			Help: "Pushed files that the secret scan could not see into: too large, binary, or in LFS.",
		}),
		timeouts: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitdoor_scan_timeouts_total",
			Help: "Secret scans that ran out of time, and so refused.",
		}),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "gitdoor_scan_seconds",
			Help:    "Time to look through a push or a text.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 12),
		}),
	}
}

// Count adds what a scan found to the metrics. A dry run's scan is not counted.
func (s *Scanner) Count(content api.Content) {
	for _, finding := range content.Secrets {
		if finding.Observed {
			s.metrics.observed.Inc()
		} else {
			s.metrics.rejected.Inc()
		}
	}
	s.metrics.unscanned.Add(float64(content.UnscannedCount))
}
