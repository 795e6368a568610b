// Package pullrequest is a run's whole last step: rewrite the branch, pass the
// ship gate, and open or edit the pull request as the App. Start at
// [Service.Submit]. No push can come between the check and the opening, and if
// the rewrite fails nothing is opened.
package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/rewrite"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Service opens and edits pull requests.
type Service struct {
	Store    *store.Store
	App      *githubapp.App
	Upstream *upstream.Client
	Repos    *repos.Directory
	Runs     *runs.Service
	Rewrites *rewrite.Service
	Metrics  *metrics.Metrics
}

// submission is one call's state.
type submission struct {
	*Service
	key      api.KeyName
	request  api.PullRequestRequest
	run      *store.Run
	verified rewrite.Result
	login    func() string // the requester's now; empty if they are unbound or GitHub cannot say
	pull     githubapp.Pull
	created  bool
}

// Submit opens the run's pull request, or edits the one that is open.
func (s *Service) Submit(ctx context.Context, key api.KeyName, id api.RunID, request api.PullRequestRequest) (api.PullRequest, error) {
	run, err := s.Runs.FindWriter(ctx, id)
	if err != nil {
		return api.PullRequest{}, err
	}
	if err := s.Runs.ForceRejectMode(ctx, key, run); err != nil {
		return api.PullRequest{}, err
	}
	sub := &submission{Service: s, key: key, request: request, run: run}
	var assignee string
	err = s.Rewrites.WithBranchLock(ctx, run, func(ctx context.Context) error {
		sub.login = sync.OnceValue(func() string { return s.currentLogin(ctx, run.Account) })
		go sub.login() // beside the rewrite
		err := sub.submit(ctx)
		if errors.Is(err, errOpenedMeanwhile) {
			err = sub.submit(ctx) // it may have another base, and must be judged against that
		}
		if err == nil {
			assignee = sub.assign(ctx)
		}
		return sub.audit(ctx, err)
	})
	result := metrics.Edited
	if sub.created {
		result = metrics.Opened
	}
	s.Metrics.PullRequests.Inc(metrics.ResultOf(result, err))
	return api.PullRequest{
		Number: sub.pull.Number, URL: sub.pull.URL, Draft: sub.pull.Draft, Created: sub.created,
		Assignee: assignee, Rewrite: sub.verified.Rewrite,
	}, err
}

var errOpenedMeanwhile = errors.New("someone else opened a pull request for the branch meanwhile")

func (s *submission) submit(ctx context.Context) (err error) {
	if s.verified, err = s.Rewrites.RewriteLocked(ctx, s.key, s.run.ID, api.RewriteRequest{}); err != nil {
		return err
	}
	s.run = s.verified.Run
	if s.verified.Pull == nil {
		return s.open(ctx)
	}
	s.pull = *s.verified.Pull
	return s.edit(ctx)
}

func (s *submission) open(ctx context.Context) error {
	if !s.verified.Ahead {
		return api.Errorf(http.StatusConflict, api.NothingNew, "%s has no commit that %s lacks", s.run.Branch, s.run.Base)
	}
	draft := s.request.Draft == nil || *s.request.Draft
	title, body, err := s.texts()
	if err == nil && !draft {
		err = s.passShipGate(ctx)
	}
	if err == nil {
		err = s.storeIntent(ctx)
	}
	if err != nil {
		return err
	}
	repo := s.run.Repository()
	s.pull, err = s.App.CreatePull(ctx, repo, githubapp.NewPull{Head: s.run.Branch, Base: s.run.Base, Title: title, Body: body, Draft: draft})
	if err != nil {
		// GitHub refuses a second one, and may have made this one although its answer was lost.
		if open, _ := s.App.OpenPulls(ctx, repo, s.run.Branch); len(open) > 0 {
			s.created = s.created || open[0].Title == title && open[0].Body == body
			return errOpenedMeanwhile
		}
		return err
	}
	s.created = true
	return s.awaitHead(ctx)
}

func (s *submission) edit(ctx context.Context) error {
	draft := s.pull.Draft
	if s.request.Draft != nil {
		draft = *s.request.Draft
	}
	title, body, err := s.texts()
	if err == nil && s.pull.Draft && !draft {
		err = s.passShipGate(ctx)
	}
	if err == nil {
		err = s.awaitHead(ctx)
	}
	if err == nil {
		err = s.storeIntent(ctx)
	}
	if err == nil && (title != s.pull.Title || body != s.pull.Body) {
		_, err = s.App.EditPull(ctx, s.run.Repository(), s.pull.Number, title, body)
	}
	if err == nil && draft != s.pull.Draft {
		if err = s.App.SetDraft(ctx, s.run.Repository(), s.pull, draft); err == nil {
			s.pull.Draft = draft
		}
	}
	return err
}

