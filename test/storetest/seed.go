package storetest

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// RecordsPerRun is how many records Seed writes for each run: its creation, its
// pushes, a rewrite and a pull request.
const RecordsPerRun = 20

// Commit returns the id of the commit that Seed's nth record is about.
func Commit(n int) oid.ID { return oid.Sum(plumbing.CommitObject, fmt.Append(nil, n)) }

// Run returns the nth run that Seed creates. Even runs are all in acme/repo-0 and
// odd ones all for slack:U0, so that those two filters are as hard to combine as
// any can be: each matches half of the log, and no record matches both.
func Run(n int, created time.Time) *store.Run {
	repo := 0
	person := 1 + n/2%199
	if n%2 == 1 {
		repo = 1 + n/2%49
		person = 0
	}
	id := api.RunID(fmt.Sprintf("run-%06d", n))
	account := policy.Account{Login: fmt.Sprintf("dev-%d", person), ID: policy.UserID(4000 + person)}
	return &store.Run{
		TokenHash: sha256.Sum256([]byte(id)),
		Run: api.Run{
			ID: id, Repo: policy.RepoName(fmt.Sprintf("acme/repo-%d", repo)), RepoID: policy.RepoID(100 + repo),
			Branch: policy.Branch(fmt.Sprintf("work-%d", n)), Base: "main", Access: api.Write, Class: policy.Untrusted,
			Requester: policy.Principal(fmt.Sprintf("slack:U%d", person)), Account: account,
			Author:    account.Pair("users.noreply.github.com"),
			Committer: policy.Account{Login: "door[bot]", ID: 99}.Pair("users.noreply.github.com"),
			CreatedAt: created.UTC(), ExpiresAt: created.Add(12 * time.Hour).UTC(),
		},
	}
}

// Seed fills an empty store with this many records of the last 90 days, the same
// each time but for their dates. About one push in ten shows a foreign identity,
// person-N@example.com, and one run in fifty is never rewritten. Each push that
// was forwarded also has an outcome entry on the chain.
func Seed(t testing.TB, s *store.Store, records int) {
	t.Helper()
	const span = 90 * 24 * time.Hour
	const perUpdate = 10 * RecordsPerRun
	sd := seeder{random: rand.New(rand.NewPCG(1, 2))}
	start := time.Now().Add(-span)
	step := span / time.Duration(records)
	for first := 0; first < records; first += perUpdate {
		require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
			for n := first; n < min(first+perUpdate, records); n++ {
				tx.Now = start.Add(time.Duration(n) * step)
				if err := sd.write(tx, n); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

type seeder struct {
	random *rand.Rand
	run    *store.Run
}

func (sd *seeder) write(tx *store.Tx, n int) error {
	if n%RecordsPerRun == 0 {
		sd.run = Run(n/RecordsPerRun, tx.Now)
	}
	run := sd.run
	r := api.Record{Run: run.ID, Requester: run.Requester, Repo: run.Repo, RepoID: run.RepoID, Branch: run.Branch}
	switch n % RecordsPerRun {
	case 0:
		r.Kind = api.KindRun
		r.Action = "created"
		if err := tx.CreateRun(run, policy.StartState{}); err != nil {
			return err
		}
	case RecordsPerRun - 2:
		r.Kind = api.KindRewrite
		r.Verdict = policy.Accepted
		r.Rewritten = []api.Move{{Old: Commit(n - 1), New: Commit(n)}}
		if n/RecordsPerRun%50 != 0 {
			if err := tx.ClearRecorded(run.ID); err != nil {
				return err
			}
		}
	case RecordsPerRun - 1:
		r.Kind = api.KindPullRequest
		r.Action = "opened"
		r.Verdict = policy.Accepted
		r.PullRequest = fmt.Sprintf("https://github.example/%s/pull/%d", run.Repo, n)
	default:
		return sd.push(tx, r, n)
	}
	r.Key = "bot"
	_, err := tx.Append(r)
	return err
}

func (sd *seeder) push(tx *store.Tx, r api.Record, n int) error {
	r.Kind = api.KindPush
	r.Verdict = policy.Accepted
	r.Outcome = api.Unknown
	r.Bytes = 300 + sd.random.Int64N(5000)
	r.Author = sd.run.Author
	r.Committer = sd.run.Committer
	r.Commits = []oid.ID{Commit(n)}
	r.Refs = []policy.Update{{Ref: r.Branch.Ref(), Old: Commit(n - 1), New: Commit(n)}}
	switch sd.random.IntN(20) {
	case 0:
		r.Verdict = policy.Refused
		r.Code = policy.ForeignAuthor
		r.Outcome = api.NotForwarded
		r.Findings = sd.foreignAuthor(Commit(n))
	case 1:
		r.Verdict = policy.Recorded
		r.Findings = sd.foreignAuthor(Commit(n))
		if err := tx.AddRecorded(sd.run, r.Commits); err != nil {
			return err
		}
	}
	seq, err := tx.Append(r)
	if err != nil {
		return err
	}
	if r.Outcome != api.Unknown {
		return nil
	}
	return tx.SetOutcome(seq, api.Applied, "")
}

// foreignAuthor picks one of 500 people, and those with low numbers more often.
func (sd *seeder) foreignAuthor(commit oid.ID) []policy.Finding {
	person := sd.random.IntN(1 + sd.random.IntN(500))
	pair := policy.Pair{Name: fmt.Sprintf("Person %d", person), Email: fmt.Sprintf("person-%d@example.com", person)}
	return []policy.Finding{{Commit: commit, Field: policy.Author, Pair: pair}}
}
