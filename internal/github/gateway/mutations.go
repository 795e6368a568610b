package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/github/gateway/graphql"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// restKeys gives REST's word for a key of a mutation's input.
var restKeys = map[string]string{
	"actorIds":            "assignees",
	"actorLogins":         "assignees",
	"assigneeIds":         "assignees",
	"baseRefName":         "base",
	"commitOID":           "commit_id",
	"startLine":           "start_line",
	"startSide":           "start_side",
	"subjectType":         "subject_type",
	"threads":             "comments",
	"headRefName":         "head",
	"labelIds":            "labels",
	"maintainerCanModify": "maintainer_can_modify",
	"stateReason":         "state_reason",
	"teamIds":             "team_reviewers",
	"teamSlugs":           "team_reviewers",
	"userIds":             "reviewers",
	"userLogins":          "reviewers",
}

// idTypes gives the types that the ids under a key of a mutation's input may have.
var idTypes = map[string]string{
	"id":                         "Issue PullRequest IssueComment",
	"pullRequestReviewCommentId": "PullRequestReviewComment",
	"threadId":                   "PullRequestReviewThread",
	"assignableId":               "Issue PullRequest",
	"issueId":                    "Issue",
	"labelableId":                "Issue PullRequest",
	"pullRequestId":              "PullRequest",
	"subjectId":                  "Issue PullRequest",
	"pullRequestReviewThreadId":  "PullRequestReviewThread",
	"repositoryId":               "Repository",
	"headRepositoryId":           "Repository",
	"labelIds":                   "Label",
	"actorIds":                   "User",
	"assigneeIds":                "User",
	"userIds":                    "User",
	"teamIds":                    "Team",
}

// impliedStates are what REST says in its body, and GraphQL in a mutation's name.
var impliedStates = map[string]string{"closeIssue": "closed", "reopenIssue": "open"}

func (c *call) serveMutation(ctx context.Context, mutation *graphql.Mutation) error {
	w := otherWrite
	for _, candidate := range writes {
		if slices.Contains(strings.Fields(candidate.mutations), mutation.Name) {
			w = candidate
		}
	}
	done, err := c.write(ctx, w, fmt.Sprintf("the mutation %.80s", mutation.Name), func() (asked, error) {
		if err := mutation.CheckAnswer(); err != nil {
			return asked{}, err
		}
		return c.translate(ctx, w, mutation)
	})
	if err != nil {
		return err
	}
	done.body, err = c.fitForSandbox(ctx, c.ownRepo(), done.body, nil)
	fields := written(done)
	if err != nil { // The write was made, so this is a success all the same.
		delete(fields, "body")
	}
	if mutation.Name == "addPullRequestReviewThread" {
		fields["id"] = c.threadOf(ctx, done)
		fields["isResolved"] = false
	}
	answer, err := mutation.Answer(fields)
	if err != nil {
		return err
	}
	c.writeJSON(http.StatusOK, answer)
	return nil
}

// written puts REST's answer into GraphQL's words.
func written(done result) graphql.Written {
	written := graphql.Written{
		"id": done.field("node_id"), "url": done.url(), "number": done.field("number"), "databaseId": done.field("id"),
		"createdAt": done.field("created_at"), "updatedAt": done.field("updated_at"), "isResolved": done.field("resolved"),
		"body": done.field("body"),
	}
	if id, hasID := done.field("id").(json.Number); hasID {
		written["fullDatabaseId"] = id.String()
	}
	if state, hasState := done.field("state").(string); hasState {
		written["state"] = strings.ToUpper(state)
	}
	return written
}

const threadsQuery = `query DoorThreads($owner: String!, $name: String!, $number: Int!) {
	repository(owner: $owner, name: $name) { pullRequest(number: $number) {
		reviewThreads(last: 100) { nodes { id comments(first: 1) { nodes { fullDatabaseId } } } }
	} } }`

// threadOf returns the id of the thread that a new comment begins, which REST does not give, or else nil.
func (c *call) threadOf(ctx context.Context, done result) *string {
	pull, _ := done.field("pull_request_url").(string)
	variables := map[string]any{
		"owner": c.run.Repo.Owner(), "name": c.run.Repo.Name(), "number": comment{PullRequestURL: pull}.number(),
	}
	body, _ := json.Marshal(map[string]any{"query": threadsQuery, "variables": variables}) // they are text and a number
	type thread struct {
		node
		ID string
	}
	var answer struct {
		Data struct {
			Repository struct {
				PullRequest struct{ ReviewThreads struct{ Nodes []thread } }
			}
		}
	}
	_ = c.sendAndDecode(ctx, c.ownRepo().query(body), &answer) // the comment is made all the same
	for _, thread := range answer.Data.Repository.PullRequest.ReviewThreads.Nodes {
		if first := thread.Comments.Nodes; len(first) > 0 && done.field("id") == first[0].FullDatabaseID {
			return &thread.ID
		}
	}
	return nil
}

