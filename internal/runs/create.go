package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/bindings"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// creation is a run in the making.
type creation struct {
	*Service
	key      config.APIKey
	request  api.CreateRun
	run      *store.Run
	ttl      time.Duration
	parent   *store.Run
	callers  *admission
	prompt   string
	branches upstream.Branches
	pull     *githubapp.Pull
}

// Create makes a run. With warm caches it waits for one round trip upstream, or
// two if the branch's pull request has a base of its own.
func (s *Service) Create(ctx context.Context, key config.APIKey, request api.CreateRun) (lease api.Lease, err error) {
	defer func() { s.Metrics.Runs.Inc(metrics.ResultOf(metrics.OK, err)) }()
	c := &creation{Service: s, key: key, request: request}
	if err = c.draft(ctx); err == nil {
		err = c.checkFree(storeReader{s.Store, ctx}, time.Now())
	}
	if err == nil {
		err = c.create(ctx)
	} else if api.CodeOf(err) == api.BranchBusy {
		err = cmp.Or(c.admit(ctx), err)
	}
	if again, ok := errors.AsType[*replay](err); ok {
		c.run, err = again.run, nil
		c.callers = s.admission(c.run.Repository(), key.Name)
		c.prompt = c.callers.render(ctx, c.callers.admitted(ctx, request.Events))
	}
	if err != nil {
		return api.Lease{}, err
	}
	token := firstToken(key, c.run.TokenSalt)
	if token.hash() != c.run.TokenHash {
		token = "" // it has been replaced since
	}
	lease = s.lease(c.run, token)
	lease.Prompt = c.prompt
	return lease, nil
}

// draft checks the request, and fills in what needs no word from upstream but the repository's id.
func (c *creation) draft(ctx context.Context) (err error) {
	r := c.request
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	c.run = &store.Run{
		Run:       api.Run{ID: api.RunID("run_" + strings.ToLower(rand.Text()[:20])), Access: cmp.Or(r.Access, api.Write)},
		TokenSalt: rand.Text(), RequestHash: sha256.Sum256(encoded),
	}
	if c.run.TokenHash = firstToken(c.key, c.run.TokenSalt).hash(); r.IdempotencyKey != "" {
		c.run.IdempotencyKey = fmt.Sprintf("%q %s", c.key.Name, r.IdempotencyKey)
	}
	name, err := policy.ParseRepoName(string(r.Repo))
	faults := []error{err}
	if c.run.Access != api.Write && c.run.Access != api.Read {
		faults = append(faults, fmt.Errorf("access is write or read, not %.40q", r.Access))
	}
	if r.Branch != "" || c.run.Access == api.Write {
		c.run.Branch, err = policy.ParseBranch(string(r.Branch))
		faults = append(faults, err)
	}
	if r.Base != "" {
		c.run.Base, err = policy.ParseBranch(string(r.Base))
		faults = append(faults, err)
	}
	for _, text := range r.ReadRepos {
		pattern, err := policy.ParseRepoPattern(string(text))
		c.run.ReadRepos, faults = append(c.run.ReadRepos, pattern), append(faults, err)
	}
	if fault := cmp.Or(faults...); fault != nil {
		return api.Invalidf("%v", fault)
	}
	if c.ttl, err = c.lifetime(r.TTLSeconds); err != nil {
		return err
	}
	if err := c.stampRequester(ctx); err != nil {
		return err
	}
	repo, err := c.Repos.Find(ctx, name)
	c.run.Repo, c.run.RepoID, c.callers = repo.Name, repo.ID, c.admission(repo, c.key.Name)
	return err
}

// replay carries the run that an Idempotency-Key has already made.
type replay struct{ run *store.Run }

func (*replay) Error() string { return "the run exists already" }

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

// checkFree is asked early, to answer at once, and again where the answer holds.
func (c *creation) checkFree(runs runReader, now time.Time) error {
	// In this order, a run that a twin of this request makes meanwhile is never taken for another's.
	latest, latestErr := runs.LatestWriteRun(c.run.RepoID, c.run.Branch)
	switch earlier, err := runs.RunByIdempotencyKey(c.run.IdempotencyKey); {
	case err == nil && earlier.RequestHash == c.run.RequestHash:
		return &replay{earlier}
	case err == nil:
		return &api.Error{Status: http.StatusUnprocessableEntity, Code: api.KeyReused, Run: earlier.ID,
			Message: fmt.Sprintf("this Idempotency-Key made run %s from a different request", earlier.ID)}
	case !errors.Is(err, store.ErrNotFound):
		return err
	case c.run.Access != api.Write || errors.Is(latestErr, store.ErrNotFound):
		return nil
	case latestErr != nil || latest.StateAt(now) != api.Live:
		return latestErr
	}
	return &api.Error{Status: http.StatusConflict, Code: api.BranchBusy, Run: latest.ID,
		Message: fmt.Sprintf("run %s is live on %s; end it first, or use another branch", latest.ID, c.run.Branch)}
}

