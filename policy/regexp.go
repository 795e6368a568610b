package policy

import (
	"regexp"
	"sync"
)

// lazyRegexp compiles a pattern at its first use. gitdoor-sandbox starts at every
// commit, and compiling all of this package's patterns would be much of its time.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
