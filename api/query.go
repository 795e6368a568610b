package api

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// parameter ties a query's key to a filter's field, in both directions.
type parameter struct {
	text  string // empty for the zero value
	parse func(string) error
}

type parameters map[string]parameter

func text[T ~string](field *T, parse func(string) (T, error)) parameter {
	return parameter{string(*field), func(value string) (err error) {
		*field, err = parse(value)
		return err
	}}
}

func asIs[T ~string](value string) (T, error) { return T(value), nil }

func oneOf[T ~string](allowed ...T) func(string) (T, error) {
	return func(value string) (T, error) {
		if !slices.Contains(allowed, T(value)) {
			return "", fmt.Errorf("%.40q is not one of %v", value, allowed)
		}
		return T(value), nil
	}
}

func limit(field *int) parameter {
	return parameter{strings.TrimLeft(strconv.Itoa(*field), "0"), func(value string) (err error) {
		if *field, err = strconv.Atoi(value); err != nil || *field < 1 {
			return fmt.Errorf("%.40q is not a number above 0", value)
		}
		return nil
	}}
}

func moment(field *time.Time) parameter {
	p := parameter{parse: func(value string) (err error) {
		*field, err = ParseSince(value, time.Now())
		return err
	}}
	if !field.IsZero() {
		p.text = field.UTC().Format(time.RFC3339Nano)
	}
	return p
}

// ParseSince reads an RFC 3339 time, a date in UTC, or an age such as "90m" or "7d".
func ParseSince(value string, now time.Time) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, strings.ReplaceAll(value, " ", "+")); err == nil { // a query turns "+" into a blank
		return t, nil
	} else if t, err := time.Parse(time.DateOnly, value); err == nil {
		return t, nil
	} else if age, err := time.ParseDuration(value); err == nil && age >= 0 {
		return now.Add(-age), nil
	} else if days, err := strconv.ParseUint(strings.TrimSuffix(value, "d"), 10, 16); err == nil && strings.HasSuffix(value, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time such as 2026-01-31T09:00:00Z, a date such as 2026-01-31, or an age such as 12h or 7d", value)
}

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

func parseCommit(value string) (string, error) {
	if !commitPrefix.MatchString(value) {
		return "", fmt.Errorf("%.60q is not 7 to 40 hex digits", value)
	}
	return strings.ToLower(value), nil
}

func (p parameters) encode() url.Values {
	query := url.Values{}
	for key, parameter := range p {
		if parameter.text != "" {
			query.Set(key, parameter.text)
		}
	}
	return query
}

// decode refuses an unknown key: a misspelt filter must not pass for one that matches everything.
func (p parameters) decode(query url.Values) error {
	for _, key := range slices.Sorted(maps.Keys(query)) {
		parameter, known := p[key]
		value := strings.TrimSpace(query.Get(key))
		switch {
		case !known:
			return Errorf(http.StatusBadRequest, BadRequest, "there is no filter %.40q; there are %s", key, strings.Join(slices.Sorted(maps.Keys(p)), ", "))
		case len(query[key]) > 1:
			return Errorf(http.StatusBadRequest, BadRequest, "%s is given more than once", key)
		case value != "":
			if err := parameter.parse(value); err != nil {
				return Errorf(http.StatusBadRequest, BadRequest, "%s: %v", key, err)
			}
		}
	}
	return nil
}

func (f *RunFilter) parameters() parameters {
	return parameters{
		"repo": text(&f.Repo, policy.ParseRepoName), "branch": text(&f.Branch, policy.ParseBranch),
		"requester": text(&f.Requester, policy.ParsePrincipal), "state": text(&f.State, oneOf(Live, Ended, Expired)),
		"cursor": text(&f.Cursor, asIs), "limit": limit(&f.Limit),
	}
}

// Query returns the filter as a URL's query.
func (f RunFilter) Query() url.Values { return f.parameters().encode() }

// ParseRunFilter reads what Query wrote. Empty values match everything.
func ParseRunFilter(query url.Values) (f RunFilter, err error) {
	err = f.parameters().decode(query)
	return f, err
}

// Kinds lists every kind of record.
func Kinds() []Kind {
	return []Kind{KindPush, KindRewrite, KindPullRequest, KindRun, KindEvent, KindApproval, KindBinding, KindLFS}
}

func (f *AuditFilter) parameters() parameters {
	return parameters{
		"run": text(&f.Run, asIs), "repo": text(&f.Repo, policy.ParseRepoName), "requester": text(&f.Requester, policy.ParsePrincipal),
		"verdict": text(&f.Verdict, oneOf(policy.Accepted, policy.Recorded, policy.Refused)), "kind": text(&f.Kind, oneOf(Kinds()...)),
		"commit": text(&f.Commit, parseCommit), "email": text(&f.Email, asIs), "since": moment(&f.Since),
		"cursor": text(&f.Cursor, asIs), "limit": limit(&f.Limit),
	}
}

// Query returns the filter as a URL's query.
func (f AuditFilter) Query() url.Values { return f.parameters().encode() }

// ParseAuditFilter reads what Query wrote. Empty values match everything.
func ParseAuditFilter(query url.Values) (f AuditFilter, err error) {
	err = f.parameters().decode(query)
	return f, err
}
