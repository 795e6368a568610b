package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

func createRun(ctx context.Context, door *sandboxclient.Client, request api.CreateRun) (api.Lease, error) {
	// With a key, a retry gets the same run. A real bot uses the id of the message that asked.
	request.IdempotencyKey = rand.Text()
	create := func() (api.Lease, error) { return door.CreateRun(ctx, request) }
	lease, err := retry(ctx, create)
	problem, ok := errors.AsType[*api.Error](err)
	if !ok || problem.Code != api.UnrewrittenRun {
		return lease, err
	}
	// An earlier run left a recorded foreign identity on the branch or its base.
	_, err = retry(ctx, func() (api.Rewrite, error) { return door.Rewrite(ctx, problem.Run, api.RewriteRequest{}) })
	if err != nil {
		return api.Lease{}, err
	}
	return retry(ctx, create)
}

func openPullRequest(ctx context.Context, door *sandboxclient.Client, id api.RunID, j job) error {
	open := func(draft *bool) (api.PullRequest, error) {
		request := api.PullRequestRequest{Title: j.title, Draft: draft}
		return retry(ctx, func() (api.PullRequest, error) { return door.PullRequest(ctx, id, request) })
	}
	var draft *bool // a new pull request is then a draft, and an open one stays as it is
	if j.ready {
		draft = new(false)
	}
	pull, err := open(draft)
	if hasCode(err, api.SecretFound) { // the title is what someone typed, and the work should not be lost over it
		fmt.Println("the title holds a secret, so the pull request gets another:", err)
		j.title = "Changes of " + string(id)
		pull, err = open(draft)
	}
	if hasCode(err, api.ApprovalRequired, api.ShipDenied) {
		fmt.Println("it stays a draft, since the run may not ship it unasked:", err)
		pull, err = open(new(true))
	}
	if hasCode(err, api.BranchAbsent, api.NothingNew) {
		fmt.Println("the command pushed nothing new, so there is no pull request")
		return nil
	}
	if err != nil {
		return err
	}
	fmt.Println("pull request:", pull.URL)
	return nil
}

// retry calls again, with backoff, while the door says that this may help or gives no answer.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	const maxDelay = 8 * time.Second
	for delay := time.Second / 4; ; delay *= 2 {
		result, err := call()
		if delay > maxDelay || !hasCode(err, api.BranchMoved, api.HeadMismatch, policy.Unavailable) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(delay):
		}
	}
}

func hasCode(err error, codes ...policy.Code) bool {
	return err != nil && slices.Contains(codes, api.CodeOf(err))
}

// advice is what to tell the requester about each 409 that a person must settle.
var advice = map[policy.Code]string{
	api.BranchBusy:         "Another run is at work on this branch. Reply in its thread, or pick another branch.",
	api.Superseded:         "A later run has taken this branch over, and will open the pull request.",
	api.AlreadyMerged:      "This branch's work is merged already. Ask again on a new branch.",
	api.UpstreamRefusal:    "GitHub refused. Ask the repository's admin about its rules.",
	api.UnrewrittenRun:     "The branch holds commits of an earlier run that are not mended yet. Ask again.",
	policy.BaseGone:        "The base branch is gone. Retarget the pull request, and ask again.",
	policy.OthersCommit:    "The branch holds someone else's commit, which the door will not change.",
	policy.MalformedCommit: "The branch holds a malformed commit. Ask for it to be made again with stock git.",
	policy.LimitExceeded:   "The work is over one of the door's limits. Ask for it in smaller parts.",
}

func explain(err error) string {
	if text := advice[api.CodeOf(err)]; text != "" {
		return fmt.Sprintf("%s (%v)", text, err)
	}
	return err.Error()
}
