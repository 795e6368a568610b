package control

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// A sandbox chooses the names that it asks for, so its records are bounded.
const (
	maxReadRepos    = 1000
	maxRefusedRepos = 100
)

type readKey struct {
	run     api.RunID
	repo    policy.RepoName
	verdict policy.Verdict
}

// AuditRead stores that a run reads a repository, the first time that it does.
// If it returns an error, the read must not happen.
func (s *Service) AuditRead(ctx context.Context, run *store.Run, repo policy.Repo) error {
	record := readRecord(run, repo, policy.Accepted)
	stored, err := s.appendOnce(ctx, record, maxReadRepos)
	if err != nil {
		return err
	}
	if stored {
		return nil
	}
	return api.Errorf(http.StatusForbidden, policy.LimitExceeded,
		"a run may read %d repositories, and this one has; ask the bot for a new run", maxReadRepos)
}

// AuditRefusedRead stores that a run was refused a repository, the first time that it is.
func (s *Service) AuditRefusedRead(ctx context.Context, run *store.Run, name policy.RepoName, refusal error) error {
	record := readRecord(run, policy.Repo{Name: name}, policy.Refused)
	record.Code = api.CodeOf(refusal)
	record.Reason = fmt.Sprint(refusal)
	_, err := s.appendOnce(ctx, record, maxRefusedRepos)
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
func (s *Service) appendOnce(ctx context.Context, record api.Record, limit int) (stored bool, err error) {
	key := readKey{record.Run, record.Repo.Lower(), record.Verdict}
	if s.reads.Contains(key) {
		return true, nil
	}
	count, known, err := s.Store.CountReads(ctx, record.Run, record.Verdict, record.Repo)
	if err != nil {
		return false, err
	}
	if !known && count >= limit {
		return false, nil
	}
	if !known {
		if err := s.Store.Update(ctx, func(tx *store.Tx) error { return tx.AppendRead(record) }); err != nil {
			return false, err
		}
	}
	s.reads.Add(key, struct{}{})
	return true, nil
}
