package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file reads from the audit log which commits the door has let through with a foreign identity.

// Foreign is a commit that the door let through with a foreign identity.
type Foreign struct {
	Commit oid.ID
	Run    api.RunID
	Record api.Seq // the push that brought it; 0 if it was copied past the door, or the record was pruned
	// Observed is set if no rewrite is meant to take the identity off.
	Observed bool

	branch policy.Branch
	time   time.Time
	emails []string // the foreign addresses, in lower case; none if the record was pruned
	// inCopies is set unless only the committer is foreign, whom a copy replaces.
	inCopies bool
	// keptByRewrite is set if an author or a trailer is only observed.
	keptByRewrite bool
}

// isNamedIn reports whether a commit object has one of the foreign addresses.
func (f Foreign) isNamedIn(raw []byte) bool {
	text := strings.ToLower(string(raw))
	return slices.ContainsFunc(f.emails, func(email string) bool { return strings.Contains(text, "<"+email+">") })
}

// livesOnIn reports whether a copy or a squash of the commit keeps its foreign identity.
func (f Foreign) livesOnIn(raw []byte) bool { return f.inCopies || f.emails == nil || f.isNamedIn(raw) }

// foreignLog follows the audit log, and so reads each record once.
type foreignLog struct {
	reading sync.Mutex // is held while the store is read, which at first takes long

	mu      sync.Mutex
	started bool
	through api.Seq
	repos   map[policy.RepoID]*watchedRepo
}

// watchedRepo is a repository that has had a foreign identity.
type watchedRepo struct {
	// foreignLog.mu guards these.
	repo     policy.Repo
	foreign  map[oid.ID]Foreign
	lastPush api.Seq
	check    Check

	turn    chan struct{} // has room for one, the check that may use the tracker
	tracker tracker
}

// watch needs l.mu.
func (l *foreignLog) watch(repo policy.Repo) *watchedRepo {
	if l.repos == nil {
		l.repos = map[policy.RepoID]*watchedRepo{}
	}
	if l.repos[repo.ID] == nil {
		l.repos[repo.ID] = &watchedRepo{foreign: map[oid.ID]Foreign{}, turn: make(chan struct{}, 1)}
	}
	l.repos[repo.ID].repo = repo
	return l.repos[repo.ID]
}

// catchUp reads the records that are new.
func (l *foreignLog) catchUp(ctx context.Context, s *store.Store) error {
	l.reading.Lock()
	defer l.reading.Unlock()
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	if !l.started { // Recorded commits outlive their records.
		repos, err := s.RecordingRepos(ctx)
		if err != nil {
			return err
		}
		l.mu.Lock()
		for _, repo := range repos {
			l.watch(repo)
		}
		l.mu.Unlock()
	}
	for _, filter := range []api.AuditFilter{
		{Kind: api.KindPush, Verdict: policy.Recorded},
		{Kind: api.KindPush, Verdict: policy.Observed},
		{Kind: api.KindRewrite, Verdict: policy.Accepted},
	} {
		filter.After = new(l.through)
		if err := s.EachRecord(ctx, filter, head.Seq, l.add); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = true
	l.through = head.Seq
	return nil
}

func (l *foreignLog) add(record api.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record.Kind == api.KindRewrite {
		l.addRewrite(record)
		return nil
	}
	for _, finding := range record.Findings {
		w := l.watch(policy.Repo{ID: record.RepoID, Name: record.Repo})
		w.lastPush = max(w.lastPush, record.Seq)
		f, known := w.foreign[finding.Commit]
		if !known {
			f = Foreign{Commit: finding.Commit, Run: record.Run, Record: record.Seq, Observed: true}
			f.branch = record.Branch
			f.time = record.Time
		}
		f.emails = append(slices.Clip(f.emails), strings.ToLower(finding.Email))
		observed := finding.Observed || record.Verdict == policy.Observed
		f.Observed = f.Observed && observed
		if finding.Field != policy.Committer {
			f.inCopies = true
			f.keptByRewrite = f.keptByRewrite || observed
		}
		w.foreign[f.Commit] = f
	}
	return nil
}

// addRewrite follows an observed identity into the commit that a rewrite has made for another reason.
func (l *foreignLog) addRewrite(record api.Record) {
	w := l.repos[record.RepoID]
	if w == nil || record.Action == "dry-run" {
		return
	}
	for _, move := range record.Rewritten {
		if f := w.foreign[move.Old]; f.keptByRewrite {
			f.Commit = move.New
			f.Observed = true
			w.foreign[move.New] = f
			w.lastPush = max(w.lastPush, record.Seq)
		}
	}
}

// foreignIn returns a repository's foreign commits, oldest first.
func (l *foreignLog) foreignIn(w *watchedRepo, recorded []store.Recorded) []Foreign {
	l.mu.Lock()
	byID := maps.Clone(w.foreign)
	l.mu.Unlock()
	for _, r := range recorded {
		if _, known := byID[r.Commit]; !known {
			byID[r.Commit] = Foreign{Commit: r.Commit, Run: r.Run, branch: r.Branch}
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b Foreign) int {
		return cmp.Or(cmp.Compare(a.Record, b.Record), oid.Compare(a.Commit, b.Commit))
	})
}
