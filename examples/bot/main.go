// Command bot is a small, whole bot. It creates a run, starts a command in it,
// opens the pull request, and ends the run:
//
//	bot -repo acme/api -branch add-jitter -requester slack:UIVY -title "Add jitter" -- sh work.sh
//
// It finds the door through GITDOOR_ADMIN_URL and GITDOOR_API_KEY, and needs git and
// gitdoor-sandbox on PATH. A temporary directory stands in for the sandbox. That
// isolates nothing, so a real bot starts a container there.
//
// With -webhook it also receives the door's webhook, whose secret is in GITDOOR_WEBHOOK_SECRET,
// and asks on the terminal about each write that parks.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gitdoor/gitdoor/api"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// job is what a person asked for.
type job struct {
	run     api.CreateRun
	title   string
	ready   bool
	webhook string
	command []string
}

func main() {
	j, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bot:", err)
		os.Exit(2)
	}
	door := &sandboxclient.Client{URL: os.Getenv("GITDOOR_ADMIN_URL"), Key: os.Getenv("GITDOOR_API_KEY")}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = work(ctx, door, j)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bot:", explain(err))
		os.Exit(1)
	}
}

func parseFlags() (job, error) {
	var j job
	flag.StringVar((*string)(&j.run.Repo), "repo", "", "the repository, as OWNER/NAME")
	flag.StringVar((*string)(&j.run.Branch), "branch", "", "the branch to work on")
	flag.StringVar((*string)(&j.run.Requester), "requester", "", "who asked, such as slack:UIVY")
	flag.StringVar(&j.title, "title", "", "the pull request's title")
	flag.BoolVar(&j.ready, "ready", false, "open it ready for review, if the door lets the run ship")
	flag.StringVar(&j.webhook, "webhook", "", "the address at which to receive the door's webhook")
	flag.Parse()
	j.command = flag.Args()
	if j.title == "" || len(j.command) == 0 {
		return job{}, errors.New("give -repo, -branch, -requester and -title, and then a command")
	}
	return j, nil
}

func work(ctx context.Context, door *sandboxclient.Client, j job) (err error) {
	lease, err := createRun(ctx, door, j.run)
	if err != nil {
		return err
	}
	defer func() {
		// The token must stop working even if the bot was interrupted.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		err = errors.Join(err, door.EndRun(ctx, lease.ID))
	}()
	if lease.Notice != "" {
		fmt.Println(lease.Notice)
	}
	if j.webhook != "" {
		stop, err := receiveWebhooks(ctx, j.webhook, approvals{door, lease.ID, j.run.Requester, bufio.NewScanner(os.Stdin)})
		if err != nil {
			return err
		}
		defer func() { _ = stop() }()
	}
	if err := runInSandbox(ctx, lease, j.command); err != nil {
		return err
	}
	return openPullRequest(ctx, door, lease.ID, j)
}

// runInSandbox starts the command in a clone, on the run's branch. It gets the
// run's env and nothing of the bot's, whose API key could make a run for anyone.
func runInSandbox(ctx context.Context, lease api.Lease, command []string) error {
	home, err := os.MkdirTemp("", "sandbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	checkout := filepath.Join(home, "work")
	if err := os.Mkdir(checkout, 0o700); err != nil {
		return err
	}
	start := lease.Base
	if !lease.StartTip.IsZero() {
		start = lease.Branch
	}
	for _, args := range [][]string{
		{"gitdoor-sandbox", "setup"},
		{"git", "clone", "-q", "--branch", string(start), lease.RemoteURL, "."},
		{"git", "switch", "-q", "-C", string(lease.Branch)},
		command,
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = checkout
		cmd.Env = append(sandboxclient.EnvForSetup(lease), "HOME="+home, "PATH="+os.Getenv("PATH"))
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("run %s: %w", args[0], err)
		}
	}
	return nil
}
