package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// AddWebhook gives a receiver that has no place in the log one at its end.
func (s *Store) AddWebhook(ctx context.Context, name string) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.Exec(`INSERT INTO webhook_places SELECT $1, seq FROM audit_head WHERE true ON CONFLICT DO NOTHING`, name)
	})
}

// WebhookPlace returns the last entry of the log that a receiver has had, or ErrNotFound.
func (s *Store) WebhookPlace(ctx context.Context, name string) (api.Seq, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[api.Seq], `SELECT seq FROM webhook_places WHERE name = $1`, name)
}

// AdvanceWebhook never moves a receiver's place back.
func (s *Store) AdvanceWebhook(ctx context.Context, name string, seq api.Seq) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.Exec(`UPDATE webhook_places SET seq = $2 WHERE name = $1 AND seq < $2`, name, seq)
	})
}
