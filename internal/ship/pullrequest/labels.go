package pullrequest

import (
	"context"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
)

// GitHub's limits.
const (
	maxLabels     = 100
	maxLabelRunes = 50
	maxReviewers  = 15
)

var reviewerForm = regexp.MustCompile(`^[\w-]{1,100}(/[\w.-]{1,100})?$`)

func checkLabelsAndReviewers(request api.PullRequestRequest) error {
	if len(request.Labels) > maxLabels || len(request.Reviewers) > maxReviewers {
		return api.Invalidf("GitHub takes up to %d labels and %d reviewers", maxLabels, maxReviewers)
	}
	for _, label := range request.Labels {
		if strings.TrimSpace(label) == "" || utf8.RuneCountInString(label) > maxLabelRunes {
			return api.Invalidf("the label %.60q is blank, or has over %d characters", label, maxLabelRunes)
		}
	}
	for _, reviewer := range request.Reviewers {
		if !reviewerForm.MatchString(reviewer) {
			return api.Invalidf("%.60q is no reviewer: write a login without the @, or a team as ORG/SLUG", reviewer)
		}
	}
	return nil
}

// addLabelsAndReviewers comes last. If GitHub refuses, the call fails and the pull request stays.
func (s *submission) addLabelsAndReviewers(ctx context.Context) error {
	app := s.service.App
	if labels := s.request.Labels; len(labels) > 0 {
		if err := app.LabelPull(ctx, s.run.Repository(), s.pull.Number, labels); err != nil {
			return err
		}
	}
	if len(s.request.Reviewers) == 0 {
		return nil
	}
	return app.RequestReviews(ctx, s.run.Repository(), s.pull.Number, s.request.Reviewers)
}
