package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// Action is a write that needed an approval.
type Action struct {
	api.Action
	// Answer is GitHub's to the write that an approval made, which the sandbox gets when it repeats the write.
	Answer *Answer `json:"answer,omitempty"`
	// Made counts the changes that GitHub is known to have made. IsTried is set once any was about to be sent.
	Made    int  `json:"made,omitempty"`
	IsTried bool `json:"tried,omitempty"`
	// Outcome is that of the write, once the approval is spent.
	Outcome       api.Outcome `json:"outcome,omitempty"`
	OutcomeReason string      `json:"outcome_reason,omitempty"`
	// Position is its place among all actions. Only Actions sets it.
	Position int64 `json:"-"`
}

// Answer is a success of GitHub's REST API.
type Answer struct {
	Status int             `json:"status"`
	Body   json.RawMessage `json:"body"`
}

// Actions returns a page of actions, oldest run first.
func (s *Store) Actions(ctx context.Context, f api.ActionFilter) (actions []Action, next string, err error) {
	after, err := strconv.ParseInt(cmp.Or(f.Cursor, "0"), 10, 64)
	if err != nil {
		return nil, "", api.BadRequestf("%.40q is not a cursor: pass next_cursor as it was given", f.Cursor)
	}
	const position = `runs.serial * 1000000 + actions.serial + 1`
	query := `SELECT actions.body, runs.repo, ` + position + ` AS position
		FROM actions JOIN runs ON runs.id = actions.run WHERE ` + position + ` > $1`
	limit := min(cmp.Or(f.Limit, search.DefaultLimit), search.MaxLimit)
	args := []any{after, limit + 1}
	if f.State != api.AnyActionState {
		// By default, all that wait for a person. One that is approved and not yet made needs another approval.
		args = append(args, sqldb.StorableText(string(cmp.Or(f.State, api.ActionParked))),
			sqldb.StorableText(string(cmp.Or(f.State, api.ActionApproved))))
		query += ` AND actions.state IN ($3, $4)`
	}
	if f.Run != "" {
		args = append(args, sqldb.StorableText(string(f.Run)))
		query += ` AND actions.run IN (WITH RECURSIVE family (id) AS (
			SELECT id FROM runs AS root WHERE id = $` + strconv.Itoa(len(args)) + `
			UNION SELECT child.id FROM runs AS child JOIN family ON child.parent = family.id) SELECT id FROM family)`
	}
	columns := func(a *Action) []any { return append(sqldb.JSON(a), &a.Repo, &a.Position) }
	actions, err = sqldb.List(s.read(ctx), columns, query+` ORDER BY position LIMIT $2`, args...)
	if len(actions) > limit {
		return actions[:limit], strconv.FormatInt(actions[limit-1].Position, 10), err
	}
	return actions, "", err
}

// LockActions is held while one of a run's actions is made or rejected, or a write of the run is parked.
func (s *Store) LockActions(ctx context.Context, wait time.Duration, run *Run) (unlock func(), err error) {
	_, unlock, err = s.LockWithin(ctx, wait, run.RepoID, policy.Branch("actions of "+run.ID))
	return unlock, err
}

const selectActions = `SELECT body FROM actions WHERE run = $1 `

// ActionsOf returns all of one run's actions, oldest first.
func (s *Store) ActionsOf(ctx context.Context, run api.RunID) ([]api.Action, error) {
	return sqldb.List(s.read(ctx), sqldb.JSON[api.Action], selectActions+`ORDER BY serial`, run)
}

// AnsweredActions returns those of a run's actions that have an Answer.
func (s *Store) AnsweredActions(ctx context.Context, run api.RunID) ([]Action, error) {
	actions, err := sqldb.List(s.read(ctx), sqldb.JSON[Action], selectActions+`AND state = $2`, run, api.ActionUsed)
	return slices.DeleteFunc(actions, func(action Action) bool { return action.Answer == nil }), err
}

// Action returns one of a run's actions, or ErrNotFound.
func (s session) Action(run api.RunID, id api.ActionID) (Action, error) {
	return sqldb.One(s, sqldb.JSON[Action], selectActions+`AND id = $2`, run, sqldb.StorableText(string(id)))
}

// Action returns one of a run's actions, or ErrNotFound.
func (s *Store) Action(ctx context.Context, run api.RunID, id api.ActionID) (Action, error) {
	return s.read(ctx).Action(run, id)
}

// LatestAction returns the last action with exactly these changes, of any run in the repository that has or had
// the run's token, or ErrNotFound.
func (s *Store) LatestAction(ctx context.Context, run *Run, changes []api.Change) (Action, error) {
	actions, err := sqldb.List(s.read(ctx), sqldb.JSON[Action], `SELECT body FROM actions WHERE digest = $3
		AND run IN (SELECT id FROM runs WHERE id IN ($1, $2) OR parent = $2) ORDER BY serial`,
		run.ID, run.TokenOwner(), digestOf(changes))
	if err != nil {
		return Action{}, err
	}
	slices.SortStableFunc(actions, func(a, b Action) int { return a.AskedAt.Compare(b.AskedAt) })
	for _, action := range slices.Backward(actions) {
		asker, err := s.Run(ctx, action.Run)
		if err != nil {
			return action, err
		}
		if asker.RepoID == run.RepoID && asker.TokenOwner() == run.TokenOwner() {
			return action, nil
		}
	}
	return Action{}, ErrNotFound
}

// CountParked returns how many of a run's actions wait for an approval.
func (tx *Tx) CountParked(run api.RunID) (int, error) {
	return sqldb.One(tx.session, sqldb.Plain[int], `SELECT COUNT(*) FROM actions WHERE run = $1 AND state = $2`,
		run, api.ActionParked)
}

// SaveAction stores a new action, or the new state of one.
func (tx *Tx) SaveAction(action Action) error {
	serial, err := sqldb.One(tx.session, sqldb.Plain[int64], `SELECT COUNT(*) FROM actions WHERE run = $1`, action.Run)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO actions VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (run, id) DO UPDATE SET state = excluded.state, body = excluded.body`,
		action.Run, action.ID, serial, digestOf(action.Changes), action.State, sqldb.JSONOf(action))
}

func digestOf(changes []api.Change) sqldb.Hash {
	text, _ := json.Marshal(changes) // it holds only text and numbers
	return sha256.Sum256(text)
}
