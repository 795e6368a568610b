package door

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

// Reload reads the config file again. A bad file changes nothing, and the log says why.
// Requests that are under way finish on the config that they began with.
func (d *Door) Reload(ctx context.Context, path string) {
	needRestart, err := d.reload(ctx, path)
	if err != nil {
		d.log.Error("the config was not reloaded, and nothing has changed", "error", err)
		return
	}
	if len(needRestart) > 0 {
		d.log.Warn("some changes wait for a restart", "keys", needRestart)
	}
	d.log.Info("the config was reloaded")
}

func (d *Door) reload(ctx context.Context, path string) (needRestart []string, err error) {
	s := &d.services
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	next, needRestart := s.config.For(ctx).Reloaded(*file)
	certificates, err := loadCertificates(next)
	if err != nil {
		return nil, err
	}
	if err := s.webhooks.Register(ctx, next.Webhooks); err != nil {
		return nil, err
	}
	// This is all or nothing, and only the database can fail after it.
	if err := s.bindings.Sync(ctx, next.Bindings); err != nil {
		return nil, err
	}
	if err := s.auditSettings(ctx, "reloaded", next.Settings); err != nil {
		return nil, fmt.Errorf("only its bindings are in force: %w", err)
	}
	s.config.Set(next)
	s.pushes.SizeQueue(next.Limits)
	s.app.Allowance().SetShare(next.Limits.APICallsPerHour)
	d.useCertificates(certificates)
	_, _ = s.repos.Policy(ctx, policy.Repo{}) // or else the next request looks new overrides up
	return needRestart, nil
}

// certificates has an entry for each listener that serves HTTPS.
type certificates map[listenerName]*tls.Certificate

func loadCertificates(cfg *config.Config) (certificates, error) {
	loaded := certificates{}
	for name, files := range map[listenerName]config.TLS{listenKey: cfg.TLS, adminListenKey: cfg.AdminTLS} {
		if !files.Enabled() {
			continue
		}
		certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("%s: its certificate: %w", name, err)
		}
		loaded[name] = &certificate
	}
	return loaded, nil
}

func (d *Door) useCertificates(loaded certificates) {
	d.certificates.Store(&loaded)
	for name, certificate := range loaded {
		expiry := certificate.Leaf.NotAfter.Unix()
		d.services.metrics.CertificateExpiry.WithLabelValues(string(name)).Set(float64(expiry))
	}
}
