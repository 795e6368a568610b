package fakegithub

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file shows the stand-in's state as GraphQL's objects.

// NodeID returns the repository's id in GraphQL.
func (r *Repo) NodeID() string { return fmt.Sprint("R_", r.ID) }

// userObject names a bot as GraphQL does, without "[bot]".
func (s *Server) userObject(login string) *object {
	id := int(s.userJSON(login).GetID())
	if name, isBot := strings.CutSuffix(login, "[bot]"); isBot {
		return &object{"Bot", nil, fields{"id": "BOT_" + name, "login": name, "databaseId": id}}
	}
	return &object{"User", nil, fields{"id": "U_" + login, "login": login, "name": login, "databaseId": id}}
}

func (r *Repo) ownerObject() *object {
	return &object{"Organization", r, fields{"id": "O_" + r.name.Owner(), "login": r.name.Owner()}}
}

func (r *Repo) labelObject(name string) *object {
	return &object{"Label", r, fields{"id": r.LabelID(name), "name": name}}
}

func (r *Repo) assignableObjects(fields) any {
	var people []*object
	for _, id := range slices.Sorted(maps.Keys(r.roles)) {
		if a := r.server.accounts[id]; a != nil && r.canPush(a) {
			people = append(people, r.server.userObject(a.Login))
		}
	}
	return people
}

func (x *execution) repoObject(r *Repo) *object {
	return &object{"Repository", r, fields{
		"id": r.NodeID(), "databaseId": int(r.ID), "name": r.name.Name(), "nameWithOwner": string(r.name),
		"owner": r.ownerObject(), "url": r.url(), "description": "The repository " + string(r.name),
		"hasIssuesEnabled":   true,
		"isPrivate":          !r.public,
		"defaultBranchRef":   &object{"Ref", r, fields{"name": string(r.defaultBranch)}},
		"labels":             each(sampleLabels, r.labelObject),
		"assignableUsers":    r.assignableObjects,
		"suggestedActors":    r.assignableObjects,
		"issueOrPullRequest": x.byNumber(r, "IssueOrPullRequest"),
		"issue":              x.byNumber(r, "Issue"),
		"pullRequest":        x.byNumber(r, "PullRequest"),
		"issues": func(arguments fields) any {
			if !x.may(r, "issues", "read") {
				return forbidden
			}
			return x.matching(r.issues, arguments)
		},
		"pullRequests": func(arguments fields) any { return x.matching(r.pullsAsIssues(), arguments) },
	}}
}

func (x *execution) byNumber(r *Repo, typeName string) resolver {
	return func(arguments fields) any {
		number, _ := strconv.Atoi(fmt.Sprint(arguments["number"]))
		i := r.find(number)
		if i == nil {
			return notFoundf("Could not resolve to number %d of %s", number, r.name)
		}
		if !x.may(r, i.permission(), "read") {
			return forbidden
		}
		found := x.issueObject(i)
		if !CanBe(typeName, found.typeName) {
			return notFoundf("Could not resolve to a %s of %s", typeName, r.name)
		}
		return found
	}
}

func (x *execution) matching(issues []*Issue, arguments fields) []*object {
	var found []*object
	for _, i := range issues {
		head, byHead := arguments["headRefName"].(string)
		inState := arguments["states"] == nil || strings.Contains(fmt.Sprint(arguments["states"]), i.stateEnum())
		onHead := !byHead || string(i.pull.Head) == head
		if inState && onHead {
			found = append(found, x.issueObject(i))
		}
	}
	return found
}

func (i *Issue) stateEnum() string {
	if i.pull != nil && !i.pull.MergeCommit.IsZero() {
		return "MERGED"
	}
	return strings.ToUpper(i.state())
}

// fragments gives how the URL of each kind of comment ends, before its id.
var fragments = map[string]string{"IC_": "#issuecomment-", "PRR_": "#pullrequestreview-", "PRRC_": "#discussion_r"}

func (i *Issue) commentObject(typeName, idPrefix string, comment Comment) *object {
	return &object{typeName, i.repo, fields{
		"id": fmt.Sprint(idPrefix, comment.ID), "databaseId": int(comment.ID), "fullDatabaseId": fmt.Sprint(comment.ID),
		"body": comment.Body, "bodyText": comment.Body, "author": i.repo.server.userObject(comment.Author),
		"url":             fmt.Sprint(i.url(), fragments[idPrefix], comment.ID),
		"viewerDidAuthor": comment.Author == i.repo.server.Bot.Login,
	}}
}

