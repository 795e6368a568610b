package allowance

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// meter gives out one installation's turns. Calls wait in one queue, and each goes as soon as its rank has room.
type meter struct {
	mu       sync.Mutex
	hours    map[Resource]*hour
	points   map[Resource]*bucket
	writes   []*bucket
	paused   map[kind]time.Time
	underWay int
	queue    []*turn
	timer    *time.Timer // set while calls wait
}

// turn is a call's place in the queue, and then its leave to go.
type turn struct {
	call
	decided         chan struct{}
	refusal         error
	reportsWhenSent int
}

func newMeter() *meter {
	m := &meter{
		hours:  map[Resource]*hour{},
		points: map[Resource]*bucket{REST: newPoints(), GraphQL: newPoints()},
		writes: newWrites(),
		paused: map[kind]time.Time{},
	}
	for _, resource := range resources {
		m.hours[resource] = newHour(resource)
	}
	return m
}

// await returns a turn, which the caller must settle.
func (m *meter) await(ctx context.Context, c call) (*turn, error) {
	t := &turn{call: c, decided: make(chan struct{})}
	m.mu.Lock()
	m.queue = append(m.queue, t)
	m.dispatch()
	m.mu.Unlock()

	defer quota.Waiting(ctx)()
	select {
	case <-t.decided:
		return t, t.refusal
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	place := slices.Index(m.queue, t)
	if place < 0 {
		return t, t.refusal
	}
	m.queue = slices.Delete(m.queue, place, place+1)
	return nil, context.Cause(ctx)
}

// settle takes in what came of a turn. It reports whether that has made its run heavy.
func (m *meter) settle(t *turn, heard report) (becameHeavy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.dispatch()
	now := time.Now()
	h := m.hours[t.resource]
	h.roll(now)
	m.underWay--
	h.underWay -= t.cost
	h.hear(now, heard, t.reportsWhenSent)
	for _, k := range heard.pauses {
		if until := now.Add(heard.pause); until.After(m.paused[k]) {
			m.paused[k] = until
		}
	}
	if heard.result != counted || t.run == "" || t.resource == App {
		return false
	}
	before := h.spent[t.usage()]
	h.spent[t.usage()] += t.cost
	heavyAt := t.usage().heavyAt()
	return before < heavyAt && before+t.cost >= heavyAt
}

// The methods below need mu.

// dispatch decides every turn that can be decided now.
func (m *meter) dispatch() {
	const lookAgain = 100 * time.Millisecond
	now := time.Now()
	m.queue = slices.DeleteFunc(m.queue, func(t *turn) bool { return m.decide(now, t) })
	if len(m.queue) == 0 || m.timer != nil {
		return
	}
	m.timer = time.AfterFunc(lookAgain, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.timer = nil
		m.dispatch()
	})
}

// decide lets a call go or refuses it, and reports false if it is to wait.
func (m *meter) decide(now time.Time, t *turn) bool {
	h := m.hours[t.resource]
	h.roll(now)
	r := rankOf(t.call, h.spent[t.usage()], h.sent[t.usage()])
	draws := m.drawsOf(t.call)

	forGitHub := max(m.paused[t.kind()].Sub(now), m.paused[wholeOf(t.resource)].Sub(now), h.wait(now, t.cost, gitRank))
	forWrites := time.Duration(0)
	if t.writes {
		forWrites = m.paused[allWrites].Sub(now)
	}
	forOthers := h.wait(now, t.cost, r)
	for _, d := range draws {
		forOthers = max(forOthers, d.bucket.wait(now, d.amount, r.pace))
	}
	wait := max(forGitHub, forWrites, forOthers)
	// Calls under way may turn out to be free, so they hold a call up, but are no reason to refuse it early.
	hasRoom := h.wait(now, h.underWay+t.cost, r) == 0 && float64(m.underWay)*h.weight() < float64(r.maxUnderWay)

	switch {
	case wait == 0 && hasRoom:
		m.underWay++
		h.underWay += t.cost
		h.sent[t.usage()]++
		t.reportsWhenSent = h.reports
		for _, d := range draws {
			d.bucket.take(now, d.amount)
		}
	case t.spender != GH && forGitHub > briefly:
		t.refusal = &LimitError{now.Add(wait)}
	case now.Add(wait).Before(t.began.Add(patience)):
		return false
	case t.run == "" || max(forGitHub, forWrites) > 0:
		t.refusal = &LimitError{now.Add(max(wait, time.Second))}
	default:
		t.refusal = &quota.Error{
			Reason:     "what is left of GitHub's rate limit is kept for git, the bot and runs that have asked less",
			RetryAfter: wait.Truncate(time.Second) + time.Second,
		}
	}
	close(t.decided)
	return true
}

// draw is what a call takes from one bucket.
type draw struct {
	bucket *bucket
	amount float64
}

func (m *meter) drawsOf(c call) []draw {
	points := m.points[c.resource]
	if points == nil {
		return nil
	}
	weight := m.hours[c.resource].weight()
	if !c.writes {
		return []draw{{points, weight}}
	}
	draws := []draw{{points, pointsOfAWrite * weight}}
	for _, writes := range m.writes {
		draws = append(draws, draw{writes, weight})
	}
	return draws
}
