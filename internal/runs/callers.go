package runs

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// maxPeople bounds the calls to GitHub that the senders and quotes of one request can cost.
const maxPeople = 2 * maxSteerers

// callerCheck decides about the people in one request for one run.
type callerCheck struct {
	service *Service
	callers policy.Callers
	run     *store.Run
	key     api.KeyName
	since   time.Time // GitHub's earlier answers do not count

	answers map[question]error
	leftOut []leftOut
}

type question struct {
	who   policy.Principal
	roles string
	act   rights.Act
}

// leftOut is a sender whose message is not in the prompt.
type leftOut struct {
	sender policy.Principal
	reason error
}

func (s *Service) newCallerCheck(ctx context.Context, run *store.Run, key api.KeyName) *callerCheck {
	return &callerCheck{
		service: s,
		callers: s.Config.For(ctx).Callers,
		run:     run,
		key:     key,
		since:   time.Now(),
		answers: map[question]error{},
	}
}

// may returns nil if the person may do this to the run. Whoever asks for a run, sets
// one off, steers one, is quoted to one or approves one gets in only through here.
func (c *callerCheck) may(ctx context.Context, who policy.Principal, roles []string, act rights.Act) error {
	asked := question{who, fmt.Sprintf("%q", roles), act}
	if answer, known := c.answers[asked]; known {
		return answer
	}
	if len(c.answers) == maxPeople {
		return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
			"one call can name %d people at most", maxPeople)
	}
	c.answers[asked] = c.decide(ctx, who, roles, act)
	return c.answers[asked]
}

func (c *callerCheck) decide(ctx context.Context, who policy.Principal, roles []string, act rights.Act) error {
	if err := c.checkList(ctx, who, roles); err != nil {
		return err
	}
	claim := rights.Claim{Who: who, Act: act, Run: c.run, Since: c.since}
	if err := c.service.Rights.CheckClaim(ctx, claim); err != nil {
		return err
	}
	if asker, _ := rights.Asker(c.run); act == rights.Steer && who != asker {
		return c.checkReach(ctx, who)
	}
	return nil
}

// checkList applies the config's callers. It asks GitHub only if nothing else admits the person. No answer is a no.
func (c *callerCheck) checkList(ctx context.Context, who policy.Principal, roles []string) error {
	caller := policy.Caller{Principal: who, Roles: roles}
	if who.GitHubID() != 0 && c.callers.NeedsPermission(caller) {
		account := policy.Account{ID: who.GitHubID()}
		role, err := c.service.Rights.Role(ctx, c.run.Repository(), account, policy.ReadLevel, c.since)
		if err != nil {
			return api.Errorf(http.StatusForbidden, api.CallerRefused,
				"GitHub did not say what %s may do in %s, which counts as a no (callers.%s.allow): %v",
				who, c.run.Repo, who.Surface(), err)
		}
		caller.Permission = role
	}
	if c.callers.Admits(caller) {
		return nil
	}
	return api.Errorf(http.StatusForbidden, api.CallerRefused,
		"%s is not among the callers allowed on %s (callers.%[2]s.allow); the door's operator can add them",
		who, who.Surface())
}

// checkReach holds a steerer to the rest of what the sandbox has: the other runs
// that its token reaches, and the private repositories that it has read.
func (c *callerCheck) checkReach(ctx context.Context, who policy.Principal) error {
	s := c.service
	owner := c.run
	if c.run.TokenRun != "" {
		var err error
		owner, err = s.Find(ctx, c.run.TokenRun)
		if err != nil {
			return err
		}
	}
	group, err := s.Group(ctx, owner)
	if err != nil {
		return err
	}
	var checks errgroup.Group
	checks.SetLimit(8)
	for _, run := range group {
		checks.Go(func() error {
			return s.Rights.CheckClaim(ctx, rights.Claim{Who: who, Act: rights.Steer, Run: run, Since: c.since})
		})
		names, err := s.Store.ReposRead(ctx, run.ID)
		if err != nil {
			return cmp.Or(checks.Wait(), err)
		}
		for _, name := range names {
			checks.Go(func() error { return c.checkMayRead(ctx, who, run, name) })
		}
	}
	return checks.Wait()
}

