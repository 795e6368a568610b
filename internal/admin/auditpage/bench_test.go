package auditpage_test

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

var records = flag.Int("records", 1_000_000, "how many records BenchmarkPage seeds")

// BenchmarkPage renders each view of a full store.
func BenchmarkPage(b *testing.B) {
	s := newSite(b)
	storetest.Seed(b, s.Store, *records)
	long := "/audit/runs/" + string(s.addRun(*records, time.Now(), pushes(10_000, policy.Accepted)...).ID)
	wide := "/audit/runs/" + string(s.addRun(*records+1, time.Now(), crowded(5000)).ID)
	s.addRun(*records+2, time.Now(), pushes(100, policy.Accepted)...)
	views := map[string]string{
		"overview-24h":           "/audit",
		"overview-30d":           "/audit?span=30d",
		"unrewritten":            "/audit/unrewritten",
		"list-refused":           "/audit?verdict=refused&kind=push",
		"list-commit":            "/audit?commit=" + storetest.Commit(17).Short(),
		"list-address":           "/audit?email=person-499@example.com",
		"list-disjoint":          "/audit?repo=acme/repo-0&requester=slack:U0",
		"timeline":               "/audit/runs/run-000001",
		"timeline-10000-first":   long,
		"timeline-10000-last":    long + "?page=1000",
		"timeline-5000-findings": wide,
	}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		b.Run(name, func(b *testing.B) {
			s.t = b
			for b.Loop() {
				s.get(views[name])
			}
		})
	}
}
