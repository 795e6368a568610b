package runs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// A token belongs to one run, and reaches that run's group: the run itself, the
// children that a push has made beneath a branch prefix, and the children that
// the bot has created with share_token. Each is an ordinary run in all else.

// Group returns the live runs that the owner's token reaches, the owner first.
func (s *Service) Group(ctx context.Context, owner *store.Run) ([]*store.Run, error) {
	group := []*store.Run{owner}
	if !owner.ReachesChildren {
		return group, nil
	}
	children, err := s.Store.SharingToken(ctx, owner.ID)
	now := time.Now()
	for _, child := range children {
		if child.StateAt(now) == api.Live {
			group = append(group, child)
		}
	}
	return group, err
}

// withChildren returns a run, and then its descendants that share its token.
func withChildren(tx *store.Tx, id api.RunID) ([]*store.Run, error) {
	run, err := tx.Run(id)
	if err != nil {
		return nil, err
	}
	sharing, err := tx.SharingToken(run.TokenOwner())
	family := []*store.Run{run}
	inFamily := map[api.RunID]bool{id: true}
	for _, other := range sharing { // a parent comes before its children
		if inFamily[other.Parent] {
			inFamily[other.ID] = true
			family = append(family, other)
		}
	}
	return family, err
}

// changeChildren applies a change of a run to the live children that share its token.
func changeChildren(tx *store.Tx, parent *store.Run, change func(*store.Run) error) error {
	if !parent.ReachesChildren && !parent.ShareToken {
		return nil
	}
	family, err := withChildren(tx, parent.ID)
	if err != nil {
		return err
	}
	for _, child := range family[1:] {
		if child.StateAt(tx.Now) != api.Live {
			continue
		}
		if err := change(child); err != nil {
			return err
		}
		if err := tx.SaveRun(child); err != nil {
			return err
		}
	}
	return nil
}

// Scope returns what the owner's token may do in a repository, and for which run.
func (s *Service) Scope(ctx context.Context, owner *store.Run, name policy.RepoName) (repos.Scope, error) {
	group, err := s.Group(ctx, owner)
	if err != nil {
		return repos.Scope{}, err
	}
	scope, err := s.widestScope(ctx, group, name)
	if err != nil {
		return repos.Scope{}, err
	}
	for _, run := range group {
		if run.RepoID == scope.Target.ID && run.Access == api.Write {
			scope.Writers = append(scope.Writers, run)
		}
	}
	if len(scope.Writers) > 0 {
		scope.Run = scope.Writers[0]
		scope.Own = true
	}
	quota.AlsoWatch(ctx, quota.Owner{Run: scope.Run.ID, Repo: cmp.Or(scope.Target.ID, scope.Found.ID)})
	if err := s.Rights.CheckRun(ctx, scope.Run); err != nil {
		return repos.Scope{}, err
	}
	if scope.Own {
		return scope, nil
	}
	if scope.Target.Public {
		return scope, s.Freezes.Check(ctx, scope.Found, scope.Run.People()...)
	}
	return scope, s.Rights.CheckOtherRepo(ctx, scope.Run, scope.Target.Repo)
}

// ReadScope is Scope for a read. It audits the read, or its refusal, once for each repository.
func (s *Service) ReadScope(ctx context.Context, owner *store.Run, name policy.RepoName) (repos.Scope, error) {
	scope, err := s.Scope(ctx, owner, name)
	if err == nil {
		return scope, s.Reads.Accepted(ctx, scope.Run, scope.Target.Repo)
	}
	if api.CodeOf(err) == policy.Unavailable {
		return scope, err
	}
	return scope, cmp.Or(s.Reads.Refused(ctx, owner, name, err), err)
}

// widestScope prefers a run on the repository itself, and then one that reads it with the App's token.
func (s *Service) widestScope(ctx context.Context, group []*store.Run, name policy.RepoName) (repos.Scope, error) {
	if i := slices.IndexFunc(group, func(run *store.Run) bool { return run.Repo.Lower() == name.Lower() }); i >= 0 {
		return s.Repos.Scope(ctx, group[i], name)
	}
	scope, err := s.Repos.Scope(ctx, group[0], name)
	for _, run := range group[1:] {
		mayWiden := scope.Target.Public || api.CodeOf(err) == api.Forbidden
		if !mayWiden || run.MadeByPush {
			continue
		}
		if other, otherErr := s.Repos.Scope(ctx, run, name); otherErr == nil && !other.Target.Public {
			return other, nil
		}
	}
	return scope, err
}

// joinGroup makes a new run reachable with its parent's token, in the transaction that stores it.
func (c *creation) joinGroup(tx *store.Tx) error {
	parent, err := tx.Run(c.parent.ID)
	if err != nil {
		return err
	}
	if err := parent.CheckLive(tx.Now); err != nil {
		return err
	}
	owner, err := tx.Run(parent.TokenOwner())
	if err != nil {
		return err
	}
	if err := checkRoomInGroup(tx, owner, c.config.Limits); err != nil {
		return err
	}
	c.run.TokenRun = owner.ID
	c.run.TokenHash = sqldb.Hash{}
	if c.request.TTLSeconds == 0 || c.run.ExpiresAt.After(parent.ExpiresAt) {
		c.run.ExpiresAt = parent.ExpiresAt
	}
	owner.ReachesChildren = true
	return tx.SaveRun(owner)
}

// checkRoomInGroup counts only live children, so one that has ended frees its place.
func checkRoomInGroup(tx *store.Tx, owner *store.Run, limits config.Limits) error {
	children, err := tx.SharingToken(owner.ID)
	if err != nil {
		return err
	}
	live := slices.DeleteFunc(children, func(child *store.Run) bool { return child.StateAt(tx.Now) != api.Live })
	if len(live) >= limits.MaxBranchesPerRun {
		return errNoRoom(limits)
	}
	return nil
}
