package store

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// The sizes of a page of runs or records.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// minPrefix is the fewest digits that may stand for a commit.
const minPrefix = 7

func badRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, api.BadRequest, format, args...)
}

// paging returns the position that a page lies before, and its size.
func paging(cursor string, limit int) (before int64, size int, err error) {
	if limit < 0 {
		return 0, 0, badRequest("the limit %d is below zero", limit)
	}
	before = math.MaxInt64
	if cursor != "" {
		if before, err = strconv.ParseInt(cursor, 10, 64); err != nil || before < 1 {
			return 0, 0, badRequest("%.40q is not a cursor: pass next_cursor as it was given", cursor)
		}
	}
	return before, min(cmp.Or(limit, DefaultLimit), MaxLimit), nil
}

// Audit returns a page of the records that match every field of the filter,
// newest first, each with its outcome as now known.
func (s *Store) Audit(ctx context.Context, filter api.AuditFilter) (api.AuditPage, error) {
	before, size, err := paging(filter.Cursor, filter.Limit)
	if err != nil {
		return api.AuditPage{}, err
	}
	db := s.read(ctx)
	conditions, err := db.conditions(filter)
	if err != nil {
		return api.AuditPage{}, err
	}
	end, err := db.readTail("")
	if err != nil {
		return api.AuditPage{}, err
	}
	seqs, err := db.search(conditions, min(api.Seq(before-1), end.Seq), size+1)
	if err != nil {
		return api.AuditPage{}, err
	}
	records, err := list(db, func(r *api.Record) []any { return []any{(*storedRecord)(r), (*storedOutcome)(r)} },
		`SELECT (SELECT body FROM audit WHERE seq = n), (SELECT body FROM audit WHERE settles = n)
		FROM (SELECT CAST(value AS INTEGER) AS n FROM json_each($1)) AS found ORDER BY n DESC`, jsonOf(seqs))
	if err != nil {
		return api.AuditPage{}, err
	}
	for len(records) > 0 && records[len(records)-1].Time.Before(filter.Since) {
		records = records[:len(records)-1]
	}
	if len(records) > size {
		return api.AuditPage{Records: records[:size], NextCursor: strconv.FormatInt(int64(records[size-1].Seq), 10)}, nil
	}
	return api.AuditPage{Records: records}, nil
}

// condition is met by a record that has a term in any of the spans.
type condition []span

// conditions returns what a filter asks for, with what is likely rarest first.
func (s session) conditions(f api.AuditFilter) ([]condition, error) {
	var all []condition
	if f.Commit != "" {
		padding := max(oid.HexLen-len(f.Commit), 0)
		first, err := oid.Parse(f.Commit + strings.Repeat("0", padding))
		last, _ := oid.Parse(f.Commit + strings.Repeat("f", padding))
		if err != nil || len(f.Commit) < minPrefix {
			return nil, badRequest("%.64q is not a commit: give %d to %d hex digits", f.Commit, minPrefix, oid.HexLen)
		}
		all = append(all, condition{{commitTerm(first), commitTerm(last)}})
	}
	if f.Run != "" {
		all = append(all, condition{only(runTerm(f.Run))})
	}
	if f.Email != "" {
		// Findings are stored escaped, and a reviewer may have either spelling.
		spellings := condition{only(emailTerm(f.Email)), only(emailTerm(policy.Escape(f.Email)))}
		all = append(all, slices.Compact(spellings))
	}
	if f.Requester != "" {
		all = append(all, condition{only(requesterTerm(f.Requester))})
	}
	if f.Repo != "" {
		name := repoNameTerm(f.Repo)
		ids, err := list(s, plainColumn[policy.RepoID], `SELECT repo_id FROM audit_repos WHERE term = $1`, []byte(name))
		if err != nil {
			return nil, err
		}
		repo := condition{only(name)}
		for _, id := range ids {
			repo = append(repo, only(repoIDTerm(id)))
		}
		all = append(all, repo)
	}
	if f.Verdict != "" {
		all = append(all, condition{only(verdictTerm(f.Verdict))})
	}
	if f.Kind != "" {
		all = append(all, condition{only(kindTerm(f.Kind))})
	}
	return all, nil
}

// search returns the newest records up to last that meet all the conditions.
func (s session) search(conditions []condition, last api.Seq, limit int) ([]api.Seq, error) {
	if len(conditions) == 0 {
		return list(s, plainColumn[api.Seq], `SELECT seq FROM audit WHERE seq <= $1 AND settles IS NULL ORDER BY seq DESC LIMIT $2`, last, limit)
	}
	seqs := []api.Seq{}
	for part := last / partSize; part >= 0 && len(seqs) < limit; part-- {
		matches, err := s.searchPart(conditions, part)
		if err != nil {
			return nil, err
		}
		for word, set := range slices.Backward(matches[:]) {
			for set != 0 && len(seqs) < limit {
				bit := bits.Len64(set) - 1
				set &^= 1 << bit
				if seq := part*partSize + api.Seq(word*wordSize+bit); seq <= last {
					seqs = append(seqs, seq)
				}
			}
		}
	}
	return seqs, nil
}

type bitmap [partWords]uint64

func (s session) searchPart(conditions []condition, part api.Seq) (matches bitmap, err error) {
	for i, spans := range conditions {
		var met bitmap
		for _, terms := range spans {
			err := s.eachWord(part, terms, nil, func(word int, set uint64) {
				if i > 0 {
					set &= matches[word]
				}
				met[word] |= set
			})
			if err != nil {
				return bitmap{}, err
			}
		}
		if matches = met; matches == (bitmap{}) {
			break
		}
	}
	return matches, nil
}
