package secrets

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
)

type metrics struct {
	rejected, observed, allowed, reached prometheus.Counter
	unscanned, timeouts                  prometheus.Counter
	seconds                              prometheus.Observer
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	found := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "gitdoor_secrets_total",
		Help: "Secrets found in what runs would send to GitHub, by what the door did.",
	}, []string{"action"})
	return metrics{
		rejected: found.WithLabelValues("rejected"),
		observed: found.WithLabelValues("observed"),
		allowed:  found.WithLabelValues("allowed"),
		reached: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitdoor_push_protection_refusals_total",
			Help: "Pushes that the door forwarded, and in which GitHub's push protection found a secret.",
		}),
		unscanned: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitdoor_unscanned_files_total",
			Help: "Pushed binary files, of which only the plain text was scanned for secrets.",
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
	s.metrics.allowed.Add(float64(len(content.AllowedSecrets)))
	s.metrics.unscanned.Add(float64(content.UnscannedCount))
}

// CountReachedGitHub counts a push in which GitHub found a secret that the door had let through.
func (s *Scanner) CountReachedGitHub() { s.metrics.reached.Inc() }
