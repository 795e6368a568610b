package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Run is a run as it is stored. The caller derives State, Policy and RemoteURL.
type Run struct {
	api.Run
	Serial        int64  `json:"-"`                         // its place in the order of creation
	Strict        bool   `json:"strict,omitempty"`          // it was turned to reject in every field
	BaseIsDefault bool   `json:"base_is_default,omitempty"` // so the base follows a rename of the default branch
	TokenSalt     string `json:"token_salt,omitempty"`      // its first token is derived from this and the API key
	// Roles are the requester's, as the bot gave them. They are nil in a run of format 1.
	Roles           []string  `json:"roles,omitzero"`
	TokenRun        api.RunID `json:"token_run,omitempty"`    // the run whose token reaches it, if that is another
	ReachesChildren bool      `json:"shares_token,omitempty"` // its token reaches other runs
	MadeByPush      bool      `json:"made_by_push,omitempty"` // beneath its parent's branch prefix
	// Admitted are the strangers' texts that it may read: those of its issue, and of the grant admit.
	Admitted []policy.Digest `json:"admitted,omitempty"`
	// PeopleChecked is false in a run from before requester_needs bound everyone by default.
	PeopleChecked bool `json:"people_checked,omitempty"`
	Job           *Job `json:"job,omitempty"` // if a job of GitHub Actions created it

	TokenHash      sqldb.Hash `json:"-"`
	IdempotencyKey string     `json:"-"` // already scoped by API key; unique if not empty
	RequestHash    sqldb.Hash `json:"-"`
}

// StateAt says whether the run's token works at this time.
func (r *Run) StateAt(now time.Time) api.State {
	switch {
	case !r.EndedAt.IsZero():
		return api.Ended
	case !now.Before(r.ExpiresAt):
		return api.Expired
	}
	return api.Live
}

// Repository returns the run's repository, by the name that it had at creation.
func (r *Run) Repository() policy.Repo { return policy.Repo{ID: r.RepoID, Name: r.Repo} }

// HasBranch reports whether the run writes a branch of its own. One with a branch prefix does not.
func (r *Run) HasBranch() bool { return r.Access == api.Write && r.Branch != "" }

// TokenOwner returns the run whose token reaches this one.
func (r *Run) TokenOwner() api.RunID { return cmp.Or(r.TokenRun, r.ID) }

// Payer returns whose shares the run's work is taken from.
func (r *Run) Payer() quota.Payer { return quota.Payer(r.TokenOwner()) }

// body returns the run as JSON, without the fields that the caller derives.
func (r *Run) body() (string, error) {
	stored := *r
	stored.State = ""
	stored.Policy = policy.Modes{}
	stored.RemoteURL = ""
	body, err := sqldb.ReadableJSON(stored)
	if err != nil {
		return "", fmt.Errorf("store run %q: %w", r.ID, err)
	}
	return body, nil
}

func (r *Run) endedColumn() int {
	if r.EndedAt.IsZero() {
		return 0
	}
	return 1
}

func idempotencyHash(key string) sqldb.Hash {
	if key == "" {
		return sqldb.Hash{}
	}
	return sha256.Sum256([]byte(key))
}

// CreateRun stores a new run with its start state, and sets its Serial.
func (tx *Tx) CreateRun(run *Run, start policy.StartState) error {
	body, err := run.body()
	if err != nil {
		return err
	}
	serial, err := sqldb.One(tx.session, sqldb.Plain[int64], `SELECT COALESCE(MAX(serial), 0) + 1 FROM runs`)
	if err != nil {
		return err
	}
	err = tx.Exec(`INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)`,
		serial, run.ID, run.RepoID, sqldb.Lower(run.Repo), run.Branch, run.Access, run.Requester,
		run.ExpiresAt.UnixMicro(), run.endedColumn(), run.TokenHash,
		idempotencyHash(run.IdempotencyKey), []byte(run.IdempotencyKey), run.RequestHash, body,
		run.Parent, run.TokenRun)
	if err != nil {
		return err
	}
	if err := tx.Exec(`INSERT INTO start_states VALUES ($1, $2)`, run.ID, sqldb.JSONOf(start)); err != nil {
		return err
	}
	run.Serial = serial
	return tx.Exec(`INSERT INTO surfaces VALUES ($1) ON CONFLICT DO NOTHING`, run.Requester.Surface())
}

