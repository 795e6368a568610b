package search

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// minCommitPrefix is the fewest digits that may stand for a commit.
const minCommitPrefix = 7

// termRange is the terms from first to last, both included.
type termRange struct{ first, last term }

func exactly(t term) termRange { return termRange{t, t} }

// condition is met by a record that has a term in any of the ranges.
type condition []termRange

func anyOf(terms ...term) condition { return lists.Map(slices.Compact(terms), exactly) }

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
	requesters, err := NamesOf(s.Session, f.Requester)
	if err != nil {
		return nil, err
	}
	people, err := s.namesInAnyCase(f.Person)
	if err != nil {
		return nil, err
	}
	repoIDs, err := sqldb.List(s, sqldb.Plain[policy.RepoID],
		`SELECT repo_id FROM audit_repos WHERE term = $1`, []byte(repoNameTerm(f.Repo)))
	if err != nil {
		return nil, err
	}
	for _, terms := range [][]term{
		{runTerm(f.Run)},
		{requestTerm(f.Request)},
		{keyTerm(f.Key)},
		{branchTerm(f.Branch)},
		{emailTerm(f.Email), emailTerm(policy.Escape(f.Email))}, // Findings are stored escaped.
		{codeTerm(f.Code)},
		lists.Map(requesters, requesterTerm),
		lists.Map(people, personTerm),
		append(lists.Map(repoIDs, repoIDTerm), repoNameTerm(f.Repo)),
		{verdictTerm(f.Verdict)},
		{kindTerm(f.Kind)},
	} {
		if terms[0] != noTerm {
			all = append(all, anyOf(terms...))
		}
	}
	return all, nil
}

// commitRange returns the terms of all the commits whose ids start with a prefix.
func commitRange(prefix string) (termRange, error) {
	padding := max(oid.HexLen-len(prefix), 0)
	first, err := oid.Parse(prefix + strings.Repeat("0", padding))
	if err != nil || len(prefix) < minCommitPrefix {
		return termRange{}, api.BadRequestf("%.64q is not a commit: give %d to %d hex digits",
			prefix, minCommitPrefix, oid.HexLen)
	}
	last, err := oid.Parse(prefix + strings.Repeat("f", padding))
	return termRange{commitTerm(first), commitTerm(last)}, err
}

// withNames has each name of each binding: its principal, its aliases and its account's github:ID.
const withNames = `WITH names (name, principal) AS (SELECT name, principal FROM binding_names
	UNION ALL SELECT 'github:' || CAST(account_id AS TEXT), principal FROM bindings) `

// NamesOf returns a principal, and the other names of its binding if it has one.
func NamesOf(s sqldb.Session, principal policy.Principal) ([]policy.Principal, error) {
	if principal == "" {
		return []policy.Principal{principal}, nil // which spares a scan of the table
	}
	others, err := sqldb.List(s, sqldb.Plain[policy.Principal], withNames+`SELECT DISTINCT name FROM names
		WHERE name <> $1 AND principal IN (SELECT principal FROM names WHERE name = $1)`, principal)
	return append(others, principal), err
}

// namesInAnyCase is NamesOf for a principal whose letter case may be wrong.
func (s session) namesInAnyCase(principal policy.Principal) ([]policy.Principal, error) {
	if principal == "" {
		return []policy.Principal{principal}, nil // which spares a scan of the table
	}
	others, err := sqldb.List(s, sqldb.Plain[policy.Principal], withNames+`SELECT DISTINCT name FROM names
		WHERE lower(name) <> $1 AND principal IN (SELECT principal FROM names WHERE lower(name) = $1)`,
		sqldb.Lower(principal))
	return append(others, principal), err
}

// window returns the entries that are stored now and that a filter's after allows.
func (s session) window(f api.AuditFilter) (window, error) {
	var w window
	err := s.Row(`SELECT COALESCE((SELECT MIN(seq) FROM audit), seq + 1), seq FROM audit_head`, nil, &w.first, &w.last)
	if errors.Is(err, sqldb.ErrNotFound) {
		return w, sqldb.Failed(errors.New("the head of the audit chain was removed"))
	}
	if err != nil {
		return w, err
	}
	if f.After != nil {
		w = w.after(*f.After)
	}
	return w, nil
}

// cutByTime narrows a window to a filter's since and until. Times go backwards only at
// a clock record, so each stretch between two is cut by itself, which can leave gaps.
func (s session) cutByTime(w window, f api.AuditFilter) (kept window, gaps []window, err error) {
	isAnyTime := f.Since.IsZero() && f.Until.IsZero()
	if w.empty() || isAnyTime {
		return w, nil, nil
	}
	steps, err := s.match(w, []condition{anyOf(kindTerm(api.KindClock))})
	if err != nil {
		return w, nil, err
	}
	kept = w.after(w.last)
	for _, end := range append(steps.all(), w.last+1) {
		stretch, err := s.cutStretch(w.before(end), f)
		if err != nil {
			return w, nil, err
		}
		w = w.after(end - 1)
		switch {
		case stretch.empty():
		case kept.empty():
			kept = stretch
		default:
			gaps = append(gaps, window{kept.last + 1, stretch.first - 1})
			kept.last = stretch.last
		}
	}
	return kept, gaps, nil
}

func (s session) cutStretch(w window, f api.AuditFilter) (_ window, err error) {
	if !f.Since.IsZero() {
		w.first, err = s.firstFrom(f.Since, w)
		if err != nil {
			return w, err
		}
	}
	if f.Until.IsZero() {
		return w, nil
	}
	end, err := s.firstFrom(f.Until, w)
	return w.before(end), err
}

func (w window) after(seq api.Seq) window  { return window{max(w.first, min(seq, w.last)+1), w.last} }
func (w window) before(seq api.Seq) window { return window{w.first, min(w.last, seq-1)} }

// firstFrom returns the window's first entry that is not older than the time, or else
// the number after its end. It is a binary search, so the window must be one stretch.
func (s session) firstFrom(at time.Time, w window) (api.Seq, error) {
	for !w.empty() {
		middle := w.first + (w.last-w.first)/2
		entry, err := sqldb.One(s, recordColumn, `SELECT body FROM audit WHERE seq >= $1 ORDER BY seq LIMIT 1`, middle)
		if err != nil {
			return 0, err
		}
		if entry.Time.Before(at) {
			w = w.after(middle)
		} else {
			w = w.before(middle)
		}
	}
	return w.first, nil
}
