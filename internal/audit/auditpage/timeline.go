package auditpage

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/caveat"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/store"
)

// timeline is one run, and a page of its records, oldest first.
type timeline struct {
	frame
	Run            api.Run // not a store.Run, which holds its token's salt and hash
	Pushes         search.Timeline
	Escaped        excerpt[escapedCommit]
	Unacknowledged bool
	OnGitHub       onGitHub
	Freezes        []store.Freeze  // that stop it
	Refusals       []caveat.Caveat // why their count may be short
	Unrewritten    int             // commits
	PullRequest    pullRequest
	OtherRuns      excerpt[api.Run]
	Children       []api.Run
	MoreChildren   bool
	Parked         excerpt[parkedWrite]
	Entries        []entry
	Pager          pager
}

// toldRunFields are the fields of a run that the template puts into words.
var toldRunFields = []string{
	"id", "state", "repo", "repo_id", "branch", "branch_prefix", "base", "access", "requester", "requester_name",
	"account", "class", "triggered_by", "parent", "steerers", "author", "committer", "start_tip", "created_at",
	"expires_at", "ended_at", "pull_request", "notice",
}

// Untold returns the rest of the run's fields, such as its grants.
func (t *timeline) Untold() []field {
	return fieldView{except: toldRunFields, maxItems: itemsPerRecordPage, maxBytes: maxTextBytes}.fields(t.Run)
}

func (s *site) timeline(r *http.Request) (view, error) {
	ctx := r.Context()
	run, err := s.store.Run(ctx, api.RunID(strings.ToLower(r.PathValue("id"))))
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("there is no run %.80q", r.PathValue("id"))
	}
	if err != nil {
		return nil, err
	}
	t := &timeline{frame: newFrame(r, "Run "+string(run.ID), "timeline.html"), Run: publicRun(run)}
	t.Pushes, err = s.store.Timeline(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	if record := query.Get("record"); record != "" {
		page, found := pageOfRecord(record, t.Pushes.Seqs)
		if !found { // It is an outcome or another run's, and its own page says which.
			t.redirect = root + "/records/" + url.PathEscape(record)
			return t, nil
		}
		query.Set("page", strconv.Itoa(page))
	}
	t.Pager, err = newPager(query.Get("page"), len(t.Pushes.Seqs), recordsPerPage)
	if err != nil {
		return nil, err
	}
	t.Entries, err = s.entries(ctx, run.ID, t.Pushes.Seqs[t.Pager.from:t.Pager.to])
	if err != nil {
		return nil, err
	}
	if err := s.addAlarms(ctx, t); err != nil {
		return nil, err
	}
	if err := s.addParked(ctx, t); err != nil {
		return nil, err
	}
	return t, s.addRelatives(ctx, t, run)
}

// parkedWrite is a write through GitHub's API that needed an approval, with all that it would send.
type parkedWrite struct {
	api.Action
	Fields []field
}

func (s *site) addParked(ctx context.Context, t *timeline) error {
	actions, err := s.store.ActionsOf(ctx, t.Run.ID)
	newest := lastN(recordsPerPage, actions)
	t.Parked = excerpt[parkedWrite]{More: newest.More, Total: newest.Total}
	layout := fieldView{maxItems: maxItemsInTimeline, maxBytes: maxTextBytes}
	for _, action := range newest.Shown {
		write := parkedWrite{Action: action}
		for _, change := range action.Changes {
			write.Fields = append(write.Fields, layout.fields(change)...)
		}
		t.Parked.Shown = append(t.Parked.Shown, write)
	}
	return err
}

// addAlarms adds the run's foreign identities that are upstream, its freezes, and its refusals with no record.
func (s *site) addAlarms(ctx context.Context, t *timeline) error {
	escaped, err := s.store.EscapedFrom(ctx, t.Run.ID)
	if err != nil {
		return err
	}
	t.Unacknowledged = slices.ContainsFunc(escaped, func(e store.Escaped) bool { return !e.Acknowledged })
	t.Escaped, err = s.describeEscaped(ctx, lastN(rowsPerPage, escaped))
	if err != nil {
		return err
	}
	t.OnGitHub, err = s.onGitHub(ctx, t.Run.RepoID, func(found reconcile.Sighting) bool { return found.Run == t.Run.ID })
	if err != nil {
		return err
	}
	freezes, err := s.store.Freezes(ctx)
	if err != nil {
		return err
	}
	t.Freezes = keep(freezes, func(f store.Freeze) bool {
		return f.Covers(t.Run.RepoID, t.Run.People()...)
	})
	t.Refusals, err = caveat.Refusals(ctx, s.store, api.AuditFilter{Run: t.Run.ID})
	if err != nil {
		return err
	}
	awaiting, err := s.store.AwaitingRewrite(ctx, t.Run.ID)
	t.Unrewritten = len(awaiting)
	return err
}

func (s *site) addRelatives(ctx context.Context, t *timeline, run *store.Run) error {
	others, err := s.otherRunsOf(ctx, run)
	if err != nil {
		return err
	}
	t.OtherRuns = firstN(rowsPerPage, others)
	children, next, err := s.store.Runs(ctx, api.RunFilter{Parent: run.ID})
	if err != nil {
		return err
	}
	for _, child := range children {
		t.Children = append(t.Children, publicRun(child))
	}
	t.MoreChildren = next != ""
	t.PullRequest, err = s.pullRequestOf(ctx, run, 0)
	return err
}

// pageOfRecord returns the number of the timeline's page that holds a record.
func pageOfRecord(record string, seqs []api.Seq) (page int, found bool) {
	seq, err := strconv.ParseInt(record, 10, 64)
	position, found := slices.BinarySearch(seqs, api.Seq(seq))
	return 1 + position/recordsPerPage, found && err == nil
}

// entries reads consecutive records of a run, oldest first.
func (s *site) entries(ctx context.Context, run api.RunID, seqs []api.Seq) ([]entry, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	page, err := s.store.Audit(ctx, api.AuditFilter{Run: run, After: new(seqs[0] - 1), Limit: len(seqs)})
	if err != nil {
		return nil, err
	}
	return s.newEntries(ctx, page.Records, api.AuditFilter{}, maxItemsInTimeline)
}