// SaveRun stores the fields that can change in a run's life. The others are fixed
// at creation, and changes to them are ignored.
func (tx *Tx) SaveRun(run *Run) error {
	stored, err := tx.Run(run.ID)
	if err != nil {
		return err
	}
	if stored.TokenHash != run.TokenHash && stored.TokenHash != (sqldb.Hash{}) {
		err := tx.Exec(`INSERT INTO replaced_tokens VALUES ($1, $2) ON CONFLICT DO NOTHING`, stored.TokenHash, run.ID)
		if err != nil {
			return err
		}
	}
	stored.Base = run.Base
	stored.BaseIsDefault = run.BaseIsDefault
	stored.Sources = run.Sources
	stored.Carry = run.Carry
	stored.Drop = run.Drop
	stored.AllowPaths = run.AllowPaths
	stored.AllowSecrets = run.AllowSecrets
	stored.ReadRepos = run.ReadRepos
	stored.Admit = run.Admit
	stored.Admitted = run.Admitted
	stored.Steerers = run.Steerers
	stored.Strict = run.Strict
	stored.Roles = run.Roles
	stored.ReachesChildren = run.ReachesChildren
	stored.PullRequest = run.PullRequest
	stored.ExpiresAt = run.ExpiresAt
	stored.EndedAt = run.EndedAt
	body, err := stored.body()
	if err != nil {
		return err
	}
	return tx.Exec(`UPDATE runs SET expires_at = $2, ended = $3, token_hash = $4, body = $5 WHERE serial = $1`,
		stored.Serial, run.ExpiresAt.UnixMicro(), run.endedColumn(), run.TokenHash, body)
}

const selectRuns = `SELECT body, serial, token_hash, COALESCE(idempotency_key, ''), request_hash FROM runs WHERE `

func runColumns(r *Run) []any {
	return append(sqldb.JSON(r), &r.Serial, &r.TokenHash, &r.IdempotencyKey, &r.RequestHash)
}

func (s session) runWhere(condition string, args ...any) (*Run, error) {
	run, err := sqldb.One(s, runColumns, selectRuns+condition, args...)
	if err != nil {
		return nil, err
	}
	return &run, nil
}

// Run returns the run with this id.
func (s session) Run(id api.RunID) (*Run, error) { return s.runWhere(`id = $1`, id) }

// RunByToken returns the run whose token has this hash, live or not.
func (s session) RunByToken(hash sqldb.Hash) (*Run, error) {
	return s.runWhere(`token_hash = $1`, hash)
}

// RunByIdempotencyKey returns the run that was created with this key.
func (s session) RunByIdempotencyKey(key string) (*Run, error) {
	return s.runWhere(`idempotency_hash = $1`, idempotencyHash(key))
}

// LatestWriteRun returns the write run that was last created on a branch.
func (s session) LatestWriteRun(repo policy.RepoID, branch policy.Branch) (*Run, error) {
	return s.runWhere(`repo_id = $1 AND branch = $2 AND access = $3 ORDER BY serial DESC LIMIT 1`,
		repo, branch, api.Write)
}

// Run returns the run with this id.
func (s *Store) Run(ctx context.Context, id api.RunID) (*Run, error) { return s.read(ctx).Run(id) }

// RunByToken returns the run whose token has this hash, live or not.
func (s *Store) RunByToken(ctx context.Context, hash sqldb.Hash) (*Run, error) {
	return s.read(ctx).RunByToken(hash)
}

// TokenHolder returns the run that has the token with this hash, or had it until a renewal replaced it.
func (s *Store) TokenHolder(ctx context.Context, hash sqldb.Hash) (api.RunID, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[api.RunID],
		`SELECT id FROM runs WHERE token_hash = $1 UNION SELECT run FROM replaced_tokens WHERE token_hash = $1`, hash)
}

// RunByIdempotencyKey returns the run that was created with this key.
func (s *Store) RunByIdempotencyKey(ctx context.Context, key string) (*Run, error) {
	return s.read(ctx).RunByIdempotencyKey(key)
}

// LatestWriteRun returns the write run that was last created on a branch.
func (s *Store) LatestWriteRun(ctx context.Context, repo policy.RepoID, branch policy.Branch) (*Run, error) {
	return s.read(ctx).LatestWriteRun(repo, branch)
}