func (i *Issue) commentObjects() []*object {
	return each(i.Comments, func(c Comment) *object { return i.commentObject("IssueComment", "IC_", c) })
}

func (x *execution) issueObject(i *Issue) *object {
	r := i.repo
	assignees := each(i.Assignees, r.server.userObject)
	o := &object{"Issue", r, fields{
		"id": r.IDOf(i.Number), "number": i.Number, "title": i.Title, "body": i.Body, "state": i.stateEnum(),
		"closed": i.Closed, "url": i.url(), "author": r.server.userObject(i.Author), "labels": each(i.Labels, r.labelObject),
		"bodyText": i.Body, "comments": i.commentObjects(), "assignees": assignees, "assignedActors": assignees,
	}}
	if i.pull != nil {
		o.typeName = "PullRequest"
		maps.Copy(o.fields, x.pullFields(i.pull))
	}
	return o
}

func (x *execution) pullFields(p *pull) fields {
	r := p.repo
	commit := &object{"Commit", r, fields{
		"oid": p.HeadID.String(), "messageHeadline": p.Title, "statusCheckRollup": x.checksOf(p),
	}}
	comparison := &object{"Comparison", r, fields{"behindBy": 1, "status": "BEHIND"}}
	base := &object{"Ref", r, fields{"name": string(p.Base), "compare": comparison}}
	if x.token.Permissions["administration"] == "" {
		base.fields["branchProtectionRule"] = forbidden // as if the base had classic protection
	}
	reviews := each(p.reviews, func(review review) *object {
		o := p.commentObject("PullRequestReview", "PRR_", review.Comment)
		o.fields["state"] = review.state
		return o
	})
	all := fields{
		"isDraft":             p.Draft,
		"isCrossRepository":   p.Fork,
		"baseRefName":         string(p.Base),
		"baseRef":             base,
		"reviewRequests":      each(p.teams, x.teamRequest),
		"headRefName":         string(p.Head),
		"headRefOid":          p.HeadID.String(),
		"headRepositoryOwner": r.ownerObject(),
		"mergeable":           "MERGEABLE",
		"mergeStateStatus":    "CLEAN",
		"commits":             []*object{{"PullRequestCommit", r, fields{"commit": commit}}},
		"reviews":             reviews,
		"latestReviews":       reviews,
		"reviewThreads":       x.threadObjects(p),
	}
	if p.Fork {
		all["headRepositoryOwner"] = r.server.userObject(p.Author)
	} else if x.server.stray == nil {
		all["headRepository"] = func(fields) any { return x.repoObject(r) }
	}
	return all
}

func (x *execution) teamRequest(slug string) *object {
	var team any = &object{"Team", nil, fields{"name": slug, "slug": slug}}
	if x.token.Permissions["members"] == "" {
		team = forbidden
	}
	return &object{"ReviewRequest", nil, fields{"requestedReviewer": team}}
}

func (x *execution) threadObjects(p *pull) []*object {
	comment := func(c Comment) *object { return p.commentObject("PullRequestReviewComment", "PRRC_", c) }
	return each(p.threads, func(t *thread) *object {
		return &object{"PullRequestReviewThread", p.repo, fields{
			"id": p.repo.threadID(t.comments[0].ID), "path": t.path, "line": t.line, "isResolved": t.resolved,
			"comments":    each(t.comments, comment),
			"pullRequest": func(fields) any { return x.issueObject(&p.Issue) },
		}}
	})
}

func (x *execution) checksOf(p *pull) resolver {
	return func(fields) any {
		if !x.may(p.repo, "checks", "read") {
			return forbidden
		}
		var runs []*object
		for _, c := range p.repo.checks {
			if c.Commit.IsZero() || c.Commit == p.HeadID {
				run := fields{"name": c.Name, "status": "COMPLETED", "conclusion": strings.ToUpper(c.Conclusion)}
				runs = append(runs, &object{"CheckRun", p.repo, run})
			}
		}
		return &object{"StatusCheckRollup", p.repo, fields{"contexts": runs}}
	}
}
