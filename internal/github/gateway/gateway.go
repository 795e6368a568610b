// Package gateway serves GitHub's API to sandboxes, so that stock gh works with a run's token.
// Start at [Gateway.Handler]. What is not listed is denied, and there are three lists:
//
//   - reads.go has the REST paths that may be read,
//   - graphql/*.txt have the GraphQL fields that may be read,
//   - writes.go has the writes, on both routes. table.go says who may make each, and by which call.
//
// A read is about one repository, and is sent with a read-only token for one repository.
// Strangers' text is left out of its answer: authors.go says whose each text is.
// No write is forwarded: it is parsed into changes, and the door makes its own call for each.
package gateway

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/pullrequest"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a gateway uses.
type Options struct {
	Config       *config.Source
	Store        *store.Store
	App          *githubapp.App
	Repos        *repos.Directory
	Runs         *runs.Service
	PullRequests *pullrequest.Service
	Secrets      *secrets.Scanner
	Registry     prometheus.Registerer
	Log          *slog.Logger
}

// Gateway is safe for concurrent use.
type Gateway struct {
	Options
	metrics       metrics
	openCalls     *quota.Pool
	answers       *quota.Pool
	schemaAnswers *lru.Cache[string, schemaAnswer]  // by request
	missed        *lru.Cache[policy.Digest, result] // what was made for a sandbox that had hung up
}

// New returns a gateway, and registers its metrics.
func New(options Options) *Gateway {
	schemaAnswers, _ := lru.New[string, schemaAnswer](32) // fails only for a size of 0
	missed, _ := lru.New[policy.Digest, result](64)
	return &Gateway{
		missed:        missed,
		Options:       options,
		metrics:       newMetrics(options.Registry),
		openCalls:     quota.NewOpenAPICalls(),
		answers:       quota.NewAPIAnswers(),
		schemaAnswers: schemaAnswers,
	}
}

// restPrefix is where gh looks for REST on any host but github.com.
const restPrefix = "/api/v3"

// Serves reports whether the request is for GitHub's API. gh leaves the prefix out
// when it was given a github.com URL. The rest is git's, such as /graphql/graphql-js.git.
func Serves(r *http.Request) bool {
	first, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	second, _, isDeeper := strings.Cut(rest, "/")
	switch first {
	case "api":
		return second == "v3" || rest == "graphql"
	case "graphql", "search":
		return !isDeeper
	case "repos":
		return !strings.HasSuffix(second, ".git")
	default:
		return false
	}
}

// call is one request of a sandbox.
type call struct {
	*Gateway
	w          http.ResponseWriter
	r          *http.Request
	owner      *store.Run   // of the token, which pays for every call
	run        *store.Run   // the one that a write is for: see group.go
	writers    []*store.Run // of that run's repository
	tokenSalt  string
	memory     *quota.Hold
	isWrite    bool
	byApprover bool // no sandbox is calling, so w and r are nil

	heldUntil time.Time // set if the call is refused for want of a share or a turn
}

// Authenticate returns a request's run, or why it may not use the door.
type Authenticate func(*http.Request) (*store.Run, error)

// Handler returns the handler for what Serves accepts.
func (g *Gateway) Handler(authenticate Authenticate) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		start := time.Now()
		r = r.WithContext(allowance.ForGH(r.Context()))
		c := &call{Gateway: g, w: w, r: r}
		err := explain.Interrupted(r.Context(), c.serve(r.Context(), authenticate))
		g.metrics.count(c.isWrite, err, time.Since(start))
		if err != nil {
			c.writeError(r.Context(), err)
		}
	})
}

func (c *call) isGraphQL() bool { return c.r.URL.Path == "/api/graphql" || c.r.URL.Path == "/graphql" }

func (c *call) serve(ctx context.Context, authenticate Authenticate) (err error) {
	c.owner, err = authenticate(c.r)
	if err != nil {
		return err
	}
	c.run = c.owner
	c.tokenSalt = c.owner.TokenSalt
	open := c.openCalls.For(quota.OwnerOf(ctx))
	if err := open.Add(1); err != nil {
		return err
	}
	defer open.Release()
	c.memory = c.answers.For(quota.OwnerOf(ctx))
	defer c.memory.Release()
	if _, err := c.modeOf(ctx, c.owner.Repository()); err != nil {
		return err
	}
	if c.isGraphQL() {
		return c.serveGraphQL(ctx)
	}
	path, err := parsePath(strings.TrimPrefix(c.r.URL.EscapedPath(), restPrefix))
	if err != nil {
		return err
	}
	if c.r.Method == http.MethodGet {
		return c.serveRead(ctx, path)
	}
	return c.serveWrite(ctx, path)
}

// modeOf returns the repository's policy.api, and fails if it is off.
func (c *call) modeOf(ctx context.Context, repo policy.Repo) (config.APIMode, error) {
	rules, err := c.Repos.Policy(ctx, repo)
	if err != nil {
		return "", err
	}
	if !rules.API.Reads() {
		return "", api.Deniedf(
			"GitHub's API is off for %s; use git, or ask the door's operator for policy.api: read", repo.Name)
	}
	return rules.API, nil
}

func (c *call) readBody() ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, httpx.MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
			"the body is over %d bytes; send less", httpx.MaxBody)
	}
	return body, err
}
