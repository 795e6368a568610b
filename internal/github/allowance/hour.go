package allowance

import "time"

// hour is what GitHub has said of one resource's primary limit. Every door hears
// the same of it, which is how several keep one reserve.
type hour struct {
	length    time.Duration // a minute for search
	limit     int           // zero until GitHub has named one; an Enterprise Server may have none
	remaining int
	reset     time.Time // by the door's clock
	resetText string    // as GitHub wrote it, which tells one hour from the next
	reports   int       // how many have been heard

	underWay int // what the calls that have no answer yet may cost
	spent    map[usage]int
	sent     map[usage]int // calls, whether or not they counted
}

func newHour(resource Resource) *hour {
	h := &hour{length: time.Hour, spent: map[usage]int{}, sent: map[usage]int{}}
	if resource == Search {
		h.length = time.Minute
	}
	return h
}

// roll begins the next hour, if this one is over.
func (h *hour) roll(now time.Time) {
	if now.Before(h.reset) {
		return
	}
	h.remaining = h.limit
	h.reset = now.Add(h.length)
	clear(h.spent)
	clear(h.sent)
}

// hear takes in an answer's headers. Answers to calls that were under way together come in any
// order, so only the lowest counts, unless no other was heard since this call was sent.
func (h *hour) hear(now time.Time, heard report, reportsWhenSent int) {
	if heard.limit == 0 {
		return
	}
	isLatest := reportsWhenSent == h.reports
	isSameHour := heard.resetText == h.resetText
	isEarlierHour := !isSameHour && heard.untilReset < h.reset.Sub(now)-time.Minute
	switch {
	case isLatest || h.limit == 0:
	case isSameHour:
		heard.remaining = min(heard.remaining, h.remaining)
	case isEarlierHour:
		return
	}
	h.reports++
	h.limit = heard.limit
	h.remaining = heard.remaining
	h.reset = now.Add(min(heard.untilReset, h.length))
	h.resetText = heard.resetText
}

// wait returns how long it is until the cost can be spent with the rank's reserve left.
func (h *hour) wait(now time.Time, cost int, r rank) time.Duration {
	if h.limit == 0 {
		return 0
	}
	untilReset := h.reset.Sub(now)
	spare := float64(h.remaining-cost)/float64(h.limit) - r.reserve
	switch {
	case spare < 0:
		return untilReset
	case spare >= r.early:
		return 0
	}
	return max(0, untilReset-time.Duration(spare/r.early*float64(h.length)))
}

// weight returns what a call counts for in a bucket. The secondary limits are those of github.com, where
// no hour has more than 15,000 calls. A server with a larger one is paced in proportion, and one with none is not.
func (h *hour) weight() float64 {
	const largest = 15_000
	if h.limit == 0 {
		return 0
	}
	return min(1, largest/float64(h.limit))
}
