package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// creation is a run in the making.
type creation struct {
	service *Service
	config  *config.Config
	key     config.APIKey
	request api.CreateRun
	job     *jobCreation // set if the request is a job's, whose ID token proves the requester
	byPush  bool         // the request is the door's own, for a new branch beneath a prefix

	run      *store.Run
	ttl      time.Duration
	parent   *store.Run
	callers  *callerCheck
	prompt   string
	branches upstream.Branches
	pull     *githubapp.Pull
	clash    policy.Branch // a branch upstream beside which git could not store the run's
}

// Create makes a run. With warm caches it waits for one round trip upstream, or
// two if the branch's pull request has a base of its own.
func (s *Service) Create(ctx context.Context, key config.APIKey, request api.CreateRun) (api.Lease, error) {
	c := &creation{service: s, config: s.Config.For(ctx), key: key, request: request}
	return c.createLease(ctx)
}

func (c *creation) createLease(ctx context.Context) (lease api.Lease, err error) {
	s := c.service
	defer func() { s.Metrics.Runs.Inc(metrics.ResultOf(metrics.OK, err)) }()
	err = c.create(ctx)
	if existing, ok := errors.AsType[*alreadyCreated](err); ok {
		c.run = existing.run
		err = c.renderAgain(ctx)
	}
	if err != nil {
		return api.Lease{}, err
	}
	token := firstToken(c.key, c.run.TokenSalt)
	if token.hash() != c.run.TokenHash {
		token = "" // it has been replaced since, or the run has its parent's
	}
	lease = s.lease(ctx, c.run, token)
	lease.Prompt = c.prompt
	return lease, nil
}

// renderAgain makes the prompt for a retry of the request that made the run.
func (c *creation) renderAgain(ctx context.Context) error {
	c.callers = c.service.newCallerCheck(ctx, c.run, c.key.Name)
	events, err := c.callers.allowedEvents(ctx, c.request.Events)
	if err != nil {
		return err
	}
	c.prompt, err = c.callers.render(ctx, events)
	return err
}

