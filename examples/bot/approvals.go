package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// approvals asks the requester about each write that the run parks. The terminal stands in for their chat.
type approvals struct {
	door    *sandboxclient.Client
	run     api.RunID
	person  policy.Principal
	answers *bufio.Scanner
}

// receiveWebhooks serves the door's webhook until stop is called.
func receiveWebhooks(ctx context.Context, address string, a approvals) (stop func() error, err error) {
	verifier, err := standardwebhooks.NewWebhook(os.Getenv("GITDOOR_WEBHOOK_SECRET"))
	if err != nil {
		return nil, fmt.Errorf("GITDOOR_WEBHOOK_SECRET: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	parked := make(chan struct{}, 1)
	receive := func(w http.ResponseWriter, r *http.Request) {
		var event api.Webhook
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 16<<20))
		if err != nil || verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &event) != nil {
			http.Error(w, "this is not from the door", http.StatusUnauthorized)
			return
		}
		// A person takes longer than the door waits, so they are asked after the answer.
		if event.Type == api.ActionParkedEvent && len(parked) == 0 {
			parked <- struct{}{}
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(receive), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	go func() {
		for range parked {
			if err := a.askAboutAll(ctx); err != nil {
				fmt.Fprintln(os.Stderr, "bot:", err)
			}
		}
	}()
	return server.Close, nil
}

// askAboutAll goes by the door's list, since a webhook can come twice.
func (a approvals) askAboutAll(ctx context.Context) error {
	actions, err := a.door.AllActions(ctx, api.ActionFilter{Run: a.run})
	if err != nil {
		return err
	}
	for _, action := range actions {
		changes, _ := json.Marshal(action.Changes) // the sandbox wrote these texts, so they are shown quoted
		fmt.Printf("the run wants to make %+q\ntype yes, or why not: ", changes)
		if !a.answers.Scan() {
			return nil // it stays parked, and can be approved after the run has ended
		}
		if err := a.decide(ctx, action, strings.TrimSpace(a.answers.Text())); err != nil {
			return err
		}
	}
	return nil
}

func (a approvals) decide(ctx context.Context, action api.Action, answer string) error {
	if answer != "yes" {
		_, err := a.door.Reject(ctx, action.Run, api.Rejection{Action: action.ID, Approver: a.person, Reason: answer})
		return err
	}
	approval := api.Approval{Action: action.ID, Approver: a.person, Class: policy.Trusted}
	made, err := retry(ctx, func() (api.Approval, error) { return a.door.Approve(ctx, action.Run, approval) })
	if err == nil {
		fmt.Println(made.Outcome, made.OutcomeReason)
	}
	return err
}
