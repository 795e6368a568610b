// Package selftest tries what the door assumes of GitHub on an operator's own
// GitHub, with real git and a door of its own. Start at [Run]; checks.go lists
// the assumptions.
//
// It writes only to branches that it has created and to one pull request that it
// has opened, and removes them however it ends.
package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Options say what to test, and where.
type Options struct {
	Config       *config.Config // only its github, signing and limits are used
	Repo         policy.RepoName
	Login        string // of the account that plays the requester
	BranchPrefix string
	GH           string        // the path of the user's gh, or ""
	Team         string        // the slug of a team to ask for a review, or ""
	Only         []Name        // these checks and those that they need; empty is all
	MaxLag       time.Duration // how long GitHub may take to show a change

	// OnStart is called before the first check, with what the name of each branch will begin with.
	OnStart func(branchStem string)
	// OnResult is called as each check ends.
	OnResult func(Result)
}

// session is the state of one self-test.
type session struct {
	Options
	id  string // random; it is in the name of all that the session makes
	dir string

	// These call GitHub past the door, so that no check takes the door's word.
	app      *githubapp.App
	upstream *upstream.Client

	repo          policy.Repo
	defaultBranch policy.Branch
	requester     policy.Account
	bot           policy.Account
	door          *ownDoor

	branches []*branch // all that may exist on GitHub
	pushed   *branch   // the push check's
	pull     int       // the draft check's
}

// Run runs the checks, and cleans up even if ctx has ended. After an error nothing
// has been written to GitHub. Neither the report nor the error holds a secret.
func Run(ctx context.Context, options Options) (Report, error) {
	s := &session{Options: options, id: "gitdoor-selftest-" + strings.ToLower(rand.Text()[:10])}
	report, err := s.run(ctx)
	if err != nil {
		return Report{}, errors.New(redact(err.Error()))
	}
	return report, nil
}

func (s *session) run(ctx context.Context) (Report, error) {
	if _, err := policy.ParseBranch(s.branchStem()); err != nil {
		return Report{}, fmt.Errorf("the branch prefix cannot be used: %w", err)
	}
	github := s.Config.GitHub
	report := Report{
		StartedAt:     time.Now().UTC().Truncate(time.Second),
		APIURL:        github.APIURL,
		GitURL:        github.GitURL,
		NoreplyDomain: github.NoreplyDomain,
		Repo:          s.Repo,
		Login:         s.Login,
	}
	var err error
	report.GitVersion, err = gitcmd.Version(ctx)
	if err != nil {
		return Report{}, err
	}
	s.app, err = door.NewApp(github)
	if err != nil {
		return Report{}, err
	}
	defer s.app.Close()
	s.upstream = upstream.New(s.app, github.GitURL, s.Config.Limits.StallTimeout)
	defer s.upstream.Close()
	if err := s.findRepo(ctx); err != nil {
		return Report{}, err
	}
	if err := s.findAccounts(ctx); err != nil {
		return Report{}, err
	}

	dir, err := os.MkdirTemp("", "gitdoor-selftest-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(dir)
	s.dir, err = filepath.Abs(dir)
	if err != nil {
		return Report{}, err
	}
	if err := os.WriteFile(s.gitConfigPath(), []byte(gitConfig), 0o600); err != nil {
		return Report{}, err
	}
	s.door, err = startDoor(ctx, s.Config, config.Signing{}, s.dir, s.requester)
	if err != nil {
		return Report{}, fmt.Errorf("start a door: %w", err)
	}

	s.OnStart(s.branchStem())
	report.Checks = s.runChecks(ctx)
	// Stopping waits for the door's requests, so that none of them writes after the cleanup.
	s.door.stop()
	report.Cleanup = s.cleanUp(context.WithoutCancel(ctx))
	report.Interrupted = ctx.Err() != nil
	return report, nil
}

func (s *session) branchStem() string { return s.BranchPrefix + s.id }

func (s *session) findRepo(ctx context.Context) error {
	found, err := s.app.Repository(ctx, s.Repo)
	if errors.Is(err, githubapp.ErrNotFound) {
		return fmt.Errorf("GitHub has no repository %s, or the App is not installed on it", s.Repo)
	}
	if err != nil {
		return fmt.Errorf("%w; gitdoor doctor says how to mend the App's setup", err)
	}
	// GitHub follows a rename, but the user has confirmed only the name that they gave.
	if found.Name.Lower() != s.Repo.Lower() {
		return fmt.Errorf("%s is now called %s; if you mean that repository, give its new name", s.Repo, found.Name)
	}
	s.repo = found.Repo
	branches, err := s.upstream.Branches(ctx, s.repo)
	if err != nil {
		return err
	}
	if branches.Tips[branches.Default].IsZero() {
		return fmt.Errorf("%s is empty, and the first branch pushed would become its default; add a commit first", s.Repo)
	}
	s.defaultBranch = branches.Default
	return nil
}

func (s *session) findAccounts(ctx context.Context) error {
	user, err := s.app.UserByLogin(ctx, s.Login)
	if errors.Is(err, githubapp.ErrNotFound) {
		return fmt.Errorf("GitHub has no user with the login %s", s.Login)
	}
	if err != nil {
		return err
	}
	if user.Type != "User" {
		return fmt.Errorf("%s is of type %s on GitHub; give a person's login, such as your own", s.Login, user.Type)
	}
	s.requester = user.Account
	s.bot, err = s.app.Bot(ctx)
	return err
}

func (s *session) runChecks(ctx context.Context) []Result {
	var results []Result
	passed := map[Name]bool{}
	for _, c := range selected(s.Only) {
		var result Result
		switch {
		case ctx.Err() != nil:
			result = Result{Status: Skipped, Detail: "interrupted"}
		case c.needs != "" && !passed[c.needs]:
			result = Result{Status: Skipped, Detail: fmt.Sprintf("it needs %s, which did not pass", c.needs)}
		default:
			result = s.runCheck(ctx, c)
		}
		result.Name = c.name
		result.Assumption = c.assumption
		passed[c.name] = result.Status == Passed
		s.OnResult(result)
		results = append(results, result)
	}
	return results
}

func (s *session) runCheck(ctx context.Context, c check) Result {
	s.door.log.take() // what is there belongs to earlier checks
	found, err := c.run(s, ctx)
	result := Result{Status: Passed, Detail: found.text, LagMilliseconds: found.lagMilliseconds()}
	reason, skipped := errors.AsType[skip](err)
	switch {
	case skipped:
		result = Result{Status: Skipped, Detail: string(reason)}
	case err != nil && ctx.Err() != nil:
		result = Result{Status: Skipped, Detail: "interrupted"}
	case err != nil:
		result.Status = Failed
		result.Detail = err.Error()
		result.Output = slices.Concat(gitOutput(err), s.door.log.take())
	}
	return result.redacted()
}
