package auditpage_test

import (
	"flag"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

var (
	records = flag.Int("records", 1_000_000, "how many records BenchmarkPage seeds")
	dataDir = flag.String("data", "", "a directory in which BenchmarkPage keeps its seeded store for the next time")
)

// BenchmarkPage renders each view of a full store. PostgreSQL, if there is one, gets a copy.
func BenchmarkPage(b *testing.B) {
	sqlite := siteOver(b, storetest.Open(b, store.Options{DataDir: *dataDir}))
	head, err := sqlite.Head(b.Context())
	require.NoError(b, err)
	if head.Seq == 0 {
		storetest.Seed(b, sqlite.Store, *records)
		sqlite.addRun(1_000_000, time.Now(), pushes(10_000, policy.Accepted)...)
		sqlite.addRun(1_000_001, time.Now(), crowded(5000))
		sqlite.addRun(1_000_002, time.Now(), pushes(100, policy.Accepted)...)
	}
	b.Run("sqlite", func(b *testing.B) { benchmarkViews(b, sqlite) })
	b.Run("postgres", func(b *testing.B) {
		postgres := storetest.Open(b, store.Options{DatabaseURL: storetest.PostgresURL(b)})
		require.NoError(b, store.Copy(b.Context(), sqlite.Store, postgres, nil))
		benchmarkViews(b, siteOver(b, postgres))
	})
}

func benchmarkViews(b *testing.B, s site) {
	s = siteOver(b, s.Store, checksOf(b, s.Store)...)
	const long, wide = "/audit/runs/run-1000000", "/audit/runs/run-1000001"
	day := func(ago int) string { return time.Now().AddDate(0, 0, -ago).Format(time.DateOnly) }
	views := map[string]string{
		"overview-24h":           "/audit",
		"overview-30d":           "/audit?span=30d",
		"unrewritten":            "/audit/unrewritten",
		"upstream":               "/audit/upstream",
		"list-misspelt":          "/audit?repo=acme/repo-o&branch=wxrk-49999&requester=slack:u0",
		"search-freeze":          "/audit/search?q=frz_none",
		"list-all":               "/audit?cursor=500000",
		"list-refused":           "/audit?verdict=refused&kind=push",
		"list-dense-pair":        "/audit?verdict=accepted&kind=push",
		"list-disjoint-pair":     "/audit?repo=acme/repo-0&requester=slack:U0",
		"list-four-filters":      "/audit?repo=acme/repo-0&verdict=accepted&kind=push&since=" + day(100),
		"list-day":               "/audit?since=" + day(40) + "&until=" + day(40),
		"list-person":            "/audit?person=slack:u0",
		"list-branch":            "/audit?branch=work-17",
		"commit":                 "/audit?commit=" + storetest.Commit(6017).Short(),
		"commit-among-5000":      "/audit?commit=" + storetest.Commit(17).Short(),
		"address-rare":           "/audit?email=person-499@example.com&kind=push",
		"address-common":         "/audit?email=person-0@example.com&kind=push",
		"search-nothing":         "/audit/search?q=nothing",
		"record":                 "/audit/records/2",
		"record-5000-findings":   s.get(wide).link("All of this record"),
		"timeline":               "/audit/runs/run-000001",
		"timeline-10000-first":   long,
		"timeline-10000-last":    long + "?page=1000",
		"timeline-5000-findings": wide,
	}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		b.Run(name, func(b *testing.B) {
			s.t = b
			before := cpuTime(b)
			for b.Loop() {
				s.get(views[name])
			}
			// On a machine that does other work too, this is the steadier figure. It leaves out PostgreSQL's own time.
			b.ReportMetric((cpuTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// checksOf has every recorded push of the store on two branches, as if none had been rewritten.
func checksOf(b *testing.B, s *store.Store) []reconcile.Check {
	head, err := s.Head(b.Context())
	require.NoError(b, err)
	checks := map[policy.RepoID]reconcile.Check{}
	recorded := api.AuditFilter{Verdict: policy.Recorded}
	require.NoError(b, s.EachRecord(b.Context(), recorded, head.Seq, func(r api.Record) error {
		foreign := reconcile.Foreign{Commit: r.Commits[0], Run: r.Run, Record: r.Seq}
		sighting := reconcile.Sighting{Foreign: foreign, Branches: []policy.Branch{"main", r.Branch}}
		checks[r.RepoID] = reconcile.Check{
			Repo: policy.Repo{ID: r.RepoID, Name: r.Repo}, Time: time.Now(),
			Sightings: append(checks[r.RepoID].Sightings, sighting),
		}
		return nil
	}))
	return slices.Collect(maps.Values(checks))
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
