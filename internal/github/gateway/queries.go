package gateway

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/gateway/graphql"
	"github.com/gitdoor/gitdoor/internal/runs/strangers"
)

func (c *call) serveGraphQL(ctx context.Context) error {
	if c.r.Method != http.MethodPost {
		return api.Errorf(http.StatusMethodNotAllowed, api.BadRequest, "send GraphQL with POST")
	}
	body, err := c.readBody()
	if err != nil {
		return err
	}
	request, err := graphql.Parse(body, c.run.Repo)
	if err != nil {
		return err
	}
	if request.Mutation != nil {
		return c.serveMutation(ctx, request.Mutation)
	}
	ask := c.ask
	if request.Query.OnlySchema {
		ask = c.askAboutSchema
	}
	answer, err := ask(ctx, request.Query)
	if err != nil {
		return err
	}
	c.writeJSON(http.StatusOK, answer)
	return nil
}

func (c *call) ask(ctx context.Context, query *graphql.Query) (graphql.Answer, error) {
	repo, err := c.readable(ctx, query.Repo)
	if err != nil {
		return graphql.Answer{}, err
	}
	request := repo.query(query.Body)
	request.Points = query.Points
	request.Header = c.forwardedHeaders()
	var answer graphql.Answer
	if err := c.sendAndDecode(ctx, request, &answer); err != nil {
		return graphql.Answer{}, err
	}
	share := c.rateLimitOf(allowance.GraphQL)
	found := query.Filter(&answer, repo.ID, map[string]any{
		"limit": share.Limit, "used": share.Used, "remaining": share.Remaining, "cost": query.Points,
		"resetAt": time.Unix(share.Reset, 0).UTC(), "nodeCount": 0,
	})
	if err := c.Runs.Strangers.Filter(ctx, c.placeOf(repo), lists.Map(found.Texts, textOf)); err != nil {
		return graphql.Answer{}, err
	}
	if err := c.narrowClaims(ctx, found.Claims); err != nil {
		return graphql.Answer{}, err
	}
	if i := slices.IndexFunc(answer.Errors, graphql.Error.IsForbidden); i >= 0 {
		answer.Errors[i].Message += c.missingPermissions(ctx, repo)
	}
	return answer, nil
}

func textOf(found graphql.Text) strangers.Text {
	text := strangers.Text{Author: found.Author, Item: found.Item, In: found.In, Key: found.Key}
	switch {
	case found.IsBranch:
		text.Instead = new(leftOutBranch)
	case found.IsName:
		text.Instead = new("")
	}
	return text
}

// narrowClaims makes viewerDidAuthor mean this run, so that `gh pr comment --edit-last` passes over those of others.
func (c *call) narrowClaims(ctx context.Context, claims []graphql.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	made, err := c.madeByToken(ctx)
	for _, claim := range claims {
		claim.In[claim.Key] = made[claim.Item]
	}
	return err
}

// schemaAnswer is what GitHub said about its schema, which is the same for every run.
type schemaAnswer struct {
	graphql.Answer
	expires time.Time
}

// askAboutSchema keeps its answers, because gh asks before most commands.
func (c *call) askAboutSchema(ctx context.Context, query *graphql.Query) (graphql.Answer, error) {
	const maxKeptRequestBytes = 1 << 10
	key := c.r.Header.Get("GraphQL-Features") + "\n" + string(query.Body)
	if kept, found := c.schemaAnswers.Get(key); found && time.Now().Before(kept.expires) {
		return kept.Answer, nil
	}
	answer, err := c.ask(ctx, query)
	if err == nil && len(answer.Errors) == 0 && len(key) <= maxKeptRequestBytes {
		c.schemaAnswers.Add(key, schemaAnswer{answer, time.Now().Add(time.Hour)})
	}
	return answer, err
}