func (c *creation) create(ctx context.Context) error {
	if c.run.Access == api.Write {
		held, unlock, err := c.Store.LockWithin(ctx, c.Config.Limits.QueueTimeout, c.run.RepoID, c.run.Branch)
		if err != nil {
			return err
		}
		defer unlock()
		ctx = held
	}
	if err := c.askUpstream(ctx); err != nil {
		return err
	}
	return c.Mirrors.With(ctx, c.run.Repository(), func(m *mirror.Mirror) error {
		if c.run.Access == api.Read {
			m.Fill()
			return c.Store.Update(ctx, func(tx *store.Tx) error { return c.save(tx, policy.StartState{}) })
		}
		pinned, err := c.Judge.Open(ctx, c.run, m, c.branches)
		if err == nil {
			err = c.checkBranches(ctx, pinned)
		}
		if err != nil {
			return err
		}
		start, err := pinned.Pin(ctx)
		if err != nil {
			return err
		}
		m.Warm(pinned.BaseTip())
		return c.Store.Update(ctx, func(tx *store.Tx) error {
			if err := c.save(tx, start); err != nil {
				return err
			}
			return pinned.Save(tx)
		})
	})
}

// askUpstream asks all its questions at once. A caller who is refused learns nothing from the others.
func (c *creation) askUpstream(ctx context.Context) error {
	var (
		group   errgroup.Group
		account policy.Account
		bot     policy.Account
		bound   bool
		repo    = c.run.Repository()
	)
	group.Go(func() (err error) {
		account, bound, err = c.Bindings.Resolve(ctx, c.run.Requester)
		return err
	})
	group.Go(func() (err error) {
		bot, err = c.App.Bot(ctx)
		return err
	})
	if c.run.Access == api.Write {
		group.Go(func() error { return c.App.Warm(ctx, repo, githubapp.Write) })
		group.Go(func() (err error) {
			c.branches, err = c.Upstream.Branches(ctx, repo, c.run.Branch, c.run.Base)
			return err
		})
	}
	if c.run.Access == api.Write && c.run.Base == "" {
		group.Go(func() error {
			open, err := c.App.OpenPulls(ctx, repo, c.run.Branch)
			c.pull = judge.PullOf(c.run, open)
			return err
		})
	}
	if err := cmp.Or(c.admit(ctx), group.Wait()); err != nil {
		return err
	}
	domain := c.Config.GitHub.NoreplyDomain
	c.run.Author, c.run.Committer = bot.Pair(domain), bot.Pair(domain)
	if bound {
		c.run.Account, c.run.Author = account, account.Pair(domain)
	} else if !c.run.Class.Synthetic() {
		c.run.Notice = bindings.UnboundNotice(c.run.Requester)
	}
	return nil
}

// checkBranches settles the base, and refuses a branch that no run may write.
func (c *creation) checkBranches(ctx context.Context, pinned *judge.Case) error {
	pinned.Run.Base = cmp.Or(c.run.Base, c.branches.Default)
	if _, err := pinned.Follow(ctx, c.pull); err != nil {
		return err
	}
	c.run.Base = pinned.Run.Base
	refuse := func(code policy.Code, format string, args ...any) error {
		return api.Errorf(http.StatusUnprocessableEntity, code, format, args...)
	}
	guarded := judge.RefRule(c.run, pinned.Policy, c.branches).Guarded
	switch branch := c.run.Branch; {
	case c.branches.Tips[c.branches.Default].IsZero():
		return refuse(api.EmptyRepository, "%s is empty, or has no default branch: the first branch pushed would become it", c.run.Repo)
	case branch == guarded.Default:
		return refuse(policy.DefaultBranch, "%s is the default branch; give the run a branch of its own", branch)
	case guarded.Has(branch):
		return refuse(policy.DefaultBranch, "%s is a protected branch; give the run a branch of its own", branch)
	case branch == c.run.Base:
		return api.Invalidf("%s cannot be its own base", branch)
	case pinned.BaseTip().IsZero():
		return refuse(policy.BaseGone, "the base %s is not a branch of %s", policy.Escape(string(c.run.Base)), c.run.Repo)
	}
	return nil
}

func (c *creation) save(tx *store.Tx, start policy.StartState) error {
	if err := c.checkFree(tx, tx.Now); err != nil {
		return err
	}
	c.run.StartTip, c.run.CreatedAt, c.run.ExpiresAt = start.Tip, stamp(tx.Now), stamp(tx.Now.Add(c.ttl))
	if err := tx.CreateRun(c.run, start); err != nil {
		return err
	}
	record := judge.Record(api.KindRun, c.run)
	record.Action, record.Key, record.Sender = "created", c.key.Name, c.run.TriggeredBy
	record.Author, record.Committer = c.run.Author, c.run.Committer
	record.Reason = fmt.Sprintf("%s access, class %s", c.run.Access, c.run.Class)
	if _, err := tx.Append(record); err != nil {
		return err
	}
	return c.callers.auditRefusals(tx, c.run)
}
