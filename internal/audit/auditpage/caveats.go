package auditpage

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// This file says where a list or a count may be short of what happened.

// countedRefusals returns the address of the summaries of refusals that might have matched a filter, or "".
func (s *site) countedRefusals(ctx context.Context, filter api.AuditFilter) (string, error) {
	summaries, found, err := s.store.CountedRefusals(ctx, filter)
	if err != nil {
		return "", err
	}
	if !found {
		return "", nil
	}
	return root + "?" + summaries.Query().Encode(), nil
}

// MissesReads reports whether the list's period may hold reads whose one record is from before it.
func (h *home) MissesReads() bool {
	f := h.Filter
	hasStart := !f.Since.IsZero() || f.After != nil
	mayListReads := slices.Contains([]api.Kind{"", api.KindRead}, f.Kind) && f.Commit == "" && f.Email == ""
	isReadVerdict := slices.Contains([]policy.Verdict{"", policy.Accepted, policy.Refused}, f.Verdict)
	return hasStart && mayListReads && isReadVerdict
}

// maxRefusedInRecord is how many commits, or findings, the record of a refused push keeps.
const maxRefusedInRecord = 100

// MayLackCommits reports whether the push may have had more commits than its record lists.
func (e entry) MayLackCommits() bool {
	return e.Verdict == policy.Refused && len(e.Commits) >= maxRefusedInRecord
}
