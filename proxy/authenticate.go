package proxy

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// caller is what enter found out about a request.
type caller struct {
	run *store.Run // nil unless the request was authenticated
	err error      // why it must be refused
}

type callerKey struct{}

// enter finds each request's run, and counts the request against that run's share.
// It refuses nothing itself, since each route has its own form for that.
func (p *Proxy) enter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve := func(ctx context.Context, c caller) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callerKey{}, c)))
		}
		run, err := p.Runs.Authenticate(r.Context(), tokenOf(r))
		if err != nil {
			p.noteRefusedToken(r, err)
			serve(r.Context(), caller{err: err})
			return
		}
		p.noteDeadRun(r.Context(), run)
		ctx, done, err := p.shares.Enter(r.Context(), quota.Owner{Run: run.ID, Repo: run.RepoID})
		if err != nil {
			w.Header().Set("Connection", "close") // or else the answer would wait for the rest of the request
			serve(r.Context(), caller{err: err})
			return
		}
		defer done()
		serve(ctx, caller{run: run, err: p.checkRun(ctx, run)})
	})
}

// noteRefusedToken counts and logs a token that no run has now.
func (p *Proxy) noteRefusedToken(r *http.Request, refusal error) {
	if api.CodeOf(refusal) != api.Unauthenticated || !authlog.HasCredential(r) {
		return
	}
	holder, err := p.Runs.Holder(r.Context(), tokenOf(r))
	if err != nil {
		p.AuthLog.Failed(r.Context(), authlog.UnknownToken, "")
		return
	}
	p.AuthLog.Failed(r.Context(), authlog.RevokedToken, holder)
}

// noteDeadRun counts and logs the token of a run that is not live.
func (p *Proxy) noteDeadRun(ctx context.Context, run *store.Run) {
	switch run.StateAt(time.Now()) {
	case api.Ended:
		p.AuthLog.Failed(ctx, authlog.RevokedToken, run.ID)
	case api.Expired:
		p.AuthLog.Failed(ctx, authlog.ExpiredToken, run.ID)
	}
}

// tokenOf returns the password of Basic, or the token of Bearer or of gh's "token".
func tokenOf(r *http.Request) runs.Token {
	if _, password, isBasic := r.BasicAuth(); isBasic {
		return runs.Token(password)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") && !strings.EqualFold(scheme, "token") {
		return ""
	}
	return runs.Token(strings.TrimSpace(token))
}

// authenticate returns the request's run. It does so even with the refusal that the run has ended.
func (p *Proxy) authenticate(r *http.Request) (*store.Run, error) {
	c := r.Context().Value(callerKey{}).(caller)
	return c.run, c.err
}

// checkRun returns a refusal unless the run may use the door now. It is asked as a
// request begins, and again and again while the request lasts.
func (p *Proxy) checkRun(ctx context.Context, run *store.Run) error {
	if err := run.CheckLive(time.Now()); err != nil {
		return err
	}
	return p.Rights.CheckRun(ctx, run)
}

// mayGoOn returns why a request under way must be cut. If the database does not answer, the request goes on:
// without the database no push gets a verdict, and no new request gets in.
func (p *Proxy) mayGoOn(ctx context.Context, owner quota.Owner) error {
	err := p.checkOwner(ctx, owner)
	if explain.IsFailure(err) {
		return nil
	}
	return err
}

func (p *Proxy) checkOwner(ctx context.Context, owner quota.Owner) error {
	run, err := p.Runs.Find(ctx, owner.Run)
	if err != nil {
		return err
	}
	if err := p.Rights.Freezes.Check(ctx, policy.Repo{ID: owner.Repo}, run.People()...); err != nil {
		return err
	}
	return p.checkRun(ctx, run)
}
