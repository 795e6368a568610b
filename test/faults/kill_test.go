//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// killing is one push or rewrite, during which its door is killed.
type killing struct {
	*rig
	victim    *node
	sandbox   *doortest.Sandbox
	rewriting bool
	random    *rand.Rand
	succeeded <-chan bool // what the client was told
}

// begin starts the push or the rewrite.
func (k *killing) begin() {
	k.succeeded = behind(func() bool {
		if k.rewriting {
			_, err := k.rewrite(k.sandbox)
			return err == nil
		}
		return tryPush(k.sandbox).err == nil
	})
}

func (k *killing) pause(most time.Duration) { time.Sleep(time.Duration(k.random.Int64N(int64(most)))) }

// atUpstream begins, and hands the door's write to act, with the function that has upstream apply it.
func (k *killing) atUpstream(act func(apply func(http.ResponseWriter), door http.ResponseWriter)) {
	acted := make(chan struct{})
	defer k.on(fakegithub.Push, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer close(acted)
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		act(func(w http.ResponseWriter) { next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context()))) }, w)
	})()
	k.begin()
	await(k.T, "the write to reach upstream", acted)
}

var killStages = []struct {
	name   string
	onlyOf api.Kind
	kill   func(*killing)
}{
	{"mid-upload", api.KindPush, func(k *killing) {
		u := k.victim.pushHead(k.sandbox).sendAllBut(1 + k.random.IntN(200))
		k.victim.awaitQuarantined(1)
		k.victim.kill()
		k.succeeded = behind(func() bool { return strings.Contains(u.finish(), landed(k.sandbox)) })
	}},
	{"asking upstream", api.KindRewrite, func(k *killing) {
		asked, release := k.hold(fakegithub.LsRefs)
		defer release()
		k.begin()
		await(k.T, "the question", asked)
		k.victim.kill()
	}},
	{"judging, during a mirror fetch", "", func(k *killing) {
		k.moveMain()
		fetching, release := k.hold(fakegithub.Fetch)
		defer release()
		if k.rewriting {
			k.begin()
		} else { // git's first request would have the mirror fetched already
			u := k.victim.pushHead(k.sandbox)
			k.succeeded = behind(func() bool { return strings.Contains(u.finish(), landed(k.sandbox)) })
		}
		await(k.T, "the fetch", fetching)
		k.victim.kill()
		k.victim.awaitNoDescendants() // while upstream is still silent
	}},
	{"verdict stored, not forwarded", "", func(k *killing) {
		k.atUpstream(func(func(http.ResponseWriter), http.ResponseWriter) { k.victim.kill() })
	}},
	{"upstream mid-apply", "", func(k *killing) {
		k.atUpstream(func(apply func(http.ResponseWriter), door http.ResponseWriter) {
			applied := behind(func() bool { apply(door); return true })
			k.pause(8 * time.Millisecond)
			k.victim.kill()
			<-applied
		})
	}},
	{"applied, not answered", "", func(k *killing) {
		k.atUpstream(func(apply func(http.ResponseWriter), _ http.ResponseWriter) {
			apply(httptest.NewRecorder())
			k.victim.kill()
		})
	}},
	{"installing", "", func(k *killing) {
		k.atUpstream(func(apply func(http.ResponseWriter), door http.ResponseWriter) { apply(door) })
		k.pause(time.Millisecond)
		k.victim.kill()
	}},
	{"repacking", "", func(k *killing) {
		// A door repacks a mirror that it finds without a bitmap, when that next changes.
		k.victim.stop()
		for path := range files(k.victim.CacheDir) {
			if filepath.Ext(path) == ".bitmap" {
				require.NoError(k.T, os.Remove(path))
			}
		}
		k.victim.start()
		k.begin()
		repacking := func(command string) bool { return strings.Contains(command, " pack-objects ") }
		for polls := 0; !slices.ContainsFunc(k.victim.descendants(), repacking); polls++ {
			if time.Sleep(100 * time.Microsecond); polls%500 == 499 && k.victim.metrics()["gitdoor_mirror_repack_seconds_count"] > 0 {
				k.T.Log("a repack was over before it was seen")
				break
			}
			require.Less(k.T, polls, 100_000, "no repack began")
		}
		k.victim.kill()
	}},
	{"at any moment", "", func(k *killing) {
		k.begin()
		k.pause(40 * time.Millisecond)
		k.victim.kill()
	}},
}

