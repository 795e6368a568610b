// Package allowance spends GitHub's API allowance, which all the runs of an installation have in common.
// Start at [Allowance.Transport], through which every call of the API goes. It
//
//   - asks conditionally, so that an unchanged answer is free (answers.go),
//   - takes any other answer from the share of the run that asked (share.go),
//   - lets git go first, then the bot, then gh, all within GitHub's limits (rank.go and meter.go),
//   - and obeys a limit that GitHub reports, for that kind of call alone (rejection.go).
//
// It may use quota, and knows nothing of tokens or of what a call is about.
package allowance

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
)

// Resource is one of the limits by which GitHub counts calls.
type Resource string

// The resources, in GitHub's words but for the last.
const (
	REST    Resource = "core"
	GraphQL Resource = "graphql"
	Search  Resource = "search"
	App     Resource = "app" // calls with the App's own key, which no installation pays for
)

// Route is how GitHub counts a transport's requests.
type Route struct {
	Installation int64 // zero for App
	Resource     Resource
	Scope        string // what the credential may read; answers are kept apart by it
	Points       int    // of a GraphQL query; zero is one
	Mutation     bool   // of GraphQL; in REST the method says what writes
}

// LimitError says that GitHub's limit leaves no room for a call before Until. GitHub has not done it.
type LimitError struct{ Until time.Time }

func (e *LimitError) Error() string {
	return "GitHub's rate limit is reached until " + e.Until.UTC().Format(time.RFC3339)
}

// notSentError marks why a request got no turn.
type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

// HeldBack reports whether a request failed for want of a turn, here or at GitHub. Then it has had no effect.
func HeldBack(err error) bool {
	_, notSent := errors.AsType[notSentError](err)
	_, limited := errors.AsType[*LimitError](err)
	return notSent || limited
}

// Allowance is one door's account of what the App's installations may still ask. It is safe for concurrent use.
type Allowance struct {
	log     *slog.Logger
	metrics metrics
	shares  shares
	// gh has answers of its own, so that it cannot push out those that make the door's calls free.
	ownAnswers *answers
	ghAnswers  *answers

	mu     sync.Mutex
	meters map[int64]*meter // by installation
}

// New returns an allowance of which nothing is known yet. The registry may be nil.
func New(registry prometheus.Registerer, log *slog.Logger) *Allowance {
	return &Allowance{
		log:        log,
		metrics:    newMetrics(registry),
		shares:     newShares(),
		ownAnswers: newAnswers(16 * humanize.MiByte),
		ghAnswers:  newAnswers(32 * humanize.MiByte),
		meters:     map[int64]*meter{},
	}
}

// Transport returns next, within the allowance. A request may wait for its turn, so next is the place
// for a timeout. One that gets no turn fails with a *LimitError, or a *quota.Error if its run is to blame.
func (a *Allowance) Transport(route Route, next http.RoundTripper) http.RoundTripper {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.meters[route.Installation] == nil {
		a.meters[route.Installation] = newMeter()
	}
	return &transport{Allowance: a, route: route, meter: a.meters[route.Installation], next: next}
}

type transport struct {
	*Allowance
	route Route
	meter *meter
	next  http.RoundTripper
}

// call is one request, as the allowance sees it.
type call struct {
	Payer
	resource   Resource
	cost       int
	writes     bool
	likelyFree bool // its answer was unchanged the last time
	began      time.Time
}

// maxTries bounds how often a request is sent that GitHub turns away with a short pause.
const maxTries = 3

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	c := call{
		Payer:    PayerOf(request.Context()),
		resource: t.route.Resource,
		cost:     max(1, t.route.Points),
		writes:   t.route.Mutation,
		began:    time.Now(),
	}
	if c.resource == REST {
		c.writes = request.Method != http.MethodGet
	}
	answers := t.ownAnswers
	if c.spender == GH {
		answers = t.ghAnswers
	}
	key := keyOf(t.route, request)
	kept := answers.get(key)
	c.likelyFree = kept != nil && kept.unchanged.Load()

	response, err := t.sendInTurn(c, request, kept)
	if err != nil {
		return nil, err
	}
	if kept != nil && response.StatusCode == http.StatusNotModified {
		return kept.inPlaceOf(response), nil
	}
	if err := answers.keep(key, request, response); err != nil {
		return nil, err
	}
	return response, nil
}

// sendInTurn returns any answer but GitHub's rejection by a limit.
func (t *transport) sendInTurn(c call, request *http.Request, kept *answer) (*http.Response, error) {
	for try := 1; ; try++ {
		outgoing, err := conditional(request, kept)
		if err != nil {
			return nil, err
		}
		turn, err := t.await(request.Context(), c)
		if err != nil {
			t.metrics.count(c, refused)
			return nil, notSentError{err}
		}
		response, err := t.next.RoundTrip(outgoing)
		var heard report
		if err == nil {
			heard, err = readReport(c, response)
		}
		t.settle(request.Context(), turn, heard)
		switch {
		case err != nil:
			return nil, err
		case heard.result != limited:
			return response, nil
		}
		response.Body.Close()
		if try == maxTries {
			return nil, &LimitError{time.Now().Add(heard.pause)}
		}
	}
}

// await pays for a call from its run's share, and waits until the installation has room for it.
func (t *transport) await(ctx context.Context, c call) (*turn, error) {
	ctx, stop := whileWanted(ctx)
	defer stop()
	defer t.metrics.timeWait(c)()
	if err := t.shares.take(ctx, c); err != nil {
		return nil, err
	}
	turn, err := t.meter.await(ctx, c)
	if err != nil {
		t.shares.refund(c)
		return nil, err
	}
	return turn, nil
}

// settle ends a turn. With no answer the call counts, since GitHub may have got it.
func (t *transport) settle(ctx context.Context, turn *turn, heard report) {
	if heard.result != counted {
		t.shares.refund(turn.call)
	}
	t.metrics.count(turn.call, heard.result)
	t.metrics.noteHour(turn.resource, heard)
	if becameHeavy := t.meter.settle(turn, heard); becameHeavy {
		t.log.InfoContext(ctx, "a run has spent much of GitHub's allowance, and now goes after the others",
			"run", turn.run, "spender", turn.spender, "resource", turn.resource, "installation", t.route.Installation)
	}
}
