package sandboxclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// One run, from a request in Slack to its pull request.
func ExampleClient() {
	door := startExampleDoor()
	defer door.stop()
	ctx := context.Background()
	bot := &sandboxclient.Client{URL: door.AdminURL, Key: door.BotKey}

	run := orPanic(bot.CreateRun(ctx, api.CreateRun{
		Repo: "acme/api", Branch: "fix-retry", Requester: "slack:UIVY", IdempotencyKey: "slack-message-1",
	}))
	fmt.Println(run.Author)

	steer := orPanic(bot.Steer(ctx, run.ID, api.Event{Sender: "github:5150", Name: "Raj", Text: "also bump the timeout"}))
	fmt.Println(steer.Prompt)

	// The sandbox gets run.Env, and no other credential.
	door.sandbox(run.Env, `git clone https://github.com/acme/api . && git commit --allow-empty -m Retry && git push origin HEAD:fix-retry`)
	if err := bot.EndRun(ctx, run.ID); err != nil {
		panic(err)
	}

	pull := orPanic(bot.PullRequest(ctx, run.ID, api.PullRequestRequest{Title: "Retry three times"}))
	fmt.Println(pull.Number, pull.Assignee)
	// Output:
	// ivy-dev <4242+ivy-dev@users.noreply.github.com>
	// Raj: also bump the timeout
	// 1 ivy-dev
}

// A refusal is an *api.Error, whose code is stable.
func ExampleClient_CreateRun() {
	door := startExampleDoor()
	defer door.stop()
	ctx := context.Background()
	bot := &sandboxclient.Client{URL: door.AdminURL, Key: door.BotKey}

	request := api.CreateRun{Repo: "acme/api", Branch: "fix-retry", Requester: "slack:UIVY"}
	first := orPanic(bot.CreateRun(ctx, request))
	_, err := bot.CreateRun(ctx, request)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		fmt.Println(refusal.Status, refusal.Code, refusal.Run == first.ID)
	}
	// Output: 409 branch-busy true
}

func ExampleClient_AllAudit() {
	door := startExampleDoor()
	defer door.stop()
	ctx := context.Background()
	admin := &sandboxclient.Client{URL: door.AdminURL, Key: door.AdminKey}
	reviewer := &sandboxclient.Client{URL: door.AdminURL, Key: door.AuditKey}

	orPanic(admin.PutBinding(ctx, "slack:URAJ", api.PutBinding{Login: "raj"}))
	for record, err := range reviewer.AllAudit(ctx, api.AuditFilter{Kind: api.KindBinding}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(record.Action, record.Binding.Principal, record.Binding.Login, record.Binding.Source)
	}
	// Output:
	// created slack:URAJ raj api
	// created slack:UIVY ivy-dev file
}

// exampleDoor is a door before the GitHub stand-in, which has acme/api.
type exampleDoor struct {
	*stage.Stage
	*stage.Door
}

func startExampleDoor() exampleDoor {
	s := orPanic(stage.New(orPanic(os.MkdirTemp("", "gitdoor-example-")), fakegithub.Options{}))
	repo := orPanic(s.GitHub.AddRepo("acme/api"))
	repo.SetRole("ivy-dev", "write")
	repo.SetRole("raj", "write")
	door := exampleDoor{s, orPanic(s.Serve(orPanic(s.Configure("door", "", "", "")), io.Discard))}
	door.sandbox(map[string]string{"REPO": repo.Dir},
		`git init && git -c user.name=Maya -c user.email=maya@example.com commit --allow-empty -m Begin && git push "$REPO" HEAD:refs/heads/main`)
	return door
}

func (d exampleDoor) sandbox(env map[string]string, script string) {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = orPanic(os.MkdirTemp(d.Dir, "")), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		panic(string(out))
	}
}

func (d exampleDoor) stop() {
	err := d.Stop()
	d.Close()
	if err = errors.Join(err, os.RemoveAll(d.Dir)); err != nil {
		panic(err)
	}
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
