package secrets

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
)

// rule is a pattern that is tried only at or around its keywords. That is what makes a
// scan quick: betterleaks alone tries it on all of a file that has a keyword anywhere.
type rule struct {
	id       string
	rank     int // of two rules that match the same value, the lower names it
	keywords []string
	// pattern locates what may be a secret, whatever stands beside it.
	pattern func() *regexp.Regexp
	// judge returns the secrets that a match amounts to. If it is nil, betterleaks is asked.
	judge    func(candidate) []match
	group    int    // of the pattern, that holds the value; 0 for the first that is not empty
	reach    extent // of its longest match
	anchored bool   // each match starts with a keyword
	run      requiredRun
	parts    []*rule
	isOwn    bool // it finds a known value, such as the door's own token or key
}

// newRule is given an expression that compiles. One that starts with ^ is tried only at its keywords.
func newRule(id string, judge func(candidate) []match, expression string, keywords ...string) *rule {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		panic(err)
	}
	parsed = withoutBoundaries(parsed)
	r := &rule{id: id, judge: judge, keywords: keywords, reach: longestMatch(parsed), run: longestRun(parsed)}
	startsMatch := func(keyword string) bool { return strings.HasPrefix(firstLiteral(parsed), keyword) }
	r.anchored = strings.HasPrefix(expression, "^") || slices.ContainsFunc(keywords, startsMatch)
	r.pattern = sync.OnceValue(func() *regexp.Regexp {
		if r.anchored {
			return regexp.MustCompile(`^(?:` + parsed.String() + `)`)
		}
		return regexp.MustCompile(parsed.String())
	})
	return r
}

// withoutBoundaries drops what a pattern asks of the characters before and after a match.
// Most of betterleaks' want a blank or a quote there, and so miss a key at the end of a sentence.
func withoutBoundaries(re *syntax.Regexp) *syntax.Regexp {
	if re.Op == syntax.OpConcat && isBoundary(re.Sub[0]) {
		re.Sub = re.Sub[1:]
	}
	dropLastBoundary(re)
	return re
}

func dropLastBoundary(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpConcat:
		for len(re.Sub) > 1 && isBoundary(re.Sub[len(re.Sub)-1]) {
			re.Sub = re.Sub[:len(re.Sub)-1]
		}
		dropLastBoundary(re.Sub[len(re.Sub)-1])
	case syntax.OpCapture, syntax.OpAlternate:
		for _, sub := range re.Sub {
			dropLastBoundary(sub)
		}
	}
}

func isBoundary(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpWordBoundary, syntax.OpBeginText, syntax.OpEndText:
		return true
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, isBoundary)
	}
	return false
}

// firstLiteral returns, in lower case, the text with which each match starts.
func firstLiteral(re *syntax.Regexp) string {
	for re.Op == syntax.OpConcat || re.Op == syntax.OpCapture {
		re = re.Sub[0]
	}
	if re.Op != syntax.OpLiteral {
		return ""
	}
	return strings.ToLower(string(re.Rune))
}

// requiredRun is so many characters of one class in a row, which each match of a pattern has.
// Looking for that is far quicker than trying the pattern on a window.
type requiredRun struct {
	class *charset
	least int
}

func longestRun(re *syntax.Regexp) (longest requiredRun) {
	switch re.Op {
	case syntax.OpRepeat:
		if re.Sub[0].Op == syntax.OpCharClass {
			return requiredRun{charsetOfClass(re.Sub[0].Rune), re.Min}
		}
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			if run := longestRun(sub); run.least > longest.least {
				longest = run
			}
		}
	}
	return longest
}

func charsetOfClass(class []rune) *charset {
	var set charset
	for bounds := range slices.Chunk(class, 2) {
		for char := bounds[0]; char <= min(bounds[1], 0xff); char++ {
			set[char] = true
		}
	}
	return &set
}

func (run requiredRun) isIn(text []byte) bool {
	if run.least == 0 {
		return true
	}
	for range run.class.runs(text, 0, run.least) {
		return true
	}
	return false
}

// extent bounds a piece of text in two ways at once.
type extent struct{ bytes, newlines int }

// maxReach stands in for a repetition with no bound. An armored PGP key of 4096 bits takes 7 KiB.
const maxReach = 32 << 10

func (e extent) times(n int) extent {
	return extent{min(e.bytes*n, maxReach), min(e.newlines*n, maxReach)}
}

func longestMatch(re *syntax.Regexp) extent {
	var total extent
	switch re.Op {
	case syntax.OpLiteral:
		text := []byte(string(re.Rune))
		return extent{len(text), bytes.Count(text, []byte("\n"))}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpCharClass: // a key's characters take a byte each
		total.bytes = 1
		if re.Op == syntax.OpAnyChar || charsetOfClass(re.Rune)['\n'] {
			total.newlines = 1
		}
	case syntax.OpStar, syntax.OpPlus:
		return longestMatch(re.Sub[0]).times(maxReach)
	case syntax.OpRepeat:
		if re.Max < 0 {
			return longestMatch(re.Sub[0]).times(maxReach)
		}
		return longestMatch(re.Sub[0]).times(re.Max)
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			e := longestMatch(sub)
			total = extent{max(total.bytes, e.bytes), max(total.newlines, e.newlines)}
		}
	default: // a sequence, a group, an option, or something of no width
		for _, sub := range re.Sub {
			e := longestMatch(sub)
			total = extent{total.bytes + e.bytes, total.newlines + e.newlines}
		}
	}
	return total.times(1)
}