// admitAsker refuses the run unless whoever brings it about may.
func (c *creation) admitAsker(ctx context.Context) error {
	asker, act := rights.Asker(c.run)
	if c.byPush {
		// The parent goes on under another name, and checkRights holds that to the same rule.
		c.run.PeopleChecked = c.parent.PeopleChecked
		return c.callers.audit(ctx, c.refusalRecord(), asker, c.callers.checkList(ctx, asker, c.run.Roles))
	}
	c.run.PeopleChecked = true
	if err := c.callers.admit(ctx, asker, c.run.Roles, act, c.refusalRecord()); err != nil {
		return err
	}
	if c.parent == nil || !c.parent.PeopleChecked {
		return nil
	}
	// A child carries on the work of those who steered its parent, whichever token it has.
	for _, steerer := range c.run.Steerers {
		claim := rights.Claim{Who: steerer.Principal, Act: rights.Steer, Run: c.run, Since: c.callers.since}
		err := c.callers.audit(ctx, c.refusalRecord(), claim.Who, c.service.Rights.CheckClaim(ctx, claim))
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *creation) create(ctx context.Context) error {
	s := c.service
	if err := c.readRequest(ctx); err != nil {
		return err
	}
	if err := c.readJob(ctx); err != nil {
		return err
	}
	// This is checked now to answer at once, and again in the transaction that stores the run.
	err := c.checkBranchIsFree(storeReader{s.Store, ctx}, time.Now())
	if api.CodeOf(err) == api.BranchBusy {
		return cmp.Or(c.authorize(ctx), err) // a caller who is refused learns nothing of the branch
	}
	if err != nil {
		return err
	}
	if c.run.HasBranch() && !c.byPush { // a push has the lock already
		locked, unlock, err := s.Store.LockWithin(ctx, c.config.Limits.QueueTimeout, c.run.RepoID, c.run.Branch)
		if err != nil {
			return err
		}
		defer unlock()
		ctx = locked
	}
	if err := c.askUpstream(ctx); err != nil {
		return err
	}
	return s.Mirrors.With(ctx, c.run.Repository(), func(m *mirror.Mirror) error {
		if c.run.Access == api.Write {
			return c.createWriter(ctx, m)
		}
		m.Fill()
		return s.Store.Update(ctx, func(tx *store.Tx) error { return c.save(ctx, tx, policy.StartState{}) })
	})
}

func (c *creation) createWriter(ctx context.Context, m *mirror.Mirror) error {
	c.run.Base = cmp.Or(c.run.Base, c.branches.Default)
	branch, err := c.service.Judge.Open(ctx, c.run, m, c.branches)
	if err != nil {
		return err
	}
	if _, err := branch.RetargetBase(ctx, c.pull); err != nil {
		return err
	}
	c.run.BaseIsDefault = c.run.Base == c.branches.Default
	if err := c.checkBranches(branch); err != nil {
		return err
	}
	m.Warm(branch.BaseTip())
	c.service.Reconciler.LookForEscapes(c.run.RepoID)
	if c.byPush {
		return nil // it is stored with its push's verdict
	}
	start, err := branch.CaptureStartState(ctx)
	if err != nil {
		return err
	}
	return c.service.Store.Update(ctx, func(tx *store.Tx) error {
		if err := c.save(ctx, tx, start); err != nil {
			return err
		}
		return branch.Save(tx)
	})
}

// alreadyCreated carries the run that the request's Idempotency-Key has made before.
type alreadyCreated struct{ run *store.Run }

func (*alreadyCreated) Error() string { return "the run exists already" }

// runReader is the store, in or out of a transaction.
type runReader interface {
	RunByIdempotencyKey(string) (*store.Run, error)
	LatestWriteRun(policy.RepoID, policy.Branch) (*store.Run, error)
}

type storeReader struct {
	store *store.Store
	ctx   context.Context
}

func (r storeReader) RunByIdempotencyKey(key string) (*store.Run, error) {
	return r.store.RunByIdempotencyKey(r.ctx, key)
}

func (r storeReader) LatestWriteRun(repo policy.RepoID, branch policy.Branch) (*store.Run, error) {
	return r.store.LatestWriteRun(r.ctx, repo, branch)
}

// checkBranchIsFree fails if this request has made its run before, or another run is live on the branch.
func (c *creation) checkBranchIsFree(runs runReader, now time.Time) error {
	// The branch is read first. Were it read second, a run that a retry of this
	// request made in between would look like somebody else's.
	latest, latestErr := runs.LatestWriteRun(c.run.RepoID, c.run.Branch)
	earlier, err := runs.RunByIdempotencyKey(c.run.IdempotencyKey)
	switch {
	case err == nil && earlier.RequestHash == c.run.RequestHash:
		return &alreadyCreated{earlier}
	case err == nil:
		return &api.Error{
			Status:  http.StatusUnprocessableEntity,
			Code:    api.KeyReused,
			Run:     earlier.ID,
			Message: fmt.Sprintf("this Idempotency-Key made run %s from a different request", earlier.ID),
		}
	case !errors.Is(err, store.ErrNotFound):
		return err
	case !c.run.HasBranch() || errors.Is(latestErr, store.ErrNotFound):
		return nil
	case latestErr != nil:
		return latestErr
	case latest.StateAt(now) != api.Live:
		return nil
	}
	return &api.Error{
		Status:  http.StatusConflict,
		Code:    api.BranchBusy,
		Run:     latest.ID,
		Message: fmt.Sprintf("run %s is live on %s; end it first, or use another branch", latest.ID, c.run.Branch),
	}
}

// askUpstream asks all its questions at once. A caller who is refused learns nothing from the others.
func (c *creation) askUpstream(ctx context.Context) error {
	var (
		s          = c.service
		repo       = c.run.Repository()
		group      errgroup.Group
		account    policy.Account
		bot        policy.Account
		bound      bool
		signingKey string
		admitted   []policy.Digest
	)
	group.Go(func() (err error) {
		account, bound, err = c.findAuthor(ctx)
		return err
	})
	group.Go(func() (err error) {
		bot, signingKey, err = s.Signer.Committer(ctx)
		return err
	})
	if c.run.Access == api.Write {
		group.Go(func() error { return s.App.Warm(ctx, repo, githubapp.Write) })
		group.Go(func() error { return c.listBranches(ctx) })
	}
	if c.run.HasBranch() && c.run.Base == "" {
		group.Go(func() error {
			open, err := s.App.OpenPulls(ctx, repo, c.run.Branch)
			c.pull = judge.PullOf(c.run, open)
			return err
		})
	}
	group.Go(func() (err error) {
		admitted, err = c.admitTexts(ctx)
		return err
	})
	refusal := c.authorize(ctx)
	failure := group.Wait()
	if api.CodeOf(failure) == api.BindingUnusable {
		return failure // an account that is gone has no role either, and this says more
	}
	if err := cmp.Or(refusal, failure); err != nil {
		return err
	}
	c.run.Admitted = admitted
	domain := c.config.GitHub.NoreplyDomain
	c.run.Committer = bot.Pair(domain)
	if c.run.Access == api.Write {
		c.run.SigningKey = signingKey
	}
	c.run.Author = c.run.Committer
	if bound {
		c.run.Account = account
		c.run.Author = account.Pair(domain)
	} else if !c.run.Class.Synthetic() {
		c.run.Notice = bindings.UnboundNotice(c.run.Requester)
	}
	if c.run.ShareToken { // one env has one identity, even if the login has changed since
		c.run.Account = c.parent.Account
		c.run.Author = c.parent.Author
		c.run.Committer = c.parent.Committer
		c.run.Notice = c.parent.Notice
	}
	return c.checkRights(ctx)
}

// admitTexts returns the digests of the run's issue and of what it admits, as they stand now.
func (c *creation) admitTexts(ctx context.Context) ([]policy.Digest, error) {
	issue, err := c.service.Strangers.AdmitIssue(ctx, c.run)
	if err != nil {
		return nil, err
	}
	granted, err := c.service.Strangers.Admit(ctx, c.run, c.run.Admit)
	return append(issue, granted...), err
}

// listBranches reads the tips of the branch and the base. git keeps refs as files,
// so it also looks for a branch that is a folder of the run's, or is in it.
func (c *creation) listBranches(ctx context.Context) (err error) {
	name := cmp.Or(c.run.Branch, policy.Branch(c.run.BranchPrefix))
	topFolder, _, _ := strings.Cut(string(name), "/")
	prefixes := []policy.Ref{policy.Branch(topFolder).Ref()}
	if c.run.Base != "" {
		prefixes = append(prefixes, c.run.Base.Ref())
	}
	within := func(inner, folder policy.Branch) bool { return strings.HasPrefix(string(inner), string(folder)+"/") }
	visit := func(listed gitwire.Listed) {
		other, _ := listed.Ref.Branch()
		if within(name, other) || c.run.HasBranch() && within(other, name) {
			c.clash = other
		}
	}
	names := []policy.Branch{c.run.Branch, c.run.Base}
	c.branches, err = c.service.Upstream.Survey(ctx, c.run.Repository(), prefixes, names, visit)
	return err
}

// checkBranches refuses a branch that no run may write, and a base that is not there.
func (c *creation) checkBranches(branch *judge.Case) error {
	const status = http.StatusUnprocessableEntity
	run := c.run
	guarded := judge.RefRule(run, branch.Policy, c.branches).Guarded
	switch {
	case c.branches.Tips[c.branches.Default].IsZero():
		return api.Errorf(status, api.EmptyRepository,
			"%s is empty, or has no default branch: the first branch pushed would become it", run.Repo)
	case run.Branch == guarded.Default:
		return api.Errorf(status, policy.DefaultBranch,
			"%s is the default branch; give the run a branch of its own", run.Branch)
	case guarded.Has(run.Branch):
		return api.Errorf(status, policy.DefaultBranch,
			"%s is a protected branch; give the run a branch of its own", run.Branch)
	case run.HasBranch() && !branch.Policy.AllowsBranch(run.Branch),
		!run.HasBranch() && !branch.Policy.AllowsBeneath(run.BranchPrefix):
		return api.Errorf(status, policy.RefNotAllowed, "runs in %s are made only on these branches (policy.branches): %s",
			run.Repo, strings.Join(branch.Policy.Branches, ", "))
	case c.clash != "":
		return api.Errorf(status, policy.RefNotAllowed, "git cannot have %s beside the branch %s; use another name",
			cmp.Or(string(run.Branch), string(run.BranchPrefix)), policy.Escape(string(c.clash)))
	case c.byPush && !branch.Tip().IsZero():
		return errBranchExists(run.Branch)
	case run.Branch == run.Base:
		return api.Invalidf("%s cannot be its own base", run.Branch)
	case branch.BaseTip().IsZero():
		return api.Errorf(status, policy.BaseGone,
			"the base %s is not a branch of %s", policy.Escape(string(run.Base)), run.Repo)
	}
	if run.HasBranch() && branch.Tip().IsZero() {
		if _, err := policy.ParseNewBranch(string(run.Branch)); err != nil {
			return api.Invalidf("%v", err)
		}
	}
	return nil
}

func (c *creation) save(ctx context.Context, tx *store.Tx, start policy.StartState) error {
	if err := c.checkBranchIsFree(tx, tx.Now); err != nil {
		return err
	}
	run := c.run
	run.StartTip = start.Tip
	run.CreatedAt = stamp(tx.Now)
	run.ExpiresAt = stamp(tx.Now.Add(c.ttl))
	if run.ShareToken {
		if err := c.joinGroup(tx); err != nil {
			return err
		}
	}
	if err := tx.CreateRun(run, start); err != nil {
		return err
	}
	record := run.Record(api.KindRun)
	record.Action = "created"
	record.Key = c.key.Name
	record.Sender = run.TriggeredBy
	record.Author = run.Author
	record.Committer = run.Committer
	record.Created = new(c.service.View(ctx, run))
	record.Commits = start.Granted()
	record.Reason = fmt.Sprintf("%s access, class %s", run.Access, run.Class)
	if _, err := tx.Append(record); err != nil {
		return err
	}
	return c.callers.auditLeftOut(tx)
}
