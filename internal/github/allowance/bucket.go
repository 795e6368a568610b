package allowance

import "time"

// bucket keeps calls under one of GitHub's secondary limits, of which GitHub reports nothing
// until it is reached. No period sees more than burst and refill together.
type bucket struct {
	burst  float64
	refill float64
	period time.Duration

	taken float64
	at    time.Time
}

// GitHub takes 900 points a minute, where a read is 1 and a write 5.
func newPoints() *bucket { return &bucket{burst: 280, refill: 600, period: time.Minute} }

const pointsOfAWrite = 5

// GitHub takes 80 pieces of new content a minute, and 500 an hour. Every write is taken for one.
func newWrites() []*bucket {
	return []*bucket{{burst: 50, refill: 28, period: time.Minute}, {burst: 100, refill: 398, period: time.Hour}}
}

func (b *bucket) takenAt(now time.Time) float64 {
	return max(0, b.taken-b.refill*now.Sub(b.at).Seconds()/b.period.Seconds())
}

// wait returns how long it is until the amount can be taken, with a part of the bucket left.
func (b *bucket) wait(now time.Time, amount, leave float64) time.Duration {
	lacking := b.takenAt(now) + amount - b.burst*(1-leave)
	return time.Duration(max(0, lacking) / b.refill * float64(b.period))
}

func (b *bucket) take(now time.Time, amount float64) {
	b.taken = b.takenAt(now) + amount
	b.at = now
}
