package store

import (
	"cmp"
	"context"
	"math"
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

// minCommitPrefix is the fewest digits that may stand for a commit.
const minCommitPrefix = 7

func badRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, api.BadRequest, format, args...)
}

// paging reads a cursor and a limit. The page holds up to size items whose numbers are below before.
func paging(cursor string, limit int) (before int64, size int, err error) {
	if limit < 0 {
		return 0, 0, badRequest("the limit %d is below zero", limit)
	}
	before = math.MaxInt64
	if cursor != "" {
		before, err = strconv.ParseInt(cursor, 10, 64)
		if err != nil || before < 1 {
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
	head, err := db.readHead()
	if err != nil {
		return api.AuditPage{}, err
	}
	// The extra record shows whether there is a next page.
	seqs, err := db.search(conditions, min(api.Seq(before-1), head.Seq), size+1)
	if err != nil {
		return api.AuditPage{}, err
	}
	records, err := list(db, recordAndOutcomeColumns,
		`SELECT (SELECT body FROM audit WHERE seq = n), (SELECT body FROM audit WHERE settles = n)
		FROM (SELECT CAST(value AS BIGINT) AS n FROM `+db.dialect.jsonEach+`($1)) AS found ORDER BY n DESC`,
		jsonOf(seqs))
	if err != nil {
		return api.AuditPage{}, err
	}
	// Times never go backwards, so the records that are too old are all at the end.
	for len(records) > 0 && records[len(records)-1].Time.Before(filter.Since) {
		records = records[:len(records)-1]
	}
	if len(records) > size {
		next := strconv.FormatInt(int64(records[size-1].Seq), 10)
		return api.AuditPage{Records: records[:size], NextCursor: next}, nil
	}
	return api.AuditPage{Records: records}, nil
}

// condition is met by a record that has a term in any of the ranges.
type condition []termRange

// conditions returns what a filter asks for. Those that usually match fewest come first.
func (s session) conditions(f api.AuditFilter) ([]condition, error) {
	var all []condition
	if f.Commit != "" {
		commits, err := commitRange(f.Commit)
		if err != nil {
			return nil, err
		}
		all = append(all, condition{commits})
	}
	if f.Run != "" {
		all = append(all, condition{exactly(runTerm(f.Run))})
	}
	if f.Email != "" {
		// Findings are stored escaped, and a reviewer may have either spelling.
		spellings := condition{exactly(emailTerm(f.Email)), exactly(emailTerm(policy.Escape(f.Email)))}
		all = append(all, slices.Compact(spellings))
	}
	if f.Requester != "" {
		all = append(all, condition{exactly(requesterTerm(f.Requester))})
	}
	if f.Repo != "" {
		name := repoNameTerm(f.Repo)
		ids, err := list(s, plainColumn[policy.RepoID],
			`SELECT repo_id FROM audit_repos WHERE term = $1`, []byte(name))
		if err != nil {
			return nil, err
		}
		repo := condition{exactly(name)}
		for _, id := range ids {
			repo = append(repo, exactly(repoIDTerm(id)))
		}
		all = append(all, repo)
	}
	if f.Verdict != "" {
		all = append(all, condition{exactly(verdictTerm(f.Verdict))})
	}
	if f.Kind != "" {
		all = append(all, condition{exactly(kindTerm(f.Kind))})
	}
	return all, nil
}

// commitRange returns the terms of all the commits whose ids start with a prefix.
func commitRange(prefix string) (termRange, error) {
	padding := max(oid.HexLen-len(prefix), 0)
	first, err := oid.Parse(prefix + strings.Repeat("0", padding))
	if err != nil || len(prefix) < minCommitPrefix {
		return termRange{}, badRequest("%.64q is not a commit: give %d to %d hex digits",
			prefix, minCommitPrefix, oid.HexLen)
	}
	last, err := oid.Parse(prefix + strings.Repeat("f", padding))
	return termRange{commitTerm(first), commitTerm(last)}, err
}

// search returns the records up to last that meet all the conditions, newest first.
func (s session) search(conditions []condition, last api.Seq, limit int) ([]api.Seq, error) {
	if len(conditions) == 0 {
		return list(s, plainColumn[api.Seq],
			`SELECT seq FROM audit WHERE seq <= $1 AND settles IS NULL ORDER BY seq DESC LIMIT $2`, last, limit)
	}
	seqs := []api.Seq{}
	for part := last / partSize; part >= 0 && len(seqs) < limit; part-- {
		matches, err := s.searchPart(conditions, part)
		if err != nil {
			return nil, err
		}
		for _, seq := range slices.Backward(matches.seqs(part)) {
			if seq <= last && len(seqs) < limit {
				seqs = append(seqs, seq)
			}
		}
	}
	return seqs, nil
}

// searchPart returns the entries of one part that meet all the conditions, of which there is at least one.
func (s session) searchPart(conditions []condition, part api.Seq) (*bitmap, error) {
	matches, err := s.readBitmap(part, conditions[0])
	if err != nil {
		return nil, err
	}
	for _, next := range conditions[1:] {
		if *matches == (bitmap{}) {
			break
		}
		met, err := s.readBitmap(part, next)
		if err != nil {
			return nil, err
		}
		matches.intersect(met)
	}
	return matches, nil
}
