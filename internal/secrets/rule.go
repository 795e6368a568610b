package secrets

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/betterleaks/betterleaks/config"
)

// rule is a pattern that is tried only at or around its keywords. That is what makes a
// scan quick: betterleaks alone tries it on all of a file that has a keyword anywhere.
type rule struct {
	id       string
	rank     int // of two rules that match the same value, the lower names it
	keywords []string
	// pattern locates what may be a secret, whatever stands beside it.
	pattern  func() *regexp.Regexp
	group    int    // of the pattern, that holds the value; 0 for the first that is not empty
	reach    extent // of its longest match
	anchored bool   // each match starts with a keyword
	run      requiredRun
	parts    []*rule
	isOwn    bool // it finds the door's own token or key, and needs no second look
}

func newRule(given config.Rule) (*rule, error) {
	parsed, err := syntax.Parse(given.Regex.String(), syntax.Perl)
	if err != nil {
		return nil, err
	}
	parsed = withoutBoundaries(parsed)
	r := &rule{id: given.RuleID, keywords: given.Keywords, group: given.SecretGroup, reach: longestMatch(parsed)}
	if rarer, ok := rarerKeywords[r.id]; ok {
		r.keywords = rarer
	}
	if slices.Contains(keywordNearby, r.id) {
		r.reach = surroundings
	}
	r.run = longestRun(parsed)
	starts, _ := startsOf(parsed)
	r.anchored = !given.SkipReport && !slices.ContainsFunc(starts, func(start string) bool {
		return !slices.ContainsFunc(r.keywords, func(keyword string) bool { return strings.HasPrefix(start, keyword) })
	})
	r.anchored = r.anchored || r.id == "jwt" // its pattern starts with ey, and each JWT with eyJ
	r.pattern = sync.OnceValue(func() *regexp.Regexp {
		if r.anchored {
			return regexp.MustCompile(`^(?:` + parsed.String() + `)`)
		}
		return regexp.MustCompile(parsed.String())
	})
	return r, nil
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

// startsOf returns, in lower case, the texts of which each match starts with one.
// isAll is set if a match is no more than that text.
func startsOf(re *syntax.Regexp) (starts []string, isAll bool) {
	const maxChoices = 64
	switch re.Op {
	case syntax.OpLiteral:
		return []string{strings.ToLower(string(re.Rune))}, true
	case syntax.OpEmptyMatch, syntax.OpWordBoundary:
		return []string{""}, true
	case syntax.OpCapture:
		return startsOf(re.Sub[0])
	case syntax.OpQuest:
		starts, isAll = startsOf(re.Sub[0])
		return append(starts, ""), isAll
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := bounds[0]; r <= bounds[1] && len(starts) <= maxChoices/8; r++ {
				starts = append(starts, strings.ToLower(string(r)))
			}
		}
		if len(starts) <= maxChoices/8 {
			return starts, true
		}
	case syntax.OpAlternate:
		isAll = true
		for _, sub := range re.Sub {
			more, subIsAll := startsOf(sub)
			starts = append(starts, more...)
			isAll = isAll && subIsAll
		}
		return starts, isAll
	case syntax.OpConcat:
		starts = []string{""}
		for _, sub := range re.Sub {
			ends, subIsAll := startsOf(sub)
			starts = eachPair(starts, ends)
			if !subIsAll || len(starts) > maxChoices {
				return starts, false
			}
		}
		return starts, true
	}
	return []string{""}, false
}

func eachPair(starts, ends []string) (joined []string) {
	for _, start := range starts {
		for _, end := range ends {
			joined = append(joined, start+end)
		}
	}
	return joined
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
	_, found := run.class.nextRun(text, 0, run.least)
	return found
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
	case syntax.OpAnyChar:
		return extent{utf8.UTFMax, 1}
	case syntax.OpAnyCharNotNL:
		return extent{utf8.UTFMax, 0}
	case syntax.OpCharClass:
		total.bytes = 1
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= '\n' && '\n' <= bounds[1] {
				total.newlines = 1
			}
			if bounds[1] == utf8.MaxRune {
				total.bytes = utf8.UTFMax
			}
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