func TestKillsOnSQLite(t *testing.T) {
	t.Parallel()
	proveKills(t, setup{})
}

func TestKillsOnPostgres(t *testing.T) {
	t.Parallel()
	proveKills(t, setup{doors: 2, database: storetest.PostgresURL(t)})
}

func proveKills(t *testing.T, s setup) {
	s.process, s.config = true, doortest.RecordAll
	r := start(t, s)
	type plan struct {
		stage int
		kind  api.Kind
	}
	var plans []plan
	for i, stage := range killStages {
		for _, kind := range []api.Kind{api.KindPush, api.KindRewrite} {
			if stage.onlyOf == "" || stage.onlyOf == kind {
				plans = append(plans, plan{i, kind})
			}
		}
	}
	kills, random := form(len(plans), 100), seeded(len(r.nodes))
	for i := range kills {
		p := plans[i%len(plans)]
		k := &killing{rig: r, victim: r.nodes[random.IntN(len(r.nodes))], rewriting: p.kind == api.KindRewrite, random: random}
		k.run(policy.Branch(fmt.Sprint("kill", i)), killStages[p.stage].kill)
		require.False(t, t.Failed(), "kill %d: a %s, %s", i, p.kind, killStages[p.stage].name)
	}
	settled := map[api.Outcome]int{}
	for _, record := range r.checkAudit() {
		if strings.HasPrefix(record.OutcomeReason, "settled later") {
			settled[record.Outcome]++
		}
	}
	t.Logf("%d kills at %d stages; writes whose outcome was settled afterwards: %v", kills, len(plans), settled)
	assert.Positive(t, settled[api.Applied])
	assert.Positive(t, settled[api.NotForwarded])
}

func (k *killing) run(branch policy.Branch, kill func(*killing)) {
	k.pin(k.victim)
	s := k.Sandbox(branch)
	k.sandbox = s
	want := s.CommitFile("work.txt", string(branch), "Work", doortest.AsRaj)
	if k.rewriting {
		s.Push()
		plan, err := k.Bot.Rewrite(k.T.Context(), s.ID, api.RewriteRequest{DryRun: true})
		require.NoError(k.T, err)
		want = plan.Tip.String()
	}
	k.victim.awaitQuarantined(0)

	kill(k)
	if await(k.T, "the client to end", k.succeeded) {
		require.Equal(k.T, want, k.Tip(branch), "a false success")
	}
	k.victim.awaitNoDescendants()

	// Another door carries on while this one is still dead.
	if k.pin(nil); len(k.nodes) == 1 {
		k.victim.start()
	}
	if k.rewriting {
		_, err := k.rewrite(s)
		require.NoError(k.T, err)
		s.Git("pull", "-q", "--rebase", "origin", string(branch))
	} else {
		s.Push()
	}
	require.Equal(k.T, want, k.Tip(branch))
	if len(k.nodes) > 1 {
		k.victim.start()
	}

	k.pin(k.victim)
	next := s.Commit("Next")
	s.Push()
	require.Equal(k.T, next, k.Tip(branch))
	k.victim.awaitTidy()
}

// Two writes of one branch are left unknown, and upstream applied only the second.
func TestKillsInARowAreEachSettledToTheTruth(t *testing.T) {
	t.Parallel()
	r := start(t, setup{process: true})
	for branch, moreWork := range map[policy.Branch]bool{"same": false, "further": true} {
		k := &killing{rig: r, victim: r.nodes[0], sandbox: r.Sandbox(branch)}
		k.sandbox.Commit("Work")
		for _, applies := range []bool{false, true} {
			if applies && moreWork {
				k.sandbox.Commit("More")
			}
			k.atUpstream(func(apply func(http.ResponseWriter), _ http.ResponseWriter) {
				if applies {
					apply(httptest.NewRecorder())
				}
				k.victim.kill()
			})
			require.False(t, await(t, "git to end", k.succeeded))
			k.victim.start()
		}
	}
	assert.Len(t, r.moves(), 2)
	r.checkAudit()
}
