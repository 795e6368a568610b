package verify

import (
	"cmp"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/policy"
)

// derivedTables is what the small audit tables must hold, worked out from the chain.
type derivedTables struct {
	pending expectedRows[api.Seq, branchKey]
	repos   expectedRows[search.RepoKey, struct{}]
	totals  rollup.Totals
}

type branchKey struct {
	repo   policy.RepoID
	branch policy.Branch
}

type sightings struct {
	commits int64
	lastSeq api.Seq
	lastAt  int64
}

// expectedRows holds the rows that a table must have, by key.
type expectedRows[K, V comparable] map[K]expectedRow[V]

type expectedRow[V any] struct {
	columns   V
	writtenBy api.Seq // the last record that changed the row
}

func newDerivedTables() derivedTables {
	return derivedTables{
		pending: expectedRows[api.Seq, branchKey]{},
		repos:   expectedRows[search.RepoKey, struct{}]{},
		totals:  rollup.New(),
	}
}

// add applies an entry, as Append or SetOutcome did to the stored tables. Up to
// start, records may be pruned, and the rollups count none.
func (d derivedTables) add(e *audit.Entry, start api.Seq) error {
	if e.Settles != 0 {
		if _, ok := d.pending[e.Settles]; !ok && e.Settles > start {
			return broken(e.Seq, "settles record %d, which was not pending", e.Settles)
		}
		delete(d.pending, e.Settles)
		return nil
	}
	if e.Outcome == api.Unknown {
		branch := branchKey{e.RepoID, policy.Branch(sqldb.StorableText(string(e.Branch)))}
		d.pending[e.Seq] = expectedRow[branchKey]{branch, e.Seq}
	}
	if repo, isNamed := search.RepoKeyOf(&e.Record); isNamed {
		d.repos[repo] = expectedRow[struct{}]{writtenBy: e.Seq}
	}
	if e.Seq > start {
		d.totals.Count(&e.Record)
	}
	return nil
}

// allowStoredRepos accepts the names that only pruned records gave. They stay, so
// that a repository's old name still finds its records; none can hide one.
func (d derivedTables) allowStoredRepos(s sqldb.Session) error {
	var repo search.RepoKey
	return s.Each(`SELECT term, repo_id FROM audit_repos`, nil, []any{&repo.Term, &repo.ID}, func() error {
		d.repos[repo] = expectedRow[struct{}]{}
		return nil
	})
}

func (d derivedTables) check(s sqldb.Session) error {
	var (
		seq    api.Seq
		branch branchKey
		repo   search.RepoKey
		hour   rollup.Hour
		pushes int64
		id     sqldb.Hash
		pair   policy.Pair
		seen   sightings
	)
	hours := expectedRows[rollup.Hour, int64]{}
	for hour, total := range d.totals.Hours {
		hours[hour] = expectedRow[int64]{total.Count, total.LastSeq}
	}
	identities := expectedRows[sqldb.Hash, sightings]{}
	for id, total := range d.totals.Identities {
		identities[id] = expectedRow[sightings]{sightings{total.Count, total.LastSeq, total.LastAt}, total.LastSeq}
	}
	return cmp.Or(
		d.pending.check(s, "audit_pending", "seq, repo_id, branch", []any{&seq, &branch.repo, &branch.branch},
			func() (api.Seq, branchKey) { return seq, branch }),
		d.repos.check(s, "audit_repos", "term, repo_id", []any{&repo.Term, &repo.ID},
			func() (search.RepoKey, struct{}) { return repo, struct{}{} }),
		hours.check(s, "audit_hours", "hour, verdict, pushes", []any{&hour.Start, &hour.Verdict, &pushes},
			func() (rollup.Hour, int64) { return hour, pushes }),
		identities.check(s, "audit_identities", "body, id, commits, last_seq, last_at",
			append(sqldb.JSON(&pair), &id, &seen.commits, &seen.lastSeq, &seen.lastAt),
			func() (sqldb.Hash, sightings) {
				if id != rollup.IdentityID(pair) {
					seen = sightings{} // The body was changed, so the row must not match.
				}
				pair = policy.Pair{} // A field that the next body lacks must not keep this value.
				return id, seen
			}),
	)
}

// check compares the stored rows with the expected ones, and removes each that it
// finds. scanned returns the key and the other columns of the row now in dest.
func (t expectedRows[K, V]) check(s sqldb.Session, name, selected string, dest []any, scanned func() (K, V)) error {
	extra := false
	err := s.Each(`SELECT `+selected+` FROM `+name, nil, dest, func() error {
		key, columns := scanned()
		if want, ok := t[key]; ok && want.columns == columns {
			delete(t, key)
		} else {
			extra = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	var first api.Seq
	for _, want := range t {
		if first == 0 || want.writtenBy < first {
			first = want.writtenBy
		}
	}
	switch {
	case first != 0:
		return broken(first, "is missing or misreported in %s", name)
	case extra:
		return broken(0, "%s has a row that no record accounts for", name)
	}
	return nil
}
