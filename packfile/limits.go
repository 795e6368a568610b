package packfile

import (
	"cmp"
	"fmt"
	"math"
)

// Limits bounds one pack. A zero field takes its value from DefaultLimits.
type Limits struct {
	PackBytes int64 // the pack as sent
	// InflatedBytes bounds the sum of the resolved objects' sizes. It also
	// bounds, each on its own, the sum of the deltas' instructions and the sum
	// of the bases taken from the store, since both cost as much to read.
	InflatedBytes int64
	ObjectBytes   int64 // one resolved object
	Objects       int
	DeltaDepth    int // deltas between an object and its base
}

// DefaultLimits returns limits above what people really push.
func DefaultLimits() Limits {
	return Limits{
		PackBytes:     2 << 30,
		InflatedBytes: 32 << 30,
		ObjectBytes:   256 << 20,
		Objects:       4_000_000,
		DeltaDepth:    4095,
	}
}

func (l Limits) withDefaults() Limits {
	d := DefaultLimits()
	return Limits{
		PackBytes:     cmp.Or(l.PackBytes, d.PackBytes),
		InflatedBytes: cmp.Or(l.InflatedBytes, d.InflatedBytes),
		ObjectBytes:   cmp.Or(l.ObjectBytes, d.ObjectBytes),
		Objects:       min(cmp.Or(l.Objects, d.Objects), math.MaxInt32), // the table counts in 32 bits
		DeltaDepth:    cmp.Or(l.DeltaDepth, d.DeltaDepth),
	}
}

func (l Limits) checkDepth(depth int32) error {
	return LimitDeltaDepth.check(int64(depth), int64(l.DeltaDepth))
}

// Limit names one of the Limits, as a setting would.
type Limit string

// The limits that a LimitError can name.
const (
	LimitPackBytes     Limit = "max_pack_bytes"
	LimitInflatedBytes Limit = "max_inflated_bytes"
	LimitObjectBytes   Limit = "max_object_bytes"
	LimitObjects       Limit = "max_objects"
	LimitDeltaDepth    Limit = "max_delta_depth"
)

func (l Limit) check(value, limit int64) error {
	if value > limit {
		return &LimitError{Limit: l, Max: limit}
	}
	return nil
}

// LimitError reports a pack that is past one of its Limits.
type LimitError struct {
	Limit Limit
	Max   int64
}

func (e *LimitError) Error() string { return fmt.Sprintf("the pack exceeds %s (%d)", e.Limit, e.Max) }
