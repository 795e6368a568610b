package rewrite

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Plan is a rewrite that has been worked out, and not sent anywhere.
type Plan struct {
	api.Rewrite
	Pack []byte // the rebuilt commits; nil if there are none
}

// NewPlan rebuilds what a judgement of the tip found. The door's rewrite and the
// sandbox's fix both come from here.
func NewPlan(c *judge.Case, j *policy.Judgement, tip oid.ID, mostReauthored int) (Plan, error) {
	found := map[policy.Field]policy.Set{policy.Author: {}, policy.Committer: {}, policy.Trailer: {}}
	var authors []string
	for _, f := range j.Findings {
		found[f.Field][f.Commit] = true
		if name := f.Name + " " + f.Email; f.Field == policy.Author && len(authors) <= mostNamed && !slices.Contains(authors, name) {
			authors = append(authors, name)
		}
	}
	if n := len(found[policy.Author]); n > mostReauthored {
		return Plan{}, &policy.Refusal{Code: policy.LimitExceeded,
			Reason: fmt.Sprintf("this would change the author of %d commits, more than limits.max_reauthored_commits (%d), which is likely a mistake", n, mostReauthored),
			Hints:  []string{"check that the run has the right base"}}
	}
	mended, err := c.Mend(j)
	plan := Plan{Rewrite: api.Rewrite{
		OldTip: tip, Tip: tip, Commits: len(j.Judged), Rewritten: []api.Rewritten{}, Summary: summary(len(j.Judged), found, authors),
	}}
	if err != nil || len(mended) == 0 {
		return plan, err
	}
	entries := make([]packfile.Entry, len(mended))
	for i, m := range mended {
		entries[i] = packfile.Entry{Type: plumbing.CommitObject, Content: m.Raw}
		plan.Rewritten = append(plan.Rewritten, api.Rewritten{Old: m.Old, New: m.New, Findings: append([]policy.Finding{}, m.Findings...)})
	}
	var pack bytes.Buffer
	err = packfile.Write(&pack, entries)
	plan.Tip, plan.Pack = mended[len(mended)-1].New, pack.Bytes()
	return plan, err
}

const mostNamed = 5

func summary(commits int, found map[policy.Field]policy.Set, authors []string) string {
	if len(authors) > mostNamed {
		authors[mostNamed] = "and others"
	}
	total := fmt.Sprintf("%d commits", commits)
	if commits == 1 {
		total = "1 commit"
	}
	var parts []string
	for _, field := range policy.Fields() {
		if n := len(found[field]); n > 0 {
			parts = append(parts, fmt.Sprintf("%d of %s %s", n, total, map[policy.Field]string{
				policy.Author:    "re-authored from " + strings.Join(authors, ", "),
				policy.Committer: "given the bot as committer",
				policy.Trailer:   "cleared of foreign co-authors",
			}[field]))
		}
	}
	if len(parts) == 0 {
		return total + ", nothing to rewrite"
	}
	return strings.Join(parts, "; ")
}
