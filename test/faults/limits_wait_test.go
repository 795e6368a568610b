//go:build linux

package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// slow is a push that keeps its place in the door until its last byte is sent.
type slow struct {
	*upload
	sandbox *doortest.Sandbox
}

func (r *rig) slowPush(s *doortest.Sandbox) slow {
	var c crafted
	tip := c.commit(s, c.file("x"), "", 0)
	return slow{r.nodes[0].push(s, "", tip, c.Bytes()).sendAllBut(20), s}
}

// slowPushes starts one for each of so many new runs, in order.
func (r *rig) slowPushes(count int) (pushes []slow) {
	for i := range count {
		pushes = append(pushes, r.slowPush(r.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("slow", i))))))
		r.nodes[0].awaitInFlight(float64(i + 1))
	}
	return pushes
}

func (p slow) lands() {
	p.rig.T.Helper()
	assert.Contains(p.rig.T, p.finish(), landed(p.sandbox))
}

func proveMaxPushes(t *testing.T, r *rig, _ string) {
	n, pushes := r.nodes[0], r.slowPushes(3)
	n.awaitQuarantined(2)
	pushes[2].sendAllBut(0)
	assert.Never(t, func() bool { return n.quarantined() > 2 || r.Count(fakegithub.Push) > 0 }, 300*time.Millisecond, 5*time.Millisecond)
	pushes[0].lands()
	pushes[2].lands()
	pushes[1].lands()
}

func proveMaxPushesPerRun(t *testing.T, r *rig, name string) {
	first := r.slowPushes(1)[0]
	second := r.slowPush(first.sandbox)
	r.nodes[0].awaitQuarantined(2)
	assert.Regexp(t, "ng refs/heads/slow0 unavailable: .*"+name, r.slowPush(first.sandbox).finish())
	r.slowPush(r.EmptySandbox(ivyOn("other"))).lands()
	second.lands()
	first.Close()
}

func proveMaxQueued(t *testing.T, r *rig, name string) {
	pushes := r.slowPushes(1 + 2)
	assert.Regexp(t, "ng refs/heads/late unavailable: .*"+name, r.slowPush(r.EmptySandbox(ivyOn("late"))).finish())
	for _, push := range pushes {
		push.sendAllBut(0)
	}
	for _, push := range pushes {
		push.lands()
	}
}

func proveQueueTimeout(t *testing.T, r *rig, name string) {
	began, pushes := time.Now(), r.slowPushes(2)
	assert.Regexp(t, "ng refs/heads/slow1 unavailable: .*"+name, pushes[1].finish())
	assert.GreaterOrEqual(t, time.Since(began), 3*time.Second)
	waiting := r.slowPush(pushes[1].sandbox)
	r.nodes[0].awaitInFlight(2)
	pushes[0].Close()
	waiting.lands()
}

// drip sends a byte at each tenth of a second, and all the rest once the time is up.
func (u *upload) drip(lasting time.Duration) string {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		u.sendAllBut(len(u.rest) - 1)
	}
	return u.finish()
}

func (r *rig) dripping(branch policy.Branch, lasting time.Duration) <-chan string {
	s := r.Sandbox(branch)
	s.Commit("Work")
	u := r.nodes[0].pushHead(s).sendAllBut(200)
	return behind(func() string { return u.drip(lasting) })
}

func proveRequestTimeout(t *testing.T, r *rig, name string) {
	within := r.dripping("within", time.Second/2)
	assert.Contains(t, await(t, "the answer", within), "ok refs/heads/within")

	// The answer is read as it comes, since the door hangs up on the rest.
	s := r.Sandbox("past")
	s.Commit("Work")
	u := r.nodes[0].pushHead(s).sendAllBut(200)
	began, answer := time.Now(), behind(u.answer)
	for len(answer) == 0 && len(u.rest) > 1 {
		time.Sleep(100 * time.Millisecond)
		u.sendAllBut(len(u.rest) - 1)
	}
	assert.Regexp(t, "ng refs/heads/past unavailable: .*"+name, await(t, "the answer", answer))
	assert.Greater(t, time.Since(began), 4*time.Second)
	assert.Empty(t, r.Tip("past"))
}

func proveStallTimeout(t *testing.T, r *rig, name string) {
	moving := r.dripping("moving", shortStall+time.Second)
	assert.Regexp(t, "ng refs/heads/stalled unavailable: .*"+name, r.slowPush(r.EmptySandbox(ivyOn("stalled"))).answer())
	assert.Contains(t, await(t, "the answer", moving), "ok refs/heads/moving")
}
