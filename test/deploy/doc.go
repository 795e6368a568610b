// Package deploy holds the tests that keep deploy/prometheus, deploy/grafana
// and docs/monitoring.md true to what a door serves at /metrics.
package deploy
