package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

const recordAuthors = "policy: {author: record}"

var raj = policy.Pair{Name: "Raj", Email: "raj@example.com"}

func (r *rig) count(kind fakegithub.Kind) (n int) {
	for _, request := range r.GitHub.Requests() {
		if request.Kind == kind {
			n++
		}
	}
	return n
}

func apiCalls(o options) {
	r := newRig(o, false, recordAuthors)
	defer r.close()
	r.add(repoName, o.repo)
	heading("Call", "The door's own time", "Pushes upstream")
	report := func(name string, rounds int, prepare, call func()) {
		took := repeat(rounds, func() time.Duration {
			prepare()
			time.Sleep(pause)
			r.GitHub.ResetRequests()
			return r.ownTime(call)
		})
		row(name, ms(took), fmt.Sprint(r.count(fakegithub.Push)))
	}
	var e *editor
	for _, commits := range []int{1, 300} {
		report("Rewrite that re-authors "+english.Plural(commits, "commit", ""), o.fewRounds(), func() {
			e = r.door(repoName).checkOut()
			e.commit(commits, raj, nil)
			e.push()
		}, func() { must(r.Bot.Rewrite(ctx, e.lease.ID, api.RewriteRequest{})) })
	}
	id, nothing := e.lease.ID, func() {}
	report("Rewrite, 300 clean commits", o.rounds, nothing, func() { must(r.Bot.Rewrite(ctx, id, api.RewriteRequest{})) })
	report("Pull request, the same", o.rounds, nothing, func() { must(r.Bot.PullRequest(ctx, id, api.PullRequestRequest{Title: "Work"})) })
	report("Create a run on a new branch", o.rounds, nothing, func() { r.door(repoName) })
	report("Create a run on a branch of 300 commits", o.fewRounds(), func() { check(r.Bot.EndRun(ctx, id)) }, func() {
		id = must(r.Bot.CreateRun(ctx, api.CreateRun{Repo: repoName, Branch: e.branch, Requester: stage.Ivy})).ID
	})
	report("Get a run", o.rounds, nothing, func() { must(r.Bot.Run(ctx, id)) })
	report("List 50 runs", o.rounds, nothing, func() { must(r.Bot.Runs(ctx, api.RunFilter{Limit: 50})) })
	report("Renew", o.rounds, nothing, func() { must(r.Bot.RenewRun(ctx, id, api.Renew{})) })
	report("Steer", o.rounds, nothing, func() { must(r.Bot.Steer(ctx, id, api.Event{Sender: "github:5150", Name: "Raj", Text: "more"})) })
	report("Approve", o.rounds, nothing, func() {
		must(r.Bot.Approve(ctx, id, api.Approval{Approver: stage.Ivy, Class: policy.Trusted, Tip: oid.ID{1}}))
	})
	report("End a run", o.rounds, func() { id = r.door(repoName).lease.ID }, func() { check(r.Bot.EndRun(ctx, id)) })
	report("Set a binding", o.rounds, func() { _ = r.Admin.DeleteBinding(ctx, stage.Raj) }, func() {
		must(r.Admin.PutBinding(ctx, stage.Raj, api.PutBinding{Login: "raj"}))
	})
	report("List 100 audit records", o.rounds, nothing, func() { must(r.Reviewer.Audit(ctx, api.AuditFilter{})) })
}

func sandboxTool(o options) {
	r := newRig(o, false, "")
	defer r.close()
	r.add(repoName, o.repo)
	tool := r.buildTool()
	e, plain := r.door(repoName).checkOut(), r.door(repoName).checkOut()
	use := func(args ...string) func() { return func() { command(e.dir, e.env, nil, tool, args...) } }
	use("setup")()

	heading("In the sandbox", "Time", "Beside")
	floor := r.door(repoName).checkOut()
	for name, script := range map[string]string{"prepare-commit-msg": "/bin/true; :", "commit-msg": ":"} {
		check(os.WriteFile(filepath.Join(floor.dir, ".git/hooks", name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	}
	took := interleave(o.rounds, 3, func(side int) time.Duration {
		s := []*editor{plain, e, floor}[side]
		s.git("read-tree", "HEAD")
		return timed(func() { s.git("commit", "-q", "--allow-empty", "-m", "Work") })
	})
	row("`git commit` with the hook", ms(took[1]), ratio(took[1], took[0])+" one without")
	row("The same with two hooks that only start `true`", ms(took[2]), ratio(took[2], took[0])+" one without")
	for _, commits := range []int{1, 300} {
		var checks, pushes []time.Duration
		fix := repeat(o.fewRounds(), func() time.Duration {
			e = r.door(repoName).checkOut() // a run's share of the audit log has room for two large fixes
			e.push()
			e.commit(commits, raj, nil)
			took := timed(use("fix"))
			checks, pushes = append(checks, timed(use("check"))), append(pushes, timed(e.push))
			return took
		})
		row("`check` of "+english.Plural(commits, "commit", ""), ms(median(checks)), ratio(median(checks), median(pushes))+" their push")
		row("`fix` of "+english.Plural(commits, "commit", ""), ms(fix), ratio(fix, median(pushes))+" their push")
	}
}

// post pushes one new commit as git would, less the advertisement, and returns the door's own time.
func (r *rig) post(e *editor) time.Duration {
	e.commit(1, e.lease.Author, nil)
	tips := strings.Fields(e.git("rev-parse", "HEAD^", "HEAD"))
	pack, _ := command(e.dir, nil, strings.NewReader("HEAD\n^HEAD^\n"), "git", "pack-objects", "-q", "--revs", "--thin", "--stdout")
	body := gitwire.EncodePush(policy.Update{Ref: e.branch.Ref(), Old: must(oid.Parse(tips[0])), New: must(oid.Parse(tips[1]))}, true)
	request := must(http.NewRequest(http.MethodPost, e.url+"/git-receive-pack", bytes.NewReader(append(body, pack...))))
	request.SetBasicAuth("", e.lease.Token)
	return r.ownTime(func() {
		response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		answer := gitwire.NewPushResponse(response.Body, io.Discard)
		defer answer.Finish()
		if status := must(answer.Report(e.branch.Ref())); status.Failure != "" {
			check(errors.New(status.Failure))
		}
	})
}

func scale(o options) {
	r := newRig(o, false, "")
	defer r.close()
	r.add("acme/small", generate(o.dir, shape{files: 4000, commits: 10_000, refs: 1000}))
	r.add("acme/large", generate(o.dir, shape{files: 4000, commits: 100_000, refs: 10_000}))
	editors := []*editor{r.door("acme/small").checkOut(), r.door("acme/large").checkOut()}
	for _, e := range editors {
		e.push()
	}
	heading("The door's own time for a push", "10,000 commits, 1,000 refs", "100,000 commits, 10,000 refs", "Ratio")
	compare := func(name string) {
		took := interleave(o.rounds, 2, func(side int) time.Duration { return r.post(editors[side]) })
		row(name, ms(took[0]), ms(took[1]), ratio(took[1], took[0]))
	}
	compare("Among a run's first pushes")
	for range 1000 {
		r.post(editors[1])
	}
	compare("After 1,000 more to the larger one")
}
