// Package readlog keeps the audit of what runs read: one record for each run, repository and verdict.
// It may use the store.
package readlog

import (
	"context"
	"fmt"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// A sandbox chooses the names that it asks for, so its records are bounded.
const (
	maxReadRepos    = 1000
	maxRefusedRepos = 100
)

// Log is safe for concurrent use.
type Log struct {
	store  *store.Store
	stored *lru.Cache[readKey, struct{}] // the reads that have their record
}

// New returns a door's log of reads.
func New(s *store.Store) *Log {
	stored, _ := lru.New[readKey, struct{}](1 << 14) // fails only for a size of 0
	return &Log{store: s, stored: stored}
}

type readKey struct {
	run     api.RunID
	repo    policy.RepoName
	verdict policy.Verdict
}

// Accepted stores that a run reads a repository, the first time that it does.
// If it returns an error, the read must not happen.
func (l *Log) Accepted(ctx context.Context, run *store.Run, repo policy.Repo) error {
	record := readRecord(run, repo, policy.Accepted)
	stored, err := l.appendOnce(ctx, record, maxReadRepos)
	if err != nil {
		return err
	}
	if stored {
		return nil
	}
	return api.Errorf(http.StatusForbidden, policy.LimitExceeded,
		"a run may read %d repositories, and this one has; ask the bot for a new run", maxReadRepos)
}

// Refused stores that a run was refused a repository, the first time that it is.
func (l *Log) Refused(ctx context.Context, run *store.Run, name policy.RepoName, refusal error) error {
	record := readRecord(run, policy.Repo{Name: name}, policy.Refused)
	record.Code = api.CodeOf(refusal)
	record.Reason = fmt.Sprint(refusal)
	_, err := l.appendOnce(ctx, record, maxRefusedRepos)
	return err
}

func readRecord(run *store.Run, repo policy.Repo, verdict policy.Verdict) api.Record {
	record := run.Record(api.KindRead)
	record.Verdict = verdict
	if repo.ID != run.RepoID {
		record.Repo = repo.Name
		record.RepoID = repo.ID
		record.Branch = ""
	}
	return record
}

// appendOnce reports false if the record is new, and the run has its limit of them.
func (l *Log) appendOnce(ctx context.Context, record api.Record, limit int) (stored bool, err error) {
	key := readKey{record.Run, record.Repo.Lower(), record.Verdict}
	if l.stored.Contains(key) {
		return true, nil
	}
	count, known, err := l.store.CountReads(ctx, record.Run, record.Verdict, record.Repo)
	if err != nil {
		return false, err
	}
	if !known && count >= limit {
		return false, nil
	}
	if !known {
		if err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.AppendRead(record) }); err != nil {
			return false, err
		}
	}
	l.stored.Add(key, struct{}{})
	return true, nil
}
