package store

import "context"

// RebuildIndex repeats the step of the migration from format 1 that reads every record.
func (s *Store) RebuildIndex(ctx context.Context) error {
	tx, err := s.writers.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := rebuildIndex(s.bulk(ctx, tx)); err != nil {
		return err
	}
	return tx.Commit()
}
