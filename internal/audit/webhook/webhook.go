// Package webhook sends the audit log to the receivers in the config, in order and at least once. Start at
// [Sender.Run]. It only reads what has been stored, so no request waits for it. It may use the config and the store.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	lookEvery   = 500 * time.Millisecond
	maxPause    = time.Minute // after failures, which begin with lookEvery
	sendTimeout = 15 * time.Second
	// outcomeWait is how long a write's record is held back, so that it can say what came of the write.
	outcomeWait = 10 * time.Second
)

// Sender is one door's. The doors of a store take turns by a lock.
type Sender struct {
	config  *config.Source
	store   *store.Store
	log     *slog.Logger
	client  *http.Client
	backlog *prometheus.GaugeVec
	age     *prometheus.GaugeVec
}

// New returns a sender, and registers its metrics.
func New(cfg *config.Source, s *store.Store, registry prometheus.Registerer, log *slog.Logger) *Sender {
	gauge := func(name, help string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"webhook"})
	}
	followNone := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Sender{
		config: cfg, store: s, log: log,
		client:  &http.Client{Timeout: sendTimeout, CheckRedirect: followNone},
		backlog: gauge("gitdoor_webhook_backlog", "Entries of the audit log that a receiver is behind."),
		age:     gauge("gitdoor_webhook_backlog_age_seconds", "How long the oldest of those has waited."),
	}
}

// Register starts each new receiver at the log's end. Call it before the config that has them is in force.
func (s *Sender) Register(ctx context.Context, hooks []config.Webhook) error {
	return s.store.SetWebhooks(ctx, lists.Map(hooks, func(hook config.Webhook) string { return string(hook.Name) })...)
}

// Run serves each receiver by itself, so that a dead one holds up no other, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	var served sync.Map
	for ; ctx.Err() == nil; sleep(ctx, lookEvery) {
		for _, hook := range s.config.For(ctx).Webhooks {
			if _, isServed := served.LoadOrStore(hook.Name, true); !isServed {
				group.Go(func() {
					defer served.Delete(hook.Name)
					s.serve(ctx, hook.Name)
				})
			}
		}
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// serve ends when the config no longer has the receiver.
func (s *Sender) serve(ctx context.Context, name config.WebhookName) {
	defer s.backlog.DeleteLabelValues(string(name))
	defer s.age.DeleteLabelValues(string(name))
	for pause := lookEvery; ctx.Err() == nil; sleep(ctx, pause) {
		hooks := s.config.For(ctx).Webhooks
		i := slices.IndexFunc(hooks, func(hook config.Webhook) bool { return hook.Name == name })
		if i < 0 {
			return
		}
		hasMore, err := s.sendPage(ctx, hooks[i])
		switch {
		case err != nil && ctx.Err() == nil:
			pause = min(max(2*pause, lookEvery), maxPause)
			s.log.Warn("could not send a webhook", "webhook", name, "error", err, "next_try_in", pause.String())
		case hasMore:
			pause = 0
		default:
			pause = lookEvery
		}
	}
}

// unsent returns the next records, and sets the gauges by them.
func (s *Sender) unsent(ctx context.Context, name config.WebhookName) (api.AuditPage, error) {
	place, err := s.store.WebhookPlace(ctx, string(name))
	if err != nil {
		return api.AuditPage{}, err
	}
	page, err := s.store.Audit(ctx, api.AuditFilter{After: &place, Limit: 100})
	if err != nil {
		return page, err
	}
	if len(page.Records) == 0 {
		s.backlog.WithLabelValues(string(name)).Set(0)
		s.age.WithLabelValues(string(name)).Set(0)
		return page, nil
	}
	head, err := s.store.Head(ctx)
	s.backlog.WithLabelValues(string(name)).Set(float64(head.Seq - page.Records[0].Seq + 1))
	s.age.WithLabelValues(string(name)).Set(time.Since(page.Records[0].Time).Seconds())
	return page, err
}

func (s *Sender) sendPage(ctx context.Context, hook config.Webhook) (hasMore bool, err error) {
	page, err := s.unsent(ctx, hook.Name)
	if err != nil || len(page.Records) == 0 {
		return false, err
	}
	held, unlock, err := s.store.LockWithin(ctx, lookEvery, 0, policy.Branch("webhook "+hook.Name))
	if errors.Is(err, store.ErrBusy) {
		return false, nil // another door is sending
	}
	if err != nil {
		return false, err
	}
	defer unlock()
	page, err = s.unsent(held, hook.Name)
	if err != nil {
		return false, err
	}
	for i, record := range page.Records {
		includes := func(wanted api.EventType) bool { return wanted.Includes(record.EventType()) }
		isWanted := hook.Events == nil || slices.ContainsFunc(hook.Events, includes)
		if isWanted && record.Outcome == api.Unknown && time.Since(record.Time) < outcomeWait {
			return false, nil
		}
		if isWanted {
			if err := s.send(held, hook, record); err != nil {
				return false, err
			}
		}
		if isWanted || i == len(page.Records)-1 {
			if err := s.store.AdvanceWebhook(context.WithoutCancel(ctx), string(hook.Name), record.Seq); err != nil {
				return false, err
			}
		}
	}
	return page.NextCursor != "", nil
}

func (s *Sender) send(ctx context.Context, hook config.Webhook, record api.Record) error {
	body, err := json.Marshal(api.Webhook{Type: record.EventType(), Timestamp: record.Time, Data: record})
	if err != nil {
		return err
	}
	signer, err := standardwebhooks.NewWebhook(hook.Secret.Reveal())
	if err != nil {
		return err
	}
	id := fmt.Sprintf("rec_%d_%d", record.Seq, record.Time.UnixMicro()) // a restored log gives a number out again
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL.Reveal(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its url is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := s.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // the URL may hold a token
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}
