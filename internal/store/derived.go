package store

import (
	"cmp"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/policy"
)

// derived is what the small audit tables must hold, worked out from the chain.
type derived struct {
	pending    table[api.Seq, lockName]
	repos      table[repoKey, struct{}]
	hours      table[hourKey, int64]
	identities table[Hash, sightings]
}

type repoKey struct {
	name term
	id   policy.RepoID
}

type hourKey struct {
	hour    int64
	verdict policy.Verdict
}

type sightings struct {
	commits int64
	lastSeq api.Seq
	lastAt  int64
}

// table maps a row's key to its other columns and the last record that wrote it.
type table[K, V comparable] map[K]written[V]

type written[V any] struct {
	row V
	by  api.Seq
}

func newDerived() derived {
	return derived{table[api.Seq, lockName]{}, table[repoKey, struct{}]{}, table[hourKey, int64]{}, table[Hash, sightings]{}}
}

func (d derived) add(e *audit.Entry) error {
	if e.Settles != 0 {
		if _, ok := d.pending[e.Settles]; !ok {
			return broken(e.Seq, "settles record %d, which was not pending", e.Settles)
		}
		delete(d.pending, e.Settles)
		return nil
	}
	if e.Outcome == api.Unknown {
		d.pending[e.Seq] = written[lockName]{lockName{e.RepoID, policy.Branch(storableText(string(e.Branch)))}, e.Seq}
	}
	if namesRepo(&e.Record) {
		d.repos[repoKey{repoNameTerm(e.Repo), e.RepoID}] = written[struct{}]{by: e.Seq}
	}
	if e.Kind != api.KindPush {
		return nil
	}
	hour := hourKey{hourOf(e.Time), policy.Verdict(storableText(string(e.Verdict)))}
	d.hours[hour] = written[int64]{d.hours[hour].row + 1, e.Seq}
	for pair, commits := range identitiesOf(&e.Record) {
		id := identityID(pair)
		d.identities[id] = written[sightings]{sightings{d.identities[id].row.commits + commits, e.Seq, e.Time.UnixMicro()}, e.Seq}
	}
	return nil
}

func (d derived) check(s session) error {
	var (
		seq    api.Seq
		branch lockName
		repo   repoKey
		hour   hourKey
		pushes int64
		id     Hash
		pair   policy.Pair
		seen   sightings
	)
	return cmp.Or(
		d.pending.check(s, "audit_pending", "seq, repo_id, branch", []any{&seq, &branch.repo, &branch.branch},
			func() (api.Seq, lockName) { return seq, branch }),
		d.repos.check(s, "audit_repos", "term, repo_id", []any{&repo.name, &repo.id},
			func() (repoKey, struct{}) { return repo, struct{}{} }),
		d.hours.check(s, "audit_hours", "hour, verdict, pushes", []any{&hour.hour, &hour.verdict, &pushes},
			func() (hourKey, int64) { return hour, pushes }),
		d.identities.check(s, "audit_identities", "body, id, commits, last_seq, last_at",
			append(jsonColumn(&pair), &id, &seen.commits, &seen.lastSeq, &seen.lastAt),
			func() (Hash, sightings) {
				if id != identityID(pair) {
					seen = sightings{}
				}
				pair = policy.Pair{} // or the next row could inherit a field that it lacks
				return id, seen
			}),
	)
}

// check compares the table with its stored rows, and uses it up.
func (t table[K, V]) check(s session, name, columns string, dest []any, scanned func() (K, V)) error {
	extra := false
	err := s.each(`SELECT `+columns+` FROM `+name, nil, dest, func() error {
		key, row := scanned()
		if want, ok := t[key]; ok && want.row == row {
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
		if first == 0 || want.by < first {
			first = want.by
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
