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
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/rewrite"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Service opens and edits pull requests.
type Service struct {
	Store    *store.Store
	App      *githubapp.App
	Upstream *upstream.Client
	Runs     *runs.Service
	Rewrites *rewrite.Service
	Repos    *repos.Directory
	Secrets  *secrets.Scanner
	Metrics  *metrics.Metrics
}

// submission is one call's state.
type submission struct {
	service *Service
	key     api.KeyName
	request api.PullRequestRequest
	run     *store.Run
	login   func() string // the requester's now; empty if they are unbound or GitHub cannot say

	forSandbox bool // the call is gh's, and the gateway has recorded what its text holds
	named      int  // the pull request that gh means
	allowed    secrets.Policy
	found      api.Content

	// What the pull request is to be, as prepare works it out.
	title    string
	body     string
	draft    bool
	ship     policy.ShipPolicy
	textKept bool // a person opened it

	rewrite api.Rewrite
	pull    githubapp.Pull // zero until one is open
	created bool
	edits   []api.Edit
}

// Submit opens the run's pull request, or edits the one that is open.
func (s *Service) Submit(
	ctx context.Context, key api.KeyName, id api.RunID, request api.PullRequestRequest,
) (api.PullRequest, error) {
	return s.serve(ctx, id, &submission{service: s, key: key, request: request})
}

// SubmitForSandbox is Submit for gh, which names the pull request, or 0 for a new one. A sandbox asks for a
// text only if it wants that changed, so one for a person's pull request is refused, where the bot's is passed over.
func (s *Service) SubmitForSandbox(
	ctx context.Context, id api.RunID, named int, request api.PullRequestRequest,
) (api.PullRequest, error) {
	return s.serve(ctx, id, &submission{service: s, request: request, forSandbox: true, named: named})
}

// OwnPull returns the number of the run's open pull request, or 0.
func (s *Service) OwnPull(ctx context.Context, run *store.Run) (int, error) {
	open, err := s.App.OpenPulls(ctx, run.Repository(), run.Branch)
	if own := judge.PullOf(run, open); own != nil {
		return own.Number, nil
	}
	return 0, err
}

// CheckNamed refuses a sandbox's call unless it names the run's own pull request. 0 stands for none.
func CheckNamed(run *store.Run, named, own int) error {
	switch named {
	case own:
		return nil
	case 0:
		return api.Invalidf("a pull request already exists for %s; change it with `gh pr edit %d`", run.Branch, own)
	default:
		return api.Deniedf("#%d is not the open pull request of %s, and a run changes only its own; comment on it instead",
			named, run.Branch)
	}
}

func (s *Service) serve(ctx context.Context, id api.RunID, sub *submission) (api.PullRequest, error) {
	run, err := s.Runs.FindWriter(ctx, id)
	if err != nil {
		return api.PullRequest{}, err
	}
	sub.run = run
	if err := sub.checkSecrets(ctx); err != nil {
		s.Metrics.PullRequests.Inc(metrics.ResultOf(metrics.Edited, err))
		return api.PullRequest{}, sub.audit(ctx, err)
	}
	if err := checkLabelsAndReviewers(sub.request); err != nil {
		return api.PullRequest{}, err
	}
	ctx = secrets.Checked(ctx, sub.allowed)
	var assignee string
	err = s.Rewrites.WithBranchLock(ctx, run, func(ctx context.Context) error {
		sub.login = sync.OnceValue(func() string { return s.currentLogin(ctx, run.Account) })
		go sub.login() // beside the rewrite's own requests
		err := sub.submit(ctx)
		if errors.Is(err, errOpenedMeanwhile) {
			err = sub.submit(ctx) // it may have another base, and must be judged against that
		}
		if err != nil {
			return sub.audit(ctx, err)
		}
		assignee = sub.assign(ctx)
		return sub.audit(ctx, sub.addLabelsAndReviewers(ctx))
	})
	success := metrics.Edited
	if sub.created {
		success = metrics.Opened
	}
	s.Metrics.PullRequests.Inc(metrics.ResultOf(success, err))
	return api.PullRequest{
		Number:   sub.pull.Number,
		URL:      sub.pull.URL,
		Draft:    sub.pull.Draft,
		Created:  sub.created,
		Assignee: assignee,
		Rewrite:  sub.rewrite,
		TextKept: sub.textKept,
	}, err
}

var errOpenedMeanwhile = errors.New("someone else opened a pull request for the branch meanwhile")

