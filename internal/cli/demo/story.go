package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

const asRaj = "--author=Raj <raj@example.com>"

func (d *demo) tell(ctx context.Context) error {
	d.say("gitdoor is a sandbox's only git remote. Here it stands between real git and a stand-in for GitHub.")
	if err := d.rejecting(ctx); err != nil {
		return err
	}
	if err := d.recording(ctx); err != nil {
		return err
	}
	if err := d.guardingContent(ctx); err != nil {
		return err
	}
	return d.signing(ctx)
}

// sandbox creates Ivy's run, and returns a shell under its env.
func (d *demo) sandbox(ctx context.Context, repo policy.RepoName, branch policy.Branch) (api.Lease, *shell, error) {
	request := api.CreateRun{Repo: repo, Branch: branch, Requester: stage.Ivy, RequesterName: "Ivy"}
	run, err := d.door.Bot.CreateRun(ctx, request)
	return run, d.shell(ctx, run.Env), err
}

func (d *demo) rejecting(ctx context.Context) error {
	d.heading("Ivy asks in Slack, and the bot creates a run. Its commits are hers, and a clean push lands.")
	run, s, err := d.sandbox(ctx, strict, "fix-retry")
	if err != nil {
		return err
	}
	d.quote(fmt.Sprintf("author     %s\ncommitter  %s\n", run.Author, run.Committer))
	d.say("")
	s.git("clone", "-q", run.RemoteURL, ".")
	s.git("switch", "-qc", "fix-retry")
	s.write("retries = 3\ntimeout = 5s\n")
	s.git("commit", "-qam", "Retry three times")
	s.git("push", "origin", "fix-retry")
	landed := s.upstream(strict, "for-each-ref")
	s.require(strings.Contains(landed, s.quietly("rev-parse", "HEAD")), "the commit is not upstream")
	if s.err != nil {
		return s.err
	}

	d.heading("The default branch is refused.")
	s.refused(policy.DefaultBranch, "push", "origin", "HEAD:main")
	if s.err != nil {
		return s.err
	}

	d.heading("So is anyone else's name on a commit.")
	s.write("retries = 3\ntimeout = 30s\n")
	s.git("commit", "-qam", "Bump the timeout", asRaj)
	s.refused(policy.ForeignAuthor, "push", "origin", "fix-retry")
	s.require(s.upstream(strict, "for-each-ref") == landed, "a refused push moved a branch upstream")
	if s.err != nil {
		return s.err
	}
	return d.door.Bot.EndRun(ctx, run.ID)
}

func (d *demo) recording(ctx context.Context) error {
	d.heading(string(lenient) + " is in record mode. Raj steers Ivy's run there, and his commit lands with a warning.")
	run, s, err := d.sandbox(ctx, lenient, "bump-timeout")
	if err != nil {
		return err
	}
	id := string(run.ID)
	s.quietly("clone", run.RemoteURL, ".")
	s.quietly("switch", "-c", "bump-timeout")
	s.gitdoor("bot", d.BotKey, "run", "steer", id, "--sender", string(stage.Raj), "--name", "Raj", "bump the timeout")
	s.write("retries = 0\ntimeout = 30s\n")
	s.git("commit", "-qam", "Bump the timeout", asRaj)
	s.git("push", "origin", "bump-timeout")
	author := func() string { return s.upstream(lenient, "log", "-1", "--format=%an <%ae>", "bump-timeout") }
	s.require(strings.HasSuffix(asRaj, author()), "Raj's commit is not upstream")
	if s.err != nil {
		return s.err
	}

	d.heading("The rewrite makes the commit Ivy's, and the pull request opens, assigned to her.")
	s.gitdoor("bot", d.BotKey, "run", "rewrite", id)
	s.git("fetch", "-q")
	s.git("log", "-1", "--format=%h %s, by %an, committed by %cn", "origin/bump-timeout")
	s.require(author() == run.Author.String(), "the commit upstream is not by %s", run.Author)
	s.gitdoor("bot", d.BotKey, "run", "pr", id, "--title", "Bump the timeout")
	pulls := d.repos[lenient].Pulls()
	assigned := len(pulls) == 1 && slices.Equal(pulls[0].Assignees, []string{"ivy-dev"})
	s.require(assigned, "no pull request is assigned to ivy-dev")
	if s.err != nil {
		return s.err
	}
	d.say("\n   Its body begins: %s", strings.SplitN(pulls[0].Body, "\n", 2)[0])

	if err := d.callingAPI(ctx, run); err != nil {
		return err
	}

	d.heading("A reviewer sees who pushed what, as whom.")
	pushes := s.gitdoor("reviewer", d.AuditKey, "audit", "list", "--kind", "push")
	for _, want := range []string{"accepted", "default-branch", "foreign-author", "recorded"} {
		s.require(strings.Contains(pushes, want), "the audit log shows no push as %s", want)
	}
	if s.err != nil {
		return s.err
	}
	if err := d.metrics(ctx); err != nil {
		return err
	}
	return d.door.Bot.EndRun(ctx, run.ID)
}

var counted = regexp.MustCompile(`(?m)^gitdoor_(pushes|foreign_identities|rewrites)_total\{.*\} [1-9].*\n`)

func (d *demo) metrics(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.door.AdminURL+"/metrics", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	series := strings.Join(counted.FindAllString(string(text), -1), "")
	d.say("\n   From %s:", request.URL)
	d.quote(series)
	if n := strings.Count(series, "gitdoor_pushes_total"); n != 4 {
		return fmt.Errorf("the metrics count %d kinds of push, not 4", n)
	}
	return nil
}
