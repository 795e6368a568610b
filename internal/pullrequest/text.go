package pullrequest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// GitHub's limits, in characters.
const (
	maxTitle = 256
	maxBody  = 65536
)

// prepareTexts sets the title and body, free of foreign trailers: a squash merge
// copies both into a commit. What the request leaves out is the open pull
// request's own, and is cleaned too.
func (s *submission) prepareTexts(ctx context.Context, branch *judge.Case) error {
	clean := judge.NewRule(s.run, branch.Policy).DropTrailers
	// Joining a title's lines can make a new trailer, so it is cleaned before and after.
	title := clean(cmp.Or(s.request.Title, s.pull.Title))
	s.title = clean(strings.Join(strings.Fields(title), " "))
	if s.title == "" {
		return api.Invalidf("a pull request needs a title that is not a co-author line")
	}
	if length := utf8.RuneCountInString(s.title); length > maxTitle {
		return api.Invalidf("the title has %d characters, and GitHub takes %d", length, maxTitle)
	}
	body := s.pull.Body
	if s.request.Body != nil {
		body = *s.request.Body
	}
	line, err := s.attribution(ctx, branch)
	if err != nil {
		return err
	}
	s.body = clean(line.Apply(clean(body)))
	if length := utf8.RuneCountInString(s.body); length > maxBody {
		return api.Invalidf("with the door's line the body has %d characters, and GitHub takes %d", length, maxBody)
	}
	return nil
}

// attribution adds up all the runs on the branch.
func (s *submission) attribution(ctx context.Context, branch *judge.Case) (policy.Attribution, error) {
	runs, err := s.runsOnBranch(ctx)
	if err != nil {
		return policy.Attribution{}, err
	}
	var each []policy.Attribution
	for _, run := range runs {
		login := s.login()
		if run.Account.ID != s.run.Account.ID {
			login = s.service.currentLogin(ctx, run.Account)
		}
		each = append(each, policy.Attribution{
			Requester:   policy.Person{Principal: run.Requester, Name: run.RequesterName},
			Login:       login,
			TriggeredBy: run.TriggeredBy,
			Steerers:    run.Steerers,
		})
	}
	line := each[0]
	line.Later = each[1:]
	line.Holds, line.Dropped, err = branch.OtherAuthors(ctx, runs)
	return line, err
}

// runsOnBranch returns the runs whose work the branch may hold, oldest first. A
// branch's name can be used again, so they begin with the last that found nothing on it.
func (s *submission) runsOnBranch(ctx context.Context) ([]*store.Run, error) {
	newestFirst, err := s.service.Store.WriteRunsOn(ctx, s.run.RepoID, s.run.Branch)
	if err != nil {
		return nil, err
	}
	var runs []*store.Run
	for _, run := range newestFirst {
		runs = append(runs, run)
		start, err := s.service.Store.StartState(ctx, run.ID)
		if err != nil {
			return nil, err
		}
		if len(start.Commits) == 0 {
			break
		}
	}
	slices.Reverse(runs)
	return runs, nil
}

// currentLogin asks by id: since the run began, a stranger may have taken the login.
func (s *Service) currentLogin(ctx context.Context, account policy.Account) string {
	if account.ID == 0 {
		return ""
	}
	user, _ := s.App.UserByID(ctx, account.ID) // with no login, nobody is mentioned or assigned
	return user.Login
}
