package store_test

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

var records = flag.Int("records", 1_000_000, "how many records BenchmarkStore seeds")

// BenchmarkStore measures reads and writes on a full store. PostgreSQL, if there
// is one, is filled by a timed Copy.
func BenchmarkStore(b *testing.B) {
	log := slog.New(slog.NewJSONHandler(io.Discard, nil))
	opts := databases["sqlite"](b)
	storetest.Seed(b, storetest.Open(b, opts), *records)
	opts.Log = log
	sqlite := storetest.Open(b, opts)
	b.Run("postgres", func(b *testing.B) {
		opts := databases["postgres"](b)
		opts.Log = log
		postgres, start := storetest.Open(b, opts), time.Now()
		require.NoError(b, store.Copy(b.Context(), sqlite, postgres, nil))
		b.Logf("copied in %v", time.Since(start))
		benchmarkStore(b, postgres)
	})
	b.Run("sqlite", func(b *testing.B) { benchmarkStore(b, sqlite) })
}

func benchmarkStore(b *testing.B, s *store.Store) {
	ctx := b.Context()
	measure := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, call())
			}
		})
	}
	benchmarkFilters(s, measure)
	measure("activity", func() error { return errOf(rollup.ActivitySince(s.DB.Read(ctx), time.Time{})) })
	measure("identities", func() error { return errOf(rollup.ForeignIdentities(s.DB.Read(ctx), 20)) })
	measure("unrewritten", func() error { return errOf(s.Unrewritten(ctx)) })
	measure("runs", func() error {
		_, _, err := s.Runs(ctx, api.RunFilter{Repo: "acme/repo-0", Requester: "slack:U0", State: api.Expired})
		return err
	})
	run := newRun(0)
	measure("run-by-token", func() error { return errOf(s.RunByToken(ctx, run.TokenHash)) })
	measure("pending-on", func() error { return errOf(s.PendingOn(ctx, run.RepoID, run.Branch)) })
	among := make([]oid.ID, 100_000)
	for n := range among {
		among[n] = commit(n)
	}
	measure("find-recorded-100000", func() error { return errOf(s.RecordedAmong(ctx, run.RepoID, among)) })
	measure("lock", func() error {
		_, unlock, err := s.Lock(ctx, run.RepoID, run.Branch)
		if err == nil {
			unlock()
		}
		return err
	})

	measure("rebuild-index", func() error { return s.RebuildIndex(ctx) })
	benchmarkHeap(b, "verify", func(sample func()) {
		must(verify.Log(ctx, s.DB, verify.Options{Progress: func(_, _ int64) { sample() }}))(b)
	})
	benchmarkHeap(b, "export", func(sample func()) {
		out := audit.NewJSONL(io.Discard)
		for filter, pages := (api.AuditFilter{Limit: search.MaxLimit}), 0; pages == 0 || filter.Cursor != ""; pages++ {
			page := must(s.Audit(ctx, filter))(b)
			for _, r := range page.Records {
				require.NoError(b, out.Write(r))
			}
			if filter.Cursor = page.NextCursor; pages%20 == 0 {
				sample()
			}
		}
	})

	var next atomic.Int64
	clean := func(commits int) api.Record {
		r := push(0)
		r.Verdict, r.Findings, r.Commits = policy.Accepted, nil, nil
		for range commits {
			r.Commits = append(r.Commits, commit(int(next.Add(-1))))
		}
		r.Refs[0].New = r.Commits[0]
		return r
	}
	measure("empty-commit", func() error { return s.Ping(ctx) })
	measure("append", func() error { return errOf(s.Append(ctx, clean(1))) })
	measure("append-and-settle", func() error {
		seq := must(s.Append(ctx, clean(1)))(b)
		return s.Update(ctx, func(tx *store.Tx) error { return tx.SetOutcome(seq, api.Applied, "") })
	})
	b.Run("append-64-at-once", func(b *testing.B) {
		b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				assert.NoError(b, errOf(s.Append(ctx, clean(1))))
			}
		})
	})
	measure("append-5000-commits", func() error { return errOf(s.Append(ctx, clean(5000))) })
}

// benchmarkFilters measures each filter and each pair. Their values are the worst
// there are: the oldest records, and common terms that never meet.
func benchmarkFilters(s *store.Store, measure func(string, func() error)) {
	filters := map[string]func(*api.AuditFilter){
		"run":       func(f *api.AuditFilter) { f.Run = "run-000000" },
		"repo":      func(f *api.AuditFilter) { f.Repo = "acme/repo-0" },
		"requester": func(f *api.AuditFilter) { f.Requester = "slack:U0" },
		"verdict":   func(f *api.AuditFilter) { f.Verdict = policy.Accepted },
		"kind":      func(f *api.AuditFilter) { f.Kind = api.KindRewrite },
		"commit":    func(f *api.AuditFilter) { f.Commit = commit(1).String()[:7] },
		"email":     func(f *api.AuditFilter) { f.Email = "person-0@example.com" },
		"since":     func(f *api.AuditFilter) { f.Since = time.Now().AddDate(0, 0, -89) },
	}
	names := slices.Sorted(maps.Keys(filters))
	for i, first := range names {
		for _, second := range names[i:] {
			var filter api.AuditFilter
			filters[first](&filter)
			filters[second](&filter)
			measure("filter/"+strings.Join(slices.Compact([]string{first, second}), "+"),
				func() error { return errOf(s.Audit(context.Background(), filter)) })
		}
	}
}

// benchmarkHeap also reports the most that work kept alive at any of its samples.
func benchmarkHeap(b *testing.B, name string, work func(sample func())) {
	b.Run(name, func(b *testing.B) {
		var peak uint64
		for b.Loop() {
			work(func() {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				peak = max(peak, stats.HeapAlloc)
			})
		}
		b.ReportMetric(float64(peak)/(1<<20), "live-MiB")
	})
}