// Runs returns a page of the runs that match, newest first, and the cursor of
// the next page if there is one. The repository's name may be in any case.
func (s *Store) Runs(ctx context.Context, filter api.RunFilter) (runs []*Run, next string, err error) {
	before, size, err := search.Paging(filter.Cursor, filter.Limit)
	if err != nil {
		return nil, "", err
	}
	where := `serial < $2`
	args := []any{size + 1, before} // The extra row shows whether there is a next page.
	and := func(test string, value any) {
		args = append(args, value)
		where += fmt.Sprintf(" AND %s $%d", test, len(args))
	}
	if filter.Repo != "" {
		and(`repo =`, sqldb.Lower(filter.Repo))
	}
	if filter.Branch != "" {
		and(`branch =`, filter.Branch)
	}
	if filter.Requester != "" {
		names, err := search.NamesOf(s.DB.Read(ctx), filter.Requester)
		if err != nil {
			return nil, "", err
		}
		var places []string
		for _, name := range names {
			args = append(args, name)
			places = append(places, fmt.Sprintf("$%d", len(args)))
		}
		where += " AND requester IN (" + strings.Join(places, ", ") + ")"
	}
	if filter.Parent != "" {
		and(`parent <> '' AND parent =`, filter.Parent)
	}
	switch filter.State {
	case "":
	case api.Live:
		and(`ended = 0 AND expires_at >`, time.Now().UnixMicro())
	case api.Expired:
		and(`ended = 0 AND expires_at <=`, time.Now().UnixMicro())
	case api.Ended:
		and(`ended =`, 1)
	default:
		return nil, "", api.BadRequestf("%.40q is not a state: write %s, %s or %s",
			filter.State, api.Live, api.Ended, api.Expired)
	}
	runs, err = s.read(ctx).runsWhere(where+` ORDER BY serial DESC LIMIT $1`, args...)
	if err != nil {
		return nil, "", err
	}
	if len(runs) > size {
		runs = runs[:size]
		next = strconv.FormatInt(runs[size-1].Serial, 10)
	}
	return runs, next, nil
}

// StartState returns what was pinned when the run was created.
func (s *Store) StartState(ctx context.Context, run api.RunID) (policy.StartState, error) {
	return sqldb.One(s.read(ctx), sqldb.JSON[policy.StartState], `SELECT body FROM start_states WHERE run = $1`, run)
}

// AddToStartState adds kept commits and grants to a run's start state.
func (tx *Tx) AddToStartState(run api.RunID, more policy.StartState) error {
	start, err := sqldb.One(tx.session, sqldb.JSON[policy.StartState], `SELECT body FROM start_states WHERE run = $1`, run)
	if err != nil {
		return err
	}
	start.Add(more)
	return tx.Exec(`UPDATE start_states SET body = $2 WHERE run = $1`, run, sqldb.JSONOf(start))
}

// Surfaces returns the surfaces that requesters have used, in order.
func (s *Store) Surfaces(ctx context.Context) ([]policy.Surface, error) {
	return sqldb.List(s.read(ctx), sqldb.Plain[policy.Surface], `SELECT surface FROM surfaces ORDER BY surface`)
}

// SetApproval stores a run's approval, in place of any earlier one.
func (tx *Tx) SetApproval(run api.RunID, approval api.Approval) error {
	body, err := sqldb.ReadableJSON(approval)
	if err != nil {
		return fmt.Errorf("store approval: %w", err)
	}
	return tx.Exec(`INSERT INTO approvals VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET body = excluded.body`,
		run, body)
}

// VoidApproval removes a run's approval, unless that is of the tip which the branch now has.
func (tx *Tx) VoidApproval(run api.RunID, tip oid.ID) error {
	approval, err := tx.Approval(run)
	if errors.Is(err, ErrNotFound) || err == nil && approval.Tip == tip {
		return nil
	}
	if err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM approvals WHERE run = $1`, run)
}

// Approval returns the run's approval.
func (s session) Approval(run api.RunID) (api.Approval, error) {
	return sqldb.One(s, sqldb.JSON[api.Approval], `SELECT body FROM approvals WHERE run = $1`, run)
}

// Approval returns the run's approval.
func (s *Store) Approval(ctx context.Context, run api.RunID) (api.Approval, error) {
	return s.read(ctx).Approval(run)
}
