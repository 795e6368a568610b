package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file parses the writes of a review round.

func (c *call) parseReview(_ context.Context, in input) ([]api.Change, error) {
	review := api.Change{Operation: api.CommentAsReview, Number: in.subject.Number}
	switch {
	case in.Event == "":
		review.Operation = api.PendingReview
	case in.Event != "COMMENT":
		review.Operation = api.JudgeReview
	case isBlank(in.Body) && len(in.Comments) == 0:
		return nil, api.Invalidf("a review needs a body, or comments")
	default:
		review.Body = cmp.Or(in.Body, new(""))
		review.Commit = in.CommitID
		review.Lines = in.Comments
	}
	return []api.Change{review}, checkLines(review)
}

func checkLines(change api.Change) error {
	if _, err := oid.Parse(change.Commit); err != nil && change.Commit != "" {
		return api.Invalidf("commit_id is a commit's full id")
	}
	for _, comment := range change.Lines {
		if comment.Path == "" || isBlank(&comment.Body) {
			return api.Invalidf("a comment on lines needs a path and a body")
		}
	}
	return nil
}

// parseReviewComment takes a reply, or else a comment that begins a thread.
func (c *call) parseReviewComment(ctx context.Context, in input) ([]api.Change, error) {
	if in.InReplyTo != 0 {
		return c.parseReply(ctx, in)
	}
	change := api.Change{
		Operation: api.CommentOnLines, Number: in.subject.Number, Commit: in.CommitID, Lines: []api.LineComment{in.place},
	}
	return []api.Change{change}, checkLines(change)
}

// parseReply checks that the comment is on the pull request that was named, since the decision goes by that.
func (c *call) parseReply(ctx context.Context, in input) ([]api.Change, error) {
	id := max(in.id, in.InReplyTo)
	if id == 0 || isBlank(in.Body) {
		return nil, api.Invalidf("a reply needs a body, and the id of the review comment that it answers")
	}
	comment, err := c.findComment(ctx, "pulls", id)
	if err != nil {
		return nil, err
	}
	number := comment.number()
	if number != in.subject.Number {
		return nil, api.Errorf(http.StatusNotFound, api.NotFound, "review comment %d is on #%d", id, number)
	}
	id = cmp.Or(comment.InReplyTo, id) // GitHub takes a reply only to a thread's first comment
	return []api.Change{{Operation: api.ReplyToReview, Number: number, ReviewComment: id, Body: in.Body}}, nil
}

func (c *call) parseIssueCommentEdit(_ context.Context, in input) ([]api.Change, error) {
	return commentEdit(api.Change{IssueComment: in.id}, in)
}

func (c *call) parseReviewCommentEdit(_ context.Context, in input) ([]api.Change, error) {
	return commentEdit(api.Change{ReviewComment: in.id}, in)
}

func commentEdit(change api.Change, in input) ([]api.Change, error) {
	if isBlank(in.Body) {
		return nil, api.Invalidf("a comment needs a body")
	}
	change.Operation = api.EditComment
	change.Number = in.subject.Number
	change.Body = in.Body
	return []api.Change{change}, nil
}

// subjectOfEdit returns what a comment is on, if a run of this token has made it.
func (c *call) subjectOfEdit(ctx context.Context, w write, id int64) (subject, error) {
	_, pattern, _ := strings.Cut(w.route, " ")
	kind, _, _ := strings.Cut(pattern, "/")
	comment, err := c.findComment(ctx, kind, id)
	if err != nil {
		return subject{}, err
	}
	made, err := c.madeByToken(ctx)
	if err != nil {
		return subject{}, err
	}
	if !made[comment.URL] {
		return subject{}, api.Deniedf("a run edits only the comments that it has posted one by one; post a new one")
	}
	return c.lookUpSubject(ctx, comment.number())
}

// madeByToken returns the URLs of what the token's runs have posted, by the audit log.
func (c *call) madeByToken(ctx context.Context) (map[string]bool, error) {
	group, err := c.Runs.Group(ctx, c.owner)
	if err != nil {
		return nil, err
	}
	head, err := c.Store.Head(ctx)
	if err != nil {
		return nil, err
	}
	made := map[string]bool{}
	for _, run := range group {
		writes := api.AuditFilter{Run: run.ID, Kind: api.KindAPI, Verdict: policy.Accepted}
		err := c.Store.EachRecord(ctx, writes, head.Seq, func(record api.Record) error {
			if record.Outcome == api.Applied && listingOf[api.Operation(record.Action)] != "" {
				made[record.OutcomeReason] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return made, nil
}
