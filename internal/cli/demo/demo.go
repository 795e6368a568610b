// Package demo shows a door at work, with real git and the GitHub stand-in, all
// on loopback. Start at [Run]; story.go is the script. Every output that it prints
// is real, and a step that goes otherwise than told is an error.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/policy"
)

// Options say where and how the demo runs.
type Options struct {
	Out   io.Writer
	Color bool
	Keep  bool // stay up after the story, until the context ends
	// Gitdoor runs the command line with this API key against this admin listener.
	Gitdoor func(ctx context.Context, adminURL, key string, args []string, out io.Writer) error
}

// The first repository rejects foreign identities, and the second records them.
const (
	strict  policy.RepoName = "acme/api"
	lenient policy.RepoName = "acme/legacy"
)

type demo struct {
	Options
	*stage.Stage
	door    *stage.Door
	repos   map[policy.RepoName]*fakegithub.Repo
	chapter int
}

// Run tells the story, and removes all that it made.
func Run(ctx context.Context, options Options) (err error) {
	if _, err := gitcmd.Version(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gitdoor-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	absoluteDir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	d := &demo{Options: options, repos: map[policy.RepoName]*fakegithub.Repo{}}
	d.Stage, err = stage.New(absoluteDir, fakegithub.Options{Permissions: fakegithub.AllPermissions()})
	if err != nil {
		return err
	}
	defer d.Close()
	override := fmt.Sprintf("repos:\n  %s: {policy: {author: record, committer: record, trailer: record}}", lenient)
	files, err := d.Configure("door", "", "", override)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(absoluteDir, "door.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	if err := errors.Join(d.seed(ctx, strict), d.seed(ctx, lenient)); err != nil {
		return err
	}
	d.door, err = d.Serve(files, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.door.Stop()) }()

	if _, err := d.door.Admin.PutBinding(ctx, stage.Raj, api.PutBinding{Login: "raj"}); err != nil {
		return err
	}
	err = d.tell(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("step %d of the demo went otherwise than it should: %w", d.chapter, err)
	}
	if !d.Keep {
		d.say("\nEvery step went as it should. To try it by hand: gitdoor demo --keep")
		return nil
	}
	d.invite(log.Name())
	<-ctx.Done()
	return nil
}

// seed adds a repository with one commit on main.
func (d *demo) seed(ctx context.Context, name policy.RepoName) error {
	repo, err := d.GitHub.AddRepo(name)
	if err != nil {
		return err
	}
	d.repos[name] = repo
	repo.SetRole("ivy-dev", "write")
	repo.SetRole("raj", "write")
	repo.AddSamples()
	s := d.shell(ctx, map[string]string{
		"GIT_AUTHOR_NAME":     "Maya",
		"GIT_AUTHOR_EMAIL":    "maya@example.com",
		"GIT_COMMITTER_NAME":  "Maya",
		"GIT_COMMITTER_EMAIL": "maya@example.com",
	})
	s.quietly("init", "-b", "main")
	s.write("retries = 0\ntimeout = 5s\n")
	s.quietly("add", ".")
	s.quietly("commit", "-m", "Add the retry settings")
	s.quietly("push", repo.Dir, "main")
	return s.err
}

func (d *demo) invite(log string) {
	d.say("\n%s", d.bold("The door stays up until Ctrl-C. In another terminal:"))
	d.say(`
export GITDOOR_ADMIN_URL=%[1]s
export GITDOOR_API_KEY=%[2]s
AUDIT_KEY=%[3]s
ADMIN_KEY=%[4]s

To work as an agent would, confined and in a fresh clone, with a draft at the end:

  gitdoor agent --repo %[5]s --requester %[6]s -- sh -c 'git commit --allow-empty -m "Try it" && git push'

To push by hand, open a shell under a new run:

  gitdoor run exec --repo %[5]s --branch try-it --requester %[6]s -- sh

and in that shell:

  cd "$(mktemp -d)" && git clone %[8]s/%[5]s.git . && git switch -c try-it
  git commit --allow-empty -m "Try it" && git push origin try-it
  exit

Read the audit log:

  GITDOOR_API_KEY=$AUDIT_KEY gitdoor audit list

The audit page  %[1]s/audit (log in with any name, and AUDIT_KEY's value as the password)
The door's log  %[7]s`, d.door.AdminURL, d.BotKey, d.AuditKey, d.AdminKey, strict, stage.Ivy, log, d.door.URL)
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d *demo) bold(text string) string {
	if !d.Color {
		return text
	}
	return "\x1b[1m" + text + "\x1b[0m"
}

func (d *demo) heading(title string) {
	d.chapter++
	d.say("\n%s\n", d.bold(fmt.Sprintf("%d. %s", d.chapter, title)))
}
