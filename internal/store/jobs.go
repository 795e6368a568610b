package store

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Job is the job of GitHub Actions that created a run.
type Job struct {
	Name      api.KeyName `json:"name"` // of the entry under actions that admitted it
	Subject   api.Subject `json:"subject"`
	TokenHash []byte      `json:"token_hash"` // of its job token
	// Claims are those of its ID token that the entry asked for.
	Claims map[string]string `json:"claims"`
}

// SpendIDToken reports whether this is the first use, on any door, of the ID token that the hash stands for.
func (s *Store) SpendIDToken(ctx context.Context, id sqldb.Hash, expires time.Time) (isFirst bool, err error) {
	const keptFor = 24 * time.Hour // after it expires, since another door's clock may be behind
	err = s.Update(ctx, func(tx *Tx) error {
		err := tx.Exec(`DELETE FROM spent_id_tokens WHERE expires_at < $1`, tx.Now.Add(-keptFor).UnixMicro())
		if err != nil {
			return err
		}
		isFirst, err = tx.Write(`INSERT INTO spent_id_tokens VALUES ($1, $2) ON CONFLICT DO NOTHING`,
			id, expires.UnixMicro())
		return err
	})
	return isFirst, err
}
