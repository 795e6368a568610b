package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// servePush is git-receive-pack: it reads the commands, runs the pipeline, and reports on each ref.
func (p *Proxy) servePush(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	limits := p.Config.For(ctx).Limits
	scope, denied := p.authorize(r)
	if scope.Run == nil && !explain.IsFailure(denied) {
		writeTextError(w, p.problem(w, r, denied))
		return
	}
	w.Header().Set("Content-Type", gitwire.ReceivePack.ContentType("result"))
	w.Header().Set("Cache-Control", "no-store")
	reply := &reply{w: w}
	defer reply.stopKeepAlives()
	r.Body = reply.keepAliveAfter(r.Body, min(5*time.Second, limits.StallTimeout/4))

	commands, pack, err := readCommands(r, limits.MaxCommands)
	reply.setCapabilities(commands)
	if err == nil && len(commands.Updates) == 0 {
		return // git's probe before a large push
	}
	err = explain.Interrupted(ctx, err)
	if denied != nil {
		err = denied
	}
	if err == nil {
		err = p.Pushes.CheckRefNames(ctx, commands.Updates)
	}
	if err == nil && !scope.Own {
		err = policy.RefRule{}.Check(commands.Updates[0])
	}
	var targets []push.Target
	if err == nil {
		targets, err = p.Runs.ForPush(ctx, scope, commands.Updates)
	}
	if err != nil {
		if scope.Run == nil { // the database could not say whose token it is
			p.Log.ErrorContext(ctx, "could not audit a refused push", "error", err)
			p.Metrics.Push(api.Record{Verdict: policy.Refused, Code: policy.Unavailable})
		} else {
			p.Pushes.Refuse(ctx, scope.Run, commands.Updates, err)
		}
		refuse(reply, r, commands, explain.Push(err), nil)
		return
	}

	for _, target := range targets {
		quota.AlsoWatch(ctx, quota.Owner{Run: target.Run.ID, Repo: target.Run.RepoID})
	}
	request := push.Request{
		Run:       scope.Run,
		Targets:   targets,
		Siblings:  scope.Writers,
		Updates:   commands.Updates,
		Pack:      pack,
		Quiet:     commands.Quiet,
		Messages:  reply,
		Listening: reply.requestIsRead,
	}
	bringsTip := func(update policy.Update) bool { return !update.New.IsZero() }
	if !slices.ContainsFunc(commands.Updates, bringsTip) { // deletions have no pack
		request.Pack = nil
		drain(r)
	}
	result, err := p.Pushes.Push(ctx, request)
	if err != nil {
		refuse(reply, r, commands, explain.Push(explain.Interrupted(ctx, err)), result.RefRefusals)
		return
	}
	if commands.HasOptions {
		_, _ = io.WriteString(reply, optionsDropped)
	}
	reportOutcomes(reply, commands.Updates, result.Outcomes)
}

// optionsDropped is shown for `git push -o`. An option could have upstream do what the door has not judged.
const optionsDropped = "gitdoor: the door does not send push options to GitHub, so this push's had no effect\n"

// readCommands returns the commands, or with an error those read so far, and the rest of the request.
func readCommands(r *http.Request, maxCommands int) (commands gitwire.Push, pack io.Reader, err error) {
	body, err := requestBody(r)
	if err != nil {
		return commands, nil, explain.BadRequest(err)
	}
	reader := gitwire.NewReader(body)
	commands, err = gitwire.ReadPush(reader, maxCommands)
	if errors.Is(err, gitwire.ErrTooManyCommands) {
		return commands, nil, &packfile.LimitError{Limit: "max_commands", Max: int64(maxCommands)}
	}
	if err != nil {
		return commands, nil, explain.BadRequest(err)
	}
	return commands, reader, nil
}

// maxExplainedRefs is how many refs of a refused push get a reason beside their code.
// git prints a line for each ref, and an agent reads them all.
const maxExplainedRefs = 10

// refuse answers 200 with a reason for each ref. Any other status would make git
// drop the text and print "Everything up-to-date".
// See post_rpc in https://github.com/git/git/blob/v2.39.5/remote-curl.c
func refuse(
	reply *reply, r *http.Request, commands gitwire.Push, refusal *policy.Refusal, byRef map[policy.Ref]*policy.Refusal,
) {
	drain(r)
	if len(commands.Updates) == 0 || !commands.Report {
		reply.stopKeepAlives()
		writeTextError(reply.w, explain.ToSandbox(refusal))
		return
	}
	var statuses []gitwire.Status
	for i, update := range commands.Updates {
		reason := refusal
		if len(byRef) > 0 {
			reason = byRef[update.Ref]
		}
		if reason == nil {
			reason = push.SiblingRefused
		}
		failure := reason.Error()
		if i >= maxExplainedRefs {
			failure = string(reason.Code)
		}
		statuses = append(statuses, gitwire.Status{Ref: update.Ref, Failure: failure})
	}
	reply.show(refusal)
	if len(statuses) > maxExplainedRefs {
		_, _ = fmt.Fprintf(reply,
			"gitdoor: %d refs were refused; the first %d say why\n", len(statuses), maxExplainedRefs)
	}
	reply.finish(statuses)
}

// reportOutcomes tells git what upstream did with each ref.
func reportOutcomes(reply *reply, updates []policy.Update, answers map[policy.Ref]upstream.Result) {
	var statuses []gitwire.Status
	shown := false
	for _, update := range updates {
		status := gitwire.Status{Ref: update.Ref}
		switch answer := answers[update.Ref]; {
		case answer.Err != nil:
			failure := explain.Failure(answer.Err)
			if answer.Outcome == api.Unknown {
				failure.Reason += "; the push may yet be applied"
			}
			if !shown {
				reply.show(failure)
				shown = true
			}
			status.Failure = failure.Error()
		case answer.Outcome != api.Applied:
			status.Failure = answer.Reason
		}
		statuses = append(statuses, status)
	}
	reply.finish(statuses)
}
