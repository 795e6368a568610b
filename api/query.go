package api

import (
	"fmt"
	"maps"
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
	text string             // the field as a query writes it, or "" for the zero value
	set  func(string) error // parses a query's value into the field
}

type parameters map[string]parameter

func stringParameter[T ~string](field *T, parse func(string) (T, error)) parameter {
	set := func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
	return parameter{text: string(*field), set: set}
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

func limitParameter(field *int) parameter {
	p := parameter{set: func(value string) error {
		limit, err := strconv.Atoi(value)
		isValid := err == nil && limit > 0
		if !isValid {
			return fmt.Errorf("%.40q is not a number above 0", value)
		}
		*field = limit
		return nil
	}}
	if *field != 0 {
		p.text = strconv.Itoa(*field)
	}
	return p
}

func boolParameter(field *bool) parameter {
	p := parameter{set: func(value string) error {
		text, err := oneOf("true", "false")(value)
		*field = text == "true"
		return err
	}}
	if *field {
		p.text = "true"
	}
	return p
}

func seqParameter(field **Seq) parameter {
	p := parameter{set: func(value string) error {
		seq, err := strconv.ParseUint(value, 10, 63)
		if err != nil {
			return fmt.Errorf("%.40q is not a record's number; 0 stands for the start of the log", value)
		}
		*field = new(Seq(seq))
		return nil
	}}
	if *field != nil {
		p.text = strconv.FormatInt(int64(**field), 10)
	}
	return p
}

func timeParameter(field *time.Time, parse func(string, time.Time) (time.Time, error)) parameter {
	p := parameter{set: func(value string) (err error) {
		*field, err = parse(value, time.Now())
		return err
	}}
	if !field.IsZero() {
		p.text = field.UTC().Format(time.RFC3339Nano)
	}
	return p
}

// ParseSince reads an RFC 3339 time; a day, minute or second in UTC, such as
// "2026-01-31 09:00" or "yesterday"; or an age such as "90m" or "7d".
func ParseSince(value string, now time.Time) (time.Time, error) {
	start, _, err := parsePeriod(value, now)
	return start, err
}

// ParseUntil reads what ParseSince does. For a day, minute or second it returns
// the end, so that "until yesterday" includes yesterday.
func ParseUntil(value string, now time.Time) (time.Time, error) {
	start, length, err := parsePeriod(value, now)
	return start.Add(length), err
}

const day = 24 * time.Hour

var periodLayouts = map[string]time.Duration{
	time.DateOnly:      day,
	"2006-01-02 15:04": time.Minute,
	time.DateTime:      time.Second,
}

// parsePeriod returns the stretch of time that a text names. An instant has no length.
func parsePeriod(value string, now time.Time) (start time.Time, length time.Duration, err error) {
	// A URL's query turns the "+" of a time zone into a blank.
	if t, err := time.Parse(time.RFC3339, strings.ReplaceAll(value, " ", "+")); err == nil {
		return t, 0, nil
	}
	text := strings.TrimSuffix(strings.ToLower(value), " utc")
	switch text {
	case "now":
		return now, 0, nil
	case "today":
		return now.Truncate(day), day, nil
	case "yesterday":
		return now.Truncate(day).Add(-day), day, nil
	}
	for layout, length := range periodLayouts {
		if t, err := time.Parse(layout, strings.Replace(text, "t", " ", 1)); err == nil {
			return t, length, nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), 0, nil
	}
	number, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(number, 10, 16); err == nil && inDays {
		return now.AddDate(0, 0, -int(days)), 0, nil
	}
	return time.Time{}, 0, fmt.Errorf("%.40q is not a time such as 2026-01-31T09:00:00Z or 2026-01-31 09:00, "+
		"a day such as 2026-01-31 or yesterday, or an age such as 12h or 7d", value)
}

// parseCode takes any code's form, since the log keeps codes that later releases drop.
func parseCode(value string) (policy.Code, error) {
	code := strings.ToLower(value)
	if strings.Trim(code, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return "", fmt.Errorf("%.40q is not a code such as foreign-author", value)
	}
	return policy.Code(code), nil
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
			filters := strings.Join(slices.Sorted(maps.Keys(p)), ", ")
			return BadRequestf("there is no filter %.40q; there are %s", key, filters)
		case len(query[key]) > 1:
			return BadRequestf("%s is given more than once", key)
		case value != "":
			if err := parameter.set(value); err != nil {
				return BadRequestf("%s: %v", key, err)
			}
		}
	}
	return nil
}

func (f *RunFilter) parameters() parameters {
	return parameters{
		"repo":      stringParameter(&f.Repo, policy.ParseRepoName),
		"branch":    stringParameter(&f.Branch, policy.ParseBranch),
		"requester": stringParameter(&f.Requester, policy.ParsePrincipal),
		"parent":    stringParameter(&f.Parent, asIs),
		"state":     stringParameter(&f.State, oneOf(Live, Ended, Expired)),
		"cursor":    stringParameter(&f.Cursor, asIs),
		"limit":     limitParameter(&f.Limit),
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
	return []Kind{
		KindPush, KindRewrite, KindFix, KindPullRequest, KindRun, KindEvent, KindApproval, KindBinding, KindLFS,
		KindRead, KindFreeze, KindAPI, KindPrune, KindSign, KindClock, KindConfig, KindExport, KindRestore,
	}
}

func (f *AuditFilter) parameters() parameters {
	verdict := oneOf(policy.Accepted, policy.Recorded, policy.Observed, policy.Refused)
	return parameters{
		"run":       stringParameter(&f.Run, asIs),
		"repo":      stringParameter(&f.Repo, policy.ParseRepoName),
		"requester": stringParameter(&f.Requester, policy.ParsePrincipal),
		"verdict":   stringParameter(&f.Verdict, verdict),
		"kind":      stringParameter(&f.Kind, oneOf(Kinds()...)),
		"commit":    stringParameter(&f.Commit, parseCommit),
		"email":     stringParameter(&f.Email, asIs),
		"key":       stringParameter(&f.Key, asIs),
		"request":   stringParameter(&f.Request, asIs),
		"export":    boolParameter(&f.Export),
		"since":     timeParameter(&f.Since, ParseSince),
		"until":     timeParameter(&f.Until, ParseUntil),
		"after":     seqParameter(&f.After),
		"branch":    stringParameter(&f.Branch, policy.ParseBranch),
		"code":      stringParameter(&f.Code, parseCode),
		"person":    stringParameter(&f.Person, policy.ParsePrincipal),
		"cursor":    stringParameter(&f.Cursor, asIs),
		"limit":     limitParameter(&f.Limit),
	}
}

// Query returns the filter as a URL's query.
func (f AuditFilter) Query() url.Values { return f.parameters().encode() }

// ParseAuditFilter reads what Query wrote. Empty values match everything.
func ParseAuditFilter(query url.Values) (f AuditFilter, err error) {
	err = f.parameters().decode(query)
	return f, err
}

func (f *ActionFilter) parameters() parameters {
	states := oneOf(ActionParked, ActionApproved, ActionUsed, ActionRejected, AnyActionState)
	return parameters{
		"run":    stringParameter(&f.Run, asIs),
		"state":  stringParameter(&f.State, states),
		"cursor": stringParameter(&f.Cursor, asIs),
		"limit":  limitParameter(&f.Limit),
	}
}

// Query returns the filter as a URL's query.
func (f ActionFilter) Query() url.Values { return f.parameters().encode() }

// ParseActionFilter reads what Query wrote.
func ParseActionFilter(query url.Values) (f ActionFilter, err error) {
	err = f.parameters().decode(query)
	return f, err
}
