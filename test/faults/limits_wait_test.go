//go:build linux

package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// pendingPush is a push that keeps its place in the door until its last byte is sent.
type pendingPush struct {
	*upload
	sandbox *doortest.Sandbox
}

func (c *cluster) startPush(s *doortest.Sandbox) pendingPush {
	var p packBuilder
	tip := p.commit(s, p.file("x"), "", 0)
	return pendingPush{c.nodes[0].push(s, "", tip, p.Bytes()).sendAllBut(20), s}
}

// startPushes starts one for each of so many new runs, in order.
func (c *cluster) startPushes(count int) (pushes []pendingPush) {
	for i := range count {
		pushes = append(pushes, c.startPush(c.EmptySandbox(ivyOn(policy.Branch(fmt.Sprint("slow", i))))))
		c.nodes[0].awaitInFlight(float64(i + 1))
	}
	return pushes
}

func (p pendingPush) requireApplied() {
	p.cluster.T.Helper()
	assert.Contains(p.cluster.T, p.finish(), okStatus(p.sandbox))
}

func proveMaxPushes(t *testing.T, c *cluster, _ string) {
	pushes := c.startPushes(2)
	c.nodes[0].awaitQuarantined(2)
	third := c.EmptySandbox(ivyOn("third"))
	assert.Regexp(t, "ng refs/heads/third unavailable: .*limits.queue_timeout", c.startPush(third).finish())
	assert.Zero(t, c.Count(fakegithub.Push))

	pushes[0].requireApplied()
	c.nodes[0].awaitInFlight(1)
	c.startPush(third).requireApplied()
	pushes[1].requireApplied()
}

func proveMaxPushesPerRun(t *testing.T, c *cluster, name string) {
	first := c.startPushes(1)[0]
	second := c.startPush(first.sandbox)
	c.nodes[0].awaitQuarantined(2)
	assert.Regexp(t, "ng refs/heads/slow0 unavailable: .*"+name, c.startPush(first.sandbox).finish())
	child := c.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "child", Parent: first.sandbox.ID, ShareToken: true})
	child.Token = first.sandbox.Token
	assert.Regexp(t, "ng refs/heads/child unavailable: .*"+name, c.startPush(child).finish())
	c.startPush(c.EmptySandbox(ivyOn("other"))).requireApplied()
	second.requireApplied()
	first.Close()
}

func proveMaxQueued(t *testing.T, c *cluster, name string) {
	pushes := c.startPushes(1 + 2)
	assert.Regexp(t, "ng refs/heads/late unavailable: .*"+name, c.startPush(c.EmptySandbox(ivyOn("late"))).finish())
	for _, push := range pushes {
		push.sendAllBut(0)
	}
	for _, push := range pushes {
		push.requireApplied()
	}
}

// The tests of the timeouts need no push to succeed under a short one, which a
// busy machine could not promise. They lift it for that.

func proveQueueTimeout(t *testing.T, c *cluster, name string) {
	first := c.startPushes(1)[0]
	c.nodes[0].awaitQuarantined(1)
	second := c.EmptySandbox(ivyOn("second"))
	began := time.Now()
	assert.Regexp(t, "ng refs/heads/second unavailable: .*"+name, c.startPush(second).finish())
	assert.GreaterOrEqual(t, time.Since(began), shortTimeout)
	first.Close()

	c.reconfigure("limits: {queue_timeout: 10m, max_pushes: 1}")
	first = c.startPush(first.sandbox)
	c.nodes[0].awaitQuarantined(1)
	queued := c.startPush(second)
	c.nodes[0].awaitInFlight(2)
	first.requireApplied()
	queued.requireApplied()
}

// startLongPush starts a push with enough bytes left for sendSlowlyUntil to last past waitTimeout.
func (c *cluster) startLongPush(s *doortest.Sandbox) pendingPush {
	var p packBuilder
	tip := p.commit(s, p.file(randomBytes(1, 2000)), "", 0)
	return pendingPush{c.nodes[0].push(s, "", tip, p.Bytes()).sendAllBut(2000), s}
}

// sendSlowlyUntil sends ten bytes a second until a response comes, and returns that.
func (u *upload) sendSlowlyUntil(responses <-chan string) string {
	for len(u.rest) > 1 {
		select {
		case response := <-responses:
			return response
		case <-time.After(100 * time.Millisecond):
			u.sendAllBut(len(u.rest) - 1)
		}
	}
	return "no response came"
}

func proveRequestTimeout(t *testing.T, c *cluster, name string) {
	s := c.EmptySandbox(ivyOn("w"))
	c.nodes[0].awaitIdle()
	began := time.Now()
	push := c.startLongPush(s)
	// The response is read as it comes, since the door hangs up on the rest.
	assert.Regexp(t, "ng refs/heads/w unavailable: .*"+name, push.sendSlowlyUntil(inBackground(push.response)))
	assert.GreaterOrEqual(t, time.Since(began), shortTimeout)
	assert.Empty(t, c.Tip("w"))

	c.reconfigure("limits: {request_timeout: 10m}")
	c.startLongPush(s).requireApplied()
}

func proveStallTimeout(t *testing.T, c *cluster, name string) {
	n := c.nodes[0]
	movingRun, stalledRun := c.EmptySandbox(ivyOn("moving")), c.EmptySandbox(ivyOn("stalled"))
	n.awaitIdle()
	moving := c.startLongPush(movingRun)
	n.awaitQuarantined(1)
	began := time.Now()
	stalled := c.startPush(stalledRun)
	assert.Regexp(t, "ng refs/heads/stalled unavailable: .*"+name, moving.sendSlowlyUntil(inBackground(stalled.response)))
	assert.GreaterOrEqual(t, time.Since(began), shortTimeout)

	// The upload that kept moving began first, so it has outlasted the timeout too. The
	// door reads it to its end, and only then finds that the checksum is wrong.
	moving.rest[len(moving.rest)-1]++
	assert.Contains(t, moving.finish(), "ng refs/heads/moving malformed-pack: ")

	c.reconfigure("limits: {stall_timeout: 10m}")
	c.startPush(stalledRun).requireApplied()
}

func proveScanTimeout(t *testing.T, c *cluster, name string) {
	s := c.Sandbox("w")
	s.Commit("Work")
	assert.Contains(t, s.Refused(policy.LimitExceeded), name)

	c.reconfigure("limits: {scan_timeout: 10m}")
	s.Push()
}
