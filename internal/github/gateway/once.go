package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/ship/attribution"
	"github.com/gitdoor/gitdoor/policy"
)

// listingOf says where GitHub lists what an operation makes, for each one that would make a
// second if it were repeated. GitHub refuses a second pull request, and the rest set a state.
var listingOf = map[api.Operation]string{
	api.Comment:         "issues/{number}/comments",
	api.CommentAsReview: "pulls/{number}/reviews",
	api.ReplyToReview:   "pulls/{number}/comments",
	api.CommentOnLines:  "pulls/{number}/comments",
	api.CreateIssue:     "issues",
	api.RerunFailedJobs: "actions/runs",
}

// digestOf is salted with what the audit log lacks, so that a text cannot be guessed from it.
// It is the same for all the runs of a token, since a repeat may be for another of them.
func (c *call) digestOf(change api.Change) policy.Digest {
	text, _ := json.Marshal(change) // it holds only text and numbers
	sum := sha256.Sum256(fmt.Append(text, c.run.RepoID, c.tokenSalt))
	return policy.Digest(hex.EncodeToString(sum[:16]))
}

// tries are a token's writes of one change since it was last made. The times are zero if each has a known outcome.
type tries struct {
	firstLost, lastLost time.Time
	digest              policy.Digest
	made                []string // the addresses of what the same change is known to have made before
}

// landingTime is how long after it was sent GitHub may yet make a write. It ends a request after 10 seconds.
const landingTime = 15 * time.Second

// createOnce makes a change, unless a try whose answer was lost has made it. It goes by the audit
// log and by GitHub, so it holds across doors and restarts.
func (c *call) createOnce(ctx context.Context, about subject, change api.Change, record api.Seq) (result, error) {
	began := time.Now()
	digest := c.digestOf(change)
	if done, wasMissed := c.missed.Peek(digest); wasMissed && c.missed.Remove(digest) {
		return done, nil
	}
	change = c.asSent(ctx, about, change)
	earlier, err := c.triesOf(ctx, digest, record)
	if err != nil {
		return result{}, &githubapp.UnsentError{Cause: err}
	}
	for mayLand := !earlier.lastLost.IsZero(); mayLand; time.Sleep(time.Second / 2) {
		mayLand = time.Since(earlier.lastLost) < landingTime
		made, err := c.findMade(ctx, change, earlier.firstLost, earlier)
		if err != nil {
			return result{}, &githubapp.UnsentError{Cause: err}
		}
		if made != nil {
			return result{http.StatusCreated, made}, nil
		}
	}
	done, failure := c.sendChange(ctx, about, change)
	if outcome, _ := outcomeOf(done, failure); outcome != api.Unknown {
		return done, failure
	}
	if made, _ := c.findMade(ctx, change, began, earlier); made != nil { // or else the next try looks again
		return result{http.StatusCreated, made}, nil
	}
	return result{}, failure
}

func (c *call) triesOf(ctx context.Context, digest policy.Digest, own api.Seq) (tries, error) {
	records, err := c.writesOf(ctx, digest, own)
	found := tries{digest: digest}
	for _, record := range records {
		switch {
		case record.Outcome == api.Applied:
			found.made = append(found.made, record.OutcomeReason)
		case record.Outcome == api.Unknown && found.made == nil:
			found.firstLost = record.Time
			found.lastLost = cmp.Or(found.lastLost, record.Time)
		}
	}
	return found, err
}

// writesOf returns the records of a change before this one, newest first, in all the token's runs, live or not.
func (c *call) writesOf(ctx context.Context, digest policy.Digest, own api.Seq) ([]api.Record, error) {
	children, err := c.Store.SharingToken(ctx, c.run.TokenOwner())
	if err != nil {
		return nil, err
	}
	runs := []api.RunID{c.run.TokenOwner()}
	for _, child := range children {
		runs = append(runs, child.ID)
	}
	var records []api.Record
	for _, run := range runs {
		writes := api.AuditFilter{Run: run, Kind: api.KindAPI, Verdict: policy.Accepted}
		err := c.Store.EachRecord(ctx, writes, own-1, func(record api.Record) error {
			if record.Digest == digest {
				records = append(records, record)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(records, func(a, b api.Record) int { return cmp.Compare(b.Seq, a.Seq) })
	return records, nil
}

// listedText is what tells one comment, review or issue from another.
type listedText struct {
	URL         string `json:"html_url"`
	User        struct{ Login string }
	Body        string
	CreatedAt   time.Time `json:"created_at"`
	SubmittedAt time.Time `json:"submitted_at"` // of a review
}

// findMade returns what the bot has made of the change since a time, or nil. It goes by the mark
// in the text, which names this run's very change and outlasts an edit.
func (c *call) findMade(
	ctx context.Context, change api.Change, since time.Time, earlier tries,
) (made map[string]any, err error) {
	const maxPages = 30
	const clockMargin = 65 * time.Second // with a clock that is further ahead, GitHub gives the door no token
	since = since.Add(-clockMargin)
	bot, err := c.App.Bot(ctx)
	if err != nil {
		return nil, err
	}
	if change.Operation == api.RerunFailedJobs {
		return c.findRerun(ctx, change, since, bot.Login)
	}
	repo := c.ownRepo()
	listing := repo.path(strings.ReplaceAll(listingOf[change.Operation], "{number}", fmt.Sprint(change.Number)))
	query := url.Values{"since": {since.UTC().Format(time.RFC3339)}, "state": {"all"}, "per_page": {"100"}}
	for page := 1; page <= maxPages; page++ {
		query.Set("page", fmt.Sprint(page))
		items, isLast, err := c.readPage(ctx, repo.get(withQuery(listing, query)))
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			var text listedText
			if err := json.Unmarshal(item, &text); err != nil {
				return nil, fmt.Errorf("%w: %w", githubapp.ErrBadAnswer, err)
			}
			isNew := text.CreatedAt.After(since) || text.SubmittedAt.After(since)
			isMarked := text.User.Login == bot.Login && strings.Contains(text.Body, attribution.Mark(earlier.digest))
			if isNew && isMarked && !slices.Contains(earlier.made, text.URL) {
				err := c.decode(bytes.NewReader(item), &made)
				return made, err
			}
		}
		if isLast {
			return nil, nil
		}
	}
	return nil, api.Errorf(http.StatusConflict, policy.LimitExceeded,
		"an earlier try may have made this, and there is too much since to tell; ask the bot for a new run")
}

// findRerun returns GitHub's empty answer if the bot has begun the workflow run's last attempt since a time.
func (c *call) findRerun(ctx context.Context, change api.Change, since time.Time, bot string) (map[string]any, error) {
	var last struct {
		Attempt   int                    `json:"run_attempt"`
		StartedAt time.Time              `json:"run_started_at"`
		By        struct{ Login string } `json:"triggering_actor"`
	}
	repo := c.ownRepo()
	err := c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("actions/runs/", change.WorkflowRun))), &last)
	if last.Attempt > 1 && last.By.Login == bot && last.StartedAt.After(since) {
		return map[string]any{}, err
	}
	return nil, err
}

func (c *call) readPage(ctx context.Context, request githubapp.Call) (items []json.RawMessage, isLast bool, err error) {
	response, err := c.App.Send(ctx, request)
	if err != nil {
		return nil, false, err
	}
	defer response.Body.Close()
	isLast = !strings.Contains(response.Header.Get("Link"), `rel="next"`)
	err = c.decode(response.Body, &items)
	return items, isLast, err
}