// translate puts a mutation into REST's words, with numbers and names in place of ids.
func (c *call) translate(ctx context.Context, w write, mutation *graphql.Mutation) (asked, error) {
	given := maps.Clone(mutation.Input)
	maps.DeleteFunc(given, func(key string, value any) bool { return value == nil || key == "clientMutationId" })
	if w.operation == api.AddReviewers && given["union"] != true {
		return asked{}, api.Deniedf("the door adds reviewers and does not replace them; " +
			"set union: true, or give gh the pull request's number in place of its URL")
	}
	if given["pullRequestReviewId"] != nil {
		return asked{}, c.deny(api.PendingReview, "")
	}
	delete(given, "union")
	nodes, err := c.writeWhereIDsAre(ctx, given)
	if err != nil {
		return asked{}, err
	}

	request := asked{body: map[string]any{}}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given[key]
		if idTypes[key] != "" {
			value, err = c.resolve(&request, key, idsIn(value), nodes)
			if err != nil {
				return asked{}, err
			}
		}
		switch key {
		case "teamSlugs":
			value = withoutOrganization(idsIn(value))
		case "threads":
			value = withRESTKeys(value)
		case "subjectType":
			value = strings.ToLower(fmt.Sprint(value))
		}
		restKey := cmp.Or(restKeys[key], key)
		if isEmpty(request.body[restKey]) {
			request.body[restKey] = value
		} else if !isEmpty(value) {
			return asked{}, api.Invalidf("give %s in one form, not in two", restKey)
		}
	}
	if state, isImplied := impliedStates[mutation.Name]; isImplied {
		request.body["state"] = state
	}
	return request, nil
}

// idsIn returns the text of a value, or of each item of a list.
func idsIn(value any) []string {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = fmt.Sprint(item)
	}
	return ids
}

// withRESTKeys renames the keys of each object in a list.
func withRESTKeys(value any) []any {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	return lists.Map(items, func(item any) any {
		object, _ := item.(map[string]any)
		renamed := map[string]any{}
		for key, field := range object {
			renamed[cmp.Or(restKeys[key], key)] = field
		}
		return renamed
	})
}

func withoutOrganization(teams []string) []any {
	slugs := []any{}
	for _, team := range teams {
		slugs = append(slugs, team[strings.Index(team, "/")+1:])
	}
	return slugs
}

// node is what GitHub says that an id is.
type node struct {
	Type           string `json:"__typename"`
	DatabaseID     policy.RepoID
	Repository     struct{ DatabaseID policy.RepoID }
	Number         int
	FullDatabaseID json.Number // of a comment
	Name           string      // of a label; a person's login, or a team's slug
	Pull           struct{ Number int }
	Comments       struct {
		Nodes []struct{ FullDatabaseID json.Number }
	}
}

func (n node) isIn(repo policy.RepoID) bool {
	return n.Repository.DatabaseID == repo || n.DatabaseID == repo
}

const nodesQuery = `query DoorNodes($ids: [ID!]!) { nodes(ids: $ids) { __typename
	... on Repository { databaseId }
	... on Issue { number repository { databaseId } }
	... on PullRequest { number repository { databaseId } }
	... on PullRequestReviewThread {
		repository { databaseId } pull: pullRequest { number } comments(first: 1) { nodes { fullDatabaseId } }
	}
	... on IssueComment { fullDatabaseId repository { databaseId } }
	... on PullRequestReviewComment { fullDatabaseId repository { databaseId } }
	... on Label { name repository { databaseId } }
	... on User { name: login }
	... on Team { name: slug }
} }`

// lookUpIDs asks GitHub what each id of the input is. An id's own text is never decoded.
func (c *call) lookUpIDs(ctx context.Context, given map[string]any) (map[string]node, error) {
	ids := []string{}
	for key, value := range given {
		if idTypes[key] != "" {
			ids = append(ids, idsIn(value)...)
		}
	}
	if len(ids) == 0 || len(ids) > maxNames {
		return nil, api.Invalidf("a mutation takes from 1 to %d ids", maxNames)
	}
	body, err := json.Marshal(map[string]any{"query": nodesQuery, "variables": map[string]any{"ids": ids}})
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data   *struct{ Nodes []node }
		Errors []graphql.Error
	}
	if err := c.sendAndDecode(ctx, c.ownRepo().query(body), &answer); err != nil {
		return nil, err
	}
	if answer.Data == nil || len(answer.Data.Nodes) != len(ids) {
		return nil, fmt.Errorf("look up the ids of a mutation: %w: %d errors", githubapp.ErrBadAnswer, len(answer.Errors))
	}
	nodes := map[string]node{}
	for i, id := range ids {
		nodes[id] = answer.Data.Nodes[i] // by position, since one object can have several ids
	}
	return nodes, nil
}

// resolve checks the ids under one key. It sets the request's subject, or returns the names that they stand for.
func (c *call) resolve(request *asked, key string, ids []string, nodes map[string]node) ([]any, error) {
	names := []any{}
	for _, id := range ids {
		found := nodes[id]
		isAccount := found.Type == "User" || found.Type == "Team"
		isOwn := found.isIn(c.run.RepoID)
		if key == "teamIds" && found.Type == "" {
			return nil, errNoTeams
		}
		if !slices.Contains(strings.Fields(idTypes[key]), found.Type) || (!isOwn && !isAccount) {
			return nil, api.Deniedf("%s must be the id of: %s, in %s", key, idTypes[key], c.run.Repo)
		}
		switch found.Type {
		case "Issue", "PullRequest":
			request.number = found.Number
		case "PullRequestReviewThread":
			request.number = found.Pull.Number
			if key == "threadId" {
				request.body["thread"] = id
			} else if first := found.Comments.Nodes; len(first) > 0 {
				request.body["in_reply_to"] = first[0].FullDatabaseID
			}
		case "IssueComment", "PullRequestReviewComment":
			request.id, _ = found.FullDatabaseID.Int64() // with none, no comment is found
		case "Label", "User", "Team":
			names = append(names, found.Name)
		}
	}
	return names, nil
}
