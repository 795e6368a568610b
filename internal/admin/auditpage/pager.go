package auditpage

import (
	"cmp"
	"strconv"
)

// some is the start of a list, and how much of it is left out.
type some[T any] struct {
	Shown       []T
	More, Total int
}

func first[T any](n int, all []T) some[T] {
	n = min(n, len(all))
	return some[T]{all[:n], len(all) - n, len(all)}
}

// pager is one numbered page of a list. Previous and Next are 0 at the ends.
type pager struct {
	Page, Previous, Next, Last int
	Total                      int

	from, to int
}

// newPager takes a page past the end for the last: a list can shrink under its reader.
func newPager(number string, total, size int) (pager, error) {
	page, err := strconv.Atoi(cmp.Or(number, "1"))
	if err != nil || page < 1 {
		return pager{}, badRequest("page: %.40q is not a number above 0", number)
	}
	last := max(1, (total+size-1)/size)
	page = min(page, last)
	return pager{
		Page: page, Previous: page - 1, Next: (page + 1) % (last + 1), Last: last, Total: total,
		from: (page - 1) * size, to: min(page*size, total),
	}, nil
}