// texts returns the title and body, free of foreign co-author lines: a squash
// merge copies both into a commit. What the request leaves out is the open pull
// request's own, and is cleaned too.
func (s *submission) texts() (title, body string, err error) {
	rule := policy.Rule{Author: s.run.Author, Bot: s.run.Committer}
	clean := func(text string) string { return policy.DropCoAuthors(text, rule.Allows) }
	if body = s.pull.Body; s.request.Body != nil {
		body = *s.request.Body
	}
	line := policy.Attribution{
		Requester: policy.Person{Principal: s.run.Requester, Name: s.run.RequesterName},
		Login:     s.login(), TriggeredBy: s.run.TriggeredBy, Steerers: s.run.Steerers,
	}
	title = clean(strings.Join(strings.Fields(clean(cmp.Or(s.request.Title, s.pull.Title))), " "))
	if title == "" {
		return "", "", api.Invalidf("a pull request needs a title that is not a co-author line")
	}
	return title, clean(line.Apply(clean(body))), nil
}

func (s *submission) passShipGate(ctx context.Context) error {
	rules, err := s.Repos.Policy(ctx, s.run.Repository())
	if err != nil {
		return err
	}
	approval, err := s.Store.Approval(ctx, s.run.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	switch policy.Ship(s.run.Class, rules.Ship, approval.Tip, s.verified.Rewrite.Tip) {
	case policy.ShipAllowed:
		return nil
	case policy.ShipNeedsApproval:
		return api.Errorf(http.StatusConflict, api.ApprovalRequired,
			"ready for review needs a person's approval of %s: POST /v1/runs/%s/approvals, or keep it a draft", s.verified.Rewrite.Tip, s.run.ID)
	default:
		return api.Errorf(http.StatusForbidden, api.ShipDenied, "a run of class %s may open only drafts; a person can mark one ready on GitHub", s.run.Class)
	}
}

// awaitHead requires the pull request to show the verified tip. GitHub's
// head.sha trails a push, so a difference counts only if the branch really
// moved, or it lasts.
func (s *submission) awaitHead(ctx context.Context) error {
	const patience = 10 * time.Second
	repo, tip, start := s.run.Repository(), s.verified.Rewrite.Tip, time.Now()
	for head, pause := s.pull.Head, 50*time.Millisecond; head != tip; pause = min(2*pause, time.Second) {
		now, err := s.Upstream.Branches(ctx, repo, s.run.Branch)
		switch {
		case err != nil:
			return err
		case now.Tips[s.run.Branch] != tip:
			return api.Errorf(http.StatusConflict, api.BranchMoved, "someone moved %s past the door, so %s does not show the verified %s; call again", s.run.Branch, s.pull.URL, tip)
		case time.Since(start) > patience:
			return api.Errorf(http.StatusConflict, api.HeadMismatch, "after %s, %s still shows %s and not the verified %s; call again", patience, s.pull.URL, head, tip)
		}
		time.Sleep(pause)
		pull, err := s.App.Pull(ctx, repo, s.pull.Number)
		if head = pull.Head; err != nil {
			return err
		}
	}
	return nil
}

// currentLogin asks by id: since the run began, a stranger may have taken the login.
func (s *Service) currentLogin(ctx context.Context, account policy.Account) string {
	if account.ID == 0 {
		return ""
	}
	user, _ := s.App.UserByID(ctx, account.ID) // with no login, nobody is mentioned or assigned
	return user.Login
}

// assign returns the requester's login if GitHub has them as an assignee. A
// failure here leaves a good pull request, so it is none of the call's.
func (s *submission) assign(ctx context.Context) string {
	login := s.login()
	if login == "" || slices.Contains(s.pull.Assignees, login) {
		return login
	}
	if assigned, _ := s.App.Assign(ctx, s.run.Repository(), s.pull.Number, login); !assigned {
		return ""
	}
	return login
}

func (s *submission) record(action string) api.Record {
	record := s.run.Record(api.KindPullRequest)
	record.Key, record.Action, record.Verdict, record.PullRequest = s.key, action, policy.Accepted, s.pull.URL
	if tip := s.verified.Rewrite.Tip; !tip.IsZero() {
		record.Commits = []oid.ID{tip}
	}
	return record
}

// storeIntent comes before any write to GitHub, so that none is ever unaccounted for.
func (s *submission) storeIntent(ctx context.Context) error {
	_, err := s.Store.Append(ctx, s.record("submitting"))
	return err
}

// audit records how the call ended, and returns its error.
func (s *submission) audit(ctx context.Context, failure error) error {
	if refused, ok := errors.AsType[*githubapp.RefusedError](failure); ok {
		failure = api.Errorf(http.StatusConflict, api.UpstreamRefusal, "GitHub refused: %s", policy.Escape(refused.Message))
	}
	record := s.record("edited")
	if s.created {
		record.Action = "opened"
	}
	if failure != nil {
		record.Verdict, record.Code, record.Reason = policy.Refused, api.CodeOf(failure), failure.Error()
		if !s.created {
			record.Action = "refused"
		}
	}
	_, err := s.Store.Append(ctx, record)
	return cmp.Or(failure, err)
}
