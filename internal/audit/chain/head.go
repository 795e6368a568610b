package chain

import (
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// DatedHead is a head with its entry's time, as the table audit_head holds it.
type DatedHead struct {
	audit.Head
	At time.Time
}

// ReadHead returns the end of the chain, which is zero while it is empty.
func ReadHead(db sqldb.Session) (DatedHead, error) { return selectHead(db, "") }

// LockHead reads the head, and makes every other door's writes wait until the transaction ends.
func LockHead(db sqldb.Session) (DatedHead, error) { return selectHead(db, db.Dialect.ForUpdate) }

func selectHead(db sqldb.Session, locking string) (DatedHead, error) {
	var head DatedHead
	err := db.Row(`SELECT seq, hash, last_at FROM audit_head `+locking, nil,
		&head.Seq, &head.Hash, (*sqldb.StoredTime)(&head.At))
	if errors.Is(err, sqldb.ErrNotFound) {
		return head, sqldb.Failed(errors.New("the head of the audit chain was removed"))
	}
	return head, err
}

// Save makes this the stored head.
func (h DatedHead) Save(db sqldb.Session) error {
	return db.Exec(`UPDATE audit_head SET seq = $1, hash = $2, last_at = $3`, h.Seq, h.Hash, h.At.UnixMicro())
}
