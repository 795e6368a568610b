package allowance_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// These tests put the door's client of GitHub before the stand-in and its limits, on a simulated clock.

var long = flag.Bool("long", false, "simulate the whole fleet's hour")

// github is the stand-in, reached with no socket.
type github struct {
	*fakegithub.Server
	t       *testing.T
	repos   []*fakegithub.Repo
	limited atomic.Int64 // the calls that it has turned away
	serial  atomic.Int64
}

func simulate(t *testing.T, repos int, story func(*github)) {
	server, err := fakegithub.Start(fakegithub.Options{Dir: t.TempDir(), Permissions: fakegithub.AllPermissions()})
	require.NoError(t, err)
	defer server.Close()
	g := &github{Server: server}
	for i := range repos {
		repo, err := server.AddRepo(policy.RepoName(fmt.Sprint("acme/r", i)))
		require.NoError(t, err)
		repo.AddSamples()
		g.repos = append(g.repos, repo)
	}
	synctest.Test(t, func(t *testing.T) {
		g.t = t
		story(g)
	})
}

func (g *github) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	time.Sleep(50 * time.Millisecond)
	answer := httptest.NewRecorder()
	g.Site.ServeHTTP(answer, request)
	if answer.Code == http.StatusForbidden {
		g.limited.Add(1)
	}
	response := answer.Result()
	response.Request = request
	return response, nil
}

type door struct {
	*github
	app    *githubapp.App
	shares *quota.Door
}

func (g *github) door() door {
	app, err := githubapp.New(githubapp.Options{
		AppID: g.AppID, PrivateKey: g.PrivateKey, APIURL: g.APIURL,
		Guard: func(http.RoundTripper) http.RoundTripper { return g },
	})
	require.NoError(g.t, err)
	g.t.Cleanup(app.Close)
	return door{g, app, quota.NewDoor(0, func(context.Context, quota.Owner) error { return nil })}
}

// run returns the context of a new run's git, and of its gh.
func (d door) run() (git, gh context.Context) {
	ctx, done, err := d.shares.Enter(d.t.Context(), quota.Owner{Run: api.RunID(fmt.Sprint("run_", d.serial.Add(1)))})
	require.NoError(d.t, err)
	d.t.Cleanup(done)
	return ctx, allowance.ForGH(ctx)
}