func (s *submission) submit(ctx context.Context) error {
	began := time.Now()
	if !s.forSandbox {
		if err := s.service.Runs.Rights.CheckAskerAnew(ctx, s.run); err != nil {
			return err
		}
	}
	if err := s.service.Runs.Rights.CheckRun(ctx, s.run); err != nil {
		return err
	}
	result, err := s.service.Rewrites.RewriteLocked(ctx, s.key, s.run.ID, api.RewriteRequest{}, s.prepare)
	if err != nil {
		return err
	}
	s.rewrite = result
	if s.becomesReady() {
		if err := s.passShipGate(ctx, began); err != nil {
			return err
		}
	}
	if s.pull.Number == 0 {
		return s.open(ctx)
	}
	return s.edit(ctx)
}

// prepare works out what the pull request is to be, and refuses a call that
// cannot succeed, before the branch is rewritten.
func (s *submission) prepare(ctx context.Context, branch rewrite.Branch) error {
	s.run = branch.Case.Run
	s.ship = branch.Case.Policy.Ship
	s.draft = true
	if branch.Pull != nil {
		s.pull = *branch.Pull
		s.draft = s.pull.Draft
	}
	if s.forSandbox && !s.created {
		if err := CheckNamed(s.run, s.named, s.pull.Number); err != nil {
			return err
		}
	}
	if s.request.Draft != nil {
		s.draft = *s.request.Draft
	}
	if branch.Pull == nil {
		if err := checkHasNewWork(ctx, branch); err != nil {
			return err
		}
	}
	if err := s.prepareTexts(ctx, branch.Case); err != nil {
		return err
	}
	// An approval is for the rewritten tip, so only a denial is known yet.
	if s.becomesReady() && policy.Ship(s.run.Class, s.ship, oid.ID{}, branch.Case.Tip()) == policy.ShipDenied {
		return api.Errorf(http.StatusForbidden, api.ShipDenied,
			"a run of class %s may open only drafts; a person can mark one ready on GitHub", s.run.Class)
	}
	return s.service.Runs.ForceRejectMode(ctx, s.key, s.run.ID)
}

func (s *submission) becomesReady() bool {
	isReady := s.pull.Number != 0 && !s.pull.Draft
	return !s.draft && !isReady
}

func checkHasNewWork(ctx context.Context, branch rewrite.Branch) error {
	c := branch.Case
	if !branch.Ahead {
		return api.Errorf(http.StatusConflict, api.NothingNew, "%s has no commit that %s lacks", c.Run.Branch, c.Run.Base)
	}
	merged, err := c.AlreadyMerged(ctx, c.Tip())
	if err != nil {
		return err
	}
	if merged == nil {
		return nil
	}
	return merged
}

