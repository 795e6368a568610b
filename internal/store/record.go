package store

import (
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Record starts an audit record about the run.
func (r *Run) Record(kind api.Kind) api.Record {
	return api.Record{
		Kind:      kind,
		Run:       r.ID,
		Requester: r.Requester,
		Steerers:  r.Steerers,
		Repo:      r.Repo,
		RepoID:    r.RepoID,
		Branch:    r.Branch,
	}
}

// Modes returns what a push of the run does about foreign identities, given
// the modes of its repository.
func (r *Run) Modes(configured policy.Modes) policy.Modes {
	if r.Strict {
		return configured.WithoutRecordMode()
	}
	return configured
}

// CheckLive returns a refusal unless the run's token works at this time.
func (r *Run) CheckLive(now time.Time) error {
	state := r.StateAt(now)
	if state == api.Live {
		return nil
	}
	return &policy.Refusal{
		Code:   policy.RunEnded,
		Reason: "run " + string(r.ID) + " has " + string(state),
		Hints:  []string{"ask the bot for a new run"},
	}
}

// CheckToken returns a refusal unless the token with this hash works at this time.
func (r *Run) CheckToken(hash sqldb.Hash, now time.Time) error {
	if err := r.CheckLive(now); err != nil {
		return err
	}
	if r.TokenHash != hash {
		return &policy.Refusal{
			Code:   policy.RunEnded,
			Reason: "the run's token was replaced during the push",
			Hints:  []string{"push again with the new token"},
		}
	}
	return nil
}
