package store

import (
	"context"

	"github.com/gitdoor/gitdoor/internal/audit/chain"
)

// RebuildIndex repeats the step of the migration to format 3 that reads every record.
func (s *Store) RebuildIndex(ctx context.Context) error {
	return s.migrateTo(ctx, FormatVersion, chain.Rebuild)
}
