package lfs

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
)

// startScan returns an object's content as it may go upstream, with its start scanned already.
func (s *Service) startScan(
	ctx context.Context, scope repos.Scope, content io.Reader, p pointer,
) (*secrets.Upload, error) {
	rules, err := s.Repos.Policy(ctx, scope.Target.Repo)
	if err != nil {
		return nil, err
	}
	// git-lfs does not say which branch an object is for, so the grants of all the token's runs here count.
	allowed := secrets.Policy{Mode: rules.Secrets, Allowed: scope.Run.AllowSecrets}
	for _, run := range scope.Writers {
		allowed.Allowed = slices.Concat(allowed.Allowed, run.AllowSecrets)
	}
	return s.Secrets.NewUpload(ctx, allowed, content, p.Size)
}

type refusedKey struct {
	run    api.RunID
	object pointer
}

// refuseSecret audits an upload that the scan has stopped, and returns the refusal.
func (s *Service) refuseSecret(ctx context.Context, scope repos.Scope, p pointer, scanned *secrets.Upload) error {
	why := scanned.Refusal()
	refusal := api.Errorf(http.StatusForbidden, why.Code, "%s", why.Sentence())
	s.refused.Add(refusedKey{scope.Run.ID, p}, refusal)
	record := refusalRecord(scope.Run, p, why)
	record.Reason = why.Reason
	record.Content = scanned.Found()
	return errors.Join(refusal, s.Store.AppendRefusal(ctx, scope.Run, record))
}

// takeRefusal returns why the run's last upload of an object was refused, once. git-lfs sends
// an object eight times whatever the answer, and stops only for an error in a batch.
func (s *Service) takeRefusal(scope repos.Scope, op operation, p pointer) *api.Error {
	if op != upload {
		return nil
	}
	key := refusedKey{scope.Run.ID, p}
	refusal, _ := s.refused.Get(key)
	s.refused.Remove(key)
	return refusal
}

// auditLateFindings records the secrets that were let through after the object's verdict was stored.
func (s *Service) auditLateFindings(ctx context.Context, run *store.Run, p pointer, found api.Content) error {
	if !found.HasSecrets() {
		return nil
	}
	record := uploadRecord(run, p, found.Verdict())
	record.Action = "scanned"
	record.Content = found
	return s.Store.AppendGiven(context.WithoutCancel(ctx), run, record)
}
