// Package secrets finds tokens and keys in what the door would send to GitHub for a run.
//
// Start at [Scanner.Guard], through which every request to GitHub goes. A route that can say more about
// a finding scans first: [Scanner.Begin] for commits, [Scanner.NewUpload] for LFS, and [Scanner.CheckText].
// [Scanner.Redact] keeps secrets out of the audit log and the door's log.
//
// The rules are betterleaks' precise ones (catalog.go), and the door's own tokens and keys (own.go).
// find.go has the steps of a search. Nothing is ever sent to a service to see if it works, and no
// value leaves this package: callers get a rule's name, an id and a place.
package secrets

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Scanner is a door's secret scanner. It is safe for concurrent use.
type Scanner struct {
	config     *config.Source
	idKey      []byte
	own        knownValues // those that no reload changes
	finders    atomic.Pointer[finders]
	largeFiles largeFiles
	metrics    metrics
}

// finders are made from one snapshot of the config.
type finders struct {
	config   *config.Config
	own, all *finder
}

var keySettings = []string{"github.private_key_file", "signing.key_file"}

// New returns a scanner that also knows the keys in these PEM files, in the order of keySettings.
// The ids of findings are made with the App's, and are thus the same on all doors and after a restart.
func New(cfg *config.Source, registry prometheus.Registerer, keyFiles ...string) (*Scanner, error) {
	s := &Scanner{
		config:     cfg,
		own:        knownValues{rules: []*rule{runToken}},
		largeFiles: largeFiles{quota.NewLargeScans(), semaphore.NewWeighted(maxLargeScans)},
		metrics:    newMetrics(registry),
	}
	for i, path := range keyFiles {
		file, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keySettings[i], err)
		}
		if i == 0 {
			s.idKey = []byte("gitdoor secret ids " + withoutBlanks(string(file)))
		}
		s.own.rules = append(s.own.rules, keyFileRules(file)...)
		if block, _ := pem.Decode(file); block != nil { // the door refuses any other file when it loads the key
			s.own.addKey(block.Bytes)
		}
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
	own := configRules(cfg)
	made := &finders{config: cfg, own: s.own.finder(own...), all: s.own.finder(slices.Concat(own, catalog.rules)...)}
	made.all.detector = catalog.detector
	s.finders.Store(made)
	return made, nil
}

func (f *finders) forMode(mode policy.SecretMode) *finder {
	if mode == policy.IgnoreSecrets {
		return f.own
	}
	return f.all
}

// idOf gives a key the same id however it is encoded, wrapped or indented.
func (s *Scanner) idOf(m match) policy.SecretID {
	const idBytes = 10
	mac := hmac.New(sha256.New, s.idKey)
	mac.Write([]byte(withoutBlanks(m.value)))
	return policy.SecretID("sec_" + strings.ToLower(base32.StdEncoding.EncodeToString(mac.Sum(nil)[:idBytes])))
}

func withoutBlanks(text string) string { return strings.Join(strings.Fields(text), "") }

var errTimeout = errors.New("the scan timed out")

// Limit calls scan with the time that a scan may take, and charges that to the run whose request
// this is. If the time runs out it returns a refusal, since what was not scanned may hold anything.
func (s *Scanner) Limit(ctx context.Context, scan func(context.Context) error) error {
	// The rules are loaded first, so that the first scan does not pay for them.
	if _, err := s.findersFor(ctx); err != nil {
		return err
	}
	stopCharging, err := quota.UseCPU(ctx)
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
			"only the door's operator can raise the limit"},
	}
}
