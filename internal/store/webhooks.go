package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// SetWebhooks notes which receivers the config has, and gives each that has no place in the log one at its end.
func (s *Store) SetWebhooks(ctx context.Context, names ...string) error {
	return s.Update(ctx, func(tx *Tx) error {
		if err := tx.Exec(`UPDATE webhook_places SET in_config = 0`); err != nil {
			return err
		}
		for _, name := range names {
			err := tx.Exec(`INSERT INTO webhook_places SELECT $1, seq, 1 FROM audit_head WHERE true
				ON CONFLICT (name) DO UPDATE SET in_config = 1`, name)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// SentToWebhooks returns the last entry of the log that every receiver in the config has had.
func SentToWebhooks(db sqldb.Session) (api.Seq, error) {
	return sqldb.One(db, sqldb.Plain[api.Seq],
		`SELECT COALESCE(MIN(seq), (SELECT seq FROM audit_head)) FROM webhook_places WHERE in_config = 1`)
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
