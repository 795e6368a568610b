package search

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

const selectPending = `SELECT (SELECT body FROM audit WHERE seq = p.seq) FROM audit_pending p `

// Pending returns the records whose outcome is still unknown, oldest first.
func (s *Reader) Pending(ctx context.Context) ([]api.Record, error) { return PendingIn(s.DB.Read(ctx)) }

// PendingOn is Pending for one branch.
func (s *Reader) PendingOn(ctx context.Context, repo policy.RepoID, branch policy.Branch) ([]api.Record, error) {
	return sqldb.List(s.read(ctx), recordColumn,
		selectPending+`WHERE repo_id = $1 AND branch = $2 ORDER BY seq`, repo, branch)
}

// Unsettleable returns the newest n records whose outcome can never be known.
func (s *Reader) Unsettleable(ctx context.Context, n int) ([]api.Record, error) {
	// The index audit_unsettleable is used only if the condition is spelled as it is there.
	return sqldb.List(s.read(ctx), recordAndOutcomeColumns,
		`SELECT (SELECT body FROM audit WHERE seq = o.settles), body FROM audit o
		WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%' ORDER BY settles DESC LIMIT $1`, max(n, 0))
}

// PendingIn is Pending within a session.
func PendingIn(db sqldb.Session) ([]api.Record, error) {
	return sqldb.List(db, recordColumn, selectPending+`ORDER BY seq`)
}

type storedRecord api.Record

func recordColumn(r *api.Record) []any { return []any{(*storedRecord)(r)} }

// recordAndOutcomeColumns scans a record's body, then the body of its outcome entry or NULL.
func recordAndOutcomeColumns(r *api.Record) []any {
	return []any{(*storedRecord)(r), (*storedOutcome)(r)}
}

func (r *storedRecord) Scan(src any) error {
	body, _ := src.(string)
	entry, err := audit.Decode([]byte(body))
	*r = storedRecord(entry.Record)
	return err
}

// storedOutcome folds an outcome entry, if there is one, into its record.
type storedOutcome api.Record

func (r *storedOutcome) Scan(src any) error {
	if src == nil {
		return nil
	}
	var outcome storedRecord
	err := outcome.Scan(src)
	r.Outcome = outcome.Outcome
	r.OutcomeReason = outcome.OutcomeReason
	return err
}
