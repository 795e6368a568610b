package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/selftest"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func selftestCommand() *cobra.Command {
	var path string
	var confirmed bool
	options := selftest.Options{MaxLag: time.Minute}
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Try what the door assumes of GitHub, on a scratch repository",
		Args:  arguments(),
		Long: `Take real git through a temporary door to your GitHub, and print a pass or a fail for each
thing that the door assumes. It pushes branches and opens a pull request, and removes them
when it ends. It needs no running door, and adds nothing to your audit log.

The exit status is 0 if no check failed, 1 if one did, 2 if something could not be removed,
and 130 after Ctrl-C.`,
		Example: "  gitdoor selftest --repo acme/scratch --login ivy-dev\n" +
			"  gitdoor selftest --repo acme/scratch --login ivy-dev --yes --json > report.json",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options.Config, err = config.Load(path)
			if err != nil {
				return err
			}
			options.GH, _ = exec.LookPath("gh") // without it, its check is skipped
			if !confirmed {
				if err := confirmRepo(cmd, options); err != nil {
					return err
				}
			}
			return runSelftest(cmd, options)
		},
	}
	configFlag(cmd, &path)
	jsonFlag(cmd)
	parsedFlag(cmd, &options.Repo, "repo", "the scratch repository, as `owner/name`", policy.ParseRepoName)
	parsedFlag(cmd, &options.Login, "login",
		"the GitHub `login` that plays the requester, such as your own", policy.ParseLogin)
	parsedFlag(cmd, &options.MaxLag, "max-lag",
		"the `time` that GitHub may take to show a change (default 1m)", parseLag)
	listFlag(cmd, &options.Only, "only", "run only this `check`, and those that it needs", selftest.ParseName)
	cmd.Flags().StringVar(&options.BranchPrefix, "branch-prefix", "",
		"begin each branch's name with this `text`, such as agent/, to meet the rulesets that your runs meet")
	cmd.Flags().StringVar(&options.Team, "team", "", "have gh ask the team with this `slug` for a review")
	cmd.Flags().BoolVar(&confirmed, "yes", false, "do not ask to confirm the repository")
	choices(cmd, "only", selftest.Names()...)
	required(cmd, "repo", "login")
	return cmd
}

func parseLag(text string) (time.Duration, error) {
	seconds, err := parseSeconds(text)
	return time.Duration(seconds) * time.Second, err
}

// confirmRepo says what will happen, and has the user type the repository's name.
func confirmRepo(cmd *cobra.Command, options selftest.Options) error {
	const question = `This writes to %[1]s/%[2]s, which should be a scratch repository.

  - It pushes a few branches with random names, and opens one pull request.
  - The commits are in the name of %[3]s, who is also mentioned and assigned.
  - The repository's workflows and webhooks will run, and its watchers will hear of it.
  - It deletes the branches and closes the pull request, also after a failure or Ctrl-C.
    GitHub keeps the closed pull request, its commits, and an LFS object of 1 KB.

Type %[2]s to go on: `
	out := cmd.ErrOrStderr()
	fmt.Fprint(out, printableLines(fmt.Sprintf(question, options.Config.GitHub.GitURL, options.Repo, options.Login)))
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), 1024)).ReadString('\n')
		typed <- strings.TrimSpace(line)
	}()
	defer fmt.Fprintln(out)
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case answer := <-typed:
		if !strings.EqualFold(answer, string(options.Repo)) {
			return fmt.Errorf("nothing was done: type %s to confirm it, or in a script give --yes", options.Repo)
		}
		return nil
	}
}

func runSelftest(cmd *cobra.Command, options selftest.Options) error {
	// A closed terminal or pipe must not stop the cleanup.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)
	stopNotice := context.AfterFunc(ctx, func() {
		note(cmd, "interrupted; waiting for GitHub, then cleaning up. A second Ctrl-C leaves the branches there")
	})
	defer stopNotice()

	// With --json a person can still watch, on standard error.
	out := cmd.OutOrStdout()
	if wantsJSON(cmd) {
		out = cmd.ErrOrStderr()
	}
	options.OnStart = func(branchStem string) {
		fmt.Fprintf(out, "Testing %s, on branches named %s-*\n\n", options.Repo, printable(branchStem))
	}
	options.OnResult = func(result selftest.Result) { printCheck(out, result) }
	report, err := selftest.Run(ctx, options)
	if err != nil {
		return err
	}
	printSelftestEnd(out, report)
	if wantsJSON(cmd) {
		if err := show(cmd, versionedReport{version(), report}, nil); err != nil {
			return err
		}
	}
	switch {
	case report.LeftAnything():
		return exitStatus(2)
	case report.Interrupted:
		return exitStatus(130)
	case report.Count(selftest.Failed) > 0:
		return exitStatus(1)
	}
	return nil
}

type versionedReport struct {
	Version string `json:"version"`
	selftest.Report
}

// printCheck uses columns of a fixed width, since each line is printed as soon as it is known.
func printCheck(out io.Writer, result selftest.Result) {
	line := func(status selftest.Status, name selftest.Name, text string) {
		fmt.Fprintf(out, "%-7s  %-13s  %s\n", status, name, printable(text))
	}
	detail := result.Detail
	if lag := result.LagMilliseconds; lag != nil {
		detail += fmt.Sprintf(" (lag %d ms)", *lag)
	}
	line(result.Status, result.Name, detail)
	for _, text := range result.Output {
		line("", "", "  "+text)
	}
	if result.Status == selftest.Failed {
		line("", "", "the door assumes: "+result.Assumption)
	}
}

func printSelftestEnd(out io.Writer, report selftest.Report) {
	if len(report.Cleanup) > 0 {
		fmt.Fprintln(out)
	}
	for _, removal := range report.Cleanup {
		text := removal.What
		if removal.Reason != "" {
			text += ": " + removal.Reason
		}
		fmt.Fprintf(out, "%-7s  %s\n", removal.Fate, printable(text))
	}
	ending := "No branch or open pull request is left."
	if report.LeftAnything() {
		ending = `Remove what is marked "left" by hand.`
	}
	fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped. %s\n",
		report.Count(selftest.Passed), report.Count(selftest.Failed), report.Count(selftest.Skipped), ending)
}
