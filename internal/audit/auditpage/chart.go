package auditpage

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/policy"
)

var verdicts = []policy.Verdict{policy.Accepted, policy.Observed, policy.Recorded, policy.Refused}

// span is a stretch of time up to now, cut into bars.
type span struct {
	Name  string // in the URL
	Words string // on the page

	bars        int
	step        time.Duration // of one bar
	labelEvery  int           // bars
	labelLayout string
}

var spans = []span{
	{Name: "24h", Words: "24 hours", bars: 24, step: time.Hour, labelEvery: 6, labelLayout: "15:04"},
	{Name: "7d", Words: "7 days", bars: 28, step: 6 * time.Hour, labelEvery: 4, labelLayout: "Mon"},
	{Name: "30d", Words: "30 days", bars: 30, step: 24 * time.Hour, labelEvery: 7, labelLayout: "2 Jan"},
}

func spanNamed(name string) (span, error) {
	i := slices.IndexFunc(spans, func(s span) bool { return s.Name == cmp.Or(name, spans[0].Name) })
	if i < 0 {
		return span{}, api.BadRequestf("span: %.40q is not 24h, 7d or 30d", name)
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
	minHeight  = 3.0 // One refusal among thousands of pushes must show.
)

type chart struct {
	Span   span
	Spans  []span
	End    time.Time // of the last bar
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

func zeroTallies() []tally {
	var tallies []tally
	for _, verdict := range verdicts {
		tallies = append(tallies, tally{Verdict: verdict})
	}
	return tallies
}

func newChart(s span, now time.Time, activity []rollup.Activity) chart {
	start := s.start(now)
	c := chart{Span: s, Spans: spans, Totals: zeroTallies(), Bars: s.emptyBars(start)}
	c.End = start.Add(time.Duration(s.bars) * s.step)
	var tallest int64
	for _, hour := range activity {
		// Another door's clock may be ahead, so an hour in the future goes in the last bar.
		b := &c.Bars[min(int(hour.Hour.Sub(start)/s.step), s.bars-1)]
		for i, pushes := range []int64{hour.Accepted, hour.Observed, hour.Recorded, hour.Refused} {
			b.Tallies[i].Pushes += pushes
			c.Totals[i].Pushes += pushes
			b.Pushes += pushes
		}
		tallest = max(tallest, b.Pushes)
	}
	top := roundUp(tallest)
	for _, pushes := range []int64{top, top / 2, 0} {
		c.Lines = append(c.Lines, gridLine{pushes, plotTop + plotHeight*(1-float64(pushes)/float64(top))})
	}
	for i := range c.Bars {
		c.Bars[i].stack(top)
	}
	return c
}

func (s span) emptyBars(start time.Time) []bar {
	slot := 100 / float64(s.bars)
	var bars []bar
	for i := range s.bars {
		b := bar{
			Start:   start.Add(time.Duration(i) * s.step),
			Tallies: zeroTallies(),
			X:       (float64(i) + 0.12) * slot,
			Middle:  (float64(i) + 0.5) * slot,
			Width:   0.76 * slot,
		}
		stepsSince1970 := b.Start.Unix() / int64(s.step.Seconds())
		atEdge := i == 0 || i == s.bars-1 // A label there would be cut off.
		if stepsSince1970%int64(s.labelEvery) == 0 && !atEdge {
			b.Label = b.Start.Format(s.labelLayout)
		}
		bars = append(bars, b)
	}
	return bars
}

// stack places a bar's tallies on an axis that ends at top. Refusals are at the
// bottom, where they are easiest to compare.
func (b *bar) stack(top int64) {
	y := plotTop + plotHeight
	for i, t := range slices.Backward(b.Tallies) {
		if t.Pushes == 0 {
			continue
		}
		height := max(minHeight, plotHeight*float64(t.Pushes)/float64(top))
		y -= height
		b.Tallies[i].Y = y
		b.Tallies[i].Height = height
	}
}

// roundUp returns a round, even number that is at least n.
func roundUp(n int64) int64 {
	unit := int64(2)
	for scale := int64(10); n > 2*scale; scale *= 10 {
		unit = scale
	}
	return max(1, (n+unit-1)/unit) * unit
}
