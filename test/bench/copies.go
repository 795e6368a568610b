package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// copies times the pushes that bring copies of other people's commits.
func copies(o options) {
	r := newRig(o, false, "")
	defer r.close()
	r.rebaseWithConflicts(o)
	r.findOriginal(o)
	r.manyCopies(o)
}

// series is a line of Maya's commits, each of which adds one small file.
type series struct {
	commits             int
	oneDate, oneSubject bool
}

// write adds one commit of the series to a stream, or a copy of it if the committer is another.
func (s series) write(stream *importer, ref string, committer policy.Pair, n int, parent string) {
	date := 1700000000 + n
	if s.oneDate {
		date = 1700000000
	}
	message := fmt.Sprintf("Change %d\n", n)
	if s.oneSubject {
		message = "Import\n"
	}
	fmt.Fprintf(stream, "commit %s\nauthor Maya <maya@example.com> %d +0000\n", ref, date)
	fmt.Fprintf(stream, "committer %s %d +0000\ndata %d\n%s", committer, date, len(message), message)
	if parent != "" {
		fmt.Fprintf(stream, "from %s\n", parent)
	}
	stream.file(fmt.Sprintf("%d/%d/%d/%d", n/8000, n/400%20, n/20%20, n%20), fmt.Appendf(nil, "%d\n", n))
}

// generate makes a repository with the series on main, and a branch release that leaves main at its root.
func (s series) generate(parent string) string {
	dir := must(os.MkdirTemp(parent, "series-"))
	git(dir, nil, "init", "-q", "--bare", "-b", "main")
	maya := policy.Pair{Name: "Maya", Email: "maya@example.com"}
	var stream importer
	s.write(&stream, "refs/heads/main", maya, 0, "")
	series{}.write(&stream, "refs/heads/release", maya, s.commits+1, "refs/heads/main")
	for n := 1; n <= s.commits; n++ {
		s.write(&stream, "refs/heads/main", maya, n, "")
	}
	stream.run(dir)
	return dir
}

// copyOntoRelease makes the sandbox's copies of a part of the series, and returns their tip and their pack.
func (s series) copyOntoRelease(dir string, committer policy.Pair, first, last int) (oid.ID, []byte) {
	var stream importer
	s.write(&stream, "refs/copies", committer, first, "refs/heads/release^0")
	for n := first + 1; n <= last; n++ {
		s.write(&stream, "refs/copies", committer, n, "")
	}
	stream.run(dir)
	pack, _ := command(dir, nil, strings.NewReader("refs/copies\n^release\n"),
		"git", "pack-objects", "-q", "--revs", "--stdout")
	return must(oid.Parse(git(dir, nil, "rev-parse", "refs/copies"))), pack
}

func (r *rig) runOnRelease(repo policy.RepoName, branch policy.Branch) api.Lease {
	request := api.CreateRun{Repo: repo, Branch: branch, Base: "copied/release", Requester: stage.Ivy}
	return must(r.Bot.CreateRun(ctx, request))
}

// processCPU covers the door and the stand-in's Go code, and none of git's processes.
func processCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// pushPack requires the push to be accepted, and returns the door's own time and the CPU time.
func (r *rig) pushPack(lease api.Lease, tip oid.ID, pack []byte) (own, cpu time.Duration) {
	body := gitwire.EncodePush(policy.Update{Ref: lease.Branch.Ref(), Old: lease.StartTip, New: tip}, true)
	url := lease.RemoteURL + "/git-receive-pack"
	request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(append(body, pack...))))
	request.SetBasicAuth("", lease.Token)
	before := processCPU()
	own = r.ownTime(func() {
		response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		answer := gitwire.NewPushResponse(response.Body, io.Discard)
		defer answer.Finish()
		if status := must(answer.Report(lease.Branch.Ref())); status.Failure != "" {
			check(errors.New(status.Failure))
		}
	})
	return own, processCPU() - before
}

func (r *rig) findOriginal(o options) {
	const repo = "acme/long"
	long := series{commits: 100_000}
	dir := long.generate(o.dir)
	r.add(repo, dir)
	backport := func() (own, cpu time.Duration) {
		r.sides++
		lease := r.runOnRelease(repo, policy.Branch(fmt.Sprint("backport-", r.sides)))
		tip, pack := long.copyOntoRelease(dir, lease.Committer, r.sides, r.sides) // among the oldest
		return r.pushPack(lease, tip, pack)
	}
	heading("A cherry-pick's push, with its original among 100,000 commits", "The door's own time", "CPU time")
	report := func(name string, rounds int, prepare func()) {
		var owns, cpus []time.Duration
		for range rounds {
			prepare()
			own, cpu := backport()
			owns = append(owns, own)
			cpus = append(cpus, cpu)
		}
		row(name, ms(median(owns)), ms(median(cpus)))
	}
	report("The first since the door started", o.fewRounds(), func() {
		check(r.Stop())
		r.Door = must(r.Serve(r.Files, io.Discard))
	})
	report("A later one", o.rounds, func() {})
}

func (r *rig) manyCopies(o options) {
	heading("CPU time for a push of copies", "Commits", "Rebased start commits", "Backports")
	for _, kind := range []struct {
		name string
		series
	}{
		{"Each has its own date", series{}},
		{"One author and date", series{oneDate: true}},
		{"One author, date and subject", series{oneDate: true, oneSubject: true}},
	} {
		for _, kind.commits = range []int{1000, 5000} {
			r.sides++
			repo := policy.RepoName(fmt.Sprint("acme/copies", r.sides))
			dir := kind.generate(o.dir)
			r.add(repo, dir)
			lease := r.runOnRelease(repo, "backports")
			tip, pack := kind.copyOntoRelease(dir, lease.Committer, 1, kind.commits)
			_, backports := r.pushPack(lease, tip, pack)
			_, rebased := r.pushPack(r.runOnRelease(repo, "copied/main"), tip, pack)
			row(kind.name, humanize.Comma(int64(kind.commits)), ms(rebased), ms(backports))
		}
	}
}
