package config

import (
	"math"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

// expected is an error that says what to write, and never repeats what was written.
type expected string

func (e expected) Error() string { return "expected " + string(e) }

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		var names []string
		for _, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, nil
			}
			names = append(names, string(choice))
		}
		return "", expected(english.WordSeries(names, "or"))
	}
}

// either parses one of two words, off as false and on as true.
func either(off, on string) func(string) (bool, error) {
	return func(text string) (bool, error) {
		choice, err := oneOf(off, on)(text)
		return choice == on, err
	}
}

func boolean(text string) (bool, error) { return either("false", "true")(text) }

func matching[T ~string](pattern string, want expected) func(string) (T, error) {
	form := regexp.MustCompile(pattern)
	return func(text string) (T, error) {
		if !form.MatchString(text) {
			return "", want
		}
		return T(text), nil
	}
}

var (
	postgresURL = matching[Secret](`^postgres(ql)?://`, "a postgres:// URL, or nothing for SQLite")
	domain      = matching[string](`^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$`, "a domain, as in "+DefaultNoreplyDomain)
)

func positive[T ~int | ~int64](text string) (T, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	isValid := err == nil && T(n) > 0 && int64(T(n)) == n
	if !isValid {
		return 0, expected("a whole number above 0, in digits alone")
	}
	return T(n), nil
}

// sizeForm keeps out what humanize would guess at: it reads "1,5GiB" as 15 GiB.
var sizeForm = regexp.MustCompile(`^\d+$|^\d+(\.\d{1,2})? ?[A-Za-z]+$`)

func size(text string) (int64, error) {
	text = strings.ReplaceAll(text, "_", "")
	n, err := humanize.ParseBytes(text)
	// Half the range leaves room to add to a limit without overflow.
	isValid := err == nil && sizeForm.MatchString(text) && n > 0 && n <= math.MaxInt64/2
	if !isValid {
		return 0, expected("a size above 0, as in 1048576 or 512MiB")
	}
	return int64(n), nil
}

func duration(text string) (time.Duration, error) {
	d, _ := time.ParseDuration(text) // 0 if it is no time
	if d <= 0 {
		return 0, expected("a time above 0 with its unit, as in 30s, 5m or 12h")
	}
	return d, nil
}

func listenAddress(text string) (string, error) {
	host, port, _ := net.SplitHostPort(text) // with an error there is no port
	number, err := strconv.ParseUint(port, 10, 16)
	isValid := err == nil && !strings.ContainsAny(host, "/@ ")
	if !isValid {
		return "", expected("host:port, as in 127.0.0.1:8417")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// webURL returns a URL to which a path can be added.
func webURL(text string) (string, error) {
	u := httpx.WebURL(text)
	if u == nil || strings.ContainsAny(text, "?# ") {
		return "", expected("an http:// or https:// URL with no user, password, query or fragment")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

func (d *document) filePath(text string) (string, error) {
	switch {
	case text == "" || text[0] == '~':
		return "", expected("a path; for the home folder write ${HOME}, not ~")
	case filepath.IsAbs(text):
		return filepath.Clean(text), nil
	}
	return filepath.Join(d.dir, text), nil
}
