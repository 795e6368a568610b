// Package secrets finds tokens and keys in what a sandbox would send to GitHub.
// Start at [Scanner.Begin] for commits, and at [Scanner.CheckText] for anything else.
//
// The rules are betterleaks' precise ones (catalog.go), and the door's own tokens
// and keys (own.go). Nothing is ever sent to a service to see if it works, and no
// value leaves this package: callers get a rule's name and a place.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/policy"
)

// Scanner is a door's secret scanner. It is safe for concurrent use.
type Scanner struct {
	config     *config.Source
	fixedRules []*rule // the door's own that no reload changes
	finders    atomic.Pointer[finders]
	largeFiles *largeFiles
	metrics    metrics
}

// finders are made from one snapshot of the config.
type finders struct {
	config   *config.Config
	own, all *finder
}

// New returns a scanner that also knows the keys in these PEM files.
func New(cfg *config.Source, registry prometheus.Registerer, keyFiles ...string) (*Scanner, error) {
	s := &Scanner{
		config:     cfg,
		fixedRules: runTokenRules(),
		largeFiles: newLargeFiles(),
		metrics:    newMetrics(registry),
	}
	for _, path := range keyFiles {
		rules, err := keyFileRules(path)
		if err != nil {
			return nil, err
		}
		s.fixedRules = append(s.fixedRules, rules...)
	}
	return s, nil
}

func (s *Scanner) findersFor(ctx context.Context) (*finders, error) {
	cfg := s.config.For(ctx)
	if current := s.finders.Load(); current != nil && current.config == cfg {
		return current, nil
	}
	catalog, err := loadCatalog()
	if err != nil {
		return nil, fmt.Errorf("load the secret scanner's rules: %w", err)
	}
	own := slices.Concat(s.fixedRules, configRules(cfg))
	made := &finders{
		config: cfg,
		own:    &finder{index: newKeywordIndex(own)},
		all:    &finder{index: newKeywordIndex(slices.Concat(own, catalog.rules)), detector: catalog.detector},
	}
	s.finders.Store(made)
	return made, nil
}

func (f *finders) forMode(mode policy.SecretMode) *finder {
	if mode == policy.IgnoreSecrets {
		return f.own
	}
	return f.all
}

var errTimeout = errors.New("the scan timed out")

// Limit calls scan with the time that a scan may take, and charges that to the run whose request
// this is. If the time runs out it returns a refusal, since what was not scanned may hold anything.
func (s *Scanner) Limit(ctx context.Context, scan func(context.Context) error) error {
	// The rules are loaded first, so that the first scan does not pay for them.
	if _, err := s.findersFor(ctx); err != nil {
		return err
	}
	stopCharging, err := share.UseCPU(ctx)
	if err != nil {
		return err
	}
	defer stopCharging()
	timeout := s.config.For(ctx).Limits.ScanTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	started := time.Now()
	err = scan(ctx)
	s.metrics.seconds.Observe(time.Since(started).Seconds())
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(context.Cause(ctx), errTimeout) {
		return err
	}
	s.metrics.timeouts.Inc()
	return &policy.Refusal{
		Code:   policy.LimitExceeded,
		Reason: fmt.Sprintf("looking through this for secrets took longer than limits.scan_timeout (%s)", timeout),
		Hints: []string{"push fewer commits at once, or keep generated files out of git; " +
			"only the door's operator can raise the limit, or add to policy.secret_exempt_paths"},
	}
}

// CheckText scans one text that a run would send to GitHub, such as a comment. The
// findings are for the audit record. If they forbid sending it, or the scan ran out
// of time, the error is a *policy.Refusal.
func (s *Scanner) CheckText(ctx context.Context, mode policy.SecretMode, text string) ([]policy.SecretFinding, error) {
	scan, err := s.Begin(ctx, nil, config.Policy{Secrets: mode})
	if err != nil {
		return nil, err
	}
	err = s.Limit(ctx, func(ctx context.Context) error {
		texts, _ := readings([]byte(text))
		return scan.find(ctx, "", texts, func(m match) (policy.SecretFinding, bool, error) {
			return policy.SecretFinding{Place: policy.InText, Line: m.line}, true, nil
		})
	})
	if err != nil || len(scan.Findings) == 0 {
		return nil, err
	}
	s.Count(api.Content{Secrets: scan.Findings})
	why, refuses := policy.ExplainSecrets(scan.Findings)
	if !refuses {
		return scan.Findings, nil
	}
	why.Hints = []string{"send the text again without it"}
	return scan.Findings, why
}

// Redact returns a short text, such as a path or a name, with any secret in it replaced.
// It takes no notice of ctx's end, since a scan that timed out is audited too.
func (s *Scanner) Redact(ctx context.Context, text string) string {
	const maxBytes = 4 << 10
	text = text[:min(len(text), maxBytes)]
	finders, err := s.findersFor(ctx)
	if err != nil {
		return redacted
	}
	var values []string
	names := readingOf([]byte(separateNames(text)))
	err = finders.all.find(context.WithoutCancel(ctx), "", names, func(m match) (bool, error) {
		values = append(values, m.values...)
		return true, nil
	})
	if err != nil {
		return redacted
	}
	return redact(text, values)
}
