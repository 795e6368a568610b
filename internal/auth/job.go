package auth

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Job is what GitHub has signed about a job of GitHub Actions, and what the config allows it.
type Job struct {
	Repo         policy.Repo
	Asker        policy.Principal
	Login        string // the asker's, to show
	Class        policy.Class
	Ref          policy.Ref // that the workflow was read from
	RefIsTrusted bool       // the config names it; if not, it must be the default branch
	WorkflowRun  string     // its number
	Metadata     map[string]string
	admittedBy   map[string]string // the claims that the config asked for
}

// scheduler asks for the run of a job that no person set off. GitHub names whoever last edited the schedule.
const scheduler = "github-actions"

// startingJob takes a job's ID token, once.
func (a *Authenticator) startingJob(ctx context.Context, raw string) (Caller, error) {
	cfg := a.config.For(ctx)
	if len(cfg.Actions) == 0 {
		return Caller{}, refusef(authlog.WrongIssuer, "this door trusts no job; its operator can add actions to its config")
	}
	var trusted []config.OIDC
	for _, rule := range cfg.Actions {
		trusted = append(trusted, config.OIDC{Issuer: rule.Issuer, Audience: cfg.PublicURL, Claims: rule.Claims})
	}
	token, fitting, err := a.issuers.verify(ctx, raw, trusted)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Cause == authlog.WrongAudience {
		refusal.Problem.Message += "; ask GitHub for one with the audience " + cfg.PublicURL
	}
	if err != nil {
		return Caller{}, err
	}
	var rule config.JobRule
	var job *Job
	for _, i := range fitting {
		rule = cfg.Actions[i]
		job, err = readJob(token, rule)
		if err == nil {
			break
		}
	}
	if err != nil {
		return Caller{}, err
	}
	if err := a.spend(ctx, token); err != nil {
		return Caller{}, err
	}
	return Caller{
		Key:     config.APIKey{Name: rule.Name, Token: config.Secret(rand.Text()), Scopes: []config.Scope{StartJob}},
		Subject: subjectOf(fmt.Sprintf("%s/actions/runs/%s", job.Repo.Name, job.WorkflowRun)),
		Job:     job,
	}, nil
}

func readJob(token claims, rule config.JobRule) (*Job, error) {
	numbers := map[string]int64{}
	for _, name := range []string{"repository_id", "actor_id", "run_id", "run_attempt"} {
		numbers[name], _ = strconv.ParseInt(token.text(name), 10, 64) // 0 if it is no number
		if numbers[name] <= 0 {
			return nil, refusef(authlog.WrongClaims, "this is no token of a job: %s", token.describe(name))
		}
	}
	for _, name := range []string{"repository", "ref", "event_name", "jti"} {
		if token.text(name) == "" {
			return nil, refusef(authlog.WrongClaims, "this is no token of a job: %s", token.describe(name))
		}
	}
	repo := policy.Repo{ID: policy.RepoID(numbers["repository_id"]), Name: policy.RepoName(token.text("repository"))}
	job := &Job{
		Repo:         repo,
		Asker:        policy.UserID(numbers["actor_id"]).Principal(),
		Login:        token.text("actor"),
		Class:        rule.Class,
		Ref:          policy.Ref(token.text("ref")),
		RefIsTrusted: rule.Claims["ref"] != nil || rule.Claims["workflow_ref"] != nil,
		WorkflowRun:  strconv.FormatInt(numbers["run_id"], 10),
		Metadata:     map[string]string{"workflow_ref": token.text("workflow_ref"), "event": token.text("event_name")},
	}
	job.admittedBy = map[string]string{}
	for name := range rule.Claims {
		job.admittedBy[name] = token.text(name)
	}
	isScheduled := token.text("event_name") == "schedule"
	switch {
	case isScheduled && !rule.Class.Synthetic():
		return nil, refusef(authlog.WrongClaims, "no person asked for a scheduled job, so it cannot have a run of class "+
			"%s; the door's operator can add an entry of class schedule under actions", rule.Class)
	case isScheduled:
		job.Asker = policy.Principal(string(rule.Class) + ":" + scheduler)
		job.Login = ""
	case numbers["run_attempt"] > 1:
		return nil, refusef(authlog.WrongClaims, "this is a rerun, whose token names who started the first attempt, "+
			"and not who asks now; start the workflow anew, as with a new comment")
	}
	return job, nil
}

func (a *Authenticator) spend(ctx context.Context, token claims) error {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q", token.text("iss"), token.text("jti")))
	expires, _ := strconv.ParseFloat(token.text("exp"), 64) // the verifier has read it
	isFirst, err := a.store.SpendIDToken(ctx, id, time.Unix(int64(expires), 0))
	if err != nil {
		return err
	}
	if !isFirst {
		return refusef(authlog.Replayed, "this token has been used already, and works only once; ask GitHub for a new one")
	}
	return nil
}

// JobToken lets a job renew, open drafts for and end its run. It ends with the run's id, and only its hash is stored.
type JobToken string

const (
	jobTokenPrefix = "gdr_" // a run token's, so that scanners find both
	// maxJobAge is the longest that GitHub lets a job run.
	maxJobAge = 5 * 24 * time.Hour
)

// NewJobToken returns the token for a caller's new run, and what the run stores of it.
func NewJobToken(caller Caller, run api.RunID) (JobToken, *store.Job) {
	token := JobToken(jobTokenPrefix + strings.ToLower(rand.Text()+rand.Text()) + "." + string(run))
	return token, &store.Job{
		Name: caller.Key.Name, Subject: caller.Subject, TokenHash: token.hash(), Claims: caller.Job.admittedBy,
	}
}

func (t JobToken) hash() []byte {
	sum := sha256.Sum256([]byte(t))
	return sum[:]
}

// Run returns the run whose job token this is, live or not, or else store.ErrNotFound.
func (t JobToken) Run(ctx context.Context, db *store.Store) (*store.Run, error) {
	_, id, _ := strings.Cut(string(t), ".")
	run, err := db.Run(ctx, api.RunID(policy.Escape(id)))
	if err != nil {
		return nil, err
	}
	if run.Job == nil || !bytes.Equal(run.Job.TokenHash, t.hash()) {
		return nil, store.ErrNotFound
	}
	return run, nil
}

func (a *Authenticator) runningJob(ctx context.Context, token JobToken) (Caller, error) {
	run, err := token.Run(ctx, a.store)
	if errors.Is(err, store.ErrNotFound) {
		return Caller{}, ErrUnknown
	}
	if err != nil {
		return Caller{}, err
	}
	had := claims{}
	for name, value := range run.Job.Claims {
		had[name] = value
	}
	admitted := func(rule config.JobRule) bool {
		return rule.Name == run.Job.Name && had.mismatches(rule.Claims) == nil
	}
	if !slices.ContainsFunc(a.config.For(ctx).Actions, admitted) {
		return Caller{}, refusef(authlog.WrongClaims, "the door's config no longer admits this job under actions")
	}
	if time.Since(run.CreatedAt) > maxJobAge {
		return Caller{}, refusef(authlog.Expired, "the job token has expired, since no job runs so long")
	}
	key := config.APIKey{Name: run.Job.Name, Scopes: []config.Scope{OwnJob}}
	return Caller{Key: key, Subject: run.Job.Subject, Run: run}, nil
}
