package mirror

import (
	"context"
	"errors"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
)

// CheckConnectivity requires that all that the tips reach is in the pack or the
// mirror, and that the pack holds nothing else that is new. If an object is
// missing, the mirror may only be behind upstream, so it is fetched once.
func (q *Quarantine) CheckConnectivity(ctx context.Context, tips []oid.ID, limits history.Limits) error {
	err := q.Graph.CheckConnectivity(ctx, tips, limits)
	missing, isMissing := errors.AsType[*history.MissingError](err)
	if !isMissing {
		return err
	}
	nothingMissing := func() bool {
		err = q.Graph.CheckConnectivity(ctx, tips, limits)
		_, isMissing := errors.AsType[*history.MissingError](err)
		return !isMissing
	}
	fetchErr := q.mirror.FetchUntil(ctx, func() bool { return q.mirror.Has(missing.ID) && nothingMissing() })
	if fetchErr != nil {
		return fetchErr
	}
	if err != nil && !nothingMissing() {
		q.mirror.ScheduleFsck() // the mirror may have lost the object
	}
	return err
}
