package cli_test

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

var (
	seededRecords = flag.Int("records", 1_000_000, "how many records BenchmarkPrune seeds")
	seedDir       = flag.String("seed-dir", "", "where BenchmarkPrune keeps its seeded store for the next time")
)

// BenchmarkPrune prunes nine tenths of a log while real git pushes through a door. The
// prune is a process, which is killed halfway and run again. Run it with -benchtime 1x.
func BenchmarkPrune(b *testing.B) {
	seeded := storetest.Open(b, store.Options{DataDir: *seedDir})
	head, err := seeded.Head(b.Context())
	require.NoError(b, err)
	if head.Seq == 0 {
		storetest.Seed(b, seeded, *seededRecords)
	}
	b.Run("postgres", func(b *testing.B) {
		url := storetest.PostgresURL(b)
		require.NoError(b, store.Copy(b.Context(), seeded, storetest.Open(b, store.Options{DatabaseURL: url}), nil))
		benchmarkPrune(b, doortest.New(b, "database_url: "+url), "pgx", url)
	})
	b.Run("sqlite", func(b *testing.B) {
		w := doortest.NewWithoutDoor(b)
		files, err := w.Configure("door", "", "", "")
		require.NoError(b, err)
		database := filepath.Join(files.DataDir, store.FileName)
		require.NoError(b, os.Mkdir(files.DataDir, 0o700))
		require.NoError(b, seeded.Backup(b.Context(), database))
		w.Start()
		benchmarkPrune(b, w, "sqlite", database)
	})
}

func benchmarkPrune(b *testing.B, w *doortest.World, driver, source string) {
	db, err := sql.Open(driver, source)
	require.NoError(b, err)
	defer db.Close()
	number := func(query string) (n int) {
		require.NoError(b, db.QueryRowContext(b.Context(), query).Scan(&n))
		return n
	}
	sandbox := w.Sandbox("w")
	pushUntil := func(name string, done func() bool) {
		var times []time.Duration
		began := time.Now()
		for len(times) == 0 || !done() {
			sandbox.Commit(fmt.Sprint(time.Now()))
			start := time.Now()
			sandbox.Push()
			times = append(times, time.Since(start))
			time.Sleep(200 * time.Millisecond)
		}
		slices.Sort(times)
		b.Logf("%s: %v, %d pushes, median %v, slowest %v",
			name, time.Since(began), len(times), times[len(times)/2], times[len(times)-1])
	}
	archives := "--archives=" + b.TempDir()
	before := "--before=" + time.Now().AddDate(0, 0, -9).Format(time.RFC3339)
	command := []string{"audit", "prune", "--config", w.Config, archives, before}

	sandbox.Commit("Warm the mirror")
	sandbox.Push()
	quiet := time.Now().Add(15 * time.Second)
	pushUntil("with no prune", func() bool { return time.Now().After(quiet) })

	half := number(`SELECT seq FROM audit_head`) * 45 / 100
	killed := start(b, nil, command...)
	pushUntil("until the kill", func() bool {
		require.Empty(b, killed.out.String())
		return number(`SELECT COALESCE(MAX(seq), 0) FROM audit_start`) > half
	})
	killed.signal(syscall.SIGKILL).exits(-1)
	again := start(b, nil, command...)
	pushUntil("run again", func() bool { return again.out.String() != "" })
	again.exits(0)

	// The chain has no gaps, so this proves that every entry is in the database or an archive.
	gitdoor(b, "audit", "verify", "--config", w.Config, archives)
	b.Logf("%s; the second process used %d MiB and %v of CPU", w.Last(api.KindPrune).Reason,
		again.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10,
		again.ProcessState.UserTime()+again.ProcessState.SystemTime())
}
