package reconcile

import (
	"context"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A recorded commit has escaped once it is on a branch to which the door did not
// push it. No rewrite reaches it there, so all that is left is to tell people.

// escape is a recorded commit, and where it was found.
type escape struct {
	store.Recorded
	into policy.Branch
}

func escapesAmong(sightings []Sighting, recorded []store.Recorded) []escape {
	pushes := map[oid.ID][]store.Recorded{}
	for _, r := range recorded {
		pushes[r.Commit] = append(pushes[r.Commit], r)
	}
	var escapes []escape
	for _, sighting := range sightings {
		pushed := pushes[sighting.Commit]
		elsewhere := slices.IndexFunc(sighting.Branches, func(branch policy.Branch) bool {
			return !slices.ContainsFunc(pushed, func(r store.Recorded) bool { return r.Branch == branch })
		})
		if elsewhere < 0 {
			continue
		}
		for _, r := range pushed {
			escapes = append(escapes, escape{r, sighting.Branches[elsewhere]})
		}
	}
	return escapes
}

// storeEscapes adds those that are new to the list, with a record for each run and branch.
// One that has gone on to the default branch is new again, even if it was acknowledged.
func (r *Reconciler) storeEscapes(ctx context.Context, escapes []escape, defaultBranch policy.Branch) error {
	if len(escapes) == 0 {
		return nil
	}
	type group struct {
		run  api.RunID
		into policy.Branch
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		commits := map[group][]oid.ID{}
		for _, e := range escapes {
			add := tx.AddEscaped
			if e.into == defaultBranch {
				add = tx.MoveEscaped
			}
			added, err := add(e.Run, e.Commit, e.into)
			if err != nil {
				return err
			}
			if added {
				commits[group{e.Run, e.into}] = append(commits[group{e.Run, e.into}], e.Commit)
			}
		}
		for g, ids := range commits {
			run, err := tx.Run(g.run)
			if err != nil {
				return err
			}
			record := run.Record(api.KindRun)
			record.Action = "escaped"
			record.Commits = ids
			record.Reason = fmt.Sprintf("merged into %s with a foreign identity, where no rewrite can reach it",
				policy.Escape(string(g.into)))
			if _, err := tx.Append(record); err != nil {
				return err
			}
		}
		return nil
	})
}
