package auditpage

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
)

// excerpt is the start of a list. More counts the items that are left out.
type excerpt[T any] struct {
	Shown       []T
	More, Total int
}

func firstN[T any](n int, all []T) excerpt[T] {
	n = min(n, len(all))
	return excerpt[T]{Shown: all[:n], More: len(all) - n, Total: len(all)}
}

// lastN is firstN for the list in reverse.
func lastN[T any](n int, all []T) excerpt[T] {
	shown := slices.Clone(all[max(0, len(all)-n):])
	slices.Reverse(shown)
	return excerpt[T]{Shown: shown, More: len(all) - len(shown), Total: len(all)}
}

// keep returns a new list of the wanted items.
func keep[T any](all []T, wanted func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// distinct returns each item once, in order of first appearance.
func distinct[T comparable](all []T) []T {
	seen := map[T]bool{}
	return keep(all, func(item T) bool {
		isNew := !seen[item]
		seen[item] = true
		return isNew
	})
}

// pager is one numbered page of a list. Previous and Next are 0 at the ends.
type pager struct {
	Page, Previous, Next, Last int
	Total                      int

	from, to int
}

// newPager treats a page past the end as the last, since a list can shrink while it is read.
func newPager(number string, total, size int) (pager, error) {
	page, err := strconv.Atoi(cmp.Or(number, "1"))
	if err != nil || page < 1 {
		return pager{}, api.BadRequestf("page: %.40q is not a number above 0", number)
	}
	last := max(1, (total+size-1)/size)
	page = min(page, last)
	p := pager{Page: page, Previous: page - 1, Last: last, Total: total}
	p.from = (page - 1) * size
	p.to = min(page*size, total)
	if page < last {
		p.Next = page + 1
	}
	return p, nil
}