// passShipGate takes only what GitHub has said of the approver since the call began.
func (s *submission) passShipGate(ctx context.Context, began time.Time) error {
	if policy.Ship(s.run.Class, s.ship, oid.ID{}, s.rewrite.Tip) == policy.ShipAllowed {
		return nil
	}
	approval, err := s.service.Store.Approval(ctx, s.run.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if policy.Ship(s.run.Class, s.ship, approval.Tip, s.rewrite.Tip) == policy.ShipAllowed {
		return s.service.Runs.Rights.CheckApprover(ctx, s.run, approval.Approver, began)
	}
	return api.Errorf(http.StatusConflict, api.ApprovalRequired,
		"ready for review needs a person's approval of %s: POST /v1/runs/%s/approvals, or keep it a draft",
		s.rewrite.Tip, s.run.ID)
}

func (s *submission) open(ctx context.Context) error {
	if err := s.storeIntent(ctx); err != nil {
		return err
	}
	app := s.service.App
	repo := s.run.Repository()
	pull, err := app.CreatePull(ctx, repo, githubapp.NewPull{
		Head:  s.run.Branch,
		Base:  s.run.Base,
		Title: s.title,
		Body:  s.body,
		Draft: s.draft,
	})
	if err != nil {
		// GitHub refuses a second one, and may have made this one although its answer was lost.
		open, _ := app.OpenPulls(ctx, repo, s.run.Branch)
		if own := judge.PullOf(s.run, open); own != nil {
			isOurs := own.Title == s.title && own.Body == s.body
			s.created = s.created || isOurs
			return errOpenedMeanwhile
		}
		return err
	}
	s.pull = pull
	s.created = true
	return s.awaitHead(ctx)
}

func (s *submission) edit(ctx context.Context) error {
	if err := s.awaitHead(ctx); err != nil {
		return err
	}
	if err := s.storeIntent(ctx); err != nil {
		return err
	}
	app := s.service.App
	repo := s.run.Repository()
	if s.title != s.pull.Title || s.body != s.pull.Body {
		if err := s.editText(ctx); err != nil {
			return err
		}
	}
	if s.title != s.pull.Title {
		s.edits = append(s.edits, api.TitleChanged)
	}
	if s.body != s.pull.Body {
		s.edits = append(s.edits, api.BodyChanged)
	}
	if s.draft != s.pull.Draft {
		if err := app.SetDraft(ctx, repo, s.pull, s.draft); err != nil {
			return err
		}
		s.pull.Draft = s.draft
		edit := api.MarkedReady
		if s.draft {
			edit = api.MarkedDraft
		}
		s.edits = append(s.edits, edit)
	}
	return nil
}

// awaitHead requires the pull request to show the verified tip. GitHub's
// head.sha trails a push, so a difference counts only if the branch really
// moved, or it lasts.
func (s *submission) awaitHead(ctx context.Context) error {
	const timeout = 10 * time.Second
	repo := s.run.Repository()
	tip := s.rewrite.Tip
	head := s.pull.Head
	start := time.Now()
	for pause := 50 * time.Millisecond; head != tip; pause = min(2*pause, time.Second) {
		now, err := s.service.Upstream.Branches(ctx, repo, s.run.Branch)
		switch {
		case err != nil:
			return err
		case now.Tips[s.run.Branch] != tip:
			return api.Errorf(http.StatusConflict, api.BranchMoved,
				"someone moved %s past the door, so %s does not show the verified %s; call again",
				s.run.Branch, s.pull.URL, tip)
		case time.Since(start) > timeout:
			return api.Errorf(http.StatusConflict, api.HeadMismatch,
				"after %s, %s still shows %s and not the verified %s; call again", timeout, s.pull.URL, head, tip)
		}
		time.Sleep(pause)
		pull, err := s.service.App.Pull(ctx, repo, s.pull.Number)
		if err != nil {
			return err
		}
		head = pull.Head
	}
	return nil
}

// assign returns the requester's login if GitHub has them as an assignee. The
// pull request is good without one, so a failure here does not fail the call.
func (s *submission) assign(ctx context.Context) string {
	login := s.login()
	if login == "" || slices.Contains(s.pull.Assignees, login) {
		return login
	}
	if assigned, _ := s.service.App.Assign(ctx, s.run.Repository(), s.pull.Number, login); !assigned {
		return ""
	}
	return login
}

func (s *submission) record(action string) api.Record {
	record := s.run.Record(api.KindPullRequest)
	record.Key = s.key
	record.Action = action
	record.Verdict = policy.Accepted
	record.PullRequest = s.pull.URL
	if !s.rewrite.Tip.IsZero() {
		record.Commits = []oid.ID{s.rewrite.Tip}
	}
	return record
}

// storeIntent comes before any write to GitHub, so that none is ever unaccounted for.
func (s *submission) storeIntent(ctx context.Context) error {
	record := s.record("submitting")
	record.Verdict = s.found.Verdict()
	record.Content = s.found
	_, err := s.service.Store.Append(ctx, record)
	return err
}

// wasOpenedUnheard reports whether an earlier call set out to open the pull request that this one is the first to see.
func (s *submission) wasOpenedUnheard(ctx context.Context) bool {
	if s.pull.URL == "" || s.run.PullRequest != "" {
		return false
	}
	// If either cannot be read, the call counts as an edit.
	if bot, err := s.service.App.Bot(ctx); err != nil || s.pull.Author != bot.Login {
		return false
	}
	calls, _ := s.service.Store.Audit(ctx, api.AuditFilter{Run: s.run.ID, Kind: api.KindPullRequest})
	return slices.ContainsFunc(calls.Records, func(call api.Record) bool {
		return call.Action == "submitting" && call.PullRequest == ""
	})
}

// audit records how the call ended, and returns its error.
func (s *submission) audit(ctx context.Context, failure error) error {
	if refused, ok := githubapp.AsRefusal(failure); ok {
		failure = api.Errorf(http.StatusConflict, api.UpstreamRefusal, "GitHub refused: %s", policy.Escape(refused.Message))
	}
	record := s.record("edited")
	record.Edits = s.edits
	if failure != nil {
		record.Action = "refused"
		record.Verdict = policy.Refused
		record.Code = api.CodeOf(failure)
		record.Reason = failure.Error()
	}
	if record.Code == api.SecretFound {
		record.Content = s.found
	}
	if s.created || s.wasOpenedUnheard(ctx) {
		record.Action = "opened"
		if !s.pull.Draft {
			record.Edits = []api.Edit{api.MarkedReady}
		}
	}
	err := s.service.Store.Update(ctx, func(tx *store.Tx) error {
		_, err := tx.Append(record)
		if err != nil {
			return err
		}
		if s.pull.URL == "" {
			return nil
		}
		run, err := tx.Run(s.run.ID)
		if err != nil {
			return err
		}
		run.PullRequest = s.pull.URL
		return tx.SaveRun(run)
	})
	return cmp.Or(failure, err)
}