func (d door) send(ctx context.Context, repo *fakegithub.Repo, call githubapp.Call) error {
	call.Repo = policy.Repo{ID: repo.ID, Name: repo.Name()}
	response, err := d.app.Send(ctx, call)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (d door) read(ctx context.Context, repo *fakegithub.Repo, below string) error {
	path := fmt.Sprint("repositories/", repo.ID, "/", below)
	return d.send(ctx, repo, githubapp.Call{Access: githubapp.ReadAPI, Method: http.MethodGet, Path: path})
}

// readAnew makes a read that counts.
func (d door) readAnew(ctx context.Context) error {
	return d.read(ctx, d.repos[0], fmt.Sprint("issues/101/comments?page=", d.serial.Add(1)))
}

func (d door) write(ctx context.Context) error {
	path := fmt.Sprint("repositories/", d.repos[0].ID, "/issues/101/labels")
	return d.send(ctx, d.repos[0], githubapp.Call{
		Access: githubapp.WriteIssues, Method: http.MethodPost, Path: path, Body: []byte(`{"labels": ["bug"]}`),
	})
}

// loop has a new run's gh make calls that count, as fast as it is let, until the time is up.
func (d door) loop(group *sync.WaitGroup, length time.Duration, call func(context.Context) error) {
	_, gh := d.run()
	group.Go(func() {
		gh, cancel := context.WithTimeout(gh, length)
		defer cancel()
		for gh.Err() == nil {
			if call(gh) != nil {
				time.Sleep(10 * time.Second)
			}
		}
	})
}

// openPull makes as many calls as the bot does to make a run and open its pull request.
func (d door) openPull() {
	const reads, writes = 5, 2
	for range reads {
		assert.NoError(d.t, d.readAnew(d.t.Context()))
	}
	for range writes {
		assert.NoError(d.t, d.write(d.t.Context()))
	}
}

// watch makes the calls of `gh run watch` for 12 jobs of 5 steps, for 10 minutes.
func (d door) watch(repo *fakegithub.Repo) {
	_, gh := d.run()
	repo.PlayWorkflowRun(12, 5, 200)
	reads := []string{"actions/runs/900", "actions/workflows/7", "actions/runs/900/jobs"}
	for job := range 12 {
		reads = append(reads, fmt.Sprint("check-runs/", job, "/annotations"))
	}
	for began := time.Now(); time.Since(began) < 10*time.Minute; time.Sleep(3 * time.Second) {
		for _, below := range reads {
			if !assert.NoError(d.t, d.read(gh, repo, below)) {
				return
			}
		}
	}
}

func TestAFleetFitsInAnHourBesideRunsThatLoop(t *testing.T) {
	watchers, openers, length := 1, 30, 10*time.Minute
	if *long {
		watchers, openers, length = 25, 200, time.Hour
	}
	simulate(t, watchers, func(g *github) {
		d := g.door()
		var fleet sync.WaitGroup
		for range 10 {
			d.loop(&fleet, length, d.readAnew)
		}
		for i := range watchers {
			fleet.Go(func() {
				time.Sleep((length - 10*time.Minute) * time.Duration(i) / time.Duration(watchers))
				d.openPull()
				d.watch(g.repos[i])
			})
		}
		for i := range openers {
			fleet.Go(func() {
				time.Sleep(length * time.Duration(i) / time.Duration(openers))
				d.openPull()
			})
		}
		fleet.Wait()
		assert.Zero(g.t, g.limited.Load())
		g.t.Logf("%d counted calls", g.Counted())
	})
}

func TestTwoDoorsKeepTheReserveTogether(t *testing.T) {
	simulate(t, 1, func(g *github) {
		g.SetRateLimit(1000, time.Hour)
		doors := []door{g.door(), g.door()}
		var fleet sync.WaitGroup
		for i := range 17 {
			doors[i%2].loop(&fleet, 55*time.Minute, doors[i%2].readAnew)
		}
		fleet.Wait()
		assert.Greater(g.t, g.Counted(), 850)
		for _, d := range doors {
			d.openPull()
			git, _ := d.run()
			assert.NoError(g.t, d.readAnew(git))
		}
		assert.Zero(g.t, g.limited.Load())
	})
}

func TestWritesArePacedUnderGitHubsLimits(t *testing.T) {
	simulate(t, 1, func(g *github) {
		d := g.door()
		var fleet sync.WaitGroup
		for range 5 {
			d.loop(&fleet, 70*time.Minute, d.write)
		}
		time.Sleep(30 * time.Minute)
		d.openPull()
		fleet.Wait()
		assert.Greater(g.t, g.Counted(), 300)
		assert.Zero(g.t, g.limited.Load())
	})
}

func TestPastItsShareAClientIsSlowedAndNotRefused(t *testing.T) {
	simulate(t, 1, func(g *github) {
		d := g.door()
		d.app.Allowance().SetShare(60)
		_, gh := d.run()
		began := time.Now()
		for range 70 {
			require.NoError(g.t, d.readAnew(gh))
		}
		assert.InDelta(g.t, 10*time.Minute, time.Since(began), float64(time.Minute))
	})
}

func TestARunThatPollsSlowsOnlyItself(t *testing.T) {
	simulate(t, 1, func(g *github) {
		d := g.door()
		_, noisy := d.run()
		noisy, stop := context.WithCancel(noisy)
		var clients sync.WaitGroup
		for range 15 {
			clients.Go(func() {
				for noisy.Err() == nil {
					_ = d.read(noisy, g.repos[0], "issues/101")
				}
			})
		}
		time.Sleep(20 * time.Second)
		_, other := d.run()
		began := time.Now()
		assert.NoError(g.t, d.readAnew(other))
		assert.NoError(g.t, d.write(other))
		assert.Less(g.t, time.Since(began), time.Second/2)
		stop()
		clients.Wait()
	})
}

func TestABurstOfSearchesLeavesOthersTheirs(t *testing.T) {
	simulate(t, 1, func(g *github) {
		d := g.door()
		search := func(ctx context.Context) error {
			path := fmt.Sprint("search/issues?q=", d.serial.Add(1))
			return d.send(ctx, g.repos[0], githubapp.Call{Access: githubapp.ReadAPI, Method: http.MethodGet, Path: path})
		}
		var greedy sync.WaitGroup
		d.loop(&greedy, time.Minute, search)
		time.Sleep(30 * time.Second)
		_, other := d.run()
		began := time.Now()
		assert.NoError(g.t, search(other))
		assert.Less(g.t, time.Since(began), time.Second)
		greedy.Wait()
		assert.Zero(g.t, g.limited.Load())
	})
}
