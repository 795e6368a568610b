package store

import "context"

// RebuildIndex repeats the step of the migration from format 1 that reads every record.
func (s *Store) RebuildIndex(ctx context.Context) error {
	return s.migrateTo(ctx, FormatVersion, rebuildIndex)
}
