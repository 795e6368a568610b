package auditpage

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

var verdicts = []policy.Verdict{policy.Accepted, policy.Recorded, policy.Refused}

// span is a stretch of time up to now, cut into bars.
type span struct {
	Name, Words string

	bars       int
	step       time.Duration
	labelEvery int
	label      string
}

var spans = []span{
	{"24h", "24 hours", 24, time.Hour, 6, "15:04"},
	{"7d", "7 days", 28, 6 * time.Hour, 4, "Mon"},
	{"30d", "30 days", 30, 24 * time.Hour, 7, "2 Jan"},
}

func spanNamed(name string) (span, error) {
	i := slices.IndexFunc(spans, func(s span) bool { return s.Name == cmp.Or(name, spans[0].Name) })
	if i < 0 {
		return span{}, badRequest("span: %.40q is not 24h, 7d or 30d", name)
	}
	return spans[i], nil
}

// start returns the start of the first bar. The last bar is the one that holds now.
func (s span) start(now time.Time) time.Time {
	return now.UTC().Truncate(s.step).Add(-time.Duration(s.bars-1) * s.step)
}

// A chart is measured across in percent and down in pixels, so that it fills any
// window and its labels keep their size.
const (
	plotTop    = 18.0
	plotHeight = 160.0
	thinnest   = 3.0 // one refusal among thousands of pushes must show
)

type chart struct {
	Span   span
	Spans  []span
	Totals []tally
	Bars   []bar
	Lines  []gridLine
}

type tally struct {
	Verdict   policy.Verdict
	Pushes    int64
	Y, Height float64
}

type bar struct {
	Start            time.Time
	Label            string
	Tallies          []tally // in the order of verdicts
	Pushes           int64
	X, Middle, Width float64
}

type gridLine struct {
	Pushes int64
	Y      float64
}

func noPushes() (all []tally) {
	for _, verdict := range verdicts {
		all = append(all, tally{Verdict: verdict})
	}
	return all
}

func newChart(s span, now time.Time, activity []store.Activity) chart {
	c := chart{Span: s, Spans: spans, Totals: noPushes()}
	start, slot := s.start(now), 100/float64(s.bars)
	for i := range s.bars {
		b := bar{Start: start.Add(time.Duration(i) * s.step), Tallies: noPushes()}
		b.X, b.Middle, b.Width = (float64(i)+0.12)*slot, (float64(i)+0.5)*slot, 0.76*slot
		// A label at either end would be cut off.
		if b.Start.Unix()/int64(s.step.Seconds())%int64(s.labelEvery) == 0 && 0 < i && i < s.bars-1 {
			b.Label = b.Start.Format(s.label)
		}
		c.Bars = append(c.Bars, b)
	}
	var most int64
	for _, hour := range activity {
		b := &c.Bars[min(int(hour.Hour.Sub(start)/s.step), s.bars-1)] // another door's clock may be ahead
		for i, pushes := range []int64{hour.Accepted, hour.Recorded, hour.Refused} {
			b.Tallies[i].Pushes += pushes
			c.Totals[i].Pushes += pushes
			b.Pushes += pushes
		}
		most = max(most, b.Pushes)
	}
	top := roundUp(most)
	for _, pushes := range []int64{top, top / 2, 0} {
		c.Lines = append(c.Lines, gridLine{pushes, plotTop + plotHeight*(1-float64(pushes)/float64(top))})
	}
	for _, b := range c.Bars {
		// Refusals are at the foot, where they can be compared.
		y := plotTop + plotHeight
		for i, t := range slices.Backward(b.Tallies) {
			if t.Pushes > 0 {
				height := max(thinnest, plotHeight*float64(t.Pushes)/float64(top))
				y -= height
				b.Tallies[i].Y, b.Tallies[i].Height = y, height
			}
		}
	}
	return c
}

// roundUp returns a round, even number that is at least n.
func roundUp(n int64) int64 {
	unit := int64(2)
	for scale := int64(10); n > 2*scale; scale *= 10 {
		unit = scale
	}
	return max(1, (n+unit-1)/unit) * unit
}
