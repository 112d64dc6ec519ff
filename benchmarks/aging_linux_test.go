package benchmarks

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"lakefeed/capture/postgres"
	"lakefeed/internal/config"
	"lakefeed/internal/pipeline"
	"lakefeed/testenv"
)

const (
	agingRows        = 1_000_000
	agingCommits     = 2000
	updatesPerCommit = 1000
	// window is how many commits one line of the report covers.
	window = 200
)

// events passes on the messages that the benchmark waits for.
type events chan string

func (events) Enabled(context.Context, slog.Level) bool { return true }
func (e events) WithAttrs([]slog.Attr) slog.Handler     { return e }
func (e events) WithGroup(string) slog.Handler          { return e }

func (e events) Handle(_ context.Context, r slog.Record) error {
	if r.Level > slog.LevelInfo || r.Message == "committed" || r.Message == "published" {
		e <- r.Message
	}
	return nil
}

func (e events) await(b *testing.B, want string) {
	if got := <-e; got != want {
		b.Fatalf("the pipeline says %q, want %q", got, want)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkAging runs the pipeline in this process, so that its goroutines can
// be counted. The CPU is the whole process's, upkeep included.
func BenchmarkAging(b *testing.B) {
	ctx := b.Context()
	server, err := testenv.StartPostgres(ctx, testenv.PostgresOptions{Settings: []string{"shared_buffers=1GB", "max_slot_wal_keep_size=50GB"}})
	must(b, err)
	defer server.Stop()
	minio, err := testenv.StartMinIO(ctx)
	must(b, err)
	defer minio.Stop()
	must(b, minio.CreateBucket(ctx, "lake"))
	catalogURL, err := server.CreateDatabase(ctx, "catalog")
	must(b, err)
	db, err := pgx.Connect(ctx, server.URL("postgres"))
	must(b, err)
	defer db.Close(ctx)
	exec := func(statement string) {
		_, err := db.Exec(ctx, statement)
		must(b, err)
	}
	exec(fmt.Sprintf(`CREATE TABLE aged AS SELECT i::bigint AS id, 0 AS n, md5(i::text) AS label, (i / 100.0)::numeric(12,2) AS price, now() AS at
		FROM generate_series(1, %d) i; ALTER TABLE aged ADD PRIMARY KEY (id)`, agingRows))

	run := func(ctx context.Context, table string, once bool, log events) error {
		file := filepath.Join(b.TempDir(), "pipeline.yaml")
		must(b, os.WriteFile(file, fmt.Appendf(nil, `{name: %s, source: {url: %q, tables: %[1]s}, commit: {interval: 100ms},
  lake: {warehouse: "s3://lake", catalog: %[3]q, properties: {s3.endpoint: %q, s3.access-key-id: %s, s3.secret-access-key: %s}}}`,
			table, server.URL("postgres"), catalogURL, minio.Endpoint, minio.AccessKey, minio.SecretKey), 0o600))
		settings, err := config.Read(config.Flags{File: file, CheckURL: postgres.CheckURL})
		must(b, err)
		source, err := postgres.Open(ctx, settings.Source.URL, table, slog.New(log))
		must(b, err)
		defer source.Close()
		return (&pipeline.Pipeline{Config: settings, Source: source, Log: slog.New(log)}).Run(ctx, once)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	log, ended := make(events, 16), make(chan error, 1)
	go func() {
		ended <- run(running, "aged", false, log)
		close(log)
	}()
	log.await(b, "published")

	var costs []time.Duration
	fmt.Println("commits  CPU/commit  live heap  descriptors  goroutines")
	for done := window; done <= agingCommits; done += window {
		before := cpuTime(b)
		for range window {
			exec(fmt.Sprintf(`UPDATE aged SET n = n + 1, at = now() WHERE id = ANY(ARRAY(SELECT 1 + (random() * %d)::bigint FROM generate_series(1, %d)))`, agingRows-1, updatesPerCommit))
			log.await(b, "committed")
		}
		costs = append(costs, (cpuTime(b)-before)/window)
		runtime.GC()
		runtime.GC() // the second empties the pools
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		descriptors, err := os.ReadDir("/proc/self/fd")
		must(b, err)
		fmt.Printf("%7d  %7.1f ms  %5d MiB  %11d  %10d\n", done, costs[len(costs)-1].Seconds()*1000, memory.HeapAlloc>>20, len(descriptors), runtime.NumGoroutine())
	}
	stop()
	must(b, <-ended)

	exec("CREATE TABLE fresh AS SELECT * FROM aged ORDER BY id; ALTER TABLE fresh ADD PRIMARY KEY (id)")
	must(b, run(ctx, "fresh", true, make(events, 16)))
	trino, err := testenv.StartTrino(ctx, testenv.TrinoOptions{CatalogURL: catalogURL, Warehouse: "s3://lake", MinIO: minio})
	must(b, err)
	defer trino.Stop()
	scans := scanInTurns(b, trino, "aged", "fresh")
	fmt.Printf("a Trino scan takes %s, and %s on a fresh copy\n", scans[0], scans[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(costs[len(costs)-1])/float64(costs[0]), "last/first-CPU")
	b.ReportMetric(float64(scans[0])/float64(scans[1]), "aged/fresh-scan")
}

// scanInTurns returns the median time to read every value of each table, once
// Trino is warm. All must have the same rows.
func scanInTurns(b *testing.B, trino *testenv.Trino, tables ...string) (medians []time.Duration) {
	const warmUp, timed = 10, 9
	times, want := make([][]time.Duration, len(tables)), ""
	for range warmUp + timed {
		for i, table := range tables {
			began := time.Now()
			rows, err := trino.Query(b.Context(), "SELECT count(*), checksum(id * (n + 1)), checksum(label), sum(price), checksum(at) FROM lake.public."+table)
			times[i] = append(times[i], time.Since(began))
			if must(b, err); want == "" {
				want = fmt.Sprint(rows)
			} else if fmt.Sprint(rows) != want {
				b.Fatalf("table %s has %v, want %s", table, rows, want)
			}
		}
	}
	for _, t := range times {
		medians = append(medians, slices.Sorted(slices.Values(t[warmUp:]))[timed/2].Round(time.Millisecond))
	}
	return medians
}
