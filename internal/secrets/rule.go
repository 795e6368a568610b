package secrets

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// pattern is what the standard regexps and betterleaks' have in common.
type pattern interface {
	FindAllStringIndex(text string, n int) [][]int
	String() string
}

// rule is a pattern that is tried only around its keywords. That is what makes a
// scan quick: betterleaks alone tries it on all of a file that has a keyword anywhere.
type rule struct {
	id        string
	pattern   pattern
	keywords  []string
	reach     extent                     // of its longest match
	appliesTo func(fileName string) bool // nil for every file
	isOwn     bool                       // it finds the door's own token or key, and needs no second look
}

func newRule(id string, p pattern, keywords []string) (*rule, error) {
	parsed, err := syntax.Parse(p.String(), syntax.Perl)
	if err != nil {
		return nil, err
	}
	return &rule{id: id, pattern: p, keywords: keywords, reach: longestMatch(parsed)}, nil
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

// span is a part of a text.
type span struct{ start, end int }

// widen returns the span with an extent more on either side, and one byte more for a word's boundary.
func (s span) widen(text []byte, by extent) span {
	floor := max(0, s.start-by.bytes-1)
	for n := 0; n <= by.newlines && s.start > floor; n++ {
		s.start = floor + max(0, bytes.LastIndexByte(text[floor:s.start], '\n'))
	}
	ceiling := min(len(text), s.end+by.bytes+1)
	for n := 0; n <= by.newlines && s.end < ceiling; n++ {
		line, _, _ := bytes.Cut(text[s.end:ceiling], []byte("\n"))
		s.end = min(ceiling, s.end+len(line)+1)
	}
	return s
}