// checkMayRead refuses a steerer who may not read a repository that the run has read with the App's token.
func (c *callerCheck) checkMayRead(
	ctx context.Context, who policy.Principal, run *store.Run, name policy.RepoName,
) error {
	s := c.service
	scope, err := s.Repos.Scope(ctx, run, name)
	if code := api.CodeOf(err); code == api.Forbidden || code == api.RepoNotFound {
		return nil // it is gone, or the run may read it no more
	}
	if err != nil {
		return err
	}
	if scope.Own || scope.Target.Public {
		return nil
	}
	claim := rights.Claim{Who: who, Act: rights.Steer, Run: run, Reading: scope.Target.Repo, Since: c.since}
	return s.Rights.CheckClaim(ctx, claim)
}

// isUndecided tells a failure to find out from a refusal.
func isUndecided(err error) bool {
	return err != nil && explain.ToAdmin(err).Code == policy.Unavailable
}

// admit is may for the one person on whom a request depends. It audits a refusal, as a record like this one.
func (c *callerCheck) admit(
	ctx context.Context, who policy.Principal, roles []string, act rights.Act, about api.Record,
) error {
	return c.audit(ctx, about, who, c.may(ctx, who, roles, act))
}

// AdmitAskerAnew refuses the bot's call for a run that is frozen or whose asker has lost their role, and audits that.
func (s *Service) AdmitAskerAnew(ctx context.Context, key api.KeyName, run *store.Run, kind api.Kind) error {
	asker, _ := rights.Asker(run)
	return s.newCallerCheck(ctx, run, key).audit(ctx, run.Record(kind), asker, s.Rights.CheckAskerAnew(ctx, run))
}

// audit stores what may returned, if that is a refusal, and returns it.
func (c *callerCheck) audit(ctx context.Context, about api.Record, who policy.Principal, refusal error) error {
	if refusal == nil || isUndecided(refusal) {
		return refusal
	}
	_, err := c.service.Store.Append(ctx, c.refusalRecord(about, who, refusal))
	return cmp.Or(err, refusal)
}

func (c *callerCheck) refusalRecord(record api.Record, who policy.Principal, refusal error) api.Record {
	problem := explain.ToAdmin(refusal)
	record.Key = c.key
	record.Sender = who
	record.Action = "refused"
	record.Verdict = policy.Refused
	record.Code = problem.Code
	record.Reason = problem.Message
	return record
}

// allowedEvents returns the events whose senders may steer, and notes the others as left out.
func (c *callerCheck) allowedEvents(ctx context.Context, events []api.Event) ([]api.Event, error) {
	var allowed []api.Event
	for _, event := range events {
		err := c.may(ctx, event.Sender, event.Roles, rights.Steer)
		isSender := func(other leftOut) bool { return other.sender == event.Sender }
		switch {
		case err == nil:
			allowed = append(allowed, event)
		case isUndecided(err):
			return nil, err // to leave it out would lose what a colleague said
		case !slices.ContainsFunc(c.leftOut, isSender):
			c.leftOut = append(c.leftOut, leftOut{event.Sender, err})
		}
	}
	return allowed, nil
}

// render makes the prompt. A quote passes only if its sender could have steered.
func (c *callerCheck) render(ctx context.Context, events []api.Event) (string, error) {
	var failure error
	prompt := c.callers.Render(events, func(sender policy.Principal, roles []string) bool {
		if failure != nil {
			return false
		}
		err := c.may(ctx, sender, roles, rights.Steer)
		if isUndecided(err) {
			failure = err
		}
		return err == nil
	})
	return prompt, failure
}

func (c *callerCheck) auditLeftOut(tx *store.Tx) error {
	for _, left := range c.leftOut {
		if _, err := tx.Append(c.refusalRecord(c.run.Record(api.KindEvent), left.sender, left.reason)); err != nil {
			return err
		}
	}
	return nil
}
