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
	"strings"
	"syscall"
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

// killScenario is one push or rewrite, during which its door is killed.
type killScenario struct {
	*cluster
	victim    *node
	sandbox   *doortest.Sandbox
	rewriting bool
	random    *rand.Rand
	succeeded <-chan bool // what the client was told
}

// begin starts the push or the rewrite.
func (k *killScenario) begin() {
	k.succeeded = inBackground(func() bool {
		if k.rewriting {
			_, err := k.rewrite(k.sandbox)
			return err == nil
		}
		return tryPush(k.sandbox).err == nil
	})
}

func (k *killScenario) pause(limit time.Duration) {
	time.Sleep(time.Duration(k.random.Int64N(int64(limit))))
}

// atUpstream begins, and hands the door's write to act, with the function that has upstream apply it.
func (k *killScenario) atUpstream(act func(apply func(http.ResponseWriter), door http.ResponseWriter)) {
	acted := make(chan struct{})
	defer k.intercept(fakegithub.Push, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer close(acted)
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		act(func(w http.ResponseWriter) { next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context()))) }, w)
	})()
	k.begin()
	await(k.T, "the write to reach upstream", acted)
}

var killStages = []struct {
	name     string
	onlyKind api.Kind
	kill     func(*killScenario)
}{
	{"mid-upload", api.KindPush, func(k *killScenario) {
		u := k.victim.pushHead(k.sandbox).sendAllBut(1 + k.random.IntN(200))
		k.victim.awaitQuarantined(1)
		k.victim.kill()
		k.succeeded = inBackground(func() bool { return strings.Contains(u.finish(), okStatus(k.sandbox)) })
	}},
	{"asking upstream", api.KindRewrite, func(k *killScenario) {
		asked, release := k.hold(fakegithub.LsRefs)
		defer release()
		k.begin()
		await(k.T, "the question", asked)
		k.victim.kill()
	}},
	{"judging, during a mirror fetch", "", func(k *killScenario) {
		k.moveMain()
		fetching, release := k.hold(fakegithub.Fetch)
		defer release()
		if k.rewriting {
			k.begin()
		} else { // git's first request would have the mirror fetched already
			u := k.victim.pushHead(k.sandbox)
			k.succeeded = inBackground(func() bool { return strings.Contains(u.finish(), okStatus(k.sandbox)) })
		}
		await(k.T, "the fetch", fetching)
		k.victim.kill()
		k.victim.awaitNoDescendants() // while upstream is still silent
	}},
	{"verdict stored, not forwarded", "", func(k *killScenario) {
		k.atUpstream(func(func(http.ResponseWriter), http.ResponseWriter) { k.victim.kill() })
	}},
	{"upstream mid-apply", "", func(k *killScenario) {
		k.atUpstream(func(apply func(http.ResponseWriter), door http.ResponseWriter) {
			applied := inBackground(func() bool { apply(door); return true })
			k.pause(8 * time.Millisecond)
			k.victim.kill()
			<-applied
		})
	}},
	{"applied, not answered", "", func(k *killScenario) {
		k.atUpstream(func(apply func(http.ResponseWriter), _ http.ResponseWriter) {
			apply(httptest.NewRecorder())
			k.victim.kill()
		})
	}},
	{"installing", "", func(k *killScenario) {
		k.atUpstream(func(apply func(http.ResponseWriter), door http.ResponseWriter) { apply(door) })
		k.pause(time.Millisecond)
		k.victim.kill()
	}},
	{"repacking", "", func(k *killScenario) {
		// A door repacks a mirror that it finds without a bitmap, when that next changes.
		k.victim.stop()
		for path := range files(k.victim.CacheDir) {
			if filepath.Ext(path) == ".bitmap" {
				require.NoError(k.T, os.Remove(path))
			}
		}
		// git pack-objects reads the mirror's attributes, so a pipe in their place holds it up.
		attributes := filepath.Join(k.victim.mirrorDir(), "info", "attributes")
		require.NoError(k.T, os.MkdirAll(filepath.Dir(attributes), 0o700))
		require.NoError(k.T, syscall.Mkfifo(attributes, 0o600))
		k.victim.start()
		k.begin()
		var pipe *os.File
		k.eventually("git opens the pipe", func() bool {
			var err error
			pipe, err = os.OpenFile(attributes, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return err == nil
		})
		defer pipe.Close()
		require.Contains(k.T, strings.Join(k.victim.descendants(), "\n"), " pack-objects ")
		require.NoError(k.T, os.Remove(attributes))
		k.victim.kill()
	}},
	{"at any moment", "", func(k *killScenario) {
		k.begin()
		k.pause(40 * time.Millisecond)
		k.victim.kill()
	}},
}

func TestKillsOnSQLite(t *testing.T) {
	t.Parallel()
	proveKills(t, options{})
}

func TestKillsOnPostgres(t *testing.T) {
	t.Parallel()
	proveKills(t, options{doors: 2, database: storetest.PostgresURL(t)})
}

func proveKills(t *testing.T, opts options) {
	opts.process = true
	opts.config = doortest.RecordAll
	c := startCluster(t, opts)
	type plan struct {
		stage int
		kind  api.Kind
	}
	var plans []plan
	for i, stage := range killStages {
		for _, kind := range []api.Kind{api.KindPush, api.KindRewrite} {
			if stage.onlyKind == "" || stage.onlyKind == kind {
				plans = append(plans, plan{i, kind})
			}
		}
	}
	kills, random := shortOrLong(len(plans), 100), newRandom(len(c.nodes))
	for i := range kills {
		p := plans[i%len(plans)]
		k := &killScenario{cluster: c, victim: c.nodes[random.IntN(len(c.nodes))], rewriting: p.kind == api.KindRewrite, random: random}
		k.run(policy.Branch(fmt.Sprint("kill", i)), killStages[p.stage].kill)
		require.False(t, t.Failed(), "kill %d: a %s, %s", i, p.kind, killStages[p.stage].name)
	}
	settled := map[api.Outcome]int{}
	for _, record := range c.checkAudit() {
		if strings.HasPrefix(record.OutcomeReason, "settled later") {
			settled[record.Outcome]++
		}
	}
	t.Logf("%d kills at %d stages; writes whose outcome was settled afterwards: %v", kills, len(plans), settled)
	assert.Positive(t, settled[api.Applied])
	assert.Positive(t, settled[api.NotForwarded])
}

func (k *killScenario) run(branch policy.Branch, kill func(*killScenario)) {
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
	k.victim.awaitCleanCache()
}

// Two writes of one branch are left unknown, and upstream applied only the second.
func TestKillsInARowAreEachSettledToTheTruth(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{process: true})
	for branch, moreWork := range map[policy.Branch]bool{"same": false, "further": true} {
		k := &killScenario{cluster: c, victim: c.nodes[0], sandbox: c.Sandbox(branch)}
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
	assert.Len(t, c.moves(), 2)
	c.checkAudit()
}
